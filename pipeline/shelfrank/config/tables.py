"""Settings for reading table files."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from shelfrank.config.base import SettingsSection
from shelfrank.core.read_options import Quoting, ReadOptions

SEPARATOR_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "pipe": "|"}


def _parse_separator(value: str) -> str:
    separator = SEPARATOR_NAMES.get(value.lower(), value)
    if len(separator) != 1 or separator in '"\r\n':
        raise ValueError("expected comma, semicolon, tab, pipe or one character")
    return separator


def _check_encoding(encoding: str) -> str:
    try:
        "text".encode(encoding)
    except LookupError:
        raise ValueError("expected a text encoding such as utf-8, cp1252 or shift_jis") from None
    return encoding


Header = Annotated[str, BeforeValidator(str)]


class FileSettings(SettingsSection):
    """Overrides for the detected layout of input files. Each applies to some formats only."""

    separator: Annotated[str, AfterValidator(_parse_separator)] | None = None
    """The cell separator of delimited text: `comma`, `semicolon`, `tab`, `pipe` or a character."""
    header_row: int | None = Field(default=None, ge=1)
    """The row number of the header in delimited text or a sheet, counted from 1."""
    encoding: Annotated[str, AfterValidator(_check_encoding)] | None = None
    """The encoding of delimited text or JSON, such as `cp1250` or `shift_jis`. A file that is
    valid UTF-8 is read as UTF-8."""
    sheet: Header | None = None
    """The name of the sheet to read from a workbook."""
    quoting: Quoting | None = None
    """`standard` if quotation marks enclose cells in delimited text, `none` if they are text."""

    def to_options(self) -> ReadOptions:
        """Return these settings in the form that the table readers take."""
        return ReadOptions(**self.model_dump())


class ColumnSettings(SettingsSection):
    query: Header | None = None
    """The header of this column in your files, if it differs. Likewise for the keys below."""
    product_title: Header | None = None
    esci_label: Header | None = None
    split: Header | None = None
    locale: Header | None = None
    example_id: Header | None = None
    query_id: Header | None = None
    product_id: Header | None = None
    product_brand: Header | None = None
    product_color: Header | None = None
    product_bullet_point: Header | None = None
    product_description: Header | None = None
