"""Typed settings of the `titles` commands."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, PrivateAttr

from shelfrank.config.base import (
    BUNDLED_DIRECTORY,
    CommandSettings,
    Overrides,
    SettingsSection,
    check_overrides,
    parse_overrides,
)
from shelfrank.config.tables import FileSettings, Header
from shelfrank.config.training import EncoderSettings, ExportSettings, TrainSettings
from shelfrank.core.errors import SettingsError
from shelfrank.core.types import Device, MixedPrecision
from shelfrank.titles.registry import get_model_spec

Language = Literal["auto", "none", "de", "en", "es", "fr", "it", "pt"]
ModelName = Annotated[str, AfterValidator(lambda name: get_model_spec(name).name)]
# A cached step, or an interrupted one, stays valid when these change.
UNCACHED_SETTINGS = ("device", "save_every")


class TitleColumnSettings(SettingsSection):
    title: Header | None = None
    """The header of the titles. Null looks for title, product_title and product_name."""
    product_id: Header | None = None
    """The header of the key that joins browsing sessions to titles."""
    split: Header | None = None
    """The header of a column with the values train, validation and test."""
    time: Header | None = None
    """The header of the listing or event time. Null looks for timestamp, datetime, date,
    created_at and time."""
    session_id: Header | None = None
    """The header of the session id in a session table."""
    position: Header | None = None
    """The header of an event's position in its session. Without it, events are ordered by time,
    or else by row."""
    user_id: Header | None = None
    """The header of the user id in an event log."""


class TitleDataSettings(SettingsSection):
    language: Language = "auto"
    """The language whose stop words are removed. `auto` detects the most frequent one."""
    label_case: Literal["check", "ignore", "keep"] = "check"
    """Labels that differ only in case, or as 1 and 1.0, are an error (`check`), one class
    (`ignore`) or separate classes (`keep`)."""
    split_by_time: bool = True
    """Whether to hold out the newest titles if the table has a time column."""
    validation_share: float = Field(default=0.15, gt=0, lt=0.5)
    """Fraction of the rows held out for validation, if the table marks none."""
    test_share: float = Field(default=0.15, gt=0, lt=0.5)
    """Fraction of the rows that a study holds out for testing, if the table marks none."""
    day_first: bool | None = None
    """Whether 01/02/2024 is in February. Null infers it from the other dates, or fails."""
    session_gap_minutes: float = Field(default=5, gt=0)
    """In an event log, a longer gap between a user's events starts a new session."""


class FastTextSettings(SettingsSection):
    autotune_seconds: PositiveInt | None = None
    """Duration of the supervised model's hyperparameter search. Null is one second per 500 rows,
    clamped to between 3 and 300."""
    dimensions: PositiveInt = 100
    """Size of the unsupervised embeddings."""
    epochs: PositiveInt | None = None
    """Epochs of the unsupervised embeddings. Null is 5 to 100, higher for fewer titles."""


class Prod2VecSettings(SettingsSection):
    dimensions: PositiveInt = 100
    """Size of the embeddings."""
    epochs: PositiveInt = 5
    """Passes over the browsing sessions."""
    window: PositiveInt = 3
    """Number of context products on each side."""
    metadata: list[Header] = Field(default=[])
    """Columns to embed in addition to the title, such as a category. The label is excluded."""


class NetworkSettings(SettingsSection):
    learning_rate: list[PositiveFloat] = Field(min_length=1)
    """Peak AdamW learning rates to search, by validation score."""
    weight_decay: list[Annotated[float, Field(ge=0)]] = Field(default=[0.01], min_length=1)
    """AdamW weight decays to search with each learning rate."""
    epochs: PositiveInt | None
    """Maximum number of passes over the training rows. Null is five, or as many as take 600
    steps if that is more."""
    patience: PositiveInt = 3
    """Early stopping: the number of epochs without a better validation score that ends a trial."""
    batch_size: PositiveInt
    """Titles per step. It is reduced for small training sets."""
    validation_rows: PositiveInt = 3000
    """Maximum number of validation rows that are scored after each epoch."""


class BertSettings(NetworkSettings):
    checkpoint: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    """Hub name or local directory of a checkpoint that transformers loads as a classifier."""
    max_length: int = Field(default=64, ge=32, le=512)
    """Maximum number of tokens per title."""
    frozen_layers: int = Field(default=0, ge=0)
    """Number of lower layers that are not trained. Their output is computed once."""
    learning_rate: list[PositiveFloat] = Field(default=[5e-5, 1.5e-4], min_length=1)
    epochs: PositiveInt | None = 8
    batch_size: PositiveInt = 32

    def to_encoder_settings(self) -> EncoderSettings:
        return EncoderSettings(**self.model_dump(include={*EncoderSettings.model_fields}))


class CnnSettings(NetworkSettings):
    vocabulary: int = Field(default=32_768, ge=64)
    """Maximum number of word pieces."""
    piece_dimensions: PositiveInt = 64
    """Size of a word piece's embedding."""
    kernels: list[PositiveInt] = Field(default=[1, 2], min_length=1)
    """Kernel sizes of the convolutions, in word pieces."""
    filters: PositiveInt = 256
    """Number of filters per kernel size."""
    dimensions: PositiveInt = 256
    """Size of a title's embedding."""
    dropout: float = Field(default=0.2, ge=0, lt=1)
    """Dropout probability of the pooled filters in supervised training."""
    token_dropout: float = Field(default=0.2, ge=0, lt=1)
    """Probability of removing each word piece of a title in supervised training."""
    learning_rate: list[PositiveFloat] = Field(default=[1e-3, 3e-3], min_length=1)
    epochs: PositiveInt | None = 12
    batch_size: PositiveInt = 128


class ByolSettings(SettingsSection):
    objective: Literal["whitened", "original", "contrastive"] = "whitened"
    """BYOL with whitened targets and no projector, BYOL as published, or an in-batch contrastive
    loss, which has no predictor or target network."""
    pairs: PositiveInt | None = None
    """Total number of training pairs. Null is ten per product, and at least 20,000."""
    window: PositiveInt | None = None
    """Maximum distance between a pair's products in their session. Null is unlimited."""
    self_pair_fraction: float = Field(default=0.25, ge=0, le=1)
    """Fraction of the pairs that hold one title twice, with independent token dropout."""
    token_dropout: float = Field(default=0.15, ge=0, lt=1)
    """Probability of removing each word piece of a pair's titles."""
    batch_size: int = Field(default=256, ge=2)
    """Pairs per step. It is reduced for short runs."""
    learning_rate: PositiveFloat = 3e-3
    """Peak AdamW learning rate. The token embeddings and the predictor get three times this."""
    hidden: PositiveInt = 512
    """Hidden size of the projector and the predictor."""
    target_decay: float | None = Field(default=None, ge=0, le=1)
    """Initial decay of the target network's moving average; it rises to 1 on a cosine schedule.
    Null is 0.9 to 0.996, higher for longer runs."""
    min_spread: float = Field(default=0.02, ge=0, le=1)
    """Pretraining fails as collapsed if the spread of the embeddings stays below this."""


class StudySettings(SettingsSection):
    models: list[ModelName] | None = Field(default=None, min_length=1)
    """Models to compare. Null is every model whose inputs are given."""
    sizes: list[PositiveInt | Literal["all"]] = Field(
        default=[1000, 2500, 5000, 10_000, 15_000, 25_000, "all"], min_length=1
    )
    """Numbers of training rows. Sizes above the available rows are skipped."""
    seeds: PositiveInt = 5
    """Runs per model and size, each with its own sample and initial weights."""


class TitleSettings(CommandSettings):
    """A preset or YAML file may configure every model, but each override must take effect."""

    presets = BUNDLED_DIRECTORY / "configs" / "titles"

    seed: int = Field(default=0, ge=0, lt=2**30)
    """Random seed of the splits, samples and training."""
    device: Device = "auto"
    """The device on which the neural models train."""
    mixed_precision: MixedPrecision = "auto"
    """As `train.mixed_precision` of the relevance pipeline."""
    save_every: float = Field(default=60, ge=0)
    """Seconds between a neural model's training checkpoints."""
    columns: TitleColumnSettings = TitleColumnSettings()
    files: FileSettings = FileSettings()
    data: TitleDataSettings = TitleDataSettings()
    fasttext: FastTextSettings = FastTextSettings()
    prod2vec: Prod2VecSettings = Prod2VecSettings()
    bert: BertSettings = BertSettings()
    cnn: CnnSettings = CnnSettings()
    byol: ByolSettings = ByolSettings()
    export: ExportSettings = ExportSettings()
    study: StudySettings = StudySettings()
    _overridden_keys: tuple[str, ...] = PrivateAttr(default=())

    @classmethod
    def load(cls, preset: str | Path | None = None, overrides: Overrides = ()) -> Self:
        settings = super().load(preset, overrides)
        settings._overridden_keys = tuple(_flatten_keys(parse_overrides(overrides)))
        return settings

    def check_overrides(self, supported_keys: Iterable[str], command: str) -> None:
        """Raise SettingsError for an override outside the keys or sections `supported_keys`."""
        supported = [*dict.fromkeys(supported_keys)]
        # Every model satisfies a request for the CPU.
        keys = [key for key in self._overridden_keys if key != "device" or self.device == "cuda"]
        check_overrides(dict.fromkeys(keys), supported, command)

    def refuse_overrides(self, *keys: str, reason: str) -> None:
        """Raise SettingsError if an override sets one of `keys`, which have no effect."""
        for key in self._overridden_keys:
            if key in keys or key.partition(".")[0] in keys:
                raise SettingsError(f"the setting '{key}' has no effect: {reason}")

    def collect_cache_values(self, keys: Iterable[str]) -> dict[str, Any]:
        """Return the values of the dotted keys or sections `keys`, for a cache key."""
        values: dict[str, Any] = {}
        for key in set(keys).difference(UNCACHED_SETTINGS):
            name, _, field_name = key.partition(".")
            section = getattr(self, name)
            if isinstance(section, SettingsSection):
                field_names = [field_name] if field_name else type(section).model_fields
                section_values = section.get_cache_values(*field_names)
                values |= {f"{name}.{field}": value for field, value in section_values.items()}
            else:
                values |= self.get_cache_values(name)
        return values

    def to_train_settings(self, **values: float) -> TrainSettings:
        """Return settings for the shared training loop, with `values` for its fields."""
        return TrainSettings.model_validate({"mixed_precision": self.mixed_precision, **values})


def _flatten_keys(overrides: Iterable[tuple[str, Any]], prefix: str = "") -> Iterator[str]:
    for key, value in overrides:
        if isinstance(value, dict):
            yield from _flatten_keys(value.items(), f"{prefix}{key}.")
        else:
            yield prefix + key
