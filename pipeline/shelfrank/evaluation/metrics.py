"""The metrics of the competition's three tasks, overall and by locale, class and list length.

An *evaluation frame* has one row per pair, with `label`, `query_key`, `locale`, a boolean column
per task, and any of `predicted` (class indices), `score`, `is_substitute` and `confidence`. A frame
that has only `score` may include UNLABELED rows: the unjudged results of a ranking. An optional
`gain` column replaces the labels' default gains. Rows whose optional `has_label` is false have a
teacher's label, which is not a judgment, and are excluded from every metric.
"""

from typing import Any

import numpy as np
import pandas as pd

from shelfrank.datasets.labels import GAINS, LABEL_CODES, SUBSTITUTE, UNLABELED

METRIC_TITLES = {
    "micro_f1": "Micro-F1",
    "macro_f1": "Macro-F1",
    "substitute_f1": "Substitute F1",
    "ndcg": "nDCG",
    "ndcg_at_10": "nDCG@10",
    "ndcg_mixed": "nDCG, mixed queries",
}
SUMMARY_METRICS = tuple(METRIC_TITLES)
TASK_OUTPUTS = {"task1": "score", "task2": "predicted", "task3": "is_substitute"}
MAX_LIST_LENGTHS = {"1": 1, "2 to 9": 9, "10 to 39": 39, "40 or more": np.inf}
CALIBRATION_BIN_COUNT = 10
CLASS_COUNT = len(LABEL_CODES)
NOT_RETRIEVED = -np.inf  # the score of a judged product that is absent from a ranking

# For each metric, values [queries, statistics] whose column sums determine it: the flattened
# confusion matrix for `macro_f1`, and a numerator and a denominator for the others.
type QueryStatistics = dict[str, np.ndarray]


def compute_query_ndcg(
    group_ids: np.ndarray,
    labels: np.ndarray,
    scores: np.ndarray,
    depth: int | None = None,
    gains: np.ndarray | None = None,
) -> np.ndarray:
    """Return each query's nDCG. It is 0 for a query without relevant products.

    Args:
        group_ids: Each row's query, as consecutive integers from 0.
        labels: Class indices. An UNLABELED row occupies a rank and has no gain.
        scores: Higher ranks first. Tied rows get the mean discount of their ranks, so row order
            has no effect. A NOT_RETRIEVED row counts in the ideal ranking only.
        depth: The cutoff rank, or None for the whole list.
        gains: Each row's gain. By default, GAINS of its label.
    """
    gains = np.where(labels == UNLABELED, 0, GAINS[labels] if gains is None else gains)
    group_sizes = np.bincount(group_ids)
    sorted_groups = np.repeat(np.arange(len(group_sizes)), group_sizes)
    ranks = np.arange(len(group_ids)) - (group_sizes.cumsum() - group_sizes)[sorted_groups]
    discounts = (ranks < (depth or np.inf)) / np.log2(ranks + 2)
    ideal_dcg = np.bincount(sorted_groups, gains[np.lexsort((-gains, group_ids))] * discounts)

    # Tied rows are sorted by gain, so that the rounding of the sum is independent of row order.
    order = np.lexsort((gains, -scores, group_ids))
    sorted_scores = scores[order]
    starts_tie = (np.diff(sorted_groups) != 0) | (sorted_scores[1:] != sorted_scores[:-1])
    tie_ids = np.r_[0, starts_tie.cumsum()]
    mean_discounts = (np.bincount(tie_ids, discounts) / np.bincount(tie_ids))[tie_ids]
    is_retrieved = sorted_scores != NOT_RETRIEVED
    dcg = np.bincount(sorted_groups, gains[order] * mean_discounts * is_retrieved)
    return np.divide(dcg, ideal_dcg, out=np.zeros(len(dcg)), where=ideal_dcg > 0)


def get_row_gains(rows: pd.DataFrame) -> np.ndarray:
    """Return the `gain` column, or else GAINS of each row's label."""
    return rows["gain"].to_numpy(float) if "gain" in rows else GAINS[rows["label"].to_numpy()]


def drop_teacher_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Return `rows` without those whose `has_label` is false."""
    if "has_label" not in rows or rows["has_label"].all():
        return rows
    return rows[rows["has_label"]]


def compute_macro_f1(labels: np.ndarray, predicted: np.ndarray) -> float:
    """Return the mean F1 of the classes that occur in `labels` or `predicted`."""
    occurrences = np.bincount(np.r_[labels, predicted])
    true_positives = np.bincount(labels[labels == predicted], minlength=len(occurrences))
    return float(_average_class_f1(true_positives, occurrences))


def _compute_class_f1(true_positives: np.ndarray, occurrences: np.ndarray) -> np.ndarray:
    """`occurrences` is the number of labels plus the number of predictions of each class."""
    return 2 * true_positives / occurrences.clip(1)


def _average_class_f1(true_positives: np.ndarray, occurrences: np.ndarray) -> np.ndarray:
    class_f1 = _compute_class_f1(true_positives, occurrences)
    return class_f1.sum(axis=-1) / (occurrences > 0).sum(axis=-1)


def compute_query_statistics(rows: pd.DataFrame) -> QueryStatistics:
    """Return the statistics of each metric for which the evaluation frame has an output column.

    Queries are sorted by `query_key`. A query without rows for a metric has zeros.
    """
    rows = drop_teacher_rows(rows)
    all_group_ids, query_keys = rows["query_key"].factorize(sort=True)
    query_count, statistics = len(query_keys), {}

    def select_task_rows(task: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        mask = rows[task].to_numpy()
        outputs = rows[TASK_OUTPUTS[task]].to_numpy()
        return all_group_ids[mask], rows["label"].to_numpy()[mask], outputs[mask]

    def sum_ratio_terms(group_ids: np.ndarray, values: np.ndarray) -> np.ndarray:
        sums = np.bincount(group_ids, values, query_count)
        return np.c_[sums, np.bincount(group_ids, minlength=query_count)].astype(float)

    if "predicted" in rows:
        group_ids, labels, predicted = select_task_rows("task2")
        statistics["micro_f1"] = sum_ratio_terms(group_ids, labels == predicted)
        statistics["macro_f1"] = np.zeros((query_count, CLASS_COUNT**2))
        np.add.at(statistics["macro_f1"], (group_ids, labels * CLASS_COUNT + predicted), 1)
    if "is_substitute" in rows:
        # Task 3 uses the micro-F1 of both classes, which equals accuracy.
        group_ids, labels, is_substitute = select_task_rows("task3")
        is_correct = is_substitute == (labels == SUBSTITUTE)
        statistics["substitute_f1"] = sum_ratio_terms(group_ids, is_correct)
    if "score" in rows and rows["task1"].any():
        group_ids, labels, scores = select_task_rows("task1")
        ranked_queries, group_ids = np.unique(group_ids, return_inverse=True)
        gains = get_row_gains(rows)[rows["task1"].to_numpy()]
        ndcg = compute_query_ndcg(group_ids, labels, scores, None, gains)
        ndcg_at_10 = compute_query_ndcg(group_ids, labels, scores, 10, gains)
        is_mixed = has_mixed_labels(group_ids, labels)
        statistics["ndcg"] = sum_ratio_terms(ranked_queries, ndcg)
        statistics["ndcg_at_10"] = sum_ratio_terms(ranked_queries, ndcg_at_10)
        statistics["ndcg_mixed"] = sum_ratio_terms(ranked_queries[is_mixed], ndcg[is_mixed])
    return statistics


def has_mixed_labels(group_ids: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return whether each query has at least two distinct labels."""
    return pd.Series(labels).where(labels != UNLABELED).groupby(group_ids).nunique().to_numpy() > 1


def reduce_statistics(metric: str, sums: np.ndarray) -> np.ndarray:
    """Return `metric` from `sums` [..., statistics] over queries; NaN if it has no rows."""
    with np.errstate(invalid="ignore"):
        if metric != "macro_f1":
            return sums[..., 0] / sums[..., 1]
        confusion = sums.reshape(*sums.shape[:-1], CLASS_COUNT, CLASS_COUNT)
        occurrences = confusion.sum(axis=-1) + confusion.sum(axis=-2)
        return _average_class_f1(confusion.diagonal(axis1=-2, axis2=-1), occurrences)


def summarize_statistics(statistics: QueryStatistics) -> dict[str, float | None]:
    """Return each metric of `statistics`, or None if it has no rows."""
    return {
        metric: float(reduce_statistics(metric, values.sum(axis=0))) if values.any() else None
        for metric, values in statistics.items()
    }


def fill_task_flags(rows: pd.DataFrame) -> pd.DataFrame:
    """Assign all rows to each task that has no column or no rows."""
    return rows.assign(
        **{task: True for task in TASK_OUTPUTS if task not in rows or not rows[task].any()}
    )


def compute_summary_metrics(rows: pd.DataFrame) -> dict[str, Any]:
    """Return SUMMARY_METRICS and the counts `rows` and `queries`, after `fill_task_flags`."""
    rows = drop_teacher_rows(rows)
    counts = {
        "rows": int((rows["label"] != UNLABELED).sum()),
        "queries": rows["query_key"].nunique(),
    }
    metrics = summarize_statistics(compute_query_statistics(rows))
    return dict.fromkeys(SUMMARY_METRICS) | metrics | counts


def compute_metrics(rows: pd.DataFrame) -> dict[str, Any]:
    """Return the summary metrics of an evaluation frame with their breakdowns, as JSON values."""
    rows = drop_teacher_rows(fill_task_flags(rows))
    metrics = compute_summary_metrics(rows)
    metrics["by_locale"] = {
        str(locale): compute_summary_metrics(group)
        for locale, group in rows.groupby("locale")
        if locale != ""
    }
    metrics["by_list_length"] = {
        str(length_bin): compute_summary_metrics(group)
        for length_bin, group in rows.groupby(_bin_list_lengths(rows), observed=True)
    }
    if "predicted" in rows and rows["task2"].any():
        metrics |= _compute_classification_metrics(rows[rows["task2"]])
    return metrics


def _bin_list_lengths(rows: pd.DataFrame) -> pd.Series:
    lengths = (rows["label"] != UNLABELED).groupby(rows["query_key"]).transform("sum")
    return pd.cut(lengths, [0, *MAX_LIST_LENGTHS.values()], labels=[*MAX_LIST_LENGTHS])


def _compute_classification_metrics(rows: pd.DataFrame) -> dict[str, Any]:
    cells = rows["label"].to_numpy() * CLASS_COUNT + rows["predicted"].to_numpy()
    confusion = np.bincount(cells, minlength=CLASS_COUNT**2).reshape(CLASS_COUNT, CLASS_COUNT)
    true_positives = confusion.diagonal()
    support, predicted_counts = confusion.sum(axis=1), confusion.sum(axis=0)
    by_class = {
        "precision": true_positives / predicted_counts.clip(1),
        "recall": true_positives / support.clip(1),
        "f1": _compute_class_f1(true_positives, support + predicted_counts),
        "rows": support,
    }
    metrics = {
        "majority_micro_f1": float(support.max() / len(rows)),
        "by_class": pd.DataFrame(by_class, list(LABEL_CODES)).to_dict("index"),
        "confusion": confusion.tolist(),
    }
    if "confidence" in rows:
        is_correct = (rows["predicted"] == rows["label"]).to_numpy()
        metrics |= compute_calibration(rows["confidence"].to_numpy(), is_correct)
    return metrics


def compute_calibration(confidence: np.ndarray, is_correct: np.ndarray) -> dict[str, Any]:
    """Return the expected calibration error of `confidence`, and its equal-width bins."""
    bin_indices = np.minimum(confidence * CALIBRATION_BIN_COUNT, CALIBRATION_BIN_COUNT - 1)
    groups = pd.DataFrame({"confidence": confidence, "accuracy": is_correct}).groupby(
        bin_indices.astype(int)
    )
    bins = groups.mean().assign(rows=groups.size())
    error = np.average((bins["confidence"] - bins["accuracy"]).abs(), weights=bins["rows"])
    return {"calibration_error": float(error), "calibration": bins.to_dict("records")}
