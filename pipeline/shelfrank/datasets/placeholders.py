"""The rows that stand for a query without results: they have neither a product nor a label."""

import numpy as np

from shelfrank.core.logging import logger
from shelfrank.datasets.queries import read_normalized_queries
from shelfrank.tables.columns import PRODUCT_TEXT_COLUMNS, Table

PRODUCT_COLUMNS = ("product_id", *PRODUCT_TEXT_COLUMNS)


def get_filled_mask(table: Table, names: tuple[str, ...]) -> np.ndarray:
    """Return whether each row has a value in at least one of the columns `names`."""
    return np.any([table.get_identifiers(name) != "" for name in names], axis=0)


def find_export_placeholders(table: Table) -> np.ndarray:
    """Return the mask of a Quepid export's placeholder rows. Any other table has none."""
    if table.export_format is None or table.export_format.name != "quepid":
        return np.zeros(len(table), bool)
    return ~get_filled_mask(table, (*PRODUCT_COLUMNS, "esci_label"))


def count_queries(table: Table, mask: np.ndarray) -> int:
    """Return the number of distinct query texts in the rows `mask`."""
    return int(read_normalized_queries(table.filter_rows(mask)).nunique()) if mask.any() else 0


def warn_skipped_placeholders(table: Table, is_placeholder: np.ndarray) -> None:
    if query_count := count_queries(table, is_placeholder):
        logger.warning(
            "%s: skipping %d %s without results (%s)",
            table.origin,
            query_count,
            "query" if query_count == 1 else "queries",
            table.format_rows(is_placeholder),
        )
