"""Loading a finished run's judged rows with their predictions, for `audit` and `compare`."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shelfrank.core.errors import InputError
from shelfrank.datasets.labels import PROBABILITY_COLUMNS, UNLABELED
from shelfrank.datasets.predictions import Predictions
from shelfrank.datasets.preparation import PreparedDataset
from shelfrank.evaluation.metrics import compute_summary_metrics, drop_teacher_rows, fill_task_flags
from shelfrank.storage.files import read_json
from shelfrank.workflow.paths import (
    METRICS_FILE,
    OOF_PREDICTIONS_FILE,
    PREPARE_STEP,
    SETTINGS_FILE,
    STACK_STEP,
    TEST_PREDICTIONS_STEP,
)


def build_judged_rows(
    dataset: PreparedDataset, out_of_fold: Predictions, test: Predictions
) -> pd.DataFrame:
    """Return the evaluation frame of the judged rows, with `is_test` and PROBABILITY_COLUMNS.

    Its index is each row's position in the concatenation of `dataset.train` and `dataset.test`.
    """
    frames = [
        fill_task_flags(predictions.to_evaluation_frame(pairs)).assign(
            is_test=pairs is dataset.test,
            has_label=pairs.get("has_label", True),
            **dict(zip(PROBABILITY_COLUMNS, predictions.probabilities.T, strict=True)),
        )
        for pairs, predictions in ((dataset.train, out_of_fold), (dataset.test, test))
        if len(pairs)
    ]
    rows = pd.concat(frames, join="inner", ignore_index=True)
    return drop_teacher_rows(rows[rows["label"] != UNLABELED])


def load_judged_rows(directory: Path) -> pd.DataFrame:
    """Return `build_judged_rows` of the run in `directory`.

    Raises:
        InputError: `directory` is not a finished run, or a later, unfinished run changed it.
    """
    if not (directory / SETTINGS_FILE).is_file():
        raise InputError(f"{directory}: not a run directory, it has no {SETTINGS_FILE}")
    for name in (METRICS_FILE, PREPARE_STEP, STACK_STEP, TEST_PREDICTIONS_STEP):
        if not (directory / name).exists():
            raise InputError(f"{directory}: has no {name}; run it through the 'evaluate' stage")
    dataset = PreparedDataset.load(directory / PREPARE_STEP)
    out_of_fold = Predictions.load(directory / STACK_STEP / OOF_PREDICTIONS_FILE)
    test = Predictions.load(directory / TEST_PREDICTIONS_STEP)
    if (len(out_of_fold.score), len(test.score)) == (len(dataset.train), len(dataset.test)):
        rows = build_judged_rows(dataset, out_of_fold, test)
        metrics = read_json(directory / METRICS_FILE)
        is_test = rows["is_test"]
        if _matches(rows[is_test], metrics) and _matches(rows[~is_test], metrics["out_of_fold"]):
            return rows
    raise InputError(
        f"{directory}: its prepared data is not that of its {METRICS_FILE}, because a later run "
        "stopped early; run it through the 'evaluate' stage"
    )


def load_rows_by_run(directories: list[Path]) -> dict[str, pd.DataFrame]:
    """Return `load_judged_rows` of each of `directories`, by path."""
    paths = [directory.resolve() for directory in directories]
    if repeated := [path for path in paths if paths.count(path) > 1]:
        raise InputError(f"{repeated[0]}: is given more than once")
    return {str(directory): load_judged_rows(directory) for directory in directories}


def _matches(rows: pd.DataFrame, metrics: dict[str, Any]) -> bool:
    """Return whether `rows` reproduce `metrics`, which shows that their files are aligned."""
    summary = compute_summary_metrics(rows)
    return all(
        np.isclose(summary[name] or 0, metrics[name] or 0, rtol=1e-9)
        for name in ("macro_f1", "ndcg")
    )
