"""The distinct split conditions of a tree ensemble, evaluated as bit masks over rows."""

from typing import NamedTuple

import numpy as np

from shelfrank.stacking.tree_format import (
    CATEGORICAL_FLAG,
    DEFAULT_LEFT_FLAG,
    MISSING_NONE,
    MISSING_TYPE_SHIFT,
    MISSING_ZERO,
    ParsedTrees,
)

WORD_BITS = 64
ZERO_THRESHOLD = np.float32(1e-35)  # LightGBM reads a value of at most this magnitude as 0
ALL_ROWS = np.iinfo(np.uint64).max


def pack_rows(flags: np.ndarray) -> np.ndarray:
    """Pack boolean [masks, rows] into uint64 [masks, words]; rows are a multiple of WORD_BITS."""
    return np.packbits(flags.ravel()).view(np.uint64).reshape(-1, flags.shape[1] // WORD_BITS)


class CategoricalConditions(NamedTuple):
    """The conditions on one categorical feature."""

    feature: int
    # [conditions, categories + 1]; the last column is for missing and unknown categories.
    goes_right: np.ndarray


class SplitConditions:
    """LightGBM's decision rules, for each distinct split of a model.

    Attributes:
        condition_ids: For each split, its row in the result of `compute_right_masks`. Row 0 sends
            every input left.
    """

    def __init__(self, trees: ParsedTrees) -> None:
        self.condition_ids = np.zeros(len(trees.split_features), np.int64)
        is_categorical = (trees.decision_types & CATEGORICAL_FLAG) > 0
        self._index_numerical_splits(trees, np.flatnonzero(~is_categorical))
        self.categorical: list[CategoricalConditions] = []
        for feature in np.unique(trees.split_features[is_categorical]):
            splits = np.flatnonzero(is_categorical & (trees.split_features == feature))
            self._index_categorical_splits(trees, feature, splits)

    def _index_numerical_splits(self, trees: ParsedTrees, splits: np.ndarray) -> None:
        distinct_thresholds, threshold_ids = np.unique(
            trees.thresholds[splits], return_inverse=True
        )
        rule_ids = trees.split_features[splits] << 8 | trees.decision_types[splits]
        _, first_indices, inverse = np.unique(
            rule_ids * len(distinct_thresholds) + threshold_ids,
            return_index=True,
            return_inverse=True,
        )
        self.condition_ids[splits] = 1 + inverse
        distinct = splits[first_indices]
        self.features = trees.split_features[distinct]
        thresholds, decision_types = trees.thresholds[distinct], trees.decision_types[distinct]
        # A float32 exceeds a float64 threshold if and only if it exceeds its float32 floor.
        with np.errstate(over="ignore"):
            rounded = thresholds.astype(np.float32)
            floors = np.where(rounded > thresholds, np.nextafter(rounded, -np.inf), rounded)
        self.thresholds = floors[:, None]
        missing_types = decision_types >> MISSING_TYPE_SHIFT
        self.missing_mask_ids = self.features + len(trees.feature_names) * (
            missing_types == MISSING_ZERO
        )
        # Without a missing type, NaN is compared as 0.
        missing_goes_right = np.where(
            missing_types == MISSING_NONE, thresholds < 0, (decision_types & DEFAULT_LEFT_FLAG) == 0
        )
        self.missing_goes_right = (missing_goes_right * np.uint64(ALL_ROWS))[:, None]

    def _index_categorical_splits(
        self, trees: ParsedTrees, feature: int, splits: np.ndarray
    ) -> None:
        bitsets = [trees.category_sets[int(index)] for index in trees.thresholds[splits]]
        first_id = self.condition_ids.max() + 1
        ids = {bitset: first_id + index for index, bitset in enumerate(dict.fromkeys(bitsets))}
        self.condition_ids[splits] = [ids[bitset] for bitset in bitsets]
        categories = range(max(bitsets).bit_length() + 1)
        goes_right = [[not bitset >> category & 1 for category in categories] for bitset in ids]
        self.categorical.append(CategoricalConditions(feature, np.array(goes_right)))

    def compute_right_masks(self, matrix: np.ndarray) -> np.ndarray:
        """Return uint64 [conditions, words], with a bit set for each row that goes right.

        Args:
            matrix: float32 [rows, features].
        """
        word_count = -(-len(matrix) // WORD_BITS)
        columns = np.zeros((matrix.shape[1], word_count * WORD_BITS), np.float32)
        columns[:, : len(matrix)] = matrix.T
        is_nan, is_zero = np.isnan(columns), np.abs(columns) <= ZERO_THRESHOLD
        columns[is_zero] = 0
        is_missing = pack_rows(np.vstack([is_nan, is_nan | is_zero]))[self.missing_mask_ids]
        is_greater = pack_rows(columns[self.features] > self.thresholds)
        masks = [
            np.zeros((1, word_count), np.uint64),
            is_greater & ~is_missing | is_missing & self.missing_goes_right,
        ]
        for feature, goes_right in self.categorical:
            values, unknown = columns[feature], goes_right.shape[1] - 1
            categories = np.where((values > -1) & (values < unknown), values, unknown)
            masks.append(pack_rows(goes_right.take(categories.astype(np.int64), axis=1)))
        return np.vstack(masks)
