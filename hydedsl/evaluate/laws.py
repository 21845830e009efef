"""A law with its expressions evaluated, and what is wrong with it or with a value under it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from hydedsl.evaluate.cells import broadcast, pad
from hydedsl.evaluate.expressions import Evaluator, choose, require_lengths
from hydedsl.evaluate.pieces import Site
from hydedsl.network.arrays import Array, as_float, is_symbolic, namespace, shape_of
from hydedsl.network.distributions import FAMILIES, INCREASING, PROBABILITY_SLACK, SIMPLEX, Family, Shape
from hydedsl.network.expressions import Expr
from hydedsl.network.functions import FUNCTIONS
from hydedsl.network.laws import Censored, Choice, Draw, Law, Ordered, Point, Truncated


@dataclass(frozen=True)
class Censoring:
    lower: Array | None
    upper: Array | None
    left: Array | None
    right: Array | None


@dataclass(frozen=True)
class Distribution:
    """Each array has the site's axes, then the ordered axis if there is one, then its parameter's own.

    `lower` and `upper` are where it is truncated.
    """

    family: Family
    parameters: Mapping[str, Array]
    lower: Array | None = None
    upper: Array | None = None
    censoring: Censoring | None = None
    ordered: bool = False

    @property
    def is_truncated(self) -> bool:
        return self.lower is not None or self.upper is not None

    def arrays(self) -> list[Array]:
        """Its parameters, and the bounds that it has."""
        bounds = (self.lower, self.upper, *(vars(self.censoring).values() if self.censoring else ()))
        return [*self.parameters.values(), *(bound for bound in bounds if bound is not None)]

    def bounds(self) -> tuple[Array, Array]:
        """The least and greatest value of an entry."""
        lower, upper = (
            self.parameters[bound] if isinstance(bound, str) else np.array(float(bound))
            for bound in (self.family.lower, self.family.upper)
        )
        return _tighter("max", lower, self.lower), _tighter("min", upper, self.upper)

    def faults(self) -> Iterator[tuple[np.ndarray, str, np.ndarray]]:
        """Where a rule on the parameters fails, NaN included; the rule in words; the values that it judged."""
        name, relation = self.family.name, self.family.relation
        with np.errstate(all="ignore"):
            for key, value in self.parameters.items():
                constraint = self.family.parameter(key).constraint
                yield ~constraint.holds(value), f"`{key}` of {name} must be {constraint.words}", value
            if relation and set(relation.names) <= set(standard := self.family.standard_form(self.parameters)):
                judged = [standard[key] for key in relation.names]
                yield ~relation.holds(*judged), f"in {name}, {relation.words}", _side_by_side(judged)
            if self.is_truncated:
                lower, upper = self.bounds()
                empty = ~(lower <= upper if self.family.discrete else lower < upper)
                yield empty, f"the bounds of the truncated {name} leave no values", _side_by_side([lower, upper])

    def outside(self, value: np.ndarray) -> Iterator[tuple[np.ndarray, str]]:
        """Where a value is certainly not in the support, and what it should be."""
        family = self.family
        lower, upper = (pad(bound, value.ndim) for bound in self.bounds())
        if self.censoring:
            lower, upper = _tighter("max", lower, self.censoring.lower), _tighter("min", upper, self.censoring.upper)
        for passes, bound, edge, words, endless in (
            (np.less, lower, family.lower, ("at least", "above"), -np.inf),
            (np.greater, upper, family.upper, ("at most", "below"), np.inf),
        ):
            if not (bound == endless).all() and (beyond := passes(value, bound)).any():
                nearest = np.broadcast_to(bound, beyond.shape)[beyond][0]
                yield beyond, f"{words[bool(family.is_open and nearest == edge)]} {nearest:g}"
            if family.is_open and not self.censoring:
                yield value == edge, f"{words[1]} {edge}"
        if family.discrete:
            yield value > np.floor(value), "a whole number"
        if self.ordered:
            yield (np.diff(value) <= 0).any(-1), "increasing"
        if family.shape is Shape.SIMPLEX:
            yield abs(value.sum(-1) - 1) > PROBABILITY_SLACK, family.shape.value
        if family.shape is Shape.COUNTS:
            yield abs(value.sum(-1) - self.parameters["n"]) > 0, family.shape.value
        if family.rank == 2:
            yield np.isnan(FUNCTIONS["cholesky"](value)).any((-2, -1)), family.shape.value


def spread_of(given: Mapping[str, Array]) -> Array | None:
    """The sd, or the Cholesky factor of the covariance, among a Gaussian's standard parameters."""
    if "cov" in given or "tau" in given:
        return FUNCTIONS["cholesky"](given["cov"] if "cov" in given else FUNCTIONS["inv"](given["tau"]))
    return given.get("sigma", given.get("chol"))


def _tighter(function: str, bound: Array, other: Array | None) -> Array:
    if other is None:
        return bound
    return other if not is_symbolic(bound) and np.isinf(bound).all() else FUNCTIONS[function](bound, other)


def _side_by_side(arrays: list[np.ndarray]) -> np.ndarray:
    return np.stack(np.broadcast_arrays(*arrays), -1)


@dataclass(frozen=True)
class Branch:
    """A distribution, or a value that is certain; and 1 in the cells that take it, unless all do."""

    outcome: Distribution | Array
    taken: Array | None = None


def resolve(evaluator: Evaluator, site: Site) -> list[Branch]:
    return list(_branches(evaluator, site, site.piece.law, None))


def _branches(evaluator: Evaluator, site: Site, law: Law, taken: Array | None) -> Iterator[Branch]:
    if isinstance(law, Choice):
        for place, branch in enumerate(law.branches):
            holds = as_float(evaluator(law.conditions[place], site.scope)) if place < len(law.conditions) else None
            yield from _branches(evaluator, site, branch, _both(taken, holds))
            if holds is not None:
                taken = _both(taken, FUNCTIONS["not"](holds))
    elif isinstance(law, Point):
        yield Branch(_operand(evaluator, site, law.value, site.cells.event), taken)
    else:
        yield Branch(_distribution(evaluator, site, law, ordered=False), taken)


def _both(a: Array | None, b: Array | None) -> Array | None:
    return b if a is None else a if b is None else FUNCTIONS["and"](a, b)


def _operand(evaluator: Evaluator, site: Site, expr: Expr, own: tuple[int, ...]) -> Array:
    """An expression's value with axes of its `own`. Any before those belong to cells that are drawn one by one."""
    value, ndim = as_float(evaluator(expr, site.scope)), site.scope.ndim
    if value.ndim == ndim:
        return pad(value, ndim + len(own))
    entries = site.entry_axes[len(site.entry_axes) + ndim + len(own) - value.ndim :]
    require_lengths(shape_of(value)[ndim:], (*(site.piece.mask.shape[axis] for axis in entries), *own), expr)
    return evaluator.pick(value, [site.codes[axis] for axis in entries], site.scope) if entries else value


def _distribution(evaluator: Evaluator, site: Site, law: Law, ordered: bool) -> Distribution:
    along = site.cells.event if ordered else ()

    def optional(*exprs: Expr | None) -> list[Array | None]:
        return [None if expr is None else _operand(evaluator, site, expr, along) for expr in exprs]

    match law:
        case Ordered(base):
            return replace(_distribution(evaluator, site, base, ordered=True), ordered=True)
        case Censored(base):
            censoring = Censoring(*optional(law.lower, law.upper, law.left, law.right))
            return replace(_distribution(evaluator, site, base, ordered), censoring=censoring)
        case Truncated(base):
            lower, upper = optional(law.lower, law.upper)
            return replace(_distribution(evaluator, site, base, ordered), lower=lower, upper=upper)
    assert isinstance(law, Draw)
    family, parameters = FAMILIES[law.family], {}
    for name, expr in law.parameters:
        constraint = family.parameter(name).constraint
        own = site.cells.event[:1] * constraint.rank
        if family.shape is Shape.CATEGORY and constraint.rank:
            assert site.piece.node.labels
            own = (len(evaluator.frame.labels_of(site.piece.node.labels)) - (constraint is INCREASING),)
        value = _operand(evaluator, site, expr, (*along, *own))
        value = broadcast(value, (*shape_of(value)[: value.ndim - len(own)], *own))
        parameters[name] = _rescaled(value) if constraint is SIMPLEX and not site.piece.table else value
    return Distribution(family, parameters)


def _rescaled(chances: Array) -> Array:
    """Rounded probabilities made to sum to 1, also where a latent node picks them from a table."""
    total = chances.sum(-1)
    return FUNCTIONS["/"](chances, namespace(total).where(SIMPLEX.holds(chances), total, 1.0)[..., None])


def combined(branches: list[Branch], values: list[Array]) -> Array:
    """In each cell, the value of the branch that it takes."""
    if branches[0].taken is None:
        return values[0]
    pairs = zip(branches, values, strict=True)
    return reduce(lambda rest, pair: choose(pair[0].taken, pair[1], rest), pairs, np.array(np.nan))


def certain_value(branches: list[Branch]) -> Array:
    """The value of a law in which nothing is drawn."""
    return combined(branches, [branch.outcome for branch in branches])


def harmless_where_idle(branch: Branch) -> Distribution:
    """A branch's distribution, with examples in place of invalid parameters in the cells that do not take it.

    PyMC judges a parameter as a whole, so one bad entry that nothing uses would make the density zero.
    """
    distribution, keep = branch.outcome, branch.taken
    family, parameters = distribution.family, distribution.parameters
    if keep is None or not parameters:
        return distribution
    records = [family.parameter(name) for name in parameters]
    if not family.relation and not any(record.constraint.rank for record in records):
        valid = [as_float(record.constraint.holds(parameters[record.name])) for record in records]
        keep = FUNCTIONS["or"](pad(keep, valid[0].ndim), FUNCTIONS["and"](*valid))
    examples = {record.name: record.example_for(shape_of(parameters[record.name])) for record in records}
    xp = namespace(keep, *parameters.values())
    safe = {name: xp.where(pad(keep, value.ndim) > 0, value, examples[name]) for name, value in parameters.items()}
    return replace(distribution, parameters=safe)
