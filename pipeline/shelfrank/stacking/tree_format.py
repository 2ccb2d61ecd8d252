"""Parsing a multiclass model in LightGBM's text format."""

import re
from dataclasses import dataclass
from itertools import pairwise
from urllib.parse import unquote

import numpy as np

from shelfrank.core.errors import ModelFileError

# The bit fields of a split's `decision_type`.
CATEGORICAL_FLAG, DEFAULT_LEFT_FLAG, MISSING_TYPE_SHIFT = 1, 2, 2
MISSING_NONE, MISSING_ZERO = 0, 1  # the third missing type is NaN
BITSET_WORD_BITS = 32


@dataclass(frozen=True)
class ParsedTrees:
    """The splits and the leaves of all trees, concatenated in file order.

    Tree `t` adds to class `t % class_count`. A tree has one split fewer than it has leaves.
    """

    feature_names: list[str]
    class_count: int
    leaf_counts: np.ndarray  # [trees]
    leaf_values: np.ndarray  # [leaves]
    leaf_row_counts: np.ndarray  # [leaves]; the training rows that reached each leaf
    split_features: np.ndarray  # [splits]
    split_gains: np.ndarray
    decision_types: np.ndarray
    thresholds: np.ndarray  # for a categorical split, an index into `category_sets`
    left_children: np.ndarray  # a split's index in its tree, or the complement (~) of a leaf's
    category_sets: list[int]  # bit `c` is set if category `c` goes left


def parse_trees(model_text: str) -> ParsedTrees:
    """Parse the output of `lightgbm.Booster.model_to_string`.

    Raises:
        ModelFileError: The text is truncated, or is not a model with constant leaves.
    """
    body, terminator, _ = model_text.partition("\nend of trees")

    def read_lines(key: str) -> list[str]:
        return re.findall(rf"\n{key}=(.*)", body)

    def read_numbers(key: str, dtype: type) -> np.ndarray:
        return np.fromstring(" ".join(read_lines(key)).strip(), dtype, sep=" ")

    leaf_counts = read_numbers("num_leaves", np.int64)
    if not terminator or not len(leaf_counts) or "1" in read_lines("is_linear"):
        raise ModelFileError("the trees are not a complete LightGBM model with constant leaves")

    # In the file, a categorical split's threshold indexes the bitsets of its own tree.
    category_sets = []
    for offsets, bitsets in zip(
        read_lines("cat_boundaries"), read_lines("cat_threshold"), strict=True
    ):
        words = list(map(int, bitsets.split()))
        category_sets += [
            sum(word << BITSET_WORD_BITS * index for index, word in enumerate(words[start:stop]))
            for start, stop in pairwise(map(int, offsets.split()))
        ]
    set_counts = read_numbers("num_cat", np.int64)
    set_offsets = np.repeat(set_counts.cumsum() - set_counts, leaf_counts - 1)
    decision_types = read_numbers("decision_type", np.int64)
    thresholds = read_numbers("threshold", np.float64)
    return ParsedTrees(
        feature_names=[*map(unquote, read_lines("feature_names")[0].split(" "))],
        class_count=int(read_lines("num_tree_per_iteration")[0]),
        leaf_counts=leaf_counts,
        leaf_values=read_numbers("leaf_value", np.float64),
        leaf_row_counts=read_numbers("leaf_count", np.int64),
        split_features=read_numbers("split_feature", np.int64),
        split_gains=read_numbers("split_gain", np.float64),
        decision_types=decision_types,
        thresholds=thresholds + set_offsets * (decision_types & CATEGORICAL_FLAG),
        left_children=read_numbers("left_child", np.int64),
        category_sets=category_sets,
    )
