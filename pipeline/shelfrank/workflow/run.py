"""The public training API: `train` and `Run`."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from shelfrank.config.base import Overrides
from shelfrank.config.settings import Settings
from shelfrank.core.errors import InputError, require_extra
from shelfrank.core.types import STAGES
from shelfrank.datasets.feature_function import FeatureFunction
from shelfrank.datasets.labels import LABEL_CODES
from shelfrank.datasets.preparation import PreparedDataset
from shelfrank.inference.model import RelevanceModel
from shelfrank.storage.files import read_json
from shelfrank.storage.schemas.encoder import PARITY_FILE
from shelfrank.workflow import paths
from shelfrank.workflow.runner import run_pipeline


@dataclass(frozen=True)
class Run:
    """The outputs in a run directory.

    Each property reads its file on first access. It raises InputError, naming the stage that
    writes the file, if the run has not reached that stage.

    Attributes:
        directory: The run directory.
        settings: The resolved settings: those of the `train` call, or else `config.yaml`.
    """

    directory: Path
    settings: Settings = field(repr=False, compare=False)

    @classmethod
    def load(cls, directory: str | os.PathLike[str]) -> Self:
        """Open a run that `train` or `shelfrank run` wrote.

        Args:
            directory: The run's output directory.

        Returns:
            The run. No output is read yet.

        Raises:
            InputError: `directory` is not a run directory.
            SettingsError: Its `config.yaml` is invalid.
        """
        if not Path(directory, paths.SETTINGS_FILE).is_file():
            raise InputError(f"{directory}: not a run directory, it has no {paths.SETTINGS_FILE}")
        return cls(Path(directory), Settings.load(Path(directory, paths.SETTINGS_FILE)))

    @cached_property
    def training_pairs(self) -> pd.DataFrame:
        """The cleaned training pairs, with `esci_label` and `fold`."""
        train = PreparedDataset.load(self._require_output(paths.PREPARE_STEP, "prepare")).train
        labels = pd.Series(LABEL_CODES).take(train["label"]).to_numpy()
        return train.drop(columns="label").assign(esci_label=labels)

    @cached_property
    def losses(self) -> pd.DataFrame:
        """The training loss, with the columns `encoder`, `fold`, `step` and `loss`."""
        require_extra("train", "torch", "transformers")
        from shelfrank.training.checkpoints import read_fold_losses

        self._require_output("work/train", "train")
        records = [
            (name, fold, step, loss)
            for name in self.settings.encoders
            for fold in range(self.training_pairs["fold"].max() + 1)
            if (path := self.directory / paths.get_fold_step(name, fold)).exists()
            for step, loss in enumerate(read_fold_losses(path), 1)
        ]
        return pd.DataFrame(records, columns=["encoder", "fold", "step", "loss"])

    @cached_property
    def parity(self) -> pd.DataFrame:
        """The parity gate's result for each encoder's folds, at each precision that was tried."""
        return pd.DataFrame(
            {"encoder": name} | record
            for name in self.settings.encoders
            for record in read_json(
                self._require_output(f"{paths.GRAPHS_DIRECTORY}/{name}/{PARITY_FILE}", "export")
            )
        )

    @cached_property
    def oof(self) -> pd.DataFrame:
        """The encoders' out-of-fold probabilities for the training pairs, as in `oof.parquet`."""
        return pd.read_parquet(self._require_output(paths.OOF_FILE, "oof"))

    @cached_property
    def model(self) -> RelevanceModel:
        """The trained ensemble."""
        return RelevanceModel.load(self._require_output(paths.MODEL_DIRECTORY, "stack"))

    @cached_property
    def student(self) -> RelevanceModel:
        """The selected student, if `distil.students` is set."""
        return RelevanceModel.load(self._require_output(paths.STUDENT_DIRECTORY, "distil"))

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The test rows, if there are any, with the columns that `RelevanceModel.predict` adds."""
        return pd.read_parquet(self._require_output(paths.PREDICTIONS_FILE, "submit"))

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The test and out-of-fold metrics, as in `metrics.json`."""
        return read_json(self._require_output(paths.METRICS_FILE, "evaluate"))

    def _require_output(self, name: str, stage: str) -> Path:
        if not (self.directory / name).exists():
            raise InputError(f"{self.directory}: has no {name}; the '{stage}' stage writes it")
        return self.directory / name


def train(
    preset: str | os.PathLike[str],
    data: Any = None,
    output_directory: str | os.PathLike[str] | None = None,
    overrides: Overrides | None = None,
    *,
    products: Any = None,
    feature_function: FeatureFunction | None = None,
    until: str = STAGES[-1],
) -> Run:
    """Train a relevance model. Steps that are cached in `output_directory` are reused.

    Progress goes to the `shelfrank` logger, at level INFO.

    Args:
        preset: `demo`, `fast`, `quick`, `best`, `paper`, or the path of a YAML file of settings.
        data: The judged pairs: a path, a pandas, polars or Arrow table, or a list of those.
            Optional if the preset sets `data.source`.
        output_directory: An absent or empty directory, or an earlier run's. The default is
            `outputs/PRESET`.
        overrides: Settings by dotted key, such as `{"train.epochs": 2}`.
        products: A catalog, as a path or a table, in which pairs look up their `product_id`.
        feature_function: Takes the rows of `data`, joined with `products`, and returns a DataFrame
            of new columns for them, which are added to `data.features`. The function is not saved:
            the model expects those columns in its input.
        until: The last stage to run: `prepare`, `train`, `export`, `oof`, `stack`, `distil`,
            `submit` or `evaluate`.

    Returns:
        The run's outputs.

    Raises:
        SettingsError: A setting is invalid, or the data or the machine does not support it.
        InputError: `data`, `products`, `until` or `output_directory` is invalid.
        ModelFileError: A pretrained checkpoint cannot be loaded.
        TrainingError: The loss is not finite, or an exported graph fails the parity gate.
    """
    settings = Settings.load(os.fspath(preset), overrides or ())
    directory = Path(output_directory or get_default_output_directory(preset))
    results = run_pipeline(
        settings, data, directory, until, products=products, feature_function=feature_function
    )
    for result in results:  # some stages narrow the encoders to those that the data selects
        if encoders := getattr(result, "encoders", None):
            settings = settings.model_copy(update={"encoders": encoders})
    return Run(directory, settings)


def get_default_output_directory(preset: str | os.PathLike[str]) -> Path:
    return Path("outputs", Path(preset).stem)
