"""The title models: one module for each entry of `titles.registry`.

Only `fit` and `refit` may import a training library. `load` needs none of them except fastText.
"""

from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, cast

from shelfrank.titles.context import TrainingContext
from shelfrank.titles.interfaces import Classifier
from shelfrank.titles.registry import ModelSpec
from shelfrank.titles.task import Task


class ModelModule(Protocol):
    def fit(
        self, task: Task, context: TrainingContext, seed: int, directory: Path, /
    ) -> dict[str, Any]:
        """Save a classifier in `directory`, and return the hyperparameters that were selected."""

    def load(self, directory: Path, /) -> Classifier:
        """Load the classifier that `fit` saved."""


class RefittableModule(ModelModule, Protocol):
    def refit(
        self,
        task: Task,
        context: TrainingContext,
        hyperparameters: dict[str, Any],
        seed: int,
        directory: Path,
        /,
    ) -> None:
        """Replace the classifier with one that is trained on the training and validation rows."""


def import_model_module(spec: ModelSpec) -> ModelModule:
    return cast(ModelModule, import_module(f"{__name__}.{spec.name.replace('-', '_')}"))
