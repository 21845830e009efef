"""How a finite node's probabilities vary over the draws of a posterior."""

from collections import defaultdict
from collections.abc import Iterable
from math import ceil, prod

import numpy as np
import pandas as pd

from hydedsl.network.frame import Frame
from hydedsl.network.network import Node
from hydedsl.results.answer import BOUNDS, marginal, state_index

_MOST_CELLS, _FEWEST_DRAWS = 1_000_000, 100  # Over all the draws that are kept.
_MOST_NUMBERS = 8 * _MOST_CELLS


class ByDraw:
    """The weight of each state, by draw and cell. A large node keeps only every few draws, or none."""

    def __init__(self, node: Node, frame: Frame, draws: int) -> None:
        self._node, self._frame, self._draws = node, frame, draws
        cells = prod(frame.shape(node))
        self._every = max(1, ceil(draws * cells / _MOST_CELLS))
        self._shape = ceil(draws / self._every), cells
        self._weights: dict[float, np.ndarray] = defaultdict(lambda: np.zeros(self._shape))
        self.is_kept = self._shape[0] >= min(draws, _FEWEST_DRAWS)

    def add(self, progress: np.ndarray, weights: np.ndarray, states: np.ndarray, tables: Iterable[np.ndarray]) -> None:
        """As for a `Tally`. `tables` gives each state's chances, by trial and cell."""
        self.is_kept &= len({*self._weights, *states.tolist()}) * prod(self._shape) <= _MOST_NUMBERS
        draws, skipped = np.divmod(np.rint(progress * self._draws).astype(np.int64), self._every)
        if not self.is_kept or not len(trials := np.flatnonzero(skipped == 0)):
            return
        draws, starts = np.unique(draws[trials], return_index=True)
        for state, table in zip(states.tolist(), tables, strict=True):
            own = np.broadcast_to(table, (len(progress), table.shape[1]))[trials]
            self._weights[state][draws] += np.add.reduceat(np.nan_to_num(weights[trials] * own), starts)

    def interval(self, states: np.ndarray) -> pd.DataFrame:
        """The bounds: by label; or with dimensions, by cell and then by label and bound."""
        weights = np.stack([self._weights[state] for state in states.tolist()], axis=-1)
        with np.errstate(invalid="ignore"):
            # Where the evidence is impossible in a draw, that draw is NaN and is sorted last.
            chances = np.sort(weights / weights.sum(axis=-1, keepdims=True), axis=0)
        places = np.multiply.outer(list(BOUNDS.values()), np.count_nonzero(~np.isnan(chances), axis=0) - 1).clip(0)
        below, above = (np.take_along_axis(chances, end(places).astype(int), 0) for end in (np.floor, np.ceil))
        bounds = np.moveaxis(below + (above - below) * (places % 1), 0, -1)
        labels = state_index(self._node, self._frame, states)
        if not self._node.axes:
            return pd.DataFrame(bounds[0], labels, list(BOUNDS))
        columns = pd.MultiIndex.from_product([labels, BOUNDS])
        return marginal(self._node, self._frame, columns, bounds.reshape(*self._frame.shape(self._node), -1))
