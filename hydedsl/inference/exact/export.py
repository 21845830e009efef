"""A finite network as full tables, for other tools; and how many numbers those take."""

from math import prod
from typing import NamedTuple

import numpy as np

from hydedsl.data import bind
from hydedsl.errors import ModelError
from hydedsl.evaluate.pieces import by_node
from hydedsl.inference.exact.graph import OutOfReach
from hydedsl.inference.exact.tabulation import Tabulated, tabulate
from hydedsl.inference.question import Question, default_targets
from hydedsl.network.decisions import at_random
from hydedsl.network.network import Network, Node, Role
from hydedsl.network.tables import Table, decision_table, tables_of
from hydedsl.results.answer import state_index


class FreeParameters(NamedTuple):
    """Of a full table for each random node, and of one table over them all."""

    network: int
    joint: int


def _tabulated(network: Network, purpose: str, split: bool) -> tuple[Tabulated, list[str]]:
    """Its `values` are those of the utilities that vary. The names are of the other nodes that do."""
    varying, utilities = default_targets(network), [n for n, node in network.nodes.items() if node.role is Role.UTILITY]
    for name, node in network.nodes.items():
        if trouble := _trouble(network, node, name in varying or name in utilities):
            raise ModelError(f"{purpose} needs probability tables, but `{name}` {trouble}", node.span)
    question = Question(network, bind(network, None), list(network.nodes), {})
    pieces = dict(by_node(question.unknown))
    terms = [piece for name in utilities for piece in pieces.pop(name, ())]
    try:
        tabulated = tabulate(question.plan, [piece for own in pieces.values() for piece in own], split, terms)
    except OutOfReach as reason:
        raise ModelError(f"{purpose} needs probability tables, but {reason}") from None
    return tabulated, [name for name in varying if name in pieces]


def _trouble(network: Network, node: Node, needs_table: bool) -> str | None:
    if needs_table or not node.lines:
        if node.axes or not node.finite:
            return "has dimensions" if node.axes else "is not finite"
        if node.role is Role.UTILITY and network.graph.out_degree(node.name):
            return "is a utility that another node reads"
    return None if node.lines else f"is {'an' if node.role is Role.INPUT else 'a'} {node.role.value}"


def full_tables(network: Network) -> list[Table]:
    """Constants are written into the tables that use them."""
    if tables := tables_of(network, with_decisions=True):
        return tables
    tabulated, names = _tabulated(at_random(network), "this format", split=False)
    known, variables, nodes = tabulated.known, tabulated.variables, network.nodes
    named, values, by_name = {int(variables.ids[name]): name for name in names}, iter(tabulated.values), {}
    for members, [chances], _ in tabulated.blocks:
        *parents, name = map(named.__getitem__, members[0])
        labels = tuple(state_index(nodes[name], known.frame, variables.states[name]).tolist())
        if nodes[name].role is Role.DECISION:
            by_name[name] = decision_table(name, labels, tuple(filter(names.__contains__, nodes[name].informed_by)))
        elif (own := tables_of(Network({}, {name: nodes[name]}))) and set(own[0].parents) == set(parents):
            by_name[name] = own[0]  # With the very digits that were written.
        else:
            # A combination of parents that cannot arise may give a value that the node never takes.
            chances = np.where(chances.any(axis=-1, keepdims=True), chances, 1 / len(labels))
            by_name[name] = Table(name, labels, tuple(parents), chances)
    for name in (name for name, node in nodes.items() if node.role is Role.UTILITY):
        members, amounts = (
            next(values)[:2] if np.isnan(known.values[name]) else (np.zeros((1, 0), int), known.values[name][None])
        )
        by_name[name] = Table(name, (), tuple(map(named.__getitem__, members[0])), amounts[0, ..., None], Role.UTILITY)
    return [by_name[name] for name in nodes if name in by_name]


def free_parameters(network: Network) -> FreeParameters:
    tabulated, names = _tabulated(network, "counting parameters", split=True)
    sizes = {name: len(tabulated.variables.states[name]) for name in names}
    random = [name for name in names if network.nodes[name].role is Role.RANDOM]
    rows = {name: prod(sizes.get(parent, 1) for parent in network.graph.predecessors(name)) for name in random}
    return FreeParameters(
        sum(rows[name] * (sizes[name] - 1) for name in random), prod(sizes[name] for name in random) - 1
    )
