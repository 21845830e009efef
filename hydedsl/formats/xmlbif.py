"""XMLBIF 0.3, as JavaBayes, Weka, pgmpy and aGrUM write it."""

from collections.abc import Iterator, Sequence

from hydedsl.errors import ModelError, shown
from hydedsl.formats import xdsl
from hydedsl.formats.assembly import Assembly
from hydedsl.formats.elements import DECLARATION, Element, escaped, parse_xml
from hydedsl.formats.memory import REMEMBERED, remembered
from hydedsl.formats.numbers import row_texts
from hydedsl.formats.problems import unsupported
from hydedsl.formats.writing import held_states, xmlbif_holds
from hydedsl.network.network import Role
from hydedsl.network.tables import Table

_TYPES = {Role.RANDOM: "nature", Role.DECISION: "decision", Role.UTILITY: "utility"}
_ROLES = {kind: role for role, kind in _TYPES.items()} | dict.fromkeys(("chance", "discrete"), Role.RANDOM)


def read(content: bytes, file: str) -> list[Table]:
    root = parse_xml(content, file)
    if root.tag == "smile":  # A name that ends in .xml can be either's.
        return xdsl.tables_of(root)
    if root.tag != "bif":
        raise ModelError(f"this is not XMLBIF: it starts with {shown(root.tag)}, not `BIF`", root.place)
    network, assembly = root.only("network"), Assembly(file)
    _require_known(network, ("name", "property", "variable", "definition"))
    for variable in network.all("variable"):
        kind = variable.attributes.get("type", "nature").lower()
        if kind not in _ROLES:
            raise unsupported(f"a node of type {shown(kind)}", variable.place)
        name = variable.only("name").text.strip()
        assembly.declare(name, _texts(variable, "outcome"), variable.place, role=_ROLES[kind])
    for definition in network.all("definition"):
        _require_known(definition, ("for", "given", "table", "property"))
        family = assembly.family(definition.only("for").text.strip(), _texts(definition, "given"), definition.place)
        if family.child.role is Role.DECISION:
            for key, _, count in (text.partition(" = ") for text in _texts(definition, "property")):
                assembly.remembered |= {family.name: count} if key == REMEMBERED else {}
        else:
            table = definition.only("table")
            family.fill(family.numbers(table.text, table.place), table.place)
    return assembly.tables()


def _texts(element: Element, tag: str) -> list[str]:
    return [child.text.strip() for child in element.all(tag)]


def _require_known(element: Element, tags: Sequence[str]) -> None:
    for child in element.children:
        if child.tag not in tags:
            raise unsupported(f"the element {shown(child.tag.upper())}", child.place, "it is no part of XMLBIF 0.3")


def write(tables: Sequence[Table], file: str) -> Iterator[str]:
    states = held_states(tables, "XMLBIF", file, xmlbif_holds, xmlbif_holds)
    yield f'{DECLARATION}\n<BIF VERSION="0.3">\n<NETWORK>\n<NAME>unknown</NAME>'
    for table in tables:
        yield f'<VARIABLE TYPE="{_TYPES[table.role]}">\n  <NAME>{escaped(table.name)}</NAME>'
        # aGrUM wants a state for a utility too.
        yield from (f"  <OUTCOME>{escaped(text)}</OUTCOME>" for text in states[table.name] or ["0"])
        yield "</VARIABLE>"
    unlisted = remembered(tables)
    for table in tables:
        more = unlisted.get(table.name, ())
        yield f"<DEFINITION>\n  <FOR>{escaped(table.name)}</FOR>"
        yield from (f"  <GIVEN>{escaped(parent)}</GIVEN>" for parent in (*table.parents, *more))
        if more:
            yield f"  <PROPERTY>{REMEMBERED} = {len(more)}</PROPERTY>"
        if table.role is not Role.DECISION:
            yield "  <TABLE>" + "\n    ".join(row_texts(table.probabilities)) + "</TABLE>"
        yield "</DEFINITION>"
    yield "</NETWORK>\n</BIF>"
