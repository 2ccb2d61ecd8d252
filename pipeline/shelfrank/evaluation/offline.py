"""Evaluating a system's saved predictions against judgments."""

from pathlib import Path
from typing import Any

import pandas as pd

from shelfrank.config.data import TableSettings
from shelfrank.core.errors import InputError
from shelfrank.core.logging import logger
from shelfrank.datasets.labels import UNLABELED
from shelfrank.datasets.layouts import Sources
from shelfrank.evaluation import trec
from shelfrank.evaluation.baselines import format_coverage
from shelfrank.evaluation.judgments import JudgmentSet, read_judgments
from shelfrank.evaluation.matching import match_predictions, match_result_list
from shelfrank.evaluation.metrics import (
    NOT_RETRIEVED,
    compute_metrics,
    compute_query_statistics,
    compute_summary_metrics,
    fill_task_flags,
)
from shelfrank.evaluation.systems import PredictionFile, read_system
from shelfrank.evaluation.uncertainty import compare_statistics, compare_systems, compute_intervals
from shelfrank.evaluation.verdict import build_verdict

SYSTEM_TITLES = ("The first system", "the second")


def evaluate_predictions(
    system: Path,
    data: Sources,
    against: Path | None = None,
    run: Path | None = None,
    qrels: Path | None = None,
    settings: TableSettings | None = None,
) -> dict[str, Any]:
    """Compute a system's metrics on the test rows of `data`.

    Except in a TREC run or a table of scores, every judged test row needs exactly one prediction.
    Predictions for training rows are ignored. Data without a split consists of test rows, unless
    the predictions are a run's `predictions.parquet`, which identifies the queries that the run
    held out.

    Args:
        system: A table of predictions or scores, a TREC run, or a submission file or directory.
        data: One or more tables, TREC qrels files or directories in an ESCI layout.
        against: A second system, for a paired comparison.
        run: The output path for the ranking of `system`, as a TREC run.
        qrels: The output path for the judgments, as TREC qrels.
        settings: The headers, grades, gains and file options.

    Returns:
        `compute_metrics` with `intervals`. A TREC run or a table of scores adds `coverage`.
        `against` adds the second system's metrics with their `comparison`, and a `verdict`.

    Raises:
        InputError: A file is invalid, or the predictions do not match the judgments.
    """
    settings = settings or TableSettings()
    systems = [read_system(path, settings) for path in (system, against) if path]
    test, other = read_judgments(data, settings, [f.table for files in systems for f in files])
    frames = [_build_evaluation_frame(files, test, other) for files in systems]
    metrics = _compute_system_metrics(systems[0], frames[0])
    metrics["intervals"] = compute_intervals(frames[0])
    if against:
        comparison = compare_systems(*frames)
        if not comparison:
            raise InputError(f"{system} and {against} have predictions for different tasks")
        metrics["against"] = _compute_system_metrics(systems[1], frames[1])
        metrics["against"]["comparison"] = comparison
        metrics["verdict"] = _build_paired_verdict(frames[0], frames[1], comparison)
    if run and "score" not in frames[0]:
        raise InputError(f"{system}: has no ranking to write as a TREC run")
    if run or qrels:
        ranking = frames[0][frames[0]["task1"]].copy()
        ranking.update(test.ids[trec.PAIR_COLUMNS])
        if qrels:
            trec.write_qrels(ranking[ranking["label"] != UNLABELED], qrels)
        if run:
            trec.write_run(ranking[ranking["score"] != NOT_RETRIEVED], run)
    return metrics


def _build_evaluation_frame(
    files: list[PredictionFile], test: JudgmentSet, other: JudgmentSet
) -> pd.DataFrame:
    if files[0].is_result_list and len(files) == 1:
        return match_result_list(files[0], test, other)
    rows = test.rows[test.rows["label"] != UNLABELED]
    unjudged_files = [file for file in files if file.task and not rows[file.task].any()]
    if unjudged_files:
        origins = ", ".join(file.table.origin for file in unjudged_files)
        message = f"{origins}: none of its rows is judged in {test.origin}"
        if len(unjudged_files) == len(files):
            raise InputError(message)
        logger.warning(message)
    for file in files:
        if file not in unjudged_files:
            # The fill value is for rows outside the file's task, whose outputs are never read.
            outputs = match_predictions(file, test, other)
            filled = outputs.astype(float).reindex(rows.index, fill_value=0)
            rows = rows.assign(**filled.astype(outputs.dtypes))
    return rows


def _build_paired_verdict(
    first: pd.DataFrame, second: pd.DataFrame, comparison: dict[str, dict[str, Any]]
) -> dict[str, Any]:
    """Return the verdict, on the pairs that both systems rank if only one of them is a reranking.

    A *reranking* has exactly the judged pairs. On all pairs it would beat any engine's results,
    since it retrieves every relevant product and no unjudged one.
    """
    frames, qualifier = [fill_task_flags(first), fill_task_flags(second)], ""
    if "ndcg" in comparison:
        rankings = [frame[frame["task1"]] for frame in frames]
        masks = [(r["label"] != UNLABELED) & (r["score"] != NOT_RETRIEVED) for r in rankings]
        if masks[0].all() != masks[1].all():
            engine_index = int(masks[0].all())
            common_index = rankings[engine_index].index[masks[engine_index]]
            frames = [ranking.loc[common_index] for ranking in rankings]
            qualifier = format_coverage(len(common_index), len(rankings[1 - engine_index]), "both")
            qualifier, comparison = qualifier or ", without unjudged results", {}
    system, baseline = map(compute_query_statistics, frames)
    comparison = comparison or compare_statistics(system, baseline)
    return build_verdict(system, baseline, comparison, SYSTEM_TITLES, qualifier)


def _compute_system_metrics(files: list[PredictionFile], rows: pd.DataFrame) -> dict[str, Any]:
    metrics = compute_metrics(rows)
    if files[0].is_result_list:
        metrics["coverage"] = _compute_coverage(rows[rows["task1"]], files[0].table.origin)
    return metrics


def _compute_coverage(rows: pd.DataFrame, origin: str) -> dict[str, Any]:
    """Return, and log if it is incomplete, the overlap between a result list and the judgments."""
    is_judged, is_retrieved = rows["label"] != UNLABELED, rows["score"] != NOT_RETRIEVED
    is_result = is_retrieved & ~rows["key"].duplicated()
    counts = {
        "unjudged_results": int((~is_judged).sum()),
        "unretrieved_judgments": int((~is_retrieved).sum()),
        "queries_without_results": int((~is_retrieved.groupby(rows["query_key"]).any()).sum()),
    }
    if any(counts.values()):
        logger.warning(
            "%s: %d unjudged results take a rank and have no gain; %d judged products are not "
            "retrieved; %d judged queries have no results and score 0",
            *(origin, *counts.values()),
        )
    return counts | {
        "judged_fraction": float(is_judged[is_result].mean()),
        "ndcg_judged_only": compute_summary_metrics(rows[is_judged])["ndcg"],
    }
