"""Reads and writes a node's cells along named axes."""

from collections.abc import Sequence
from math import prod

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy import sparse

from hydedsl.evaluate.cells import as_slice
from hydedsl.evaluate.counting import is_counted, run, spacings
from hydedsl.inference.variational.tensors import Axis, Tensor, axes_of

_ONE = Axis(1)
_FEW_TO_ADD = 1000  # A sparse matrix takes longer to make.


class Index:
    """A code for each axis of an array. The array may have length 1 on an axis along which it is level."""

    def __init__(self, codes: Sequence[Tensor], shape: tuple[int, ...]) -> None:
        self._shape, self.axes = shape, axes_of(codes)
        used = [axis for code in codes for axis in code.axes]
        self._slices, self._sliced, self._gathered = list[slice](), dict[int, Axis](), list[int]()
        for place, code in enumerate(codes):
            part = as_slice(code.array) if all(used.count(axis) == 1 for axis in code.axes) else None
            self._slices.append(part or slice(0, shape[place]))
            if not part:
                self._gathered.append(place)
            elif code.axes:
                self._sliced[place] = code.axes[0]
        self._picked = axes_of(picks := [codes[place] for place in self._gathered])
        self._lengths = [shape[place] for place in self._gathered]
        self._others = [place for place in range(len(shape)) if place not in self._gathered]
        self._order = (*self._gathered, *self._others)
        self._back = sorted(range(len(shape)), key=self._order.__getitem__)
        self._other_axes = tuple(self._sliced.get(place, _ONE) for place in self._others)
        self._is_whole = [part.stop - part.start == length for part, length in zip(self._slices, shape, strict=True)]
        self._picks = [code.along(self._picked) for code in picks]

    @property
    def _flat(self) -> np.ndarray:
        """It is made anew each time, since it would take as much room as a column of the data."""
        flat = self._picks[0]
        for codes, length in zip(self._picks[1:], self._lengths[1:], strict=True):
            flat = flat * np.int64(length) + codes
        return flat

    def read(self, array: np.ndarray) -> Tensor:
        if not all(self._is_whole):
            pairs = zip(self._slices, array.shape, strict=True)
            key: tuple = (*[part if length > 1 else slice(None) for part, length in pairs], ...)
            array = array[key]
        if not self._gathered:
            return Tensor.of(array, self._other_axes)
        view, count, others = array.transpose(self._order), len(self._gathered), self._other_axes
        if prod(view.shape[:count]) == 1:
            return Tensor.of(view.reshape(view.shape[count:]), others)
        if count == 1 and view.flags.c_contiguous:
            return Tensor.of(view.take(self._picks[0], axis=0), (*self._picked, *others))
        picks = (codes if length > 1 else 0 * codes for codes, length in zip(self._picks, view.shape, strict=False))
        return Tensor.of(view[tuple(picks)], (*self._picked, *others))

    def spread(self, tensor: Tensor) -> np.ndarray:
        """The transpose of `read`: in each cell, the sum of the entries that read it."""
        array = tensor.along(self._picked + self._other_axes)
        if self._gathered:
            rest = array.shape[len(self._picked) :]
            rows = np.broadcast_to(array, (*(flat := self._flat).shape, *rest)).reshape(flat.size, -1)
            array = _added_up(rows, flat.ravel(), prod(self._lengths)).reshape(*self._lengths, *rest)
        array = array.transpose(self._back)
        if all(is_whole := self._is_whole):
            return array
        result = np.zeros(np.where(is_whole, array.shape, self._shape))
        result[tuple(slice(None) if flag else part for flag, part in zip(is_whole, self._slices, strict=True))] = array
        return result


class SlidingIndex:
    """One code runs `along` an axis from several starts, as that of `x[t - k]` does. Only the starts are picked."""

    def __init__(self, codes: Sequence[Tensor], shape: tuple[int, ...], place: int, along: Axis) -> None:
        self._place, self._length, self._whole = place, along.length, shape[place]
        starts, rows = [*codes[:place], at_start(codes[place], along), *codes[place + 1 :]], run(0, along.length)
        self._starts = shape[place] - along.length + 1
        virtual = (*shape[:place], self._starts, *shape[place + 1 :], along.length)
        self._index = Index([*starts, Tensor(rows, (along,))], virtual)
        self.axes = self._index.axes

    def read(self, array: np.ndarray) -> Tensor:
        if array.shape[place := self._place] == 1:
            return self._index.read(array[..., None])
        shape = (*array.shape[:place], self._starts, *array.shape[place + 1 :], self._length)
        return self._index.read(as_strided(array, shape, (*array.strides, array.strides[place]), writeable=False))

    def spread(self, tensor: Tensor) -> np.ndarray:
        by_start = np.moveaxis(self._index.spread(tensor), (self._place, -1), (0, 1))
        result = np.zeros((self._whole, *by_start.shape[2:]))
        for start in range(self._starts):
            result[start : start + self._length] += by_start[start % len(by_start)]
        return np.moveaxis(result, 0, self._place)


def index_of(codes: Sequence[Tensor], shape: tuple[int, ...]) -> Index | SlidingIndex:
    used = [axis for code in codes for axis in code.axes]
    for place, code in enumerate(codes):
        if len(code.axes) > 1 and is_counted(code.array):
            axis, spacing = max(zip(code.axes, spacings(code.array), strict=True), key=lambda each: each[0].length)
            if spacing == 1 and used.count(axis) == 1:
                return SlidingIndex(codes, shape, place, axis)
    return Index(codes, shape)


def at_start(codes: Tensor, axis: Axis) -> Tensor:
    key: tuple = (*(0 if own is axis else slice(None) for own in codes.axes), ...)
    return Tensor(codes.array[key], tuple(own for own in codes.axes if own is not axis))


def _added_up(rows: np.ndarray, places: np.ndarray, count: int) -> np.ndarray:
    if rows.shape[1] == 1:
        return np.bincount(places, rows[:, 0], count)
    if len(rows) * count <= _FEW_TO_ADD:
        return 1.0 * (np.arange(count)[:, None] == places) @ rows
    return sparse.csc_array((np.ones(len(rows)), places, np.arange(len(rows) + 1)), (count, len(rows))) @ rows


def is_a_slice(codes: Tensor) -> bool:
    return bool(as_slice(codes.array))


def is_sorted(codes: Tensor) -> bool:
    """Of codes along one axis."""
    return is_counted(codes.array) or bool(np.diff(codes.array).min() >= 0)
