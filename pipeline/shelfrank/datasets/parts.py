"""The tables of a dataset, grouped by split."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from shelfrank.datasets.catalog import Catalog
from shelfrank.tables.columns import Table
from shelfrank.tables.numbers import read_flags

TASKS = ("task1", "task2", "task3")
TASK_FLAG_COLUMNS = {"task1": "small_version", "task2": "large_version", "task3": "large_version"}


@dataclass(frozen=True)
class DatasetPart:
    """Rows of one file or DataFrame."""

    table: Table
    catalog: Catalog | None = None
    # Set for a test file of the competition, whose queries and ids are separate from other tasks'.
    task: str = ""
    is_held_out: bool = False  # test rows that the run selected, as opposed to declared ones

    def filter_rows(self, mask: np.ndarray) -> Self:
        return self if mask.all() else replace(self, table=self.table.filter_rows(mask))

    def get_task_flags(self) -> dict[str, np.ndarray | bool]:
        """Return, for each task, whether each row belongs in its submission."""
        if self.task:
            return {task: task == self.task for task in TASKS}
        return {
            task: read_flags(self.table, column) if column in self.table else True
            for task, column in TASK_FLAG_COLUMNS.items()
        }


@dataclass(frozen=True)
class DatasetLayout:
    """Parts by their declared split. `unsplit` has those from tables without a `split` column."""

    train: list[DatasetPart] = field(default_factory=list)
    test: list[DatasetPart] = field(default_factory=list)
    unsplit: list[DatasetPart] = field(default_factory=list)
    # The result of the feature function, whose columns are also in the tables.
    computed_features: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def parts(self) -> list[DatasetPart]:
        return [*self.train, *self.test, *self.unsplit]


def format_origins(parts: list[DatasetPart]) -> str:
    """Return the distinct file names of `parts`, for a message."""
    return ", ".join(dict.fromkeys(part.table.origin for part in parts))
