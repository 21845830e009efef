"""The connected parts of some continuous cells. Each has a copy for each combination of its discrete parents."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from hydedsl.kernels.factors import Factors


class Scopes(Protocol):
    """The variables of some laws, by row and column, with -1 for what is known."""

    @property
    def discrete(self) -> np.ndarray: ...

    @property
    def continuous(self) -> np.ndarray: ...


def ranges(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each owner, 0 up to its count: the owners and the numbers, laid end to end."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]


class Parts:
    """`of_cell` has the part of each of `count` cells, and `of_rows` those of each block's rows.

    `sizes` are those of the discrete variables. `copies` is in floats, since it may be beyond counting.
    """

    def __init__(self, blocks: Sequence[Scopes], count: int, sizes: np.ndarray) -> None:
        self._sizes, self._span = sizes, len(sizes) + 1
        ends = np.cumsum([count, *(len(block.continuous) for block in blocks)])
        links = [
            (start + np.nonzero(b.continuous >= 0)[0], b.continuous[b.continuous >= 0])
            for b, start in zip(blocks, ends, strict=False)
        ]
        rows, cells = map(np.concatenate, zip(*links, strict=True))
        total, found = connected_components(sparse.coo_array((np.ones(len(rows)), (rows, cells)), (ends[-1],) * 2))
        self.of_cell, *self.of_rows = np.split(found.astype(np.int64), ends[:-1])
        pairs = [
            (parts[:, None] * self._span + b.discrete)[b.discrete >= 0]
            for b, parts in zip(blocks, self.of_rows, strict=True)
        ]
        # Each part's discrete parents, as sorted keys of both; and their strides among the part's copies.
        self._keys = np.unique(np.concatenate(pairs))
        parts, widths = self._keys // self._span, sizes[self._keys % self._span]
        place = np.arange(len(parts)) - np.searchsorted(parts, parts)
        self.copies, strides = np.ones(total), np.ones(len(parts))
        for level in range(min(64, place.max(initial=-1) + 1)):
            here = place == level
            strides[here] = self.copies[parts[here]]
            self.copies[parts[here]] *= widths[here]
        self._strides = np.minimum(strides, 2.0**62).astype(np.int64)

    def states(self, parts: np.ndarray, numbers: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """Which state each of these discrete variables has in that copy of that part; 0 where it is known."""
        key = np.searchsorted(self._keys, parts * self._span + ids).clip(max=len(self._keys) - 1)
        return np.where(ids >= 0, numbers // self._strides[key] % self._sizes[ids], 0) if len(self._keys) else 0 * ids

    def factors(self, values: np.ndarray) -> Factors:
        """One for each part, over its discrete parents, from a value for each copy."""
        copies = self.copies.astype(np.int64)
        starts = np.searchsorted(self._keys, np.arange(len(copies) + 1) * self._span)
        offsets = np.cumsum(copies) - copies
        return Factors(starts, self._keys % self._span, self._strides, offsets, values, np.full(len(copies), -1))
