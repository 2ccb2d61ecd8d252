"""A labeled table as a classification task: its classes and its three splits."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from shelfrank.core.errors import InputError
from shelfrank.core.logging import logger
from shelfrank.datasets.pairs import hash_columns, hash_rows
from shelfrank.tables.columns import Table, normalize_header
from shelfrank.titles.labels import check_classes, read_labels, select_positive_index
from shelfrank.titles.normalization import resolve_language
from shelfrank.titles.preprocessing import TitlePreprocessor, preprocess_titles
from shelfrank.titles.settings import TitleSettings
from shelfrank.titles.splits import assign_missing_splits, read_marked_splits


@dataclass(frozen=True)
class Task:
    """Each split holds labeled titles, in an order that depends only on their content.

    A label that occurs only in test rows has an index beyond `classes`, into `test_only_classes`.
    """

    label_column: str
    classes: list[str]
    positive_index: int | None  # None with more than two classes
    preprocessor: TitlePreprocessor
    train: pd.DataFrame
    validation: pd.DataFrame
    test: pd.DataFrame
    unsupervised_titles: pd.DataFrame  # the training rows, including those without a label
    test_only_classes: tuple[str, ...] = ()

    @property
    def is_binary(self) -> bool:
        return self.positive_index is not None

    @property
    def has_validation(self) -> bool:
        """Whether the validation rows have the two classes that a comparison of models needs."""
        return self.validation["label"].nunique() > 1

    @property
    def tuning_titles(self) -> pd.DataFrame:
        """The rows that select hyperparameters."""
        return self.validation if self.has_validation else self.train

    def compute_digest(self) -> list[object]:
        splits = (self.train, self.validation, self.test)
        hashes = [hash_columns(split, ("product_id", "title", "label")) for split in splits]
        return [self.label_column, self.classes, self.positive_index, self.language, hashes]

    @property
    def language(self) -> str:
        return self.preprocessor.language

    def sample_training_rows(self, row_count: int, seed: int) -> Self:
        """Return a task with fewer training rows. Samples are nested, and have two classes."""
        order = np.random.default_rng(seed).permutation(len(self.train))
        labels = self.train["label"].to_numpy()[order]
        other_class_index = int(np.argmax(labels != labels[0]))
        order[[1, other_class_index]] = order[[other_class_index, 1]]
        return replace(self, train=self.train.iloc[np.sort(order[: max(2, row_count)])])


def build_task(
    table: Table,
    label_column: str,
    positive_label: str | None,
    settings: TitleSettings,
    needs_test: bool,
) -> Task:
    labels = read_labels(table, label_column, settings.data.label_case)
    if normalize_header(label_column) != normalize_header(table.get_header("product_id") or ""):
        table = table.drop_column(label_column)  # a label named `date` or `title` is not an input
    table.require("title")
    is_labeled = (labels != "").to_numpy()
    if not is_labeled.all():
        logger.warning(
            "%s: %d rows have no label in column '%s' (%s)",
            *(table.origin, (~is_labeled).sum(), label_column, table.format_rows(~is_labeled)),
        )
    splits = read_marked_splits(table, is_labeled)
    language = resolve_language(table.get_text("title")[splits != "test"], settings.data.language)
    titles = preprocess_titles(table, language)
    splits = assign_missing_splits(splits, table, titles, labels, settings, needs_test)

    class_counts = labels[is_labeled & (splits != "test")].value_counts().sort_index()
    classes = class_counts.index.tolist()
    check_classes(
        labels[is_labeled & (splits == "train")], class_counts, table.origin, label_column
    )
    if needs_test and labels[is_labeled & (splits == "test")].nunique() < 2:
        raise InputError(
            f"{table.origin}: has too few labeled rows to test on: the test rows need two classes "
            f"in column '{label_column}'"
        )
    test_only_classes = sorted(set(labels[is_labeled]) - set(classes))
    class_indices = pd.Index([*classes, *test_only_classes]).get_indexer(pd.Index(labels))
    titles = titles.assign(label=class_indices, split=splits)  # -1 without a label
    titles = titles.iloc[np.argsort(hash_rows(titles, ("title", "product_id", "label")))]
    train, validation, test = (
        titles[(titles["split"] == name) & (titles["label"] >= 0)]
        for name in ("train", "validation", "test")
    )
    task = Task(
        label_column,
        classes,
        select_positive_index(class_counts, positive_label, label_column),
        TitlePreprocessor.from_table(table, language),
        train,
        validation,
        test,
        titles[titles["split"] == "train"],
        tuple(test_only_classes),
    )
    logger.info(
        "%s: %d classes; %d training, %d validation and %d test rows",
        *(label_column, len(classes), len(train), len(validation), len(test)),
    )
    if not task.has_validation:
        logger.warning(
            "%s: the validation rows have fewer than two classes, so there is no validation score",
            label_column,
        )
    return task
