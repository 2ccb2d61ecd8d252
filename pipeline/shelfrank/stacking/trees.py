"""Evaluating LightGBM's trees in NumPy.

Scoring does not import LightGBM: its OpenMP runtime hangs in a forked child, conflicts with
torch's on macOS, and is slow to import.

A set of rows is a bit mask, so one operation routes 64 rows. LightGBM grows a tree leaf by leaf:
split `k` divides an existing leaf, whose left part keeps its index and whose right part becomes
leaf `k + 1`. Replaying split `k` of every tree at once gives the rows of each leaf. Unlike
per-feature tables of leaf masks, this needs memory proportional to the number of splits only.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from shelfrank.stacking.tree_conditions import ALL_ROWS, WORD_BITS, SplitConditions
from shelfrank.stacking.tree_format import parse_trees

BLOCK_ROWS = 1024
BLOCK_CELLS = 2**18  # (tree, row) cells that are evaluated at once; sized for the CPU cache
MIN_WORK_PER_THREAD = 2**29  # splits * rows; below it, a thread costs more than it saves


class TreeEnsemble:
    """A LightGBM multiclass model. `predict` equals `Booster.predict(raw_score=True)`.

    Args:
        model_text: The model in LightGBM's text format.

    Raises:
        ModelFileError: `model_text` is not a complete model.
    """

    def __init__(self, model_text: str) -> None:
        trees = parse_trees(model_text)
        self.model_text, self.parsed = model_text, trees
        self.feature_names, self.class_count = trees.feature_names, trees.class_count
        self.feature_gains = np.bincount(
            trees.split_features, trees.split_gains.clip(0), len(trees.feature_names)
        )
        self.conditions = SplitConditions(trees)

        # Smaller trees are padded with condition 0, which moves no row.
        is_leaf = np.arange(trees.leaf_counts.max()) < trees.leaf_counts[:, None]
        self.leaf_values = np.zeros(is_leaf.shape)  # [trees, leaves]
        self.leaf_values[is_leaf] = trees.leaf_values
        is_split = is_leaf[:, 1:]
        condition_ids, children = np.zeros(is_split.shape, np.int32), np.full(is_split.shape, -1)
        condition_ids[is_split] = self.conditions.condition_ids
        children[is_split] = trees.left_children
        # A split divides the leaf that is its leftmost descendant. Children follow their parents.
        for split in reversed(range(children.shape[1])):
            parents = np.flatnonzero(children[:, split] >= 0)
            children[parents, split] = children[parents, children[parents, split]]
        self.condition_ids = np.ascontiguousarray(condition_ids.T)  # [splits, trees]
        self.split_leaves = np.ascontiguousarray(~children.T)  # [splits, trees]

    def predict(self, matrix: np.ndarray, max_threads: int = 1) -> np.ndarray:
        """Return the raw scores [rows, classes] of a non-empty float32 [rows, features] matrix."""
        blocks = [matrix[start : start + BLOCK_ROWS] for start in range(0, len(matrix), BLOCK_ROWS)]
        work = self.condition_ids.size * len(matrix)
        thread_count = min(max_threads, len(blocks), work // MIN_WORK_PER_THREAD)
        if thread_count <= 1:
            return np.vstack(list(map(self._predict_block, blocks)))
        with ThreadPoolExecutor(thread_count) as pool:  # per call: threads do not survive a fork
            return np.vstack(list(pool.map(self._predict_block, blocks)))

    def _predict_block(self, matrix: np.ndarray) -> np.ndarray:
        right_masks, row_count = self.conditions.compute_right_masks(matrix), len(matrix)
        round_count = max(1, BLOCK_CELLS // (right_masks.shape[1] * WORD_BITS * self.class_count))
        tree_count = round_count * self.class_count
        scores = np.zeros((self.class_count, row_count))
        for start in range(0, len(self.leaf_values), tree_count):
            trees = slice(start, start + tree_count)
            leaves = _decode_leaf_indices(self._route_rows(right_masks, trees), row_count)
            leaf_values = self.leaf_values[trees]
            offsets = np.arange(0, leaf_values.size, leaf_values.shape[1])[:, None]
            values = leaf_values.take(leaves + offsets).reshape(-1, self.class_count, row_count)
            # Rounds are added in order, as in LightGBM, so the block sizes affect no bit.
            values[0] += scores
            scores = np.add.reduce(values, axis=0)
        return scores.T

    def _route_rows(self, right_masks: np.ndarray, trees: slice) -> np.ndarray:
        """Return uint64 [leaves, trees, words]: the rows in each leaf of `trees`."""
        condition_ids = self.condition_ids[:, trees]
        split_count, tree_count = condition_ids.shape
        leaf_masks = np.empty((split_count + 1, tree_count, right_masks.shape[1]), np.uint64)
        leaf_masks[0] = ALL_ROWS
        # One opaque element per (leaf, tree), so that indexing copies a whole mask at once.
        mask_type = np.dtype((np.void, leaf_masks.strides[1]))
        flat_masks = leaf_masks.view(mask_type).ravel()
        parent_indices = self.split_leaves[:, trees] * tree_count + np.arange(tree_count)
        for split, indices in enumerate(parent_indices):
            parent = flat_masks.take(indices)
            parent_masks = parent.view(np.uint64).reshape(tree_count, -1)
            conditions = right_masks.take(condition_ids[split], axis=0)
            parent_masks ^= np.bitwise_and(parent_masks, conditions, out=leaf_masks[split + 1])
            flat_masks.put(indices, parent)
        return leaf_masks


def _decode_leaf_indices(leaf_masks: np.ndarray, row_count: int) -> np.ndarray:
    """Return [trees, rows]: the leaf whose mask has each row. Overwrites `leaf_masks`."""
    last_leaf = len(leaf_masks) - 1
    indices = np.zeros((leaf_masks.shape[1], row_count), np.min_scalar_type(last_leaf))
    for bit in reversed(range(last_leaf.bit_length())):
        # The upper leaves have this bit set. Merging them into the lower ones exposes the next.
        leaf_masks, upper_masks = leaf_masks[: 1 << bit], leaf_masks[1 << bit :]
        has_bit = np.bitwise_or.reduce(upper_masks, axis=0)
        leaf_masks[: len(upper_masks)] |= upper_masks
        indices += indices
        indices |= np.unpackbits(has_bit.view(np.uint8), axis=1, count=row_count)
    return indices
