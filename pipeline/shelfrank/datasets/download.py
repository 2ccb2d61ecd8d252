"""Downloading the full Shopping Queries Dataset (Reddy et al. 2022, Apache-2.0)."""

import logging
from pathlib import Path

import pooch
import requests

from shelfrank.core.errors import InputError
from shelfrank.core.logging import logger
from shelfrank.datasets.layouts import RELEASED_EXAMPLES, RELEASED_PRODUCTS

DEFAULT_DIRECTORY = Path("inputs/esci")
BASE_URL = (
    "https://media.githubusercontent.com/media/amazon-science/esci-data/"
    "7916cdf6ab75a462e77f20ab40428a10923998d5/shopping_queries_dataset/"
)
SHA256 = {
    RELEASED_EXAMPLES: "4a735b693b4a424a6fc67f5be6e4c811495c488bbf66d02a602d308b2744263a",
    RELEASED_PRODUCTS: "25124442d064d64b26f74082d6fa09438d679efc0c183cf28d19064a2b65a265",
}
RETRY_COUNT = 3


def download_esci(directory: Path = DEFAULT_DIRECTORY) -> Path:
    """Download the missing files. A file gets its final name only after its checksum matches.

    Args:
        directory: The output directory.

    Returns:
        `directory`.

    Raises:
        InputError: An existing file has another checksum, or every attempt failed.
    """
    for name, digest in SHA256.items():
        path = directory / name
        if path.exists() and pooch.file_hash(str(path)) != digest:
            raise InputError(
                f"{path}: exists, but its SHA-256 differs from the released file's; move or "
                "delete it before downloading"
            )
    downloader = pooch.create(directory, BASE_URL, registry=SHA256, retry_if_failed=RETRY_COUNT)
    for name in SHA256:
        try:
            downloader.fetch(name, progressbar=logger.isEnabledFor(logging.INFO))
        except (requests.RequestException, ValueError) as error:
            raise InputError(
                f"could not download {name} in {RETRY_COUNT + 1} attempts: {error}"
            ) from None
    return directory
