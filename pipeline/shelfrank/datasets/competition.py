"""The competition's layout: a directory per task, with training, test and catalog files."""

import re
from functools import cache, partial
from pathlib import Path

from shelfrank.core.errors import InputError
from shelfrank.core.read_options import ReadOptions
from shelfrank.datasets.catalog import Catalog
from shelfrank.datasets.parts import DatasetLayout, DatasetPart
from shelfrank.tables.columns import Table
from shelfrank.tables.reading import get_table_format, read_table

_FILE_NAME = re.compile(r"(train|test_public|product_catalogue)-v[\d.]+\.csv(\.\w+)?")


def list_competition_files(root: Path) -> list[Path]:
    """Return the competition's files under `root`. An extracted file precedes its archive."""
    return [
        path
        for path in sorted(root.rglob("*-v*.csv*"))
        if _FILE_NAME.fullmatch(path.name) and path.is_file() and get_table_format(path) == ".csv"
    ]


def read_competition_layout(root: Path, options: ReadOptions) -> DatasetLayout:
    """Return one training part, and a test part for each task that has a test file."""
    files = list_competition_files(root)
    read_pairs = cache(partial(read_table, options=options))
    read_catalog = cache(lambda path: Catalog(read_table(path, options=options)))

    def read_part(path: Path, task: str = "") -> DatasetPart:
        # The task's own catalog has priority over one in a parent directory or of another task.
        for directory in (*path.parents, *(other.parent for other in files)):
            if catalog_path := _find_file(files, directory, "product_catalogue"):
                return DatasetPart(read_pairs(path), read_catalog(catalog_path), task)
        raise InputError(f"{root}: product_catalogue-v0.3.csv is missing")

    train_paths: dict[str, Path] = {}
    test_paths: dict[str, Path] = {}
    for directory in dict.fromkeys(path.parent for path in files):
        train_path = _find_file(files, directory, "train")
        test_path = _find_file(files, directory, "test_public")
        train_table = read_pairs(train_path) if train_path else None
        for path, paths_by_task in ((train_path, train_paths), (test_path, test_paths)):
            if path is not None:
                task = _detect_task(read_pairs(path), directory, train_table)
                if paths_by_task.setdefault(task, path) != path:
                    raise InputError(f"{paths_by_task[task]} and {path} are both files of {task}")
    # Task 1's judgments are not added to task 2's, because they overlap task 2's test rows.
    train_path = train_paths.get("task2") or train_paths.get("task1")
    if train_path is None:
        raise InputError(
            f"{root}: no train-v0.3.csv of task 1 or 2 (task 3 is trained on task 2's labels)"
        )
    test_parts = [read_part(test_paths[task], task) for task in sorted(test_paths)]
    return DatasetLayout(train=[read_part(train_path)], test=test_parts)


def _find_file(files: list[Path], directory: Path, prefix: str) -> Path | None:
    matches = [path for path in files if path.parent == directory and path.name.startswith(prefix)]
    if len({path.name.partition(".csv")[0] for path in matches}) > 1:
        raise InputError(f"{directory}: has several versions of {prefix}; remove all but one")
    return matches[0] if matches else None


def _detect_task(table: Table, directory: Path, train_table: Table | None) -> str:
    if "query_id" in table and "example_id" not in table:
        return "task1"
    if match := re.match(r"task[_ -]?([123])", directory.resolve().name.lower()):
        return f"task{match[1]}"
    return "task3" if train_table is not None and "substitute_label" in train_table else "task2"
