"""Finds `Flat` nodes that can move without end while no line notices. Each alone would look well determined."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import starmap

import numpy as np

from hydedsl.errors import InferenceError, listing
from hydedsl.evaluate.cells import compact
from hydedsl.inference.variational.beliefs import Belief, Messages
from hydedsl.inference.variational.bound import Bound
from hydedsl.inference.variational.densities import Density
from hydedsl.inference.variational.gaussian import Gaussian, GaussianBelief, sorted_out
from hydedsl.inference.variational.monomials import Beliefs
from hydedsl.inference.variational.products import Product, nodes_in
from hydedsl.inference.variational.statistics import STATES, VALUE
from hydedsl.inference.variational.telling import Telling
from hydedsl.inference.variational.together import Together, added_up
from hydedsl.inference.variational.windows import Window, joined
from hydedsl.network.distributions import FAMILIES
from hydedsl.network.laws import Draw, leaves
from hydedsl.plan import Plan

_THROWN, _STILL_FAR = 1e10, 1e7  # In the sds that a cell has when all the others are known.
_UNNOTICED, _MOST_ROUNDS, _STRETCH = 1e-3, 8, 1.1


def require_proper(bound: Bound, beliefs: Beliefs, rng: np.random.Generator) -> None:
    flat = improper_nodes(bound.structure.plan)
    _require_scales(bound, beliefs, flat)
    _require_sums(bound, beliefs, set(flat), rng)


def _require_scales(bound: Bound, beliefs: Beliefs, flat: Collection[str]) -> None:
    """One side of a product grows as the other shrinks. A prior that is not about 0 may still make a peak."""

    def scaled(name: str, times: float) -> Belief:
        belief = beliefs[name]
        assert isinstance(belief, GaussianBelief)
        return belief.turned(times * np.eye(belief.unknown.layout.width))

    for name, other in ((one, other) for one in flat for other in _can_vanish_beside(bound, one)):
        height = bound({**beliefs, name: scaled(name, _STRETCH), other: scaled(other, 1 / _STRETCH)})
        if not -np.inf < height < bound(beliefs) - _UNNOTICED:
            raise undetermined(bound.structure.plan, (name, other), f"give `{name}` a proper prior")


def _can_vanish_beside(bound: Bound, name: str) -> list[str]:
    """The nodes that multiply it wherever it is read, and have no more cells. There is then no end to the volume."""

    def can_scale(node: str) -> bool:
        unknown = bound.unknowns[node]
        return unknown.family is Gaussian and not (abs(compact(unknown.given)) > 0).any()

    def cells(node: str) -> int:
        layout = bound.unknowns[node].layout
        return round(layout.total(layout.vectors) * layout.width)

    terms = (term for factor in bound.around[name] for term in factor.density.terms if name in nodes_in([term]))
    plain = [{atom.node for atom in term.atoms if atom.stat == VALUE} for term in terms]
    always = set(filter(can_scale, set.intersection(*plain) if plain else ()))
    return [other for other in sorted(always - {name}) if name in always and cells(other) <= cells(name)]


def _require_sums(bound: Bound, beliefs: Beliefs, flat: set[str], rng: np.random.Generator) -> None:
    """Their means are thrown far off and brought back to a peak, which should be the only one."""
    plan, free = bound.structure.plan, added_up(bound, first=flat)
    if not (flat := flat & free) or (len(free) == 1 and bound.unknowns[min(free)].is_cut):
        return
    densities = [each for density in bound.structure.densities for each in _squares(density, free)]
    unknowns = {name: replace(each, has_curves=False, is_recalled=False) for name, each in bound.unknowns.items()}
    squares = Bound(replace(bound.structure, densities=densities, unknowns=unknowns, constants={}))
    at = {name: replace(belief, unknown=squares.unknowns[name]) for name, belief in beliefs.items()}
    for name in sorted(free):
        beliefs[name].lighten()
        at[name] = squares.updated(name, at).moved(np.broadcast_to(0.0, at[name].point.shape))
    peak, sds = squares(at), {name: _lone_sds(squares.told(name, at).of_pairs) for name in sorted(flat)}
    at |= {name: at[name].moved(_THROWN * own * rng.normal(size=at[name].point.shape)) for name, own in sds.items()}
    for _ in range(_MOST_ROUNDS):
        at = Together(squares, free)(at)
        if not (far := [name for name, own in sds.items() if (abs(at[name].point) > _STILL_FAR * own).any()]):
            return
        if squares(at) > peak - _UNNOTICED:
            raise undetermined(plan, far)


def improper_nodes(plan: Plan) -> list[str]:
    laws = ((piece.node.name, law) for piece in plan.latent for law in leaves(piece.law))
    return list(dict.fromkeys(name for name, law in laws if isinstance(law, Draw) and not FAMILIES[law.family].proper))


def undetermined(
    plan: Plan, names: Collection[str], hint: str = "give one a proper prior, or leave it out"
) -> InferenceError:
    nodes = [node for name, node in plan.network.nodes.items() if name in names]
    what = "the cells of " * (len(nodes) == 1) + listing(f"`{node.name}`" for node in nodes)
    message = f"nothing determines {what}: they can make up for each other without end"
    return InferenceError(message, nodes[0].span, hint)


def _squares(density: Density, free: Collection[str]) -> Iterator[Density]:
    """One for each sum in which it reads these nodes, whether a mean or an exponent. All have their peak at 0."""
    weights = [replace(term, atoms=tuple(a for a in term.atoms if a.node not in free)) for term in density.precision]
    if residual := [term for term in density.residual if not nodes_in([term]).isdisjoint(free)]:
        yield Density(density.node, density.axes, [], weights, residual)
    for term in (*density.plain, *density.precision):
        if powers := [atom for atom in term.atoms if atom.node in free and atom.stat.kind == "exp"]:
            is_read = tuple(each._replace(array=abs(each.array) > 0) for each in term.data)
            weight = Product(data=is_read, atoms=tuple(atom for atom in term.atoms if atom.stat == STATES))
            exponent = [Product(atom.stat.order, atoms=(replace(atom, stat=VALUE),)) for atom in powers]
            yield Density(density.node, density.axes + term.own, [], [weight], exponent)


def _lone_sds(told: Telling) -> np.ndarray:
    def sds(window: Window, messages: Messages) -> tuple[Window, np.ndarray]:
        layout = told.unknown.part(window).layout
        bends = layout.diagonal(sorted_out(layout, messages)[1])
        return window, np.where(True if layout.latent is None else layout.latent, (-2 * bends) ** -0.5, 0)

    return joined(told.unknown.whole, starmap(sds, told))
