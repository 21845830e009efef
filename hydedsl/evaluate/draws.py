"""Random and typical values of a distribution whose parameters are numbers."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from hydedsl.errors import InferenceError
from hydedsl.evaluate.cells import Shape as Lengths
from hydedsl.evaluate.choosers import category_at
from hydedsl.evaluate.densities import constructor
from hydedsl.evaluate.laws import Distribution
from hydedsl.native.interpret import interpret
from hydedsl.network.distributions import COUNT, FAMILIES, WHOLE, Family, Shape

_REJECTION_ROUNDS = 8
_ORDERED_ROUNDS = 10_000
_DRAWS_FOR_MEDIAN = 9


def draw(distribution: Distribution, shape: Lengths, event: Lengths, rng: np.random.Generator) -> np.ndarray:
    """An independent draw for each cell of `shape`. The parameters must be valid."""
    if distribution.ordered:
        return _draw_ordered(distribution, shape, event, rng)
    row = select(distribution, shape, ...)
    values = _draw_truncated(row, prod(shape), rng) if row.is_truncated else _draw_plain(row, prod(shape), event, rng)
    values = values.reshape((*shape, *event))
    if censoring := distribution.censoring:
        return np.clip(values, censoring.lower, censoring.upper)
    return values


def select(distribution: Distribution, shape: Lengths, chosen: Any) -> Distribution:
    """The distribution of some of the cells of `shape`, laid in a row: those of a mask, or all for `...`."""

    def row(array: np.ndarray | None) -> Any:
        if array is None:
            return None
        own = array.shape[len(shape) :]
        return np.broadcast_to(array, (*shape, *own))[chosen].reshape((-1, *own))

    censoring = distribution.censoring
    return replace(
        distribution,
        parameters={name: row(value) for name, value in distribution.parameters.items()},
        lower=row(distribution.lower),
        upper=row(distribution.upper),
        censoring=censoring and type(censoring)(*map(row, vars(censoring).values())),
    )


@lru_cache(maxsize=256)
def _graph(name: str, parameters: tuple[str, ...], kind: str, shape: Lengths) -> tuple[dict[str, Any], Any]:
    """For parameters that lie in a row: PyMC's draws in this shape, or its function `kind` of a value."""
    family = FAMILIES[name]
    constraints = {key: family.parameter(key).constraint for key in parameters}
    inputs = {key: pt.tensor(shape=(None,) * (1 + constraint.rank)) for key, constraint in constraints.items()}
    typed = {key: inputs[key].astype("int64") if constraints[key] in (COUNT, WHOLE) else inputs[key] for key in inputs}
    maker, arguments = constructor(family, typed, shape[1:])
    if kind == "draw":
        inputs["rng"] = pt.random.rng()
        # The parameters give the size, but for a correlation matrix, which takes only one `eta`.
        return inputs, maker.dist(**arguments, size=shape[:1] or None, rng=inputs["rng"])
    inputs["value"] = pt.dvector()
    return inputs, getattr(pm, kind)(maker.dist(**arguments), inputs["value"])


def _run(family: Family, arguments: Mapping[str, Any], kind: str, shape: Lengths = (), **others: Any) -> np.ndarray:
    inputs, output = _graph(family.name, tuple(arguments), kind, shape)
    try:
        [result] = interpret([output], {inputs[key]: value for key, value in {**arguments, **others}.items()})
    except ValueError as refusal:
        raise InferenceError(f"the parameters of {family.name} are too extreme to draw from: {refusal}") from None
    return np.asarray(result, np.float64)


def _draw_plain(row: Distribution, count: int, event: Lengths, rng: np.random.Generator) -> np.ndarray:
    family, parameters = row.family, row.parameters
    if family.name == "Categorical":
        # PyTensor's own way calls Python for each draw.
        return category_at(family.standard_form(parameters)["p"], rng.spawn(1)[0].uniform(size=count))
    if family.shape is not Shape.CORRELATION:
        return _run(family, parameters, "draw", rng=rng.spawn(1)[0])
    factors = np.empty((count, *event))
    for eta in np.unique(parameters["eta"]):
        same = parameters["eta"] == eta
        factors[same] = _run(family, {"eta": eta[None]}, "draw", (int(same.sum()), *event), rng=rng.spawn(1)[0])
    return factors @ factors.mT


def _draw_truncated(row: Distribution, count: int, rng: np.random.Generator) -> np.ndarray:
    """By rejection, which is quick where the bounds hold most of the mass, and by inversion for the rest."""
    values, pending = np.empty(count), np.arange(count)
    for _ in range(_REJECTION_ROUNDS):
        rest = select(row, (count,), pending)
        lower, upper = rest.bounds()
        values[pending] = tried = _draw_plain(rest, len(pending), (), rng)
        if not len(pending := pending[(tried < lower) | (tried > upper)]):
            return values
    values[pending] = _invert(select(row, (count,), pending), rng.uniform(size=len(pending)))
    return values


def _invert(row: Distribution, shares: np.ndarray) -> np.ndarray:
    """The value below which each share of the truncated mass lies, worked out from the nearer tail."""
    lower, upper = (np.broadcast_to(bound, shares.shape).clip(-1e300, 1e300) for bound in row.bounds())
    on_grid: Callable[[np.ndarray], np.ndarray] = np.floor if row.family.discrete else np.asarray
    if row.family.discrete:
        lower, upper = np.ceil(lower) - 1, upper.clip(max=2.0**53)

    def tail(kind: str, value: np.ndarray) -> np.ndarray:
        return _run(row.family, row.parameters, kind, value=on_grid(value))

    from_above = tail("logcdf", lower) > np.log(0.5)

    def log_mass(value: np.ndarray) -> np.ndarray:
        return np.where(from_above, tail("logccdf", value), tail("logcdf", value))

    target = np.logaddexp(np.log1p(-shares) + log_mass(lower), np.log(shares) + log_mass(upper))
    # Doubles are in the order of their bits, so 64 halvings find the very number, at any scale.
    low, high = _flip_negatives(lower.view(np.int64)), _flip_negatives(upper.view(np.int64))
    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        mass = log_mass(_flip_negatives(middle).view(np.float64))
        reached = np.where(from_above, mass <= target, mass >= target)
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return np.where(np.isfinite(target), on_grid(_flip_negatives(high).view(np.float64)), np.nan)


def _flip_negatives(bits: np.ndarray) -> np.ndarray:
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)


def _draw_ordered(distribution: Distribution, shape: Lengths, event: Lengths, rng: np.random.Generator) -> np.ndarray:
    loose = replace(select(distribution, shape, ...), ordered=False)
    arrays = [array for array in (*loose.parameters.values(), loose.lower, loose.upper) if array is not None]
    exchangeable = all((array == array[:, :1]).all() for array in arrays)
    values, pending = np.empty((prod(shape), *event)), np.arange(prod(shape))
    for _ in range(_ORDERED_ROUNDS):
        tried = draw(select(loose, (len(values),), pending), (len(pending), *event), (), rng)
        values[pending] = tried = np.sort(tried) if exchangeable else tried
        if not len(pending := pending[(np.diff(tried) < 0).any(-1)]):
            return values.reshape((*shape, *event))
    message = f"draws of this {distribution.family.name} are almost never in increasing order"
    raise InferenceError(message, hint="give the components parameters that agree with their order")


def typical(distribution: Distribution, shape: Lengths, event: Lengths, rng: np.random.Generator) -> np.ndarray:
    """A value well inside the support, on the distribution's own scale."""
    family = distribution.family
    if family.shape is Shape.CORRELATION:
        return np.broadcast_to(np.eye(event[0]), (*shape, *event))
    with np.errstate(all="ignore"):
        centre = np.asarray(family.centre(**family.standard_form(distribution.parameters)), np.float64)
    centre = np.broadcast_to(centre, (*shape, *event))
    if distribution.ordered and not family.proper:
        return centre + np.arange(event[0])
    lower, upper = distribution.bounds()
    excluded = distribution.is_truncated and not ((lower < centre) & (centre < upper)).all()
    if excluded or (distribution.ordered and not (np.diff(centre) > 0).all()):
        return np.median([draw(distribution, shape, event, rng) for _ in range(_DRAWS_FOR_MEDIAN)], axis=0)
    return centre
