"""Functions, reductions and `observed`."""

from collections.abc import Sequence
from dataclasses import replace

from hydedsl.errors import ModelError, counted, did_you_mean
from hydedsl.language import syntax as s
from hydedsl.language.dimensions import Shape
from hydedsl.language.problems import Problems, each, excerpt
from hydedsl.language.scope import Scope, Value
from hydedsl.language.values import (
    apply,
    as_condition,
    as_number,
    folded,
    number,
    numbers,
    pair_axes,
    shape_words,
    test,
)
from hydedsl.network.distributions import FAMILIES, PROBABILITY
from hydedsl.network.expressions import Reduce, Ref
from hydedsl.network.functions import CALLABLE, REDUCTIONS, Kind
from hydedsl.network.network import Role

LAWS = (*FAMILIES, "Truncated", "Censored", "Ordered", "learn")
FUNCTION_NAMES = frozenset({*CALLABLE, *REDUCTIONS, "observed"})

_ELSEWHERE = {
    "pow": "x^y",
    "power": "x^y",
    "square": "x^2",
    "ln": "log(x)",
    "ilogit": "invlogit(x)",
    "inv_logit": "invlogit(x)",
    "expit": "invlogit(x)",
    "sigmoid": "invlogit(x)",
    "logistic": "invlogit(x)",
    "phi": "invprobit(x)",
    "ifelse": "if c then a else b",
    "where": "if c then a else b",
    "step": "x >= 0",
    "equals": "x == y",
    "inprod": "a @ b",
    "dot": "a @ b",
    "c": "[a, b]",
    "std": "sd(x)",
    "var": "sd(x)^2",
}


def lower_call(call: s.Call, scope: Scope) -> Value:
    name = call.function
    if name not in FUNCTION_NAMES:
        raise _unknown_function(call, scope)
    arguments = []
    for argument in call.arguments:
        if isinstance(argument, s.Keyword):
            raise ModelError(
                f"`{name}` takes its arguments by position", argument.span, f"leave out `{argument.name}=`"
            )
        arguments.append(argument)
    if name == "noisy_or":
        return _noisy_or(call, arguments, scope)
    if name in ("min", "max") and len(arguments) > 1:
        return apply(name, numbers(arguments, scope), scope, call.span)
    arity = (CALLABLE[name].arity if name in CALLABLE else None) or 1
    if len(arguments) != arity:
        hint = f"for several values, write `{name}([a, b])`" if name in REDUCTIONS and arguments else None
        raise ModelError(f"`{name}` takes {counted(arity, 'argument')}, not {len(arguments)}", call.span, hint)
    if name == "observed":
        return _observed(call, arguments[0], scope)
    if name in REDUCTIONS:
        return _reduction(call, arguments[0], scope)
    values = numbers(arguments, scope)
    if CALLABLE[name].kind is Kind.ELEMENTWISE:
        return apply(name, values, scope, call.span)
    function, shape = _array_rule(name, values[0], scope)
    scope.dimensions.check_cells(shape, "this", call.span)
    return apply(function, values, scope, call.span, shape)


def _unknown_function(call: s.Call, scope: Scope) -> ModelError:
    name = call.function
    if name in LAWS:
        hint = f"give it a node of its own, with `~` for a sign: `x ~ {name}(...)`"
        return ModelError(f"`{name}` is a distribution, where a value is needed", call.span, hint)
    if name in scope.symbols.nodes:
        return ModelError(
            f"`{name}` is a node, not a function", call.span, "an index goes in `[ ]`; to multiply, write `*`"
        )
    suggestion = (
        f"write `{_ELSEWHERE[name]}`" if name in _ELSEWHERE else did_you_mean(name, [*sorted(FUNCTION_NAMES), *LAWS])
    )
    return ModelError(f"there is no function `{name}`", call.span, suggestion)


def _array_rule(name: str, value: Value, scope: Scope) -> tuple[str, Shape]:
    """The operation that a function of a vector or matrix stands for, and the shape of its result."""
    shape = value.shape
    side = pair_axes(shape[0], shape[1], scope) if len(shape) == 2 else None
    if CALLABLE[name].kind is Kind.VECTOR:
        if len(shape) == 1:
            return name, shape
        needed = "a vector"
    elif name == "transpose":
        if len(shape) == 2:
            return name, shape[::-1]
        needed = "a matrix"
    elif name == "diag":
        if len(shape) == 1 or side:
            return ("diagonal", (side,)) if side else (name, shape * 2)
        needed = "a vector or a square matrix"
    elif side:
        return name, (side, side)
    else:
        needed = "a square matrix"
    span = value.expr.span
    raise ModelError(f"`{name}` takes {needed}, but {excerpt(span)} is {shape_words(shape)}", span)


def bind(generator: s.Generator, scope: Scope) -> tuple[tuple[str, ...], Scope]:
    """The dimensions of a `for`, and the scope inside it."""
    over = tuple(each(scope.dimensions.find, generator.dimensions))
    if len(set(over)) < len(over):
        raise ModelError(
            "this `for` names a dimension twice", generator.span, "declare a second name, as in `dim j = k`"
        )
    return over, replace(scope, bound=scope.bound | set(over))


def _reduction(call: s.Call, argument: s.Expression, scope: Scope) -> Value:
    name = call.function
    if isinstance(argument, s.Generator):
        over, inner = bind(argument, scope)
        problems = Problems()
        with problems.noting():
            body = number(argument.body, replace(inner, is_guarded=True) if argument.where else inner)
        with problems.noting():
            where = test(argument.where, inner).expr if argument.where else None
        problems.raise_any()
        scope.dimensions.check_cells((*inner.bound, *body.shape), "this", call.span)
        return Value(Reduce(name, over, body.expr, where, span=call.span), body.shape)
    body = number(argument, scope)
    if not body.shape:
        message = f"`{name}` takes a vector, but {excerpt(argument.span)} is a single value"
        hint = f"write `{name}(x)` for all of `x`, or `{name}(x[i] for i)`"
        if isinstance(argument, s.Name) and argument.name in scope.symbols.nodes:
            hint = f"if it has a value in each row, say so with a dimension: `dim i`, and `{argument.name}[i]`"
        raise ModelError(message, argument.span, hint)
    expr = Reduce(name, (), body.expr, span=call.span)
    return folded(expr, (), [body], lambda known: REDUCTIONS[name](known, tuple(range(known.ndim))), scope)


def _observed(call: s.Call, argument: s.Expression, scope: Scope) -> Value:
    value = scope.lower(argument, scope, None)
    if not isinstance(value.expr, Ref) or scope.symbols.nodes[value.expr.node].role not in (Role.RANDOM, Role.INPUT):
        raise ModelError(f"`observed` takes a random node, which {excerpt(argument.span)} is not", argument.span)
    return Value(replace(value.expr, data=True, span=call.span), value.shape, value.labels)


def _noisy_or(call: s.Call, arguments: Sequence[s.Expression], scope: Scope) -> Value:
    if len(arguments) % 2 == 0:
        message = "`noisy_or` takes a leak, and then a probability and a cause for each cause"
        raise ModelError(message, call.span, "write `noisy_or(leak, p1, x1, p2, x2)`")

    def checked(numbered: tuple[int, s.Expression]) -> Value:
        position, argument = numbered
        value = scope.lower(argument, scope, None)
        if position and position % 2 == 0:
            return as_condition(value, scope)
        value = as_number(value, scope)
        if value.known is not None and not PROBABILITY.holds(value.known).all():
            raise ModelError(f"this probability must be {PROBABILITY.words}", argument.span)
        return value

    return apply("noisy_or", each(checked, enumerate(arguments)), scope, call.span)
