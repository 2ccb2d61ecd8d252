import numpy as np
import pytest

from shelfrank.datasets.pairs import get_group_ids
from shelfrank.stacking.model import UNTUNED_ENCODER, Stacker
from shelfrank.stacking.untuned_fallback import apply_untuned_fallback, compare_with_untuned
from stacking.helpers import generate_probabilities

GAINS = [3, 2, 1, 0]


@pytest.mark.parametrize(
    ("is_trained_perfect", "query_count", "expected"),
    [(True, 40, "trained"), (False, 40, "untuned"), (True, 5, "untuned")],
)
def test_training_must_beat_the_untuned_order(train, is_trained_perfect, query_count, expected):
    train = train[get_group_ids(train) < query_count]
    perfect, random = 0.05 + 0.8 * np.eye(4)[train["label"]], generate_probabilities(len(train))
    trained, untuned = (perfect, random) if is_trained_perfect else (random, perfect)
    assert compare_with_untuned(train, trained @ GAINS, untuned @ GAINS, GAINS)["kept"] == expected


def test_comparison_omits_queries_without_untuned_scores(train):
    scores, untuned = np.random.default_rng(0).random((2, len(train)))
    is_sampled = get_group_ids(train) % 2 == 1
    expected = compare_with_untuned(
        train[is_sampled], scores[is_sampled], untuned[is_sampled], GAINS
    )
    untuned[~is_sampled] = np.nan
    assert compare_with_untuned(train, scores, untuned, GAINS) == expected


def test_fallback_replaces_only_the_score(train, encoder_probabilities, fit_result, tmp_path):
    stacker, out_of_fold, _ = fit_result
    perfect, group_ids = 0.05 + 0.8 * np.eye(4)[train["label"]], get_group_ids(train)
    apply_untuned_fallback(stacker, out_of_fold, perfect, GAINS)[0].save(tmp_path)
    inputs = encoder_probabilities | {UNTUNED_ENCODER: perfect}
    expected = vars(stacker.predict(train, encoder_probabilities, group_ids))
    actual = vars(Stacker.load(tmp_path).predict(train, inputs, group_ids))
    np.testing.assert_equal(actual, expected | {"score": (perfect * GAINS).sum(axis=1)})
