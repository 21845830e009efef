"""Takes logarithms before probabilities can round to 0 or 1, so that a density's tails stay finite.

It must come before the gradient is taken. PyTensor's own rewrites do part of this, but take as long as all the rest of
compiling, and do not see through indexing or branches. The same pass applies the rules for matrices in `factors`.
"""

from collections.abc import Callable
from functools import reduce
from operator import add, mul
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort
from pytensor.tensor.variable import TensorConstant

from hydedsl.native.factors import is_lower, known_factor, scaled_product
from hydedsl.native.patterns import parts

type Rule = Callable[[Any], Any]
"""Gives a stable form, or None if it knows of none."""

# They move entries about or pass them on, so a logarithm can as well be taken before.
_VIEWS = {"DimShuffle", "Subtensor", "AdvancedSubtensor", "Alloc", "SpecifyShape", "Reshape", "CheckParameterValue"}
_MOST_COMPARED = 10_000


def stabilised(output: Any) -> Any:
    """Equal parts of the graph are merged on the way, so that rules can tell that they are equal."""
    rebuilt: dict[Any, Any] = {}
    seen: dict[tuple, Any] = {}

    def current(variable: Any) -> Any:
        if isinstance(variable, TensorConstant) and variable not in rebuilt and variable.data.size <= _MOST_COMPARED:
            rebuilt[variable] = seen.setdefault((variable.type, variable.data.tobytes()), variable)
        return rebuilt.get(variable, variable)

    for node in toposort([output]):
        inputs = list(map(current, node.inputs))
        if (key := (node.op, *inputs)) not in seen:
            results = (node if inputs == node.inputs else node.clone_with_new_inputs(inputs, strict=False)).outputs
            if (stable := _rewritten(results[0])) is not None and results[0].dtype == "float64":
                results = [stable.astype("float64")]
            seen[key] = results
        rebuilt.update(zip(node.outputs, seen[key], strict=True))
    return current(output)


def _is(variable: Any, number: float) -> bool:
    while parts(variable)[0] in ("DimShuffle", "Cast"):
        variable = variable.owner.inputs[0]
    return isinstance(variable, Constant) and np.size(variable.data) == 1 and variable.data == number


def _beside_one(function: str, variable: Any) -> Any:
    """x, for 1 + function(x)."""
    name, terms = parts(variable)
    for one, other in (terms, terms[::-1]) if name == "Add" and len(terms) == 2 else ():
        if _is(one, 1) and parts(other)[0] == function:
            return other.owner.inputs[0]
    return None


def _multiple_of(function: str, factor: float, variable: Any) -> Any:
    """x, for factor * function(x), however the factor is written."""
    match parts(variable):
        case "Neg", [inner] if factor == -1:
            pass
        case "TrueDiv", [inner, divisor] if _is(divisor, 1 / factor):
            pass
        case "Mul", [a, b] if _is(a, factor) or _is(b, factor):
            inner = b if _is(a, factor) else a
        case _:
            return None
    return inner.owner.inputs[0] if parts(inner)[0] == function else None


def _rewritten(variable: Any) -> Any:
    match parts(variable):
        case "Log", [x]:
            return _log(x)
        case "Log1p", [x] if parts(x)[0] == "Neg":
            return _log_complement(x.owner.inputs[0])
        case "Log1p", [x] if parts(x)[0] == "Exp":
            return pt.softplus(x.owner.inputs[0])
        case "Pow", [base, exponent] if parts(base)[0] == "TrueDiv" and not _is(exponent, 2):
            # Weibull's (t / scale)^shape at a time of 0, whose slope by the scale would be 0 times infinity.
            return pt.switch(pt.eq(base, 0), np.float64(0), base) ** exponent
        case "Cholesky", [matrix] if is_lower(variable):
            return known_factor(matrix)
        case "Dot", [left, right]:
            return scaled_product(left, right)
        case "Subtensor", [x] if all(entry == slice(None) for entry in variable.owner.op.idx_list):
            return x
        case "LogSumExp", [x]:
            return _log_sum_exp(x, variable.owner.op.axis)
        case "Exp", [x] if parts(x)[0] == "Sub" and _is_greatest(*x.owner.inputs):
            return _exp_relative(*x.owner.inputs)
        case "Log1mexp", [x]:
            return _other_tail(x)
        case "TrueDiv", [top, bottom] if (x := _beside_one("Exp", bottom)) is not None:
            return pt.sigmoid(-x) if _is(top, 1) else pt.sigmoid(x) if parts(top) == ("Exp", [x]) else None
        case "Reciprocal", [bottom] if (x := _beside_one("Exp", bottom)) is not None:
            return pt.sigmoid(-x)
    return None


def _is_greatest(x: Any, top: Any) -> bool:
    while parts(top)[0] in ("DimShuffle", "DisconnectedGrad"):
        top = top.owner.inputs[0]
    return parts(top) == ("Maximum", [x])


def _exp_relative(x: Any, top: Any) -> Any:
    """exp(x - top), which is 0 and not NaN where all of x is -inf."""
    return pt.exp(x - pt.switch(pt.isinf(top), np.float64(0), top))


def _log_sum_exp(x: Any, axes: tuple[int, ...]) -> Any:
    """The shift cancels, so it needs no gradient."""
    top = disconnected_grad(x.max(axes, keepdims=True, initial=-np.inf))
    return (top + _log_of_sum(_exp_relative(x, top).sum(axes, keepdims=True))).squeeze(axes)


def _log_of_sum(total: Any) -> Any:
    """A sum of impossible terms passes on no gradient."""
    return pt.switch(pt.eq(total, 0), -np.inf, pt.log(total))


def _log(variable: Any) -> Any:
    match parts(variable):
        case "Sub", [one, p] if _is(one, 1):
            return _log_complement(p)
        case "Mul", factors:
            logs = [_log_of_positive(factor) for factor in factors]
            others = [factor for factor, log in zip(factors, logs, strict=True) if log is None]
            if stable := [log for log in logs if log is not None]:
                return reduce(add, [*stable, _plain_log(reduce(mul, others))] if others else stable)
        case "TrueDiv", [top, bottom]:
            above, below = _log_of_positive(top), _log_of_positive(bottom)
            if above is not None or below is not None:
                return _either(above, _plain_log(top)) - _either(below, _plain_log(bottom))
        case "Add", [terms] if parts(terms)[0] == "Exp":
            return _log_of_sum(variable)
        case name, _ if name in _VIEWS or name == "Switch":
            return _inside(variable, _log, _plain_log)
    return _log_of_positive(variable)


def _log_of_positive(variable: Any) -> Any:
    """Only for what cannot be negative, so that its logarithm can be split off that of a product."""
    match parts(variable):
        case "Exp", [x]:
            return x
        case "Sigmoid", [x]:
            return -pt.softplus(-x)
        case "Softmax", [x]:
            return pt.special.log_softmax(x, axis=variable.owner.op.axis)
        case "Erfc", [x]:
            # erfcx stays finite where erfc underflows, and the other way round.
            return pt.switch(x > 25, pt.log(pt.erfcx(pt.maximum(x, 25))) - x**2, pt.log(pt.erfc(pt.minimum(x, 25))))
        case "Sqrt", [x]:
            return _either(_log(x), _plain_log(x)) / 2
        case "Add", _ if (x := _beside_one("Exp", variable)) is not None:
            return pt.softplus(x)
        case "Add", _ if (x := _beside_one("Erf", variable)) is not None:
            return _log_of_positive(pt.erfc(-x))
        case name, _ if name in _VIEWS:
            return _inside(variable, _log_of_positive, _plain_log)
    return None


def _log_complement(p: Any) -> Any:
    """log(1 - p)."""
    match parts(p):
        case "Sigmoid", [x]:
            return -pt.softplus(x)
        case "Exp", [x]:
            return pt.log1mexp(x)
        case "Sub", [one, q] if _is(one, 1):
            return _log(q)
    if (x := _multiple_of("Expm1", -1, p)) is not None:
        return x
    if (x := _multiple_of("Erfc", 0.5, p)) is not None:
        return _log_of_positive(pt.erfc(-x)) - np.log(2)
    return _inside(p, _log_complement, lambda p: pt.log1p(-p.astype("float64")))


def _other_tail(log_p: Any) -> Any:
    """log(1 - exp(log_p)), by which PyMC gets a survival function from a CDF that it got the same way."""
    name, inputs = parts(log_p)
    return inputs[0] if name == "Log1mexp" else _inside(log_p, _other_tail, lambda x: pt.log1mexp(x.astype("float64")))


def _inside(variable: Any, rule: Rule, plain: Rule) -> Any:
    """A rule applied beneath an operation that only moves or picks entries."""
    name, inputs = parts(variable)
    if name in _VIEWS and (inner := rule(inputs[0])) is not None:
        return variable.owner.op(inner, *inputs[1:])
    branches = [rule(each) for each in inputs[1:]] if name == "Switch" else []
    if any(stable is not None for stable in branches):
        return pt.switch(inputs[0], *map(_either, branches, map(plain, inputs[1:])))
    return None


def _plain_log(variable: Any) -> Any:
    return pt.log(variable.astype("float64"))


def _either(stable: Any, plain: Any) -> Any:
    return plain if stable is None else stable
