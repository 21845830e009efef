"""What every node's part of the approximation offers. A belief never changes: an update gives another."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import ClassVar, Protocol, Self

import numpy as np

from hydedsl.inference.variational.layouts import Layout
from hydedsl.inference.variational.statistics import VALUE, Stat
from hydedsl.inference.variational.windows import Window, joined

_stamps = count()


@dataclass(frozen=True, eq=False)
class Unknown:
    """A node with latent cells. `given` has the others' values, with NaN where nothing reads them.

    `size` is the number of a discrete node's states, or the axis of a Dirichlet. A node `is_coupled` if its cells
    meet in a square or a product from outside each other's unit. It `has_curves` if an `exp` reads it.
    If it `is_recalled`, what its belief has for pairs of cells is `held` for the first rows alone, and for the rest is
    worked out again from the messages.
    """

    name: str
    family: type[Belief]
    layout: Layout
    given: np.ndarray
    size: int = 0
    is_coupled: bool = False
    has_curves: bool = False
    windows: tuple[Window, ...] = ()
    is_recalled: bool = False
    held: int = 0

    @property
    def is_cut(self) -> bool:
        return len(self.windows) > 1

    @property
    def is_cut_in_time(self) -> bool:
        return self.is_cut_along(self.layout.time)

    def is_cut_along(self, axis: int | None) -> bool:
        return self.is_cut and axis == self.whole.axis + len(self.layout.shape)

    @property
    def steps_on_trust(self) -> bool:
        """A unit of a large node has no room for a climb of its own."""
        return self.is_cut and self.has_curves and bool(self.layout.own_axes)

    def with_lags(self, window: Window) -> Window:
        """From the first step that its cells are paired with."""
        return window._replace(start=max(0, window.start - self.layout.lags * self.is_cut_in_time))

    @cached_property
    def whole(self) -> Window:
        return self.windows[-1]._replace(start=0)

    @cached_property
    def _parts(self) -> dict[Window, Unknown]:
        return {}

    def part(self, window: Window) -> Unknown:
        if window not in self._parts:
            given, latent = window.cut(self.given), self.layout.latent
            layout = replace(self.layout, shape=given.shape, latent=None if latent is None else window.cut(latent))
            self._parts[window] = replace(self, layout=layout, given=given, windows=(window.within(window),))
        return self._parts[window]


@dataclass
class Messages:
    """The slopes of the bound: by the expectations of statistics, and by the covariances of any two."""

    slopes: dict[Stat, np.ndarray] = field(default_factory=dict)
    bends: dict[tuple[Stat, Stat], np.ndarray] = field(default_factory=dict)

    def take_in(self, theirs: Window, others: Messages, own: Window) -> None:
        """Those for the rows that the two windows share."""
        for stat, slopes in others.slopes.items():
            add_to(self.slopes, stat, theirs.carried(slopes, own))
        for pair, bends in others.bends.items():
            add_to(self.bends, pair, theirs.carried(bends, own, 2))

    def level_out(self, window: Window) -> bool:
        """Whether all are then level."""
        self.slopes = {stat: window.levelled(slopes) for stat, slopes in self.slopes.items()}
        self.bends = {pair: window.levelled(bends, 2) for pair, bends in self.bends.items()}
        has_level_bends = all(window.is_level(bends, 2) for bends in self.bends.values())
        return has_level_bends and all(map(window.is_level, self.slopes.values()))


def add_to[K](sums: dict[K, np.ndarray], key: K, array: np.ndarray) -> None:
    sums[key] = np.asarray(sums[key] + array) if key in sums else array


class Told(Protocol):
    """The messages to a node."""

    def __iter__(self) -> Iterator[tuple[Window, Messages]]:
        """For each of its windows in turn, worked out when that comes."""

    @property
    def of_pairs(self) -> Told:
        """Only those about pairs of cells: the bends, or the slopes by two successive states."""

    def again(self) -> Callable[[Window], Messages]:
        """For a node that is recalled: any window's, from the beliefs as they are now, which it keeps."""


@dataclass(frozen=True, eq=False)
class Belief(ABC):
    """`point` has the numbers along which it can be moved, none of them bounded."""

    unknown: Unknown
    point: np.ndarray
    can_move: ClassVar[bool] = True

    @classmethod
    @abstractmethod
    def start(cls, unknown: Unknown, guess: np.ndarray) -> Self:
        """Sharp, about these values. For a discrete node they are chances."""

    @abstractmethod
    def improved(self, told: Told) -> Self:
        """With a bound that is no lower, unless the node is coupled, or steps on trust."""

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

    @cached_property
    def _last_part(self) -> dict[Window, Self]:
        return {}

    def forget(self) -> None:
        """Its moments, which take as much room as it does."""
        self._kept.clear()
        self._last_part.clear()

    def lighten(self) -> None:
        """Forgets all that it can work out again, whatever that takes."""
        self.forget()

    def part(self, window: Window) -> Self:
        """A view of some rows. Moments are worked out and kept for the last of these, in place of the whole."""
        if window == self.unknown.whole:
            return self
        if window not in self._last_part:
            self._last_part.clear()
            self._last_part[window] = self._cut(window)
        return self._last_part[window]

    def _cut(self, window: Window) -> Self:
        return replace(self, unknown=self.unknown.part(window), point=window.cut(self.point))

    def by_parts(self, find: Callable[[Self], np.ndarray]) -> np.ndarray:
        """Something that is found cell by cell."""
        return joined(self.unknown.whole, ((window, find(self.part(window))) for window in self.unknown.windows))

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
