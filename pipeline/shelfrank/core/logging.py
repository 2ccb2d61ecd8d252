"""The package's logger and progress bars. Both write to standard error."""

import logging
import sys

from tqdm import tqdm

logger = logging.getLogger("shelfrank")


def create_progress_bar(description: str, total: int | None, unit: str = "pair") -> tqdm:
    """Return a bar that appears after two seconds, if `logger` is enabled for INFO."""
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        delay=2,
        mininterval=0.2 if sys.stderr.isatty() else 15,
        disable=not (total != 0 and logger.isEnabledFor(logging.INFO)),
    )
