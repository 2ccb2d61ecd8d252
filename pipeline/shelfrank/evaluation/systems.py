"""Reading a system's predictions, in any of the formats that `evaluate` accepts."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from shelfrank.config.data import TableSettings
from shelfrank.core.errors import InputError, format_sample_values
from shelfrank.datasets.formats.reading import read_source
from shelfrank.datasets.labels import (
    PROBABILITY_COLUMNS,
    SUBSTITUTE,
    UNLABELED,
    read_labels,
)
from shelfrank.evaluation import trec
from shelfrank.tables.cells import NULL_SPELLINGS
from shelfrank.tables.columns import Table
from shelfrank.tables.numbers import read_flags, read_numbers
from shelfrank.tables.trec import is_run_file, read_run

SUBSTITUTE_LABELS = ("substitute", "no_substitute")
SCORE_HEADERS = ("score", "_score", "rank", "position", "doc_position")  # in order of priority
OUTPUT_HEADERS = ("predicted_label", "substitute_label", *SCORE_HEADERS)


@dataclass(frozen=True, eq=False)
class PredictionFile:
    table: Table
    outputs: pd.DataFrame  # output columns of an evaluation frame, aligned with `table`
    task: str | None  # the task whose rows it covers, or None for all rows
    # A TREC run or a table of scores, which may omit judged products and include unjudged ones.
    is_result_list: bool = False
    engine_column: str | None = None  # the header of `score`, if its sort order is unknown


def read_system(path: Path, settings: TableSettings) -> list[PredictionFile]:
    """Read a table of predictions or scores, a TREC run, or a submission file or directory."""
    if not path.is_dir():
        return [_read_file(path, settings)]
    files = [_read_file(file, TableSettings()) for file in sorted(path.glob("task[123].csv*"))]
    if not files:
        raise InputError(f"{path}: has no task1.csv, task2.csv or task3.csv")
    if len({file.task for file in files}) < len(files):
        names = ", ".join(Path(file.table.origin).name for file in files)
        raise InputError(f"{path}: has two files for one task ({names}); remove one")
    return files


def _read_file(path: Path, settings: TableSettings) -> PredictionFile:
    if is_run_file(path):
        table = read_run(path, settings.files.to_options())
        outputs = pd.DataFrame({"score": _read_required_numbers(table, "score")})
        return PredictionFile(table, outputs, "task1", is_result_list=True)
    table = read_source(path, "system", settings, [*OUTPUT_HEADERS, *settings.data.list_headers()])
    if submission := _read_submission(table):
        return submission
    if "predicted_label" in table:
        return PredictionFile(table, _read_outputs(table), None)
    return _read_score_table(table, settings.data.engine_score)


def _read_score_table(table: Table, engine_column: str | None) -> PredictionFile:
    """A row without a score is not a result."""
    name = next((n for n in (engine_column, *SCORE_HEADERS) if n and n in table), None)
    if name is None:
        raise InputError(
            f"{table.origin}: has no column '{engine_column or 'score'}', 'rank' or "
            f"'predicted_label' (got {format_sample_values(table.frame.columns, limit=12)}); set "
            "data.engine_score to the header of its scores"
        )
    table = table.filter_rows(~table.get_keywords(name).isin(NULL_SPELLINGS))
    if not len(table):
        raise InputError(f"{table.origin}: column '{table.describe_column(name)}' has no values")
    outputs = pd.DataFrame({"score": _read_required_numbers(table, name)})
    # Like a TREC run, a table of ids may have those that were generated for the judgments.
    has_only_ids = "query" not in table and all(column in table for column in trec.PAIR_COLUMNS)
    header = None if name in ("score", "_score") else table.get_header(name)
    return PredictionFile(table, outputs, "task1" if has_only_ids else None, True, header)


def _read_submission(table: Table) -> PredictionFile | None:
    if len(table.frame.columns) != 2:
        return None
    if "query_id" in table and "product_id" in table:
        task, outputs = "task1", {"score": -np.arange(len(table), dtype=float)}
    elif "esci_label" in table:
        task, outputs = "task2", {"predicted": _read_classes(table, "esci_label")}
    elif "substitute_label" in table:
        labels = table.get_keywords("substitute_label")
        is_valid = labels.isin(SUBSTITUTE_LABELS).to_numpy()
        _require_valid(table, "substitute_label", is_valid, " or ".join(SUBSTITUTE_LABELS))
        task, outputs = "task3", {"is_substitute": (labels == "substitute").to_numpy()}
    else:
        return None
    return PredictionFile(table, pd.DataFrame(outputs), task)


def _read_outputs(table: Table) -> pd.DataFrame:
    table.require("score")
    predicted = _read_classes(table, "predicted_label")
    outputs = pd.DataFrame(
        {"predicted": predicted, "score": _read_required_numbers(table, "score")}
    )
    outputs["is_substitute"] = (
        read_flags(table, "is_substitute") if "is_substitute" in table else predicted == SUBSTITUTE
    )
    if all(name in table for name in PROBABILITY_COLUMNS):
        probabilities = np.array(
            [_read_required_numbers(table, name) for name in PROBABILITY_COLUMNS]
        )
        for name, values in zip(PROBABILITY_COLUMNS, probabilities, strict=True):
            _require_valid(table, name, (values >= 0) & (values <= 1), "a number from 0 to 1")
        outputs["confidence"] = probabilities[predicted, np.arange(len(table))]
    return outputs


def _read_required_numbers(table: Table, name: str) -> np.ndarray:
    values = read_numbers(table, name)
    _require_valid(table, name, ~np.isnan(values), "a number")
    return values


def _read_classes(table: Table, name: str) -> np.ndarray:
    labels = read_labels(table, name)
    _require_valid(table, name, labels != UNLABELED, "a label")
    return labels


def _require_valid(table: Table, name: str, is_valid: np.ndarray, expected: str) -> None:
    if not is_valid.all():
        raise InputError(
            f"{table.origin}: cannot read {table.describe_column(name)} as {expected} in "
            f"{(~is_valid).sum()} rows ({table.format_rows(~is_valid)}): "
            f"{format_sample_values(table.get_text(name)[~is_valid].unique())}"
        )
