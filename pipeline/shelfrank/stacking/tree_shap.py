"""Path-dependent TreeSHAP in NumPy, equal to LightGBM's `predict(pred_contrib=True)`.

The path to a leaf with value `v` tests some distinct features. For feature `j`, let `m[j]` be 1 if
a row meets all of the path's conditions on it, and `z[j]` the product of the fractions of training
rows that met them. The leaf adds to the Shapley value of `j`

    v * (m[j] - z[j]) * integral from 0 to 1 of product over k != j of (t * m[k] + (1 - t) * z[k])

The integrand is a polynomial in `t`, which Gauss-Legendre quadrature integrates exactly.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import batched, chain
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from shelfrank.stacking.trees import TreeEnsemble

BLOCK_LEAVES, BLOCK_ROWS = 128, 128  # sized for the CPU cache
MIN_ROW_COUNT = 1e-9  # of a leaf, so that no fraction is 0


class FeatureConstraint(NamedTuple):
    """The conditions on one feature along the path to a leaf."""

    row_fraction: float = 1.0
    branch_ids: tuple[int, ...] = ()  # 2 * condition id, plus 1 for the right branch


class LeafPath(NamedTuple):
    class_index: int
    value: float
    constraints: dict[int, FeatureConstraint]  # by feature index


def get_quadrature(node_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return Gauss-Legendre nodes and weights on [0, 1], exact below degree 2 * `node_count`."""
    nodes, weights = np.polynomial.legendre.leggauss(node_count)
    return (nodes + 1) / 2, weights / 2


class TreeExplainer:
    """The Shapley values of a tree ensemble's raw scores.

    Attributes:
        expected_scores: [classes], the mean raw score of the training rows.
    """

    def __init__(self, trees: TreeEnsemble) -> None:
        self._trees = trees
        self.expected_scores = np.zeros(trees.class_count)
        paths_by_length = defaultdict[int, list[LeafPath]](list)
        for path in _iterate_leaf_paths(trees):
            fraction = math.prod(item.row_fraction for item in path.constraints.values())
            self.expected_scores[path.class_index] += path.value * fraction
            if path.constraints:
                paths_by_length[len(path.constraints)].append(path)
        self._blocks = [
            _LeafBlock(block, len(trees.feature_names), trees.class_count)
            for paths in paths_by_length.values()
            for block in batched(paths, BLOCK_LEAVES, strict=False)
        ]

    def compute_contributions(self, matrix: np.ndarray) -> np.ndarray:
        """Return [rows, features, classes] for a float32 [rows, features] `matrix`.

        The sum over the features, plus `expected_scores`, is `TreeEnsemble.predict(matrix)`.
        """
        contributions = np.zeros((*matrix.shape, self._trees.class_count))
        for start in range(0, len(matrix), BLOCK_ROWS):
            rows = matrix[start : start + BLOCK_ROWS]
            right_masks = self._trees.conditions.compute_right_masks(rows)
            branch_masks = np.stack([~right_masks, right_masks], 1).reshape(
                -1, right_masks.shape[1]
            )
            totals = np.zeros((contributions[0].size, len(rows)))
            for block in self._blocks:
                totals += block.compute_contributions(branch_masks, len(rows))
            contributions[start : start + BLOCK_ROWS] = totals.T.reshape(*rows.shape, -1)
        return contributions


class _LeafBlock:
    """Leaves whose paths have the same number of distinct features."""

    def __init__(self, paths: tuple[LeafPath, ...], feature_count: int, class_count: int) -> None:
        constraints = [item for path in paths for item in path.constraints.values()]
        branch_ids = [item.branch_ids for item in constraints]
        self.branch_ids = np.fromiter(chain.from_iterable(branch_ids), np.int64)
        self.branch_offsets = np.cumsum([0, *map(len, branch_ids[:-1])])
        fractions = np.array([item.row_fraction for item in constraints])
        self.fractions = fractions.reshape(len(paths), -1, 1)  # [leaves, path features, 1]
        self.quadrature = get_quadrature(math.ceil(self.fractions.shape[1] / 2))
        values = [path.value for path in paths for _ in path.constraints]
        outputs = [f * class_count + path.class_index for path in paths for f in path.constraints]
        self.leaf_values = csr_array(
            (values, (outputs, np.arange(len(values)))), (feature_count * class_count, len(values))
        )

    def compute_contributions(self, branch_masks: np.ndarray, row_count: int) -> np.ndarray:
        """Return [features * classes, rows]. `branch_masks` has the rows of each branch id."""
        masks = np.bitwise_and.reduceat(branch_masks[self.branch_ids], self.branch_offsets)
        is_met = np.unpackbits(masks.view(np.uint8), axis=1, count=row_count)
        differences = is_met.reshape(len(self.fractions), -1, row_count) - self.fractions
        integrals = np.zeros_like(differences)
        for node, weight in zip(*self.quadrature, strict=True):
            factors = self.fractions + node * differences
            integrals += weight * factors.prod(axis=1, keepdims=True) / factors
        return self.leaf_values @ (integrals * differences).reshape(-1, row_count)


def _iterate_leaf_paths(trees: TreeEnsemble) -> Iterator[LeafPath]:
    """Replay each tree's splits: split `k` moves rows from an existing leaf to leaf `k + 1`."""
    parsed, leaf_offset = trees.parsed, 0
    for tree, leaf_count in enumerate(parsed.leaf_counts.tolist()):
        split_count, split_offset = leaf_count - 1, leaf_offset - tree
        leaves = trees.split_leaves[:split_count, tree].tolist()
        row_counts = parsed.leaf_row_counts[leaf_offset:][:leaf_count].clip(MIN_ROW_COUNT).tolist()
        right_fractions = [0.0] * split_count
        left_fractions = [0.0] * split_count
        for split, leaf in reversed(list(enumerate(leaves))):
            total = row_counts[leaf] + row_counts[split + 1]
            left_fractions[split] = row_counts[leaf] / total
            right_fractions[split] = row_counts[split + 1] / total
            row_counts[leaf] = total
        paths: list[dict[int, FeatureConstraint]] = [{}]
        for split, leaf in enumerate(leaves):
            feature = int(parsed.split_features[split_offset + split])
            left_id = 2 * int(trees.condition_ids[split, tree])
            fraction, branch_ids = paths[leaf].get(feature, FeatureConstraint())
            left = FeatureConstraint(fraction * left_fractions[split], (*branch_ids, left_id))
            right = FeatureConstraint(fraction * right_fractions[split], (*branch_ids, left_id + 1))
            paths.append(paths[leaf] | {feature: right})
            paths[leaf][feature] = left
        for value, constraints in zip(trees.leaf_values[tree].tolist(), paths, strict=False):
            yield LeafPath(tree % trees.class_count, value, constraints)
        leaf_offset += leaf_count
