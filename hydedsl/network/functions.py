"""The table of operators and functions: what each takes, and what it computes in either array library."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import reduce
from typing import Any

import numpy as np

from hydedsl.network.arrays import NUMPY, PYTENSOR, Array, as_float, is_symbolic, namespace, over_entries, shape_of


class Kind(Enum):
    ELEMENTWISE = "entry by entry"
    VECTOR = "a vector to a vector over the same axis"
    MATRIX = "its own rule of shapes"


@dataclass(frozen=True)
class Function:
    """`compute` takes an array namespace and then the arguments. Vector and matrix axes come last."""

    compute: Callable[..., Array]
    arity: int | None = 1  # None: any number.
    kind: Kind = Kind.ELEMENTWISE
    is_condition: bool = False  # It gives 0 or 1.
    settled_by: bool | None = None  # One argument with this truth is the answer, whatever the others are.

    def __call__(self, *arguments: Array) -> Array:
        arguments = tuple(map(as_float, arguments))
        with np.errstate(all="ignore"):
            result = as_float(self.compute(namespace(*arguments), *arguments))
        if self.is_condition and not is_symbolic(result):
            # What is undefined is neither true nor false.
            undefined = reduce(operator.or_, map(np.isnan, arguments))
            if self.settled_by is not None:
                for argument in arguments:
                    undefined = undefined & ~(abs(argument) > 0 if self.settled_by else argument == 0)
            return np.where(undefined, np.nan, result)
        return result


def _named(name: str, arity: int | None = 1, **traits: Any) -> Function:
    return Function(lambda xp, *arguments: getattr(xp, name)(*arguments), arity, **traits)


def _folded(name: str) -> Function:
    return Function(lambda xp, *arguments: reduce(getattr(xp, name), arguments), None)


def _equal(xp: Any, a: Array, b: Array) -> Array:
    return a == b if xp is NUMPY else xp.eq(a, b)


def truth(xp: Any, a: Array) -> Array:
    return a != 0 if xp is NUMPY else xp.neq(a, 0)


def _condition(compute: Callable[..., Array], arity: int | None = 2) -> Function:
    return Function(compute, arity, is_condition=True)


def _connective(join: Callable[[Array, Array], Array], settled_by: bool) -> Function:
    def compute(xp: Any, *parts: Array) -> Array:
        return reduce(join, (truth(xp, part) for part in parts))

    return Function(compute, None, is_condition=True, settled_by=settled_by)


def _softmax(xp: Any, logs: Array) -> Array:
    if xp is not NUMPY:
        return xp.softmax(logs, axis=-1)
    weights = np.exp(logs - over_entries("max", logs)[..., None])
    return weights / over_entries("sum", weights)[..., None]


def _noisy_or(xp: Any, leak: Array, *pairs: Array) -> Array:
    misses = (1 - strength * present for strength, present in zip(pairs[::2], pairs[1::2], strict=True))
    return 1 - reduce(operator.mul, misses, 1 - leak)


def _power(xp: Any, base: Array, exponent: Array) -> Array:
    is_smooth = not is_symbolic(exponent) and (exponent >= 1).all()
    return (base if is_smooth else _level_at_zero(base)) ** exponent


def _level_at_zero(base: Array) -> Array:
    """A root's slope at 0 is infinite, and where the data holds its base there, as a dose of 0 does, that gives NaN."""
    return PYTENSOR.where(PYTENSOR.eq(base, 0), np.float64(0), base) if is_symbolic(base) else base


def _linear_algebra(name: str) -> Function:
    """A matrix that cannot be inverted or factored gives NaN, as `log(-1)` does, and leaves the others be."""

    def compute(xp: Any, matrices: Array) -> Array:
        try:
            return getattr(xp, name)(matrices)
        except np.linalg.LinAlgError:
            if matrices.ndim == 2:
                return np.full_like(matrices, np.nan)
            return np.stack([compute(xp, matrix) for matrix in matrices])

    return Function(compute, kind=Kind.MATRIX)


_ROOT_2 = 2**0.5
ROOT = _named("sqrt")
"""For what is above 0."""

OPERATORS: dict[str, Function] = {
    "+": Function(lambda xp, *terms: reduce(operator.add, terms), None),
    "*": Function(lambda xp, *factors: reduce(operator.mul, factors), None),
    "-": Function(lambda xp, a, b: a - b, 2),
    "/": Function(lambda xp, a, b: a / b, 2),
    "%": Function(lambda xp, a, b: a % b, 2),
    "^": Function(_power, 2),
    "negative": Function(lambda xp, a: -a),
    "==": _condition(_equal),
    "!=": _condition(lambda xp, a, b: ~_equal(xp, a, b)),
    "<": _condition(lambda xp, a, b: a < b),
    "<=": _condition(lambda xp, a, b: a <= b),
    ">": _condition(lambda xp, a, b: a > b),
    ">=": _condition(lambda xp, a, b: a >= b),
    "and": _connective(operator.and_, settled_by=False),
    "or": _connective(operator.or_, settled_by=True),
    "not": _condition(lambda xp, a: ~truth(xp, a), 1),
    # Both arguments are matrices here: the evaluator makes a vector a row or a column first.
    "@": _named("matmul", 2, kind=Kind.MATRIX),
    # `diag` of a matrix.
    "diagonal": Function(lambda xp, a: xp.diagonal(a, axis1=-2, axis2=-1), kind=Kind.MATRIX),
}

_AS_NAMED = ("exp", "log", "log1p", "expm1", "log10", "abs", "sign", "floor", "ceil", "round")

CALLABLE: dict[str, Function] = {
    **{name: _named(name) for name in (*_AS_NAMED, "sin", "cos", "tan", "tanh", "erf", "softplus")},
    "sqrt": Function(lambda xp, a: xp.sqrt(_level_at_zero(a))),
    "min": _folded("minimum"),
    "max": _folded("maximum"),
    "clip": Function(lambda xp, a, lower, upper: xp.minimum(xp.maximum(a, lower), upper), 3),
    "lgamma": _named("gammaln"),
    "logit": Function(lambda xp, p: xp.log(p) - xp.log1p(-p)),
    "invlogit": _named("expit"),
    "probit": Function(lambda xp, p: -_ROOT_2 * xp.erfcinv(2 * p)),
    "invprobit": Function(lambda xp, a: xp.erfc(-a / _ROOT_2) / 2),
    "cloglog": Function(lambda xp, p: xp.log(-xp.log1p(-p))),
    "invcloglog": Function(lambda xp, a: -xp.expm1(-xp.exp(a))),
    "noisy_or": Function(_noisy_or, None),
    "cumsum": Function(lambda xp, a: xp.cumsum(a, axis=-1), kind=Kind.VECTOR),
    "softmax": Function(_softmax, kind=Kind.VECTOR),
    "diag": Function(lambda xp, a: xp.expand_dims(a, -1) * np.eye(shape_of(a)[-1]), kind=Kind.MATRIX),
    "transpose": Function(lambda xp, a: xp.swapaxes(a, -1, -2), kind=Kind.MATRIX),
    "inv": _linear_algebra("inv"),
    "cholesky": _linear_algebra("cholesky"),
}

FUNCTIONS = OPERATORS | CALLABLE


@dataclass(frozen=True)
class Reduction:
    """`compute` takes a namespace, the entries with those left out set to `neutral`, the mask and the axes."""

    neutral: float
    compute: Callable[[Any, Array, Array, tuple[int, ...]], Array]

    def __call__(self, entries: Array, axes: tuple[int, ...], mask: Array | None = None) -> Array:
        """`mask` has the entries' full length along `axes`."""
        xp = namespace(entries, mask)
        with np.errstate(all="ignore"):
            kept = entries if mask is None else xp.where(mask, entries, np.float64(self.neutral))
            return as_float(self.compute(xp, kept, mask, axes))


def _count(entries: Array, mask: Array | None, axes: tuple[int, ...]) -> Array:
    if mask is None:
        return np.float64(np.prod([shape_of(entries)[axis] for axis in axes]))
    return as_float(mask).sum(axis=axes)


def _mean(xp: Any, entries: Array, mask: Array | None, axes: tuple[int, ...]) -> Array:
    return xp.sum(entries, axis=axes) / _count(entries, mask, axes)


def _sd(xp: Any, entries: Array, mask: Array | None, axes: tuple[int, ...]) -> Array:
    squares = (entries - xp.expand_dims(_mean(xp, entries, mask, axes), axes)) ** 2
    return xp.sqrt(REDUCTIONS["sum"](squares, axes, mask) / (_count(entries, mask, axes) - 1))


def _plain(name: str, neutral: float) -> Reduction:
    return Reduction(neutral, lambda xp, entries, mask, axes: getattr(xp, name)(entries, axis=axes))


REDUCTIONS: dict[str, Reduction] = {
    "sum": _plain("sum", 0),
    "prod": _plain("prod", 1),
    "min": _plain("min", np.inf),
    "max": _plain("max", -np.inf),
    "logsumexp": _plain("logsumexp", -np.inf),
    "mean": Reduction(0, _mean),
    "sd": Reduction(0, _sd),
}
