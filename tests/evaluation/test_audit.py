import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from shelfrank.datasets.labels import PROBABILITY_COLUMNS
from shelfrank.evaluation.audit import adjust_probabilities, list_suspect_judgments


def build_rows(queries, titles, labels, probabilities):
    rows = pd.DataFrame({"query": queries, "product_title": titles, "label": labels})
    rows[list(PROBABILITY_COLUMNS)] = probabilities
    return rows.assign(
        query_key=rows["query"],
        product_id=rows.index.astype(str),
        example_id="",
        query_id="",
        locale="",
    )


def test_label_that_differs_from_similar_products_ranks_before_a_model_error():
    # The model is wrong about every lamp, whose judgments agree with each other.
    rows = build_rows(
        ["lamp"] * 8 + ["mug"] * 8,
        ["desk lamp"] * 8 + ["red mug"] * 8,
        [0] * 8 + [3] + [0] * 7,
        np.repeat([[0.1, 0, 0, 0.9], [0.8, 0, 0, 0.2]], 8, axis=0),
    )
    [suspect] = list_suspect_judgments(rows).to_dict("records")
    assert suspect["product_id"] == "8" and "query_id" not in suspect
    assert [suspect[f"{name}_label"] for name in ("judged", "suggested", "corrected")] == [
        *"IE",
        "",
    ]
    assert suspect["p_judged"] == suspect["p_irrelevant"] < 0.2


@settings(max_examples=20)
@given(st.integers(0, 999))
def test_adjustment_uses_neither_own_label_nor_other_queries(seed):
    generator = np.random.default_rng(seed)
    rows = build_rows(
        np.repeat([*"abc"], 8),
        generator.choice(["", "mug", "red mug", "Red lamp", "mug mug lid"], 24),
        np.r_[generator.integers(4, size=20), 0:4],
        generator.dirichlet([1] * 4, 24),
    )
    expected = adjust_probabilities(rows)
    np.testing.assert_allclose(expected.sum(axis=1), 1)
    rows.loc[0, "label"] = 3 - rows.loc[0, "label"]
    np.testing.assert_allclose(adjust_probabilities(rows)[np.r_[0, 8:24]], expected[np.r_[0, 8:24]])
