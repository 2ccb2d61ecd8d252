import numpy as np

from shelfrank.titles.ngrams.ensemble_weights import fit_ensemble_weights


def test_fit_recovers_generating_weights_within_bounds():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(4000, 5, 4))
    labels = (logits @ [2, 0.5, -1, -1] + rng.gumbel(size=(4000, 5))).argmax(1)
    is_label = labels[:, None] == np.arange(5)
    unbounded = fit_ensemble_weights(logits, is_label, np.zeros(4), np.ones(4, bool))
    np.testing.assert_allclose(unbounded, [2, 0.5, -1, -1], atol=0.12)
    assert fit_ensemble_weights(logits, is_label, np.zeros(4), np.arange(4) == 3)[2] == 0
