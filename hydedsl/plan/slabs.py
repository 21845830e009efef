"""Gives the branches beside a point mass nodes of their own, so that the choice can be summed out.

A count that a switch turns off then stays where it would be if the switch were on, so its window is ready for either.
"""

from dataclasses import replace

import numpy as np

from hydedsl.evaluate.pieces import Piece
from hydedsl.network.distributions import FAMILIES
from hydedsl.network.expressions import Apply, Constant, Expr, Ref, references
from hydedsl.network.laws import Choice, Draw, Law, Point, base_draw, leaves
from hydedsl.plan.helpers import helper_node, same_cell, with_helpers
from hydedsl.plan.linear import plain_lines
from hydedsl.plan.planner import Plan, is_discrete
from hydedsl.plan.ranges import Ranges
from hydedsl.plan.states import has_whole_points, states_of

# The parameters that make a count 0 when they are.
_SILENCING = {"Poisson": ("mu",), "NegativeBinomial": ("mu",), "Binomial": ("n", "p")}


def has_spike(plan: Plan, piece: Piece) -> bool:
    """Whether a piece has a point mass that its other branches could not give."""
    has_point = piece.is_random and any(isinstance(leaf, Point) for leaf in leaves(piece.law))
    return has_point and not (is_discrete(piece) and (piece.node.labels is not None or has_whole_points(plan, piece)))


def with_slabs_apart(plan: Plan) -> Plan:
    """`b ~ if on then Normal(0, 1) else 0` becomes `slab ~ Normal(0, 1)` and `b = if on then slab else 0`."""
    ranges, slabs = Ranges(plan), list[Piece]()

    def apart(law: Law, piece: Piece) -> Law:
        if isinstance(law, Choice):
            return replace(law, branches=tuple(apart(branch, piece) for branch in law.branches))
        if isinstance(law, Point):
            return law
        node = helper_node(piece.node, f"branch {len(slabs) + 1}")
        slabs.append(replace(piece, node=node, law=law))
        return Point(same_cell(piece, node))

    def split(piece: Piece) -> Piece:
        if not piece.is_random or piece.event_axes or not (is_discrete(piece) or has_spike(plan, piece)):
            return piece
        law = _with_switch_outside(plan, piece.law) if isinstance(piece.law, Draw) else piece.law
        drawn = [leaf for leaf in leaves(law) if not isinstance(leaf, Point)]
        if len(drawn) == len(list(leaves(law))) or not all(_is_valid(plan, ranges, piece, leaf) for leaf in drawn):
            return piece
        is_wide = (states := states_of(plan, [piece], ranges, None)) is not None and states.may_move
        return replace(piece, law=apart(law, piece)) if is_wide or has_spike(plan, piece) else piece

    needed = list(map(split, plan.needed))
    if not slabs:
        return plan
    blanks = {piece.node: np.broadcast_to(np.nan, piece.mask.shape) for piece in slabs}
    return replace(with_helpers(plan, blanks), needed=[*slabs, *needed])


def _with_switch_outside(plan: Plan, law: Draw) -> Law:
    """`Poisson(on * rate)` as `if on then Poisson(rate) else 0`."""
    for name, expr in (pair for pair in law.parameters if pair[0] in _SILENCING.get(law.family, ())):
        product: Expr = plain_lines(plan).get(expr, expr) if isinstance(expr, Ref) else expr
        factors = product.arguments if isinstance(product, Apply) and product.function == "*" else ()
        for place, factor in enumerate(factors):
            if (
                isinstance(factor, Ref)
                and factor.node in plan.discrete
                and plan.network.nodes[factor.node].is_condition
            ):
                rest = Apply("*", factors[:place] + factors[place + 1 :])
                parameters = tuple((key, rest if key == name else value) for key, value in law.parameters)
                return Choice((factor,), (replace(law, parameters=parameters), Point(Constant(0.0))), span=law.span)
    return law


def _is_valid(plan: Plan, ranges: Ranges, piece: Piece, law: Law) -> bool:
    """Whether its parameters are sure to be, also where its branch is not taken. A continuous cell is never just 0."""
    draw = base_draw(law)
    assert draw
    family, scope = FAMILIES[draw.family], piece.site().scope
    counts = plan.computed_from(plan.discrete)
    for name, expr in draw.parameters:
        constraint, (least, most) = family.parameter(name).constraint, ranges.of_expression(expr, scope)
        is_smooth = not plan.is_known(expr) and counts.isdisjoint(ref.node for ref in references(expr))
        ends = np.clip([least, most], -1e300, 1e300) + 1e-300 * (least == 0 < most and is_smooth)
        if constraint.rank or not constraint.holds(ends).all():
            return False
    return not family.relation or all(plan.is_known(expr) for _, expr in draw.parameters)
