"""A large node is worked on a few rows at a time, so that the arrays of a step stay small, and in the cache."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

_ROUNDING = 1e-11


class Window(NamedTuple):
    """Some rows of a node. `axis` counts from its last, and an array may have `extra` axes after that."""

    axis: int
    start: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start

    def key(self, extra: int = 0) -> tuple:
        return (..., slice(self.start, self.stop), *[slice(None)] * (extra - self.axis - 1))

    def is_level(self, array: np.ndarray, extra: int = 0) -> bool:
        return array.ndim < extra - self.axis or array.shape[self.axis - extra] == 1

    def cut(self, array: np.ndarray, extra: int = 0) -> np.ndarray:
        return array if self.is_level(array, extra) else array[self.key(extra)]

    def levelled(self, array: np.ndarray, extra: int = 0) -> np.ndarray:
        """One row, if all are alike but for rounding, as a long chain's covariances come to be."""
        if self.is_level(array, extra):
            return array
        first, last = (Window(self.axis, row, row + 1).cut(array, extra) for row in (0, self.length - 1))
        slack = _ROUNDING * abs(first)
        return first.copy() if all((abs(own - first) <= slack).all() for own in (last, array)) else array

    def meets(self, other: Window) -> bool:
        return self.start < other.stop and other.start < self.stop

    def within(self, outer: Window) -> Window:
        """The rows that the two share, counted from the start of the other."""
        return Window(self.axis, max(self.start - outer.start, 0), min(self.stop, outer.stop) - outer.start)

    def inside(self, outer: Window) -> Window:
        """The other way: these rows of the other, counted as it is."""
        return Window(self.axis, outer.start + self.start, outer.start + self.stop)

    def carried(self, array: np.ndarray, other: Window, extra: int = 0) -> np.ndarray:
        """An array over these rows as one over another window's, with 0 in those that it lacks."""
        shared, place = other.within(self).cut(array, extra), self.within(other)
        if place.length == other.length:
            return shared
        result = np.zeros(other.shape_of(shared, extra))
        result[place.key(extra)] = shared
        return result

    def shape_of(self, array: np.ndarray, extra: int = 0) -> tuple[int, ...]:
        """The array's, if it had all these rows."""
        shape = [1] * (extra - self.axis - array.ndim) + list(array.shape)
        shape[self.axis - extra] = self.length
        return tuple(shape)


class Joined:
    """An `array` over all the rows, put together from each window's in turn. It stays level while they are alike."""

    def __init__(self, whole: Window, extra: int = 0) -> None:
        self._whole, self._extra, self.array = whole, extra, np.zeros(())

    def put(self, window: Window, part: np.ndarray) -> None:
        before, is_level = self.array, window.is_level(part, self._extra)
        if window == self._whole or (is_level and (not window.start or np.array_equal(before, part))):
            self.array = part
            return
        if (shape := np.broadcast_shapes(before.shape, self._whole.shape_of(part, self._extra))) != before.shape:
            self.array, done = np.empty(shape), window._replace(start=0, stop=window.start)
            self.array[done.key(self._extra)] = done.cut(before, self._extra)
        self.array[window.key(self._extra)] = part


def joined(whole: Window, parts: Iterable[tuple[Window, np.ndarray]], extra: int = 0) -> np.ndarray:
    result = Joined(whole, extra)
    for window, part in parts:
        result.put(window, part)
    return result.array
