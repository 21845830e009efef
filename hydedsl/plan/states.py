"""The states over which a discrete latent node can be summed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from hydedsl.evaluate.pieces import Piece
from hydedsl.network.distributions import FAMILIES
from hydedsl.network.expressions import Apply, Cases, Locate, Ref, Term, references, walk
from hydedsl.network.functions import FUNCTIONS
from hydedsl.network.laws import Choice, Point, base_draw, leaves
from hydedsl.plan.planner import Plan
from hydedsl.plan.ranges import Ranges

WINDOWS = (32, 16, 8)
_FEW, _MANY, _MOST_ENTRIES = 64, 5000, 50_000
_JUMPING = {"%", "floor", "ceil", "round", "sign", "sin", "cos", "tan"}


@dataclass(frozen=True)
class States:
    """`count` whole numbers from `least` on; or, if `moving`, so many around a position that the sampler moves.

    A wide count `may_move` if the density changes gently with it.
    """

    least: int
    count: int
    moving: bool = False
    may_move: bool = False

    def in_window(self, width: int) -> "States":
        return replace(self, count=width, moving=True)


def states_of(plan: Plan, pieces: Sequence[Piece], ranges: Ranges, ceiling: float | None) -> States | None:
    """Of one node's latent pieces. With a `ceiling`, a wide count goes no higher, and gets no window."""
    node = pieces[0].node
    draws = [base_draw(leaf) for piece in pieces for leaf in leaves(piece.law) if not isinstance(leaf, Point)]
    if any(piece.event_axes for piece in pieces) or not all(d and FAMILIES[d.family].discrete for d in draws):
        return None
    if node.labels is not None:
        return States(0, len(plan.frame.labels_of(node.labels)))
    if node.is_condition:
        return States(0, 2)
    least, most = ranges.of_pieces(pieces)
    if not np.isfinite(least := np.ceil(least)) or not all(has_whole_points(plan, piece) for piece in pieces):
        return None
    count = max(1, np.floor(most if ceiling is None or most - least < _FEW else min(most, ceiling)) - least + 1)
    if ceiling is None and count > _FEW and not _makes_jumps(plan, node.name):
        carriers = plan.computed_from([node.name])
        cells = sum(prod(p.cells.shape) for p in (*pieces, *(p for p in plan.observed if p.parents & carriers)))
        states = States(int(least), int(min(count, _MANY)), may_move=True)
        return states if count <= _MANY and count * cells <= _MOST_ENTRIES else states.in_window(WINDOWS[0])
    return States(int(least), int(count)) if np.isfinite(count) else None


def has_whole_points(plan: Plan, piece: Piece) -> bool:
    """Whether its point masses, if any, are known whole numbers or the node's own other cells."""
    points = [leaf.value for leaf in leaves(piece.law) if isinstance(leaf, Point)]
    others = [each for each in points if not (isinstance(each, Ref) and each.node == piece.node.name)]
    return all((plan.known(each, piece.site().scope) % 1 == 0).all() for each in others)


def _makes_jumps(plan: Plan, name: str) -> bool:
    """Whether a node, or something computed from it, is compared, rounded or used as an index."""
    carriers = plan.computed_from([name])
    return any(
        ref.node in carriers
        for piece in (*plan.needed, *plan.observed)
        if piece.parents & carriers
        for term in walk(piece.law)
        for part in _jumps_with(term)
        for ref in references(part)
    )


def _jumps_with(term: Term) -> Sequence[Term]:
    match term:
        case Apply(function, arguments) if FUNCTIONS[function].is_condition or function in _JUMPING:
            return arguments
        case Cases(conditions) | Choice(conditions):
            return conditions
        case Locate(number):
            return [number]
        case Ref(indices=indices):
            return [index for index in indices if index]
    return []
