"""The feature groups, and the matrix that training and scoring both build from them."""

from collections.abc import Collection, Sequence

import numpy as np

from shelfrank.core.errors import ModelFileError, format_sample_values
from shelfrank.datasets.user_features import FeatureKinds, get_feature_kinds
from shelfrank.stacking.features import (
    categories,
    encoder_mean,
    language_match,
    lexical,
    list_embedding,
    list_statistics,
    per_encoder,
    query_embedding,
    query_embedding_statistics,
    term_overlap,
    title_similarity,
)
from shelfrank.stacking.features.base import FeatureContext, FeatureGroup
from shelfrank.stacking.features.user_columns import list_user_groups

# The column order of a newly fitted model. LightGBM samples columns by index, so reordering
# changes the trees. A saved model selects its columns by name.
FEATURE_GROUPS = (
    encoder_mean.GROUP,
    per_encoder.GROUP,
    language_match.GROUP,
    query_embedding.GROUP,
    term_overlap.GROUP,
    lexical.GROUP,
    categories.GROUP,
    title_similarity.GROUP,
    list_embedding.GROUP,
    list_statistics.GROUP,
    query_embedding_statistics.GROUP,
)


def select_groups(
    feature_names: Sequence[str],
    encoder_names: Collection[str],
    user_features: FeatureKinds | None = None,
) -> list[FeatureGroup]:
    """Return the groups that define `feature_names`.

    Raises:
        ModelFileError: No group defines one of the names for `encoder_names`.
    """
    groups = [*FEATURE_GROUPS, *list_user_groups(user_features or {})]
    groups_by_name = {
        name: group for group in groups for name in group.list_feature_names(encoder_names)
    }
    if unknown := [name for name in feature_names if name not in groups_by_name]:
        raise ModelFileError(
            f"the stacker uses features that are not defined for encoders "
            f"{format_sample_values(encoder_names)}: {format_sample_values(unknown)}"
        )
    selected = {groups_by_name[name] for name in feature_names}
    return [group for group in groups if group in selected]


def encode_categories(values: np.ndarray, known_values: list[str]) -> np.ndarray:
    """Return the index of each value in `known_values`; NaN for any other value."""
    codes = {value: code for code, value in enumerate(known_values)}
    return np.array([codes.get(value, np.nan) for value in values.tolist()])


def build_feature_matrix(
    context: FeatureContext, feature_names: Sequence[str], known_categories: dict[str, list[str]]
) -> np.ndarray:
    """Return float32 [pairs, features], computing only the groups of `feature_names`."""
    user_features = get_feature_kinds(context.text.pairs)
    groups = select_groups(feature_names, context.encoder_probabilities, user_features)
    columns = context.compute_features(*groups)
    for name in known_categories.keys() & columns.keys():
        columns[name] = encode_categories(columns[name], known_categories[name])
    return np.array([columns[name] for name in feature_names], np.float32).T
