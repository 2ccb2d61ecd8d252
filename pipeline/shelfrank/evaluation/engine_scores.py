"""Determining the sort order of a search engine's column, which may be a score or a rank."""

import re

import numpy as np
import pandas as pd

from shelfrank.core.logging import logger
from shelfrank.datasets.pairs import get_group_ids
from shelfrank.evaluation.metrics import compute_query_ndcg, get_row_gains

RANK_WORDS = frozenset({"rank", "ranking", "position", "pos"})
DISTANCE_WORDS = frozenset({"distance", "dist"})
MIN_DISTINCT_RANK_FRACTION = 0.9
_HEADER_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def orient_engine_scores(
    rows: pd.DataFrame, values: np.ndarray, header: str
) -> tuple[np.ndarray, bool]:
    """Return scores in which higher ranks first, and whether `values` had the opposite order.

    The lowest value ranks first if `header` names a distance, or if `values` are ranks: integers
    whose `header` names a rank, or that are distinct within a query and agree better with the
    judgments in ascending order. Decimals from 1, such as mean positions, are ranks if `header`
    names a rank and they agree better in ascending order.
    A negative rank is a missing value.

    Args:
        rows: An evaluation frame.
        values: The engine's value for each of `rows`, or NaN.
        header: The user's name for `values`.
    """
    has_value = ~np.isnan(values)
    if not has_value.any():
        return values, False
    rows, present = (
        rows.loc[has_value, rows.columns.isin(["query_key", "label", "gain"])],
        values[has_value],
    )
    words = {word.lower() for word in _HEADER_WORD.findall(header)}
    words = set() if "score" in words else words
    group_ids, labels, gains = get_group_ids(rows), rows["label"].to_numpy(), get_row_gains(rows)
    ascending_advantage = compute_query_ndcg(group_ids, labels, -present, None, gains)
    ascending_advantage -= compute_query_ndcg(group_ids, labels, present, None, gains)

    is_integer = (present % 1 == 0).all() and present.max() > 0
    distinct_fraction = 1 - pd.MultiIndex.from_arrays([group_ids, present]).duplicated().mean()
    resembles_rank = (
        present.min() >= 0
        and distinct_fraction >= MIN_DISTINCT_RANK_FRACTION
        and ascending_advantage.sum() > 0
    )
    has_rank_header = bool(words & RANK_WORDS)
    is_mean_rank = has_rank_header and present.min() >= 1 and ascending_advantage.sum() > 0
    if is_mean_rank or (is_integer and (has_rank_header or resembles_rank)):
        logger.info("column '%s' has ranks: its lowest value ranks first", header)
        return np.where(values >= 0, -values, np.nan), True
    if words & DISTANCE_WORDS:
        logger.info("column '%s' has distances: its lowest value ranks first", header)
        return -values, True
    # Twice the standard deviation of the sum, if both orders are equally good.
    if ascending_advantage.sum() > 2 * np.linalg.norm(ascending_advantage):
        logger.warning(
            "column '%s' is read as a score, highest first, but the opposite order agrees better "
            "with the judgments; negate it if its lowest value ranks first",
            header,
        )
    return values, False
