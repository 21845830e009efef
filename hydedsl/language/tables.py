"""From probability tables to the statements that say the same."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import product

from hydedsl.errors import ModelError
from hydedsl.language import syntax as s
from hydedsl.language.printer import name_text
from hydedsl.network.labels import Label, label_text
from hydedsl.network.network import Role
from hydedsl.network.tables import Table

_NOT_IN_A_NAME = re.compile("[`\n\r\0]")
_NOT_IN_A_LABEL = re.compile("[\n\r\0]")


def program_of(tables: Sequence[Table], name: str) -> s.Program:
    """`name` is what messages call the model. Raises a ModelError for a name or label that has no spelling."""
    for table in tables:
        _require_spellings(table, name)
    literals = {table.name: tuple(map(label_literal, table.labels)) for table in tables}
    number = cache(_number)  # Large tables repeat a few numbers.
    items: list[s.Item] = []
    for table in tables:
        node, parents = s.Name(table.name), tuple(map(s.Name, table.parents))
        labels = s.LabelList(literals[table.name])
        if table.role is Role.DECISION:
            items.append(s.NodeStatement(node, labels=labels, opener="decision", informed_by=parents))
            continue
        rows, is_utility = table.probabilities.reshape(-1, len(table.labels) or 1).tolist(), table.role is Role.UTILITY
        entries = [_signed(*row) if is_utility else s.Vector(tuple(map(number, row))) for row in rows]
        value: s.Expression = entries[0]
        if table.parents:
            patterns = product(*(literals[parent] for parent in table.parents))
            value = s.Match(parents, tuple(map(s.Row, patterns, entries)))
        if is_utility:
            statement = s.NodeStatement(node, opener="utility", sign="=", value=value)
        else:
            statement = s.NodeStatement(node, labels=labels, sign="~", value=value)
        items += [s.Blank(), statement, s.Blank()] if table.parents else [statement]
    return s.Program(s.without_spare_blanks(items), name)


def _require_spellings(table: Table, model: str) -> None:
    hint = "rename it, or save the network as .xdsl"
    if _NOT_IN_A_NAME.search(table.name):
        raise ModelError(f"a name in Hyde has no backtick or line break, unlike {table.name!r}", model, hint)
    for label in table.labels:
        if isinstance(label, str) and _NOT_IN_A_LABEL.search(label):
            raise ModelError(f"a label in Hyde has no line break, unlike {label!r} of `{table.name}`", model, hint)


def label_literal(label: Label) -> s.Literal:
    if isinstance(label, bool):
        return s.Truth(label)
    text = label_text(label)
    if isinstance(label, int | float):
        return s.Number(text)
    return s.Name(text) if name_text(text) == text != s.WILDCARD.name else s.Text(text)


def _signed(amount: float) -> s.Expression:
    return s.Unary("-", _number(amount)) if amount < 0 else _number(amount)


def _number(probability: float) -> s.Number:
    return s.Number(repr(abs(probability)).removesuffix(".0"))  # `abs` is for -0.0.
