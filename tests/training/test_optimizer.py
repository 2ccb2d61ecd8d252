from hypothesis import given
from hypothesis import strategies as st

from shelfrank.training.optimizer import compute_learning_rate_factor


@given(st.integers(1, 300), st.floats(0, 0.99))
def test_learning_rate_is_positive_and_reaches_its_peak(step_count, warmup):
    factors = [compute_learning_rate_factor(step, step_count, warmup) for step in range(step_count)]
    assert min(factors) > 0 and max(factors) == 1
