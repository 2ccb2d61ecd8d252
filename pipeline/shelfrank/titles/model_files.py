"""A model's files in memory: the pickled form of a model that holds C++ objects."""

import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from shelfrank.core.errors import ModelFileError
from shelfrank.storage.manifest import resolve_model_path
from shelfrank.storage.schemas.manifest import MANIFEST_FILE, ManifestRecord

type ModelFiles = dict[str, bytes]  # by relative path


@dataclass(frozen=True)
class ModelLocation:
    """The directory of a loaded model, with the manifest that it had when it was loaded."""

    directory: Path
    manifest: ManifestRecord

    def read_files(self) -> ModelFiles:
        files = {MANIFEST_FILE: msgspec.json.encode(self.manifest)}
        for name, expected in self.manifest.files.items():
            path = self.directory / name
            files[name] = path.read_bytes() if path.is_file() else b""
            if hashlib.sha256(files[name]).hexdigest() != expected.sha256:
                raise ModelFileError(
                    f"{path}: was changed or deleted after the model was loaded, so the model "
                    "cannot be pickled; load it again"
                )
        return files


@contextmanager
def extract_model_files(files: ModelFiles) -> Iterator[Path]:
    """Yield a temporary model directory with the content `files`."""
    # Windows cannot delete a file that onnxruntime has memory-mapped.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        for name, content in files.items():
            path = resolve_model_path(Path(directory), name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        yield Path(directory)
