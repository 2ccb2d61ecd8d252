"""Importing fastText, and reading and writing its model file."""

from pathlib import Path
from typing import Any

from shelfrank.core.errors import require_extra
from shelfrank.storage.files import is_disk_full

MODEL_FILE = "fasttext.bin"
MIN_BUCKETS, BUCKETS_PER_ROW, MAX_BUCKETS = 1000, 20, 1_000_000
SAMPLING_THRESHOLD = 1e-3  # with the default, subsampling drops most words of a small corpus


def import_fasttext() -> Any:
    require_extra("titles", "fasttext")
    import fasttext

    return fasttext


def save_fasttext_model(model: Any, directory: Path) -> None:
    model.save_model(str(directory / MODEL_FILE))
    if is_disk_full(directory):  # fastText does not check its writes
        raise OSError(f"{MODEL_FILE} is truncated")


def load_fasttext_model(directory: Path) -> Any:
    return import_fasttext().load_model(str(directory / MODEL_FILE))


def compute_bucket_count(row_count: int) -> int:
    """Return the size of the n-gram hash table. The default of two million takes gigabytes."""
    return min(MAX_BUCKETS, MIN_BUCKETS + BUCKETS_PER_ROW * row_count)
