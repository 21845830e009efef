"""Whether an expression is affine in some of its parts."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from hydedsl.network.expressions import Apply, Cases, Over, Pick, Reduce, Stack, Term, children
from hydedsl.network.rewriting import with_children

CURVED = 2
_LINEAR = {"+", "-", "negative", "transpose", "cumsum", "diag", "diagonal"}


def degree(term: Term, is_unknown: Callable[[Term], bool]) -> int:
    """0 if it does not depend on the unknown parts, 1 if it is affine in them, and otherwise `CURVED` or more."""

    def of(*terms: Term | None) -> int:
        return max((degree(each, is_unknown) for each in terms if each is not None), default=0)

    if is_unknown(term):
        return 1 + CURVED * of(*children(term))
    match term:
        case Apply(function, arguments) if function in _LINEAR:
            return of(*arguments)
        case Apply("*" | "@", arguments):
            return sum(map(of, arguments))
        case Apply("/", (top, bottom)):
            return of(top) + CURVED * of(bottom)
        case Reduce("sum" | "mean", _, body, where):
            return of(body) + CURVED * of(where)
        case Pick(table, codes):
            return of(table) + CURVED * of(*codes)
        case Cases(conditions, branches):
            return of(*branches) + CURVED * of(*conditions)
        case Stack() | Over():
            return of(*children(term))
    return CURVED * of(*children(term))


def linear_part(term: Term, is_unknown: Callable[[Term], bool], zeroed: Callable[[Any], Term]) -> Any:
    """An affine expression in which each term that is only added, and has no unknown part, is `zeroed`."""

    def part(child: Term) -> Any:
        return linear_part(child, is_unknown, zeroed)

    if not degree(term, is_unknown):
        return zeroed(term)
    match term:
        case Apply("+" | "-") | Stack():
            return with_children(term, part)
        case Cases(_, branches):
            return replace(term, branches=tuple(map(part, branches)))
    return with_children(term, lambda child: part(child) if degree(child, is_unknown) else child)
