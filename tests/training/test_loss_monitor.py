import math

import pytest

from shelfrank.core.errors import TrainingError
from shelfrank.training.loss_monitor import GPU_CHECK_INTERVAL_STEPS, LossMonitor


def test_gpu_losses_are_read_once_per_interval():
    monitor = LossMonitor("test", is_on_gpu=True, has_scaler=False)
    for step in range(GPU_CHECK_INTERVAL_STEPS + 2):
        monitor.record_step(step + 1, float(step), 1.0)
    assert len(monitor.losses) == GPU_CHECK_INTERVAL_STEPS
    monitor.flush()
    assert monitor.losses == list(range(GPU_CHECK_INTERVAL_STEPS + 2))


def test_deferred_check_names_the_first_non_finite_step():
    monitor = LossMonitor("test", is_on_gpu=True, has_scaler=False)
    for step, gradient_norm in enumerate([1.0, math.inf, math.nan], start=1):
        monitor.record_step(step, 1.0, gradient_norm)
    with pytest.raises(TrainingError, match="not finite at step 2"):
        monitor.flush()
