"""The inputs of training besides the labels, and the unsupervised steps that models share."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from shelfrank.storage.files import hash_directory, hash_values
from shelfrank.storage.run_directory import RunDirectory
from shelfrank.tables.columns import normalize_header
from shelfrank.titles.browsing_sessions import BrowsingSessions
from shelfrank.titles.normalization import segment_titles
from shelfrank.titles.preprocessing import preprocess_titles
from shelfrank.titles.registry import ModelSpec
from shelfrank.titles.settings import TitleSettings
from shelfrank.titles.task import Task


@dataclass
class TrainingContext:
    """One instance serves every model, size and seed of a task in a study."""

    settings: TitleSettings
    task: Task  # with all training rows, whereas `fit` may get a sample
    browsing_sessions: BrowsingSessions | None
    encoder_directory: Path | None  # from `titles pretrain`
    run_directory: RunDirectory
    shared_step_seconds: float = 0.0  # the total so far
    _shared_paths: dict[str, Path] = field(default_factory=dict)

    def check_model_inputs(self, spec: ModelSpec) -> None:
        """Fail early on a missing metadata column or a checkpoint that cannot be loaded."""
        if spec.reads_metadata:
            self.read_product_metadata()
        if spec.needs_checkpoint:
            from shelfrank.training.checkpoints import load_pair_tokenizer

            load_pair_tokenizer(self.settings.bert.to_encoder_settings(), use_ids=False)

    def compute_cache_inputs(self, spec: ModelSpec) -> dict[str, Any]:
        """Return everything besides the task that determines the result of the model `spec`."""
        has_encoder = self.encoder_directory is not None
        inputs = self.settings.collect_cache_values(["seed", *spec.list_settings(has_encoder)])
        if spec.sessions == "corpus":
            inputs["corpus"] = hash_values(self.corpus)
        elif self.browsing_sessions and spec.reads_sessions(has_encoder):
            inputs["sessions"] = self.browsing_sessions.compute_digest()
        if spec.needs_encoder and self.encoder_directory:
            inputs["encoder"] = hash_directory(self.encoder_directory)
        if spec.reads_metadata:
            inputs["metadata"] = hash_values(self.read_product_metadata())
        if spec.needs_checkpoint:
            inputs["checkpoint"] = hash_directory(Path(self.settings.bert.checkpoint))
        return inputs

    def get_browsing_sessions(self) -> BrowsingSessions:
        """Return the sessions, for a model whose registry entry requires them."""
        assert self.browsing_sessions is not None
        return self.browsing_sessions

    def read_product_metadata(self) -> dict[str, list[str]]:
        """Return the columns `prod2vec.metadata` of the sessions' products, except the label."""
        names = set(map(normalize_header, self.settings.prod2vec.metadata))
        names.discard(normalize_header(self.task.label_column))
        products = self.get_browsing_sessions().products
        return {name: products.get_column(name).tolist() for name in sorted(names)}

    @cached_property
    def session_titles(self) -> pd.DataFrame:
        return preprocess_titles(self.get_browsing_sessions().products, self.task.language)

    @cached_property
    def corpus(self) -> list[str]:
        """The distinct segmented titles of the training rows and the browsing sessions."""
        texts = segment_titles(self.task.unsupervised_titles)
        if self.browsing_sessions:
            texts += segment_titles(self.session_titles)
        return sorted(set(texts))

    def build_shared_step(
        self, name: str, version: int, get_inputs: Callable[[], Any], build: Callable[[Path], None]
    ) -> Path:
        """Return the directory that `build` fills, cached by `version` and `get_inputs()`."""
        if name not in self._shared_paths:
            start_time, inputs_hash = time.perf_counter(), hash_values(get_inputs())
            step_name = f"work/{name}-{inputs_hash[:8]}"
            artifact = self.run_directory.run_step(step_name, inputs_hash, build, version=version)
            self._shared_paths[name] = artifact.path
            self.shared_step_seconds += time.perf_counter() - start_time
        return self._shared_paths[name]

    def resolve_encoder_directory(self) -> Path:
        """Return the given BYOL encoder, or pretrain one on the browsing sessions."""
        if self.encoder_directory:
            return self.encoder_directory
        from shelfrank.titles.cnn import byol

        arguments = (self.get_browsing_sessions(), self.task.language, self.settings)
        return self.build_shared_step(
            "byol",
            byol.STEP_VERSION,
            lambda: byol.compute_cache_inputs(*arguments),
            lambda directory: byol.train_encoder(
                *arguments, self.run_directory.checkpoint_directory, directory
            ),
        )
