"""Sums over the discrete variables, and gives each supposed row its share."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from hydedsl.elimination.buckets import Buckets
from hydedsl.inference.exact.graph import OutOfReach, joined
from hydedsl.inference.exact.parts import ranges
from hydedsl.inference.memory import fits
from hydedsl.kernels import expectation
from hydedsl.kernels.factors import Factors
from hydedsl.learning.em.factors import Estimates, Factor
from hydedsl.learning.learner import Learner, Rows

type Share = tuple[Learner, Rows, np.ndarray]

_LEAST_LOG = -700.0  # An outlier must not round a state's likelihood to 0: it may be the only possible one.
_MOST_ENTRIES = 2**31
_NUMBERS_AN_ENTRY = 4
_CELLS_AT_ONCE = 2**16


class Source(Protocol):
    """The `values` of its `factors` say which of `count` numbers each entry is. Each factor counts `weights` times."""

    factors: Factors
    count: int
    weights: np.ndarray

    def numbers(self, estimates: Estimates) -> tuple[np.ndarray, float]:
        """And the logarithm of what was taken out of them."""

    def shares(self, weights: np.ndarray) -> Iterator[Share]:
        """From the weight of each of the last numbers, that of each supposed row of a learned line."""


def require_room(entries: float, what: str) -> None:
    if entries > _MOST_ENTRIES or not fits(_NUMBERS_AN_ENTRY * entries):
        raise OutOfReach(f"{what} would take {entries:.2g} numbers")


def scaled(logs: np.ndarray, offsets: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Runs of logarithms as numbers with a peak of 1."""
    peaks = np.maximum.reduceat(logs, offsets)
    with np.errstate(invalid="ignore"):
        lowered = logs - np.repeat(peaks, np.diff(offsets, append=len(logs)))
    return np.exp(np.maximum(lowered, _LEAST_LOG)) * (logs > -np.inf), float(weights @ peaks)


class Listed:
    """The cells of a factor that read only discrete variables, in every combination of those."""

    def __init__(self, factor: Factor, places: np.ndarray, weights: np.ndarray) -> None:
        self._factor, self.weights = factor, weights
        ids = factor.discrete[places]
        sizes = np.where(ids >= 0, factor.sizes, 1)
        require_room(sizes.prod(axis=1, dtype=float).sum(), f"the unknown parents of `{factor.piece.node.name}`")
        ends = sizes.cumprod(axis=1)
        strides, counts = ends // sizes, ends[:, -1]

        def rows(part: slice) -> Rows:
            cells, numbers = ranges(counts[part])
            states = []
            for own in sizes[part].T:
                numbers, state = np.divmod(numbers, own.take(cells))
                states.append(state)
            return factor.rows(places[part].take(cells), states)

        learner, self._is_shared = factor.learner, False
        if learner and (listing := learner.distinct(rows(slice(1)))):
            parts = (slice(start, start + _CELLS_AT_ONCE) for start in range(0, len(places), _CELLS_AT_ONCE))
            self._rows, self.count, self._is_shared = listing[0], len(listing[0]), True
            which = np.concatenate([rows(part) for part in parts], dtype=np.uint32, casting="unsafe")
        else:
            self._rows, self.count = rows(slice(None)), int(counts.sum())
            which = np.arange(self.count, dtype=np.uint32)
        starts = np.concatenate([[0], np.count_nonzero(ids >= 0, axis=1).cumsum()])
        self.factors = Factors(starts, ids[ids >= 0], strides[ids >= 0], counts.cumsum() - counts, which, starts[:0])

    def numbers(self, estimates: Estimates) -> tuple[np.ndarray, float]:
        logs = self._factor.log_chances(estimates, self._rows)
        return (np.exp(logs), 0.0) if self._is_shared else scaled(logs, self.factors.offsets, self.weights)

    def shares(self, weights: np.ndarray) -> Iterator[Share]:
        if self._factor.learner:
            yield self._factor.learner, self._rows, weights


class Sums:
    """The plan for the sums is made once."""

    def __init__(self, sources: Sequence[Source], sizes: np.ndarray) -> None:
        self._sources = sources
        ends = np.cumsum([0, *(source.count for source in sources)]).tolist()
        self._spans = list(map(slice, ends, ends[1:]))
        pairs = zip(sources, ends, strict=False)
        factors = joined(*(each.factors._replace(values=each.factors.values + np.uint32(at)) for each, at in pairs))
        weights, work = np.concatenate([source.weights for source in sources]), 20 * len(factors.values)
        buckets = Buckets(*expectation.plan(work, factors.starts, factors.members, sizes, float(_MOST_ENTRIES)))
        require_room(buckets.cost, "summing over the blank and hidden cells")
        self._work = work + 20 * buckets.cost
        self._wiring = expectation.wire(self._work, tuple(buckets), tuple(factors), sizes, ends[-1])
        # A factor without variables is in no bucket.
        self._alone, self._alone_weights = factors.values[factors.offsets[buckets.home < 0]], weights[buckets.home < 0]
        by_variable = np.zeros(len(sizes))
        by_variable[factors.members] = weights.repeat(np.diff(factors.starts))
        self._weights = by_variable[buckets.members[buckets.starts[:-1]]]
        self._table, self._numbers = np.empty(self._wiring[0][-1]), np.empty(self._wiring[1][-1])

    def __call__(self, estimates: Estimates) -> tuple[float, list[Share]]:
        """The log likelihood of the cells that read variables, and the weighted rows."""
        whole, shares = 0.0, np.zeros(len(self._numbers))
        for source, span in zip(self._sources, self._spans, strict=True):
            self._numbers[span], log_scale = source.numbers(estimates)
            whole += log_scale
        shares[self._alone] = self._alone_weights
        if len(self._weights):
            whole += expectation.sweep(self._work, self._wiring, self._weights, self._numbers, shares, self._table)
        pairs = zip(self._sources, self._spans, strict=True)
        return whole, [share for source, span in pairs for share in source.shares(shares[span])]
