"""Arithmetic, logic, comparisons and matrix products."""

import datetime
from collections.abc import Sequence

from hydedsl.errors import ModelError, Span
from hydedsl.language import syntax as s
from hydedsl.language.dimensions import LabelKind, listed
from hydedsl.language.indexes import counts_from_an_end, fixed_code
from hydedsl.language.problems import each, excerpt
from hydedsl.language.scope import Scope, Value
from hydedsl.language.values import (
    apply,
    as_condition,
    as_number,
    constant,
    label_constant,
    number,
    numbers,
    pair_axes,
    shape_words,
)
from hydedsl.network.expressions import Constant, LabelValue, Recode, Ref
from hydedsl.network.labels import Label, as_label, day_number
from hydedsl.network.network import Role


def lower_unary(syntax: s.Unary, scope: Scope) -> Value:
    if syntax.operator == "not":
        return apply("not", [as_condition(scope.lower(syntax.operand, scope, None), scope)], scope, syntax.span)
    operand = number(syntax.operand, scope)
    return operand if syntax.operator == "+" else apply("negative", [operand], scope, syntax.span)


def lower_chain(chain: s.Chain, scope: Scope) -> Value:
    match chain.operators[0]:
        case "and" | "or" as word:
            parts = each(lambda part: as_condition(scope.lower(part, scope, None), scope), chain.operands)
            return apply(word, parts, scope, chain.span)
        case "+" | "-":
            return _signed_sum(["+", *chain.operators], numbers(chain.operands, scope), scope, chain.span)
        case "*" | "/" | "%" | "@":
            return _product(chain, numbers(chain.operands, scope), scope)
        case "^":
            return apply("^", numbers(chain.operands, scope), scope, chain.span)
    if len(chain.operators) > 1:
        raise ModelError("comparisons do not chain", chain.span, "write `a < b and b < c`")
    return _comparison(chain, scope)


def _signed_sum(signs: Sequence[str], terms: Sequence[Value], scope: Scope, span: Span | None) -> Value:
    if list(signs) == ["+", "-"]:
        return apply("-", terms, scope, span)
    pairs = zip(signs, terms, strict=True)
    signed = [term if sign == "+" else apply("negative", [term], scope, term.expr.span) for sign, term in pairs]
    return apply("+", signed, scope, span)


def _product(chain: s.Chain, operands: Sequence[Value], scope: Scope) -> Value:
    def multiplied(factors: list[Value]) -> Value:
        return factors[0] if len(factors) == 1 else apply("*", factors, scope, _up_to(factors[-1], chain))

    factors = [operands[0]]
    has_many_divisions = chain.has_many_divisions
    for operator, operand in zip(chain.operators, operands[1:], strict=True):
        if operator == "*":
            factors.append(operand)
        elif operator == "/" and has_many_divisions:
            factors.append(apply("/", [constant(1, operand.expr.span), operand], scope, operand.expr.span))
        elif operator == "@":
            factors = [_matrix_product(multiplied(factors), operand, scope, _up_to(operand, chain))]
        else:
            factors = [apply(operator, [multiplied(factors), operand], scope, _up_to(operand, chain))]
    return multiplied(factors)


def _up_to(operand: Value, chain: s.Chain) -> Span | None:
    whole, last = chain.span, operand.expr.span
    return Span(whole.source, whole.start, last.end) if whole and last and last != chain.operands[-1].span else whole


def _matrix_product(left: Value, right: Value, scope: Scope, span: Span | None) -> Value:
    for side in (left, right):
        if len(side.shape) not in (1, 2):
            message = f"`@` multiplies vectors and matrices, but {excerpt(side.expr.span)} is {shape_words(side.shape)}"
            raise ModelError(message, side.expr.span, None if side.shape else "write `*`")
    if pair_axes(left.shape[-1], right.shape[0], scope) is None:
        message = f"`@` cannot multiply {shape_words(left.shape)} by {shape_words(right.shape)}"
        raise ModelError(message, span, "the last axis on its left must be the first on its right")
    shape = (*left.shape[:-1], *right.shape[1:])
    scope.dimensions.check_cells(shape, "this product", span)
    return apply("@", [left, right], scope, span, shape)


def _comparison(chain: s.Chain, scope: Scope) -> Value:
    [operator] = chain.operators
    is_equality = operator in ("==", "!=")
    left, right = chain.operands
    if _needs_context(right):
        sides = _against_literal(scope.lower(left, scope, None), right, is_equality, scope)
    elif _needs_context(left):
        sides = _against_literal(scope.lower(right, scope, None), left, is_equality, scope)[::-1]
    else:
        one, other = each(lambda side: scope.lower(side, scope, None), chain.operands)
        if isinstance(right, s.Truth) and one.labels is None:
            one = as_condition(one, scope)
        sides = _for_equality(one, other, scope, chain.span) if is_equality else _for_order(one, other, scope)
    return apply(operator, sides, scope, chain.span)


def _needs_context(syntax: s.Expression) -> bool:
    return counts_from_an_end(syntax) or (isinstance(syntax, s.Text) and not _is_number(as_label(syntax.text)))


def _is_number(label: Label) -> bool:
    return isinstance(label, int | float)


def _against_literal(value: Value, literal: s.Expression, is_equality: bool, scope: Scope) -> list[Value]:
    """The sides of a comparison with a quoted label, or with `first` or `last`."""
    span = value.expr.span
    if not isinstance(literal, s.Text):
        if not isinstance(value.labels, str):
            message = f"{excerpt(span)} is not a label of a dimension, so it has no {excerpt(literal.span)}"
            raise ModelError(message, literal.span)
        return [value, Value(fixed_code(literal, value.labels, scope))]
    if value.labels is None:
        raise not_labelled(value, literal.span, scope)
    label = as_label(literal.text)
    if is_equality:
        return [value, label_constant(label, value.labels, scope, literal.span, excerpt(span))]
    if not isinstance(label, datetime.datetime):
        raise ModelError(
            f"only numbers and dates have an order, not {excerpt(literal.span)}", literal.span, _USE_EQUALS
        )
    return [_as_days(value, scope), constant(day_number(label), literal.span)]


_USE_EQUALS = "compare labels with `==` or `!=`"


def not_labelled(value: Value, literal: Span | None, scope: Scope) -> ModelError:
    """For text that is compared with a number, or matched against one."""
    subject, hint = excerpt(value.expr.span), None
    if isinstance(value.expr, Ref):
        node = scope.symbols.nodes[value.expr.node]
        scope.symbols.read_as_text.add(value.expr.node)
        if node.role is Role.INPUT or node.is_learned:
            hint = f"say which labels `{value.expr.node}` holds, with `in {{...}}` in its own statement"
        elif node.outcomes == (0, 1):
            hint = "it is 0 or 1, which `false` and `true` also stand for"
    return ModelError(f"{subject} is a number, so it cannot be {excerpt(literal)}", literal, hint)


def _for_equality(one: Value, other: Value, scope: Scope, span: Span | None) -> list[Value]:
    if one.labels is None:
        return [one, other] if other.labels is None else _for_equality(other, one, scope, span)[::-1]
    labels = scope.dimensions.labels(one.labels)
    if other.labels is None:
        if labels and isinstance(other.expr, Constant) and not other.shape:
            label = as_label(float(other.expr.value))
            return [one, label_constant(label, one.labels, scope, other.expr.span, excerpt(one.expr.span))]
        return [as_number(one, scope), other]
    if scope.dimensions.same(one.labels, other.labels):
        return [one, other]
    others = scope.dimensions.labels(other.labels)
    if labels and others and set(labels).isdisjoint(others):
        message = f"{excerpt(one.expr.span)} and {excerpt(other.expr.span)} have no label in common"
        raise ModelError(message, span, f"one is among {listed(labels)}, and the other among {listed(others)}")
    return [one, Value(Recode(other.expr, other.labels, one.labels, span=other.expr.span), other.shape)]


def _for_order(one: Value, other: Value, scope: Scope) -> list[Value]:
    dimensions = scope.dimensions
    if dimensions.is_time(one.labels) and dimensions.is_time(other.labels):
        return [one, other]  # Steps are in order, whether their labels turn out to be numbers or dates.
    if any(side.labels and dimensions.kind(side.labels) is LabelKind.DATES for side in (one, other)):
        return [_as_days(one, scope), _as_days(other, scope)]
    return [as_number(one, scope), as_number(other, scope)]


def _as_days(value: Value, scope: Scope) -> Value:
    span = value.expr.span
    if value.labels is None or scope.dimensions.kind(value.labels) not in (LabelKind.DATES, LabelKind.UNKNOWN):
        raise ModelError(f"{excerpt(span)} is not a date, so it cannot be compared with one", span)
    return Value(LabelValue(value.expr, value.labels, dates=True, span=span), value.shape)
