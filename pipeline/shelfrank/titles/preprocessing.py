"""Converting a user's table to the one form that every model trains on and scores.

A parameter named `titles` in this package is a DataFrame of strings with the columns `product_id`,
`title` (without markup) and `normalized`. Labeled titles also have `label`, a class index.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from shelfrank.core.errors import InputError, format_sample_values
from shelfrank.datasets.variants import TitleReader
from shelfrank.storage.migrations import FormatVersion
from shelfrank.storage.records import read_record, write_record
from shelfrank.storage.schemas.titles import PREPROCESSOR_FILE, PreprocessorRecord
from shelfrank.tables.columns import Table
from shelfrank.tables.conversion import convert_to_frame
from shelfrank.text.cleaning import clean_text
from shelfrank.titles.normalization import normalize_title

MAX_TITLE_CHARACTERS = 500
INPUT_COLUMNS = ("title", "product_id")


def preprocess_titles(
    table: Table, language: str, reader: TitleReader | None = None
) -> pd.DataFrame:
    table.require("title")
    indices, distinct_titles = (reader or TitleReader()).read_titles(table).factorize()
    cleaned = [clean_text(title)[:MAX_TITLE_CHARACTERS] for title in distinct_titles.tolist()]
    normalized = [normalize_title(title, language) for title in cleaned]
    return pd.DataFrame(
        {
            "product_id": table.get_identifiers("product_id"),
            "title": pd.array(cleaned, "str").take(indices),
            "normalized": pd.array(normalized, "str").take(indices),
        }
    )


@dataclass(frozen=True)
class TitlePreprocessor:
    """The language and headers of a model's training table, applied again when scoring."""

    language: str
    headers: dict[str, str | None]

    @classmethod
    def from_table(cls, table: Table, language: str) -> Self:
        return cls(language, {name: table.get_header(name) for name in INPUT_COLUMNS})

    def save(self, directory: Path) -> None:
        write_record(directory / PREPROCESSOR_FILE, PreprocessorRecord(self.language, self.headers))

    @classmethod
    def load(cls, directory: Path, version: FormatVersion) -> Self:
        record = read_record(directory / PREPROCESSOR_FILE, PreprocessorRecord, version)
        return cls(record.language, record.headers)

    def preprocess_table(self, table: Table, reader: TitleReader | None = None) -> pd.DataFrame:
        """Read `table` by its own header settings, else the training headers, else the defaults."""
        return preprocess_titles(table.with_header_preferences(self.headers), self.language, reader)

    def preprocess_argument(self, data: object) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the Python API's `titles` argument as a DataFrame, and its preprocessed titles."""
        data = list(data) if isinstance(data, Iterator) else data
        frame = convert_to_frame(data, "titles", "title", self.headers)
        table = Table(frame, "titles").with_header_preferences(self.headers)
        header = table.get_header("title")
        if header is None:  # `Table.require` would not name the training table's header
            raise InputError(
                f"`titles` has no column '{self.headers['title']}', only "
                f"{format_sample_values(frame.columns, 12)}; rename the column of titles"
            )
        for index, row in enumerate(data if isinstance(data, list | tuple) else ()):
            if isinstance(row, Mapping) and header not in map(str, row):
                raise InputError(f"`titles[{index}]` has no key '{header}'")
        return frame, preprocess_titles(table, self.language)
