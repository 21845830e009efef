"""Arrays with named axes: sums of their products, and reading and writing a node's cells along them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from string import ascii_letters
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hydedsl.evaluate.counting import as_run

_FEW_TO_SEARCH, _SMALL, _SMALL_AND_PLAIN = 5, 2000, 50_000


@dataclass(frozen=True, eq=False)
class Axis:
    length: int


class Tensor(NamedTuple):
    """It is the same along any axis that it lacks."""

    array: np.ndarray
    axes: tuple[Axis, ...] = ()

    @classmethod
    def of(cls, array: np.ndarray, axes: Sequence[Axis]) -> Tensor:
        """Without the axes along which the array is broadcast."""
        if 1 not in array.shape and 0 not in array.strides:
            return cls(array, tuple(axes[: array.ndim]))
        kept = [length > 1 and stride != 0 for length, stride in zip(array.shape, array.strides, strict=True)]
        key = (*(slice(None) if flag else 0 for flag in kept), ...)
        return cls(array[key], tuple(axis for axis, flag in zip(axes, kept, strict=False) if flag))

    def along(self, axes: Sequence[Axis]) -> np.ndarray:
        """A view that broadcasts against these axes, which include its own."""
        if axes == self.axes:
            return self.array
        array = self.array.transpose([self.axes.index(axis) for axis in axes if axis in self.axes])
        return array[(*(slice(None) if axis in self.axes else None for axis in axes), ...)]

    def renamed(self, names: Mapping[Axis, Axis]) -> Tensor:
        axes = tuple(names.get(axis, axis) for axis in self.axes)
        if len(distinct := tuple(dict.fromkeys(axes))) < len(axes):
            places = [list(map(distinct.index, each)) for each in (axes, distinct)]
            return Tensor(np.einsum(self.array, *places), distinct)
        return Tensor(self.array, axes)

    def equals(self, other: Tensor) -> bool:
        return self.axes == other.axes and np.array_equal(self.array, other.array)


def axes_of(tensors: Iterable[Tensor]) -> tuple[Axis, ...]:
    return tuple(dict.fromkeys(axis for tensor in tensors for axis in tensor.axes))


def paired(operation: np.ufunc, one: Tensor, other: Tensor) -> Tensor:
    """Entry by entry, and without the axes along which the result is level."""
    axes = axes_of([one, other])
    array = np.asarray(operation(one.along(axes), other.along(axes)))
    for place in range(array.ndim):
        if (array == (first := array.take([0], place))).all():
            array = first
    return Tensor.of(array, axes)


def contract(scale: float, tensors: Sequence[Tensor], axes: Collection[Axis], kept: Collection[Axis] = ()) -> Tensor:
    """The product, summed over all the `axes` but those `kept`. The result may be a view of one of the tensors."""
    repeats, order, left, formula, path = _recipe(tuple([tensor.axes for tensor in tensors]), tuple(axes), tuple(kept))
    scale *= repeats * prod([float(tensor.array) for tensor in tensors if not tensor.axes])
    if not (arrays := [tensors[place].array for place in order]):
        return Tensor(np.array(scale))
    if scale != 1 and arrays[0].size < prod([axis.length for axis in left]):
        arrays[0], scale = arrays[0] * scale, 1
    result = np.asarray(np.einsum(formula, *arrays, optimize=path))
    if scale != 1:
        result = np.multiply(result, scale, out=result if is_new(result, arrays) else np.empty(result.shape))
    return Tensor(result, left)


@lru_cache(maxsize=4096)
def _recipe(
    inputs: tuple[tuple[Axis, ...], ...], axes: tuple[Axis, ...], kept: tuple[Axis, ...]
) -> tuple[int, list[int], tuple[Axis, ...], str, list | bool]:
    """The length of the axes that no input has; the inputs with any, smallest first; the result's axes; the route."""
    present = tuple(dict.fromkeys(axis for own in inputs for axis in own))
    repeats = prod(axis.length for axis in axes if axis not in present and axis not in kept)
    order = sorted((at for at, own in enumerate(inputs) if own), key=lambda at: prod(a.length for a in inputs[at]))
    left = tuple(axis for axis in kept if axis in present)
    places = tuple(tuple(map(present.index, each)) for each in (*(inputs[at] for at in order), left))
    return repeats, order, left, *_route(places, tuple(axis.length for axis in present))


def is_new(result: np.ndarray, sources: Iterable[np.ndarray]) -> bool:
    return not any(np.may_share_memory(result, source) for source in sources)


@lru_cache(maxsize=4096)
def _route(places: tuple[tuple[int, ...], ...], lengths: tuple[int, ...]) -> tuple[str, list | bool]:
    """The order of the pairs decides everything: the best makes no array over rows, columns and sources together."""
    *inputs, output = ("".join(ascii_letters[place] for place in each) for each in places)
    formula = f"{','.join(inputs)}->{output}"
    is_plain = len(inputs) == 2 and (len(output) == len(lengths) or (inputs[0] == inputs[1] and not output))
    if len(inputs) < 2 or prod(lengths) < (_SMALL_AND_PLAIN if is_plain else _SMALL):
        return formula, False
    blanks = [np.broadcast_to(0.0, [lengths[place] for place in each]) for each in places[:-1]]
    search = "optimal" if len(inputs) <= _FEW_TO_SEARCH else "greedy"
    return formula, np.einsum_path(formula, *blanks, optimize=(search, 2**60))[0]


class Index:
    """A code for each axis of an array. The array may have length 1 on an axis along which it is level."""

    def __init__(self, codes: Sequence[Tensor], shape: tuple[int, ...]) -> None:
        self._shape, self.axes = shape, axes_of(codes)
        used = [axis for code in codes for axis in code.axes]
        self._slices, self._sliced, self._gathered = list[slice](), dict[int, Axis](), list[int]()
        for place, code in enumerate(codes):
            part = _as_slice(code.array) if all(used.count(axis) == 1 for axis in code.axes) else None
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
            flat = flat * length + codes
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
        rows = np.broadcast_to(view, (*self._lengths, *view.shape[count:])).reshape(-1, *view.shape[count:])
        return Tensor.of(rows.take(self._flat, axis=0), (*self._picked, *others))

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


_ONE = Axis(1)


def _added_up(rows: np.ndarray, places: np.ndarray, count: int) -> np.ndarray:
    if rows.shape[1] == 1:
        return np.bincount(places, rows[:, 0], count)
    return sparse.csc_array((np.ones(len(rows)), places, np.arange(len(rows) + 1)), (count, len(rows))) @ rows


def is_a_slice(codes: Tensor) -> bool:
    return bool(_as_slice(codes.array))


def _as_slice(codes: np.ndarray) -> slice | None:
    if codes.ndim > 1:
        return None
    is_run = not codes.ndim or as_run(codes) or (np.diff(codes) == 1).all()
    return slice(int(codes.flat[0]), int(codes.flat[0]) + codes.size) if is_run else None
