"""Product rows that inherit text from another row, as Shopify and Magento export them."""

import numpy as np
import pandas as pd

from shelfrank.tables.columns import Table

SHOPIFY_HANDLE_COLUMNS = ("handle", "url_handle")
MAGENTO_STORE_COLUMNS = ("store_view_code", "_store")
MAGENTO_DEFAULT_STORES = ("", "admin")
VARIANT_COLUMNS = (*SHOPIFY_HANDLE_COLUMNS, *MAGENTO_STORE_COLUMNS)


def find_parent_rows(table: Table, product_ids: pd.Series) -> np.ndarray:
    """Return the index of the row from which each row inherits its empty fields, or its own index.

    Shopify writes a product's text in its first row only; its variants have the same handle and
    no title. Magento writes a row per store view, with the fields that override the default row.
    """
    row_indices = np.arange(len(table))
    handle_column = _find_column(table, SHOPIFY_HANDLE_COLUMNS)
    store_column = _find_column(table, MAGENTO_STORE_COLUMNS)
    if store_column:
        group_keys = product_ids
        is_child = ~table.get_keywords(store_column).isin(MAGENTO_DEFAULT_STORES)
    elif handle_column:
        group_keys = table.get_identifiers(handle_column)
        is_child = table.get_identifiers("product_title") == ""
    else:
        return row_indices
    titles = table.get_identifiers("product_title")
    is_parent = ~is_child & (titles != "") & (group_keys != "")
    first_parents = pd.Series(row_indices).where(is_parent).groupby(group_keys).transform("min")
    has_one_title = titles.where(is_parent).groupby(group_keys).transform("nunique") == 1
    return np.where(is_child & has_one_title, first_parents, row_indices).astype(np.int64)


class TitleReader:
    """Reads the `title` column of a table's consecutive chunks.

    A Shopify variant has no title, and inherits that of the preceding row with the same handle.
    """

    def __init__(self) -> None:
        self._last_handle = self._last_title = ""

    def read_titles(self, table: Table) -> pd.Series:
        titles = table.get_text("title")
        if not (handle_column := _find_column(table, SHOPIFY_HANDLE_COLUMNS)):
            return titles
        # Index 0 is the last row of the previous chunk.
        handles = pd.Series([self._last_handle, *table.get_identifiers(handle_column)])
        titles = pd.Series([self._last_title, *titles], dtype="str")
        is_variant = (titles.str.strip() == "") & (handles != "") & (handles == handles.shift())
        titles = titles.mask(is_variant).ffill()
        self._last_handle, self._last_title = handles.iloc[-1], titles.iloc[-1]
        return titles[1:].reset_index(drop=True)


def _find_column(table: Table, names: tuple[str, ...]) -> str | None:
    return next((name for name in names if name in table), None)
