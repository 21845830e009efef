"""What every node's part of the approximation offers. A belief never changes: an update gives another."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Self

import numpy as np

from hydedsl.inference.variational.layouts import Layout
from hydedsl.inference.variational.statistics import VALUE, Stat

_stamps = count()


@dataclass(frozen=True, eq=False)
class Unknown:
    """A node with latent cells. `given` has the others' values, with NaN where nothing reads them.

    `size` is the number of a discrete node's states, or the axis of a Dirichlet. A node `is_coupled` if its cells
    meet in a square or a product from outside each other's unit.
    """

    name: str
    family: type[Belief]
    layout: Layout
    given: np.ndarray
    size: int = 0
    is_coupled: bool = False


@dataclass
class Messages:
    """The slopes of the bound: by the expectations of statistics, and by the covariances of any two."""

    slopes: dict[Stat, np.ndarray] = field(default_factory=dict)
    bends: dict[tuple[Stat, Stat], np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Belief(ABC):
    """`point` has the numbers along which it can be moved, none of them bounded."""

    unknown: Unknown
    point: np.ndarray

    @classmethod
    @abstractmethod
    def start(cls, unknown: Unknown, guess: np.ndarray) -> Self:
        """Sharp, about these values. For a discrete node they are chances."""

    @abstractmethod
    def improved(self, messages: Messages) -> Self:
        """With a bound that is no lower, unless the node is coupled."""

    @abstractmethod
    def moved(self, point: np.ndarray) -> Self: ...

    @property
    @abstractmethod
    def entropy(self) -> float: ...

    @abstractmethod
    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray: ...

    @abstractmethod
    def _moment(self, stat: Stat) -> np.ndarray:
        """In the latent cells."""

    @abstractmethod
    def _covariance(self, one: Stat, other: Stat) -> np.ndarray: ...

    @cached_property
    def stamp(self) -> int:
        """What was worked out from a belief is kept under this, so as not to keep the belief."""
        return next(_stamps)

    @cached_property
    def _kept(self) -> dict[object, np.ndarray]:
        return {}

    def forget(self) -> None:
        """Its moments, which take as much room as it does."""
        self._kept.clear()

    def moment(self, stat: Stat) -> np.ndarray:
        if stat not in self._kept:
            latent = self.unknown.layout.latent
            own = self._moment(stat)
            self._kept[stat] = np.asarray(own if latent is None else np.where(latent, own, self._given(stat)))
        return self._kept[stat]

    def _given(self, stat: Stat) -> np.ndarray:
        return stat.of(self.unknown.given)

    def covariance(self, one: Stat = VALUE, other: Stat = VALUE) -> np.ndarray:
        """Within each cell."""
        if (one, other) not in self._kept:
            latent, own = self.unknown.layout.latent, self._covariance(one, other)
            self._kept[one, other] = np.asarray(own if latent is None else np.where(latent, own, 0))
        return self._kept[one, other]
