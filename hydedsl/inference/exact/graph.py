"""A factor graph over discrete variables, and the questions that the junction-tree kernel answers on it."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from hydedsl.errors import InferenceError
from hydedsl.kernels import junction
from hydedsl.kernels.factors import Factors, Supports

MOST_ENTRIES = 100_000_000
"""Of all the tables of one question together, which with their messages take about 1.2 GB."""
_ENTRIES_WORTH_KEEPING = 2**25
_WORTH_PRUNING = 20  # Where the tables of a question are this many times larger than those of the network.

_arenas = threading.local()


class OutOfReach(Exception):
    """There is no exact answer to be had. The message says why, and `node` names the one in the way, if one is."""

    def __init__(self, reason: str, node: str | None = None) -> None:
        super().__init__(reason)
        self.node = node


def refusal(reason: OutOfReach, what: str, hint: str) -> InferenceError:
    return InferenceError(f"{what} is out of reach, because {reason}", hint=hint)


class Block(NamedTuple):
    """Factors of one shape: a row of `members` each, where -1 is a parent that is known.

    `tables` has one table for each, or one for all. `child` is as in `Factors`, and may be one for all too.
    """

    members: np.ndarray
    tables: np.ndarray
    child: np.ndarray | int = -1


def pack(blocks: Sequence[Block]) -> Factors:
    parts: list[list[np.ndarray]] = [[np.zeros(0, np.int64)] for _ in range(5)]
    start = 0
    for members, tables, child in blocks:
        shape, present = tables.shape[1:], members >= 0
        strides = np.array([prod(shape[axis + 1 :]) for axis in range(len(shape))], np.int64)
        offsets = start + np.arange(len(members)) % len(tables) * prod(shape)
        columns = (
            present.sum(axis=1),
            members[present],
            strides[present.nonzero()[1]],
            offsets,
            np.full(len(members), child),
        )
        for part, column in zip(parts, columns, strict=True):
            part.append(column)
        start += tables.size
    counts, members, strides, offsets, child = (np.concatenate(part, dtype=np.int64) for part in parts)
    values = np.concatenate([np.zeros(0), *(block.tables for block in blocks)], axis=None)
    return Factors(np.concatenate([[0], np.cumsum(counts)]), members, strides, offsets, values, child)


def joined(*parts: Factors) -> Factors:
    shifted, members, values = list[Factors](), 0, 0
    for part in parts:
        shifted.append(part._replace(starts=part.starts[bool(shifted) :] + members, offsets=part.offsets + values))
        members, values = members + part.starts[-1], values + len(part.values)
    return Factors(*map(np.concatenate, zip(*shifted, strict=True)))


def table_of(factors: Factors, factor: int, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A factor's members, and a view of its table with an axis for each."""
    scope = slice(*factors.starts[factor : factor + 2])
    members, values = factors.members[scope], factors.values[factors.offsets[factor] :]
    return members, np.lib.stride_tricks.as_strided(values, sizes[members], 8 * factors.strides[scope])


NO_FACTORS = pack([])
_NO_SUPPORTS = Supports(np.zeros(1, np.int64), np.zeros(0, np.int32))


class Solution(NamedTuple):
    """As the kernel gives it: by case; by state of the wanted variables, in their order, and case; by extra entry."""

    log_evidence: np.ndarray
    marginals: np.ndarray
    beliefs: np.ndarray


@dataclass(eq=False)
class FactorGraph:
    sizes: np.ndarray
    factors: Factors

    def __post_init__(self) -> None:
        self.first = np.concatenate([[0], np.cumsum(self.sizes)]).astype(np.int64)
        self.rank, self.cost = np.arange(len(self.sizes)), 0.0
        self._supports, self._work = tuple(_NO_SUPPORTS), len(self.factors.values) + 50 * len(self.sizes)
        self._own = tuple(self.factors)
        everything = np.full(len(self.sizes), junction.WANTED, np.int8)
        self.cost = self._run(self.nothing_found(), everything, NO_FACTORS, junction.ORDER, self._work)[0]
        if self.cost > _WORTH_PRUNING * len(self.factors.values):
            self._supports = tuple(self._find_supports())

    def nothing_found(self, cases: int = 1) -> np.ndarray:
        return np.full((len(self.sizes), cases), -1, np.int32)

    def solve(
        self, found: np.ndarray, roles: np.ndarray, extras: Factors = NO_FACTORS, task: int = junction.MARGINALS
    ) -> Solution:
        """Raises `OutOfReach` before it takes the memory for tables that are too large."""
        work = (self._work + self.cost + len(extras.values)) * found.shape[1]
        cost, room, *solution = self._run(found, roles, extras, task, work)
        if cost > MOST_ENTRIES:
            raise OutOfReach(f"its tables would have at least {cost:.2g} entries, and the limit is {MOST_ENTRIES:.0e}")
        if room > len(_arena()):
            # Fresh memory costs more than the arithmetic on it, so all but the largest arenas are kept.
            _arenas.memory = np.empty(room + room // 4)
            try:
                _, _, *solution = self._run(found, roles, extras, task, max(work, cost))
            finally:
                _arenas.memory = _arenas.memory if room < _ENTRIES_WORTH_KEEPING else np.empty(0)
        return Solution(*solution)

    def _run(self, found: np.ndarray, roles: np.ndarray, extras: Factors, task: int, work: float) -> tuple:
        arguments = self.first, self._own, self._supports, tuple(extras), self.rank, found, roles
        return junction.solve(work, *arguments, task, float(MOST_ENTRIES), _arena())

    def _find_supports(self) -> Supports:
        """Only worth having where tables are large. Plates share their tables, and gain little, so they have none."""
        factors, rows = self.factors, []
        is_shared = np.bincount(np.unique(factors.offsets, return_inverse=True)[1]).max() > 1
        if is_shared or len(factors.child) > 20_000:
            return _NO_SUPPORTS
        for factor in range(len(factors.child)):
            members, view = table_of(factors, factor, self.sizes)
            rows.append(np.zeros(0, np.int32) if view.all() else (np.argwhere(view) + self.first[members]).ravel())
        return Supports(np.cumsum([0, *map(len, rows)]), np.concatenate(rows).astype(np.int32))


def _arena() -> np.ndarray:
    if not hasattr(_arenas, "memory"):
        _arenas.memory = np.empty(2**16)
    return _arenas.memory
