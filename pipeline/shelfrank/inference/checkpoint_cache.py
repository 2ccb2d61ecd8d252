"""The per-user cache of converted checkpoints, and the messages of the conversion process."""

import os
import re
from pathlib import Path

from platformdirs import user_cache_path

from shelfrank.core.types import Device, Precision
from shelfrank.storage.files import hash_directory, hash_values
from shelfrank.storage.migrations import FORMAT_VERSIONS
from shelfrank.storage.records import Record
from shelfrank.storage.schemas.manifest import MANIFEST_FILE

CACHE_VARIABLE = "SHELFRANK_CACHE"
CONVERSION_VERSION = 1  # increment it if a checkpoint converts to different graphs or tokens


def get_cache_directory() -> Path:
    directory = os.environ.get(CACHE_VARIABLE) or user_cache_path("shelfrank", appauthor=False)
    return Path(directory).expanduser().absolute()


class ConversionRequest(Record, frozen=True):
    """A checkpoint and the graphs to convert it to."""

    checkpoint: str  # a hub name or an absolute path
    is_local: bool
    precision: Precision  # tried before fp32
    device: Device  # `cpu`, unless the graphs will run on a GPU

    @property
    def directory(self) -> Path:
        """The cache directory that has one saved model per revision of the checkpoint."""
        name = re.sub(r"[^\w.-]", "_", Path(self.checkpoint).name, flags=re.ASCII)[:60]
        # A local checkpoint's revision is a digest of its content, so its path is not in the key.
        name = "local" if self.is_local else f"{name}-{hash_values(self.checkpoint)[:8]}"
        target = f"{self.precision}-{'cpu' if self.device == 'cpu' else 'cuda'}"
        version = f"v{FORMAT_VERSIONS['relevance']}.{CONVERSION_VERSION}"
        return get_cache_directory() / "checkpoints" / name / f"{target}-{version}"

    def find_revision(self) -> str | None:
        """Return the digest of the local files, or the commit in the Hugging Face cache, if any."""
        if self.is_local:
            return hash_directory(Path(self.checkpoint))
        from huggingface_hub import try_to_load_from_cache

        config_path = try_to_load_from_cache(self.checkpoint, "config.json")
        return Path(config_path).parent.name if isinstance(config_path, str) else None

    def find_current_model(self) -> Path | None:
        """Return the conversion of `find_revision`, or the latest one if there is no revision."""
        if (revision := self.find_revision()) is None:
            return self.find_latest_model()
        directory = self.directory / revision
        return directory if (directory / MANIFEST_FILE).is_file() else None

    def find_latest_model(self) -> Path | None:
        """Return the most recently converted revision of a hub checkpoint."""
        manifests = [] if self.is_local else list(self.directory.glob(f"*/{MANIFEST_FILE}"))
        return max(manifests, key=lambda path: path.stat().st_mtime).parent if manifests else None


class ConversionResult(Record, frozen=True):
    """The saved model's directory, or else an error of `core.errors`."""

    directory: str = ""
    warnings: tuple[str, ...] = ()
    error_type: str = ""
    error_message: str = ""
