"""Tables over discrete variables, and a pool of them from which variables are taken out one by one."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from hydedsl.inference.exact.graph import OutOfReach

MOST_ENTRIES = 2**25
"""Of one table. A step holds about three of its largest."""
_SMALL = 256

type Scope = tuple[int, ...]


@dataclass(eq=False, slots=True)
class Potential:
    """`values` has an axis for each variable of the scope. If it has `heads`, it sums to 1 over those."""

    scope: Scope
    values: np.ndarray
    heads: frozenset[int] | None = None

    def over(self, scope: Scope) -> np.ndarray:
        """A view with an axis for each of these variables, of length 1 for those that it lacks."""
        own = self.scope
        if own == scope:
            return self.values
        turned = self.values.transpose([own.index(variable) for variable in scope if variable in own])
        return turned[tuple([slice(None) if variable in own else None for variable in scope]) or ...]


def potential_of(members: Sequence[int], table: np.ndarray, child: int = -1) -> Potential:
    """From a factor, in which a member may occur twice, or be -1 for a parent that is known."""
    scope = tuple(dict.fromkeys(member for member in members if member >= 0))
    if len(scope) < len(members):
        table = table[(*(slice(None) if member >= 0 else 0 for member in members), ...)]
        table = np.einsum(table, [scope.index(member) for member in members if member >= 0], list(range(len(scope))))
    return Potential(scope, np.asarray(table), frozenset([child]) if child >= 0 else None)


def joint_scope(tables: Iterable[Potential], first: Scope = ()) -> Scope:
    return tuple(dict.fromkeys([*first, *(variable for table in tables for variable in table.scope)]))


def require_room(entries: float) -> None:
    if entries > MOST_ENTRIES:
        raise OutOfReach(f"a table would have {float(entries):.2g} entries, and the limit is {MOST_ENTRIES:.1e}")


def combined(operation: np.ufunc, tables: Sequence[Potential], scope: Scope, sizes: Sequence[int]) -> np.ndarray:
    """The tables' sum or product. The small ones are joined first."""
    require_room(prod([sizes[variable] for variable in scope]))
    first, *others = sorted(tables, key=lambda table: table.values.size) if len(tables) > 2 else tables
    values = first.over(scope)
    for table in others:
        values = operation(values, table.over(scope), order="C")
    return values


def contracted(weights: Potential, table: Potential, variable: int, sizes: Sequence[int]) -> Potential:
    """The sum of their product over one variable, without a table for the product."""
    shared = tuple([each for each in table.scope if each in weights.scope and each != variable])
    left = tuple([each for each in weights.scope if each not in table.scope])
    right = tuple([each for each in table.scope if each not in weights.scope])
    scope = (*shared, *left, *right)
    require_room(entries := prod(shape := [sizes[each] for each in scope]))
    if entries <= _SMALL or not (left or right):
        whole = (variable, *scope)
        return Potential(scope, np.einsum("i...,i...->...", weights.over(whole), table.over(whole)))
    count, size = prod(shape[: len(shared)]), sizes[variable]
    rows = weights.over((*shared, *left, variable)).reshape(count, -1, size)
    columns = table.over((*shared, variable, *right)).reshape(count, size, -1)
    return Potential(scope, (rows @ columns).reshape(shape))


class Pool[T: Potential]:
    """Tables, to be found by their variables. They come in the order in which they were added."""

    def __init__(self, tables: Iterable[T] = ()) -> None:
        self.holding: defaultdict[int, dict[T, None]] = defaultdict(dict)
        self.scalars: list[T] = []
        for table in tables:
            self.add(table)

    def add(self, table: T) -> None:
        for variable in table.scope:
            self.holding[variable][table] = None
        if not table.scope:
            self.scalars.append(table)

    def take(self, variable: int) -> list[T]:
        """Removes those that hold a variable, and gives them."""
        tables = list(self.holding.pop(variable, ()))
        for table in tables:
            for other in table.scope:
                if other != variable:
                    del self.holding[other][table]
        return tables

    def around(self, variables: Collection[int]) -> list[T]:
        return list(dict.fromkeys(table for variable in variables for table in self.holding[variable]))
