"""The JSON files of a title model and of a pretrained title encoder.

`word_pieces.json` is in the format of the `tokenizers` library.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from shelfrank.storage.records import Record

CLASSES_FILE = "classes.json"
PREPROCESSOR_FILE = "reading.json"
CONFIDENCE_FILE = "confidence.json"
METRICS_FILE = "metrics.json"
PRETRAINING_FILE = "pretraining.json"
VIEWS_FILE = "views.json"
FASTTEXT_FILE = "fasttext.json"
PRODUCT_KEYS_FILE = "keys.json"

NgramUnit = Literal["character", "word"]
ProductKeys = list[str]  # `keys.json`: the key of each row of Meta-Prod2Vec's embedding table


class ClassesRecord(Record, frozen=True):
    """`classes.json`."""

    model_name: str = field(name="model")
    labels: list[str]
    positive_index: int | None = field(name="positive")  # None with more than two labels
    # The positive class is predicted if its probability exceeds this.
    threshold: float = field(name="cut_off", default=0.5)


class PreprocessorRecord(Record, frozen=True):
    """`reading.json`."""

    language: str
    headers: dict[str, str | None]  # column name -> the training table's header


class ConfidenceRecord(Record, frozen=True):
    """`confidence.json`."""

    weights: Annotated[list[float], Meta(min_length=6, max_length=6)]  # of a logistic regression
    reference_familiarity: Annotated[float, Meta(gt=0)]  # a lower one reduces the confidence
    precision: Annotated[float, Meta(gt=0, lt=1)]  # the default for `accepted`


class CoverageRecord(Record, frozen=True):
    """The accepted predictions of one split."""

    coverage: float  # the fraction of the rows that is accepted
    precision: float | None  # None if no row is accepted
    accuracy: float  # of all rows
    calibration_error: float  # the expected calibration error of the confidence


class AcceptanceRecord(Record, frozen=True):
    """`acceptance` in `metrics.json`."""

    requested_precision: float
    # One for each label of a binary task, else one in all. None accepts no prediction.
    thresholds: list[float | None]
    validation: CoverageRecord | None
    test: CoverageRecord | None


class MetricsRecord(Record, frozen=True, omit_defaults=True):
    """`metrics.json`, and the file of one run of a study."""

    model_name: str = field(name="model")
    label_column: str = field(name="label")
    metric_name: Literal["macro_f1", "average_precision"] = field(name="metric")
    positive_label: str | None = field(name="positive")
    validation_score: float | None = field(name="validation")
    test_score: float | None = field(name="test")
    train_row_count: int = field(name="train_rows")
    train_seconds: float
    titles_per_second: int | None
    hyperparameters: dict[str, Any] = field(name="chosen")  # selected on the validation rows
    acceptance: AcceptanceRecord | None = None  # absent in a study


class CollapseCheckRecord(Record, frozen=True):
    """One element of `pretraining.json`."""

    pair_count: int = field(name="pairs")
    loss: float
    spread: float
    effective_rank: float = field(name="rank")


class ViewRecord(Record, frozen=True, array_like=True):
    """One element of `views.json`, stored as an array: a block of TF-IDF features."""

    name: str  # selects the text transform, and names the `.npz` file of the vocabulary
    unit: NgramUnit
    ngram_sizes: tuple[int, ...]
    weight: float


class FastTextRecord(Record, frozen=True):
    """`fasttext.json`."""

    class_count: int = field(name="classes")
