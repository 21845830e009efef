"""The wording that all formats share."""

from collections.abc import Callable

from hydedsl.errors import ModelError, Span

type Place = Span | str
type RowPlace = Callable[[int], Place]
"""Where a row of a table was written. It is only asked for once there is a mistake."""


def unsupported(what: str, place: Place, hint: str | None = None) -> ModelError:
    return ModelError(
        f"{what} cannot be read", place, hint or "only discrete chance nodes, decisions and utilities are supported"
    )
