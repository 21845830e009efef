"""Which situations can arise, under some choices or other. Only the zeros of the tables decide that."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from hydedsl.decisions.diagram import Diagram
from hydedsl.decisions.potentials import Pool, Potential, Scope, combined, joint_scope
from hydedsl.elimination.partial import order_of
from hydedsl.inference.exact.graph import OutOfReach


def possible_states(diagram: Diagram, scopes: Sequence[Scope]) -> Iterator[np.ndarray | None]:
    """A mask for each scope, or None if it is out of reach. What a scope needs is carried on to the later ones."""
    sizes, arriving = diagram.sizes, _constraints(diagram, scopes)
    last_use = {
        variable: turn
        for turn, (scope, tables) in enumerate(zip(scopes, arriving, strict=True))
        for variable in joint_scope(tables, scope)
    }
    pool: Pool | None = Pool()
    for turn, (scope, tables) in enumerate(zip(scopes, arriving, strict=True)):
        mask = None
        try:
            if pool is not None:
                for table in tables:
                    pool.add(table)
                _take_out(pool, [each for each in pool.holding if last_use[each] <= turn and each not in scope], sizes)
                mask = _on_scope(pool, scope, sizes)
        except OutOfReach:
            pool = None
        yield mask


def _constraints(diagram: Diagram, scopes: Sequence[Scope]) -> list[list[Potential]]:
    """The tables with zeros that each scope is the first to need: those of its ancestors, and of the evidence's."""
    seen: set[int] = set()
    arriving: list[list[Potential]] = []
    for scope in scopes:
        tables = [] if arriving else [table for table in diagram.likelihoods if not table.values.all()]
        pending = list(joint_scope(tables, scope))
        while pending:
            if (variable := pending.pop()) not in seen:
                seen.add(variable)
                if (law := diagram.laws.get(variable)) and not law.values.all():
                    tables.append(law)
                    pending += law.scope
        arriving.append([Potential(table.scope, table.values > 0) for table in tables])
    return arriving


def _on_scope(pool: Pool, scope: Scope, sizes: Sequence[int]) -> np.ndarray:
    linked, tables = dict.fromkeys(scope), pool.around(scope)
    while len(joint := joint_scope(tables, tuple(linked))) > len(linked):
        tables = pool.around(linked := dict.fromkeys(joint))
    own = Pool(tables)
    _take_out(own, [variable for variable in linked if variable not in scope], sizes)
    anything = Potential(scope, np.broadcast_to(True, [sizes[variable] for variable in scope]))
    return combined(np.logical_and, [anything, *own.around(scope)], scope, sizes)


def _take_out(pool: Pool, variables: Collection[int], sizes: Sequence[int]) -> None:
    for variable in order_of(variables, [table.scope for table in pool.around(variables)], sizes):
        if tables := pool.take(variable):
            scope = joint_scope(tables, (variable,))
            if not (mask := combined(np.logical_and, tables, scope, sizes).any(axis=0)).all():
                pool.add(Potential(scope[1:], mask))
