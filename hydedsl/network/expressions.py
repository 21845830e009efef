"""The checked form of an expression.

An expression gives, for each cell of a node, a scalar, a vector or a matrix. Its entries are numbers or *codes*: a code
is the position of a label in its set, from 0. Every step between the two is explicit here, so engines never guess.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields
from enum import Enum
from typing import Any

import numpy as np

from hydedsl.errors import Span
from hydedsl.network.labels import Label, Labels


@dataclass(frozen=True, slots=True)
class Term:
    """A part of a statement. Where it was written plays no part in equality."""

    span: Span | None = field(default=None, compare=False, repr=False, kw_only=True)


@dataclass(frozen=True, slots=True, eq=False)
class Constant(Term):
    """A number or code, or a whole float64 array of them."""

    value: float | np.ndarray

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and np.array_equal(self.value, other.value)

    def __hash__(self) -> int:
        return hash(np.shape(self.value) or float(self.value))


@dataclass(frozen=True, slots=True)
class Position(Term):
    """The code of the current cell along a dimension from the left side, or one bound by `Over` or `Reduce`."""

    dimension: str


class End(Enum):
    FIRST = "first"
    LAST = "last"


@dataclass(frozen=True, slots=True)
class Anchor(Term):
    """The code that lies `offset` steps after a dimension's end or label."""

    dimension: str
    base: End | Label
    offset: int = 0


@dataclass(frozen=True, slots=True)
class Lag(Term):
    """The code of the step that lies `steps` before the current one. `steps` is a number that needs no data."""

    dimension: str
    steps: Expr


@dataclass(frozen=True, slots=True)
class LabelValue(Term):
    """The number that a code's label is. With `dates`, the labels must be dates, and give their `day_number`."""

    code: Expr
    labels: Labels
    dates: bool = False


@dataclass(frozen=True, slots=True)
class Locate(Term):
    """The code of the label that equals a number."""

    number: Expr
    labels: Labels


@dataclass(frozen=True, slots=True)
class Recode(Term):
    """The code in `target` of the label that has this code in `source`.

    A label that `target` lacks gives -1.
    """

    code: Expr
    source: Labels
    target: Labels


@dataclass(frozen=True, slots=True)
class Ref(Term):
    """A node's cells: for each of its axes a scalar code, or None for the whole axis. A labelled node gives codes.

    With `data`, this is `observed(node)`: the node's data as an input, which is no arc of the graph.
    """

    node: str
    indices: tuple[Expr | None, ...] = ()
    data: bool = False


@dataclass(frozen=True, slots=True)
class Apply(Term):
    """An operator or function of `FUNCTIONS`. Scalars broadcast; other arguments have been checked to pair up."""

    function: str
    arguments: tuple[Expr, ...]


@dataclass(frozen=True, slots=True)
class Stack(Term):
    """`[a, b]`: a new first axis over items of one shape."""

    items: tuple[Expr, ...]


@dataclass(frozen=True, slots=True)
class Over(Term):
    """`[body for dimension]`: a new first axis. The dimension hides an outer one of the same name."""

    dimension: str
    body: Expr


@dataclass(frozen=True, slots=True)
class Reduce(Term):
    """One of `REDUCTIONS` over these dimensions or, if there are none, over all the axes of the body's value."""

    function: str
    over: tuple[str, ...]
    body: Expr
    where: Expr | None = None


@dataclass(frozen=True, slots=True)
class Pick(Term):
    """The entry of a value at these codes of its leading axes. A constant `match` is a `Pick` from one `Constant`."""

    table: Expr
    codes: tuple[Expr, ...]


@dataclass(frozen=True, slots=True)
class Cases(Term):
    """The first branch whose condition holds. One branch more than there are conditions is the `else`.

    There is no `else` only where the data decides whether the rows of a `match` cover everything.
    """

    conditions: tuple[Expr, ...]
    branches: tuple[Expr, ...]


type Expr = (
    Constant
    | Position
    | Anchor
    | Lag
    | LabelValue
    | Locate
    | Recode
    | Ref
    | Apply
    | Stack
    | Over
    | Reduce
    | Pick
    | Cases
)

_CHILD_FIELDS: dict[type, tuple[str, ...]] = {}


def children(term: Term) -> list[Term]:
    """The terms directly inside an expression, law or line."""
    kind = type(term)
    found: list[Term] = []
    if kind not in _CHILD_FIELDS:
        _CHILD_FIELDS[kind] = tuple(each.name for each in fields(term) if each.name not in ("span", "labels"))
    _add_terms([getattr(term, name) for name in _CHILD_FIELDS[kind]], found)
    return found


def _add_terms(values: Iterable[Any], found: list[Term]) -> None:
    for value in values:
        if isinstance(value, Term):
            found.append(value)
        elif isinstance(value, tuple):
            _add_terms(value, found)


def walk(term: Term) -> Iterator[Term]:
    """A term and all that is inside it."""
    pending = [term]
    while pending:
        yield (current := pending.pop())
        pending.extend(children(current))


def references(term: Term) -> list[Ref]:
    """The references that make arcs of the graph."""
    return [part for part in walk(term) if isinstance(part, Ref) and not part.data]
