"""New terms from old."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

from hydedsl.network.expressions import Term

CASES = "row of the table"


def with_children[T: Term](term: T, change: Callable[[Any], Term]) -> T:
    """A term with each of those directly inside it changed."""

    def changed(value: Any) -> Any:
        if isinstance(value, Term):
            return change(value)
        return tuple(map(changed, value)) if isinstance(value, tuple) else value

    return replace(term, **{f.name: changed(getattr(term, f.name)) for f in fields(term) if f.name != "labels"})
