"""Finds the latent pieces that can be sampled as standard noise, which a location and a scale then carry."""

from dataclasses import replace

from hydedsl.evaluate.order import in_order
from hydedsl.evaluate.pieces import Piece
from hydedsl.network.laws import Draw
from hydedsl.plan.coupling import Coupling, Entangled, latent_masks
from hydedsl.plan.planner import Plan, is_discrete

LOCATION_AND_SCALE = {
    "Normal": ("mu", "sigma"),
    "LogNormal": ("mu", "sigma"),
    "StudentT": ("mu", "sigma"),
    "Cauchy": ("alpha", "beta"),
    "Laplace": ("mu", "b"),
    "Logistic": ("mu", "s"),
    "Gumbel": ("mu", "beta"),
    "MvNormal": ("mu", "chol"),
}


def hierarchical(plan: Plan) -> tuple[Plan, list[Piece]]:
    """Those with latent parents, parents first. Chains stay as they are, and so do cells that a discrete one shapes.

    The plan that comes with them has such cells in pieces of their own.
    """
    if not any(_has_level(plan, piece) for piece in plan.latent):
        return plan, []
    plan, shaped = _with_shaped_cells_apart(plan)
    blocks = in_order(plan.needed, plan.known)
    chains = {piece.node.name for block in blocks if block.recursive for piece in block.pieces}
    pieces = (piece for block in blocks for piece in block.pieces if _has_level(plan, piece))
    return plan, [piece for piece in pieces if piece.node.name not in chains and piece not in shaped]


def _has_level(plan: Plan, piece: Piece) -> bool:
    return isinstance(piece.law, Draw) and piece.law.family in LOCATION_AND_SCALE and not piece.parents <= plan.settled


def _with_shaped_cells_apart(plan: Plan) -> tuple[Plan, set[Piece]]:
    carriers = plan.computed_from(plan.discrete)
    readers = {piece for piece in plan.needed if piece.parents & carriers and not is_discrete(piece)}
    if not any(_has_level(plan, piece) for piece in readers):
        return plan, readers
    try:
        coupling = Coupling(plan, latent_masks(plan, plan.discrete))
        masks = {piece: coupling.dependent_cells(piece) for piece in readers}
    except Entangled:
        return plan, readers
    halves = {piece: (piece.within(mask), piece.within(~mask)) for piece, mask in masks.items()}
    needed = [part for piece in plan.needed for part in halves.get(piece, [piece]) if part]
    return replace(plan, needed=needed), {shaped for shaped, _ in halves.values() if shaped}
