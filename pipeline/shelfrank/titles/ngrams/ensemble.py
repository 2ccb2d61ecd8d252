"""Training an n-gram ensemble: its members on training rows, their weights on validation rows."""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from shelfrank.evaluation.metrics import compute_macro_f1
from shelfrank.storage.schemas.titles import ViewRecord
from shelfrank.titles.linear_head import ABSENT_CLASS_BIAS
from shelfrank.titles.metrics import compute_task_metric
from shelfrank.titles.ngrams.classifier import NgramClassifier, append_squares
from shelfrank.titles.ngrams.embedding_bag import EmbeddingBag
from shelfrank.titles.ngrams.ensemble_weights import (
    MAX_TUNING_ROWS,
    gather_candidate_logits,
    select_ensemble_weights,
)
from shelfrank.titles.ngrams.neighbors import VOTE_NAMES, NeighborIndex
from shelfrank.titles.ngrams.one_vs_rest import find_hard_negative_classes, fit_one_vs_rest
from shelfrank.titles.ngrams.profiles import compute_class_profiles, compute_feature_weights
from shelfrank.titles.ngrams.solvers import BinarySolver, fit_logistic_regression, fit_svm
from shelfrank.titles.ngrams.sparse_linear import SparseLinear
from shelfrank.titles.ngrams.sparse_ops import filter_values, map_row_chunks, replace_values
from shelfrank.titles.ngrams.vectorizer import NgramVectorizer
from shelfrank.titles.task import Task

MIN_ABSOLUTE_WEIGHT = 0.02  # in logits; smaller weights of the merged layer are pruned
INITIAL_CENTROID_WEIGHT, INITIAL_EMBEDDING_BAG_WEIGHT = 4, 0.6


class EnsembleBuilder:
    """The members that are fitted on `titles`. Their names are keys in `metrics.json`."""

    def __init__(
        self,
        views: Sequence[ViewRecord],
        titles: pd.DataFrame,
        task: Task,
        seed: int,
        hard_negative_count: int,
    ) -> None:
        self.task, self.seed = task, seed
        self.labels, self.class_count = titles["label"].to_numpy(), len(task.classes)
        self.vectorizer, self.features = NgramVectorizer.fit_transform(views, titles)
        self.hard_negative_classes = find_hard_negative_classes(
            self.features, self.labels, self.class_count, hard_negative_count
        )
        self.layers: dict[str, SparseLinear] = {}
        self.initial_weights: dict[str, float] = {}
        self.embedding_bag: EmbeddingBag | None = None
        self.neighbor_index: NeighborIndex | None = None

    def fit_linear(
        self, loss: Literal["hinge", "logistic"], inverse_penalty: float, reweight: bool = False
    ) -> SparseLinear:
        """Fit a one-vs-rest layer. With `reweight`, informative features are penalized less."""
        solver: BinarySolver = partial(fit_logistic_regression, inverse_penalty=inverse_penalty)
        if loss == "hinge":
            solver = partial(fit_svm, inverse_penalty=inverse_penalty, seed=self.seed)
        features = self.features
        if reweight:
            features = replace_values(features, features.data * self._scales[features.indices])
        layer = fit_one_vs_rest(
            solver, features, self.labels, self.class_count, self.hard_negative_classes
        )
        if not reweight:
            return layer
        values = layer.weight.data * np.repeat(self._scales, np.diff(layer.weight.indptr))
        return SparseLinear(replace_values(layer.weight, values), layer.bias)

    def evaluate_layer(self, layer: SparseLinear) -> tuple[float, SparseLinear]:
        """Return the validation score and `layer`: a trial's result for `search_hyperparameter`."""
        features, labels = self._tuning_features, self._tuning_labels
        if not self.task.is_binary:
            predicted = map_row_chunks(lambda x: layer(x).argmax(1), features, self.class_count)
            return compute_macro_f1(labels, predicted), layer
        logits = map_row_chunks(layer, features, self.class_count)
        return compute_task_metric(labels, logits, self.task.positive_index), layer

    @cached_property
    def _scales(self) -> np.ndarray:
        return compute_feature_weights(self.features, self.labels, self.class_count)

    @cached_property
    def _tuning_features(self) -> sparse.csr_array:
        return self.vectorizer.transform(self.task.tuning_titles.head(MAX_TUNING_ROWS))

    @property
    def _tuning_labels(self) -> np.ndarray:
        return self.task.tuning_titles["label"].to_numpy()[:MAX_TUNING_ROWS]

    def add_layer(
        self, name: str, layer: SparseLinear, initial_weight: float, on_squares: bool = False
    ) -> None:
        zeros = sparse.csr_array(layer.weight.shape, dtype=np.float32)
        blocks = [zeros, layer.weight] if on_squares else [layer.weight, zeros]
        self.layers[name] = SparseLinear(sparse.vstack(blocks, format="csr"), layer.bias)
        self.initial_weights[name] = initial_weight

    def add_class_profiles(self, view_name: str) -> None:
        column_mask = self.vectorizer.build_column_mask(view_name)
        features = filter_values(self.features, column_mask[self.features.indices])
        for name, weight in compute_class_profiles(features, self.labels, self.class_count).items():
            initial_weight = INITIAL_CENTROID_WEIGHT if name == "mean" else 0
            layer = SparseLinear(weight)
            self.add_layer(f"{view_name} {name}", layer, initial_weight, on_squares=name == "cover")

    def add_class_prior(self) -> None:
        counts = np.bincount(self.labels, minlength=self.class_count)
        zeros = sparse.csr_array((self.features.shape[1], self.class_count), dtype=np.float32)
        self.add_layer("prior", SparseLinear(zeros, np.log(counts + 0.5, dtype=np.float32)), 0)

    def add_embedding_bag(self) -> None:
        self.embedding_bag = EmbeddingBag.fit(
            self.features, self.labels, self.class_count, self.seed
        )
        self.initial_weights["bag"] = INITIAL_EMBEDDING_BAG_WEIGHT

    def add_neighbor_votes(self, view_name: str) -> None:
        column_mask = self.vectorizer.build_column_mask(view_name)
        self.neighbor_index = NeighborIndex.build(
            self.features, column_mask, self.labels, self.class_count
        )
        self.initial_weights |= dict.fromkeys(VOTE_NAMES, 0.0)

    def fit_weights(self) -> dict[str, float]:
        """Return each member's weight, fitted on the validation rows if there are any."""
        if not self.task.has_validation:
            return self.initial_weights
        results = map_row_chunks(self._score_candidates, self._tuning_features, self.class_count)
        labels = self._tuning_labels
        return select_ensemble_weights(
            results, labels, np.isin(labels, self.labels), self.initial_weights
        )

    def _score_candidates(self, features: sparse.csr_array) -> np.ndarray:
        with_squares = append_squares(features)
        logits = {name: layer(with_squares) for name, layer in self.layers.items()}
        if self.embedding_bag:
            logits["bag"] = self.embedding_bag(features)
        if self.neighbor_index:
            logits |= zip(VOTE_NAMES, self.neighbor_index.compute_votes(features), strict=True)
        return gather_candidate_logits(logits, self.initial_weights)

    def save_classifier(self, weights: dict[str, float], directory: Path) -> None:
        """Save the ensemble, with its linear members merged into one layer."""
        terms = [(np.float32(weights[name]), layer) for name, layer in self.layers.items()]
        weight: Any = sum(factor * layer.weight for factor, layer in terms)
        bias = np.sum([factor * layer.bias for factor, layer in terms], axis=0)
        bias[np.bincount(self.labels, minlength=self.class_count) == 0] = ABSENT_CLASS_BIAS
        if self.class_count > 2:
            weight = filter_values(weight, np.abs(weight.data) > MIN_ABSOLUTE_WEIGHT)
        vote_weights = np.array([weights[name] for name in VOTE_NAMES if name in weights])
        embedding_bag = self.embedding_bag and EmbeddingBag(
            self.embedding_bag.ngram_embeddings,
            self.embedding_bag.class_embeddings * np.float32(weights["bag"]),
        )
        NgramClassifier(
            self.vectorizer,
            SparseLinear(weight, bias),
            embedding_bag,
            self.neighbor_index,
            vote_weights,
        ).save(directory)
