"""Finds the blocks of a plan, and chooses each latent node's belief from how the densities read it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, combinations_with_replacement
from math import prod

import numpy as np

from hydedsl.errors import InferenceError
from hydedsl.evaluate.chances import log_chances
from hydedsl.evaluate.counting import is_counted, spacings
from hydedsl.evaluate.faults import parameter_faults
from hydedsl.evaluate.forward import fill
from hydedsl.evaluate.laws import Distribution, resolve
from hydedsl.evaluate.order import in_order
from hydedsl.evaluate.pieces import Piece, Site, by_node, cells_in
from hydedsl.inference.variational import cellwise
from hydedsl.inference.variational.arranging import arranged
from hydedsl.inference.variational.beliefs import Belief, Unknown
from hydedsl.inference.variational.densities import Density, densities_of
from hydedsl.inference.variational.expansion import Expander
from hydedsl.inference.variational.gaussian import Gaussian
from hydedsl.inference.variational.indexes import at_start
from hydedsl.inference.variational.layouts import Layout
from hydedsl.inference.variational.markov import Markov
from hydedsl.inference.variational.products import Atom, Product, nodes_in
from hydedsl.inference.variational.statistics import LOG, LOG_REST, STATES, VALUE, NotBlocks, Stat
from hydedsl.inference.variational.tensors import Axis, Tensor, axes_of, paired
from hydedsl.network.laws import base_draw, leaves
from hydedsl.plan import Plan

_SHORT_VECTOR, _MOST_WORK = 64, 1e9  # A longer vector's covariances are kept if they take no more work than this.
_WIDEST_BAND, _MOST_LAGS = 400, 53
_MOST_PAIRS, _WORTH_A_KERNEL = 2**26, 2**17

_BY_FAMILY: dict[str, type[Belief]] = {
    "Normal": Gaussian,
    "Flat": Gaussian,
    "HalfNormal": cellwise.Rectified,
    "Gamma": cellwise.Gamma,
    "Exponential": cellwise.Gamma,
    "InverseGamma": cellwise.InverseGamma,
    "Dirichlet": cellwise.Dirichlet,
    "Beta": cellwise.Beta,
    "Bernoulli": cellwise.Categorical,
    "Categorical": cellwise.Categorical,
}
_STATS: dict[type[Belief], set[Stat]] = {
    cellwise.Rectified: {VALUE, Stat("power")},
    cellwise.Gamma: {LOG, Stat("power")},
    cellwise.InverseGamma: {LOG, Stat("power", -1.0)},
    cellwise.Dirichlet: {LOG},
    cellwise.Beta: {LOG, LOG_REST},
    cellwise.Categorical: {STATES, VALUE},
}


@dataclass(frozen=True, eq=False)
class Structure:
    """`constants` are the log densities of the observed cells that read nothing latent."""

    plan: Plan
    unknowns: dict[str, Unknown]
    densities: list[Density]
    constants: dict[str, float]


def structure_of(plan: Plan) -> Structure:
    """Raises `NotBlocks`."""
    for piece in (*plan.latent, *plan.observed, *plan.afterwards):
        piece.forget_cells()
    expander = Expander(plan, plan.computed)
    varying, constants = {piece.node.name for piece in plan.needed}, defaultdict[str, float](float)
    lines: dict[tuple[str, int], list[Piece]] = {}
    for piece in (*plan.latent, *plan.observed):
        if piece in plan.latent or piece.parents & varying:
            lines.setdefault((piece.node.name, id(piece.law)), []).append(piece)
        else:
            constants[piece.node.name] += _constant(plan, piece)
    whole = (replace(own[0], mask=np.broadcast_to(cells_in(own), own[0].mask.shape)) for own in lines.values())
    densities = [density for piece in whole for density in densities_of(expander, piece)]
    uses = defaultdict[str, _Uses](_Uses)
    for density in densities:
        _note(density, uses)
    unknowns = {name: _unknown(expander, own, uses[name]) for name, own in by_node(plan.latent).items()}
    if expander.has_doubts:
        _require_valid(plan)
    return Structure(plan, unknowns, [arranged(each, unknowns) for each in densities], dict(constants))


def _constant(plan: Plan, piece: Piece) -> float:
    site, values = piece.site(), piece.cells.read(plan.known.values[piece.node.name])
    logs = np.broadcast_to(log_chances(site, resolve(plan.known, site), values), site.shape)
    _require_possible(plan, site, logs == -np.inf)
    return float(logs.sum())


def _require_valid(plan: Plan) -> None:
    """A block's rate or spread is a product, so its sign is the same at any values of the continuous cells."""
    values = {
        name: np.where(cells_in(own), 0.5, plan.known.values[name])
        for name, own in by_node(plan.latent).items()
        if name not in plan.discrete
    }
    fill(evaluator := plan.known.given(values), in_order(plan.computed, plan.known))
    for piece in (*plan.latent, *plan.observed):
        for branch in resolve(evaluator, site := piece.site()):
            if not isinstance(law := branch.outcome, Distribution) or law.family.name == "Categorical":
                continue
            for fault in parameter_faults(site, branch, np.isnan):
                message = f"with this data, {plan.frame.cell_name(piece.node, fault.cell)} is undefined: {fault.words}"
                raise InferenceError(message, piece.law.span)
            if law.family.name == "Poisson":
                has_counts = site.cells.read(evaluator.values[piece.node.name]) > 0
                is_taken = True if branch.taken is None else branch.taken > 0
                _require_possible(plan, site, is_taken & has_counts & (law.parameters["mu"] == 0))


def _require_possible(plan: Plan, site: Site, is_impossible: np.ndarray) -> None:
    if is_impossible.any():
        cell = plan.frame.cell_name(site.piece.node, site.cell_at(np.broadcast_to(is_impossible, site.shape))[1])
        raise InferenceError(f"the value of {cell} has no chance, whatever the latent nodes are", site.piece.law.span)


@dataclass
class _Uses:
    """The pairs of a node's atoms that meet in a square, and those that are `multiplied` outright."""

    stats: set[Stat] = field(default_factory=set)
    squared: list[tuple[Atom, Atom]] = field(default_factory=list)
    multiplied: list[tuple[Atom, Atom]] = field(default_factory=list)


def meetings(terms: Sequence[Product]) -> Iterator[tuple[Product, list[tuple[int, int]]]]:
    """The products in the square of a sum that read a node from both sides, and the places of each such two atoms."""
    for one, other in combinations_with_replacement(terms, 2):
        if nodes_in([one]).isdisjoint(nodes_in([other])):
            continue
        require_linear(one)
        both = Product(1 if one is other else 2) * one * other
        places = combinations(range(len(both.atoms)), 2)
        yield both, [(a, b) for a, b in places if both.atoms[a].node == both.atoms[b].node]


def require_linear(term: Product) -> None:
    for one, other in combinations(term.atoms, 2):
        if one.node == other.node:
            raise NotBlocks(f"cells of `{one.node}` multiply each other")


def _note(density: Density, uses: dict[str, _Uses]) -> None:
    if shared := nodes_in(density.precision) & nodes_in(density.residual):
        raise NotBlocks(f"both the mean and the spread of `{density.node}` depend on `{min(shared)}`")
    for term in density.terms:
        for atom in term.atoms:
            uses[atom.node].stats.add(atom.stat)
        require_linear(Product(atoms=tuple(atom for atom in term.atoms if atom.stat != STATES)))
        for one, other in combinations(term.atoms, 2):
            if one.node == other.node:
                uses[one.node].multiplied.append((one, other))
    for both, pairs in meetings(density.residual):
        for one, other in ((both.atoms[a], both.atoms[b]) for a, b in pairs):
            if len(kinds := {one.stat.kind, other.stat.kind} - {"value"}) > 1 or kinds - {"bump", "ramp"}:
                raise NotBlocks(f"the mean of `{density.node}` reads `{one.node}` through two nonlinearities")
            uses[one.node].squared.append((one, other))


def _unknown(expander: Expander, pieces: Sequence[Piece], uses: _Uses) -> Unknown:
    node, plan, family = pieces[0].node, expander.plan, _family(pieces, uses)
    shape, time = pieces[0].mask.shape, plan.network.time
    step = node.axes.index(time.name) if time and time.name in node.axes else None
    latent = None if (mask := cells_in(pieces)).all() else np.broadcast_to(mask, shape)
    inner = _inner_axis(uses.squared, shape, step)
    is_large = inner is not None and prod(shape) * shape[inner] > _WORTH_A_KERNEL
    layout, is_coupled = Layout(shape, inner, latent=latent, is_large=is_large), False
    if family is Gaussian and step is not None:
        reach = max((_lag(one.codes[step], other.codes[step], layout.width) for one, other in uses.squared), default=0)
        layout = replace(layout, time=step, lags=reach) if reach else layout
    if uses.multiplied:
        if step is not None and not uses.squared and all(_are_successive(*pair, step) for pair in uses.multiplied):
            family, layout = Markov, replace(layout, time=step)
        elif any(_may_coincide(*pair) for pair in uses.multiplied):
            raise NotBlocks(f"a line may read one cell of `{node.name}` twice")
        else:
            is_coupled = True
    is_coupled |= not all(_share_a_unit(*pair, layout) for pair in uses.squared)
    size = expander.counts.get(node.name, (pieces[0].event_axes or (0,))[0])
    has_curves = any(stat.kind == "exp" for stat in uses.stats)
    return Unknown(node.name, family, layout, plan.known.values[node.name], size, is_coupled, has_curves)


def _family(pieces: Sequence[Piece], uses: _Uses) -> type[Belief]:
    laws = [(law, base_draw(law)) for piece in pieces for law in leaves(piece.law)]
    names = {"HalfNormal" if law is not draw else draw.family for law, draw in laws if draw}
    if VALUE in uses.stats and "Exponential" in names:
        names = (names - {"Exponential"}) | {"HalfNormal"}
    families, name = {_BY_FAMILY.get(each) for each in names}, pieces[0].node.name
    if len(families) > 1 or not (family := families.pop()):
        raise NotBlocks(f"`{name}` is {' or '.join(sorted(names))}")
    kinds = {stat.kind for stat in uses.stats}
    if family is Gaussian and kinds <= {"value", "exp", "bump", "ramp"}:
        return cellwise.Curved if kinds & {"bump", "ramp"} else Gaussian
    if not uses.stats <= _STATS.get(family, set()):
        raise NotBlocks(f"`{name}` is not conjugate to the lines that read it")
    return family


def _inner_axis(pairs: Sequence[tuple[Atom, Atom]], shape: tuple[int, ...], step: int | None) -> int | None:
    """The shortest along which different cells meet."""
    axes = [a for a in range(len(shape)) if a != step and any(not x.codes[a].equals(y.codes[a]) for x, y in pairs)]
    fitting = [axis for axis in axes if shape[axis] <= _SHORT_VECTOR or prod(shape) * shape[axis] ** 2 <= _MOST_WORK]
    return min(fitting, key=shape.__getitem__, default=None)


def gap(one: Tensor, other: Tensor) -> Tensor:
    """Between two codes."""
    if one.equals(other):
        return Tensor(np.zeros((), np.int64))
    if is_counted(one.array) and is_counted(other.array):
        ours, theirs = (set(zip(each.axes, spacings(each.array), strict=True)) for each in (one, other))
        for axis, _ in ours & theirs:
            one, other = at_start(one, axis), at_start(other, axis)
    if prod(axis.length for axis in axes_of([one, other])) > _MOST_PAIRS:
        raise NotBlocks("a sum pairs too many latent cells with each other")
    return paired(np.subtract, one, other)


def _lag(one: Tensor, other: Tensor, width: int) -> int:
    """The longest between them, or 0 if that is too long to keep."""
    if not set(one.axes) & set(other.axes):
        return 0
    lag = int(abs(gap(one, other).array).max())
    return lag if lag <= _MOST_LAGS and (lag + 1) * width <= _WIDEST_BAND else 0


def _share_a_unit(one: Atom, other: Atom, layout: Layout) -> bool:
    def is_near(axis: int, a: Tensor, b: Tensor) -> bool:
        return axis == layout.inner or a.equals(b) or (axis == layout.time and _lag(a, b, layout.width) > 0)

    return all(map(is_near, range(len(one.codes)), one.codes, other.codes))


def _are_successive(one: Atom, other: Atom, step: int) -> bool:
    gaps = [gap(*codes) for codes in zip(one.codes, other.codes, strict=True)]
    return all(not own.axes and abs(own.array) == (axis == step) for axis, own in enumerate(gaps))


def _may_coincide(one: Atom, other: Atom) -> bool:
    gaps = [gap(*codes) for codes in zip(one.codes, other.codes, strict=True)]
    axes: tuple[Axis, ...] = axes_of(gaps)
    return not np.all(sum(abs(own.along(axes)) for own in gaps))
