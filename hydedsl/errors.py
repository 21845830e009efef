"""What hydedsl raises, and how a mistake is shown."""

import contextlib
import difflib
import os
import traceback
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import takewhile

_EXCERPT_WIDTH = 120
_MOST_SHOWN = 20
_LONGEST_SHOWN = 60
_OWN_FILES = (os.path.dirname(__file__), os.path.splitext(contextlib.__file__)[0])


@dataclass(frozen=True, slots=True)
class Source:
    """A model's text, and what messages call it."""

    name: str
    text: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Span:
    """The characters `start` up to `end` of a model's text."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """One mistake. Its place is a span of a model, or words such as "catch.csv, row 3, column cpue"."""

    message: str
    place: Span | str | None = None
    hint: str | None = None

    def __str__(self) -> str:
        match self.place:
            case Span() as span:
                lines = [f"{span.source.name}:{span.line}:{span.column}: {self.message}", *_excerpt(span)]
            case str() as place:
                lines = [f"{place}: {self.message}"]
            case None:
                lines = [self.message]
        if self.hint:
            lines.append(f"  hint: {self.hint}")
        return "\n".join(lines)


def _excerpt(span: Span) -> list[str]:
    text = span.source.text
    start = max(span.start - span.column + 1, span.start - _EXCERPT_WIDTH // 2)
    line = text[start : start + _EXCERPT_WIDTH].partition("\n")[0]
    line = "".join(letter if letter.isprintable() else " " for letter in line)
    indent = span.start - start
    carets = "^" * max(1, min(span.end - span.start, len(line) - indent))
    number = str(span.line)
    return [f"  {number} | {line}".rstrip(), f"  {' ' * len(number)} | {' ' * indent}{carets}"]


class HydeError(Exception):
    """A mistake in a model, its data or a call. `diagnostics` holds each of them."""

    def __init__(
        self, problem: str | Iterable[Diagnostic], place: Span | str | None = None, hint: str | None = None
    ) -> None:
        self.diagnostics = (Diagnostic(problem, place, hint),) if isinstance(problem, str) else tuple(problem)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        texts = [str(diagnostic) for diagnostic in self.diagnostics[:_MOST_SHOWN]]
        if len(self.diagnostics) > _MOST_SHOWN:
            texts.append(f"... and {len(self.diagnostics) - _MOST_SHOWN} more")
        return "\n\n".join(texts)

    def _render_traceback_(self) -> list[str]:
        """For IPython: the caller's last line, in place of pages of the package's own."""
        frames = traceback.extract_tb(self.__traceback__)
        calls = [*takewhile(lambda frame: not frame.filename.startswith(_OWN_FILES), frames)][-1:]
        return [*(f"----> {call.lineno} {call.line}" for call in calls), f"{type(self).__name__}: {self}"]


class ModelError(HydeError):
    """The model's text is wrong."""


class DataError(HydeError):
    """The data cannot be read, or does not fit the model."""


class InferenceError(HydeError):
    """The model and data are well formed, but the question cannot be answered as asked."""


class ConvergenceWarning(UserWarning):
    """The draws may not represent the posterior."""


def warn(message: str, category: type[Warning]) -> None:
    """It points at the caller's line, past the package and the decorators on its methods."""
    warnings.warn(message, category, skip_file_prefixes=_OWN_FILES)


def did_you_mean(word: object, candidates: Iterable[object]) -> str | None:
    """A hint that names the nearest spelling, if one is near."""
    spellings = {str(candidate).casefold(): candidate for candidate in candidates}
    nearest = difflib.get_close_matches(str(word).casefold(), spellings, n=1)
    return f"did you mean `{spellings[nearest[0]]}`?" if nearest else None


def listing(items: Iterable[object], most: int = 8) -> str:
    """Items for a sentence, cut short where there are many."""
    words = [str(item) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def shown(text: str) -> str:
    """A file's text inside a message: on one line, short, and with nothing that a terminal would obey."""
    letters = (letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text[:_LONGEST_SHOWN])
    return f"`{''.join(letters)}{'...' * (len(text) > _LONGEST_SHOWN)}`"
