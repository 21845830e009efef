"""The exact engine: from a diagram to its best expected utility, and to rules over what is listed as known."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hydedsl.decisions.agenda import Agenda, agenda_of
from hydedsl.decisions.comparison import Outcome
from hydedsl.decisions.diagram import Diagram
from hydedsl.decisions.functions import Step, looked_up, unfolded, worked_out
from hydedsl.decisions.induction import solve
from hydedsl.decisions.potentials import Potential, Scope, joint_scope
from hydedsl.decisions.problem import Cell, Problem
from hydedsl.decisions.rules import CANNOT_ARISE, Chooser
from hydedsl.decisions.spread import spread_of
from hydedsl.decisions.support import possible_states
from hydedsl.inference.exact.graph import OutOfReach
from hydedsl.network.decisions import is_stepwise


@dataclass(frozen=True)
class _Lookup:
    """From the values of the `roots`, which have these `states`, by the `steps` to an entry of the `choice`."""

    roots: Scope
    states: Sequence[np.ndarray]
    steps: Sequence[Step]
    choice: Potential

    def __call__(self, values: Sequence[np.ndarray]) -> np.ndarray:
        found = dict(zip(self.roots, map(np.searchsorted, self.states, values), strict=True))
        return looked_up(self.choice, worked_out(self.steps, found))


def agenda_for(problem: Problem, diagram: Diagram) -> Agenda:
    return agenda_of(problem, diagram.variable, diagram.parents, joint_scope(diagram.likelihoods))


class Solved:
    """Raises `Affected`, `Impossible` or `OutOfReach`."""

    mark = CANNOT_ARISE

    def __init__(self, problem: Problem, diagram: Diagram) -> None:
        self._problem, self._diagram, self._agenda = problem, diagram, agenda_for(problem, diagram)
        self._solution = solve(diagram, self._agenda)
        self.expected_utility = self._solution.expected_utility
        problem.require_defined(self.expected_utility)
        self._planned: dict[int, Potential] = {}

    @cached_property
    def _cells(self) -> dict[int, Cell]:
        return {self._diagram.variable(cell): cell for turn in self._problem.turns for cell in turn.learned}

    def rule_for(self, turn: int) -> tuple[list[Cell], Chooser, str]:
        """The turns must be asked for in their order.

        A decision's own earlier cells are not shown as known if they are chosen with it, or whatever happens.
        """
        choice, name = self._solution.choices[turn], self._problem.open_cells[turn].node
        computed = self._solution.functions.table_at(turn)

        def table_of(variable: int) -> Potential | None:
            is_own = variable in self._planned and self._cells[variable].node == name
            return self._planned[variable] if is_own else computed(variable)

        roots, steps = unfolded(choice.scope, table_of)
        cells = [self._cells[root] for root in roots]
        lookup = _Lookup(roots, [self._diagram.states[cell.node] for cell in cells], steps, choice)
        if not roots or not is_stepwise(self._problem.network, self._problem.network.nodes[name]):
            self._planned[self._agenda.decisions[turn]] = choice if roots else Potential((), lookup([]))
        return cells, lookup, ", whose table is too long to list"

    def states(self, cell: Cell) -> tuple[np.ndarray, bool]:
        if self._diagram.variable(cell) >= 0:
            return self._diagram.states[cell.node], True
        return self._problem.settled(cell)

    def arising(self, scopes: Sequence[Sequence[Cell]]) -> Iterable[np.ndarray | None]:
        return possible_states(self._diagram, [tuple(map(self._diagram.variable, cells)) for cells in scopes])


def outcomes_of(problem: Problem, diagram: Diagram, policies: np.ndarray) -> list[Outcome | None]:
    """None where a policy rules the evidence out. One whose utility has too many values to list has no `totals`."""
    decisions = list(map(diagram.variable, problem.open_cells))
    try:
        spread, unit = spread_of(diagram, decisions, policies)
    except OutOfReach:
        if len(policies) == 1:
            raise
        return [each for half in np.array_split(policies, 2) for each in outcomes_of(problem, diagram, half)]
    shares = np.zeros((1, len(spread.totals))) if spread.shares is None else spread.shares
    sds = np.where(np.isfinite(spread.mean), np.sqrt(spread.variance), np.inf)
    columns = np.broadcast_arrays(spread.values, spread.mean * unit, sds * unit)
    problem.require_defined(abs(columns[1][columns[0] > 0]))
    return [
        Outcome(mean, sd, 0.0, spread.totals[own > 0] * unit, own[own > 0]) if chance else None
        for chance, mean, sd, own in zip(
            *columns, np.broadcast_to(shares, (len(policies), shares.shape[1])), strict=True
        )
    ]


def implied_choices(diagram: Diagram, cells: Sequence[Cell]) -> dict[Cell, int]:
    """For those of these decisions of whose choices only one agrees with the evidence."""
    masks = possible_states(diagram, [(diagram.variable(cell),) for cell in cells])
    pairs = zip(cells, masks, strict=True)
    return {cell: int(mask.argmax()) for cell, mask in pairs if mask is not None and mask.sum() <= 1}
