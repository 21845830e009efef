"""Each target's marginal from a solution, made when it is asked for."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hydedsl.inference.exact.system import System
from hydedsl.kernels.junction import WANTED
from hydedsl.results.answer import MOMENTS, Marginal, known_states, marginal, series, state_index
from hydedsl.results.mixtures import moments, summary


@dataclass(slots=True)
class Marginals:
    """`chances` has the states of the variables that `roles` marks as wanted, end to end."""

    system: System
    names: Collection[str]
    roles: np.ndarray
    chances: np.ndarray
    gaussians: Any = None
    beliefs: np.ndarray | None = None
    _ends: Any = None

    def __call__(self, name: str) -> Marginal:
        system = self.system
        if (variable := system.scalars.get(name)) is not None and self.roles[variable] & WANTED:
            index, end = system.index(name), self._end_of_each()[variable]
            return series(self.chances[end - len(index) : end].copy(), index, name)
        if name not in self.names:
            raise KeyError(name)
        node, frame = system.known.network.nodes[name], system.known.frame
        if self.is_discrete(name):
            states, table = self.by_state(name)
            return marginal(node, frame, state_index(node, frame, states), table)
        return marginal(node, frame, MOMENTS, summary(*self.mixture(name)).reshape((*frame.shape(node), -1)))

    def table(self, name: str) -> pd.DataFrame:
        """A row for each cell, whether or not it exists: the chance of each label, or the mean and sd."""
        if not self.is_discrete(name):
            return pd.DataFrame(np.column_stack(moments(*self.mixture(name))), columns=MOMENTS[:2])
        known, (states, table) = self.system.known, self.by_state(name)
        columns = state_index(known.network.nodes[name], known.frame, states)
        return pd.DataFrame(table.reshape(-1, len(states)), columns=columns)

    def _end_of_each(self) -> np.ndarray:
        if self._ends is None:
            self._ends = ((self.roles & WANTED) * self.system.graph.sizes).cumsum()
        return self._ends

    def _cells(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """What is known of each, and the variable of each other."""
        known = self.system.known.values[name]
        return known, self.system.variables.ids.get(name, np.full(known.shape, -1))

    def is_discrete(self, name: str) -> bool:
        node, variables = self.system.known.network.nodes[name], self.system.variables
        return name in variables.states or (name not in variables.ids and bool(node.finite or node.labels))

    def by_state(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """A discrete node's states, and their chances along a last axis."""
        network, (known, ids) = self.system.known.network, self._cells(name)
        node, own = network.nodes[name], self.system.variables.states.get(name, np.zeros(0))
        listed = known_states(node, self.system.known.frame)
        states = np.union1d(own, known[~np.isnan(known)]) if listed is None else listed
        table = np.where(np.isnan(known), np.where(ids < 0, np.nan, 0), 0)[..., None] + (known[..., None] == states)
        rows = np.zeros((np.count_nonzero(ids >= 0), len(states)))
        places = self._end_of_each()[ids[ids >= 0], None] + np.arange(-len(own), 0)
        rows[:, np.searchsorted(states, own)] = self.chances[places]
        table[ids >= 0] = rows
        if listed is None and network.time and network.time.name in node.axes:
            # A recursion's states are found for all steps together, and so go further than it can.
            occurs = (table > 0).reshape(-1, len(states)).any(axis=0)
            return states[occurs], table[..., occurs]
        return states, table

    def mixture(self, name: str) -> np.ndarray:
        """The weights, means and sds of a continuous node's Normal parts, each by cell in a row and part."""
        known, ids = (array.ravel() for array in self._cells(name))
        found = (
            np.array(self.gaussians.mixtures(ids[ids >= 0], self.beliefs)) if (ids >= 0).any() else np.zeros((3, 0, 1))
        )
        parts = np.zeros((3, len(ids), found.shape[2]))
        parts[0, :, 0], parts[1, :, 0] = 1, known
        parts[:, ids >= 0] = found
        return parts
