"""Applying `data.corrections`, a reviewed `shelfrank audit` file, to the training labels."""

from pathlib import Path

import numpy as np
import pandas as pd

from shelfrank.config.data import TableSettings
from shelfrank.core.errors import InputError, format_sample_values
from shelfrank.core.logging import logger
from shelfrank.core.read_options import ReadOptions
from shelfrank.datasets.labels import UNLABELED, encode_one_hot, read_labels
from shelfrank.datasets.queries import normalize_queries, read_query_ids
from shelfrank.datasets.targets import assign_targets, get_targets
from shelfrank.tables.columns import Table
from shelfrank.tables.reading import read_table
from shelfrank.text.arrays import clean_column, convert_to_series

CORRECTED_LABEL_COLUMN = "corrected_label"


def apply_corrections(
    train: pd.DataFrame, test: pd.DataFrame | None, settings: TableSettings, grades: dict[str, str]
) -> tuple[pd.DataFrame, int]:
    """Return `train` with the corrected labels as one-hot targets, and the number of those rows.

    Args:
        train: Merged training pairs with TARGET_COLUMNS, under a default index.
        test: The test pairs. A correction that matches only these is skipped, with a warning.
        settings: `data.corrections` is the file, and `files` has its encoding and sheet.
        grades: The grades that `corrected_label` may have, besides the labels.

    Raises:
        InputError: The file is invalid, a correction matches no judgment, or two disagree.
    """
    assert settings.data.corrections
    # The other `files.*` settings describe the judgments' layout, which an audit does not have.
    options = ReadOptions(encoding=settings.files.encoding, sheet=settings.files.sheet)
    path = Path(settings.data.corrections)
    table = read_table(path, None, [CORRECTED_LABEL_COLUMN], options=options)
    table.require("query", CORRECTED_LABEL_COLUMN)
    if "product_id" not in table:
        table.require("product_title")
    labels = read_labels(table, CORRECTED_LABEL_COLUMN, grades)
    table, labels = table.filter_rows(labels != UNLABELED), labels[labels != UNLABELED]
    corrections = _read_keys(table)
    matches = _match_rows(corrections, train)
    if (is_unmatched := ~corrections.index.isin(matches["correction"])).any():
        _report_unmatched(table.filter_rows(is_unmatched), test)
    matches["label"] = labels[matches["correction"]]
    if (is_conflict := matches.groupby("row")["label"].transform("nunique") > 1).any():
        raise InputError(
            f"{table.origin}: {table.format_rows(np.unique(matches['correction'][is_conflict]))} "
            f"give one judgment different values of {CORRECTED_LABEL_COLUMN}"
        )
    new_labels, targets = train["label"].to_numpy(copy=True), get_targets(train)
    new_labels[matches["row"]] = matches["label"]
    targets[matches["row"]] = encode_one_hot(matches["label"].to_numpy())
    return assign_targets(train.assign(label=new_labels), targets), matches["row"].nunique()


def _read_keys(table: Table) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "query": normalize_queries(clean_column(table.get_text("query"))),
            "product_id": table.get_identifiers("product_id"),
            "product_title": clean_column(table.get_text("product_title")),
            "query_id": convert_to_series(read_query_ids(table)),
            "locale": table.get_keywords("locale"),
            "source_row": table.get_identifiers("source_row"),
        }
    )


def _match_rows(corrections: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """Return the index of each `correction` with that of each `row` that it matches."""
    # The file has cleaned text, which is cleaned again when it is read; so the pairs' text is too.
    rows = pairs[corrections.columns].assign(query=normalize_queries(clean_column(pairs["query"])))
    rows = rows[rows["query"].isin(corrections["query"].unique())].reset_index(names="row")
    rows["product_title"] = clean_column(rows["product_title"])
    corrections = corrections.reset_index(names="correction")
    has_id = corrections["product_id"] != ""
    candidates = []
    for key, selection in (("product_id", has_id), ("product_title", ~has_id)):
        joined = corrections[selection].merge(rows, on=["query", key], suffixes=("", "_of_row"))
        is_match = np.ones(len(joined), bool)
        for name in ("query_id", "locale"):
            is_match &= (
                (joined[name] == "") | (joined[name] == joined[f"{name}_of_row"])
            ).to_numpy()
        is_source = joined["source_row"] == joined["source_row_of_row"]
        candidates.append(joined[["correction", "row"]].assign(is_source=is_source)[is_match])
    matches = pd.concat(candidates, ignore_index=True)
    # Of several products with one title, `source_row` selects the one that was audited.
    has_source = matches.groupby("correction")["is_source"].transform("any").astype(bool)
    return matches.loc[matches["is_source"] | ~has_source, ["correction", "row"]]


def _report_unmatched(table: Table, test: pd.DataFrame | None) -> None:
    corrections = _read_keys(table)
    is_unknown = np.ones(len(table), bool)
    if test is not None:
        is_unknown[_match_rows(corrections, test)["correction"]] = False
    if is_unknown.any():
        products = (
            corrections["product_id"].replace("", np.nan).fillna(corrections["product_title"])
        )
        raise InputError(
            f"{table.origin}: {is_unknown.sum()} corrections match no judgment "
            f"({table.format_rows(is_unknown)}): "
            f"{format_sample_values((corrections['query'] + ' | ' + products)[is_unknown])}"
        )
    logger.warning(
        "%s: skipping %d corrections of test rows (%s); data.corrections applies to training rows",
        *(table.origin, len(table), table.format_rows(~is_unknown)),
    )
