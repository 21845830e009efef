"""Arrays with named axes, and sums of their products."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from hydedsl.inference.variational.routes import Route, route_of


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
    repeats, order, left, route = _recipe(tuple([tensor.axes for tensor in tensors]), tuple(axes), tuple(kept))
    scale *= repeats * prod([float(tensor.array) for tensor in tensors if not tensor.axes])
    if not (arrays := [tensors[place].array for place in order]):
        return Tensor(np.array(scale))
    if scale != 1 and arrays[0].size < prod([axis.length for axis in left]):
        arrays[0], scale = arrays[0] * scale, 1
    result = np.asarray(route(*arrays))
    if scale != 1:
        result = np.multiply(result, scale, out=result if is_new(result, arrays) else np.empty(result.shape))
    return Tensor(result, left)


@lru_cache(maxsize=4096)
def _recipe(
    inputs: tuple[tuple[Axis, ...], ...], axes: tuple[Axis, ...], kept: tuple[Axis, ...]
) -> tuple[int, list[int], tuple[Axis, ...], Route]:
    """The length of the axes that no input has; the inputs with any, smallest first; the result's axes; the route."""
    present = tuple(dict.fromkeys(axis for own in inputs for axis in own))
    repeats = prod(axis.length for axis in axes if axis not in present and axis not in kept)
    order = sorted((at for at, own in enumerate(inputs) if own), key=lambda at: prod(a.length for a in inputs[at]))
    left = tuple(axis for axis in kept if axis in present)
    places = tuple(tuple(map(present.index, each)) for each in (*(inputs[at] for at in order), left))
    return repeats, order, left, route_of(places, tuple(axis.length for axis in present))


def is_new(result: np.ndarray, sources: Iterable[np.ndarray]) -> bool:
    return not any(np.may_share_memory(result, source) for source in sources)
