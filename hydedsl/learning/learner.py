"""What every kind of learned line offers to EM."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from hydedsl.learning.lessons import Lesson

type Rows = Any
"""The values of a line's causes and its own, in some real or supposed cells, as its learner keeps them."""

type Weighted = Sequence[tuple[Rows, np.ndarray]]


@dataclass(frozen=True)
class Estimate:
    """`support` is the weight of the rows behind each row of a table, or each column of a regression.

    A regression's `free` coefficients are those that the data can tell apart. It `is_held` by a weak prior, if they
    would otherwise grow for ever.
    """

    numbers: np.ndarray
    support: np.ndarray
    free: np.ndarray
    is_held: bool = False


class Learner(Protocol):
    lesson: Lesson

    def rows(self, causes: Sequence[np.ndarray], values: np.ndarray) -> Rows: ...

    def distinct(self, rows: Rows) -> tuple[Rows, np.ndarray] | None:
        """Every row that there can be, and which each of these is; if they are few."""

    def log_chances(self, estimate: Estimate, rows: Rows) -> np.ndarray: ...

    def start(self, is_hidden: Sequence[bool], rng: np.random.Generator) -> Estimate:
        """It ignores the causes that have data, and depends at random on those that are hidden."""

    def improved(self, estimate: Estimate, data: Weighted) -> Estimate:
        """The one that makes the weighted log chances and the penalty greatest."""

    def penalty(self, estimate: Estimate) -> float:
        """The logarithm of its prior, but for a constant."""

    def moved(self, estimate: Estimate, numbers: np.ndarray) -> Estimate:
        """With the valid numbers that are nearest to these."""
