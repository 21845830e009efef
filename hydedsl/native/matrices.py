"""Linear algebra on stacks of matrices, each operation in whichever way is quicker at its size.

A matrix that cannot be factored or inverted gives entries that are not finite.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from hydedsl.native.ir import Value
from hydedsl.native.tensors import Operand, Tensor, Tensors, TooManyCells
from hydedsl.native.tiled import Tiled
from hydedsl.native.unrolled import Unrolled

# Unrolled code grows with the cube of the size. Past the smallest sizes, only a tall stack pays for compiling it.
_ALWAYS_UNROLLED, _LARGEST_UNROLLED, _TALL_STACK = 4, 16, 32
# Tiles win by using each entry many times, which they cannot if any of the three lengths is short.
_SHORTEST_TILED = 5


def _method(tensors: Tensors, matrix: Operand, uses: int) -> Tiled | Unrolled:
    """`uses` counts the matrices or the right sides."""
    size = matrix.shape[-1]
    if size > _ALWAYS_UNROLLED and not tensors.nest((size,)):
        # All that is done with such a matrix compiles twice as fast in loops, and runs as fast.
        raise TooManyCells
    largest = _LARGEST_UNROLLED if uses >= _TALL_STACK else _ALWAYS_UNROLLED
    return Unrolled(tensors) if size <= largest else Tiled(tensors)


def transpose(tensors: Tensors, matrix: Operand) -> Tensor:
    *stack, rows, columns = range(len(matrix.shape))
    return tensors.shuffle(matrix, [*stack, columns, rows])


def product(tensors: Tensors, left: Operand, right: Operand, adjoints: Sequence[bool]) -> Tensor:
    """`adjoints` says which factors carry a gradient backwards."""
    math = tensors.math
    stacks = list(zip(left.shape[:-2], right.shape[:-2], strict=True))
    height = left.shape[-2] * prod(mine for mine, other in stacks if other == 1)
    width = right.shape[-1] * prod(mine for other, mine in stacks if other == 1)
    lengths, calls = (height, left.shape[-1], width), prod(a for a, b in stacks if a == b)

    def multiply(a: Value, b: Value) -> Value:
        return math.scale(b, a) if adjoints[1] else math.scale(a, b) if adjoints[0] else math.mul(a, b)

    if min(lengths) > 0 and max(lengths) <= _LARGEST_UNROLLED and calls >= _TALL_STACK:
        return Unrolled(tensors).product(left, right, multiply)
    if min(lengths) >= _SHORTEST_TILED:
        left, right = (
            tensors.map(math.mended, factor) if any(adjoints) and not is_adjoint else factor
            for factor, is_adjoint in zip((left, right), adjoints, strict=True)
        )
        return Tiled(tensors).product(left, right)
    *stack, rows, columns = range(len(left.shape))
    left = tensors.shuffle(left, [*stack, rows, columns, None])
    right = tensors.shuffle(right, [*stack, None, rows, columns])
    return tensors.reduce("add", tensors.map(multiply, left, right), [columns])


def cholesky(tensors: Tensors, matrix: Operand, lower: bool) -> Tensor:
    if not lower:
        return transpose(tensors, cholesky(tensors, transpose(tensors, matrix), lower=True))
    return _method(tensors, matrix, prod(matrix.shape[:-2])).cholesky(matrix)


def substitution(
    tensors: Tensors, matrix: Operand, right: Operand, lower: bool, unit_diagonal: bool, is_adjoint: bool
) -> Tensor:
    """Solves with a triangular matrix. An adjoint of 0 stays 0, even if the matrix is not made of numbers."""
    math = tensors.math

    def mended(entry: Value, side: Value) -> Value:
        is_known = math.either(math.compare("eq", entry, entry), math.truth(side))
        return math.select(is_known, entry, 0.0)

    sides = prod(np.broadcast_shapes(matrix.shape[:-2], right.shape[:-2])) * right.shape[-1]
    solved = _method(tensors, matrix, sides).substitution(matrix, right, lower, unit_diagonal)
    return tensors.map(mended, solved, right) if is_adjoint else solved


def inverse(tensors: Tensors, matrix: Operand) -> Tensor:
    return _method(tensors, matrix, prod(matrix.shape[:-2])).inverse(matrix)


def determinant(tensors: Tensors, matrix: Operand) -> Tensor:
    return Tiled(tensors).determinant(matrix)
