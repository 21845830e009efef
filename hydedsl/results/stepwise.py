"""A node's table, put together one step after another."""

from functools import reduce

import numpy as np
import pandas as pd

from hydedsl.network.frame import Frame
from hydedsl.network.network import Dimension, Node
from hydedsl.results.answer import MOMENTS, MOST_STATES, Marginal, known_states, marginal

type _Rows = tuple[pd.Index, np.ndarray, np.ndarray]


class Stepwise:
    """A node without time has one step. A finite node's states may differ from step to step."""

    def __init__(self, node: Node, frame: Frame, time: Dimension | None) -> None:
        self._node, self._frame = node, frame
        self._axis = node.axes.index(time.name) if time and time.name in node.axes else None
        self._steps: list[_Rows] = []
        self._moments: list[_Rows] = []  # In case the states turn out to be too many.

    def add(self, columns: pd.Index, table: np.ndarray) -> None:
        """`table` has a row for each of the step's cells, whether or not it exists."""
        self._steps.append((columns, table, table[:, :0]))

    def add_draws(self, values: np.ndarray, batches: int) -> None:
        """Equally weighted ones, in independent `batches`. A single one is certain."""
        from hydedsl.results.estimates import moments_of, summed_up

        node, cells = self._node, values.reshape(len(values), -1)
        if self._axis is not None and self._frame.is_ragged(node.axes):
            exists = np.moveaxis(self._frame.exists(node), self._axis, 0)[len(self._steps)]
            cells = np.where(exists.ravel(), cells, np.nan)
        weights, batches = np.full(len(cells), 1 / len(cells)), min(batches, len(cells))
        self._steps.append(summed_up(node, self._frame, cells, weights, None, batches))
        if node.finite and known_states(node, self._frame) is None:
            self._moments.append((MOMENTS, *moments_of(cells, weights, None, batches)))

    def marginal(self) -> Marginal:
        return self._joined(1)

    def error(self) -> Marginal:
        return self._joined(2)

    def _joined(self, part: int) -> Marginal:
        steps = self._steps
        listed = [rows[0] for rows in steps if rows[0] is not MOMENTS]
        columns = reduce(lambda a, b: a if a.equals(b) else a.union(b), listed) if listed else MOMENTS
        is_unlisted = any(rows[0] is MOMENTS and not np.isnan(rows[1]).all() for rows in steps)
        if self._moments and (is_unlisted or len(columns) > MOST_STATES):
            steps, columns = self._moments, MOMENTS
        shown = MOMENTS[:1] if columns is MOMENTS and part == 2 else columns
        table = np.zeros((len(steps), len(steps[0][1]), len(shown)))
        for own, rows in zip(table, steps, strict=True):
            if rows[0] is columns or rows[0].equals(columns):
                own[:] = rows[part]
            elif rows[0] is not MOMENTS:
                own[:, columns.get_indexer(rows[0])] = rows[part]
            own[np.isnan(rows[1]).all(axis=1)] = np.nan
        others = [length for axis, length in enumerate(self._frame.shape(self._node)) if axis != self._axis]
        table = table.reshape(len(steps), *others, len(shown))
        return marginal(
            self._node, self._frame, shown, table[0] if self._axis is None else np.moveaxis(table, 0, self._axis)
        )
