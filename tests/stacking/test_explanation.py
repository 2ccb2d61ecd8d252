from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shelfrank.core.numerics import softmax
from shelfrank.datasets.pairs import get_group_ids
from shelfrank.stacking.explanation import StackerExplainer, attribute_expectation
from shelfrank.stacking.model import Stacker
from shelfrank.storage.migrations import FormatVersion
from stacking.helpers import generate_probabilities

SAVED_STACKER = Path(__file__).parents[1] / "saved/relevance-3/model/stacker"


@pytest.mark.parametrize("outputs", [("classes", "ranking", "alone"), ("classes",), ("ranking",)])
def test_contributions_add_up_to_the_stacked_outputs(train, outputs):
    stacker = Stacker.load(SAVED_STACKER, version=FormatVersion("relevance", 3))
    stacker = replace(stacker, policy=replace(stacker.policy, stacked_outputs=outputs))
    pairs, probabilities = train[:60], {"tiny": generate_probabilities(60)}
    group_ids = np.append(get_group_ids(pairs)[:-1], -1)  # the last list has one product
    predictions = stacker.predict(pairs, probabilities, group_ids)
    score, label = StackerExplainer(stacker).explain_predictions(
        pairs, probabilities, group_ids, predictions
    )
    for name, (base, contributions), expected in (
        ("ranking", score, predictions.score),
        ("classes", label, predictions.probabilities[np.arange(60), predictions.predicted]),
    ):
        np.testing.assert_allclose(base + contributions.sum(axis=1), expected, atol=1e-9)
        assert contributions[0].any() == (name in outputs)
        assert contributions[-1].any() == ("alone" in outputs)


@given(seed=st.integers(0, 1000), scale=st.floats(0, 2))
def test_attribution_is_additive_and_follows_each_term(seed, scale):
    rng = np.random.default_rng(seed)
    logits, terms = rng.normal(size=(5, 4)) * 3, rng.normal(size=(5, 4, 4)) * scale
    terms[:, 0] = 1.5  # shifting every logit changes no probability
    terms[:, 1] = [0.5, 0, 0, 0]  # raises the class with the highest value
    values = np.array([1, 0.1, 0.01, 0])
    base, contributions = attribute_expectation(logits, terms, values)
    expected = softmax(logits + terms.sum(axis=1)) @ values
    np.testing.assert_allclose(base, softmax(logits) @ values)
    np.testing.assert_allclose(base + contributions.sum(axis=1), expected, atol=1e-7)
    np.testing.assert_allclose(contributions[:, 0], 0, atol=1e-12)
    assert (contributions[:, 1] > 0).all()
