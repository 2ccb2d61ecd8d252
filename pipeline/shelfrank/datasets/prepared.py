"""A prepared dataset, and its files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd
from pyarrow import parquet

from shelfrank.storage.records import read_record, write_record
from shelfrank.storage.schemas.dataset import SUMMARY_FILE, DatasetSummary
from shelfrank.tables.memory import combine_chunks
from shelfrank.tables.reading import read_table
from shelfrank.tables.writing import write_table

TRAIN_FILE = "train.parquet"
TEST_FILE = "test.parquet"
TEST_INPUT_FILE = "test_input.parquet"


@dataclass(frozen=True)
class PreparedDataset:
    """Pairs with `label`, ids and task flags. `train` has `fold`; `test` has `submitted_*` ids."""

    train: pd.DataFrame
    test: pd.DataFrame
    test_input: pd.DataFrame  # the test rows with the user's columns, and any generated ids
    summary: DatasetSummary | None = None  # a run of release 0.5 or earlier has none

    @property
    def fold_count(self) -> int:
        """`data.folds`, or the number of distinct values in `data.fold_column`."""
        return int(self.train["fold"].max()) + 1

    def save(self, directory: Path) -> None:
        write_table(self.train, directory / TRAIN_FILE)
        write_table(self.test, directory / TEST_FILE)
        write_table(self.test_input, directory / TEST_INPUT_FILE)
        if self.summary is not None:
            write_record(directory / SUMMARY_FILE, self.summary)

    @classmethod
    def load(cls, directory: Path) -> Self:
        summary_path = directory / SUMMARY_FILE
        return cls(
            train=_read_pairs(directory / TRAIN_FILE),
            test=_read_pairs(directory / TEST_FILE),
            test_input=read_table(directory / TEST_INPUT_FILE).frame,
            summary=read_record(summary_path, DatasetSummary) if summary_path.exists() else None,
        )


def _read_pairs(path: Path) -> pd.DataFrame:
    """Read one column at a time, because the peak memory of a read is twice its result."""
    columns = {}
    for name in parquet.read_schema(path).names:
        column = pd.read_parquet(path, columns=[name])[name]
        columns[name] = combine_chunks(column) if column.dtype == "str" else column
    return pd.DataFrame(columns, copy=False)
