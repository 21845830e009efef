"""A tracker holds only its latest steps, so a line that asks which step it is at cannot go by its place there."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from hydedsl.network.expressions import (
    Anchor,
    Apply,
    Constant,
    End,
    LabelValue,
    Lag,
    Over,
    Position,
    Recode,
    Reduce,
    Ref,
    Stack,
    Term,
    children,
    walk,
)
from hydedsl.network.network import Network, Node, Role
from hydedsl.network.rewriting import with_children

STEPS_BEFORE = "the steps`s count"
"""The input that says how many came before each step. No name in a model can have a backtick."""


def with_counted_steps(network: Network, start: int, fixed: Collection[Term]) -> Network:
    """`start` is the code of the first step among the declared labels, or 0. `fixed` reductions stay as they are."""
    assert network.time
    time, own = network.time.name, Position(network.time.name)

    def counted(term: Any) -> Any:
        match term:
            case Ref(indices=indices):
                is_kept = (isinstance(index, Position | Lag | Anchor | None) for index in indices)
                return replace(
                    term, indices=tuple(i if k else counted(i) for i, k in zip(indices, is_kept, strict=True))
                )
            case LabelValue(code, labels) | Recode(code, labels) if (code, labels) == (own, time):
                return term
            case Reduce() if term in fixed:
                return term
            case Apply("==" | "!=", (Anchor() as anchor, other) | (other, Anchor() as anchor)) if (
                other == own and not isinstance(anchor.base, End)
            ):
                return replace(term, arguments=(Recode(own, time, (anchor.base,)), Constant(0.0)))
            case Position() if term == own:
                return Apply("+", (Ref(STEPS_BEFORE, (own,)), Constant(float(start))))
            case Anchor(dimension, End.FIRST, offset) if dimension == time:
                return Constant(float(start + offset))
        return with_children(term, counted)

    nodes = {
        name: replace(node, lines=tuple(replace(line, law=counted(line.law)) for line in node.lines))
        for name, node in network.nodes.items()
    }
    if any(isinstance(term, Ref) and term.node == STEPS_BEFORE for node in nodes.values() for term in walk(node)):
        nodes[STEPS_BEFORE] = Node(STEPS_BEFORE, Role.INPUT, (time,))
    return Network(network.dimensions, nodes)


def needs_all_steps(node: Node, time: str, fixed: Collection[Term]) -> bool:
    """Whether it takes their labels, lists a value for each, ranges over them, or asks for the last."""

    def does(term: Term, is_vector: bool) -> bool:
        match term:
            case Reduce() if term in fixed:
                return False
            case Reduce(over=over) if time in over:
                return True
            case Over(dimension) | Anchor(dimension, End.LAST) if dimension == time:
                return True
            case Constant() | Stack() if is_vector and (isinstance(term, Stack) or np.ndim(term.value)):
                return True
        return any(does(child, is_vector) for child in children(term))

    return node.labels == time or any(
        does(line.law, any(node.axes[axis] == time for axis in line.vector_axes)) for line in node.lines
    )
