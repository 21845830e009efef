"""The format of the UAI competitions. Nodes and states have no names there, so both are numbered from 0."""

import re

from hydedsl.errors import ModelError, Span, shown
from hydedsl.formats.assembly import Assembly, require_few_states
from hydedsl.formats.problems import unsupported
from hydedsl.formats.scanner import Scanner, pattern
from hydedsl.network.tables import Table

_COMMENT = re.compile(r"#.*")
_KIND = pattern(r"(?i:(BAYES|MARKOV))\b")
_WHOLE = pattern(r"([0-9]{1,9})(?!\S)")
# aGrUM does not sign these files, but it ends the line of every table's nodes with three spaces and a name.
_AGRUM_PREAMBLE = re.compile(r"BAYES\n[0-9]++\n[0-9 ]++\n[0-9]++\n(?:(?:[0-9]++ )++  # .*+\n)++\n")


def read(content: bytes, file: str) -> list[Table]:
    scanner, assembly = Scanner(content, file), Assembly(file)
    is_from_agrum = _AGRUM_PREAMBLE.match(scanner.text)
    scanner.blank_out(_COMMENT)
    kind = scanner.take(_KIND, "`BAYES`")
    if kind[1].upper() == "MARKOV":
        raise unsupported(
            "a MARKOV network", scanner.place(kind), "its arcs have no direction; BAYES files can be read"
        )

    def whole(description: str) -> tuple[int, Span]:
        found = scanner.take(_WHOLE, description)
        return int(found[1]), scanner.place(found)

    room = len(scanner.text)  # Each state needs a number further on.
    for node in range(whole("the number of nodes")[0]):
        size, place = whole("a number of states")
        if (room := room - 2 * size) < 0:
            raise ModelError(f"the file is too short to hold the tables of {size:,} more states", place)
        require_few_states(size, str(node), place)
        assembly.declare(str(node), [str(state) for state in range(size)], place)
    families = []
    for _ in range(whole("the number of tables")[0]):
        size, place = whole("the number of a table's nodes")
        if not (scope := [str(whole("a node's number")[0]) for _ in range(size)]):
            raise ModelError("a table needs a node", place)
        if is_from_agrum and len(scope) > 2:
            hint = (
                "aGrUM 3.3.1 orders such a table against the standard, and the file gives no version: have it write"
                " .bifxml. If the last parent does vary fastest, remove the comments"
            )
            raise unsupported("a table with several parents in aGrUM's layout of UAI", place, hint)
        families.append(assembly.family(scope[-1], scope[:-1], place))
    for family in families:
        size, place = whole(f"the size of the table of {shown(family.name)}")
        if size != (needed := family.row_count * family.width):
            raise ModelError(f"the table of {shown(family.name)} should have {needed:,} numbers, not {size:,}", place)
        words = scanner.take(pattern(rf"((?:\S++\s*+){{0,{size}}}+)"), "numbers")
        place = scanner.place(words)
        family.fill(family.numbers(words[1], place), place)
    if not scanner.is_at_end:
        raise scanner.unexpected("the end of the file")
    return assembly.tables()
