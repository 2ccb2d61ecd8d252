"""Atomic writes, file locks and digests."""

import errno
import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from shelfrank.core.errors import InputError

PARTIAL_PREFIX = ".partial-"


@contextmanager
def lock_file(path: Path, output: Path) -> Iterator[None]:
    """Hold the lock file `path` while writing `output`. The OS releases it if the process dies."""
    from filelock import FileLock, Timeout

    lock = FileLock(path, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"{output}: another run is writing there") from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows cannot delete an open file; `release` does it there
            path.unlink()
        lock.release()


def get_hidden_sibling(target: Path, purpose: str) -> Path:
    """Return a deterministic path beside `target`, so that a run finds a killed run's files."""
    target = target.resolve()
    return target.with_name(PARTIAL_PREFIX + hash_values(target.name, purpose)[:12])


@contextmanager
def lock_hidden_sibling(target: Path, purpose: str) -> Iterator[Path]:
    """Yield `get_hidden_sibling(target, purpose)`, created and locked.

    The lock file is outside the directory, so that the caller can delete that on Windows too.
    """
    directory = get_hidden_sibling(target, purpose)
    directory.parent.mkdir(parents=True, exist_ok=True)
    with lock_file(directory.with_name(f"{directory.name}.lock"), target):
        directory.mkdir(exist_ok=True)
        yield directory


@contextmanager
def create_scratch_directory(target: Path, purpose: str) -> Iterator[Path]:
    """Yield an empty, locked directory on the file system of `target`, and delete it on exit."""
    with lock_hidden_sibling(target, purpose) as directory:
        try:
            remove_path(directory / purpose)
            (directory / purpose).mkdir()
            yield directory / purpose
        except Exception as error:
            # Libraries report a full disk in many ways, some without naming the cause.
            if os.strerror(errno.ENOSPC) in str(error) or is_disk_full(directory):
                raise OSError(f"{target}: the disk is full; free space and run again") from error
            raise
        finally:
            shutil.rmtree(directory, ignore_errors=True)


def is_disk_full(directory: Path) -> bool:
    usage = shutil.disk_usage(directory)
    return usage.total > usage.free == 0  # some network drives report a total size of 0


@contextmanager
def write_atomically(target: Path) -> Iterator[Path]:
    """Yield a path to create as a file or directory. It replaces `target` if the block succeeds."""
    target = target.resolve()  # "." has no name, and a symlink is followed rather than replaced
    with create_scratch_directory(target, "write") as scratch:
        temporary_path, backup = scratch / target.name, scratch.with_name("backup")

        def restore_backup() -> None:
            if backup.exists() and not target.exists():
                backup.rename(target)

        restore_backup()  # after a kill between the two renames below
        remove_path(backup)
        yield temporary_path
        try:
            if temporary_path.is_dir() and target.is_dir():
                target.rename(backup)
            temporary_path.replace(target)
        finally:
            restore_backup()


def remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def hash_file(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def hash_directory(path: Path) -> str:
    """Return a digest of the files directly in `path`; a constant if it is not a directory."""
    files = sorted(file for file in path.glob("*") if file.is_file())
    return hash_values([(file.name, hash_file(file)) for file in files])


def hash_values(*values: Any) -> str:
    """Return the SHA-256 digest of JSON-serializable `values`."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def write_json(path: Path, value: Any) -> None:
    text = json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False)
    path.write_text(text + "\n", encoding="utf-8")
