"""int8 weights and static activation scales, with which a row's result is batch-independent."""

from dataclasses import dataclass

import numpy as np

SMOOTHING_ALPHA = 0.8  # the exponent with which a channel's range moves into the weights


@dataclass
class ActivationRange:
    """The minimum and maximum of each input channel of a linear layer during calibration."""

    minimum: np.ndarray
    maximum: np.ndarray


@dataclass
class InputQuantizer:
    """Maps x to `round(x * channel_factors / scale) + zero_point`, in uint8."""

    channel_factors: np.ndarray
    scale: float
    zero_point: int


def compute_input_quantizer(input_range: ActivationRange, weight: np.ndarray) -> InputQuantizer:
    """Return the quantizer of the input of `weight` [inputs, outputs].

    A few outlier channels of a transformer would occupy most of the 256 levels, so each channel is
    scaled down and its weights are scaled up (SmoothQuant, Xiao et al. 2023).
    """
    max_abs = np.maximum(-input_range.minimum, input_range.maximum)
    # Clamp `max_abs` to half the median: calibration underestimates low-activation channels.
    max_abs = np.maximum(max_abs, np.median(max_abs) / 2 + 1e-6)
    weight_max_abs = np.abs(weight).max(axis=1) + 1e-6
    factors = weight_max_abs ** (1 - SMOOTHING_ALPHA) / max_abs**SMOOTHING_ALPHA
    minimum = min((input_range.minimum * factors).min(), 0)
    maximum = max((input_range.maximum * factors).max(), 1e-6)
    scale = float(maximum - minimum) / 255
    return InputQuantizer(factors, scale, round(-minimum / scale))


def quantize_weight(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `weight` [inputs, outputs] as int8 values and one scale per output.

    Without VNNI, an x86 CPU adds the products of inputs 2k and 2k + 1 in 16 bits, which saturates
    above 32,767. The scales limit the sum of each such pair of weights to 128 (255 * 128 fits), so
    every CPU computes the same integers, with less error than 7-bit weights.
    """
    pair_sums = np.add.reduceat(weight, np.arange(0, len(weight), 2), axis=0)
    max_abs = np.maximum(np.abs(weight).max(axis=0), np.abs(pair_sums).max(axis=0))
    scales = np.maximum(max_abs, 1e-12) / 127  # rounding can add 1 to a pair's sum
    return np.rint(weight / scales).astype(np.int8), scales
