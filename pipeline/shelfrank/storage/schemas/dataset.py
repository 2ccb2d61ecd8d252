"""`summary.json` of a prepared dataset."""

from typing import Literal

from shelfrank.storage.records import Record

SUMMARY_FILE = "summary.json"


class SplitRecord(Record, frozen=True):
    row_count: int
    query_count: int
    label_counts: dict[str, int]  # by label code; without a teacher's labels
    unlabeled_count: int  # training rows with only a teacher's probabilities; unjudged test rows


class AgreementRecord(Record, frozen=True):
    """The pairs with several ratings, in training and test rows."""

    pair_count: int
    rating_count: int
    observed_agreement: float
    alpha: float | None  # Krippendorff's, ordinal; None if every rating is in one class


class TableRecord(Record, frozen=True):
    origin: str
    used_columns: list[str]
    ignored_columns: list[str]
    default_grades: dict[str, str]  # the format's mapping, if it was used
    raters: list[str]  # the rater columns of a Quepid book


class FeatureRecord(Record, frozen=True):
    """A feature in the training rows."""

    kind: Literal["numeric", "categorical"]
    distinct_count: int
    missing_fraction: float
    leak_error_reduction: float | None  # None unless the feature is reported as a label leak


class DatasetSummary(Record, frozen=True):
    train: SplitRecord
    test: SplitRecord
    fold_count: int
    unrated_row_count: int  # skipped
    empty_query_count: int  # queries without results, skipped
    corrected_row_count: int
    agreement: AgreementRecord | None
    tables: list[TableRecord]
    features: dict[str, FeatureRecord]
