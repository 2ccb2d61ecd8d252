"""The settings of a relevance run."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from shelfrank.config.base import SettingsSection
from shelfrank.config.data import TableSettings
from shelfrank.config.stacking import StackSettings
from shelfrank.config.training import (
    EncoderSettings,
    ExportSettings,
    SelectSettings,
    StudentSettings,
    TrainSettings,
)
from shelfrank.core.errors import SettingsError
from shelfrank.core.types import Device

EncoderName = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_-]*$")]
STUDENT_DEFAULTS: dict[str, Any] = {"learning_rate": 1e-4}


def _merge_student_defaults(values: Any) -> Any:
    return STUDENT_DEFAULTS | values if isinstance(values, dict) else values


class DistilSettings(SettingsSection):
    students: dict[EncoderName, StudentSettings] = Field(default={})
    """Candidate students. With none, the `distil` stage is skipped."""
    unjudged: str | None = None
    """The path of a table of further pairs, with product text, for the ensemble to label."""
    withheld_share: float = Field(default=0.1, gt=0, le=0.5)
    """Fraction of the training queries that no student trains on, used to select the student."""
    label_weight: float = Field(default=0.3, ge=0, le=1)
    """Weight of a pair's label in its target. The ensemble's probabilities have the remainder."""
    stack: bool = False
    """Whether each student gets its own stacker, which makes scoring slower."""
    train: Annotated[TrainSettings, BeforeValidator(_merge_student_defaults)] = TrainSettings(
        **STUDENT_DEFAULTS
    )
    """The students' training settings, with the keys of `train`."""

    @model_validator(mode="after")
    def _require_students(self) -> Self:
        if self.unjudged and not self.students:
            raise SettingsError("distil.unjudged is not used unless distil.students is set")
        return self


class Settings(TableSettings):
    seed: int = Field(default=0, ge=0, lt=2**31)
    """The random seed of the split, the folds, training and the stacker."""
    device: Device = "auto"
    """The device for training and scoring. `cuda` is an error where CUDA does not work."""
    save_every: float = Field(default=60, ge=0)
    """Seconds between training checkpoints. The interval grows if a checkpoint is slow to save."""
    encoders: dict[EncoderName, EncoderSettings] = Field(min_length=1)
    train: TrainSettings = TrainSettings()
    select: SelectSettings = SelectSettings()
    export: ExportSettings = ExportSettings()
    stack: StackSettings = StackSettings()
    distil: DistilSettings = DistilSettings()

    @model_validator(mode="after")
    def _require_comparable_encoders(self) -> Self:
        if self.select.lengths and any(encoder.locales for encoder in self.encoders.values()):
            raise SettingsError("select.lengths keeps one encoder, so none may set locales")
        return self
