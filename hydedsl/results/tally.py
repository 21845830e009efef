"""A node's distribution, added up from weighted trials that need not be kept."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np
import pandas as pd

from hydedsl.network.frame import Frame
from hydedsl.network.network import Node
from hydedsl.results.answer import MOMENTS, MOST_STATES, Marginal, known_states, marginal, state_index
from hydedsl.results.intervals import ByDraw, interval
from hydedsl.results.mixtures import summary, typical

_FEW_STATES = 4
_QUANTILE_TOLERANCE = 1e-3  # The last step of Newton's method squares it.


class Points(NamedTuple):
    """A value in each trial and cell, or the mean and sd of a Normal. An axis on which it does not vary may be 1."""

    values: np.ndarray
    sds: np.ndarray = np.zeros((1, 1))


class Chances(NamedTuple):
    """For each state, its chance in each trial and cell."""

    states: np.ndarray
    tables: Sequence[np.ndarray] | np.ndarray


class Tally:
    """Sums are kept apart for each of some `batches` of draws, whose scatter gives the Monte Carlo error.

    Only `with_quantiles` does a node that is not finite keep its trials. Given the number of `draws`, one that is
    finite keeps its chances `by_draw`.
    """

    def __init__(self, node: Node, frame: Frame, batches: int, with_quantiles: bool, draws: int = 0) -> None:
        self._node, self._frame = node, frame
        self._mass, self._first, self._second = np.zeros((3, batches, prod(frame.shape(node))))
        self._centre: np.ndarray | None = None
        self._parts: list[tuple[np.ndarray, ...]] | None = [] if with_quantiles else None
        self._counts: dict[float, np.ndarray] | None = None
        if (states := known_states(node, frame)) is not None or node.finite:
            self._counts = {state: np.zeros(self._mass.shape) for state in ([] if states is None else states.tolist())}
        self._by_draw = ByDraw(node, frame, draws) if draws > 1 and self._counts is not None else None

    def add(self, progress: np.ndarray, weights: np.ndarray, outcome: Points | Chances) -> None:
        """`weights` are by trial and cell. `progress` rises from 0 towards 1 with the draw that a trial belongs to."""
        batches, starts = np.unique((progress * len(self._mass) + 1e-9).astype(np.int64), return_index=True)
        for batch, rows in zip(batches.tolist(), map(slice, starts, [*starts[1:], None]), strict=True):
            arrays = [
                a if len(a) == 1 else a[rows] for a in (outcome if isinstance(outcome, Points) else outcome.tables)
            ]
            self._add(
                batch,
                weights[rows],
                Points(*arrays) if isinstance(outcome, Points) else outcome._replace(tables=arrays),
            )
        if self._by_draw and (states := self.states) is not None:
            listed = outcome if isinstance(outcome, Chances) else (states, (outcome.values == each for each in states))
            self._by_draw.add(progress, weights, *listed)

    def _add(self, batch: int, weights: np.ndarray, outcome: Points | Chances) -> None:
        if self._counts is not None and known_states(self._node, self._frame) is None:
            new = outcome.states if isinstance(outcome, Chances) else np.unique(outcome.values)
            if len(new := np.union1d(list(self._counts), new[~np.isnan(new)])) > MOST_STATES:
                self._give_up_states()
            else:
                self._counts = {s: self._counts.get(s, np.zeros(self._mass.shape)) for s in new.tolist()}
        if self._counts is None and isinstance(outcome, Chances):
            weights = np.array([_total(weights, table) for table in outcome.tables])
            outcome = Points(outcome.states[:, None])
        self._mass[batch] += weights.sum(axis=0)
        if isinstance(outcome, Chances):
            self._count(batch, outcome.states, [_total(weights, table) for table in outcome.tables])
        elif self._counts is None:
            self._add_moments(batch, weights, outcome)
        else:
            self._add_values(batch, weights, outcome.values, np.array(list(self._counts)))

    def _count(self, batch: int, states: np.ndarray, totals: Sequence[np.ndarray] | np.ndarray) -> None:
        assert self._counts is not None
        for state, total in zip(states.tolist(), totals, strict=True):
            self._counts[state][batch] += total

    def _add_values(self, batch: int, weights: np.ndarray, values: np.ndarray, states: np.ndarray) -> None:
        if (is_blank := np.isnan(values)).any():
            self._mass[batch] += np.where(_total(weights, is_blank * 1.0) > 0, np.nan, 0)
        if len(states) <= _FEW_STATES:
            self._count(batch, states, [_total(weights, (values == state) * 1.0) for state in states])
            return
        cells = max(weights.shape[1], values.shape[1])
        codes = np.searchsorted(states, values).clip(max=len(states) - 1) * cells + np.arange(cells)
        codes, weights = np.broadcast_arrays(codes, weights)
        self._count(batch, states, np.bincount(codes.ravel(), weights.ravel(), len(states) * cells).reshape(-1, cells))

    def _add_moments(self, batch: int, weights: np.ndarray, points: Points) -> None:
        if self._centre is None:
            # Squares about a typical value lose no digits to a large mean.
            self._centre = np.nan_to_num(
                typical(*(a.T for a in np.broadcast_arrays(weights, points.values))), posinf=0, neginf=0
            )
        if self._parts is not None:
            trials = len(weights)
            self._parts.append((weights.copy(), *(np.broadcast_to(a, (trials, a.shape[1])).copy() for a in points)))
        offsets = points.values - self._centre
        self._first[batch] += _total(weights, offsets)
        self._second[batch] += _total(weights, np.square(offsets, out=offsets)) + _total(weights, points.sds**2)

    def _give_up_states(self) -> None:
        counts, self._counts = self._counts, None
        for batch in np.flatnonzero(self._mass.any(axis=1)).tolist() if counts else ():
            assert counts
            weights = np.array([count[batch] for count in counts.values()])
            self._add_moments(batch, weights, Points(np.array(list(counts))[:, None]))

    @property
    def states(self) -> np.ndarray | None:
        return None if self._counts is None else np.array(list(self._counts))

    def _sums(self) -> np.ndarray:
        """By batch, cell and state; or of the offsets alone."""
        return self._first[..., None] if not self._counts else np.stack(list(self._counts.values()), axis=-1)

    def table(self) -> pd.DataFrame:
        """A row for each cell, whether or not it exists: the chance of each label, or the mean and sd."""
        with np.errstate(all="ignore"):
            means = self._sums().sum(axis=0) / self._mass.sum(axis=0)[:, None]
            if self._counts:
                return pd.DataFrame(means, columns=state_index(self._node, self._frame, np.array(list(self._counts))))
            variance = self._second.sum(axis=0) / self._mass.sum(axis=0) - means[:, 0] ** 2
        mean = means[:, 0] + (0 if self._centre is None else self._centre)
        return pd.DataFrame({"mean": mean, "sd": np.sqrt(variance.clip(0))})

    def marginal(self) -> Marginal:
        if self._counts or not self._parts:
            return self._labelled((table := self.table()).columns, table.to_numpy())
        if len(self._parts) > 1:
            self._parts = [tuple(map(_joined, zip(*self._parts, strict=True)))]
        weights, means, sds = self._parts[0]
        table = summary(weights.T, means.T, sds.T, _QUANTILE_TOLERANCE)
        return self._labelled(MOMENTS, np.broadcast_to(table, (self._mass.shape[1], len(MOMENTS))).copy())

    def error(self) -> Marginal:
        sums, mass = self._sums(), self._mass[..., None]
        with np.errstate(all="ignore"):
            pulls = (sums - mass * sums.sum(axis=0) / mass.sum(axis=0)) / mass.sum(axis=0)
            error = np.sqrt((pulls**2).sum(axis=0) * len(sums) / np.float64(len(sums) - 1))
        return self._labelled(self.table().columns if self._counts else MOMENTS[:1], error)

    def by_draw(self, states: np.ndarray) -> np.ndarray | None:
        return self._by_draw.of(states) if self._counts and self._by_draw else None

    def interval(self) -> pd.DataFrame | None:
        """Where the trials are exact within each draw."""
        if (states := self.states) is None or (weights := self.by_draw(states)) is None:
            return None
        return interval(self._node, self._frame, states, [weights])

    def _labelled(self, columns: pd.Index, table: np.ndarray) -> Marginal:
        return marginal(self._node, self._frame, columns, table.reshape((*self._frame.shape(self._node), -1)))


def _joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    cells = max(array.shape[1] for array in arrays)
    return np.concatenate([np.broadcast_to(array, (len(array), cells)) for array in arrays])


def _total(weights: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """By cell, the weighted sum over trials. What has no weight adds nothing, even if it is not a number."""
    with np.errstate(all="ignore"):
        if len(terms) == 1:
            total = weights.sum(axis=0) * terms[0]
        elif terms.shape[1] == 1:
            total = np.einsum("t,tc->c", terms[:, 0], weights)
        elif weights.shape[1] == 1:
            total = np.einsum("t,tc->c", weights[:, 0], terms)
        else:
            total = np.einsum("tc,tc->c", weights, terms)
        return np.where(weights == 0, 0, weights * terms).sum(axis=0) if np.isnan(total).any() else total
