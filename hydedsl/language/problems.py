"""Going on after a mistake, so that one run reports them all."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from hydedsl.errors import Diagnostic, ModelError, Span

MOST_MISTAKES = 1000


def already_reported() -> ModelError:
    """Gives up on something whose cause is reported elsewhere."""
    return ModelError(())


def each[T, R](attempt: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """The result for every item, or one ModelError with the mistakes of all that fail."""
    results = []
    mistakes: list[Diagnostic] = []
    failed = False
    for item in items:
        try:
            results.append(attempt(item))
        except ModelError as error:
            failed = True
            mistakes += error.diagnostics
            if len(mistakes) >= MOST_MISTAKES:
                break
    if failed:
        raise ModelError(mistakes)
    return results


class Problems:
    """The mistakes found so far."""

    def __init__(self) -> None:
        self.diagnostics: list[Diagnostic] = []
        self.found = False

    def add(self, message: str, span: Span | None, hint: str | None = None) -> None:
        self.diagnostics.append(Diagnostic(message, span, hint))
        self.found = True

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Ends the block at a mistake, and keeps the mistake."""
        try:
            yield
        except ModelError as error:
            self.diagnostics += error.diagnostics
            self.found = True

    def raise_any(self) -> None:
        if self.found:
            raise ModelError(sorted(dict.fromkeys(self.diagnostics), key=_source_order))


def _source_order(diagnostic: Diagnostic) -> tuple[str, int]:
    place = diagnostic.place
    return (place.source.name, place.start) if isinstance(place, Span) else ("", 0)


def excerpt(span: Span | None) -> str:
    """What was written at a place, for the middle of a sentence."""
    if span is None:
        return "this"
    text = " ".join(span.source.text[span.start : min(span.end, span.start + 200)].split())
    return f"`{text if len(text) <= 40 else text[:36] + ' ...'}`"


def line_of(span: Span | None) -> str:
    return f"line {span.line}" if span else "another line"
