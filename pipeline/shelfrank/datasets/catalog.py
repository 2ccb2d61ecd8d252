"""A table of products, in which pairs look up their text by id."""

from functools import cached_property, reduce

import numpy as np
import pandas as pd

from shelfrank.core.errors import InputError, format_sample_values
from shelfrank.datasets.variants import VARIANT_COLUMNS, find_parent_rows
from shelfrank.tables.cells import convert_to_text
from shelfrank.tables.columns import PRODUCT_TEXT_COLUMNS, Table
from shelfrank.tables.memory import combine_chunks
from shelfrank.tables.names import normalize_header
from shelfrank.tables.numbers import ParsedNumbers, parse_numbers, read_numbers

_CONFLICT, _ABSENT = -1, -2
_LONG_TEXT_COLUMNS = ("product_title", "product_bullet_point", "product_description")


class Catalog:
    """Product text, indexed by id. If the pairs have a locale too, the key is (locale, id).

    A row with an empty locale applies to each locale that has no row for its id.

    Rows with the same key are one product. Its text is that of its most complete row with a title;
    rows without a title and empty cells do not conflict with that row.

    Args:
        table: The products, with an id column and `product_title`.
        only_for: All the pairs that will be looked up, so that other products are not read.

    Raises:
        InputError: A required column is missing.
    """

    def __init__(self, table: Table, only_for: Table | None = None) -> None:
        id_header = _find_id_header(table)
        ids = table.get_column(id_header)
        table.require("product_title")
        parents = find_parent_rows(table, ids)
        if only_for is not None:
            is_requested = ids.isin(only_for.get_identifiers("product_id").unique()).to_numpy()
            rows = np.union1d(np.flatnonzero(is_requested), parents[is_requested])
            table, ids = table.take(rows), ids.take(rows).reset_index(drop=True)
            parents = np.searchsorted(rows, parents[rows])
        is_child = parents != np.arange(len(table))
        self.origin = table.origin
        self.texts = {
            name: _inherit_empty_cells(combine_chunks(table.get_text(name)), parents, is_child)
            for name in PRODUCT_TEXT_COLUMNS
            if name in table
        }
        self.locales = combine_chunks(table.get_keywords("locale")) if "locale" in table else None
        self.ids = ids
        self._is_primary = ~is_child & (table.get_identifiers("product_title") != "").to_numpy()
        self.headers = [str(header) for header in table.frame.columns]
        self.used_headers = {
            id_header,
            *map(table.get_header, (*self.texts, "locale", *VARIANT_COLUMNS)),
        }
        self._parents = parents
        self._text_headers = {
            table.describe_column(name): name for name in _LONG_TEXT_COLUMNS if name in table
        }
        # The source's copy of the long text is dropped, so that it can be freed.
        self.attributes = reduce(Table.drop_column, self._text_headers, table)
        self._columns: dict[str, tuple[Table, np.ndarray]] = {}
        self._numbers: dict[str, ParsedNumbers] = {}

    def find_rows(self, pairs: Table) -> np.ndarray:
        """Return the catalog row of each pair.

        Raises:
            InputError: A product is absent, or its rows have different texts.
        """
        keys, rows = self._look_up_rows(pairs)
        if (is_absent := rows == _ABSENT).any():
            is_empty = pairs.get_identifiers("product_id") == ""
            pairs.require_values("product_id", is_empty.to_numpy())
            raise InputError(
                f"{pairs.origin}: the {pairs.describe_column('product_id')} of {is_absent.sum()} "
                f"pairs ({pairs.format_rows(is_absent)}) is absent from {self.origin}: "
                f"{format_sample_values(keys[is_absent].unique())}"
            )
        if (is_conflict := rows == _CONFLICT).any():
            needs_locale = "locale" not in pairs and self.locales is not None
            hint = "; if the locales differ, give the pairs a locale" if needs_locale else ""
            ids = pairs.get_identifiers("product_id")[is_conflict]
            row_numbers = self.attributes.format_rows(self.ids.isin(ids))
            raise InputError(
                f"{self.origin}: product {format_sample_values(keys[is_conflict].unique())} has "
                f"differing rows ({row_numbers}){hint}"
            )
        return rows

    def has_column(self, name: str) -> bool:
        """Return whether `take_column` has a column with the header or standard name `name`."""
        return self.attributes.select_column(name) is not None

    def format_missing_column(self, name: str) -> str:
        return self.attributes.format_missing_column(name)

    def take_column(self, name: str, rows: np.ndarray) -> Table:
        """Return a table whose column `name` has the cells of the products in `rows`.

        Raises:
            InputError: The rows of one of these products have different values.
        """
        if name not in self._columns:
            self._columns[name] = self._index_column(name)
        column, source_rows = self._columns[name]
        if (is_conflict := source_rows[rows] == _CONFLICT).any():
            ids = self.ids.take(rows[is_conflict]).unique()
            raise InputError(
                f"{self.origin}: product {format_sample_values(ids)} has different values in "
                f"column '{column.describe_column(name)}' "
                f"({column.format_rows(self.ids.isin(ids))}); give each product one value"
            )
        return column.take(source_rows[rows])

    def take_numbers(self, name: str, rows: np.ndarray, hint: str) -> np.ndarray:
        """Return `read_numbers` of `take_column`. The whole column decides the separator."""
        cells, (column, source_rows) = self.take_column(name, rows), self._columns[name]
        if name not in self._numbers:
            self._numbers[name] = parse_numbers(column, name)
        return read_numbers(cells, name, hint, self._numbers[name].take(source_rows[rows]))

    def join_columns(self, pairs: Table) -> Table:
        """Return every column of the catalog for `pairs`. An unknown product has missing values."""
        rows = self._look_up_rows(pairs)[1]
        columns = {}
        for header, cells in self.attributes.frame.items():
            is_empty = (convert_to_text(cells, repr).str.strip() == "").to_numpy()
            sources = np.where(is_empty, self._parents, np.arange(len(cells)))
            columns[header] = cells.take(sources).reset_index(drop=True)
        columns |= {header: self.texts[name] for header, name in self._text_headers.items()}
        frame = pd.DataFrame(columns).reindex(rows)
        return pairs.replace_frame(frame)

    def _index_column(self, name: str) -> tuple[Table, np.ndarray]:
        """Return column `name`, and for each row the row that has its value, or _CONFLICT."""
        table = self.attributes.require_column(name, "data.features")
        cells = table.get_cells(name)
        assert cells is not None
        cells = combine_chunks(cells) if cells.dtype == "str" else cells
        texts, row_indices = table.get_identifiers(name), np.arange(len(table))
        source_rows = np.where(texts == "", self._parents, row_indices)
        keys = self.ids if self.locales is None else self.locales + "/" + self.ids
        is_repeated = keys.where(self._is_primary).duplicated(keep=False) & self._is_primary
        if is_repeated.any():
            values = pd.DataFrame({"text": texts, "row": row_indices})[is_repeated & (texts != "")]
            groups = values.groupby(keys[values.index])
            rows_by_key = groups["row"].first().mask(groups["text"].nunique() > 1, _CONFLICT)
            filled_rows = rows_by_key.reindex(keys[is_repeated]).to_numpy(np.float64)
            source_rows[is_repeated] = np.where(
                np.isnan(filled_rows), source_rows[is_repeated], filled_rows
            )
        return table.replace_frame(cells.to_frame(table.get_header(name))), source_rows

    def _look_up_rows(self, pairs: Table) -> tuple[pd.Series, np.ndarray]:
        """Return each pair's key, and its catalog row, _ABSENT or _CONFLICT."""
        pairs.require("product_id")
        ids = pairs.get_identifiers("product_id")
        if "locale" in pairs and self.locales is not None:
            keys, rows_by_key = (
                pairs.get_keywords("locale") + "/" + ids,
                self._rows_by_locale_and_id,
            )
        else:
            keys, rows_by_key = ids, self._rows_by_id
        positions = rows_by_key.index.get_indexer(pd.Index(keys, object))
        if keys is not ids and (is_missing := positions < 0).any():
            default_keys = pd.Index("/" + ids[is_missing], object)
            positions[is_missing] = rows_by_key.index.get_indexer(default_keys)
        is_present = (positions >= 0) & (ids != "").to_numpy()
        rows = np.full(len(pairs), _ABSENT)
        rows[is_present] = rows_by_key.to_numpy()[positions[is_present]]
        return keys, rows

    @cached_property
    def _rows_by_id(self) -> pd.Series:
        return self._index_rows(self.ids)

    @cached_property
    def _rows_by_locale_and_id(self) -> pd.Series:
        assert self.locales is not None
        return self._index_rows(self.locales + "/" + self.ids)

    def _index_rows(self, keys: pd.Series) -> pd.Series:
        """Return the row of each distinct key, or _CONFLICT."""
        codes, distinct_keys = keys.factorize()
        columns = [*self.texts.values(), *([] if self.locales is None else [self.locales])]
        is_filled = np.array([(column != "").to_numpy() for column in columns])
        priority_order = np.lexsort((-is_filled.sum(axis=0), ~self._is_primary))
        selected_rows = priority_order[np.unique(codes[priority_order], return_index=True)[1]]
        references = selected_rows[codes]
        duplicates = np.flatnonzero(
            (references != np.arange(len(codes)))
            & (self._is_primary == self._is_primary[references])
        )
        for column, has_value in zip(columns, is_filled, strict=True):
            rows = duplicates[has_value[duplicates]]
            texts, reference_texts = (column.take(r).str.strip() for r in (rows, references[rows]))
            differs = texts.array != reference_texts.array
            selected_rows[codes[rows[differs]]] = _CONFLICT
        return pd.Series(selected_rows, pd.Index(distinct_keys, object))


def _find_id_header(table: Table) -> str:
    for name in ("catalog_product_id", "product_id"):
        if header := table.get_header(name):
            return header
    headers = {normalize_header(header): str(header) for header in table.frame.columns}
    for key in ("product_id", "docid", "doc_id"):  # the pairs have another header, or are an export
        if key in headers:
            return headers[key]
    hint = "; set columns.catalog_product_id to the header of the catalog's id column"
    message = table.format_missing_column(table.describe_column("product_id"))
    raise InputError(message + (hint if table.configurable_names else ""))


def _inherit_empty_cells(texts: pd.Series, parents: np.ndarray, is_child: np.ndarray) -> pd.Series:
    if not is_child.any():
        return texts
    sources = np.where(texts.str.strip() == "", parents, np.arange(len(texts)))
    return pd.Series(texts.array.take(sources), copy=False)
