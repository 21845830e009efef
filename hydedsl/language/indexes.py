"""Indexes on the right of a line, and the fixed ones on its left."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hydedsl.errors import ModelError, Span, counted
from hydedsl.language import syntax as s
from hydedsl.language.dimensions import Axis, Dimensions, listed, literal_label, missing_label
from hydedsl.language.outcomes import outcomes
from hydedsl.language.problems import already_reported, each, excerpt
from hydedsl.language.scope import Scope, Value
from hydedsl.language.values import apply, as_code, as_number, constant, folded, numbers, pair_axes, shape_words, single
from hydedsl.limits import LABELS
from hydedsl.network import expressions as e
from hydedsl.network.labels import Label, as_label
from hydedsl.network.learnable import open_labels
from hydedsl.network.network import Role

FIXED_INDEXES = "an index on the left is a dimension, `:dimension`, a label, `first`, `last`, or a range `a .. b`"


def lower_index(syntax: s.Index, scope: Scope) -> Value:
    base = syntax.base
    if isinstance(base, s.Name) and base.name in scope.symbols.nodes:
        return reference(base.name, syntax.subscripts, scope, syntax.span)
    if isinstance(base, s.Name) and base.name in scope.dimensions:
        hint = f"to give each cell one of its labels, declare `input {excerpt(syntax.span)[1:]}"
        raise ModelError(f"`{base.name}` is a dimension, so it takes no index", syntax.span, hint)
    value = scope.lower(base, scope, None)
    codes = _codes(excerpt(base.span), value.shape, syntax.subscripts, scope, syntax.span)
    shape = tuple(axis for axis, code in zip(value.shape, codes, strict=True) if code is None)
    if isinstance(value.expr, e.Ref):
        filling = iter(codes)
        indices = tuple(next(filling) if index is None else index for index in value.expr.indices)
        return Value(replace(value.expr, indices=indices, span=syntax.span), shape, value.labels)
    if len(codes) == 2 and codes[0] is None and codes[1] is not None:
        value, codes = apply("transpose", [value], scope, base.span, value.shape[::-1]), codes[::-1]
    leading = tuple(code for code in codes if code is not None)
    if None in codes[: len(leading)]:
        raise ModelError("here `:` can only come after the other indexes", syntax.span, "give the array a name")
    if not leading:
        return value
    pick, cell = e.Pick(value.expr, leading, span=syntax.span), _static_cell(codes, scope.dimensions)
    if cell is None:
        return Value(pick, shape, value.labels)
    return folded(pick, shape, [value], lambda known: known[cell], scope, value.labels)


def reference(name: str, subscripts: Sequence[s.Subscript] | None, scope: Scope, span: Span | None) -> Value:
    node = scope.symbols.nodes[name]
    if node.is_broken:
        raise already_reported()
    codes = [None] * len(node.axes) if subscripts is None else _codes(f"`{name}`", node.axes, subscripts, scope, span)
    shape = tuple(axis for axis, code in zip(node.axes, codes, strict=True) if code is None)
    known = node.known
    if known is not None and known.ndim:
        cell = _static_cell(codes, scope.dimensions)
        known = None if cell is None else np.asarray(known[cell])
    return Value(e.Ref(name, tuple(codes), span=span), shape, node.labels, known)


def _static_cell(codes: Sequence[e.Expr | None], dimensions: Dimensions) -> tuple[int | slice, ...] | None:
    cell: list[int | slice] = []
    for code in codes:
        if code is None:
            cell.append(slice(None))
        elif isinstance(code, e.Constant):
            cell.append(int(code.value))
        elif isinstance(code, e.Anchor) and (position := static_code(code, dimensions)) is not None:
            cell.append(position)
        else:
            return None
    return tuple(cell)


def _codes(
    subject: str, axes: Sequence[Axis], subscripts: Sequence[s.Subscript], scope: Scope, span: Span | None
) -> Sequence[e.Expr | None]:
    if len(subscripts) != len(axes):
        message = (
            f"{subject} is {shape_words(tuple(axes))}, but has {counted(len(subscripts), 'index', 'indexes')} here"
        )
        raise ModelError(message, span, "give an index or `:` for each axis" if axes else "leave out the brackets")
    return each(lambda pair: _code(*pair, subject, scope), zip(subscripts, axes, strict=True))


def _code(subscript: s.Subscript, axis: Axis, subject: str, scope: Scope) -> e.Expr | None:
    span, dimensions = subscript.span, scope.dimensions
    if isinstance(subscript, s.WholeAxis):
        if subscript.dimension:
            raise ModelError(f"{excerpt(span)} belongs on the left", span, "on the right, `:` takes a whole axis")
        return None
    if isinstance(subscript, s.Interval):
        raise ModelError("a range belongs on the left", span, "to use some cells, write `sum(x[k] for k if k <= 3)`")
    if isinstance(axis, int):
        return _code_in_literal(subscript, axis, scope)
    if _is_fixed(subscript):
        return fixed_code(subscript, axis, scope)
    start, steps = _start_and_steps(subscript)
    if steps and isinstance(start, s.Name) and start.name in scope.bound and dimensions.same(start.name, axis):
        return _lag(start.name, steps, scope, span)
    value = scope.lower(subscript, scope, axis if isinstance(subscript, s.If | s.Match) else None)
    single(value, scope, "an index")
    is_open = isinstance(value.expr, e.Ref) and value.labels == open_labels(value.expr.node)
    if isinstance(value.labels, str) and not is_open and not dimensions.same(value.labels, axis):
        message = f"this index of {subject} must be a label of `{axis}`, not of `{value.labels}`"
        hint = f"check the order of the indexes; if the labels are the same, declare `dim {value.labels} = {axis}`"
        raise ModelError(message, span, hint)
    if dimensions.is_time(axis) and not isinstance(value.expr, e.Position) and _shifts_time(value.expr, dimensions):
        raise ModelError(f"{excerpt(span)} is not a lag", span, f"an earlier step is written `{axis} - n`")
    if isinstance(value.expr, e.Constant) and value.labels is None:
        return _checked(e.Anchor(axis, as_label(float(value.expr.value)), span=span), dimensions)
    return as_code(value, axis, scope).expr


def _code_in_literal(subscript: s.Expression, length: int, scope: Scope) -> e.Expr:
    """A literal's entries have the labels 1, 2, ..., or those of any dimension of their number."""
    if isinstance(subscript, s.End):
        return e.Constant(0.0 if subscript.word == "first" else length - 1.0, span=subscript.span)
    value = single(scope.lower(subscript, scope, None), scope, "an index")
    if isinstance(value.labels, str):
        if pair_axes(value.labels, length, scope) is None:
            size = scope.dimensions.size(value.labels)
            raise ModelError(f"`{value.labels}` has {size} labels, but the list has {length}", subscript.span)
        return value.expr
    return as_code(as_number(value, scope), tuple(range(1, length + 1)), scope).expr


def _shifts_time(expr: e.Term, dimensions: Dimensions) -> bool:
    match expr:
        case e.Position(dimension):
            return dimensions.is_time(dimension)
        case e.Apply(_, inner) | e.Cases(_, inner):
            return any(_shifts_time(part, dimensions) for part in inner)
        case e.LabelValue(only) | e.Locate(only):
            return _shifts_time(only, dimensions)
    return False


type _Steps = list[tuple[str, s.Expression]]


def _start_and_steps(syntax: s.Expression) -> tuple[s.Expression, _Steps]:
    """Takes `start ± a ± b` apart."""
    if isinstance(syntax, s.Chain) and syntax.operators[0] in "+-":
        start, steps = _start_and_steps(syntax.operands[0])
        return start, [*steps, *zip(syntax.operators, syntax.operands[1:], strict=True)]
    return syntax, []


def counts_from_an_end(syntax: s.Expression) -> bool:
    return isinstance(_start_and_steps(syntax)[0], s.End)


def _is_fixed(subscript: s.Expression) -> bool:
    start, steps = _start_and_steps(subscript)
    if isinstance(start, s.Number | s.Truth):
        return all(isinstance(step, s.Number) for _, step in steps)
    return isinstance(start, s.End | s.Text)


def _total(steps: _Steps, forward: str, scope: Scope, span: Span | None) -> Value:
    """The sum of the steps, in which those with the `forward` sign count as positive."""
    values = numbers([step for _, step in steps], scope)
    terms = [
        value if sign == forward else apply("negative", [value], scope, value.expr.span)
        for (sign, _), value in zip(steps, values, strict=True)
    ]
    total = terms[0] if len(terms) == 1 else apply("+", terms, scope, span)
    return single(total, scope, "a number of steps")


def fixed_code(syntax: s.Expression, dimension: str, scope: Scope) -> e.Anchor:
    """A label, `first` or `last`, perhaps with a whole number of steps."""
    start, steps = _start_and_steps(syntax)
    base: e.End | Label
    if isinstance(start, s.End):
        base = e.End(start.word)
    elif isinstance(start, s.Number | s.Truth | s.Text):
        base = literal_label(start)
    else:
        value = as_number(scope.lower(start, scope, None), scope)
        if value.known is None or value.shape:
            raise ModelError(f"{excerpt(start.span)} is not a fixed label", start.span, FIXED_INDEXES)
        base = as_label(float(value.known))
    offset = (_total(steps, "+", scope, syntax.span) if steps else constant(0, None)).known
    if offset is None or not float(offset).is_integer():
        raise ModelError(f"the steps from {excerpt(start.span)} must be a whole constant", syntax.span)
    _check_steps(float(offset), syntax.span)
    return _checked(e.Anchor(dimension, base, int(offset), span=syntax.span), scope.dimensions)


def _check_steps(steps: float, span: Span | None) -> None:
    if abs(steps) > LABELS:
        raise ModelError(f"{excerpt(span)} goes further than the limit of {LABELS:,} steps", span)


def static_code(anchor: e.Anchor, dimensions: Dimensions) -> int | None:
    """Where an anchor points, if no data can change that."""
    dimension = dimensions.declared[anchor.dimension]
    if dimension.labels is None or (dimension.per and isinstance(anchor.base, e.End)):
        return None
    if isinstance(anchor.base, e.End):
        return anchor.offset + (0 if anchor.base is e.End.FIRST else len(dimension.labels) - 1)
    code = dimensions.code(dimension.labels, anchor.base)
    if code is None:
        raise missing_label(f"`{anchor.dimension}`", anchor.base, dimension.labels, anchor.span)
    return code + anchor.offset


def _checked(anchor: e.Anchor, dimensions: Dimensions) -> e.Anchor:
    code, labels = static_code(anchor, dimensions), dimensions.labels(anchor.dimension) or ()
    if code is None:
        if isinstance(anchor.base, float) and not np.isfinite(anchor.base):
            raise ModelError(f"{excerpt(anchor.span)} is not a finite number", anchor.span)
        is_outside = (
            anchor.offset < 0 if anchor.base is e.End.FIRST else anchor.base is e.End.LAST and anchor.offset > 0
        )
    else:
        is_outside = not 0 <= code < len(labels)
    if is_outside:
        hint = f"its labels are {listed(labels)}" if labels else None
        raise ModelError(f"{excerpt(anchor.span)} lies outside `{anchor.dimension}`", anchor.span, hint)
    return anchor


def _lag(dimension: str, steps: _Steps, scope: Scope, span: Span | None) -> e.Expr:
    if not scope.dimensions.declared[dimension].is_time:
        time = scope.dimensions.time
        hint = f"the model's time is `{time.name}`" if time else f"declare it with `time {dimension}`"
        raise ModelError(f"only the time allows lags, and `{dimension}` is a plain dimension", span, hint)
    total = _total(steps, "-", scope, span)
    expr = total.expr if total.known is None else e.Constant(float(total.known), span=total.expr.span)
    if not all(_needs_no_data(part, scope) for part in e.walk(expr)):
        raise ModelError("a lag must be a whole constant, or made of dimensions other than the time", span)
    is_constant = isinstance(expr, e.Constant)
    possible = outcomes(expr, scope.symbols) or ((0.5,) if is_constant else ())
    if not all(each.is_integer() for each in possible) and (is_constant or not scope.is_guarded):
        raise ModelError("a lag must be a whole number of steps", span)
    _check_steps(max(possible, default=0), span)
    if possible and (max(possible) < 0 or (min(possible) < 0 and not scope.is_guarded)):
        raise ModelError(
            f"{excerpt(span)} looks ahead in time", span, f"write the later step in terms of `{dimension} - 1`"
        )
    return e.Position(dimension, span=span) if possible == (0,) else e.Lag(dimension, expr, span=span)


def _needs_no_data(part: e.Term, scope: Scope) -> bool:
    if isinstance(part, e.Ref):
        node = scope.symbols.nodes[part.node]
        return node.role is Role.DETERMINISTIC and node.known is not None
    return not (isinstance(part, e.Position) and scope.dimensions.is_time(part.dimension))
