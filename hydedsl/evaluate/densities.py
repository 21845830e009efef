"""Distributions as PyMC's, and their log densities."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.distributions.transforms import CholeskyCorrTransform
from pymc.logprob.abstract import _logprob
from pymc.logprob.censoring import clip_logprob
from pytensor.graph.basic import Constant

from hydedsl.errors import InferenceError
from hydedsl.evaluate.cells import broadcast
from hydedsl.evaluate.laws import Branch, Distribution, combined, harmless_where_idle
from hydedsl.network.arrays import Array, is_symbolic, namespace
from hydedsl.network.distributions import Family, Shape

_CLOSE = 1e-9


class _UnitRows(CholeskyCorrTransform):
    """PyMC's transform with the entries in plain order: its graph is much smaller, and visibly triangular."""

    def forward(self, factor: Array, *_: Any) -> Array:
        rows, columns = np.tril_indices(self.n, -1)
        return factor[..., rows, columns] / factor[..., rows, rows]

    def backward(self, entries: Array, *_: Any) -> Array:
        below = np.tri(self.n, k=-1, dtype=bool)
        places = np.zeros(below.shape, np.int64)
        places[below] = np.arange(below.sum())
        rows = pt.as_tensor(entries)[..., places + places.T] * below.astype(np.float64) + np.eye(self.n)
        return rows / pt.sqrt((rows * rows).sum(-1, keepdims=True))


class _LKJCorr(pm.LKJCorr):
    rv_op, rv_type = pm.LKJCorr.rv_op, pm.LKJCorr.rv_type  # PyMC does not let them be inherited.

    def __new__(cls, name: str, *, n: int, **arguments: Any) -> Any:
        return super().__new__(cls, name, n=n, default_transform=_UnitRows(n), **arguments)


def constructor(family: Family, parameters: Mapping[str, Array], event: tuple[int, ...]) -> tuple[Any, dict[str, Any]]:
    """PyMC's class for a family, and its arguments. Its LKJCorr is the Cholesky factor of the family's."""
    arguments = {name: pt.as_tensor(value) for name, value in family.standard_form(parameters).items()}
    if family.shape is Shape.CORRELATION:
        if event[0] < 2:
            raise InferenceError("LKJCorr needs a dimension with two labels or more", hint="with one, write `= 1`")
        if any((length or 1) > 1 for length in arguments["eta"].type.shape):
            hint = "give matrices that differ in `eta` a line each"
            raise InferenceError("the LKJCorr matrices of one line must share their `eta`", hint=hint)
        return _LKJCorr, {"n": event[0], "eta": arguments["eta"].flatten()[0]}
    if family.name == "MvNormal":
        arguments = {"mu": arguments.pop("mu"), "cov": _covariance(**arguments)}
    if family.name == "OrderedLogistic":
        return pm.Categorical, {"p": pm.OrderedLogistic.compute_p(**arguments)}
    return getattr(pm, family.name), arguments


def _covariance(cov: Array = None, tau: Array = None, chol: Array = None) -> Array:
    if chol is not None:
        # Given `chol`, PyMC would mark it as triangular, which a latent matrix need not be.
        return chol @ chol.mT
    # Where PyMC sees a plain inverse it uses a density by the precision, which is wrong for several vectors.
    return (cov + cov.mT) / 2 if tau is None else 2 * pt.linalg.inv(tau + tau.mT)


def as_pymc(distribution: Distribution, event: tuple[int, ...], value: Array = None) -> tuple[Any, dict[str, Any]]:
    """PyMC's class and arguments, wrappers included. The bounds of `left=` and `right=` are in the `value`."""
    kind, arguments = constructor(distribution.family, distribution.parameters, event)
    if is_symbolic(scale := distribution.parameters.get("V")):
        # PyMC checks a Wishart's `nu` alone, and would give NaN.
        arguments["nu"] = pt.switch(_is_definite(scale), arguments["nu"], 0)
    if distribution.is_truncated:
        lower, upper = distribution.lower, distribution.upper
        if distribution.family.discrete:
            lower, upper = (b if b is None else to_whole(b) for b, to_whole in ((lower, pt.ceil), (upper, pt.floor)))
        kind, arguments = pm.Truncated, {"dist": kind.dist(**arguments), "lower": lower, "upper": upper}
    if censoring := distribution.censoring:
        bounds = {
            name: bound if flag is None else namespace(flag, value, bound).where(flag > 0, value, _or(bound, none))
            for name, bound, flag, none in (
                ("lower", censoring.lower, censoring.left, -np.inf),
                ("upper", censoring.upper, censoring.right, np.inf),
            )
        }
        kind, arguments = pm.Censored, {"dist": kind.dist(**arguments), **bounds}
    return kind, arguments


def _is_definite(matrices: Array) -> Array:
    return (pt.diagonal(pt.linalg.cholesky(matrices), axis1=-2, axis2=-1) > 0).all(axis=-1)


def _or(bound: Array | None, default: float) -> Array:
    return np.float64(default) if bound is None else bound


@_logprob.register(CensoredRV)
def _censored_density(op: Any, values: Any, base: Any, *bounds: Any, **_: Any) -> Array:
    """`pm.logp` would derive this same density by rewriting the graph, and put fresh draws in place of the parents."""
    lower, upper = (base if isinstance(b, Constant) and np.isinf(b.data).all() else b for b in bounds)
    return clip_logprob(op, values, base, lower, upper)


def log_density(branches: list[Branch], value: Array, event: tuple[int, ...]) -> Array:
    """The log density of each cell's value, or of each vector or matrix where a draw spans `event`."""
    value = pt.as_tensor(value)
    entries = tuple(range(value.ndim - len(event), value.ndim))
    hits = {
        place: (abs(value - branch.outcome) <= _CLOSE * abs(value)).all(axis=entries)
        for place, branch in enumerate(branches)
        if not isinstance(branch.outcome, Distribution)
    }
    terms = []
    for place, branch in enumerate(branches):
        if place in hits:
            terms.append(pt.switch(hits[place], np.float64(0), -np.inf))
            continue
        term = _log_density(harmless_where_idle(branch), value, event)
        if hits and not branch.outcome.family.discrete:
            # Beside a point mass, a continuous branch has no chance of giving exactly that value.
            term = pt.switch(reduce(pt.or_, hits.values()), -np.inf, term)
        terms.append(term)
    return broadcast(combined(branches, terms), value.type.shape[: value.ndim - len(event)])


def _log_density(distribution: Distribution, value: Array, event: tuple[int, ...]) -> Array:
    family = distribution.family
    kind, arguments = as_pymc(distribution, event, value)
    variable = kind.dist(**arguments, shape=value.type.shape)
    if family.shape is Shape.CORRELATION:
        factor = pt.linalg.cholesky(value)
        stretch = pt.log(pt.diagonal(factor, axis1=-2, axis2=-1)) * np.arange(event[0] - 1, -1, -1)
        term = pm.logp(variable, factor, warn_rvs=False) - stretch.sum(-1)
        return pt.switch(_is_definite(value), term, -np.inf)
    if not family.discrete:
        term = pm.logp(variable, value, warn_rvs=False)
    else:
        term = pm.logp(variable, whole := value.astype("int64"), warn_rvs=False)
        term = pt.switch(pt.eq(whole, value).all(axis=-1) if family.rank else pt.eq(whole, value), term, -np.inf)
    if family.shape is Shape.COVARIANCE:
        return pt.switch(_is_definite(value), term, -np.inf)
    if distribution.ordered:
        return pt.switch((value[..., 1:] >= value[..., :-1]).all(axis=-1), term.sum(-1), -np.inf)
    return term
