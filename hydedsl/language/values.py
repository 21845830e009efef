"""The steps between numbers and codes, the pairing of shapes, and the folding of constants."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod

import numpy as np

from hydedsl.errors import ModelError, Span
from hydedsl.language import syntax as s
from hydedsl.language.dimensions import Axis, LabelKind, Shape, listed, missing_label
from hydedsl.language.outcomes import outcomes
from hydedsl.language.problems import each, excerpt
from hydedsl.language.scope import Scope, Value
from hydedsl.network.expressions import Anchor, Apply, Constant, Expr, LabelValue, Locate, Recode, Ref
from hydedsl.network.functions import FUNCTIONS
from hydedsl.network.labels import Label, Labels, as_label, label_text
from hydedsl.network.network import Role

LARGEST_FOLDED = 4_000_000
"""The most entries that the checker computes where they were not written out."""


def constant(known: float | np.ndarray, span: Span | None, shape: Shape = (), labels: Labels | None = None) -> Value:
    array = np.asarray(known, dtype=np.float64)
    return Value(Constant(array if array.ndim else float(array), span=span), shape, labels, array)


def label_constant(label: Label, labels: Labels, scope: Scope, span: Span | None, owner: str | None = None) -> Value:
    """The code of a label that is written out."""
    known = scope.dimensions.labels(labels)
    if known is None:
        return Value(Anchor(str(labels), label, span=span), labels=labels)
    code = scope.dimensions.code(known, label)
    if code is None:
        raise missing_label(owner or _set_name(labels), label, known, span)
    return constant(code, span, labels=labels)


def _set_name(labels: Labels) -> str:
    return f"`{labels}`" if isinstance(labels, str) else f"{{{listed(labels)}}}"


def number(syntax: s.Expression, scope: Scope) -> Value:
    return as_number(scope.lower(syntax, scope, None), scope)


def numbers(expressions: Sequence[s.Expression], scope: Scope) -> list[Value]:
    return each(lambda syntax: as_number(scope.lower(syntax, scope, None), scope), expressions)


def as_number(value: Value, scope: Scope) -> Value:
    if value.labels is None:
        return value
    span, labels = value.expr.span, scope.dimensions.labels(value.labels)
    if labels and scope.dimensions.kind(value.labels) is not LabelKind.NUMBERS:
        hint = f'compare it with one, as in {excerpt(span)[:-1]} == "{label_text(labels[0])}"`'
        raise ModelError(f"{excerpt(span)} is a label ({listed(labels)}), not a number", span, hint)
    known = None
    if labels and value.known is not None and not value.shape:
        known = np.asarray(labels[int(value.known)], dtype=np.float64)
    return Value(LabelValue(value.expr, value.labels, span=span), value.shape, known=known)


def as_code(value: Value, labels: Labels, scope: Scope) -> Value:
    expr, span, dimensions = value.expr, value.expr.span, scope.dimensions
    if value.labels is not None:
        if dimensions.same(value.labels, labels):
            return replace(value, labels=labels)
        _check_fits(value, dimensions.labels(value.labels), labels, scope)
        return Value(Recode(expr, value.labels, labels, span=span), value.shape, labels)
    if isinstance(expr, Constant) and not value.shape:
        return label_constant(as_label(float(expr.value)), labels, scope, span)
    if (known := dimensions.labels(labels)) and not any(isinstance(label, int | float) for label in known):
        if isinstance(expr, Ref):
            scope.symbols.read_as_text.add(expr.node)
        hint = f'write a label in quotes, as in "{label_text(known[0])}"'
        raise ModelError(f"{excerpt(span)} is a number, but one of {listed(known)} is needed", span, hint)
    _check_fits(value, outcomes(expr, scope.symbols), labels, scope)
    return Value(Locate(expr, labels, span=span), value.shape, labels)


def _check_fits(value: Value, possible: Sequence[Label] | None, labels: Labels, scope: Scope) -> None:
    """`possible` may hold more than can happen, so one stray label is a mistake only where a node is read directly."""
    known = scope.dimensions.labels(labels)
    if not possible or not known:
        return
    strays = [label for label in map(as_label, possible) if scope.dimensions.code(known, label) is None]
    is_direct = isinstance(value.expr, Ref) and scope.symbols.nodes[value.expr.node].role is Role.RANDOM
    if len(strays) == len(possible) or (strays and is_direct and scope.is_always_reached):
        span = value.expr.span
        message = f"{excerpt(span)} can be {label_text(strays[0])}, which is not a label of {_set_name(labels)}"
        raise ModelError(message, span, f"the labels are {listed(known)}")


def as_condition(value: Value, scope: Scope) -> Value:
    if isinstance(value.expr, Ref):
        scope.symbols.conditions.add(value.expr.node)
    return as_number(value, scope)


def test(syntax: s.Expression, scope: Scope) -> Value:
    """The one condition that picks a branch or an entry."""
    return single(as_condition(scope.lower(syntax, scope, None), scope), scope, "a condition")


def single(value: Value, scope: Scope, purpose: str) -> Value:
    if value.shape:
        raise wrong_shape(value, (), purpose, scope)
    return value


def shape_words(shape: Shape) -> str:
    match shape:
        case ():
            return "a single value"
        case (int(length),):
            return f"a vector of {length}"
        case (str(dimension),):
            return f"a vector over `{dimension}`"
    axes = " by ".join(f"`{axis}`" if isinstance(axis, str) else str(axis) for axis in shape)
    return f"{'a matrix' if len(shape) == 2 else 'an array'} of {axes}"


def wrong_shape(value: Value, wanted: Shape, purpose: str, scope: Scope) -> ModelError:
    span = value.expr.span
    message = f"{excerpt(span)} is {shape_words(value.shape)}, but {purpose} must be {shape_words(wanted)}"
    return ModelError(message, span, _shape_hint(value, wanted, scope))


def _shape_hint(value: Value, wanted: Shape, scope: Scope) -> str | None:
    if len(value.shape) == len(wanted):
        pairs = [(a, b) for a, b in zip(value.shape, wanted, strict=True) if pair_axes(a, b, scope) is None]
        one, other = pairs[0]
        if isinstance(one, str) and isinstance(other, str):
            return f"if they have the same labels, declare `dim {one} = {other}`"
        named = one if isinstance(one, str) else other
        return f"`{named}` has {scope.dimensions.size(named)} labels" if isinstance(named, str) else None
    if isinstance(value.expr, Ref) and len(value.shape) > len(wanted):
        axes = scope.symbols.nodes[value.expr.node].axes
        indices = [*axes[: len(axes) - len(wanted)], *":" * len(wanted)]
        return f"give its indexes, as in `{value.expr.node}[{', '.join(indices)}]`"
    if not wanted and isinstance(value.shape[0], str):
        return (
            f"an index `[{value.shape[0]}]` may be missing; to define a vector, write `[:{value.shape[0]}]` on the left"
        )
    return None if wanted else "to define a vector, mark its axis on the left, as in `w[:k]`"


def pair_axes(one: Axis, other: Axis, scope: Scope) -> Axis | None:
    """The axis that two make when their entries are paired, if they can be."""
    if isinstance(one, str) and isinstance(other, str):
        return one if scope.dimensions.same(one, other) else None
    sizes = {scope.dimensions.size(one), scope.dimensions.size(other)} - {None}
    return None if len(sizes) > 1 else one if isinstance(one, str) else other


def fit(value: Value, shape: Shape, purpose: str, scope: Scope) -> Shape:
    """Checks that a value is a scalar or has this shape, and gives the shape with the dimensions that either names."""
    if not value.shape:
        return shape
    paired = [pair_axes(one, other, scope) for one, other in zip(shape, value.shape, strict=False)]
    if len(value.shape) != len(shape) or None in paired:
        raise wrong_shape(value, shape, purpose, scope)
    return tuple(axis for axis in paired if axis is not None)


def common_shape(values: Sequence[Value], scope: Scope) -> Shape:
    shaped = [value for value in values if value.shape]
    shape = shaped[0].shape if shaped else ()
    for value in shaped[1:]:
        shape = fit(value, shape, f"what is paired with {excerpt(shaped[0].expr.span)}", scope)
    return shape


def entries(value: Value, scope: Scope) -> np.ndarray | None:
    """All the entries of a known value."""
    if value.known is None or value.known.ndim or not value.shape:
        return value.known
    sizes = scope.dimensions.sizes(value.shape)
    return np.broadcast_to(value.known, sizes) if sizes and prod(sizes) <= LARGEST_FOLDED else None


def folded(
    expr: Expr,
    shape: Shape,
    arguments: Sequence[Value],
    compute: Callable[..., np.ndarray],
    scope: Scope,
    labels: Labels | None = None,
) -> Value:
    """The value of `expr`, which becomes a Constant if all its arguments are."""
    if any(argument.known is None for argument in arguments):
        return Value(expr, shape, labels)
    known = [entries(argument, scope) for argument in arguments]
    sizes = scope.dimensions.sizes(shape)
    if sizes is None or prod(sizes) > LARGEST_FOLDED or any(array is None for array in known):
        return Value(expr, shape, labels)
    result = np.asarray(compute(*known), dtype=np.float64)
    if all(isinstance(argument.expr, Constant) for argument in arguments):
        return constant(result, expr.span, shape, labels)
    return Value(expr, shape, labels, result)


def apply(
    function: str, arguments: Sequence[Value], scope: Scope, span: Span | None, shape: Shape | None = None
) -> Value:
    """Without a `shape`, the function works entry by entry."""
    expr = Apply(function, tuple(argument.expr for argument in arguments), span=span)
    return folded(
        expr, common_shape(arguments, scope) if shape is None else shape, arguments, FUNCTIONS[function], scope
    )
