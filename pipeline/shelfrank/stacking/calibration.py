"""Temperature scaling of the encoder mean."""

import numpy as np

from shelfrank.core.numerics import softmax

MIN_PROBABILITY = 1e-6
TEMPERATURE_BOUNDS = (0.5, 4)


def compute_logits(probabilities: np.ndarray) -> np.ndarray:
    """Return the logarithm of `probabilities`, clamped to at least `MIN_PROBABILITY`."""
    return np.log(probabilities.clip(MIN_PROBABILITY))


def apply_temperature(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    """Return the probabilities whose logits are divided by `temperature`."""
    if temperature == 1:
        return probabilities
    return softmax(compute_logits(probabilities) / temperature)


def fit_temperature(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Return the temperature that minimizes the cross-entropy of `labels`."""
    from scipy.optimize import minimize_scalar  # slow to import, and scoring does not need it

    logits, rows = compute_logits(probabilities), np.arange(len(labels))
    result = minimize_scalar(
        lambda temperature: -np.log(softmax(logits / temperature)[rows, labels]).mean(),
        bounds=TEMPERATURE_BOUNDS,
    )
    return round(float(result.x), 3)
