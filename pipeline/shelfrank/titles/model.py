"""TitleModel: a saved classifier of product titles. Scoring needs no torch or transformers."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, SupportsIndex

import numpy as np
import pandas as pd

from shelfrank.config.base import Overrides
from shelfrank.core.errors import InputError
from shelfrank.storage.manifest import open_model_directory
from shelfrank.storage.records import read_record
from shelfrank.storage.schemas.titles import CLASSES_FILE, CONFIDENCE_FILE, ClassesRecord
from shelfrank.titles.confidence import ConfidenceModel
from shelfrank.titles.encoder import TitleEncoder
from shelfrank.titles.linear_head import LinearHead
from shelfrank.titles.model_files import ModelFiles, ModelLocation, extract_model_files
from shelfrank.titles.models import import_model_module
from shelfrank.titles.predictor import MODEL_KIND, TitlePredictor
from shelfrank.titles.preprocessing import TitlePreprocessor
from shelfrank.titles.registry import DEFAULT_MODEL, DEFAULT_PRECISION, MODEL_SPECS, get_model_spec
from shelfrank.titles.settings import TitleSettings


@dataclass(frozen=True, eq=False, repr=False)
class TitleModel:
    """A classifier of product titles. Create one with `TitleModel.train` or `TitleModel.load`.

    An instance can be shared between threads, used in a forked process, and pickled.
    """

    predictor: TitlePredictor
    preprocessor: TitlePreprocessor
    # Set if the classifier cannot be pickled, in which case the model's files are.
    _source: ModelLocation | ModelFiles | None = field(default=None)

    @classmethod
    def load(cls, directory: str | Path) -> Self:
        """Load a saved model.

        Args:
            directory: The output directory of `TitleModel.train` or `shelfrank titles train`.

        Returns:
            The model.

        Raises:
            ModelFileError: `directory` is not a title model, or a file fails its checksum.
            SettingsError: A package that the model needs is not installed.
        """
        directory = Path(directory)
        with open_model_directory(directory, MODEL_KIND) as (manifest, version):
            classes = read_record(directory / CLASSES_FILE, ClassesRecord, version)
            spec = get_model_spec(classes.model_name)
            is_calibrated = CONFIDENCE_FILE in manifest.files
            confidence_model = ConfidenceModel.load(directory) if is_calibrated else None
            return cls(
                TitlePredictor(
                    import_model_module(spec).load(directory), classes, confidence_model
                ),
                TitlePreprocessor.load(directory, version),
                ModelLocation(directory.resolve(), manifest) if spec.has_native_state else None,
            )

    @classmethod
    def train(
        cls,
        titles: object,
        label: str,
        out: str | Path,
        model: str = DEFAULT_MODEL,
        positive: str | None = None,
        sessions: object | None = None,
        encoder: str | Path | None = None,
        overrides: Overrides = (),
        precision: float = DEFAULT_PRECISION,
    ) -> Self:
        """Train and save a model, as `shelfrank titles train` does.

        Args:
            titles: The path of a table file; a pandas, polars or Arrow table; or a list of dicts
                or dataclasses. It has a `title` column and the label column.
            label: The header of the column to predict.
            out: The output directory. It must be absent, empty, or hold only a title model.
            model: The name of the model to train, such as "blend", "svm" or "cnn".
            positive: The positive label of a binary task; by default the rarer one.
            sessions: Browsing sessions or an event log, in any form that `titles` takes.
            encoder: The output directory of `shelfrank titles pretrain`, for the BYOL models.
            overrides: Settings, as `{"cnn.epochs": 5}` or `["cnn.epochs=5"]`.
            precision: The fraction of the `accepted` predictions that should be correct. It is the
                default of `predict`, and `metrics.json` reports its coverage.

        Returns:
            The trained model, loaded from `out`.

        Raises:
            InputError: A table or `precision` is invalid, or `out` holds other files.
            SettingsError: A setting is invalid, or `model` lacks or would ignore an argument.
            ModelFileError: `encoder` or `bert.checkpoint` cannot be loaded.
            TrainingError: Training diverged or collapsed, or a graph failed its parity check.
        """
        from shelfrank.titles.inputs import InputSources
        from shelfrank.titles.training import train_model

        sources = InputSources(titles, sessions, encoder)
        settings = TitleSettings.load(None, overrides)
        train_model(sources, label, positive, model, settings, Path(out), precision)
        return cls.load(out)

    @property
    def labels(self) -> list[str]:
        """The class labels, in the order of the columns of `probabilities`."""
        return list(self.predictor.classes.labels)

    def predict(
        self, titles: object, top_k: int | None = None, precision: float | None = None
    ) -> pd.DataFrame:
        """Predict the label of each title.

        Args:
            titles: A pandas, polars or Arrow table, or an iterable of str, dict or dataclass.
                The titles are under the training table's header or under `title`.
            top_k: The number of most probable classes to add, as `label_1`, `probability_1` and
                so on. A model with fewer classes adds all of them.
            precision: The fraction of the `accepted` predictions that should be correct; by default
                the one given to `train`.

        Returns:
            The input's rows, index and columns, plus `predicted_label`, `score`, `confidence` and
            `accepted`. `score` is the probability of the positive class in a binary task, else of
            the predicted class. `confidence` is the calibrated probability that `predicted_label`
            is correct. A model of format version 1 has no `confidence` or `accepted`.

        Raises:
            InputError: `titles` or one of its rows has another type, or lacks the title column; or
                `top_k` or `precision` is invalid.
        """
        self.predictor.check_options(top_k, precision)
        frame, preprocessed = self.preprocessor.preprocess_argument(titles)
        return self.predictor.append_predictions(frame, preprocessed, top_k, precision)

    def probabilities(self, titles: object) -> pd.DataFrame:
        """Compute the probability of every class.

        Args:
            titles: As for `predict`.

        Returns:
            A DataFrame with the input's index and a column for each of `labels`.

        Raises:
            InputError: As for `predict`.
        """
        frame, preprocessed = self.preprocessor.preprocess_argument(titles)
        probabilities = self.predictor.predict_probabilities(preprocessed)
        return pd.DataFrame(probabilities, frame.index, self.labels)

    def embed(self, titles: object) -> np.ndarray:
        """Compute the embeddings that the model's linear layer classifies.

        Args:
            titles: As for `predict`.

        Returns:
            An array of shape [titles, dimensions].

        Raises:
            InputError: The model has no embeddings, or as for `predict`.
        """
        return self.get_encoder().embed(titles)

    def get_encoder(self) -> TitleEncoder:
        """Return the model without its linear layer. Raise InputError if it has no embeddings."""
        if not isinstance(self.predictor.classifier, LinearHead):
            names = ", ".join(spec.name for spec in MODEL_SPECS if spec.has_embeddings)
            raise InputError(
                f"a {self.predictor.classes.model_name} model has no title embeddings; use a "
                f"pretrained encoder or one of the models {names}"
            )
        return TitleEncoder(self.predictor.classifier.embedder, self.preprocessor)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if self._source is None:
            return type(self), (self.predictor, self.preprocessor)
        files = self._source if isinstance(self._source, dict) else self._source.read_files()
        return type(self)._load_from_files, (files,)

    @classmethod
    def _load_from_files(cls, files: ModelFiles) -> Self:
        with extract_model_files(files) as directory:
            return replace(cls.load(directory), _source=files)
