"""Operations on stacks of small matrices, written out entry by entry, so that the vectors run along the stack."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce

import numpy as np

from hydedsl.native.indexing import along, assemble, take
from hydedsl.native.ir import Value
from hydedsl.native.tensors import Operand, Tensor, Tensors


class Unrolled:
    """Operands have the same number of axes, and those in front broadcast."""

    def __init__(self, tensors: Tensors) -> None:
        self._tensors, self._math = tensors, tensors.math

    def product(self, left: Operand, right: Operand, multiply: Callable[[Value, Value], Value]) -> Tensor:
        terms = map(partial(self._tensors.map, multiply), self._parts(left, -1), self._parts(right, -2))
        return reduce(partial(self._tensors.map, self._math.add), terms)

    def cholesky(self, matrix: Operand) -> Tensor:
        tensors, math = self._tensors, self._math
        factor: list[list[Operand]] = []
        for place, entries in enumerate(self._entries(matrix)):
            row: list[Operand] = []
            for above, entry in zip(factor, entries, strict=False):
                rest = self._less_products(entry, zip(row, above, strict=False))
                row.append(tensors.map(math.div, rest, above[len(row)]))
            square = self._less_products(entries[place], zip(row, row, strict=True))
            root = tensors.map(partial(math.apply, "sqrt"), square)
            factor.append([*row, root, *[np.zeros(())] * len(entries[place + 1 :])])
        return self._assembled(factor)

    def substitution(self, matrix: Operand, right: Operand, lower: bool, unit_diagonal: bool) -> Tensor:
        tensors, entries, sides = self._tensors, self._entries(matrix), self._parts(right, -2)
        solved: dict[int, Operand] = {}
        for place in range(len(sides))[:: 1 if lower else -1]:
            rest = self._less_products(sides[place], ((entries[place][other], x) for other, x in solved.items()))
            solved[place] = rest if unit_diagonal else tensors.map(self._math.div, rest, entries[place][place])
        return self._assembled([[solved[place]] for place in sorted(solved)])

    def inverse(self, matrix: Operand) -> Tensor:
        """Gauss-Jordan elimination with partial pivoting, on rows that have the identity's beside them."""
        tensors, math, size = self._tensors, self._math, matrix.shape[-1]
        rows: list[Sequence[Operand]] = [
            [*row, *map(np.asarray, unit)] for row, unit in zip(self._entries(matrix), np.eye(size), strict=True)
        ]
        for place in range(size):
            for below in range(place + 1, size):
                pairs = list(zip(rows[place], rows[below], strict=True))
                swap = tensors.map(lambda a, b: math.compare("lt", math.abs(a), math.abs(b)), *pairs[place])
                rows[place], rows[below] = (
                    [tensors.map(math.select, swap, *pair[::way]) for pair in pairs] for way in (-1, 1)
                )
            pivot = [tensors.map(math.div, entry, rows[place][place]) for entry in rows[place]]
            rows = [
                [self._less_products(a, [(row[place], b)]) for a, b in zip(row, pivot, strict=True)] for row in rows
            ]
            rows[place] = pivot
        return self._assembled([row[size:] for row in rows])

    def _parts(self, operand: Operand, axis: int) -> list[Tensor]:
        """The slices of length 1 along one of the last axes: -2 gives a matrix's rows, and -1 a row's entries."""
        places = range(operand.shape[axis])
        return [take(self._tensors, operand, along(len(operand.shape) + axis, slice(n, n + 1))) for n in places]

    def _entries(self, matrix: Operand) -> list[list[Tensor]]:
        return [self._parts(row, -1) for row in self._parts(matrix, -2)]

    def _assembled(self, grid: Sequence[Sequence[Operand]]) -> Tensor:
        """From a grid of entries, or a column of whole rows."""
        *stack, _, width = shape = np.broadcast_shapes(*(part.shape for row in grid for part in row))
        blocks = [
            ((*[0] * len(stack), down, across), self._tensors.broadcast(part, shape))
            for down, row in enumerate(grid)
            for across, part in enumerate(row)
        ]
        return assemble(self._tensors, (*stack, len(grid), width * len(grid[0])), blocks)

    def _less_products(self, total: Operand, pairs: Iterable[tuple[Operand, Operand]]) -> Operand:
        math = self._math
        for pair in pairs:
            total = self._tensors.map(lambda rest, a, b: math.sub(rest, math.mul(a, b)), total, *pair)
        return total
