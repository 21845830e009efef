"""The wording that all formats share."""

from collections.abc import Callable

from hydedsl.errors import ModelError, Span

type Place = Span | str
type RowPlace = Callable[[int], Place]
"""Where a row of a table was written. It is only asked for once there is a mistake."""

_LONGEST_SHOWN = 60


def shown(text: str) -> str:
    """A file's text inside a message: on one line, short, and with nothing that a terminal would obey."""
    letters = (letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text[:_LONGEST_SHOWN])
    return f"`{''.join(letters)}{'...' * (len(text) > _LONGEST_SHOWN)}`"


def unsupported(what: str, place: Place, hint: str | None = None) -> ModelError:
    return ModelError(
        f"{what} cannot be read", place, hint or "only discrete chance nodes, decisions and utilities are supported"
    )
