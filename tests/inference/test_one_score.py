import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.special import expit

from shelfrank.core.numerics import softmax
from shelfrank.inference.one_score import compute_ordered_score


@given(st.floats(-600, 600, width=32).filter(lambda logit: abs(logit) > 1e-6))
@example(15.0)
@example(40.0)
def test_score_is_the_sigmoid_and_separates_neighboring_logits(logit):
    logits = np.array([logit, np.nextafter(np.float32(logit), np.float32(np.inf))], float)
    scores = compute_ordered_score(softmax(logits[:, None] * [1, 0, 0, 0] - [0, 1e4, 1e4, 0]))
    assert 0 < scores[0] < scores[1] < 1
    np.testing.assert_allclose(scores, expit(logits), atol=4e-7, rtol=0)
