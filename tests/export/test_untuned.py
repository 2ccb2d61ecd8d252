import numpy as np

from shelfrank.config.training import ExportSettings
from shelfrank.core.numerics import softmax
from shelfrank.export.parity import check_parity
from shelfrank.export.untuned import check_logit_parity


def test_gate_detects_logit_errors_that_the_sigmoid_hides():
    rng, limits = np.random.default_rng(0), ExportSettings()
    logits, noise = rng.normal(-10, 1, 80), rng.normal(size=80)
    expected, close, reordered = (
        softmax((logits + scale * noise)[:, None] * [1, 0, 0, 0] - [0, 1e4, 1e4, 0])
        for scale in (0, 0.02, 0.5)
    )
    assert check_parity("int8", expected, reordered, limits).failure is None
    assert "logits' errors" in check_logit_parity("int8", expected, reordered, limits).failure
    assert check_logit_parity("int8", expected, close, limits).failure is None
