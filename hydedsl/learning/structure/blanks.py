"""Structural EM: learn a network from the table with its blanks filled in, draw them anew from it, and so on.

Every graph is then scored on the same rows. Leaving out each family's incomplete rows would instead favour any arc
that loses some, and go wrong wherever the chance of a blank depends on the other cells.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hydedsl.learning.structure.cases import Cases
from hydedsl.learning.structure.families import Family, SoftmaxFamily, fit_family
from hydedsl.learning.structure.graphs import Graph, Rules, ancestors_of, members, set_of
from hydedsl.learning.structure.optimising import Optimiser
from hydedsl.learning.structure.options import Options
from hydedsl.learning.structure.scores import Likelihood
from hydedsl.learning.structure.ticks import Tick, silent

_ROUNDS, _RESTARTS, _SWEEPS = 6, 1, 4
_MOST_COPIES, _ROWS_WANTED = 10, 40_000
_SPARSE = 0.3


def filled_in(cases: Cases, rng: np.random.Generator, tick: Tick) -> Cases:
    filling, graph = _Filling(cases, rng), [0] * cases.width
    varying = set_of(np.flatnonzero(cases.sizes != 1).tolist())
    rules = Rules(
        list(graph), [varying & ~(1 << node) if varying >> node & 1 else 0 for node in range(cases.width)], cases.width
    )
    for done in range(_ROUNDS):
        tick(done / _ROUNDS, "filling in blanks")
        graph = Optimiser(Options().scores(filling.cases), rules, rng, silent).by_orders(graph, _RESTARTS)
        widened = filling.widened(graph, rules)
        for sweep in range(_SWEEPS):
            filling.redraw(
                widened, [not sweep and (not done or old != new) for old, new in zip(graph, widened, strict=True)]
            )
    return filling.cases


class _Filling:
    def __init__(self, cases: Cases, rng: np.random.Generator) -> None:
        copies = min(_MOST_COPIES, -(-_ROWS_WANTED // len(cases)))
        self._rng = rng
        self.cases = replace(cases, columns=tuple(np.tile(cells, copies) for cells in cases.columns), copies=copies)
        self._blanks = [np.flatnonzero(self.cases.blank(node)) for node in range(cases.width)]
        for node, (cells, blanks) in enumerate(zip(self.cases.columns, self._blanks, strict=True)):
            known = cases.columns[node][~cases.blank(node)]
            cells[blanks] = rng.choice(known, len(blanks)) if len(known) else 0

    def _where_seen(self, node: int) -> Cases:
        return self.cases.take(np.delete(np.arange(len(self.cases)), self._blanks[node]))

    def widened(self, graph: Graph, rules: Rules) -> Graph:
        """With the arcs that a sparse column's own rows call for, and that its drawn cells would drown."""
        graph, cases = list(graph), self.cases
        for child, blanks in enumerate(self._blanks):
            if not _SPARSE * len(cases) < len(blanks) < len(cases):
                continue
            scores = Likelihood(self._where_seen(child), math.log(cases.rows) / 2)
            while True:
                others = rules.candidates(child, graph[child])
                gains = scores.gains(child, graph[child], others)
                hopeful = others[np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > 0)]].tolist()
                helpers = (
                    other
                    for other in hopeful
                    if not ancestors_of(graph, other) >> child & 1
                    and scores.of(child, graph[child] | 1 << other) > scores.of(child, graph[child])
                )
                if (helper := next(helpers, None)) is None:
                    break
                graph[child] |= 1 << helper
        return graph

    def redraw(self, graph: Graph, is_new: list[bool]) -> None:
        """One sweep of Gibbs steps. A new family is fitted where its child was seen, since the draws lack its arcs."""
        around: list[list[Family]] = [[] for _ in graph]
        for child, parents in enumerate(graph):
            if any(len(self._blanks[node]) for node in members(parents | 1 << child)):
                family = fit_family(self._where_seen(child) if is_new[child] else self.cases, child, members(parents))
                for node in family.nodes:
                    around[node].append(family)
        for node, blanks in enumerate(self._blanks):
            if len(blanks):
                rows = self.cases.take(blanks, {each for family in around[node] for each in family.nodes})
                draw = self._labels if self.cases.sizes[node] else self._numbers
                self.cases.columns[node][blanks] = draw(rows, node, around[node])

    def _labels(self, rows: Cases, node: int, families: list[Family]) -> np.ndarray:
        logs = np.array([_log_chances(rows, node, code, families) for code in range(rows.sizes[node])])
        chances = np.exp(logs - logs.max(axis=0)).cumsum(axis=0)
        return (chances[:-1] < self._rng.random(len(rows)) * chances[-1]).sum(axis=0)

    def _numbers(self, rows: Cases, node: int, families: list[Family]) -> np.ndarray:
        """The Normal families give a parabola, and so a draw. The softmax ones accept it or not."""
        curved = [family for family in families if isinstance(family, SoftmaxFamily)]
        normal, old = [family for family in families if family not in curved], rows.columns[node].copy()
        below, middle, above = (_log_chances(rows, node, at, normal) for at in (-1, 0, 1))
        precision = 2 * middle - below - above
        new = (above - below) / 2 / precision + self._rng.normal(size=len(rows)) / np.sqrt(precision)
        odds = _log_chances(rows, node, new, curved) - _log_chances(rows, node, old, curved)
        return np.where(self._rng.exponential(size=len(rows)) > -odds, new, old)


def _log_chances(rows: Cases, node: int, value: float | np.ndarray, families: Sequence[Family]) -> np.ndarray:
    rows.columns[node][:] = value
    return sum((family.log_chances(rows) for family in families), np.zeros(len(rows)))
