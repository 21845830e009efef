"""Pieces of the statements that take the place of `learn` lines."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields, replace
from functools import cache
from typing import Any

from hydedsl import language
from hydedsl.language import syntax as s
from hydedsl.language.tables import label_literal
from hydedsl.learning.labelling import label_list
from hydedsl.learning.lessons import Cause, Lesson
from hydedsl.network.labels import Labels, as_label
from hydedsl.network.learnable import FORMS, PREDICTOR
from hydedsl.plan import Plan


def number(value: float, digits: int) -> s.Expression:
    written = s.Number(repr(float(f"{abs(value):.{digits}g}")).removesuffix(".0"))
    return s.Unary("-", written) if value < 0 else written


def times(weight: s.Expression, value: s.Expression) -> s.Expression:
    if isinstance(weight, s.Unary):
        return s.Unary("-", times(weight.operand, value))
    return s.Chain((weight, value), ("*",))


def total(terms: Iterable[s.Expression]) -> s.Expression:
    first, *others = list(terms) or [s.Number("0")]
    if isinstance(first, s.Unary) and isinstance(product := first.operand, s.Chain):
        first = replace(product, operands=(s.Unary("-", product.operands[0]), *product.operands[1:]))
    pairs = [("-", each.operand) if isinstance(each, s.Unary) else ("+", each) for each in others]
    return s.Chain((first, *(term for _, term in pairs)), tuple(sign for sign, _ in pairs)) if pairs else first


def by_labels(
    subjects: Sequence[s.Expression], causes: Sequence[Cause], rows: Iterable[tuple[Sequence[int], s.Expression]]
) -> s.Expression:
    """A `match` with a row for each combination of the causes' codes, where -1 fits anything."""
    patterns = [[*map(label_literal, cause.labels or ()), s.WILDCARD] for cause in causes]
    written = tuple(s.Row(tuple(map(list.__getitem__, patterns, codes)), branch) for codes, branch in rows)
    return s.Match(tuple(subjects), written) if subjects else written[0].branch


@cache
def _template(family: str) -> s.Expression:
    [statement] = language.parse_program(f"y ~ {FORMS[family].law}").node_statements
    assert statement.value
    return statement.value


def regression_law(
    lesson: Lesson, predictors: Sequence[s.Expression], extras: Mapping[str, s.Expression]
) -> s.Expression:
    """The family's form. Its parts are given the place of the `learn` that they replace."""
    assert lesson.family
    predictor = s.Vector((s.Number("0"), *predictors)) if lesson.family == "Categorical" else predictors[0]
    values = {s.Name(name): value for name, value in {PREDICTOR: predictor, **extras}.items()}

    def filled(part: s.Syntax) -> s.Syntax:
        return values[part] if part in values else replace(with_parts(part, filled), span=lesson.law.span)

    return filled(_template(lesson.family))  # type: ignore[return-value]


def with_parts[T: s.Syntax](syntax: T, change: Callable[[Any], s.Syntax]) -> T:
    """A piece of syntax with each of those directly inside it changed."""

    def changed(value: Any) -> Any:
        if isinstance(value, s.Syntax):
            return change(value)
        return tuple(map(changed, value)) if isinstance(value, tuple) else value

    return replace(syntax, **{each.name: changed(getattr(syntax, each.name)) for each in fields(syntax)})


def with_labels_declared(program: s.Program, plan: Plan, dimensions: Iterable[Labels | None]) -> s.Program:
    """Those of these dimensions that the data gave: numbers that go by label must keep them on other data."""
    known = plan.network.dimensions
    roots = {known[name].alias_of or name for name in dimensions if isinstance(name, str)}

    def declared(item: s.Item) -> s.Item:
        if not isinstance(item, s.DimensionStatement) or item.extent or item.name.name not in roots:
            return item
        return replace(item, extent=label_list(list(map(as_label, plan.frame.labels[item.name.name].tolist()))))

    return replace(program, items=tuple(map(declared, program.items)))


def rewritten(program: s.Program, replacements: Mapping[Lesson, Sequence[s.Item]]) -> s.Program:
    """With these items in place of each lesson's statement."""
    new = {id(lesson.statement): items for lesson, items in replacements.items()}
    items: list[s.Item] = []
    for item in program.items:
        for each in new.get(id(item), [item]):
            # A comment stays next to the statement below it.
            if not (isinstance(each, s.Blank) and items and isinstance(items[-1], s.Comment)):
                items.append(each)
    return replace(program, items=s.without_spare_blanks(items))
