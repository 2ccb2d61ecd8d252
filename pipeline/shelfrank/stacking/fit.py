"""Fitting the stacker on the encoders' out-of-fold probabilities."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from shelfrank.config.stacking import StackSettings
from shelfrank.core.hardware import count_usable_cores
from shelfrank.core.logging import logger
from shelfrank.core.types import DEFAULT_GAINS
from shelfrank.datasets.pairs import get_group_ids
from shelfrank.datasets.predictions import Predictions, average_encoders
from shelfrank.datasets.splits import select_holdout_rows
from shelfrank.datasets.targets import get_targets
from shelfrank.stacking.boosting import BoostingTask, fit_trees
from shelfrank.stacking.calibration import apply_temperature, compute_logits, fit_temperature
from shelfrank.stacking.decision import DecisionPolicy
from shelfrank.stacking.external import list_external_columns, read_external_probabilities
from shelfrank.stacking.linear import LinearModel
from shelfrank.stacking.model import Stacker, select_encoder_rows
from shelfrank.stacking.residual import ResidualModel
from shelfrank.stacking.selection import (
    compute_accuracy,
    fit_class_weights,
    fit_substitute_threshold,
    select_policy,
)
from shelfrank.stacking.text_model import TextModel
from shelfrank.stacking.training_set import (
    SHORT_LIST_LENGTHS,
    StackerTrainingSet,
    build_training_set,
)
from shelfrank.stacking.trees import TreeEnsemble


def fit_stacker(
    train: pd.DataFrame,
    encoder_probabilities: dict[str, np.ndarray],
    settings: StackSettings,
    seed: int,
    gains: Sequence[float] = DEFAULT_GAINS,
    external_models: Sequence[str] = (),
) -> tuple[Stacker, Predictions, dict[str, Any]]:
    """Fit a stacker, and use it only for the outputs where it beats the encoder mean.

    Args:
        train: Cleaned pairs in a random order, with `label` and `fold` columns.
        encoder_probabilities: Encoder name -> out-of-fold probabilities [pairs, 4], NaN where the
            encoder does not cover a pair.
        settings: The `stack` settings.
        seed: Seeds LightGBM and the sample for `settings.max_rows`.
        gains: The gain of each class.
        external_models: The other models whose probabilities are columns of `train`.

    Returns:
        The stacker; predictions for `train`, each from a residual model that was not fitted on the
        row's query; and the entries of `metrics.json` with the scores behind each choice.
    """
    external_columns = [c for name in external_models for c in list_external_columns(name)]
    stacker, predictions, details = _fit_on_sample(
        train.drop(columns=external_columns).assign(label=draw_labels(train, seed)),
        encoder_probabilities | read_external_probabilities(train, external_models),
        settings,
        seed,
        list(gains),
    )
    return replace(stacker, external_models=list(external_models)), predictions, details


def draw_labels(train: pd.DataFrame, seed: int) -> np.ndarray:
    """Return the labels, with a random draw from its target for a row that only a teacher labeled.

    The teacher's most probable class would make the stacker overconfident.
    """
    labels = train["label"].to_numpy()
    if "has_label" not in train:
        return labels
    drawn = np.random.default_rng(seed).multinomial(1, get_targets(train)).argmax(axis=1)
    return np.where(train["has_label"], labels, drawn)


def _fit_on_sample(
    train: pd.DataFrame,
    encoder_probabilities: dict[str, np.ndarray],
    settings: StackSettings,
    seed: int,
    gains: list[float],
) -> tuple[Stacker, Predictions, dict[str, Any]]:
    if not settings.enabled:
        encoder_mean = average_encoders(encoder_probabilities)
        threshold = fit_substitute_threshold(encoder_mean, train["label"].to_numpy())
        policy = DecisionPolicy(substitute_threshold=threshold, gains=gains)
        return Stacker(policy), policy.apply_without_stacking(encoder_mean), {"stacking": {}}
    if len(train) <= settings.max_rows:
        return _fit_with_cross_validation(train, encoder_probabilities, settings, seed, gains)

    is_sampled, fraction = np.zeros(len(train), bool), settings.max_rows / len(train)
    for rows in train.groupby("fold").indices.values():
        is_sampled[rows] = select_holdout_rows(train["query"].iloc[rows], fraction, seed, "stacker")
    sampled_rows, other_rows = np.flatnonzero(is_sampled), np.flatnonzero(~is_sampled)
    logger.info(
        "Fitting the stacker on %d of %d rows (stack.max_rows).", len(sampled_rows), len(train)
    )
    stacker, sampled_predictions, details = _fit_with_cross_validation(
        train.iloc[sampled_rows].reset_index(drop=True),
        select_encoder_rows(encoder_probabilities, sampled_rows),
        settings,
        seed,
        gains,
    )
    other_predictions = stacker.predict(
        train, encoder_probabilities, get_group_ids(train), other_rows, count_usable_cores()
    )
    parts = [(sampled_rows, sampled_predictions), (other_rows, other_predictions)]
    return stacker, Predictions.concatenate(parts), details


def _fit_with_cross_validation(
    train: pd.DataFrame,
    encoder_probabilities: dict[str, np.ndarray],
    settings: StackSettings,
    seed: int,
    gains: list[float],
) -> tuple[Stacker, Predictions, dict[str, Any]]:
    labels, group_ids = train["label"].to_numpy(), get_group_ids(train)
    encoder_mean = average_encoders(encoder_probabilities)
    temperature = fit_temperature(encoder_mean, labels)
    calibrated_mean = apply_temperature(encoder_mean, temperature)

    training_set = build_training_set(train, encoder_probabilities, group_ids, settings)
    residual_model, (stacked, *short_list_sections) = fit_residual_model(
        training_set, encoder_mean, labels, train["fold"].to_numpy(), settings, seed
    )
    # Without list features, a pair's probabilities are the same in any list.
    short_list_sections = short_list_sections or [stacked] * len(SHORT_LIST_LENGTHS)
    stacked_by_length = dict(zip(SHORT_LIST_LENGTHS, short_list_sections, strict=True))

    policy, comparisons = select_policy(
        calibrated_mean, stacked, stacked_by_length[1], labels, group_ids, gains
    )
    policy_inputs = calibrated_mean, stacked, np.bincount(group_ids)[group_ids] == 1
    if settings.rare_class_budget:
        probabilities = policy.apply(*policy_inputs).probabilities
        class_weights = fit_class_weights(probabilities, labels, settings.rare_class_budget)
        policy = replace(policy, class_weights=class_weights)

    stacker = Stacker(policy, temperature)
    if policy.stacked_outputs:
        text_model = TextModel.fit(train["product_title"], settings.language)
        stacker = Stacker(policy, temperature, residual_model, text_model, training_set.categories)
    details = {
        "stacking": comparisons,
        "micro_f1_in_lists_of": {
            str(length): compute_accuracy(labels[: len(section)], section.argmax(axis=1))
            for length, section in stacked_by_length.items()
        },
    }
    return stacker, policy.apply(*policy_inputs), details


def fit_residual_model(
    training_set: StackerTrainingSet,
    encoder_mean: np.ndarray,
    labels: np.ndarray,
    folds: np.ndarray,
    settings: StackSettings,
    seed: int,
) -> tuple[ResidualModel, list[np.ndarray]]:
    """Return the model of all rows, and the out-of-fold probabilities of each matrix section.

    `encoder_mean`, `labels` and `folds` have one row per training pair.
    """
    matrix, pair_count = training_set.matrix, len(labels)
    pair_indices, sample_weights = training_set.pair_indices, training_set.sample_weights
    encoder_mean, labels, folds = (values[pair_indices] for values in (encoder_mean, labels, folds))
    base_logits = compute_logits(encoder_mean)
    splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)]
    final_trees, fold_trees = fit_trees(
        BoostingTask(
            matrix=matrix,
            labels=labels,
            sample_weights=sample_weights,
            base_logits=base_logits,
            splits=splits,
            feature_names=training_set.feature_names,
            categorical_features=list(training_set.categories),
            parameters={
                "learning_rate": settings.learning_rate,
                "num_leaves": settings.leaves,
                # The short-list sections repeat pairs, so a leaf needs proportionally more rows.
                "min_data_in_leaf": settings.min_leaf_rows * len(matrix) // pair_count,
                "seed": seed,
            },
            max_rounds=settings.max_rounds,
        )
    )
    is_numerical = np.array([n not in training_set.categories for n in training_set.feature_names])

    def build_model(model_text: str, rows: np.ndarray) -> ResidualModel:
        linear = LinearModel.fit(matrix, is_numerical, base_logits, labels, sample_weights, rows)
        return ResidualModel(TreeEnsemble(model_text), linear)

    out_of_fold = np.empty_like(base_logits)
    for model_text, (training_rows, validation_rows) in zip(fold_trees, splits, strict=True):
        out_of_fold[validation_rows] = build_model(model_text, training_rows).predict(
            matrix[validation_rows], encoder_mean[validation_rows], count_usable_cores()
        )
    sections = np.split(out_of_fold, np.cumsum(training_set.section_sizes)[:-1])
    return build_model(final_trees, np.arange(len(matrix))), sections
