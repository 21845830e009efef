"""Operations on stacks of matrices, as calls of `routines`. Their code does not grow with the size."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from math import prod

import numpy as np

from hydedsl.native.indexing import along, diagonal, join, take
from hydedsl.native.ir import PADDING, Buffer, Kind, Routine, Value, Window, Write, linear_terms
from hydedsl.native.jit import host_lanes
from hydedsl.native.routines import TILE_ROWS, routine_address
from hydedsl.native.tensors import Operand, Shape, Tensor, Tensors, TooManyCells, row_major

# Each cell is copied in and out by code of its own.
_MOST_CELLS = 16


@dataclass(frozen=True)
class _Layout:
    """Matrices in memory, one after another and row by row. Several axes can serve together as rows or columns."""

    shape: Shape
    rows: tuple[int, ...]
    columns: tuple[int, ...]
    is_padded: bool = False  # To whole tiles.
    is_upside_down: bool = False

    @classmethod
    def of(cls, shape: Shape, more_rows: Sequence[int] = (), more_columns: Sequence[int] = ()) -> "_Layout":
        """With the longest of several axes innermost, as it is in loops."""
        *_, row, column = range(len(shape))
        groups = [*more_rows, row], [*more_columns, column]
        rows, columns = (tuple(sorted(axes, key=shape.__getitem__)) for axes in groups)
        return cls(shape, rows, columns)

    def transposed(self) -> "_Layout":
        return replace(self, rows=self.columns, columns=self.rows)

    @property
    def follows_loops(self) -> bool:
        """Whether loops over such a tensor run along its rows, and not down its columns."""
        row, column = self.rows[-1], self.columns[-1]
        return (self.shape[column], column) > (self.shape[row], row)

    @property
    def height(self) -> int:
        return prod(self.shape[axis] for axis in self.rows)

    @property
    def width(self) -> int:
        return prod(self.shape[axis] for axis in self.columns)

    @property
    def lanes(self) -> int:
        """The width of a tile."""
        return next((lanes for lanes in (1, host_lanes()) if self.width <= lanes), min(PADDING, 2 * host_lanes()))

    @property
    def stack(self) -> Shape:
        """The lengths of the axes in front, with 1 for those that serve as rows or columns."""
        return tuple(1 if axis in self.rows + self.columns else n for axis, n in enumerate(self.shape[:-2]))

    @property
    def room(self) -> tuple[int, int]:
        """The height and width that one matrix takes up."""
        if not self.is_padded:
            return self.height, self.width
        return self.height + -self.height % TILE_ROWS, _staggered(self.width + -self.width % self.lanes)

    @property
    def size(self) -> int:
        return prod(self.stack) * self._pitch

    @property
    def _pitch(self) -> int:
        return _staggered(prod(self.room)) if self.is_padded else prod(self.room)

    @property
    def start(self) -> int:
        return (self.height - 1) * self.room[1] if self.is_upside_down else 0

    @property
    def strides(self) -> list[int]:
        strides = dict(enumerate(self._pitch * stride for stride in row_major(self.stack)))
        for axes, unit in ((self.rows, -self.room[1] if self.is_upside_down else self.room[1]), (self.columns, 1)):
            lengths = tuple(self.shape[axis] for axis in axes)
            strides.update(zip(axes, (unit * stride for stride in row_major(lengths)), strict=True))
        return [strides[axis] * (length > 1) for axis, length in enumerate(self.shape)]

    def window(self, buffer: Buffer, start: int = 0) -> Window:
        return Window(buffer, start, tuple(self.strides[:-2]), self.room[1], 1)


class Tiled:
    """Operands have the same number of axes, and those in front broadcast."""

    def __init__(self, tensors: Tensors) -> None:
        self._tensors, self._math = tensors, tensors.math

    def product(self, left: Operand, right: Operand) -> Tensor:
        tall, wide = _unshared_axes(left, right), _unshared_axes(right, left)
        shape = (*np.broadcast_shapes(left.shape[:-2], right.shape[:-2]), left.shape[-2], right.shape[-1])
        result = _Layout.of(shape, tall, wide)
        factors = [(left, _Layout.of(left.shape, more_rows=tall)), (right, _Layout.of(right.shape, more_columns=wide))]
        if not result.follows_loops:
            result, factors = result.transposed(), [(factor, layout.transposed()) for factor, layout in factors[::-1]]
        windows = [self._read(*factors[0]), self._read(*factors[1], any_way=False)]
        return self._run("multiply", None, result, windows, depth=left.shape[-1])

    def cholesky(self, matrix: Operand) -> Tensor:
        factor = self._run("factor", matrix, _Layout.of(matrix.shape).transposed())
        return self._tensors.map(self._math.select, np.tri(matrix.shape[-1], dtype=bool), factor, np.zeros(()))

    def substitution(self, matrix: Operand, right: Operand, lower: bool, unit_diagonal: bool) -> Tensor:
        """All the right sides that share a matrix are solved in one call."""
        if unit_diagonal:
            numbers = _counting(matrix.shape[-1])
            is_diagonal = self._tensors.map(partial(self._math.compare, "eq"), numbers[:, None], numbers)
            matrix = self._tensors.map(self._math.select, is_diagonal, np.ones(()), matrix)
        shape = (*np.broadcast_shapes(matrix.shape[:-2], right.shape[:-2]), *right.shape[-2:])
        sides = _Layout.of(shape, more_columns=_unshared_axes(right, matrix))
        triangle = self._read(matrix, _Layout.of(matrix.shape))
        if not lower:
            # Read from its last entry backwards, the matrix is lower triangular.
            down, across = triangle.row_step, triangle.column_step
            corner = triangle.start + (sides.height - 1) * (down + across)
            triangle = triangle._replace(start=corner, row_step=-down, column_step=-across)
        return self._run("substitute", right, replace(sides, is_upside_down=not lower), [triangle])

    def inverse(self, matrix: Operand) -> Tensor:
        math = self._math

        def exchange(origin: Value, column: Value) -> Value:
            return math.select(math.compare("eq", math.abs(origin), column), math.div(origin, column), 0.0)

        factors, origins = self._eliminated(matrix)
        exchanges = self._tensors.map(exchange, origins, _counting(matrix.shape[-1]))
        halfway = self.substitution(factors, exchanges, lower=True, unit_diagonal=True)
        return self.substitution(factors, halfway, lower=False, unit_diagonal=False)

    def determinant(self, matrix: Operand) -> Tensor:
        *_, row, column = range(len(matrix.shape))
        pivots = diagonal(self._tensors, self._eliminated(matrix)[0], (row, column))
        return self._tensors.reduce("mul", pivots, [row])

    def _eliminated(self, matrix: Operand) -> tuple[Tensor, Tensor]:
        """L and U in one matrix; and a column that has the number from 1 of each row's origin, with its sign."""
        tensors, last, size = self._tensors, len(matrix.shape) - 1, matrix.shape[-1]
        numbers = tensors.broadcast(_counting(size)[:, None], (*matrix.shape[:-1], 1))
        numbered = join(tensors, [matrix, numbers], last)
        both = self._run("eliminate", numbered, _Layout.of(numbered.shape))
        return take(tensors, both, along(last, slice(size))), take(tensors, both, along(last, slice(size, None)))

    def _run(
        self, name: str, initial: Operand | None, layout: _Layout, windows: Sequence[Window] = (), depth: int = 0
    ) -> Tensor:
        """What a routine leaves in a matrix that starts as `initial`."""
        layout = replace(layout, is_padded=True)
        writes = () if initial is None else self._writes(initial, layout)
        blank = layout.window(Buffer(layout.size, Kind.FLOAT))
        lengths = layout.height, layout.width, depth
        outcome = self._math.outcome(
            Routine(routine_address(name, layout.lanes), lengths, layout.stack, (blank, *windows)), writes
        )
        return self._view(outcome, layout, layout.start)

    def _read(self, operand: Operand, layout: _Layout, any_way: bool = True) -> Window:
        """In place, if the entries are in memory already. Unless `any_way`, those of a row must lie side by side."""
        tensor, ways = self._tensors.lift(operand), [layout]
        if any_way:
            ways.insert(layout.follows_loops, layout.transposed())

        def window(way: _Layout, buffer: Buffer, start: int = 0) -> Window:
            found = way.window(buffer, start)
            return found if way.rows == layout.rows else found._replace(row_step=1, column_step=found.row_step)

        if (first := tensor.cells.flat[0]).op == "load" and first.kind is Kind.FLOAT:
            start, _ = linear_terms(first.args[0])
            for way in (*ways, *(replace(each, is_padded=True) for each in ways)):
                if (self._view(first.detail, way, start).cells == tensor.cells).all():
                    return window(way, first.detail, start)
        return window(ways[0], self._math.buffer(ways[0].size, Kind.FLOAT, [self._writes(tensor, ways[0])]))

    def _view(self, buffer: Buffer, layout: _Layout, start: int) -> Tensor:
        return self._tensors.view(buffer, layout.shape, layout.strides, self._math.const(start, Kind.INT))

    def _writes(self, operand: Operand, layout: _Layout) -> tuple[Write, ...]:
        tensor = self._tensors.broadcast(operand, layout.shape)
        if tensor.cells.size > _MOST_CELLS:
            raise TooManyCells
        return tuple(self._tensors.writes(tensor, layout.strides, self._math.const(layout.start, Kind.INT)))


def _staggered(step: int) -> int:
    """Entries that are a large power of two apart would evict each other from the cache."""
    return step if step % 64 else step + 8


def _unshared_axes(operand: Operand, other: Operand) -> list[int]:
    """The axes in front along which the operand changes and the other does not."""
    return [axis for axis, length in enumerate(operand.shape[:-2]) if other.shape[axis] == 1 < length]


@lru_cache(maxsize=16)
def _counting(size: int) -> np.ndarray:
    """The same array each time, so that an inverse and its gradient are seen to make the same calls."""
    return np.arange(1.0, size + 1)
