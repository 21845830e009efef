"""A finite problem as tables of chances and of utilities."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hydedsl.decisions.potentials import Potential, potential_of
from hydedsl.decisions.problem import Cell, Problem
from hydedsl.decisions.terms import terms_of
from hydedsl.inference.exact.graph import Block, OutOfReach
from hydedsl.inference.exact.tabulation import tabulate
from hydedsl.network.network import Role, reachable
from hydedsl.network.tables import Table
from hydedsl.plan.planner import is_discrete


@dataclass(frozen=True)
class Diagram:
    """`ids` numbers the unknown cells of nodes, with -1 elsewhere, and `states` has their codes or numbers.

    `chances` has the likelihoods of the evidence, and the distribution of each variable but the open decisions.
    """

    ids: Mapping[str, np.ndarray]
    states: Mapping[str, np.ndarray]
    sizes: list[int]
    chances: list[Potential]
    utilities: list[Potential]

    def variable(self, cell: Cell) -> int:
        return int(self.ids[cell.node][cell.codes]) if cell.node in self.ids else -1

    @cached_property
    def laws(self) -> dict[int, Potential]:
        return {child: table for table in self.chances for child in table.heads or ()}

    @cached_property
    def parents(self) -> dict[int, Sequence[int]]:
        return {child: [each for each in law.scope if each != child] for child, law in self.laws.items()}

    @cached_property
    def likelihoods(self) -> list[Potential]:
        return [table for table in self.chances if table.heads is None]


def diagram_of_tables(tables: Sequence[Table], given: Mapping[str, np.ndarray]) -> Diagram:
    """For a network that is tables already, and evidence on none of its utilities."""
    found = {name: int(code) for name, code in given.items() if not np.isnan(code)}
    unknown = [table for table in tables if table.labels and table.name not in found]
    ids = {table.name: place for place, table in enumerate(unknown)}
    chances: list[Potential] = []
    utilities: list[Potential] = []
    for table in tables:
        if table.role is Role.DECISION:
            continue
        names, values = (*table.parents, table.name), table.probabilities
        if table.role is Role.UTILITY:
            names, values = table.parents, values[..., 0]
        if found:
            values = values[(*(found.get(name, slice(None)) for name in names), ...)]
        heads = frozenset([ids[table.name]]) if table.name in ids else None
        potential = Potential(tuple([ids[name] for name in names if name in ids]), values, heads)
        (utilities if table.role is Role.UTILITY else chances).append(potential)
    states = {table.name: np.arange(float(len(table.labels))) for table in unknown}
    arrays = {name: np.array(place) for name, place in ids.items()}
    return Diagram(arrays, states, [len(table.labels) for table in unknown], chances, utilities)


def diagram_of(problem: Problem, inlined: Collection[str] = ()) -> Diagram:
    """Raises `OutOfReach` if the problem is not finite, or a table is too large."""
    question, terms = problem.question, terms_of(problem, inlined)
    if kept := sorted(question.read.intersection(question.given)):
        raise OutOfReach(f"`{kept[0]}` has the posterior's draws")
    if smooth := next((piece for piece in terms.unknown if piece.is_random and not is_discrete(piece)), None):
        raise OutOfReach(f"`{smooth.node.name}` is continuous")
    try:
        tabulated = tabulate(question.plan, terms.unknown, terms=terms.pieces)
    except OutOfReach as reason:
        # A computed node with too many values for a table of its own may be written out in the utilities.
        node = problem.network.nodes.get(reason.node or "")
        if not node or node.role not in (Role.DETERMINISTIC, Role.UTILITY) or node.name in inlined:
            raise
        computed = {name for name, each in problem.network.nodes.items() if each.role is Role.DETERMINISTIC}
        return diagram_of(problem, {*inlined, node.name, *reachable(problem.network.graph, [node.name]) & computed})
    variables = tabulated.variables
    choices = {int(variables.ids[cell.node][cell.codes]) for cell in problem.open_cells}
    chances = [table for table in _potentials(tabulated.blocks) if choices.isdisjoint(table.heads or ())]
    utilities = [Potential((), np.array(terms.constant)), *_potentials(tabulated.values)]
    return Diagram(variables.ids, variables.states, variables.sizes().tolist(), chances, utilities)


def _potentials(blocks: Sequence[Block]) -> Iterator[Potential]:
    for members, tables, child in blocks:
        children = np.broadcast_to(child, len(members)).tolist()
        for row, scope in enumerate(members.tolist()):
            yield potential_of(scope, tables[row % len(tables)], children[row])
