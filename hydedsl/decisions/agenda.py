"""The open decisions as variables: their order, when each other variable comes to be known, and what they affect."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter

from hydedsl.decisions.problem import Cell, Problem
from hydedsl.errors import InferenceError


class Affected(Exception):
    """The evidence rests on these open decisions."""

    def __init__(self, cells: list[Cell]) -> None:
        super().__init__()
        self.cells = cells


@dataclass(frozen=True)
class Agenda:
    """Turn `k` sets `decisions[k]`. `known_at` has the first turn that knows a variable, if any does.

    `order` has parents first. `after` has the last turn on whose choice each variable rests, or -1.
    """

    decisions: list[int]
    known_at: dict[int, int]
    order: list[int]
    after: dict[int, int]


def agenda_of(
    problem: Problem, variable: Callable[[Cell], int], parents: Mapping[int, Sequence[int]], evidence: Iterable[int]
) -> Agenda:
    """`evidence` are the variables that the findings read. Raises `Affected` if a decision comes before one."""
    decisions = list(map(variable, problem.open_cells))
    order = list(TopologicalSorter(parents).static_order())
    after = {each: turn for turn, each in enumerate(decisions)}
    for each in order:
        if each not in after:
            after[each] = max([after[parent] for parent in parents.get(each, ())], default=-1)
    if affected := [each for each in evidence if after[each] >= 0]:
        earlier = ancestors(parents, affected)
        raise Affected([cell for cell, each in zip(problem.open_cells, decisions, strict=True) if each in earlier])
    known_at, turn = {}, 0
    for own, learned in problem.turns:
        for cell in learned:
            if (each := variable(cell)) >= 0:
                known_at[each] = turn
                if after[each] >= turn and variable(own) >= 0:
                    name, later = problem.name_of(own), problem.name_of(problem.open_cells[after[each]])
                    message = f"`{name}` cannot know `{problem.name_of(cell)}`, which rests on `{later}`"
                    raise InferenceError(message, problem.network.nodes[own.node].span)
        turn += variable(own) >= 0
    return Agenda(decisions, {each: at for each, at in known_at.items() if after[each] < at}, order, after)


def ancestors(parents: Mapping[int, Sequence[int]], variables: Iterable[int]) -> set[int]:
    """With the variables themselves."""
    found = set(variables)
    pending = list(found)
    while pending:
        for parent in parents.get(pending.pop(), ()):
            if parent not in found:
                found.add(parent)
                pending.append(parent)
    return found
