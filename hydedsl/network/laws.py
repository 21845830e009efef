"""The checked form of a line's right side: how its cells get their values."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from hydedsl.network.expressions import Cases, Expr, Term
from hydedsl.network.labels import Labels


@dataclass(frozen=True, slots=True)
class Point(Term):
    """This value for certain: the right side of `=`, or a plain number in a branch of `~`."""

    value: Expr


@dataclass(frozen=True, slots=True)
class Draw(Term):
    """A distribution of `FAMILIES`, with the parameters of one of its forms, by name and in that form's order."""

    family: str
    parameters: tuple[tuple[str, Expr], ...]


@dataclass(frozen=True, slots=True)
class Truncated(Term):
    base: Draw
    lower: Expr | None = None
    upper: Expr | None = None


@dataclass(frozen=True, slots=True)
class Censored(Term):
    """A value is a bound where it equals `lower` or `upper`, or where the condition `left` or `right` holds."""

    base: Draw | Truncated
    lower: Expr | None = None
    upper: Expr | None = None
    left: Expr | None = None
    right: Expr | None = None


@dataclass(frozen=True, slots=True)
class Ordered(Term):
    """Independent draws along the line's one vector axis, given that they increase."""

    base: Draw | Truncated


@dataclass(frozen=True, slots=True)
class Choice(Term):
    """`Cases`, where the branches are laws."""

    conditions: tuple[Expr, ...]
    branches: tuple[Law, ...]


@dataclass(frozen=True, slots=True)
class Parent(Term):
    """Of a `Learn`. A finite one gives codes of its `labels`. One with an `axis` is a vector over that dimension."""

    value: Expr
    labels: Labels | None = None
    axis: str | None = None


@dataclass(frozen=True, slots=True)
class Learn(Term):
    """To be learned from data. A `prior` gives an expert's chances, each row of which is `worth` so many of data."""

    parents: tuple[Parent, ...]
    family: str | None = None
    prior: Expr | None = None
    worth: float = 0.0


type Law = Point | Draw | Truncated | Censored | Ordered | Choice | Learn


def leaves(law: Law) -> Iterator[Law]:
    """The laws among which a `Choice` picks, however deeply."""
    if isinstance(law, Choice):
        for branch in law.branches:
            yield from leaves(branch)
    else:
        yield law


def value_of(law: Law) -> Expr:
    """Of a law in which nothing is drawn."""
    if isinstance(law, Choice):
        return Cases(law.conditions, tuple(map(value_of, law.branches)), span=law.span)
    assert isinstance(law, Point)
    return law.value


def base_draw(law: Law) -> Draw | None:
    """The distribution under any `Truncated`, `Censored` and `Ordered`."""
    while isinstance(law, Truncated | Censored | Ordered):
        law = law.base
    return law if isinstance(law, Draw) else None
