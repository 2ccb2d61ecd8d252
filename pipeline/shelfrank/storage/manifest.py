"""Writing and verifying a saved model's manifest."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from shelfrank.core.errors import InputError, ModelFileError, ShelfrankError, format_sample_values
from shelfrank.storage.files import hash_file, hash_values, read_json, write_json
from shelfrank.storage.migrations import FORMAT_VERSIONS, FormatVersion, migrate_record
from shelfrank.storage.schemas.manifest import (
    MANIFEST_FILE,
    FileRecord,
    ManifestRecord,
    RelevanceManifest,
)

SCHEMAS: dict[str, type[ManifestRecord]] = {"relevance": RelevanceManifest}
# Files that a hub repository adds beside a model, and that no loader opens.
IGNORED_FILE_PATTERNS = (".git*", "README*", "LICENSE*", "NOTICE*", "*.md", "*.png", "*.svg")


def write_manifest(directory: Path, kind: str, **details: Any) -> None:
    """Index every file in `directory`. `details` are the other fields of the kind's schema."""
    files = {
        path.relative_to(directory).as_posix(): FileRecord(path.stat().st_size, hash_file(path))
        for path in sorted(directory.rglob("*"))
        if path.is_file()
    }
    record = SCHEMAS.get(kind, ManifestRecord)(kind, FORMAT_VERSIONS[kind], files, **details)
    stored = msgspec.to_builtins(record)
    write_json(directory / MANIFEST_FILE, stored | {"sha256": hash_values(stored)})


@contextmanager
def open_model_directory(directory: Path, kind: str) -> Iterator[tuple[Any, FormatVersion]]:
    """Yield the verified manifest and its version, and convert load failures to ModelFileError.

    Files that match their manifest can still be invalid, since the digests are not a signature.
    """
    manifest = read_manifest(directory, kind)
    try:
        yield manifest, FormatVersion(kind, manifest.format_version)
    except ShelfrankError, MemoryError, ImportError:
        raise
    except Exception as error:  # the errors of onnxruntime and tokenizers share no base class
        raise ModelFileError(f"{directory}: cannot be loaded: {str(error)[:300]}") from error


def read_manifest(directory: Path, kind: str) -> ManifestRecord:
    """Return the manifest after verifying the size and digest of every file that it lists."""
    manifest_path = directory / MANIFEST_FILE
    if not manifest_path.is_file():
        hint = f"; did you mean {directory / 'model'}?" if (directory / "model").is_dir() else ""
        raise ModelFileError(f"{directory}: not a model directory, it has no {MANIFEST_FILE}{hint}")
    try:
        stored = read_json(manifest_path)
        version = _check_version(directory, stored, kind)
        digest = stored.pop("sha256", None)
        migrated = migrate_record(MANIFEST_FILE, stored, version)
        manifest = msgspec.convert(migrated, SCHEMAS.get(kind, ManifestRecord))
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ModelFileError(f"{manifest_path}: is damaged: {error}") from None
    for name, expected in manifest.files.items():
        path = resolve_model_path(directory, name)
        has_size = path.is_file() and path.stat().st_size == expected.size
        if not has_size or hash_file(path) != expected.sha256:
            raise ModelFileError(f"{path}: is missing, truncated or altered")
    _check_symlinks(directory, manifest.files)
    if digest and digest != hash_values(stored):
        raise ModelFileError(f"{manifest_path}: is altered")
    return manifest


def check_replaceable(directory: Path, kind: str) -> None:
    """Raise InputError unless `directory` is absent, empty, or holds only a model of `kind`."""
    if directory.is_file():
        raise InputError(f"{directory}: is a file; choose another output directory")
    paths = (path for path in directory.rglob("*") if path.is_symlink() or not path.is_dir())
    files = {path.relative_to(directory).as_posix() for path in paths}
    with suppress(OSError, ValueError, KeyError, TypeError):
        stored = read_json(directory / MANIFEST_FILE)
        if stored["kind"] == kind:
            files -= {MANIFEST_FILE, *stored["files"]}
    if files:
        raise InputError(
            f"{directory}: holds {format_sample_values(sorted(files))}, which is no part of a "
            f"{kind} model; choose another output directory"
        )


def resolve_model_path(directory: Path, name: str) -> Path:
    """Return `directory / name`, refusing a `name` that leaves the directory."""
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise ModelFileError(
            f"{directory / MANIFEST_FILE}: names '{name}', which is outside the model"
        )
    return directory / name


def _check_symlinks(directory: Path, listed_names: Iterable[str]) -> None:
    """Refuse a path that resolves outside `directory` unless the manifest has its digest.

    A manifest can therefore link only to content that its author already has.
    """
    root = directory.resolve()
    listed_paths = {directory / name for name in (MANIFEST_FILE, *listed_names)}
    listed_paths |= {parent for path in listed_paths for parent in path.parents}
    pending = list(directory.iterdir())
    while pending:
        path = pending.pop()
        is_listed = path in listed_paths
        is_outside = not Path(os.path.realpath(path)).is_relative_to(root)
        is_ignored = path.is_file() and any(map(path.match, IGNORED_FILE_PATTERNS))
        if is_outside and not (is_listed or is_ignored):
            raise ModelFileError(
                f"{path}: is a link out of the model that {MANIFEST_FILE} does not list; delete it"
            )
        if path.is_dir() and (is_listed or not path.is_symlink()):
            pending += path.iterdir()


def _check_version(directory: Path, stored: dict[str, Any], kind: str) -> FormatVersion:
    if stored["kind"] != kind:
        raise ModelFileError(f"{directory}: expected a {kind} model, got {stored['kind']}")
    if stored["format_version"] > FORMAT_VERSIONS[kind]:
        raise ModelFileError(
            f"{directory}: has format version {stored['format_version']}, and this release of "
            f"Shelfrank reads up to {FORMAT_VERSIONS[kind]}; upgrade it"
        )
    return FormatVersion(kind, stored["format_version"])
