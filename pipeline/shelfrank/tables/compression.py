"""Opening files that may be compressed, by their extension."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any, Literal

from shelfrank.core.errors import format_sample_values

STREAM_OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
COMPRESSION_SUFFIXES = (*STREAM_OPENERS, ".zip")
# What opening, decompressing, decoding or parsing a damaged file raises.
READ_ERRORS = (
    ValueError,
    OSError,
    EOFError,
    NotImplementedError,
    RecursionError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
)
ZIP_ENCRYPTED_FLAG = 0x1


def is_compressed(path: Path) -> bool:
    """Return whether the extension of `path` is that of a supported compression format."""
    return path.suffix.lower() in COMPRESSION_SUFFIXES


@contextmanager
def open_file(
    path: Path,
    mode: Literal["r", "w", "rb", "wb"] = "r",
    encoding: str = "utf-8",
    errors: str = "strict",
) -> Iterator[IO[Any]]:
    """Open a plain, `.gz`, `.bz2`, `.xz` or `.zip` file. Line endings are not translated.

    Args:
        path: The file. A zip archive must hold one file besides operating system metadata.
        mode: "r" or "w" for text, "rb" or "wb" for bytes.
        encoding: The codec of a text stream.
        errors: The codec's error handler, as in `open`.

    Yields:
        A stream of the uncompressed content.

    Raises:
        Exception: One of `READ_ERRORS`, if the file is missing or damaged.
    """
    suffix, binary_mode = path.suffix.lower(), mode[0] + "b"
    with ExitStack() as stack:
        stream: IO[Any]
        if suffix != ".zip":
            stream = STREAM_OPENERS.get(suffix, open)(path, binary_mode)
        elif binary_mode == "wb":
            archive = stack.enter_context(zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED))
            stream = archive.open(path.stem, "w", force_zip64=True)
        else:
            archive = stack.enter_context(zipfile.ZipFile(path))
            stream = archive.open(find_data_member(archive))
        stack.enter_context(stream)
        if mode != binary_mode:
            stream = stack.enter_context(io.TextIOWrapper(stream, encoding, errors, newline=""))
        yield stream


def find_data_member(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    """Return the archive's only file, ignoring directories and the metadata that Finder adds."""
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir()
        and not member.filename.startswith("__MACOSX/")
        and not PurePosixPath(member.filename).name.startswith(("._", ".DS_Store"))
    ]
    if len(members) != 1:
        names = format_sample_values(member.filename for member in members)
        raise ValueError(f"expected one file in the archive, got {len(members)} ({names})")
    if members[0].flag_bits & ZIP_ENCRYPTED_FLAG:
        raise ValueError("the archive is encrypted; extract it first")
    return members[0]
