"""Sets of cells, and reading and writing them in either array library. Where slices do, no index arrays are used."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import as_strided

from hydedsl.evaluate.counting import as_run, is_counted, places_of, run, spacings
from hydedsl.network.arrays import PYTENSOR, Array, is_symbolic, namespace, shape_of

type Shape = tuple[int, ...]

_FEW_ENTRIES = 2048  # Gathering so many takes less time than looking for slices.


def ramp(length: int, axis: int, ndim: int) -> np.ndarray:
    """0, 1, 2, ... along one of `ndim` axes."""
    return run(0, length).reshape([length if each == axis else 1 for each in range(ndim)])


def pad(array: Array, ndim: int) -> Array:
    """With new axes at the end."""
    return array if array.ndim == ndim else array[(..., *[None] * (ndim - array.ndim))]


def broadcast(array: Array, shape: Shape) -> Array:
    return array if shape_of(array) == shape else with_shape(namespace(array).broadcast_to(array, shape), shape)


def with_shape(array: Array, shape: Shape) -> Array:
    """PyTensor forgets some lengths, and the evaluator relies on them."""
    return array if shape_of(array) == shape else PYTENSOR.specify_shape(array, shape)


def compact(array: np.ndarray) -> np.ndarray:
    """A broadcast view with its repeats taken out."""
    return array if all(array.strides) else array[(*[slice(None if stride else 1) for stride in array.strides], ...)]


def both(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """`&`, which may give one of the masks itself. NumPy takes 30 times as long if one is a single entry."""
    one, other = (these, those) if these.size == 1 else (those, these)
    if one.size != 1 or other.size == 1 or one.ndim > other.ndim:
        return these & those
    return other if one.item() else np.zeros(other.shape, bool)


def either(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """Likewise `|`."""
    one, other = (these, those) if these.size == 1 else (those, these)
    if one.size != 1 or other.size == 1 or one.ndim > other.ndim:
        return these | those
    return np.ones(other.shape, bool) if one.item() else other


def as_slice(index: Array) -> slice | None:
    """The slice that an index along one axis amounts to, if any."""
    if is_symbolic(index) or index.size != max(index.shape, default=1) or not index.size:
        return None
    if found := as_run(index):
        return slice(found.start, found.stop)
    flat = index.ravel()
    start, stop = int(flat[0]), int(flat[-1]) + 1
    return slice(start, stop) if stop - start == len(flat) and (flat[1:] > flat[:-1]).all() else None


def take(array: Array, indices: Sequence[Array], ndim: int) -> Array:
    """`array[*indices]`, for an integer array with `ndim` axes for each of the array's."""
    if all(type(each) is np.ndarray for each in (array, *indices)) and np.broadcast(*indices).size <= _FEW_ENTRIES:
        return array[(*indices, ...)] if len(indices) else array.reshape((1,) * ndim)
    shape = np.broadcast_shapes((1,) * ndim, *map(shape_of, indices))
    spans = [[axis for axis, length in enumerate(shape_of(index)) if length != 1] for index in indices]
    taken = [axis for span in spans for axis in span]
    if any(len(span) > 1 for span in spans) and (view := _slid(array, indices, shape)) is not None:
        return view
    key: list[int | slice] = []
    sliced: dict[int, int] = {}
    gathered: dict[int, Array] = {}
    for index, span, length in zip(indices, spans, shape_of(array), strict=True):
        part = as_slice(index) if all(taken.count(axis) == 1 for axis in span) else None
        if part and not span:
            key.append(part.start)
            continue
        place = len(sliced) + len(gathered)
        key.append(part if part and part != slice(0, length) else slice(None))
        if part:
            sliced[place] = span[0]
        else:
            gathered[place] = index
    if any(entry != slice(None) for entry in key):
        array = array[(*key, ...)]
    block = sorted(set(taken) - set(sliced.values()))
    if gathered:
        array = _transpose(array, [*gathered, *sliced])
        if any(map(is_symbolic, indices)):
            array = PYTENSOR.as_tensor(array)
        flat = tuple(slice(None) if axis in block else 0 for axis in range(ndim))
        array = array[tuple(index if len(block) == ndim else index[flat] for index in gathered.values())]
    axes = [*block, *sliced.values()]
    array = _transpose(array, [axes.index(axis) for axis in sorted(axes)])
    if len(axes) < ndim:
        array = array[tuple(slice(None) if axis in axes else None for axis in range(ndim))]
    return with_shape(array, shape)


def _slid(array: Array, indices: Sequence[Array], shape: Shape) -> np.ndarray | None:
    """A view, if all the indices are evenly spaced, as those of `x[t - k]` are."""
    if is_symbolic(array) or any(is_symbolic(each) or not (is_counted(each) or each.size == 1) for each in indices):
        return None
    strides = np.array(array.strides) @ [spacings(each) for each in indices]
    return as_strided(array[tuple(slice(each.item(0), None) for each in indices)], shape, strides, writeable=False)


def _transpose(array: Array, order: list[int]) -> Array:
    return array if order == sorted(order) else array.transpose(order)


@dataclass(frozen=True, eq=False)
class Cells:
    """Some cells of a node, laid out in `shape`: as a grid if they form one, else in a row.

    The values of a multivariate distribution take up whole axes of the node; their lengths, `event`, follow `shape`.
    `indices` has an array for each of the node's axes, and these broadcast to both together.
    """

    indices: tuple[np.ndarray, ...]
    shape: Shape
    event: Shape = ()

    @classmethod
    def of(cls, mask: np.ndarray, event_axes: Sequence[int] = ()) -> Cells:
        if not mask.ndim and mask:
            return cls((), ())
        plate = [axis for axis in range(mask.ndim) if axis not in event_axes]
        chosen = compact(mask).any(axis=tuple(event_axes)) if event_axes else compact(mask)
        if chosen.all():
            found = tuple(ramp(mask.shape[axis], place, len(plate)) for place, axis in enumerate(plate))
        else:
            chosen = np.broadcast_to(chosen, [mask.shape[axis] for axis in plate])
            axes = range(len(plate))
            others = (tuple(a for a in axes if a != axis) for axis in axes)
            sides = [places_of(chosen.any(axis=rest) if rest else chosen) for rest in others]
            is_grid = np.prod([len(side) for side in sides]) == np.count_nonzero(chosen)
            found = np.ix_(*sides) if is_grid else np.nonzero(chosen)
        shape = np.broadcast_shapes(*(index.shape for index in found))
        ndim = len(shape) + len(event_axes)
        indices = {axis: pad(index, ndim) for axis, index in zip(plate, found, strict=True)}
        indices |= {axis: ramp(mask.shape[axis], len(shape) + place, ndim) for place, axis in enumerate(event_axes)}
        return cls(tuple(indices[axis] for axis in range(mask.ndim)), shape, tuple(mask.shape[a] for a in event_axes))

    @property
    def full_shape(self) -> Shape:
        return (*self.shape, *self.event)

    @cached_property
    def key(self) -> tuple:
        """What indexes these cells in the node's array."""
        runs = tuple(map(as_slice, self.indices))
        in_order = len(runs) == len(self.full_shape) and all(
            index.size == index.shape[axis] == self.full_shape[axis] for axis, index in enumerate(self.indices)
        )
        return runs if in_order and None not in runs else self.indices

    @property
    def is_sliced(self) -> bool:
        return self.key is not self.indices

    def at(self, places: np.ndarray) -> Cells:
        """Those at these places of the flattened layout, in a row."""
        where = np.unravel_index(places, self.shape) if self.shape else ()
        indices = (
            index[tuple(w if length > 1 else w[:1] * 0 for w, length in zip(where, index.shape, strict=False)) or None]
            for index in self.indices
        )
        return Cells(tuple(indices), (len(places),), self.event)

    def covers(self, shape: Shape) -> bool:
        """Whether the layout is that of a whole array of this shape."""
        return self.is_sliced and self.full_shape == shape if shape else True

    def read(self, array: Array) -> Array:
        return take(array, self.indices, len(self.full_shape))

    def written(self, array: Array, values: Array) -> Array:
        """A node's array with these cells set."""
        shape = shape_of(array)
        if self.covers(shape):
            return broadcast(values, shape)
        if is_symbolic(array) or is_symbolic(values):
            return with_shape(PYTENSOR.as_tensor(array)[self.key].set(values), shape)
        array = np.array(array)
        array[self.key] = values
        return array
