"""Variable-length rows of token ids in one flat array."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import pyarrow

TOKEN_TYPE = np.dtype(np.int32)
TOKEN_BYTES = TOKEN_TYPE.itemsize
# A row as the bytes of its ids: concatenating and slicing these is much faster than lists.
type PackedIds = bytes


def pack_ids(ids: Sequence[int]) -> PackedIds:
    return array("i", ids).tobytes()


@dataclass(frozen=True, eq=False)
class TokenArray:
    """Row `i` is `ids[offsets[i] : offsets[i + 1]]`."""

    ids: np.ndarray  # [tokens], int32
    offsets: np.ndarray  # [rows + 1], int64

    @classmethod
    def from_packed(cls, rows: Sequence[PackedIds]) -> Self:
        lengths = np.fromiter(map(len, rows), np.int64, len(rows)) // TOKEN_BYTES
        return cls(np.frombuffer(b"".join(rows), TOKEN_TYPE), _compute_offsets(lengths))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(np.concatenate([part.ids for part in parts]), _compute_offsets(lengths))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def starts(self) -> np.ndarray:
        return self.offsets[:-1]

    def take(self, rows: np.ndarray) -> TokenArray:
        lengths = self.lengths[rows]
        offsets = _compute_offsets(lengths)
        shifts = np.repeat(self.offsets[rows] - offsets[:-1], lengths)
        return TokenArray(self.ids[np.arange(offsets[-1]) + shifts], offsets)

    def pad(self, rows: np.ndarray, length: int) -> np.ndarray:
        """Return [rows, length] ids. Padding repeats the row's first token, and must be masked."""
        positions = np.arange(length)
        is_token = positions < self.lengths[rows, None]
        return self.ids[self.offsets[rows, None] + positions * is_token]

    def find_distinct_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each distinct row's first index, and for each row its position among those."""
        buffers = [None, *map(pyarrow.py_buffer, (self.offsets * TOKEN_BYTES, self.ids))]
        rows = pyarrow.Array.from_buffers(pyarrow.large_binary(), len(self), buffers)
        codes = rows.dictionary_encode().indices.to_numpy()
        return np.unique(codes, return_index=True)[1], codes

    def to_lists(self) -> list[list[int]]:
        return [self.ids[start:stop].tolist() for start, stop in pairwise(self.offsets)]


def _compute_offsets(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)], dtype=np.int64)
