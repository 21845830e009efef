"""Builds the PyMC model, a block of cells at a time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from hydedsl.errors import InferenceError
from hydedsl.evaluate.cells import compact, with_shape
from hydedsl.evaluate.densities import as_pymc, log_density
from hydedsl.evaluate.expressions import Evaluator
from hydedsl.evaluate.laws import Branch, Distribution, certain_value, combined, harmless_where_idle, resolve
from hydedsl.evaluate.order import Block, in_order
from hydedsl.evaluate.pieces import Piece, by_node, cells_in
from hydedsl.lowering import markov, state_space
from hydedsl.lowering.centring import Level
from hydedsl.lowering.integrals import Integral
from hydedsl.lowering.recursion import run_recursion
from hydedsl.lowering.shortcuts import regression_density, tallied_density
from hydedsl.lowering.sums import Summation
from hydedsl.lowering.variables import Free, Slot, can_stand_alone, own_density, own_variable, stand_in, window_position
from hydedsl.network.arrays import Array, as_float, is_symbolic, shape_of
from hydedsl.network.distributions import FAMILIES, Shape
from hydedsl.network.functions import FUNCTIONS
from hydedsl.network.laws import Draw, Law
from hydedsl.plan import Plan
from hydedsl.plan.hierarchy import Evidence
from hydedsl.plan.markov import MarkovChain
from hydedsl.plan.naming import Names
from hydedsl.plan.passes import Passes
from hydedsl.plan.slabs import has_spike
from hydedsl.plan.state_space import StateSpace
from hydedsl.plan.summing import Sums

_FILTERS: dict[type, Callable[..., Integral]] = {MarkovChain: markov.integral, StateSpace: state_space.integral}


@dataclass(frozen=True)
class Lowered:
    """`values` has each node's array in terms of the model's variables. It is right in the plan's needed cells.

    Nodes that are summed out are drawn back with the inputs in `noise`, each with the method of NumPy's generator that
    fills it. `levels` has the law of each hierarchical piece.
    """

    model: pm.Model
    free: list[Free]
    values: dict[str, Array]
    names: Names
    passes: Passes
    noise: dict[Any, str]
    levels: dict[Piece, Level]


def lower(passes: Passes, evidence: Mapping[Piece, Evidence] | None = None) -> Lowered:
    """Hierarchical pieces with `evidence` are standardised by it, and the others stay centred."""
    return _Lowering(passes, evidence or {}).run()


def lowered_evaluator(plan: Plan) -> Evaluator:
    values = {
        name: _finite_where_idle(array, plan.bearing[name] & (name in plan.settled))
        for name, array in plan.known.values.items()
    }
    return replace(plan.known, values=values, undefined=1.0)


def compute(evaluator: Evaluator, known: Evaluator, block: Block) -> None:
    """Sets the cells of a deterministic block among the evaluator's values."""
    if block.recursive:
        run_recursion(evaluator, known, block)
    else:
        [piece] = block.pieces
        _assign(evaluator, piece, certain_value(resolve(evaluator, piece.site())))


def _assign(evaluator: Evaluator, piece: Piece, value: Array) -> None:
    evaluator.values[piece.node.name] = piece.cells.written(evaluator.values[piece.node.name], value)


class _Lowering:
    def __init__(self, passes: Passes, evidence: Mapping[Piece, Evidence]) -> None:
        self._passes, self._plan, self._evidence, sums = passes, passes.plan, evidence, passes.sums
        self._names, self._evaluator = Names(passes.plan.network), lowered_evaluator(passes.plan)
        self._in_sum = passes.taken
        # What is summed out, or computed from that, has no value until it is drawn back.
        self._computed = [*(sums.coupling.computed if sums else ()), *(p for c in passes.chains for p in c.computed)]
        self._put_off = {*self._computed, *(p for p in passes.plan.latent if p.node.name in passes.summed)}
        self._put_off.update(p for p in passes.plan.needed if p.node.name in passes.filtered)
        self._unknown = frozenset(piece.node.name for piece in self._put_off)
        self._levels: dict[Piece, Level] = {}
        self._declared: set[Piece] = set()
        self._free: list[Free] = []

    def run(self) -> Lowered:
        plan, names = self._plan, self._names
        used = {pair: name for pair, name in names.dimensions.items() if pair[0] in plan.frame.labels}
        # PyMC copies labels one by one, so long dimensions cost nothing until `to_pymc` names them.
        with pm.Model(model=None) as model:
            for (dimension, _), name in used.items():
                model.add_coord(name, length=len(plan.frame.labels[dimension]))
                model.dim_lengths[name] = pt.constant(len(plan.frame.labels[dimension]), dtype="int64")
            blocks = in_order(plan.needed, plan.known)
            self._declare_whole_chains(blocks)
            for block in blocks:
                if pieces := [piece for piece in block.pieces if piece not in self._put_off]:
                    self._add(replace(block, pieces=pieces))
            for piece in plan.needed:
                if piece in self._declared and piece not in self._in_sum:
                    self._add_density(piece, piece.cells.read(self._evaluator.values[piece.node.name]))
            for piece in plan.observed:
                if piece not in self._in_sum:
                    self._observe(piece)
            noise = self._add_integrals()
        return Lowered(model, self._free, dict(self._evaluator.values), names, self._passes, noise, self._levels)

    def _add_integrals(self) -> dict[Any, str]:
        noise: dict[Any, str] = {}
        integrals = [_FILTERS[type(chain)](self._evaluator, chain) for chain in self._passes.chains]
        for integral in integrals + ([self._summed(self._passes.sums)] if self._passes.sums else []):
            pm.Potential(self._names.fresh("sum"), integral.density)
            self._evaluator.values.update(integral.values)
            noise.update(integral.noise)
        for block in in_order(self._computed, self._plan.known):
            compute(self._evaluator, self._plan.known, block)
        return noise

    def _summed(self, sums: Sums) -> Integral:
        latent, positions = by_node(self._plan.latent), {}
        for name in sums.moving:
            piece = replace(latent[name][0], mask=sums.coupling.ids[name] >= 0)
            self._free.append(window_position(self._slot(piece, "window", is_value=False), sums.states[name]))
            positions[name] = with_shape(self._free[-1].value.ravel(), (int(piece.mask.sum()),))
        summation = Summation(self._evaluator, sums, positions)
        totals = [total * as_float(sums.schedule.plates[place].kinds.counts) for place, total in summation.totals()]
        uniforms = pt.tensor("uniforms", shape=(sums.coupling.count,))
        return Integral(pt.concatenate(totals), summation.drawn(uniforms), {uniforms: "random"})

    def _declare_whole_chains(self, blocks: Sequence[Block]) -> None:
        """A latent chain whose lines all have one fixed support is one variable, under the node's own name."""
        chains = {piece.node.name for block in blocks if block.recursive for piece in block.pieces}
        for name, pieces in by_node(self._plan.latent).items():
            supports = {_fixed_support(piece.law) for piece in pieces}
            if (
                name in chains - self._unknown
                and len(supports) == 1
                and None not in supports
                and cells_in(pieces).all()
            ):
                whole = replace(pieces[0], mask=np.broadcast_to(True, pieces[0].mask.shape))
                self._declare(whole, set(), is_value=True)
                self._declared.update(pieces)

    def _add(self, block: Block) -> None:
        random = [piece for piece in block.pieces if piece.is_random and piece not in self._declared]
        if block.recursive:
            # With its random cells free, a chain is one density over all its steps, and needs no loop.
            for piece in random:
                self._declare(piece, {each.node.name for each in block.pieces})
            for inner in in_order([piece for piece in block.pieces if not piece.is_random], self._plan.known):
                compute(self._evaluator, self._plan.known, inner)
        elif not block.pieces[0].is_random:
            compute(self._evaluator, self._plan.known, block)
        elif random and random[0] in self._in_sum:
            self._declare(random[0], set())
        elif random:
            self._add_latent(random[0])

    def _slot(self, piece: Piece, suffix: str, is_value: bool = True) -> Slot:
        node = piece.node
        if is_value and piece.cells.covers(piece.mask.shape):
            return Slot(self._names.nodes[node.name], piece, self._names.dims(node))
        return Slot(self._names.fresh(f"{node.name}_{suffix}"), piece)

    def _add_latent(self, piece: Piece) -> None:
        branches = resolve(self._evaluator, piece.site())
        drawn = [branch.outcome for branch in branches if isinstance(branch.outcome, Distribution)]
        if piece in self._passes.hierarchical:
            self._levels[piece] = level = Level(drawn[0], piece.cells.event)
            if piece in self._evidence:
                free, density = level.declare(self._slot(piece, "noise", is_value=False), self._evidence[piece])
                self._free.append(free)
                _assign(self._evaluator, piece, free.value)
                pm.Potential(self._names.fresh(f"{piece.node.name}_density"), density)
                return
        # Branches on one scale share a variable, so that a change of branch need not change the value.
        is_shared = len(drawn) == len(branches) > 1 and len({_support(each) for each in drawn}) == 1
        if is_shared or not all(map(can_stand_alone, drawn)):
            self._declare(piece, set())
            return
        values = []
        for branch in branches:
            if not isinstance(branch.outcome, Distribution):
                values.append(branch.outcome)
                continue
            is_value = len(branches) == 1 and branch.outcome.family.shape is not Shape.CORRELATION
            free = own_variable(self._slot(piece, "unobserved", is_value), harmless_where_idle(branch))
            self._free.append(replace(free, is_branch=len(branches) > 1))
            values.append(self._free[-1].value)
        _assign(self._evaluator, piece, combined(branches, values))

    def _declare(self, piece: Piece, cycle: set[str], is_value: bool = False) -> None:
        """Gives a piece a stand-in, whose bounds may depend on anything but its cycle and what is summed out."""
        placeholders = {name: pt.tensor(shape=shape_of(self._evaluator.values[name])) for name in cycle | self._unknown}
        branches = resolve(self._evaluator.given(placeholders), piece.site())
        drawn = [branch.outcome for branch in branches if isinstance(branch.outcome, Distribution)]
        counts = [each.parameters["n"] for each in drawn if each.family.shape is Shape.COUNTS]
        message = f"the latent cells of `{piece.node.name}` cannot be sampled as they are written"
        if any(_depends(n, placeholders) for n in counts):
            raise InferenceError(
                message, piece.law.span, "write a Binomial for each count, out of what the others leave"
            )
        if len({each.family.discrete for each in drawn}) > 1 or has_spike(self._plan, piece):
            raise InferenceError(message, piece.law.span, "give each branch a node of its own, and choose with `=`")
        lower, upper = (_outermost(drawn, side, placeholders) for side in (0, 1))
        slot = self._slot(piece, "unobserved", is_value)
        free = stand_in(slot, drawn, lower, upper)
        self._free.append(free)
        self._declared.add(piece)
        _assign(self._evaluator, piece, free.value)
        if not isinstance(free.variable.owner.op, pm.Flat.rv_type | pm.HalfFlat.rv_type):
            pm.Potential(self._names.fresh(f"{slot.name}_offset"), -own_density(free))

    def _add_density(self, piece: Piece, value: Array, branches: list[Branch] | None = None) -> None:
        density = log_density(branches or resolve(self._evaluator, piece.site()), value, piece.cells.event)
        pm.Potential(self._names.fresh(f"{piece.node.name}_density"), density)

    def _observe(self, piece: Piece) -> None:
        if regression := self._passes.regressions.get(piece):
            pm.Potential(
                self._names.fresh(f"{piece.node.name}_density"), regression_density(self._evaluator, regression)
            )
        elif kinds := self._passes.tallies.get(piece):
            pm.Potential(
                self._names.fresh(f"{piece.node.name}_density"), tallied_density(self._evaluator, piece, kinds)
            )
        else:
            self._observe_each(piece)

    def _observe_each(self, piece: Piece) -> None:
        branches = resolve(self._evaluator, piece.site())
        value = piece.cells.read(self._plan.known.values[piece.node.name])
        law = branches[0].outcome
        if np.isnan(value).any():
            self._add_density(piece, piece.cells.read(self._evaluator.values[piece.node.name]), branches)
        elif len(branches) > 1 or not isinstance(law, Distribution) or law.family.shape is Shape.CORRELATION:
            self._add_density(piece, value, branches)
        elif law.family.proper:
            kind, arguments = as_pymc(law, piece.cells.event, value)
            self._slot(piece, "observed").declare(kind, **arguments, observed=_as_observed(law, value))


def _as_observed(distribution: Distribution, value: np.ndarray) -> np.ndarray:
    if distribution.family.shape is Shape.SIMPLEX:
        return value / value.sum(-1, keepdims=True)
    return value.astype(np.int64) if distribution.family.discrete else value


def _finite_where_idle(array: np.ndarray, bearing: np.ndarray) -> np.ndarray:
    """NaN in a cell that nothing needs would still spoil PyTensor's gradient of an untaken branch."""
    entries = compact(array)
    blank = np.isnan(entries)
    return np.broadcast_to(np.where(blank & ~bearing, 1.0, entries), array.shape) if blank.any() else array


def _support(distribution: Distribution) -> Any:
    family = distribution.family
    return family.lower, family.upper, family.discrete, family.shape, distribution.is_truncated


def _fixed_support(law: Law) -> Any:
    family = FAMILIES[law.family] if isinstance(law, Draw) else None
    if not family or family.shape is Shape.COUNTS or isinstance(family.lower, str) or isinstance(family.upper, str):
        return None
    return family.lower, family.upper, family.discrete, family.shape


def _depends(array: Array, placeholders: dict[str, Any]) -> bool:
    return is_symbolic(array) and not set(placeholders.values()).isdisjoint(ancestors([array]))


def _outermost(distributions: Sequence[Distribution], side: int, placeholders: dict[str, Any]) -> Array | None:
    """The lower (0) or upper (1) bound of all the distributions together, or None if there is none to rely on."""
    name, bounds = ("min", "max")[side], []
    for distribution in distributions:
        bound = distribution.bounds()[side]
        if _depends(bound, placeholders):
            fixed = (distribution.family.lower, distribution.family.upper)[side]
            bound = np.array(np.inf if isinstance(fixed, str) else float(fixed))
        if not is_symbolic(bound) and not np.isfinite(bound).all():
            return None
        bounds.append(getattr(bound, name)(axis=-1, keepdims=True) if distribution.ordered and bound.ndim else bound)
    return reduce(FUNCTIONS[name], bounds)
