"""Gives the continuous branches beside a point mass nodes of their own, so that the choice can be summed out."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from hydedsl.evaluate.pieces import Piece
from hydedsl.network.expressions import Term, references
from hydedsl.network.laws import Choice, Law, Point, leaves
from hydedsl.network.network import reachable
from hydedsl.plan.helpers import helper_node, same_cell, with_helpers
from hydedsl.plan.planner import Plan, is_discrete


def has_spike(piece: Piece) -> bool:
    """Whether a piece is continuous in some branches and a point mass in others."""
    return piece.is_random and not is_discrete(piece) and any(isinstance(leaf, Point) for leaf in leaves(piece.law))


def with_slabs_apart(plan: Plan) -> Plan:
    """`b ~ if on then Normal(0, 1) else 0` becomes `slab ~ Normal(0, 1)` and `b = if on then slab else 0`."""
    slabs: list[Piece] = []

    def apart(law: Law, piece: Piece) -> Law:
        if isinstance(law, Choice):
            return replace(law, branches=tuple(apart(branch, piece) for branch in law.branches))
        if isinstance(law, Point):
            return law
        node = helper_node(piece.node, f"branch {len(slabs) + 1}")
        slabs.append(replace(piece, node=node, law=law))
        return Point(same_cell(piece, node))

    needed = [replace(p, law=apart(p.law, p)) if has_spike(p) and _is_separable(plan, p) else p for p in plan.needed]
    if not slabs:
        return plan
    blanks = {piece.node: np.broadcast_to(np.nan, piece.mask.shape) for piece in slabs}
    return replace(with_helpers(plan, blanks), needed=[*slabs, *needed])


def _is_separable(plan: Plan, piece: Piece) -> bool:
    """A branch's parameters must be valid where it is not taken, which they are if the choice has no say in them."""
    backwards = plan.network.graph.reverse(copy=False)

    def ancestry(terms: Iterable[Term]) -> set[str]:
        return reachable(backwards, {ref.node for term in terms for ref in references(term)})

    drawn = [leaf for leaf in leaves(piece.law) if not isinstance(leaf, Point)]
    return not piece.event_axes and ancestry(drawn).isdisjoint(ancestry(_conditions(piece.law)))


def _conditions(law: Law) -> list[Term]:
    return (
        [*law.conditions, *(c for branch in law.branches for c in _conditions(branch))]
        if isinstance(law, Choice)
        else []
    )
