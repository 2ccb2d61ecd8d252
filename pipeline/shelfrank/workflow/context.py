"""The inputs that every stage receives, and the base class of the results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from shelfrank.config.settings import Settings
from shelfrank.core.errors import InputError
from shelfrank.storage.files import write_atomically
from shelfrank.storage.run_directory import RunDirectory, StepArtifact
from shelfrank.workflow.paths import SETTINGS_FILE
from shelfrank.workflow.sources import DataSources

type Artifacts = dict[str, StepArtifact]  # by encoder name


@dataclass(frozen=True)
class FoldAssignment:
    """How the folds are divided between machines."""

    folds: Sequence[int] = ()  # train only these folds, then stop
    gather_from: Sequence[Path] = ()  # copy trained folds from these run directories

    def check_folds(self, fold_count: int) -> None:
        if not set(self.folds) <= set(range(fold_count)):
            raise InputError(f"expected folds from 0 to {fold_count - 1}, got {list(self.folds)}")


@dataclass(frozen=True)
class RunContext:
    settings: Settings
    sources: DataSources
    directory: RunDirectory
    fold_assignment: FoldAssignment = FoldAssignment()

    def write_settings(self) -> None:
        with write_atomically(self.directory.path / SETTINGS_FILE) as temporary_path:
            temporary_path.write_text(self.settings.to_yaml(), encoding="utf-8")


@dataclass(frozen=True)
class StageResult:
    @property
    def seconds(self) -> float:
        """The total build time of the artifacts in this result's fields, cached ones included."""
        artifacts = set(_find_artifacts([getattr(self, field.name) for field in fields(self)]))
        return sum(artifact.seconds for artifact in artifacts)


def get_artifact_keys(artifacts: Artifacts) -> dict[str, str]:
    return {name: artifact.key for name, artifact in artifacts.items()}


def _find_artifacts(value: Any) -> Iterator[StepArtifact]:
    if isinstance(value, StepArtifact):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _find_artifacts(item)
