"""Tensors of values: long axes are loops, and short ones are unrolled into cells."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from math import prod

import numpy as np

from hydedsl.native.algebra import NEUTRAL, is_const
from hydedsl.native.ir import Buffer, Kind, Loop, Loops, Value, Write
from hydedsl.native.special import Special

MOST_CELLS = 100

type Shape = tuple[int, ...]


class TooManyCells(Exception):
    """Unrolling axes of this length makes too much code."""


@dataclass(frozen=True, eq=False)
class Tensor:
    """`cells` is an array of values, with length 1 along each long axis."""

    shape: Shape
    cells: np.ndarray


type Operand = Tensor | np.ndarray


class Tensors:
    def __init__(self, longest_unrolled: int) -> None:
        self.math = Special()
        self._longest_unrolled = longest_unrolled

    def axis_loops(self, shape: Shape) -> list[Loop | None]:
        """The loop of each axis, or None where it is unrolled."""
        return [Loop(n, shape[:axis].count(n)) if n > self._longest_unrolled else None for axis, n in enumerate(shape)]

    def nest(self, shape: Shape) -> Loops:
        return tuple(sorted(filter(None, self.axis_loops(shape))))

    def cell_shape(self, shape: Shape) -> Shape:
        cells = tuple(1 if n > self._longest_unrolled else n for n in shape)
        if prod(cells) > MOST_CELLS:
            raise TooManyCells
        return cells

    def build(self, shape: Shape, make: Callable[[Shape], Value]) -> Tensor:
        cells = np.empty(self.cell_shape(shape), object)
        for cell in product(*map(range, cells.shape)):
            cells[cell] = make(cell)
        return Tensor(shape, cells)

    def coordinates(self, shape: Shape, cell: Shape) -> list[Value]:
        """The index along each axis, within one cell."""
        pairs = zip(self.axis_loops(shape), cell, strict=True)
        return [self.math.index(loop) if loop else self.math.const(place, Kind.INT) for loop, place in pairs]

    def lift(self, operand: Operand, kind: Kind | None = None) -> Tensor:
        if isinstance(operand, Tensor):
            return operand
        loops = self.axis_loops(operand.shape)
        kind = kind or (Kind.BOOL if operand.dtype == bool else Kind.FLOAT)

        def entry(cell: Shape) -> Value:
            if not any(loops):
                return self.math.const(operand[cell], kind)
            entries = operand[tuple(slice(None) if loop else place for loop, place in zip(loops, cell, strict=True))]
            return self.math.array(entries, [loop for loop in loops if loop], kind)

        return self.build(operand.shape, entry)

    def _moved(self, cells: np.ndarray, loops: Sequence[Loop | None], shape: Shape) -> Tensor:
        """Cells whose axes ran over `loops`, as a tensor of a shape to which they broadcast."""
        pairs = [(old, new) for old, new in zip(loops, self.axis_loops(shape), strict=True) if old and new]
        if any(old != new for old, new in pairs):
            indices = {old: self.math.index(new) for old, new in pairs}
            cells = np.frompyfunc(lambda value: self.math.at(value, indices), 1, 1)(cells)
        cell_shape = self.cell_shape(shape)
        return Tensor(shape, cells if cells.shape == cell_shape else np.broadcast_to(cells, cell_shape))

    def broadcast(self, operand: Operand, shape: Shape) -> Tensor:
        tensor = self.lift(operand)
        if tensor.shape == shape:
            return tensor
        padding = [None] * (len(shape) - len(tensor.shape))
        return self._moved(tensor.cells, padding + self.axis_loops(tensor.shape), shape)

    def shuffle(self, operand: Operand, order: Sequence[int | None]) -> Tensor:
        """The axes in this order, with a new one for each None. Those left out have length 1."""
        tensor = self.lift(operand)
        kept = [axis for axis in order if axis is not None]
        cells = tensor.cells.transpose(kept + [axis for axis in range(len(tensor.shape)) if axis not in kept])
        cells = cells.reshape([1 if axis is None else tensor.cells.shape[axis] for axis in order])
        loops = self.axis_loops(tensor.shape)
        shape = tuple(1 if axis is None else tensor.shape[axis] for axis in order)
        return self._moved(cells, [None if axis is None else loops[axis] for axis in order], shape)

    def map(self, function: Callable[..., Value], *operands: Operand) -> Tensor:
        shapes = {operand.shape for operand in operands}
        shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
        cells = [self.broadcast(operand, shape).cells for operand in operands]
        return self.build(shape, lambda cell: function(*(each[cell] for each in cells)))

    def reduce(self, how: str, tensor: Tensor, axes: Sequence[int]) -> Tensor:
        loops = self.axis_loops(tensor.shape)
        over = tuple(sorted(filter(None, (loops[axis] for axis in axes))))
        kept = [axis for axis in range(len(loops)) if axis not in axes]
        grouped = tensor.cells.transpose([*kept, *axes])
        cells = np.empty(grouped.shape[: len(kept)], object)
        for cell in np.ndindex(cells.shape):
            parts = list(grouped[(*cell, ...)].flat) or [self.math.const(NEUTRAL[how])]
            cells[cell] = self.math.reduce(how, reduce(lambda a, b: self.math.combine(how, a, b), parts), over)
        return self._moved(cells, [loops[axis] for axis in kept], tuple(tensor.shape[axis] for axis in kept))

    def _candidates(self, shape: Shape, where: Sequence[Value]) -> Iterator[tuple[Shape, Value, dict[Loop, Value]]]:
        """The cells that coordinates may fall in, each with the condition that they do and its loops' indices."""
        math, loops = self.math, self.axis_loops(shape)
        options = []
        for length, loop, coordinate in zip(shape, loops, where, strict=True):
            if loop or length == 1 or is_const(coordinate):
                options.append([(0 if loop or length == 1 else coordinate.detail, math.const(True, Kind.BOOL))])
            else:
                places = [math.const(place, Kind.INT) for place in range(length)]
                options.append([(place.detail, math.make("ieq", (coordinate, place), Kind.BOOL)) for place in places])
        indices = {loop: coordinate for loop, coordinate in zip(loops, where, strict=True) if loop}
        for choice in product(*options):
            hit = reduce(math.both, (condition for _, condition in choice), math.const(True, Kind.BOOL))
            yield tuple(place for place, _ in choice), hit, indices

    def gather(self, operand: Operand, shape: Shape, where: Callable[[Shape], Sequence[Value]]) -> Tensor:
        """A tensor of `shape`. For each of its cells, `where` gives the coordinates in the operand."""
        source = self.lift(operand)

        def entry(cell: Shape) -> Value:
            found = None
            for place, hit, indices in self._candidates(source.shape, where(cell)):
                value = self.math.at(source.cells[place], indices)
                found = self.math.select(hit, value, found) if found else value
            return found or self.math.const(0.0)

        return self.build(shape, entry)

    def scatter(self, operand: Operand, updates: Tensor, where: Callable[[Shape], Sequence[Value]], how: str) -> Tensor:
        """The operand with `updates` set or added. For each of their cells, `where` gives the coordinates."""
        math, target = self.math, self.lift(operand)
        cells, nest, update_nest = target.cells.copy(), self.nest(target.shape), self.nest(updates.shape)
        writes: dict[Shape, list[Write]] = {}
        for cell, update in np.ndenumerate(updates.cells):
            for place, hit, indices in self._candidates(target.shape, where(cell)):
                value = math.select(hit, update, 0.0) if how == "add" else update
                address = math.packed(nest, indices)
                aligned = address is math.packed(nest) and set(nest) <= set(update_nest)
                if aligned and how == "add":
                    extra = tuple(loop for loop in update_nest if loop not in nest)
                    cells[place] = math.add(cells[place], math.reduce("add", value, extra))
                elif aligned and nest == update_nest:
                    cells[place] = math.select(hit, value, cells[place])
                else:
                    if how == "set":
                        # What misses this cell lands in the padding.
                        address = math.select(hit, address, math.const(-1, Kind.INT))
                    writes.setdefault(place, []).append(Write(update_nest, address, math.real(value), how))
        for place, phase in writes.items():
            cells[place] = math.whole(nest, Kind.FLOAT, [*self._phases_holding(cells[place], nest), phase])
        return Tensor(target.shape, cells)

    def _phases_holding(self, value: Value, nest: Loops) -> Sequence[Sequence[Write]]:
        """Writes that leave a value in a buffer. Those of an earlier scatter are taken over, to spare a copy."""
        if value.op == "load" and value.kind is Kind.FLOAT and value.args[0] is self.math.packed(nest):
            phases = value.detail.phases
            if len(phases) > 1 and phases[0][0].loops == nest and phases[-1][0].combine == "set":
                return phases
        return [self.math.filling(self.math.real(value), nest)]

    def strides(self, shape: Shape) -> list[int]:
        """A layout in the order of the loops: the longest axis is innermost."""
        order = sorted(range(len(shape)), key=shape.__getitem__)
        return [prod(shape[inner] for inner in order[order.index(axis) + 1 :]) for axis in range(len(shape))]

    def address(self, shape: Shape, cell: Shape, strides: Sequence[int], start: Value) -> Value:
        return self.math.linear(0, [(1, start), *zip(strides, self.coordinates(shape, cell), strict=True)])

    def view(self, buffer: Buffer, shape: Shape, strides: Sequence[int], start: Value) -> Tensor:
        return self.build(shape, lambda cell: self.math.load(buffer, self.address(shape, cell, strides, start)))

    def writes(self, operand: Operand, strides: Sequence[int], start: Value) -> list[Write]:
        """The writes that lay a tensor out in memory, as floats."""
        tensor = self.lift(operand)
        return [
            Write(self.nest(tensor.shape), self.address(tensor.shape, cell, strides, start), self.math.real(value))
            for cell, value in np.ndenumerate(tensor.cells)
        ]


def row_major(shape: Shape) -> list[int]:
    return [prod(shape[axis + 1 :]) for axis in range(len(shape))]
