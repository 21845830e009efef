"""The Bayesian Interchange Format, as JavaBayes, bnlearn, pgmpy and aGrUM write it."""

import re
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from hydedsl.errors import ModelError, Span, shown
from hydedsl.formats.assembly import Assembly, Family, require_few_states
from hydedsl.formats.numbers import parse_numbers, parse_rows, row_texts
from hydedsl.formats.problems import RowPlace, unsupported
from hydedsl.formats.scanner import Scanner, pattern
from hydedsl.formats.writing import held_states
from hydedsl.network.network import Role
from hydedsl.network.tables import Table

_QUOTED = r'"[^"\n]*+"'
_INSIDE_BRACES = rf'(?:[^{{}}"]++|{_QUOTED})*+'
# After a colon, two slashes are part of an address in a property.
_COMMENT = re.compile(rf"(?P<kept>{_QUOTED}|://)|//.*|/\*(?s:.*?)(?:\*/|\Z)")
_PROPERTY = re.compile(rf"(?P<kept>{_QUOTED}|\]\s*+\{{\s*+\w)|(?<=[{{;])\s*+property\b(?:{_QUOTED}|[^;])*+;?")

_KEYWORD = pattern(r"(network|variable|probability)\b")
_HEADING = pattern(rf"({_INSIDE_BRACES})\{{")
_FAMILY = pattern(rf'\(\s*+((?:[^{{}}"|]++|{_QUOTED})*+)(?:\|({_INSIDE_BRACES}))?\{{')
_TYPE = pattern(r"type\s++(\w+)")
_STATES = pattern(rf"\[\s*+([0-9]{{1,9}})\s*+\]\s*+\{{({_INSIDE_BRACES})\}}\s*+;?")
_BODY = pattern(_INSIDE_BRACES)
_CLOSE = pattern(r"\}")
_ENTRY = re.compile(rf'((?:[^;"]++|{_QUOTED})*+);')
_UNLABELLED = pattern(r"(table|default)\b")

_WORD = re.compile(rf'{_QUOTED}|[^\s,"]+')
_PHRASE = re.compile(rf'{_QUOTED}|[(\[][^,"]*+,[^,"]*[)\]]|[^\s,"][^,"]*')

# Writing keeps to what the strictest reader, aGrUM's, takes.
_KEYWORDS = "network|variable|probability|property|type|discrete|default|table"
_WRITABLE_NAME = re.compile(rf"(?!(?:{_KEYWORDS})\Z)(?:[A-Za-z_]|[0-9]+[A-DF-Za-df-z_])[\w.?%-]*", re.ASCII)
_WRITABLE_STATE = re.compile(rf"{_WRITABLE_NAME.pattern}|-?[0-9]+", re.ASCII)


def read(content: bytes, file: str) -> list[Table]:
    scanner, assembly = Scanner(content, file), Assembly(file)
    if "//" in scanner.text or "/*" in scanner.text:
        scanner.blank_out(_COMMENT)
    if "property" in scanner.text:
        scanner.blank_out(_PROPERTY)
    blocks = []  # A table may come before the variables that it names.
    while not scanner.is_at_end:
        keyword = scanner.take(_KEYWORD, "`network`, `variable` or `probability`")
        if keyword[1] == "probability":
            heading = scanner.take(_FAMILY, "`( node | parents ) {`")
            blocks.append((scanner.place(heading), _family_names(heading, scanner), _body(scanner)))
        else:
            heading = scanner.take(_HEADING, "a name and `{`")
            if keyword[1] == "variable":
                _declare(_unquoted(heading[1]), scanner.place(heading), scanner, assembly)
        scanner.take(_CLOSE, "`}`")
    for place, (name, *parents), body in blocks:
        _fill(assembly.family(name, parents, place), scanner.text[body.start : body.end], body)
    return assembly.tables()


def _declare(name: str, place: Span, scanner: Scanner, assembly: Assembly) -> None:
    kind = scanner.take(_TYPE, "`type discrete`")
    if kind[1] != "discrete":
        raise unsupported(f"a variable of type {shown(kind[1])}", scanner.place(kind))
    listed = scanner.take(_STATES, "the states, as in `[ 2 ] { yes, no }`")
    require_few_states(listed[2].count(","), name, place)
    states = _items(listed[2], int(listed[1]))
    if len(states) != int(listed[1]):
        raise ModelError(
            f"{shown(name)} should have {listed[1]} states, but lists {len(states)}", scanner.place(listed)
        )
    assembly.declare(name, states, place)


def _unquoted(text: str) -> str:
    return text.strip().removeprefix('"').removesuffix('"')


def _items(text: str, count: int) -> list[str]:
    """Commas are optional. But some tools leave `sea bass` and `(0, 5]` unquoted, and then the count tells."""
    words = _WORD.findall(text)
    if len(words) != count and len(phrases := _PHRASE.findall(text)) == count:
        words = phrases
    return [_unquoted(word) for word in words]


def _family_names(heading: re.Match[str], scanner: Scanner) -> list[str]:
    """The node and then its parents. JavaBayes has no bar between them."""
    inside, bracket, rest = (heading[1] if heading[2] is None else heading[2]).rpartition(")")
    names = [_unquoted(word) for word in _WORD.findall(inside)]
    if heading[2] is not None:
        names.insert(0, _unquoted(heading[1]))
    if not (names and bracket) or rest.strip():
        raise ModelError("expected `( node | parents ) {`", scanner.place(heading))
    return names


def _body(scanner: Scanner) -> Span:
    """Up to the closing brace. Most of a large file is passed over here, where `find` is far quicker than a pattern."""
    start, text = scanner.at, scanner.text
    end = text.find("}", start)
    if end < 0 or text.find('"', start, end) >= 0 or text.find("{", start, end) >= 0:
        scanner.accept(_BODY)
    else:
        scanner.at = end
    return scanner.span(start, scanner.at)


def _fill(family: Family, text: str, body: Span) -> None:
    entries = _entries(text)

    def place_of(entry: int) -> Span:
        end = body.start + sum(map(len, entries[: entry + 1])) + entry
        return Span(body.source, end - len(entries[entry].lstrip()), end)

    labelled, keys, rows = [], [], []
    fallback = None
    for at, entry in enumerate(entries[:-1]):
        key, bracket, numbers = entry.rpartition(")")
        if bracket and (key := key.lstrip()).startswith("("):
            labelled.append(at)
            keys.append(key[1:])
            rows.append(numbers.replace(",", " "))
        elif entry.strip():
            if fallback:
                _unlabelled(family, entry, place_of(at))
                raise ModelError(f"{shown(family.name)} has a second `table` or `default`", place_of(at))
            fallback = (place := place_of(at)), _unlabelled(family, entry, place)
    if entries[-1].strip():
        raise ModelError("expected `;` after this", place_of(len(entries) - 1))

    table = np.empty((family.row_count, family.width))
    sources = np.full(family.row_count, -1)  # The entry that gave each row.
    if fallback:
        table[:] = fallback[1]
    if rows:
        numbered = _row_numbers(family, keys, lambda row: place_of(labelled[row]))
        table[numbered] = parse_rows(rows, family.width, family.name, lambda row: place_of(labelled[row]))
        sources[numbered] = labelled
        if (is_overwritten := sources[numbered] != labelled).any():
            row = numbered[is_overwritten.argmax()]
            raise ModelError(f"there is a second row for {family.subject(row)}", place_of(sources[row]))
    if not fallback and len(rows) < family.row_count:
        raise ModelError(f"there is no row for {family.subject(int(sources.argmin()))}", family.place)
    family.fill(table, lambda row: fallback[0] if fallback and sources[row] < 0 else place_of(sources[row]))


def _entries(text: str) -> list[str]:
    """What lies between the semicolons, and after the last."""
    if '"' not in text:
        return text.split(";")
    entries, at = [], 0
    while entry := _ENTRY.match(text, at):
        entries.append(entry[1])
        at = entry.end()
    return [*entries, text[at:]]


def _unlabelled(family: Family, entry: str, place: Span) -> np.ndarray:
    """The one row of a `default`, or all those of a `table`, in which the node's own state varies slowest."""
    if not (keyword := _UNLABELLED.match(entry)):
        raise ModelError("expected `table`, `default`, or the parents' states in brackets", place)
    text = entry[keyword.end() :].replace(",", " ")
    if keyword[1] == "default":
        return parse_numbers(text, family.width, family.name, place)
    return family.numbers(text, place).reshape(family.width, -1).T


def _row_numbers(family: Family, keys: Sequence[str], place_of: RowPlace) -> np.ndarray:
    """Which row each list of the parents' states stands for. Plain words are looked up a whole column at a time."""
    stride = len(family.parents) + 1
    words = " ; ".join([*keys, ""]).replace(",", " ").split()
    try:
        if words[stride - 1 :: stride] != [";"] * len(keys):
            raise KeyError
        columns = [list(map(each.codes.__getitem__, words[at::stride])) for at, each in enumerate(family.parents)]
    except KeyError:
        columns = list(map(list, zip(*(_codes(family, key, at, place_of) for at, key in enumerate(keys)), strict=True)))
    return np.ravel_multi_index(columns, family.shape[:-1]) if columns else np.zeros(len(keys), dtype=np.intp)


def _codes(family: Family, key: str, row: int, place_of: RowPlace) -> list[int]:
    states = _items(key, len(family.parents))
    if len(states) != len(family.parents):
        message = f"this row names {len(states)} states, but {shown(family.name)} has {len(family.parents)} parents"
        raise ModelError(message, place_of(row))
    pairs = zip(family.parents, states, strict=True)
    return [each.codes[state] if state in each.codes else each.code(state, place_of(row)) for each, state in pairs]


def write(tables: Sequence[Table], file: str) -> Iterator[str]:
    if table := next((table for table in tables if table.role is not Role.RANDOM), None):
        message = f"BIF cannot hold the {table.role.value} {shown(table.name)}"
        raise ModelError(message, file, "save it as .bifxml, .xdsl or .net, which can")
    states = held_states(tables, "BIF", file, _WRITABLE_NAME.fullmatch, _WRITABLE_STATE.fullmatch, least_states=2)
    yield "network unknown {\n}"
    for name, texts in states.items():
        yield f"variable {name} {{\n  type discrete [ {len(texts)} ] {{ {', '.join(texts)} }};\n}}"
    for table in tables:
        given = f" | {', '.join(table.parents)}" if table.parents else ""
        yield f"probability ( {table.name}{given} ) {{"
        keys = product(*(states[parent] for parent in table.parents))
        for key, row in zip(keys, row_texts(table.probabilities, ", "), strict=True):
            yield f"  ({', '.join(key)}) {row};" if key else f"  table {row};"
        yield "}"
