"""Recording step losses and detecting divergence, without synchronizing a GPU in every step."""

import math

from torch import Tensor

from shelfrank.core.errors import TrainingError

GPU_CHECK_INTERVAL_STEPS = 50
MAX_CONSECUTIVE_OVERFLOWS = 50  # a gradient scaler needs several steps to find its scale


class LossMonitor:
    """`losses` is complete only after `flush`, which must precede any use of the weights."""

    def __init__(self, description: str, is_on_gpu: bool, has_scaler: bool) -> None:
        self.losses: list[float] = []
        self._description = description
        self._check_interval = GPU_CHECK_INTERVAL_STEPS if is_on_gpu else 1
        self._max_overflows = MAX_CONSECUTIVE_OVERFLOWS if has_scaler else 0
        self._overflow_count = 0
        self._pending: list[tuple[int, Tensor | float, Tensor]] = []

    def record_step(self, step: int, loss: Tensor | float, gradient_norm: Tensor) -> None:
        self._pending.append((step, loss, gradient_norm))
        if len(self._pending) >= self._check_interval:
            self.flush()

    def flush(self) -> None:
        """Read the pending values from the device. Raise TrainingError if training diverged."""
        pending, self._pending = self._pending, []
        for step, loss, gradient_norm in pending:
            self.losses.append(float(loss))
            is_finite = math.isfinite(self.losses[-1] + float(gradient_norm))
            self._overflow_count = 0 if is_finite else self._overflow_count + 1
            if self._overflow_count > self._max_overflows:
                raise TrainingError(
                    f"{self._description}: the loss or its gradient is not finite at step {step}; "
                    "lower the learning_rate setting, or set mixed_precision to fp32"
                )
