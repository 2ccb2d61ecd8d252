"""Decoding text files. UTF-8, UTF-16 and Windows-1252 are detected; others need a setting."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from shelfrank.tables import limits
from shelfrank.tables.compression import open_file

SUPPORTED_ENCODINGS = ("utf-16", "cp1252")
# Almost any bytes are valid Windows-1252, so these are candidates too, in order to be refused.
OTHER_CODE_PAGES = ("cp1250", "cp1251", "cp932", "cp949", "gb18030")
# Invalid bytes for each valid multibyte character; those are rare in other encodings.
MAX_INVALID_UTF8_RATIO = 10
SAMPLE_BYTES = 2**16
UTF16_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


@dataclass(frozen=True)
class TextFile:
    """A text file, which may be compressed, and the name of its codec."""

    path: Path
    encoding: str

    @contextmanager
    def open(self, errors: str = "strict") -> Iterator[IO[str]]:
        """Yield a text stream. A decoding error becomes a ValueError that names the line."""
        is_utf8 = codecs.lookup(self.encoding).name == "utf-8"
        try:
            with open_file(
                self.path, "r", "utf-8-sig" if is_utf8 else self.encoding, errors
            ) as text:
                yield text
        except UnicodeDecodeError as error:
            raise ValueError(
                f"line {self._find_undecodable_line()} is not valid {self.encoding} (byte "
                f"0x{error.object[error.start]:02x}); save the file as UTF-8 or set files.encoding"
            ) from None

    def _find_undecodable_line(self) -> int:
        # The two handlers give different text only where there is an error.
        with self.open("replace") as replaced, self.open("ignore") as ignored:
            line_number = 1
            while (line := replaced.readline()) and line == ignored.readline():
                line_number += 1
        return line_number


def detect_encoding(path: Path, configured_encoding: str | None = None) -> str:
    """Return the codec name of a text file, judged by its first non-ASCII lines.

    `configured_encoding` has priority unless those lines are valid UTF-8: one setting covers all
    input files, and a single-byte codec would decode a UTF-8 file to other text without an error.
    """
    sample = _read_non_ascii_sample(path)
    if configured_encoding:
        is_utf8 = sample and sample.decode(errors="ignore").encode() == sample
        return "utf-8" if is_utf8 else configured_encoding
    if _has_utf8_text(sample) and not sample.startswith(UTF16_BOMS):
        return "utf-8"
    import chardet

    candidates = SUPPORTED_ENCODINGS + OTHER_CODE_PAGES
    encoding = chardet.detect(sample, include_encodings=candidates, compat_names=False)["encoding"]
    return encoding if encoding in SUPPORTED_ENCODINGS else "utf-8"  # the error names the line


def _read_non_ascii_sample(path: Path) -> bytes:
    """Return the non-ASCII lines of the first block that has any, or the first block of UTF-16."""
    with open_file(path, "rb") as stream:
        block = stream.read(limits.BLOCK_BYTES)
        if block.startswith(UTF16_BOMS):
            return block[:SAMPLE_BYTES]
        while block and block.isascii():
            block = stream.read(limits.BLOCK_BYTES)
        block += stream.readline(SAMPLE_BYTES)  # completes a character at the block's end
    return b"\n".join(line for line in block.splitlines() if not line.isascii())


def _has_utf8_text(sample: bytes) -> bool:
    """Return whether `sample` has UTF-8 text. Decoding then reports the line of a bad byte."""
    text = sample.decode(errors="ignore")
    invalid_byte_count = len(sample) - len(text.encode())
    multibyte_character_count = len(text) - len(text.encode("ascii", "ignore"))
    return invalid_byte_count <= MAX_INVALID_UTF8_RATIO * multibyte_character_count
