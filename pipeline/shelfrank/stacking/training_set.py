"""The stacker's training matrix: each pair in its whole list, and in shorter lists."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shelfrank.config.stacking import StackSettings
from shelfrank.datasets.data_language import detect_data_language
from shelfrank.datasets.pairs import chunk_by_query
from shelfrank.datasets.user_features import get_feature_kinds
from shelfrank.stacking.features import categories, language_match, registry
from shelfrank.stacking.features.base import FeatureContext, FeatureGroup
from shelfrank.stacking.features.user_columns import list_user_groups
from shelfrank.stacking.model import select_encoder_rows
from shelfrank.stacking.pair_text import PairText
from shelfrank.stacking.text_model import TextModel

SHORT_LIST_LENGTHS = (1, 4)  # callers send lists of any length
SHORT_LIST_WEIGHT = 0.25
MAX_SHORT_LIST_ROWS = 25_000
MAX_CATEGORIES = 64
MIN_CATEGORY_QUERIES = 5  # a rarer value would identify its queries


@dataclass(frozen=True)
class StackerTrainingSet:
    """Sections of one matrix: all pairs in whole lists, then the first pairs per short length."""

    matrix: np.ndarray  # float32 [rows, features]
    feature_names: list[str]
    categories: dict[str, list[str]]  # each categorical feature's values, in code order
    section_sizes: list[int]

    @property
    def pair_indices(self) -> np.ndarray:
        """The training pair of each row of `matrix`."""
        return np.concatenate([np.arange(size) for size in self.section_sizes])

    @property
    def sample_weights(self) -> np.ndarray:
        """The weight of each row of `matrix`. They sum to the number of pairs."""
        pair_count = self.section_sizes[0]
        weights = np.where(np.arange(len(self.matrix)) < pair_count, 1, SHORT_LIST_WEIGHT)
        return weights * (pair_count / weights.sum())


def split_lists(group_ids: np.ndarray, max_length: int) -> np.ndarray:
    """Return group ids that split each list, in row order, into lists of at most `max_length`.

    Training rows are already shuffled, so the short lists are random samples.
    """
    positions = pd.Series(group_ids).groupby(group_ids).cumcount().to_numpy()
    return pd.factorize(group_ids * len(group_ids) + positions // max_length)[0]


def select_categories(values: np.ndarray, group_ids: np.ndarray) -> list[str]:
    """Return the values that occur in the most lists, with ties in sorted order."""
    counts = Counter(value for value, _ in set(zip(values, group_ids.tolist(), strict=True)))
    frequent = (value for value, count in counts.items() if count >= MIN_CATEGORY_QUERIES)
    return sorted(frequent, key=lambda value: (-counts[value], value))[:MAX_CATEGORIES]


def select_training_groups(train: pd.DataFrame, settings: StackSettings) -> list[FeatureGroup]:
    """Return the feature groups that apply to the data and the settings."""
    user_features = get_feature_kinds(train)
    groups = [*registry.FEATURE_GROUPS, *list_user_groups(user_features)]
    # In data of one language, the languages that are detected for short texts are noise.
    if train["locale"].nunique() == 1 and detect_data_language(train):
        groups = [g for g in groups if g not in (categories.GROUP, language_match.GROUP)]
    return [group for group in groups if settings.per_query or not group.depends_on_list]


def build_training_set(
    train: pd.DataFrame,
    encoder_probabilities: dict[str, np.ndarray],
    group_ids: np.ndarray,
    settings: StackSettings,
) -> StackerTrainingSet:
    """Compute the features of `train`, one chunk of one fold at a time.

    A fold's term statistics come from the other folds' titles, because the candidates of a query
    that is scored later are not among the training titles either.
    """
    groups = select_training_groups(train, settings)
    is_categorical = {
        name: group.is_categorical
        for group in groups
        for name in group.list_feature_names(encoder_probabilities)
    }
    feature_names = list(is_categorical)
    sections = [(group_ids, len(train))] + [
        (split_lists(group_ids, length), min(len(train), MAX_SHORT_LIST_ROWS))
        for length in (SHORT_LIST_LENGTHS if settings.per_query else ())
    ]
    section_sizes = [size for _, size in sections]
    offsets = np.cumsum([0, *section_sizes])
    matrix = np.empty((offsets[-1], len(feature_names)), np.float32)
    # Categorical values are encoded last, when their frequencies are known.
    columns = {
        name: np.empty(len(matrix), object) if is_categorical[name] else matrix[:, index]
        for index, name in enumerate(feature_names)
    }

    folds = train["fold"].to_numpy()
    for fold in np.unique(folds):
        text_model = TextModel.fit(train["product_title"][folds != fold], settings.language)
        fold_rows = np.flatnonzero(folds == fold)
        for chunk in chunk_by_query(group_ids[fold_rows]):
            rows = fold_rows[chunk]
            context = FeatureContext(
                PairText(train.iloc[rows], text_model),
                select_encoder_rows(encoder_probabilities, rows),
                group_ids[rows],
            )
            for (section_ids, size), offset in zip(sections, offsets, strict=False):
                values = context.with_group_ids(section_ids[rows]).compute_features(*groups)
                is_included = rows < size
                for name, column in columns.items():
                    column[offset + rows[is_included]] = values[name][is_included]

    known_values = {}
    for index, name in enumerate(feature_names):
        if is_categorical[name]:
            known_values[name] = select_categories(columns[name][: len(train)], group_ids)
            matrix[:, index] = registry.encode_categories(columns[name], known_values[name])
    return StackerTrainingSet(matrix, feature_names, known_values, section_sizes)
