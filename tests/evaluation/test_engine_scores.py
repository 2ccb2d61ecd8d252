import numpy as np
import pandas as pd
import pytest

from shelfrank.evaluation.engine_scores import orient_engine_scores

ROWS = pd.DataFrame({"query_key": np.repeat(np.arange(10), 4), "label": [0, 1, 3, 3] * 10})


@pytest.mark.parametrize(
    ("header", "values", "is_ascending"),
    [
        ("score", [9.5, 3.1, 2.0, 0.4], False),
        ("Doc Position", [4, 3, 2, 1], True),
        ("esRank", [0, 0, 2, 1], True),
        ("engine", [1, 2, 3, 4], True),
        ("engine", [4, 3, 2, 1], False),
        ("ts_rank", [0.9, 0.5, 0.2, 0.1], False),
        ("Avg. position", [1.2, 2.5, 3.1, 7.0], True),
        ("sales_rank", [7.5, 3.1, 2.5, 1.2], False),
        ("rank_score", [40, 30, 20, 10], False),
        ("negated_rank", [-1, -2, -3, -4], False),
        ("vector_distance", [0.1, 0.2, 0.7, 0.9], True),
    ],
)
def test_sort_order_follows_header_and_values(header, values, is_ascending, caplog):
    values = np.tile(values, 10).astype(float)
    scores, actual = orient_engine_scores(ROWS, values, header)
    assert actual == is_ascending
    assert scores.tolist() == (-values if is_ascending else values).tolist()
    assert "negate it" not in caplog.text


def test_missing_and_negative_ranks_are_missing_scores():
    scores, _ = orient_engine_scores(ROWS, np.tile([1, np.nan, 2, -1], 10), "position")
    np.testing.assert_array_equal(scores[:4], [-1, np.nan, -2, np.nan])


def test_score_with_inverted_order_is_reported(caplog):
    assert not orient_engine_scores(ROWS, np.tile([0.1, 0.2, 0.3, 0.4], 10), "cost")[1]
    assert "column 'cost'" in caplog.text and "negate it" in caplog.text
