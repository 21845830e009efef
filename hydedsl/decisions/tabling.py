"""From what an engine found to the policies that users see."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import Any, Protocol

import numpy as np
import pandas as pd

from hydedsl.decisions.problem import Cell, Problem
from hydedsl.decisions.rules import Choices, Chooser, Clue, Rule
from hydedsl.evaluate.cells import ramp
from hydedsl.results.answer import cell_index, state_index

_FEW_ROWS = 64  # A table of all that is known is kept if it has no more.
_MOST_ROWS = 4_000_000
_MOST_ROWS_WITH_INTERVALS = 500
_HALVINGS = 30


class Found(Protocol):
    """What an engine found for the open cells. `mark` stands where `arising` rules a situation out."""

    mark: str

    def rule_for(self, turn: int) -> tuple[list[Cell], Chooser, str]:
        """What the choice depends on, how, and words on that for where there can be no table."""

    def states(self, cell: Cell) -> tuple[np.ndarray, bool]:
        """The values that an unknown cell can take, and whether that is all of them and not a sample."""

    def arising(self, scopes: Sequence[Sequence[Cell]]) -> Iterable[np.ndarray | None]:
        """For each turn, which combinations of these cells' states can arise, if that is known."""


@dataclass(frozen=True)
class _Sheet:
    """A turn's rule, and the cells by which its table is indexed; None if it can have none."""

    cell: Cell
    rule: Rule
    shown: list[Cell] | None


def policies_of(problem: Problem, found: Found) -> tuple[dict[str, Any], dict[str, Rule]]:
    """By decision, and the rules by cell."""
    return _Tabler(problem, found).run()


class _Tabler:
    def __init__(self, problem: Problem, found: Found) -> None:
        self._problem, self._found, self._nodes = problem, found, problem.network.nodes
        self._clue, self._index = cache(self._make_clue), problem.choices
        self._array = cache(lambda name: problem.choices(name).to_numpy())
        self._written = {name: place for place, name in enumerate(self._nodes)}

    def run(self) -> tuple[dict[str, Any], dict[str, Rule]]:
        problem = self._problem
        rules = {cell: self._found.rule_for(turn) for turn, cell in enumerate(problem.open_cells)}
        common = {node.name: self._common_nodes(node.name, rules) for node in problem.decisions if node.axes}
        sheets: list[_Sheet] = []
        known: list[Cell] = []
        for cell, learned in problem.turns:
            known += learned
            if cell in rules:
                sheets.append(self._sheet(cell, known, common.get(cell.node), *rules[cell]))
        scopes = [[cell for cell in sheet.shown or () if self._varies(cell)] for sheet in sheets]
        masks = self._found.arising(scopes)
        tables = {sheet.cell: self._table(sheet, mask) for sheet, mask in zip(sheets, masks, strict=True)}
        policy = {node.name: self._whole(node.name, tables, common.get(node.name)) for node in problem.decisions}
        return policy, {sheet.rule.name: sheet.rule for sheet in sheets}

    def _make_clue(self, cell: Cell) -> Clue:
        node, name, value = self._nodes[cell.node], self._problem.name_of(cell), self._problem.given(cell)
        states, is_finite = self._found.states(cell) if np.isnan(value) else (np.array([value]), True)
        is_given = is_finite and len(states) == 1
        if node.labels is None:
            return Clue(name, state_index(node, self._problem.frame, states) if is_finite else None, states, is_given)
        labels = self._index(cell.node)
        return Clue(name, labels[states.astype(np.intp)] if is_given else labels, states, is_given)

    def _varies(self, cell: Cell) -> bool:
        return self._clue(cell).labels is not None and not self._clue(cell).is_given

    def _declared(self, decision: str, cells: Iterable[Cell]) -> list[Cell]:
        """In the order of the model's text, except that those after `|` have the order of that list."""
        ordered = sorted(cells, key=lambda cell: (self._written[cell.node], cell.codes))
        places = {name: place for place, name in enumerate(self._nodes[decision].informed_by)}
        listed = iter(sorted((cell for cell in ordered if cell.node in places), key=lambda cell: places[cell.node]))
        return [next(listed) if cell.node in places else cell for cell in ordered]

    def _beside(self, cell: Cell, name: str) -> Cell | None:
        """A node's cell at the same labels, if it has no other dimensions."""
        codes, axes = dict(zip(self._nodes[cell.node].axes, cell.codes, strict=True)), self._nodes[name].axes
        return Cell(name, tuple(codes[axis] for axis in axes)) if codes.keys() >= set(axes) else None

    def _common_nodes(self, decision: str, rules: dict[Cell, tuple[list[Cell], Chooser, str]]) -> list[str] | None:
        """The nodes by which one table can give all cells' choices, if each depends only on the cells beside it."""
        used = [(cell, clue) for cell, rule in rules.items() if cell.node == decision for clue in rule[0]]
        if not all(clue == self._beside(cell, clue.node) for cell, clue in used):
            return None
        return [cell.node for cell in self._declared(decision, {Cell(clue.node) for _, clue in used})]

    def _sheet(
        self, cell: Cell, known: list[Cell], common: list[str] | None, used: list[Cell], chooser: Chooser, words: str
    ) -> _Sheet:
        if cell.codes:
            known = used if common is None else list(filter(None, (self._beside(cell, name) for name in common)))
        else:
            known = [each for each in known if not each.codes or each in used or not self._clue(each).is_given]
        known = self._declared(cell.node, known)
        listed = [each for each in known if each.node in self._nodes[cell.node].informed_by]
        knows, lists, uses = (list(map(self._clue, cells)) for cells in (known, listed, used))
        rule = Rule(self._problem.name_of(cell), self._index(cell.node), knows, lists, uses, chooser, words)
        shown = [each for each in known if cell.codes or each in used or self._clue(each).labels is not None]
        if self._rows(shown) > _FEW_ROWS and not cell.codes:
            shown = [each for each in known if each in used]
        shown = shown or known[:1]
        numbers = sum(self._clue(each).labels is None for each in shown)
        has_table = numbers < 2 and self._rows(shown) <= (_MOST_ROWS_WITH_INTERVALS if numbers else _MOST_ROWS)
        return _Sheet(cell, rule, shown if has_table else None)

    def _rows(self, cells: Sequence[Cell]) -> int:
        return prod(len(self._clue(cell).states) for cell in cells if self._varies(cell))

    def _table(self, sheet: _Sheet, arises: np.ndarray | None) -> Any:
        rule = sheet.rule
        if not sheet.shown:
            return rule if sheet.shown is None else rule({})
        levels = list(map(self._clue, sheet.shown))
        finite = [clue for clue in levels if clue.labels is not None]
        shape = [len(clue.states) for clue in finite]
        grid = {clue: clue.states[ramp(shape[axis], axis, len(shape))] for axis, clue in enumerate(finite)}
        is_marked = np.zeros(shape, bool) if arises is None else ~arises.reshape(shape)
        positions = np.indices(shape, np.min_scalar_type(-max(shape, default=1))).reshape(len(shape), prod(shape))
        index = {clue: (clue.labels, at) for clue, at in zip(finite, positions, strict=True)}
        if len(finite) == len(levels):
            codes = np.broadcast_to(rule.chooser([grid[clue] for clue in rule.uses]), shape).ravel()
            is_marked = is_marked.ravel()
        else:
            [number] = set(levels) - set(finite)
            flat = {clue: np.broadcast_to(states, shape).ravel() for clue, states in grid.items()}
            rows, intervals, codes = _intervals(rule, flat, number, is_marked.ravel())
            index = {clue: (labels, at[rows]) for clue, (labels, at) in index.items()}
            index[number], is_marked = pd.factorize(intervals)[::-1], is_marked.ravel()[rows]
        labels = self._array(sheet.cell.node)
        if is_marked.any():
            marked = np.array([*rule.choices, self._found.mark], object)
            labels, codes = marked, np.where(is_marked, len(labels), codes)
        table = Choices(labels[codes], _index_of(levels, index), labels.dtype, rule.name, copy=False)
        table._rule, table._levels = rule, levels
        return table

    def _whole(self, name: str, tables: dict[Cell, Any], common: list[str] | None) -> Any:
        """A decision's policy, from those of its cells. A cell that the evidence gives has that label."""
        problem, node, labels = self._problem, self._nodes[name], self._index(name).tolist()
        cells = problem.cells_of(name)
        parts = [tables[cell] if cell in tables else labels[int(problem.given(cell))] for cell in cells]
        if not node.axes:
            return parts[0]
        keys = cell_index(node, problem.frame)
        if common == []:
            return pd.Series(parts, keys, name=name)
        is_open = np.array([cell in tables for cell in cells])
        own = [tables[cell] for cell in cells if cell in tables]
        is_finite = (
            isinstance(part, Choices) and all(clue.labels is not None for clue in part._levels) for part in own
        )
        if common and all(is_finite):
            plain = [pd.Series(part.array, part.index.set_names(common)) for part in own]
            return pd.concat(plain, keys=keys[is_open], names=[*node.axes, *common]).rename(name)
        return dict(zip(keys.tolist(), parts, strict=True))


def _index_of(levels: Sequence[Clue], index: dict[Clue, tuple[Any, np.ndarray]]) -> pd.Index:
    labels, codes = zip(*map(index.__getitem__, levels), strict=True)
    if len(levels) == 1:
        return labels[0].rename(levels[0].name)  # Each of its labels has one row, in their order.
    return pd.MultiIndex(labels, codes, names=[clue.name for clue in levels], verify_integrity=False)


def _intervals(
    rule: Rule, finite: dict[Clue, np.ndarray], number: Clue, is_marked: np.ndarray
) -> tuple[np.ndarray, pd.IntervalIndex, np.ndarray]:
    """For each stretch of a number over which the choice is the same: its row of the finite clues, it, the choice."""

    def chosen(rows: np.ndarray, at: np.ndarray) -> np.ndarray:
        codes = rule.chooser([at if clue is number else finite[clue][rows] for clue in rule.uses])
        return np.where(is_marked[rows], 0, np.broadcast_to(codes, np.broadcast_shapes(rows.shape, at.shape)))

    points, everyone = number.states, np.arange(len(is_marked))
    codes = chosen(everyone[:, None], points[None])
    rows, places = np.nonzero(codes[:, 1:] != codes[:, :-1])
    low, high = points[places], points[places + 1]
    for _ in range(_HALVINGS):
        stays = chosen(rows, middle := (low + high) / 2) == codes[rows, places]
        low, high = np.where(stays, middle, low), np.where(stays, high, middle)
    spread = np.subtract(*np.quantile(points, [0.75, 0.25])) or np.ptp(points) or 1.0
    cuts = np.array([_rounded(cut, spread) for cut in high.tolist()]) if (points % 1).any() else np.floor(high)
    starts = np.concatenate([np.full(len(everyone), -np.inf), cuts])
    rows, codes = np.concatenate([everyone, rows]), np.concatenate([codes[:, 0], codes[rows, places + 1]])
    rows, starts, codes = (each[np.argsort(rows, kind="stable")] for each in (rows, starts, codes))
    ends = np.where(np.append(rows[1:] == rows[:-1], False), np.roll(starts, -1), np.inf)
    kept = starts < ends  # Rounding may have closed a stretch.
    return rows[kept], pd.IntervalIndex.from_arrays(starts[kept], ends[kept]), codes[kept]


def _rounded(cut: float, spread: float) -> float:
    """To four digits of the spread, or of the number itself if that is smaller."""
    return round(cut, 3 - int(np.floor(np.log10(np.clip(abs(cut), spread / 1000, spread)))))
