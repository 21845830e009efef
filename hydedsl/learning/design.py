"""A regression's causes as the columns of a design."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import frexp, ldexp

import numpy as np
from scipy import sparse

from hydedsl.learning.lessons import Cause
from hydedsl.learning.regressions import Design

_MOST_DENSE_COLUMNS = 48
_ENTRIES_AT_ONCE, _MOST_KEPT = 2**18, 2**22


def centre_and_scale(values: np.ndarray) -> tuple[float, float]:
    """Of those that are known. What does not vary has its own size as its scale."""
    if not len(values := values[np.isfinite(values)]):
        return 0.0, 1.0
    if (least := float(values.min())) == (most := float(values.max())):
        return least, abs(least) or 1.0
    # In a unit near their size, the squares neither overflow nor vanish. A power of 2 costs no digits.
    unit = ldexp(0.5, frexp(max(-least, most))[1])
    return unit * float((values := values / unit).mean()), unit * float(values.std())


class Columns:
    """An intercept, and then each cause's `spans`: a standardised number, or a 1 for each label after the first."""

    def __init__(self, causes: Sequence[Cause], known: Sequence[np.ndarray]) -> None:
        """`known` has each cause's values in the data, with NaN for blanks."""
        self.causes = causes
        ends = np.cumsum([1, *(len(cause.labels) - 1 if cause.labels else 1 for cause in causes)]).tolist()
        self.spans, self.count = list(map(slice, ends, ends[1:])), ends[-1]
        self.centre, self.scale = np.zeros(self.count), np.ones(self.count)
        for cause, span, values in zip(causes, self.spans, known, strict=True):
            if not cause.labels:
                self.centre[span], self.scale[span] = centre_and_scale(values)

    @property
    def width(self) -> int:
        """The entries that a row of a design takes."""
        return self.count if self.count <= max(_MOST_DENSE_COLUMNS, 4 * len(self.causes)) else 1 + len(self.causes)

    def design(self, causes: Sequence[np.ndarray], rows: int) -> Design:
        is_dense = self.width == self.count
        entries = np.ones((self.width, rows))
        places = None if is_dense else np.zeros((self.width, rows), np.int32)
        for at, (cause, span, values) in enumerate(zip(self.causes, self.spans, causes, strict=True), 1):
            if not cause.labels:
                entries[span.start if is_dense else at] = (values - self.centre[span.start]) / self.scale[span.start]
            elif is_dense:
                entries[span] = values == np.arange(1, len(cause.labels))[:, None]
            else:
                entries[at] = values > 0
            if places is not None:
                places[at] = span.start + (values - 1 if cause.labels else 0)
        if places is None:
            return entries.T
        starts = np.arange(0, entries.size + 1, self.width)
        return sparse.csr_array((entries.T.ravel(), places.T.ravel(), starts), (rows, self.count))

    def in_own_units(self, coefficients: np.ndarray) -> np.ndarray:
        """By predictor and column, for the causes as they are in the data."""
        plain = coefficients / self.scale
        plain[:, 0] -= plain @ self.centre
        return plain


@dataclass(frozen=True, eq=False)
class Cases:
    """A regression's rows. A row `is_void` if a cause is undefined in it, as `log(x)` is for a supposed `x` below 0."""

    columns: Columns
    causes: Sequence[np.ndarray]
    values: np.ndarray
    is_void: np.ndarray

    @cached_property
    def _kept(self) -> list[tuple[slice, Design]]:
        return list(self._made())

    def _made(self) -> Iterator[tuple[slice, Design]]:
        size = max(256, _ENTRIES_AT_ONCE // self.columns.width)
        for part in (slice(start, start + size) for start in range(0, len(self.values), size)):
            yield part, self.columns.design([values[part] for values in self.causes], len(self.values[part]))

    def designs(self) -> Iterator[tuple[slice, Design]]:
        """A few rows at a time. Those of a large table are made anew, since they take more room than the table."""
        return iter(self._kept) if len(self.values) * self.columns.width <= _MOST_KEPT else self._made()
