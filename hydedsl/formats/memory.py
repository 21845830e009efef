"""A decision remembers what earlier ones knew and chose. Hugin and aGrUM assume so only where an arc says it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from hydedsl.network.decisions import decisions_in_order, unordered_pairs
from hydedsl.network.network import Role
from hydedsl.network.tables import Table, network_of

REMEMBERED = "hydedsl_remembered"
"""In a file, how many of a decision's last parents are there only for other tools."""


def remembered(tables: Sequence[Table]) -> dict[str, tuple[str, ...]]:
    """For each decision, what it knows without listing it."""
    if not any(table.role is Role.DECISION for table in tables):
        return {}
    unlisted: dict[str, tuple[str, ...]] = {}
    known: dict[str, None] = {}
    for node in decisions_in_order(network_of(tables)):
        unlisted[node.name] = tuple(name for name in known if name not in node.informed_by)
        known |= dict.fromkeys([*node.informed_by, node.name])
    return unlisted


def without_remembered(tables: list[Table], counts: Mapping[str, str]) -> list[Table]:
    """The tables as they were before they were written, unless the file's arcs have since been changed."""
    cuts = {name: -int(count) for name, count in counts.items() if count.isdecimal() and len(count) < 9}
    if not cuts:
        return tables
    short = [replace(table, parents=table.parents[: cuts.get(table.name) or None]) for table in tables]
    unlisted = remembered(short)
    pairs = zip(tables, short, strict=True)
    is_same = all({*table.parents} <= {*own.parents, *unlisted.get(own.name, ())} for table, own in pairs)
    return short if is_same and not next(unordered_pairs(network_of(short)), None) else tables
