"""Writes a node as a function of noise, where its cells cannot be standardised one by one after their parents.

That is so in a chain, and where a cell's law depends on one that is summed out. The change of variables is that of
`lowering/centring`, as lines of the model: a recursion, or a value for each state.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hydedsl.evaluate.pieces import Piece
from hydedsl.network.expressions import Expr
from hydedsl.network.laws import Draw, Point
from hydedsl.network.network import Node
from hydedsl.plan.helpers import helper_node, same_cell, with_helpers
from hydedsl.plan.hierarchy import LOCATION_AND_SCALE, Evidence, transport
from hydedsl.plan.planner import Plan
from hydedsl.plan.terms import applied, with_sigma


def in_noise_form(plan: Plan, evidence: Mapping[Piece, Evidence]) -> Plan:
    """The evidence is over each piece's whole node."""
    helpers: dict[Node, np.ndarray] = {}
    lines: dict[Piece, list[Piece]] = {}
    for piece, found in evidence.items():
        noise, slope, curvature = (helper_node(piece.node, what) for what in ("noise", "slope", "curvature"))
        helpers |= {noise: np.full(piece.mask.shape, np.nan), slope: found.slope, curvature: found.curvature}
        assert isinstance(piece.law, Draw)
        law, value = _rewritten(piece.law, *(same_cell(piece, node) for node in (noise, slope, curvature)))
        lines[piece] = [replace(piece, node=noise, law=law), replace(piece, law=Point(value, span=law.span))]
    needed = [part for piece in plan.needed for part in lines.get(piece, [piece])]
    return replace(with_helpers(plan, helpers), needed=needed)


def _rewritten(law: Draw, noise: Expr, slope: Expr, curvature: Expr) -> tuple[Draw, Expr]:
    """The noise's law, and the cell's value."""
    given = with_sigma(law.parameters)
    where, spread = LOCATION_AND_SCALE[law.family]
    location, scale = given[where], given[spread]
    root, pull = transport(applied, location, scale, slope, curvature)
    value = applied("+", location, applied("*", applied("/", scale, root), applied("+", pull, noise)))
    # The sign keeps a scale below 0 invalid.
    given |= {where: applied("negative", pull), spread: applied("*", root, applied("sign", scale))}
    is_log = law.family == "LogNormal"
    own = replace(law, family="Normal" if is_log else law.family, parameters=tuple(given.items()))
    return own, applied("exp", value) if is_log else value
