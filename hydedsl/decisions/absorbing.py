"""Computed variables keep tables small in a chain. Where many rest on the same few causes, tables over those are."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from math import prod

from hydedsl.decisions.diagram import Diagram
from hydedsl.decisions.functions import Step, by_parents, over_roots, unfolded
from hydedsl.decisions.potentials import Potential, Scope
from hydedsl.inference.exact.graph import OutOfReach


def in_some_form[T](solve: Callable[[Diagram], T], diagram: Diagram, listed: Collection[str]) -> T:
    """As it is; or without the variables that only split up a line; or without any computed ones but the `listed`."""
    try:
        return solve(diagram)
    except OutOfReach as failure:
        reason = failure.with_traceback(None)  # Its frames hold large tables.
    certain = {variable: table for variable, law in diagram.laws.items() if (table := by_parents(law, variable))}
    names = {variable: name for name, ids in diagram.ids.items() for variable in ids[ids >= 0].tolist()}
    hidden = {variable: table for variable, table in certain.items() if "\n" in names[variable]}
    for tables in filter(None, [hidden, certain] if len(hidden) < len(certain) else [certain]):
        with suppress(OutOfReach):
            return solve(_absorbed(diagram, tables, {variable for variable in tables if names[variable] in listed}))
    raise reason


def _absorbed(diagram: Diagram, tables: dict[int, Potential], kept: set[int]) -> Diagram:
    """Those that are `kept` have a distribution still, and a table reads them if that makes it smaller."""

    def unfolding(table: Potential, ends: Collection[int]) -> tuple[Scope, list[Step]]:
        return unfolded(table.scope, lambda variable: None if variable in ends else tables.get(variable))

    def rewritten(table: Potential) -> Potential:
        ways = [unfolding(table, {*(table.heads or ()), *more}) for more in (kept, ())]
        roots, steps = min(ways, key=lambda way: prod(diagram.sizes[root] for root in way[0]))
        return replace(over_roots([table], roots, steps, diagram.sizes), heads=table.heads) if steps else table

    gone = tables.keys() - kept
    chances = [rewritten(table) for table in diagram.chances if gone.isdisjoint(table.heads or ())]
    return replace(diagram, chances=chances, utilities=list(map(rewritten, diagram.utilities)))
