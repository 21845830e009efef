"""Networks that are nothing but tables, which is all that other tools' files hold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hydedsl.network.expressions import Constant, Expr, Pick, Ref
from hydedsl.network.labels import Label
from hydedsl.network.laws import Draw, Point
from hydedsl.network.network import Line, Network, Node, Role


@dataclass(frozen=True, eq=False)
class Table:
    """`probabilities` has an axis for each parent, and then one for the node's own labels, along which it sums to 1.

    A utility has no labels, and its values lie along a last axis of length 1. A decision's parents are what it
    knows, and it has no numbers.
    """

    name: str
    labels: tuple[Label, ...]
    parents: tuple[str, ...]
    probabilities: np.ndarray
    role: Role = Role.RANDOM


def decision_table(name: str, labels: tuple[Label, ...], known: tuple[str, ...]) -> Table:
    return Table(name, labels, known, np.zeros(0), Role.DECISION)


def network_of(tables: Sequence[Table]) -> Network:
    """The tables must have been checked: their shapes, their sums, and that they form no cycle."""
    return Network({}, {table.name: _node(table) for table in tables})


def _node(table: Table) -> Node:
    if table.role is Role.DECISION:
        return Node(table.name, table.role, labels=table.labels, finite=True, informed_by=table.parents)
    is_utility = table.role is Role.UTILITY
    numbers = table.probabilities[..., 0] if is_utility else table.probabilities
    rows = Constant(numbers if numbers.ndim else float(numbers))
    picked = Pick(rows, tuple(map(Ref, table.parents))) if table.parents else rows
    line = Line((), Point(picked) if is_utility else Draw("Categorical", (("p", picked),)))
    return Node(table.name, table.role, labels=table.labels or None, lines=(line,), finite=True)


def written_table(picked: Expr, is_vector: bool = True) -> tuple[tuple[str, ...], np.ndarray] | None:
    """The parents and numbers of an expression that only picks a constant's row by nodes without dimensions."""
    rows, codes = (picked.table, picked.codes) if isinstance(picked, Pick) else (picked, ())
    if not isinstance(rows, Constant):
        return None
    numbers = np.asarray(rows.value) if is_vector else np.asarray(rows.value)[..., None]
    parents = tuple(code.node for code in codes if isinstance(code, Ref) and not (code.data or code.indices))
    return (parents, numbers) if len(set(parents)) == len(codes) == numbers.ndim - 1 else None


def tables_of(network: Network, with_decisions: bool = False) -> list[Table] | None:
    """The reverse of `network_of`, if the network is of just that form."""
    tables = []
    for name, node in network.nodes.items():
        match node:
            case Node(axes=(), labels=tuple(), lines=(Line(law=Draw("Categorical", (("p", picked),))),)):
                pass
            case Node(role=Role.UTILITY, axes=(), lines=(Line(law=Point(picked)),)) if with_decisions:
                pass
            case Node(role=Role.DECISION, axes=(), labels=tuple(labels)) if with_decisions:
                tables.append(decision_table(name, labels, node.informed_by))
                continue
            case _:
                return None
        if not (written := written_table(picked, is_vector=node.role is not Role.UTILITY)):
            return None
        tables.append(Table(name, tuple(node.labels or ()), *written, node.role))
    is_read = (network.nodes[parent].role is Role.UTILITY for table in tables for parent in table.parents)
    return None if with_decisions and any(is_read) else tables
