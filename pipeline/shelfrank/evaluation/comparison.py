"""Comparing several runs on the judged pairs that all of them have."""

from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from shelfrank.core.errors import InputError, format_sample_values
from shelfrank.core.logging import logger
from shelfrank.datasets.labels import LABEL_CODES
from shelfrank.datasets.pairs import hash_rows
from shelfrank.evaluation.metrics import (
    TASK_OUTPUTS,
    compute_query_statistics,
    get_row_gains,
    summarize_statistics,
)
from shelfrank.evaluation.uncertainty import adjust_p_values, compare_statistics
from shelfrank.evaluation.verdict import get_outcome

# With more runs, the permutation test's smallest p-value is not significant after adjustment.
MAX_RUNS = 14


def compare_runs(runs: dict[str, pd.DataFrame], metric: str) -> dict[str, Any]:
    """Test every pair of `runs`, which are evaluation frames of judged rows, on `metric`.

    Returns:
        `metric`; the numbers of common `rows` and `queries`; `runs`, the summary metrics of each
        run by descending `metric`; and `tests`, whose outcomes use Holm's adjusted p-values.

    Raises:
        InputError: There are too few or too many runs, they have no common rows for `metric`, or
            a common row has different judgments.
    """
    if not 2 <= len(runs) <= MAX_RUNS:
        raise InputError(f"expected 2 to {MAX_RUNS} runs to compare, got {len(runs)}")
    runs = _select_common_rows(runs)
    statistics = {name: compute_query_statistics(rows) for name, rows in runs.items()}
    summaries = {name: summarize_statistics(values) for name, values in statistics.items()}
    if any(summary.get(metric) is None for summary in summaries.values()):
        raise InputError(f"{', '.join(runs)}: their common pairs have no {metric}")
    names = sorted(runs, key=lambda name: summaries[name][metric] or 0, reverse=True)
    tests = [
        {"run": first, "against": second}
        | compare_statistics({metric: statistics[first][metric]}, statistics[second])[metric]
        for first, second in combinations(names, 2)
    ]
    adjusted_p_values = adjust_p_values(np.array([test["p_value"] for test in tests]))
    for test, p_value in zip(tests, adjusted_p_values.tolist(), strict=True):
        test |= {"adjusted_p_value": p_value, "outcome": get_outcome(test | {"p_value": p_value})}
    return {
        "metric": metric,
        "rows": len(runs[names[0]]),
        "queries": runs[names[0]]["query_key"].nunique(),
        "runs": {name: summaries[name] for name in names},
        "tests": tests,
    }


def _select_common_rows(runs: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Return aligned frames. A row belongs to a task if it does in every run."""
    runs = {name: _index_by_pair(rows) for name, rows in runs.items()}
    common_index = reduce(pd.Index.intersection, (rows.index for rows in runs.values()))
    if common_index.empty:
        raise InputError(
            f"{', '.join(runs)}: no judged pair is in every run; pairs are matched by query, "
            "query_id, locale and product_id, or by product_title if they have no product_id"
        )
    for name, rows in runs.items():
        if excluded_count := len(rows) - len(common_index):
            logger.warning("%s: skipping %d pairs that another run lacks", name, excluded_count)
    runs = {name: rows.loc[common_index].reset_index(drop=True) for name, rows in runs.items()}
    first_name, *other_names = runs
    for name in other_names:
        _require_equal_judgments(runs[first_name], runs[name], f"{first_name} and {name}")
    flags = {task: np.all([rows[task] for rows in runs.values()], axis=0) for task in TASK_OUTPUTS}
    return {name: rows.assign(**flags) for name, rows in runs.items()}


def _index_by_pair(rows: pd.DataFrame) -> pd.DataFrame:
    """Index `rows` by query, product id or else title, and the number of the repetition.

    The other text fields are not in the key, so that runs may differ in the fields that they use.
    """
    rows = rows.assign(
        gain=get_row_gains(rows),
        product=rows["product_id"].mask(rows["product_id"] == "", rows["product_title"]),
    ).sort_values(["product_title", "label", "gain", "score"], ignore_index=True)
    hashes = hash_rows(rows, ("query_key", "locale", "product"))
    rows = rows.assign(pair=hashes, copy=rows.groupby(hashes).cumcount())
    return rows.set_axis(hash_rows(rows, ("pair", "copy")))


def _require_equal_judgments(first: pd.DataFrame, second: pd.DataFrame, origin: str) -> None:
    is_different = (first["label"] != second["label"]) | ~np.isclose(first["gain"], second["gain"])
    if is_different.any():
        examples = [rows.loc[is_different.idxmax()] for rows in (first, second)]
        judgments = [f"{LABEL_CODES[row['label']]} with gain {row['gain']:g}" for row in examples]
        raise InputError(
            f"{origin}: the judgments of {is_different.sum()} common pairs differ, such as query "
            f"and product {format_sample_values(examples[0][['query', 'product']])} "
            f"({' against '.join(judgments)}); run both with the same judgments, data.labels, "
            "data.gains and data.corrections"
        )
