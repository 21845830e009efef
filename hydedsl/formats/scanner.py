"""Steps through a text format by regular expressions, and knows where it is."""

import re

from hydedsl.errors import ModelError, Source, Span, shown
from hydedsl.formats.files import text_of

_NEXT_WORD = re.compile(r"\s*+(\w+|\S?)")


def pattern(expression: str) -> re.Pattern[str]:
    """For `Scanner.take`: it passes over leading space."""
    return re.compile(rf"\s*+(?:{expression})")


class Scanner:
    def __init__(self, content: bytes, name: str) -> None:
        self.text = text_of(content, name)
        self.at = 0
        self._source = Source(name, self.text)

    def blank_out(self, ignored: re.Pattern[str]) -> None:
        """Puts spaces for each match, so that nothing moves, unless a named group matched."""
        self.text = ignored.sub(lambda found: found[0] if found.lastgroup else " " * len(found[0]), self.text)

    def accept(self, wanted: re.Pattern[str]) -> re.Match[str] | None:
        if found := wanted.match(self.text, self.at):
            self.at = found.end()
        return found

    def take(self, wanted: re.Pattern[str], description: str) -> re.Match[str]:
        if found := self.accept(wanted):
            return found
        raise self.unexpected(description)

    def unexpected(self, description: str) -> ModelError:
        word = self._next_word()
        found = f"found {shown(word[1])}" if word[1] else "the file ends"
        return ModelError(f"expected {description}, but {found}", self.span(*word.span(1 if word[1] else 0)))

    @property
    def is_at_end(self) -> bool:
        return not self._next_word()[1]

    def span(self, start: int, end: int) -> Span:
        return Span(self._source, start, end)

    def place(self, found: re.Match[str], group: int = 1) -> Span:
        return Span(self._source, *found.span(group))

    def _next_word(self) -> re.Match[str]:
        word = _NEXT_WORD.match(self.text, self.at)
        assert word
        return word
