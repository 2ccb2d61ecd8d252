"""Writing TREC run and qrels files."""

from pathlib import Path

import pandas as pd

from shelfrank.core.errors import InputError, format_sample_values
from shelfrank.core.logging import logger
from shelfrank.evaluation.metrics import get_row_gains
from shelfrank.storage.files import write_atomically
from shelfrank.tables.compression import open_file

PAIR_COLUMNS = ["query_id", "product_id"]
RUN_TAG = "shelfrank"


def write_run(rows: pd.DataFrame, path: Path) -> None:
    """Write each pair once, with its highest `score`."""
    ranking = rows.sort_values(["query_id", "score", "product_id"], ascending=[True, False, True])
    ranking = ranking.drop_duplicates(PAIR_COLUMNS)
    ranks = (ranking.groupby("query_id").cumcount() + 1).astype(str)
    _write_records(ranking, "Q0", ranks + " " + ranking["score"].map(repr) + f" {RUN_TAG}", path)


def write_qrels(rows: pd.DataFrame, path: Path) -> None:
    """Write each pair's gain times 100, because trec_eval requires integers.

    A pair with several judgments gets their median gain, or the lower of two medians.
    """
    gains = rows.assign(gain=get_row_gains(rows)).groupby(PAIR_COLUMNS, sort=False)["gain"]
    if conflict_count := (gains.nunique() > 1).sum():
        logger.warning(
            "%s: %d pairs have judgments with different labels; each gets the median label, or the "
            "less relevant of two medians. The printed metrics count every judgment",
            *(path, conflict_count),
        )
    pairs = gains.quantile(0.5, interpolation="lower").reset_index()
    grades = (pairs["gain"] * 100).round().astype(int)
    _write_records(pairs, "0", grades.astype(str), path)


def _write_records(rows: pd.DataFrame, iteration: str, suffixes: pd.Series, path: Path) -> None:
    ids = pd.concat([rows["query_id"], rows["product_id"]])
    if len(invalid_ids := ids[ids.str.contains(r"\s")].unique()):
        raise InputError(
            f"{path}: a TREC id cannot contain whitespace: {format_sample_values(invalid_ids)}"
        )
    if len(invalid_ids := rows["query_id"][rows["query_id"].str.startswith("#")].unique()):
        raise InputError(
            f"{path}: a TREC query id cannot start with #, which marks a comment: "
            f"{format_sample_values(invalid_ids)}"
        )
    lines = rows["query_id"] + f" {iteration} " + rows["product_id"] + " " + suffixes + "\n"
    with write_atomically(path) as temporary_path, open_file(temporary_path, "w") as file:
        file.write("".join(lines))
