"""A table as the searches see it: columns known by their numbers, each of codes or of standardised numbers."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Cases:
    """`sizes` counts each column's labels, and is 0 for numbers. A blank is a negative code, or NaN.

    Where blanks have been filled in several ways, each row is there in as many `copies`, which together count once.
    """

    columns: tuple[np.ndarray, ...]
    sizes: np.ndarray
    copies: int = 1
    log_scale: float = 0.0  # What standardising added to each row's log density.

    def __len__(self) -> int:
        return len(self.columns[0])

    @property
    def rows(self) -> int:
        return len(self) // self.copies

    @property
    def width(self) -> int:
        return len(self.columns)

    @cached_property
    def numeric(self) -> int:
        """The set of the columns of numbers."""
        return sum(1 << column for column in np.flatnonzero(self.sizes == 0).tolist())

    @property
    def is_mixed(self) -> bool:
        return bool(self.numeric) and bool((self.sizes > 1).any())

    @cached_property
    def has_blanks(self) -> bool:
        return any(self.blank(column).any() for column in range(self.width))

    def blank(self, column: int) -> np.ndarray:
        return self.columns[column] < 0 if self.sizes[column] else np.isnan(self.columns[column])

    def take(self, rows: np.ndarray, only: Collection[int] | None = None) -> "Cases":
        """Given `only` some columns, the others hold nothing of use."""
        columns = list(self.columns) if only is None else [rows] * self.width
        for column in range(self.width) if only is None else only:
            columns[column] = self.columns[column][rows]
        return replace(self, columns=tuple(columns))

    def thinned(self, most: int) -> "Cases":
        """Fewer copies, or else some rows from all over: in their own order, like rows lie together."""
        if self.rows <= most:
            return replace(self.take(np.arange(most // self.rows * self.rows)), copies=most // self.rows)
        once = replace(self, columns=tuple(cells[: self.rows] for cells in self.columns), copies=1)
        return once.in_own_order().take(np.arange(most) * self.rows // most)

    def select(self, columns: list[int]) -> "Cases":
        return Cases(tuple(self.columns[column] for column in columns), self.sizes[columns], self.copies)

    def in_own_order(self) -> "Cases":
        """Sorted by a hash of each row."""
        keys = np.zeros(len(self), np.uint64)
        for cells, size in zip(self.columns, self.sizes, strict=True):
            keys += cells.astype(np.uint64) if size else np.nan_to_num(cells + 0.0, nan=np.inf).view(np.uint64)
            keys ^= keys >> np.uint64(29)
            keys *= _MIXER
        return self.take(np.argsort(keys))

    def combinations(self, columns: Sequence[int]) -> np.ndarray:
        """Each row's combination of these columns' labels, as a number in which the last counts fastest."""
        numbers = np.zeros(len(self), np.int64)
        for column in columns:
            numbers *= self.sizes[column]
            numbers += self.columns[column]
        return numbers

    def terms(self, columns: Sequence[int], rows: slice = slice(None)) -> np.ndarray:
        """A regression's terms, one in each row: a constant, the numbers, and each label after a column's first."""
        parts = [np.ones((1, len(self.columns[0][rows])))]
        for column in columns:
            cells, size = self.columns[column][rows], self.sizes[column]
            parts.append(cells == np.arange(1, size, dtype=cells.dtype)[:, None] if size else cells[None])
        return np.concatenate(parts)

    @cached_property
    def term_counts(self) -> np.ndarray:
        return np.where(self.sizes, self.sizes - 1, 1)


def cases_of(columns: Sequence[np.ndarray], sizes: Sequence[int]) -> Cases:
    """The rows that say anything, in an order of their own: theirs must sway neither rounding nor random draws."""
    cases = Cases(tuple(columns), np.array(sizes, dtype=np.int64))
    if not (cases.numeric or cases.has_blanks):
        return cases  # Counts are the same in any order.
    is_empty = np.ones(len(cases), bool)
    for column in range(cases.width):
        is_empty &= cases.blank(column)
    cases = cases.take(~is_empty).in_own_order() if is_empty.any() else cases.in_own_order()
    parts = [(cells, 0.0) if size else _standardised(cells) for cells, size in zip(cases.columns, sizes, strict=True)]
    return Cases(tuple(cells for cells, _ in parts), cases.sizes, log_scale=sum(scale for _, scale in parts))


def _standardised(numbers: np.ndarray) -> tuple[np.ndarray, float]:
    """And the logarithm of their standard deviation."""
    # A power of two loses no digit, and keeps the squares in range.
    power = int(np.frexp(np.nanmax(abs(numbers)))[1])
    numbers = np.ldexp(numbers, -power)
    spread = np.nanstd(numbers)
    return (numbers - np.nanmean(numbers)) / spread, float(np.log(spread) + power * np.log(2))
