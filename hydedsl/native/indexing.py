"""NumPy's indexing, reshaping and joining, as gathers and scatters."""

from collections.abc import Sequence
from math import prod

import numpy as np

from hydedsl.native.ir import Kind, Unsupported, Value
from hydedsl.native.tensors import Operand, Shape, Tensor, Tensors, row_major

type Index = slice | Operand


class Selection:
    """What `array[indices]` picks from an array of a given shape."""

    def __init__(self, tensors: Tensors, source: Shape, indices: Sequence[Index]) -> None:
        self._tensors = tensors
        entries = [entry for index in indices for entry in _without_masks(index)]
        entries += [slice(None)] * (len(source) - len(entries))
        ranges = {axis: range(source[axis])[entry] for axis, entry in enumerate(entries) if isinstance(entry, slice)}
        arrays = {axis: entry for axis, entry in enumerate(entries) if not isinstance(entry, slice)}
        block = np.broadcast_shapes(*(array.shape for array in arrays.values()))
        # The arrays' axes stand where the arrays did if those are neighbours, and otherwise first.
        before = min(arrays) if arrays and max(arrays) - min(arrays) < len(arrays) else 0
        lengths = [len(each) for each in ranges.values()]
        self.shape: Shape = (*lengths[:before], *block, *lengths[before:])
        self._axes: dict[int, Tensor | tuple[int, range]] = {
            axis: (place if place < before else place + len(block), steps)
            for place, (axis, steps) in enumerate(ranges.items())
        }
        for axis, array in arrays.items():
            order = [*range(len(array.shape)), *[None] * (len(lengths) - before)]
            self._axes[axis] = tensors.broadcast(
                tensors.shuffle(self._positions(array, source[axis]), order), self.shape
            )

    def _positions(self, array: Operand, length: int) -> Tensor:
        if isinstance(array, Tensor):
            return self._tensors.map(lambda number: self._tensors.math.position(number, length), array)
        lowest, highest = (array.min(), array.max()) if array.size else (0, -1)
        if not -length <= lowest <= highest + 1 <= length:
            raise IndexError(f"an index lies outside an axis of length {length}")
        return self._tensors.lift(np.asarray(array.astype(np.int64) % length) if lowest < 0 else array, Kind.INT)

    def __call__(self, cell: Shape) -> list[Value]:
        here = self._tensors.coordinates(self.shape, cell)
        return [
            rule.cells[cell]
            if isinstance(rule, Tensor)
            else self._tensors.math.linear(rule[1].start, [(rule[1].step, here[rule[0]])])
            for _, rule in sorted(self._axes.items())
        ]


def _without_masks(index: Index) -> Sequence[Index]:
    if isinstance(index, np.ndarray) and index.dtype == bool:
        return np.nonzero(index)
    if isinstance(index, Tensor) and any(value.kind is Kind.BOOL for value in index.cells.flat):
        raise Unsupported("indexing by a mask that is not constant")
    return [index]


def take(tensors: Tensors, source: Operand, indices: Sequence[Index]) -> Tensor:
    selection = Selection(tensors, source.shape, indices)
    return tensors.gather(source, selection.shape, selection)


def put(tensors: Tensors, target: Operand, indices: Sequence[Index], updates: Operand, how: str = "set") -> Tensor:
    selection = Selection(tensors, target.shape, indices)
    return tensors.scatter(target, tensors.broadcast(updates, selection.shape), selection, how)


def zeros(shape: Shape) -> np.ndarray:
    return np.broadcast_to(0.0, shape)


def along(axis: int, index: Index) -> list[Index]:
    return [*[slice(None)] * axis, index]


def diagonal(tensors: Tensors, source: Operand, axes: tuple[int, int], offset: int = 0) -> Tensor:
    others = [axis for axis in range(len(source.shape)) if axis not in axes]
    rows, columns = np.nonzero(np.eye(source.shape[axes[0]], source.shape[axes[1]], offset))
    return take(tensors, tensors.shuffle(source, [*others, *axes]), [*along(len(others), rows), columns])


def join(tensors: Tensors, parts: Sequence[Operand], axis: int) -> Tensor:
    *starts, end = np.cumsum([0, *(part.shape[axis] for part in parts)]).tolist()
    shape = (*parts[0].shape[:axis], end, *parts[0].shape[axis + 1 :])
    return assemble(tensors, shape, [((*[0] * axis, start), part) for start, part in zip(starts, parts, strict=True)])


def assemble(tensors: Tensors, shape: Shape, blocks: Sequence[tuple[Shape, Operand]]) -> Tensor:
    """Blocks that cover a tensor, each with the leading coordinates of its corner."""
    loops = tensors.axis_loops(shape)
    if not any(loop and corner[axis] for corner, _ in blocks for axis, loop in enumerate(loops[: len(corner)])):
        whole = tensors.lift(zeros(shape))
        for corner, block in blocks:
            whole = put(tensors, whole, [slice(at, at + n) for at, n in zip(corner, block.shape, strict=False)], block)
        return whole
    math, strides, writes = tensors.math, tensors.strides(shape), []
    for corner, block in blocks:
        start = sum(at * stride for at, stride in zip(corner, strides, strict=False))
        writes += tensors.writes(block, strides, math.const(start, Kind.INT))
    return tensors.view(math.buffer(prod(shape), Kind.FLOAT, [writes]), shape, strides, math.const(0, Kind.INT))


def reshape(tensors: Tensors, source: Operand, shape: Shape) -> Tensor:
    kept = [axis for axis, length in enumerate(source.shape) if length != 1]
    if [source.shape[axis] for axis in kept] == [length for length in shape if length != 1]:
        axes = iter(kept)
        return tensors.shuffle(source, [None if length == 1 else next(axes) for length in shape])
    start = tensors.math.const(0, Kind.INT)

    def flat_place(of: Shape, cell: Shape) -> list[Value]:
        return [tensors.address(of, cell, row_major(of), start)]

    flat = source
    if len(source.shape) != 1:
        blank = zeros((prod(shape),))
        flat = tensors.scatter(blank, tensors.lift(source), lambda cell: flat_place(source.shape, cell), "set")
    return tensors.gather(flat, shape, lambda cell: flat_place(shape, cell))
