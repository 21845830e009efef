"""A table whose blanks hold draws from a network, given the rest of their rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hydedsl.evaluate.choosers import drawn_by_logs
from hydedsl.learning.structure.cases import Cases
from hydedsl.learning.structure.families import Family, SoftmaxFamily, fit_family
from hydedsl.learning.structure.graphs import Graph, members

_MOST_COPIES, _ROWS_WANTED = 4, 40_000
_CHANCES_AT_ONCE = 2**22


class Filling:
    """A small table is filled in several ways at once. At first each blank has a draw from its own column."""

    def __init__(self, cases: Cases, rng: np.random.Generator) -> None:
        copies, self._rng = min(_MOST_COPIES, -(-_ROWS_WANTED // len(cases))), rng
        self.cases = replace(cases, columns=tuple(np.tile(cells, copies) for cells in cases.columns), copies=copies)
        self.blanks = [np.flatnonzero(self.cases.blank(node)) for node in range(cases.width)]
        for node, (cells, blanks) in enumerate(zip(self.cases.columns, self.blanks, strict=True)):
            known = cases.columns[node][~cases.blank(node)]
            cells[blanks] = rng.choice(known, len(blanks)) if len(known) else 0

    def rows_with(self, *nodes: int) -> np.ndarray:
        is_seen = np.ones(len(self.cases), bool)
        for node in nodes:
            is_seen[self.blanks[node]] = False
        return np.flatnonzero(is_seen)

    def redraw(self, graph: Graph, afresh: int) -> None:
        """Fits the graph, and makes one sweep of Gibbs steps. Some nodes are fitted `afresh`, where they were seen."""
        around: list[list[Family]] = [[] for _ in graph]
        for child, parents in enumerate(graph):
            nodes = [*members(parents), child]
            if any(len(self.blanks[node]) for node in nodes):
                cases = self.cases.take(self.rows_with(child), nodes) if afresh >> child & 1 else self.cases
                family = fit_family(cases, child, members(parents))
                for node in nodes:
                    around[node].append(family)
        for node, (blanks, families) in enumerate(zip(self.blanks, around, strict=True)):
            draw = self._labels if (size := self.cases.sizes[node]) else self._numbers
            for start in range(0, len(blanks), step := _CHANCES_AT_ONCE // max(size, 16)):
                part = blanks[start : start + step]
                rows = self.cases.take(part, {each for family in families for each in family.nodes})
                self.cases.columns[node][part] = draw(rows, node, families)

    def _labels(self, rows: Cases, node: int, families: list[Family]) -> np.ndarray:
        logs = np.array([_log_chances(rows, node, code, families) for code in range(rows.sizes[node])])
        return drawn_by_logs(logs, self._rng)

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
