"""A run directory: a cache of steps, each rebuilt only when its version or inputs change."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shelfrank.core.errors import InputError
from shelfrank.core.logging import logger
from shelfrank.storage.files import (
    PARTIAL_PREFIX,
    hash_values,
    lock_file,
    lock_hidden_sibling,
    remove_path,
    write_atomically,
)
from shelfrank.storage.records import read_record, write_record
from shelfrank.storage.schemas.step import StepRecord

MARKER_FILE = "work/.shelfrank"
RECORDS_DIRECTORY, CHECKPOINTS_DIRECTORY = "work/stamps", "work/unfinished"


@dataclass(frozen=True)
class StepArtifact:
    """The file or directory that a step wrote."""

    path: Path
    key: str  # changes on every rebuild; dependent steps list it among their inputs
    seconds: float  # the duration of the build


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoint_directory: Path | None = None  # of the step that is being built

    def run_step(
        self,
        name: str,
        inputs: Any,
        build: Callable[[Path], object],
        resume: bool = True,
        version: int = 1,
    ) -> StepArtifact:
        """Return the artifact `name`, calling `build` unless it is cached.

        Args:
            name: The artifact's path in the run directory.
            inputs: JSON-serializable values that, with `version`, determine the artifact.
            build: Fills the given directory, or writes the given file if `name` has a suffix.
            resume: Whether `build` gets a `checkpoint_directory` that survives an interruption.
            version: The step's own version. Raise it when `build` changes its result.
        """
        target, key = self.path / name, hash_values(version, name, inputs)
        record = self.read_step_record(name)
        if record.key == key and all((self.path / file).exists() for file in record.files):
            logger.info("%s: up to date", name)
            return StepArtifact(target, record.artifact_key, record.seconds)
        logger.info("%s ...", name)
        start_time = time.perf_counter()
        with self.open_checkpoint_directory(name, key):
            if not resume:
                self.checkpoint_directory = None
            with write_atomically(target) as temporary_path:
                if not target.suffix:
                    temporary_path.mkdir()
                build(temporary_path)
                written = (path.relative_to(temporary_path) for path in temporary_path.rglob("*"))
                files = [name, *((name / path).as_posix() for path in written)]
                self._copy_user_files(name, record, temporary_path)
                # Invalidate first, so that the old key never describes the new artifact.
                self._write_step_record(name, StepRecord(files=sorted({*record.files, *files})))
            # The artifact key is unique: another machine gives other weights for the same inputs.
            artifact_key = hash_values(key, time.time_ns())
            seconds = round(time.perf_counter() - start_time, 2)
            self._write_step_record(name, StepRecord(key, artifact_key, seconds, files))
        return StepArtifact(target, artifact_key, seconds)

    @contextmanager
    def open_checkpoint_directory(self, name: str, inputs: Any) -> Iterator[Path]:
        """Yield the checkpoint directory of step `name`.

        It is kept after an exception, and deleted on success or when the hash of `inputs` changes.
        """
        outer_directory = self.checkpoint_directory
        parent = self.path / CHECKPOINTS_DIRECTORY / name.replace("/", ".")
        self.checkpoint_directory = parent / hash_values(inputs)[:16]
        if not self.checkpoint_directory.exists():
            remove_path(parent)
        try:
            yield self.checkpoint_directory
        finally:
            self.checkpoint_directory = outer_directory
        remove_path(parent)

    def discard(self, *names: str) -> None:
        """Delete what the steps `names` wrote. Files that the user added stay."""
        for name in names:
            for file in sorted(self.read_step_record(name).files, reverse=True):
                if (path := self.path / file).is_dir():
                    with suppress(OSError):  # not empty
                        path.rmdir()
                else:
                    path.unlink(missing_ok=True)
            self._get_record_path(name).unlink(missing_ok=True)

    def read_step_record(self, name: str) -> StepRecord:
        path = self._get_record_path(name)
        return read_record(path, StepRecord) if path.exists() else StepRecord()

    def _copy_user_files(self, name: str, record: StepRecord, replacement: Path) -> None:
        """Copy into `replacement` each file at or under `name` that the step did not write."""
        if name.startswith("work/"):
            return
        target = self.path / name
        existing_paths = {target} if target.is_file() else set(target.rglob("*"))
        for path in sorted(existing_paths - {self.path / file for file in record.files}):
            copy = replacement / path.relative_to(target)
            if path.is_dir() and not path.is_symlink():
                copy.mkdir(parents=True, exist_ok=True)
            elif copy.exists():
                raise InputError(f"{path}: would be overwritten, and no run wrote it; move it")
            else:
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(path, copy, follow_symlinks=False)

    def _write_step_record(self, name: str, record: StepRecord) -> None:
        with write_atomically(self._get_record_path(name)) as temporary_path:
            write_record(temporary_path, record)

    def _get_record_path(self, name: str) -> Path:
        return self.path / RECORDS_DIRECTORY / f"{name.replace('/', '.')}.json"


@contextmanager
def open_run_directory(path: Path, input_files: list[Path]) -> Iterator[RunDirectory]:
    """Lock `path`, which must be absent, empty or an earlier run's, and hold no input file."""
    marker = path / MARKER_FILE
    if not marker.exists() and (path.is_file() or any(p.is_file() for p in path.rglob("*"))):
        raise InputError(
            f"{path}: is not empty and is not a run directory; choose another output directory"
        )
    for file in input_files:
        if file.resolve().is_relative_to(path.resolve()):
            raise InputError(f"{file}: is inside the output directory {path}; choose another one")
    marker.parent.mkdir(parents=True, exist_ok=True)
    marker.touch()
    with lock_file(marker.with_name(".lock"), path):
        for stale_path in list(marker.parent.rglob(PARTIAL_PREFIX + "*")):  # from a killed run
            remove_path(stale_path)
        yield RunDirectory(path)


@contextmanager
def open_work_directory(output: Path) -> Iterator[RunDirectory]:
    """Yield a hidden run directory beside `output`, and delete it on success.

    After an exception it is kept if it has a step or a checkpoint to resume from.
    """
    with lock_hidden_sibling(output, "work") as path:
        try:
            yield RunDirectory(path)
        except BaseException:
            patterns = (f"{RECORDS_DIRECTORY}/*", f"{CHECKPOINTS_DIRECTORY}/*/*/*.*")
            if not any(any(path.glob(pattern)) for pattern in patterns):
                remove_path(path)
            raise
        remove_path(path)
