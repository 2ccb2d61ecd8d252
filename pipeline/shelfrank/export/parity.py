"""The parity gate: limits on the difference between a graph and its checkpoint."""

import numpy as np
from scipy.special import bdtrc

from shelfrank.config.training import ExportSettings
from shelfrank.core.types import Precision
from shelfrank.storage.schemas.encoder import ParityRecord

FP32_MAX_ERROR = 1e-4
TIE_MARGIN = 0.05  # a change between labels whose probabilities are this close is not counted
SIGNIFICANCE_LEVEL = 0.05


def check_parity(
    precision: Precision, expected: np.ndarray, actual: np.ndarray, limits: ExportSettings
) -> ParityRecord:
    """Compare a graph's probabilities [rows, classes] with its checkpoint's."""
    errors = np.nan_to_num(np.abs(actual - expected), nan=1.0)  # an overflow is the maximum error
    row_count, mean_error, max_error = len(actual), float(errors.mean()), float(errors.max())
    margins = expected.max(axis=1) - expected[np.arange(row_count), actual.argmax(axis=1)]
    changed_count = int((margins > TIE_MARGIN).sum())
    agreement = 1 - changed_count / row_count

    failure = None
    max_error_limit = FP32_MAX_ERROR if precision == "fp32" else limits.max_error
    if max_error > max_error_limit:
        failure = (
            f"the largest error of a probability is {max_error:.2g} (limit {max_error_limit:g})"
        )
    elif precision != "fp32" and mean_error > limits.max_mean_error:
        failure = f"the mean error is {mean_error:.2g} (limit {limits.max_mean_error:g})"
    elif changed_count > count_allowed_label_changes(row_count, limits.min_agreement):
        failure = f"{agreement:.1%} of {row_count} labels agree (limit {limits.min_agreement:.1%})"
    return ParityRecord(precision, row_count, mean_error, max_error, agreement, failure)


def count_allowed_label_changes(row_count: int, min_agreement: float) -> int:
    """Return the most changed labels that a one-sided binomial test of `min_agreement` accepts.

    Comparing the sample's agreement with 99% directly would allow no change in 96 rows, and reject
    62% of the graphs whose true agreement is 99%.
    """
    exceedance_probabilities = bdtrc(np.arange(row_count), row_count, 1 - min_agreement)
    return int((exceedance_probabilities > SIGNIFICANCE_LEVEL).sum())
