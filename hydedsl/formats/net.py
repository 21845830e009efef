"""Hugin's NET language."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from hydedsl.errors import ModelError, Span, shown
from hydedsl.formats.assembly import Assembly, Family
from hydedsl.formats.memory import REMEMBERED, remembered
from hydedsl.formats.numbers import parse_rows, row_texts
from hydedsl.formats.problems import unsupported
from hydedsl.formats.scanner import Scanner, pattern
from hydedsl.formats.writing import held_states, positions, stand_ins
from hydedsl.network.network import Role
from hydedsl.network.tables import Table

_QUOTED = r'"(?:[^"\\]++|\\[\s\S])*+"'
_COMMENT = re.compile(rf'(?P<kept>{_QUOTED}|"[\s\S]*)|%.*')
_KEYWORD = pattern(
    r"(net|potential|(?:discrete\s++)?(?:node|decision|function)|continuous|utility|class|instance|temporal)\b"
)
_NAME = pattern(r'([^\s(){}|;="]++)')
_FAMILY = pattern(r"\(([^(){}|]*+)(?:\|([^(){}|]*+))?\)")
_OPEN, _CLOSE = pattern(r"\{"), pattern(r"\}")
_ATTRIBUTE = pattern(r"([\w.]++)\s*+=")
_VALUE = pattern(rf'((?:[^;"{{}}=]++|{_QUOTED})*+)')
_SEMICOLON = pattern(";")
_ITEM = re.compile(rf'{_QUOTED}|[^\s(),"]+')
_INNERMOST = re.compile(r"\(([^()]*+)\)")
_ESCAPE = re.compile(r'\\(["\\nt])')

_ROLES = {"node": Role.RANDOM, "decision": Role.DECISION, "utility": Role.UTILITY}
_KINDS = {role: kind for kind, role in _ROLES.items()}
_UNSUPPORTED = {
    "continuous": "a continuous node",
    "function": "a function node",
    "class": "a class of an object-oriented network",
    "instance": "an instance of a class",
    "temporal": "a dynamic network",
}
# Hugin's labels and descriptions of states are only for display, unless this attribute says that they are the names.
_TRUE_NAMES = "hydedsl_true_names"
_KEYWORDS = "|".join([*_ROLES, *_UNSUPPORTED, "net|potential|discrete|data|experience|label|position|states|subtype"])
_IDENTIFIER = re.compile(rf"(?!(?:{_KEYWORDS})\Z)[A-Za-z_]\w*", re.ASCII)


@dataclass(frozen=True)
class _Value:
    text: str
    place: Span

    @property
    def items(self) -> list[str]:
        return [_unquoted(item) for item in _ITEM.findall(self.text)]


type _Attributes = dict[str, _Value]


def read(content: bytes, file: str) -> list[Table]:
    scanner, assembly = Scanner(content, file), Assembly(file)
    if "%" in scanner.text:
        scanner.blank_out(_COMMENT)
    has_true_names = False
    potentials = []
    while not scanner.is_at_end:
        keyword = scanner.take(_KEYWORD, "`net`, `node` or `potential`")
        kind = keyword[1].split()[-1]
        if kind in _UNSUPPORTED:
            raise unsupported(_UNSUPPORTED[kind], scanner.place(keyword))
        if kind == "net":
            has_true_names = _TRUE_NAMES in _attributes(scanner)
        elif kind in _ROLES:
            name = scanner.take(_NAME, "the node's name")
            _declare(name[1], _ROLES[kind], _attributes(scanner), scanner.place(name), has_true_names, assembly)
        else:
            heading = scanner.take(_FAMILY, "`( node | parents )`")
            if len(heading[1].split()) != 1:
                raise ModelError("a potential must be for one node, before the `|`", scanner.place(heading))
            potentials.append((heading, _attributes(scanner)))
    for heading, attributes in potentials:
        _fill(assembly.family(heading[1].strip(), (heading[2] or "").split(), scanner.place(heading)), attributes)
    return assembly.tables()


def _unquoted(item: str) -> str:
    if not item.startswith('"'):
        return item
    return _ESCAPE.sub(lambda found: {"n": "\n", "t": "\t"}.get(found[1], found[1]), item[1:-1])


def _attributes(scanner: Scanner) -> _Attributes:
    scanner.take(_OPEN, "`{`")
    attributes = {}
    while not scanner.accept(_CLOSE):
        name = scanner.take(_ATTRIBUTE, "`attribute = value;` or `}`")
        if name[1] in attributes and name[1] in ("states", "data", "model_data"):
            raise ModelError(f"{shown(name[1])} is given twice", scanner.place(name))
        value = scanner.take(_VALUE, "a value")
        scanner.take(_SEMICOLON, "`;`")
        attributes[name[1]] = _Value(value[1], scanner.place(value))
    return attributes


def _items(attributes: _Attributes, name: str) -> list[str]:
    return attributes[name].items if name in attributes else []


def _declare(
    name: str, role: Role, attributes: _Attributes, place: Span, has_true_names: bool, assembly: Assembly
) -> None:
    states = _items(attributes, "states")
    if not any(states):
        states = _unnamed_states(attributes, len(states))
    true_name = "".join(_items(attributes, "label")) if has_true_names else ""
    if has_true_names:
        states = ["".join(_items(attributes, f"HR_State_{at}")) or state for at, state in enumerate(states)]
    assembly.declare(name, states, place, true_name, role=role)
    if role is Role.DECISION and REMEMBERED in attributes:
        assembly.remembered[name] = "".join(_items(attributes, REMEMBERED))


def _unnamed_states(attributes: _Attributes, count: int) -> list[str]:
    """Hugin leaves the states of a numbered, interval or Boolean node blank, and shows their values."""
    values, subtype = _items(attributes, "state_values"), _items(attributes, "subtype")
    if subtype == ["interval"]:
        values = [f"{lower} - {upper}" for lower, upper in pairwise(values)]
    elif subtype == ["boolean"]:
        values = ["false", "true"]
    if values and count not in (0, len(values)):
        raise ModelError(f"there are {count} states, but values for {len(values)}", attributes["states"].place)
    return values or [str(state) for state in range(count)]


def _fill(family: Family, attributes: _Attributes) -> None:
    """Hugin takes each row as weights, and a table without data as all ones, or for a utility as zeros."""
    if family.child.role is Role.DECISION:
        return  # Any numbers are a policy that was found earlier.
    if _items(attributes, "model_data"):
        hint = "have Hugin generate the table, and remove the expression"
        raise unsupported("a table given by an expression", attributes["model_data"].place, hint)
    if "data" not in attributes:
        family.fill(np.full(family.shape, float(family.child.role is Role.RANDOM)), family.place, are_weights=True)
        return
    data = attributes["data"]
    groups = list(_INNERMOST.finditer(data.text))
    if data.text.count("(") != data.text.count(")") or _INNERMOST.sub("", data.text).strip("() \t\n"):
        raise ModelError(f"the brackets around the numbers of {shown(family.name)} do not fit", data.place)
    # Brackets may be left out, but those that are there must hold equal numbers of whole rows.
    if not groups or family.row_count % len(groups):
        message = f"{shown(family.name)} needs {family.row_count:,} rows, but has {len(groups):,}"
        raise ModelError(message, data.place)
    rows_each = family.row_count // len(groups)

    def place_of(group: int) -> Span:
        start, end = groups[group].span()
        return Span(data.place.source, data.place.start + start, data.place.start + end)

    numbers = parse_rows([group[1] for group in groups], rows_each * family.width, family.name, place_of)
    family.fill(numbers, lambda row: place_of(row // rows_each), are_weights=True)


def write(tables: Sequence[Table], file: str) -> Iterator[str]:
    states = held_states(tables, "NET", file, _holds, _holds, least_states=2)
    names, places = stand_ins(list(states), _IDENTIFIER.fullmatch), positions(tables)
    yield "net\n{\n    node_size = (100 40);"
    if any(names[name] != name or not "".join(texts).isascii() for name, texts in states.items()):
        yield f'    {_TRUE_NAMES} = "in labels and state descriptions";'
    yield "}"
    top = max((y for _, y in places.values()), default=0) + 20  # Hugin's y rises.
    unlisted = remembered(tables)
    for table in tables:
        name, texts = table.name, states[table.name]
        written = stand_ins(texts, str.isascii)  # aGrUM drops any other letter of a state.
        x, y = places[name]
        yield f'\n{_KINDS[table.role]} {names[name]}\n{{\n    label = "{name}";\n    position = ({x} {top - y});'
        if texts:
            yield "    states = (" + " ".join(f'"{written[text]}"' for text in texts) + ");"
        yield from (f'    HR_State_{at} = "{text}";' for at, text in enumerate(texts) if written[text] != text)
        if unlisted.get(name):
            yield f'    {REMEMBERED} = "{len(unlisted[name])}";'
        yield "}"
    for table in tables:
        given = "".join(f" {names[parent]}" for parent in (*table.parents, *unlisted.get(table.name, ())))
        yield f"\npotential ({names[table.name]}{' |' if given else ''}{given})\n{{"
        if table.role is not Role.DECISION:
            # A utility's innermost brackets run over its last parent.
            numbers = table.probabilities[..., 0] if table.role is Role.UTILITY else table.probabilities
            yield f"    data = {_nested(np.atleast_1d(numbers))};"
        yield "}"


def _holds(text: str) -> bool:
    """Readers disagree about escapes, so nothing is written that would need one."""
    return bool(text) and not re.search(r'["\\\x00-\x1f\ud800-\udfff]', text)


def _nested(probabilities: np.ndarray) -> str:
    groups = [f"({row})" for row in row_texts(probabilities)]
    for depth, size in reversed(list(enumerate(probabilities.shape[:-1], len("    data = (")))):
        separator = "\n" + " " * depth
        groups = [f"({separator.join(groups[at : at + size])})" for at in range(0, len(groups), size)]
    return groups[0]
