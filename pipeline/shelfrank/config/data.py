"""Settings for reading and splitting judgments."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeFloat, model_validator

from shelfrank.config.base import CommandSettings, SettingsSection
from shelfrank.config.tables import ColumnSettings, FileSettings, Header
from shelfrank.core.types import DEFAULT_GAINS

DEFAULT_TEST_FRACTION = 0.2
# The keys that the `data` section has in the `config.yaml` of every release.
_SAVED_DATA_KEYS = frozenset({"source", "labels", "folds", "test_share", "id_rules"})


def _wrap_single_header(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _check_gains(gains: list[float]) -> list[float]:
    if len(gains) != len(DEFAULT_GAINS) or len(set(gains)) == 1:
        raise ValueError("expected four gains, for E, S, C and I, that are not all equal")
    return gains


def _check_class_headers(headers: list[str]) -> list[str]:
    if len(headers) != len(DEFAULT_GAINS) or len(set(headers)) < len(headers):
        raise ValueError("expected four different headers, for E, S, C and I")
    return headers


HeaderList = Annotated[list[Header], BeforeValidator(_wrap_single_header)]


class PairColumnSettings(ColumnSettings):
    catalog_product_id: Header | None = None
    """The header of the catalog's id column, if it differs from that of the pairs."""


class DataSettings(SettingsSection):
    source: Literal["demo", "esci"] | None = None
    """The data to use if none is given: the bundled demo, or the full ESCI set (downloaded)."""
    labels: dict[Header, str] = Field(default={})
    """The label of each of your grades, such as `{3: E, 2: S, 1: C, 0: I}` or `{yes: E, no: I}`.
    A decimal grade between two of them is a soft target."""
    gains: Annotated[list[NonNegativeFloat], AfterValidator(_check_gains)] = Field(
        default=list(DEFAULT_GAINS)
    )
    """The gains of E, S, C and I, for nDCG and for the ranking score."""
    ratings: Header | None = None
    """The header of a numeric rating beside the label, such as a mean grade, for soft targets."""
    soft_labels: Annotated[list[Header], AfterValidator(_check_class_headers)] | None = None
    """The headers of a teacher's probabilities of E, S, C and I, for rows with or without a
    label."""
    queries: str | None = None
    """The path of a file of query ids and texts, for judgments that have only ids, as qrels do."""
    corrections: str | None = None
    """The path of a `shelfrank audit` file, whose `corrected_label` replaces training labels."""
    features: HeaderList = Field(default=[])
    """The headers of your own columns, in the pairs or the catalog, to use as stacker features."""
    categorical_features: HeaderList = Field(default=[])
    """Those of `features` that are categories although their values are mostly numbers."""
    engine_score: Header | None = None
    """The header of the current engine's score, as a baseline. Higher scores rank first."""
    folds: int = Field(default=4, ge=2)
    """The number of cross-validation folds, which are grouped by query text."""
    fold_column: Header | None = None
    """The header of your own folds. Each distinct value is a fold, and `folds` is not used."""
    test_share: float | None = Field(default=None, ge=0, lt=1)
    """The fraction of queries to hold out. By default, the data's `split` column is used, or 0.2
    without one. 0 trains on every row; any other value is an error beside a `split` column."""
    id_rules: bool = True
    """Whether the prefix of an ASIN or ISBN is part of the encoders' input."""

    def list_headers(self, with_features: bool = True) -> list[str]:
        """Return the headers of the user's columns that these settings name."""
        headers = [self.engine_score, self.ratings, self.fold_column, *(self.soft_labels or ())]
        return [*filter(None, headers), *(self.features if with_features else ())]

    @model_validator(mode="before")
    @classmethod
    def _unset_saved_default(cls, values: Any) -> Any:
        """A saved `config.yaml` lists every key, and may have 0.2 for an unset `test_share`."""
        is_saved_section = isinstance(values, dict) and values.keys() >= _SAVED_DATA_KEYS
        if is_saved_section and values["test_share"] == DEFAULT_TEST_FRACTION:
            return values | {"test_share": None}
        return values


class TableSettings(CommandSettings):
    """The settings for reading input tables. `predict` and `evaluate` take only these."""

    columns: PairColumnSettings = PairColumnSettings()
    files: FileSettings = FileSettings()
    data: DataSettings = DataSettings()

    def get_cache_fields(self) -> dict[str, Any]:
        """Return the fields that `prepare_dataset` reads, apart from the path of a source."""
        names = DataSettings.model_fields.keys() - {"source", "id_rules", "queries", "corrections"}
        return {
            "columns": self.columns.model_dump(mode="json", exclude_none=True),
            "files": self.files.model_dump(mode="json", exclude_none=True),
            "data": self.data.get_cache_values(*sorted(names)),
        }
