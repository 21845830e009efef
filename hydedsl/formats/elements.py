"""XML as a tree whose elements know their lines. No entity is expanded, and nothing outside the file is read."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.parsers import expat

from hydedsl import limits
from hydedsl.errors import ModelError, shown

DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>'

_MOST_ELEMENTS = 2_000_000
_MOST_DECLARED = 100  # The parser goes through all the declared attributes at each element.
# As themselves, tabs and line ends would be read back as other white space.
_ESCAPES = str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\t": "&#9;", "\n": "&#10;", "\r": "&#13;"}
)


@dataclass(slots=True)
class Element:
    """The tag and the names of attributes are in lower case."""

    tag: str
    attributes: dict[str, str]
    file: str
    line: int
    children: list[Element] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def text(self) -> str:
        if self.children:
            raise ModelError(f"{shown(self.tag)} should hold only text", self.children[0].place)
        return "".join(self.pieces)

    def all(self, tag: str) -> list[Element]:
        return [child for child in self.children if child.tag == tag]

    def optional(self, tag: str) -> Element | None:
        found = self.all(tag)
        if len(found) > 1:
            raise ModelError(f"{shown(self.tag)} has a second {shown(tag)}", found[1].place)
        return found[0] if found else None

    def only(self, tag: str) -> Element:
        if found := self.optional(tag):
            return found
        raise ModelError(f"{shown(self.tag)} needs the element {shown(tag)}", self.place)

    def attribute(self, name: str) -> str:
        if name not in self.attributes:
            raise ModelError(f"{shown(self.tag)} needs the attribute {shown(name)}", self.place)
        return self.attributes[name]

    def descendants(self) -> Iterator[Element]:
        for child in self.children:
            yield child
            yield from child.descendants()


def parse_xml(content: bytes, file: str) -> Element:
    """The root. The parser takes the encoding from the file's declaration or byte-order mark."""
    parser = expat.ParserCreate()
    parser.buffer_text = parser.specified_attributes = True
    unclosed = [Element("", {}, file, 0)]
    count = declared = 0

    def mistake(message: str, hint: str | None = None) -> ModelError:
        return ModelError(message, f"{file}:{parser.CurrentLineNumber}", hint)

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal count
        if (count := count + 1) > _MOST_ELEMENTS:
            raise mistake(f"this file has more than the limit of {_MOST_ELEMENTS:,} elements")
        if len(unclosed) > limits.NESTING:
            raise mistake(f"this is nested more than {limits.NESTING} deep")
        lowered = {name.lower(): value for name, value in attributes.items()}
        element = Element(tag.lower(), lowered, file, parser.CurrentLineNumber)
        unclosed[-1].children.append(element)
        unclosed.append(element)

    def declare_attribute(*_: object) -> None:
        nonlocal declared
        if (declared := declared + 1) > _MOST_DECLARED:
            raise mistake(f"its DOCTYPE declares more than the limit of {_MOST_DECLARED} attributes")

    def refuse_entity(name: str, *_: object) -> None:
        raise mistake(f"the XML entity {shown(name)} is not expanded", "write its text in its place")

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: unclosed.pop()
    parser.CharacterDataHandler = lambda text: unclosed[-1].pieces.append(text)
    parser.AttlistDeclHandler = declare_attribute
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        raise ModelError(f"this is not valid XML: {expat.ErrorString(error.code)}", f"{file}:{error.lineno}") from None
    except (LookupError, ValueError):
        raise mistake("its declared encoding is not supported", "save it in UTF-8") from None
    return unclosed[0].children[0]


def escaped(text: str) -> str:
    """For an element's text, or an attribute in double quotes."""
    return text.translate(_ESCAPES)
