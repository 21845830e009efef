"""Turns a model's tables into `learn` lines."""

from collections.abc import Collection
from dataclasses import replace

from hydedsl.errors import ModelError
from hydedsl.language import syntax as s


def with_tables_learned(program: s.Program, names: Collection[str] | None, worth: float) -> s.Program:
    """Those of these nodes, or all. If they are `worth` any rows, the tables stay as the priors."""
    items, changed = [], set()
    for item in program.items:
        if isinstance(item, s.NodeStatement) and (names is None or item.name.name in names) and _is_table(item):
            assert item.value
            parents = item.value.subjects if isinstance(item.value, s.Match) else ()
            rows = s.Number(repr(float(worth)).removesuffix(".0"))
            prior = (s.Keyword("prior", item.value), s.Keyword("worth", rows)) if worth else ()
            item = replace(item, value=s.Call("learn", (*parents, *prior), span=item.value.span))
            changed.add(item.name.name)
        items.append(item)
    if lacking := [name for name in names or () if name not in changed] or not changed:
        subject = f"`{lacking[0]}`" if isinstance(lacking, list) else "this model"
        raise ModelError(f"{subject} has no table of chances", program.name, "write its `learn` line with `replace`")
    return replace(program, items=tuple(items))


def _is_table(statement: s.NodeStatement) -> bool:
    value = statement.value
    branches = value.branches if isinstance(value, s.Match) else (value,)
    is_written_out = all(isinstance(each, s.Vector) and not _reads_names(each) for each in branches)
    return (
        statement.sign == "~" and is_written_out and not any(isinstance(i, s.WholeAxis) for i in statement.subscripts)
    )


def _reads_names(vector: s.Vector) -> bool:
    return any(isinstance(part, s.Name) for part in s.walk(vector))
