"""Variables that follow for certain from known ones are known too: a player who sees the cards knows their sum."""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from math import prod

import numpy as np

from hydedsl.decisions.agenda import Agenda
from hydedsl.decisions.diagram import Diagram
from hydedsl.decisions.potentials import Potential, Scope, joint_scope, require_room
from hydedsl.evaluate.cells import ramp

_WORTH_SHRINKING = 2**12  # Entries.

type Step = tuple[int, Potential]
"""A variable, and a table of its state by those of others."""


class Functions:
    """`known_at` is the agenda's, with what follows. `tables` has the states of the variables that it adds."""

    def __init__(self, diagram: Diagram, agenda: Agenda) -> None:
        self.known_at, self._listed_at, self._sizes = dict(agenda.known_at), agenda.known_at, diagram.sizes
        self.tables: dict[int, Potential] = {}
        self._laws, self._certain = diagram.laws, dict[int, Potential | None]()
        never = len(agenda.decisions)
        for variable in agenda.order:
            turn = max([self.known_at.get(parent, never) for parent in diagram.parents.get(variable, ())], default=0)
            if turn < self.known_at.get(variable, never) and (table := self._by_parents(variable)):
                self.known_at[variable], self.tables[variable] = turn, table

    def _by_parents(self, variable: int) -> Potential | None:
        if variable not in self._certain:
            self._certain[variable] = by_parents(self._laws[variable], variable) if variable in self._laws else None
        return self._certain[variable]

    def without_redundancy(self, utility: Potential, beside: Scope) -> Potential:
        """Without the variables that follow from others of its own, or from those `beside` it, which it then reads."""
        present = {*utility.scope, *beside}
        if prod(self._sizes[variable] for variable in present) < _WORTH_SHRINKING:
            return utility

        def table_of(variable: int) -> Potential | None:
            table = None if variable in beside else self._by_parents(variable)
            return table if table and present.issuperset(table.scope) else None

        roots, steps = unfolded(utility.scope, table_of)
        return over_roots([utility], roots, steps, self._sizes) if steps else utility

    def table_at(self, turn: int) -> Callable[[int], Potential | None]:
        """How a variable is worked out at a turn, unless it is listed as known by then."""
        return lambda variable: self.tables.get(variable) if self._listed_at.get(variable, turn + 1) > turn else None

    def at_their_smallest(self, tables: list[Potential], turn: int) -> list[Potential]:
        """Over what is listed, if that has fewer combinations than the variables that follow from it."""
        if self.tables.keys().isdisjoint(scope := joint_scope(tables)):
            return tables
        entries = prod(self._sizes[variable] for variable in scope)
        if entries < _WORTH_SHRINKING:
            return tables
        roots, steps = unfolded(scope, self.table_at(turn))
        if prod(self._sizes[variable] for variable in roots) >= entries:
            return tables
        return [over_roots(tables, roots, steps, self._sizes)]


def by_parents(law: Potential, variable: int) -> Potential | None:
    """A variable's states, if they are certain."""
    axis = law.scope.index(variable)
    if np.count_nonzero(law.values, axis).max() > 1:
        return None
    states = law.values.argmax(axis).astype(np.min_scalar_type(law.values.shape[axis]))
    return Potential(law.scope[:axis] + law.scope[axis + 1 :], states)


def over_roots(tables: list[Potential], roots: Scope, steps: list[Step], sizes: list[int]) -> Potential:
    """The tables' sum."""
    require_room(prod(shape := [sizes[root] for root in roots]))
    states = worked_out(steps, {root: ramp(sizes[root], at, len(roots)) for at, root in enumerate(roots)})
    return Potential(roots, np.broadcast_to(reduce(np.add, (looked_up(table, states) for table in tables)), shape))


def unfolded(scope: Iterable[int], table_of: Callable[[int], Potential | None]) -> tuple[Scope, list[Step]]:
    """The variables without a table on which those of the scope rest, and the steps from them, parents first."""
    roots, steps, seen = [], [], set()
    pending: list[tuple[int, Potential | None]] = [(variable, None) for variable in reversed(list(scope))]
    while pending:
        variable, ready = pending.pop()
        if ready:
            steps.append((variable, ready))
        elif variable not in seen:
            seen.add(variable)
            if table := table_of(variable):
                pending += [(variable, table), *((parent, None) for parent in table.scope[::-1])]
            else:
                roots.append(variable)
    return tuple(roots), steps


def worked_out(steps: Iterable[Step], states: Mapping[int, np.ndarray]) -> dict[int, np.ndarray]:
    found = dict(states)
    for variable, table in steps:
        found[variable] = looked_up(table, found)
    return found


def looked_up(table: Potential, states: Mapping[int, np.ndarray]) -> np.ndarray:
    return table.values[tuple([states[variable] for variable in table.scope])]
