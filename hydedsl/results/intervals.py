"""How a finite node's probabilities vary over the draws of a posterior."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from math import ceil, prod

import numpy as np
import pandas as pd

from hydedsl.errors import HydeError
from hydedsl.network.frame import Frame
from hydedsl.network.network import Node
from hydedsl.results.answer import BOUNDS, MOMENTS, Answer, Intervals, known_states, marginal, state_index

_MOST_CELLS, _FEWEST_DRAWS = 1_000_000, 100  # Over all the draws that are kept.
_MOST_NUMBERS = 8 * _MOST_CELLS

type States = Mapping[str, np.ndarray]
type Weights = Mapping[str, np.ndarray]
"""For some nodes, by draw, the node's axes and state."""


class ByDraw:
    """The weight of each state, by draw and cell. A large node keeps only every few draws, or none."""

    def __init__(self, node: Node, frame: Frame, draws: int) -> None:
        self._draws, self._axes = draws, frame.shape(node)
        self._every = max(1, ceil(draws * prod(self._axes) / _MOST_CELLS))
        self._shape = ceil(draws / self._every), prod(self._axes)
        self._weights: dict[float, np.ndarray] = defaultdict(lambda: np.zeros(self._shape))
        self._is_kept = self._shape[0] >= min(draws, _FEWEST_DRAWS)

    def add(self, progress: np.ndarray, weights: np.ndarray, states: np.ndarray, tables: Iterable[np.ndarray]) -> None:
        """As for a `Tally`. `tables` gives each state's chances, by trial and cell."""
        self._is_kept &= len({*self._weights, *states.tolist()}) * prod(self._shape) <= _MOST_NUMBERS
        draws, skipped = np.divmod(np.rint(progress * self._draws).astype(np.int64), self._every)
        if not self._is_kept or not len(trials := np.flatnonzero(skipped == 0)):
            return
        draws, starts = np.unique(draws[trials], return_index=True)
        for state, table in zip(states.tolist(), tables, strict=True):
            own = np.broadcast_to(table, (len(progress), table.shape[1]))[trials]
            self._weights[state][draws] += np.add.reduceat(np.nan_to_num(weights[trials] * own), starts)

    def of(self, states: np.ndarray) -> np.ndarray | None:
        if not self._is_kept:
            return None
        return np.stack([self._weights[state].reshape(-1, *self._axes) for state in states.tolist()], axis=-1)


def shares(values: np.ndarray, draws: int, states: np.ndarray) -> np.ndarray:
    """The weights of equally weighted values, which lie draw by draw of the posterior."""
    by_draw = values.reshape(draws, -1, *values.shape[1:])
    return np.stack([(by_draw == state).mean(axis=1, dtype=np.float32) for state in states], axis=-1)


def with_intervals(
    answer: Answer,
    nodes: Mapping[str, Node],
    frame_for: Callable[[str], Frame],
    repeated: Callable[[States], Sequence[Weights]],
) -> Answer:
    """For a sampled answer. `repeated` makes independent runs within the same draws, once an interval is asked for."""
    finite = [name for name in answer.names if nodes[name].finite]

    @cache
    def states() -> dict[str, np.ndarray]:
        found = {}
        for name in finite:
            labels, known = answer[name].axes[-1], known_states(nodes[name], frame_for(name))
            cells = _FEWEST_DRAWS * prod(frame_for(name).shape(nodes[name]))
            if not labels.equals(MOMENTS) and cells <= min(_MOST_CELLS, _MOST_NUMBERS / len(labels)):
                found[name] = labels.to_numpy(float) if known is None else known
        return found

    @cache
    def runs() -> Sequence[Weights]:
        try:
            return repeated(states())
        except HydeError:  # They may lack the first run's luck with rare evidence, or its memory. Its answer stands.
            return [{}]

    @cache
    def compute(name: str) -> pd.DataFrame | None:
        if name not in states() or any(name not in run for run in runs()):
            return None
        return interval(nodes[name], frame_for(name), states()[name], [run[name] for run in runs()])

    return replace(answer, interval=Intervals(finite, compute))


def interval(node: Node, frame: Frame, states: np.ndarray, runs: Sequence[np.ndarray]) -> pd.DataFrame:
    """The bounds: by label; or with dimensions, by cell and then by label and bound.

    `runs` has exact weights, or several samples of them. They may start earlier than the frame does.
    """
    cells: tuple = (..., *(slice(-length, None) for length in frame.shape(node)), slice(None))
    weights = np.stack(runs)[cells]
    # Where the evidence is impossible in a draw, or a cell does not exist, the chances are NaN.
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        sampled = weights / weights.sum(axis=-1, keepdims=True)
        bounds = _quantiles(chances := sampled.mean(axis=0, dtype=float))
        if len(runs) > 1:
            # The runs' own scatter is no part of the posterior's.
            noise, mean = np.nanmean(sampled.var(axis=0, ddof=1), axis=0) / len(runs), np.nanmean(chances, axis=0)
            bounds = mean + (bounds - mean) * np.sqrt(np.fmax(1 - noise / np.nanvar(chances, axis=0, ddof=1), 0))
    labels, bounds = state_index(node, frame, states), np.moveaxis(bounds, 0, -1)
    if not node.axes:
        return pd.DataFrame(bounds, labels, list(BOUNDS))
    return marginal(node, frame, pd.MultiIndex.from_product([labels, BOUNDS]), bounds.reshape(*frame.shape(node), -1))


def _quantiles(chances: np.ndarray) -> np.ndarray:
    """As `np.nanquantile` over the first axis, which takes the cells one at a time."""
    ordered = np.sort(chances, axis=0)
    places = np.multiply.outer(list(BOUNDS.values()), np.count_nonzero(~np.isnan(ordered), axis=0) - 1).clip(0)
    below, above = (np.take_along_axis(ordered, end(places).astype(int), 0) for end in (np.floor, np.ceil))
    return below + (above - below) * (places % 1)
