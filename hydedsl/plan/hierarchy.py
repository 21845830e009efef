"""Finds the latent pieces that can be sampled as standard noise, which a location and a scale then carry."""

from hydedsl.evaluate.order import in_order
from hydedsl.evaluate.pieces import Piece
from hydedsl.network.laws import Draw
from hydedsl.plan.planner import Plan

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


def hierarchical(plan: Plan) -> list[Piece]:
    """Those with latent parents, parents first. Chains stay as they are, and so does what a discrete node shapes."""
    found = [piece for piece in plan.latent if isinstance(piece.law, Draw) and piece.law.family in LOCATION_AND_SCALE]
    found = [piece for piece in found if not piece.parents <= plan.settled]
    if not found:
        return []
    blocks = in_order(plan.needed, plan.known)
    chains = {piece.node.name for block in blocks if block.recursive for piece in block.pieces}
    discrete = plan.computed_from(plan.discrete)
    pieces = (piece for block in blocks for piece in block.pieces if piece in found)
    return [piece for piece in pieces if piece.node.name not in chains and piece.parents.isdisjoint(discrete)]
