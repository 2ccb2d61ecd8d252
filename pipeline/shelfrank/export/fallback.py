"""Falling back to a higher precision when a graph fails its parity check."""

from collections.abc import Callable, Sequence

from shelfrank.core.errors import TrainingError
from shelfrank.core.logging import logger
from shelfrank.core.types import Precision


def export_with_fallback(
    name: str, precisions: Sequence[Precision], try_export: Callable[[Precision], str | None]
) -> Precision:
    """Export at each precision in order, until one passes its parity check.

    Args:
        name: The model's name in log and error messages.
        precisions: The precisions to try, lowest first.
        try_export: Writes the graphs at one precision, replacing any earlier ones. Returns None if
            they pass the parity check, and otherwise a description of the failure.

    Returns:
        The precision of the graphs that were written last.

    Raises:
        TrainingError: The last precision also fails.
    """
    for index, precision in enumerate(precisions):
        if (failure := try_export(precision)) is None:
            return precision
        if index + 1 < len(precisions):
            fallback = precisions[index + 1]
            logger.warning("%s: in %s %s; falling back to %s", name, precision, failure, fallback)
    raise TrainingError(f"{name}: the {precision} graph differs from its checkpoint: {failure}")
