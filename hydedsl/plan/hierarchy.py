"""Finds the latent pieces that can be sampled as standard noise, which a location and a scale then carry."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hydedsl.evaluate.order import in_order
from hydedsl.evaluate.pieces import Piece, by_node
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
_LONG_CHAIN = 30


@dataclass(frozen=True)
class Evidence:
    """The children's log density is about `slope x - curvature x^2 / 2`. For a vector, `curvature` is a matrix."""

    slope: np.ndarray
    curvature: np.ndarray


def hierarchical(plan: Plan) -> tuple[Plan, list[Piece], list[Piece]]:
    """The pieces with latent parents, parents first: the plain ones, and the *entangled*.

    Those are the cells that a discrete one shapes, which get pieces of their own in the plan that comes with them, and
    long chains of one node. A mass matrix can take care of a short chain.
    """
    if not any(_has_level(plan, piece) for piece in plan.latent):
        return plan, [], []
    plan, shaped = _with_shaped_cells_apart(plan)
    blocks, latent = in_order(plan.needed, plan.known), by_node(plan.latent)
    cycles = [{piece.node.name for piece in block.pieces} for block in blocks if block.recursive]
    chains = set[str]().union(*cycles)
    pieces = [p for block in blocks for p in block.pieces if _has_level(plan, p) and p.node.name not in chains]
    entangled = [piece for piece in pieces if piece in shaped]
    for names in (names for cycle in cycles if len(names := cycle & latent.keys()) == 1):
        own = latent[names.pop()]
        if sum(piece.mask.sum() for piece in own) >= _LONG_CHAIN and shaped.isdisjoint(own):
            entangled += [piece for piece in own if _has_level(plan, piece)]
    scalar = [own for own in by_node(entangled).values() if all(_is_scalar(piece, own[0]) for piece in own)]
    return plan, [piece for piece in pieces if piece not in shaped], [piece for own in scalar for piece in own]


def _is_scalar(piece: Piece, other: Piece) -> bool:
    """And on the same scale as another."""
    is_log = {isinstance(each.law, Draw) and each.law.family == "LogNormal" for each in (piece, other)}
    return not piece.event_axes and len(piece.vector_axes) <= 1 and len(is_log) == 1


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


def transport[T](of: Callable[..., T], location: T, scale: T, slope: T, curvature: T) -> tuple[T, T]:
    """`root` and `pull`, such that `location + scale * (pull + noise) / root` has about standard noise given the data.

    `of` applies a function by its name, to expressions or to arrays.
    """
    root = of("sqrt", of("+", 1, of("*", of("*", scale, scale), curvature)))
    return root, of("/", of("*", scale, of("-", slope, of("*", curvature, location))), root)
