"""Assigning every row of a dataset to training or testing."""

from dataclasses import replace

from shelfrank.config.data import DEFAULT_TEST_FRACTION, DataSettings
from shelfrank.core.errors import SettingsError
from shelfrank.core.logging import logger
from shelfrank.datasets.judgments import drop_unrated_rows
from shelfrank.datasets.labels import UNLABELED, read_labels
from shelfrank.datasets.parts import DatasetLayout, DatasetPart, format_origins
from shelfrank.datasets.queries import read_normalized_queries
from shelfrank.datasets.splits import select_test_rows
from shelfrank.datasets.targets import has_teacher_columns


def split_layout(
    layout: DatasetLayout, settings: DataSettings, seed: int
) -> tuple[list[DatasetPart], list[DatasetPart]]:
    """Return the training parts and the test parts.

    Unrated rows are dropped unless they are declared as test rows. A row without a declared split
    takes the split that another table declares for its query, or else that of its query's hash.
    A query that has only a teacher's probabilities is never selected by its hash.

    Raises:
        SettingsError: `data.test_share` is positive, and the data declares a split.
    """
    fraction = DEFAULT_TEST_FRACTION if settings.test_share is None else settings.test_share
    if settings.test_share and layout.train:
        table = layout.train[0].table
        declaration = f"column '{table.get_header('split')}'" if "split" in table else "test files"
        raise SettingsError(
            f"data.test_share is {fraction}, but {table.origin} declares its split by its "
            f"{declaration}; unset data.test_share to use that split, or set it to 0 to train on "
            "every row"
        )
    if fraction == 0:
        return [
            drop_unrated_rows(part, settings)
            for part in layout.parts
            if "esci_label" in part.table or has_teacher_columns(part.table, settings.soft_labels)
        ], []

    train = [drop_unrated_rows(part, settings) for part in layout.train]
    test = list(layout.test)
    if not layout.unsplit:
        return train, test
    train_queries, test_queries = _collect_queries(train), _collect_queries(test)
    unsplit = [drop_unrated_rows(part, settings) for part in layout.unsplit]
    labeled_queries = _collect_labeled_queries(unsplit, settings) if settings.soft_labels else None
    for part in unsplit:
        queries = read_normalized_queries(part.table)
        is_selected = select_test_rows(queries, fraction, seed) & ~queries.isin(train_queries)
        if labeled_queries is not None:
            is_selected &= queries.isin(labeled_queries)
        is_test = (is_selected | queries.isin(test_queries)).to_numpy()
        train.append(part.filter_rows(~is_test))
        if is_test.any():
            test.append(replace(part.filter_rows(is_test), is_held_out=True))
    if not test and not layout.train and labeled_queries != set():
        logger.warning(
            "%s: too few queries for data.test_share=%s to select one; every row is a training "
            "row, and only out-of-fold metrics are reported. For a test set, add queries or a "
            "split column",
            *(format_origins(train), fraction),
        )
    return train, test


def _collect_labeled_queries(parts: list[DatasetPart], settings: DataSettings) -> set[str]:
    labels = [read_labels(part.table, "esci_label", settings.labels) for part in parts]
    return _collect_queries(
        [part.filter_rows(values != UNLABELED) for part, values in zip(parts, labels, strict=True)]
    )


def _collect_queries(parts: list[DatasetPart]) -> set[str]:
    return {query for part in parts for query in read_normalized_queries(part.table).unique()}
