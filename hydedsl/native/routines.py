"""Machine code for dense matrices of any size. Each routine is compiled once in a process.

BLAS would do the same, but its threads fight those of the chains, and cannot be held back from every thread.

A routine changes its first matrix in place, one tile at a time: `TILE_ROWS` rows of `lanes` entries, which stay in
registers. That matrix has room for whole tiles, and the others may be read up to a tile's width past their end.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from hydedsl.native.assembly import Function, Module, Register, literal
from hydedsl.native.instructions import linear, operate
from hydedsl.native.jit import load_module

TILE_ROWS = 4
_ZERO, _ONE = literal(0, "i64"), literal(1, "i64")


class _Matrix(NamedTuple):
    start: Register
    row_step: Register
    column_step: Register = _ONE


class _Writer:
    def __init__(self, code: Function, lanes: int, target: _Matrix, lengths: Sequence[Register]) -> None:
        self._code, self._lanes, self._target = code, lanes, target
        self._height, self._width, self._depth = lengths

    def multiply(self, left: _Matrix, right: _Matrix) -> None:
        """Sets the target to a product."""
        code = self._code
        with code.span(_ZERO, self._width, self._lanes) as column, code.span(_ZERO, self._height, TILE_ROWS) as top:
            blank = [literal(0, "double", self._lanes)] * TILE_ROWS
            tile = self._accumulate("add", blank, left, right, self._rows(top), column, self._depth)
            for place, row in enumerate(tile):
                code.store(row, self._at(self._target, self._plus(top, place), column))

    def substitute(self, lower: _Matrix) -> None:
        """Solves for the target's columns, with a lower triangular matrix."""
        code = self._code
        with code.span(_ZERO, self._width, self._lanes) as column, code.span(_ZERO, self._height, TILE_ROWS) as top:
            self._solve_tile(lower, top, column)

    def factor(self) -> None:
        """Turns the upper triangle into the transpose of a Cholesky factor, which ends in NaN if there is none."""
        code, upper = self._code, self._target
        lower = _Matrix(upper.start, upper.column_step, upper.row_step)
        with code.span(_ZERO, self._height, TILE_ROWS) as top:
            first = self._tile_of(top)
            self._solve_tile(lower, top, first, takes_roots=True)
            with code.span(self._plus(first, self._lanes), self._width, self._lanes) as column:
                self._solve_tile(lower, top, column)

    def eliminate(self) -> None:
        """LU with partial pivoting. Columns past the square are only moved with their rows.

        An exchange of rows negates one of them, so that the determinant stays as it is.
        """
        code, matrix, zero = self._code, self._target, literal(0, "double")
        with code.span(_ZERO, self._height) as step:
            self._exchange(step, self._pivot_row(step))
            pivot, following = self._entry(matrix, step, step), self._plus(step, 1)
            with code.span(following, self._height) as row:
                ratio = operate(code, "div", self._entry(matrix, row, step), pivot)
                code.store(code.select(operate(code, "eq", pivot, zero), zero, ratio), self._at(matrix, row, step))
            with code.span(self._tile_of(following), self._height, self._lanes) as column:
                is_done = self._before(column, following)
                is_changed = code.binary("xor", is_done, self._before(column, self._height))
                above = code.select(is_changed, self._row(matrix, step, column), code.splat(zero, self._lanes))
                with code.span(following, self._height) as row:
                    rest = self._combined("sub", self._row(matrix, row, column), self._entry(matrix, row, step), above)
                    code.store(rest, self._at(matrix, row, column))

    def _pivot_row(self, step: Register) -> Register:
        code = self._code
        best, greatest = code.phi(step), code.phi(literal(0, "double"))
        with code.span(step, self._height, phis=[best, greatest]) as row:
            size = operate(code, "abs", self._entry(self._target, row, step))
            is_greater = operate(code, "lt", greatest.current, size)
            best.following = code.select(is_greater, row, best.current)
            greatest.following = code.select(is_greater, size, greatest.current)
        return best.current

    def _exchange(self, first: Register, second: Register) -> None:
        code, matrix = self._code, self._target
        with code.span(_ZERO, self._width, self._lanes) as column:
            sinking, rising = (self._row(matrix, row, column) for row in (first, second))
            # In this order, a row that is exchanged with itself keeps its sign.
            code.store(
                operate(code, "mul", sinking, literal(-1, "double", self._lanes)), self._at(matrix, second, column)
            )
            code.store(rising, self._at(matrix, first, column))

    def _solve_tile(self, lower: _Matrix, top: Register, column: Register, takes_roots: bool = False) -> None:
        code, target, rows = self._code, self._target, self._rows(top)
        # What lies past the width could be subnormal, which some processors are very slow at.
        is_inside, zeros = self._before(column, self._width), literal(0, "double", self._lanes)
        tile = [code.select(is_inside, self._row(target, row, column), zeros) for row in rows]
        solved: list[Register] = []
        for row, rest in zip(rows, self._accumulate("sub", tile, lower, target, rows, column, top), strict=True):
            for above, entries in zip(rows, solved, strict=False):
                rest = self._combined("sub", rest, self._entry(lower, row, above), entries)
            home = self._at(target, self._plus(top, len(solved)), column)
            if takes_roots:
                code.store(rest, home)
            divisor = self._entry(lower, row, row)
            divisor = operate(code, "sqrt", divisor) if takes_roots else divisor
            inverse = operate(code, "div", literal(1, "double"), divisor)
            solved.append(operate(code, "mul", rest, code.splat(inverse, self._lanes)))
            code.store(solved[-1], home)

    def _accumulate(
        self,
        how: str,
        tile: Sequence[Register],
        left: _Matrix,
        right: _Matrix,
        rows: Sequence[Register],
        column: Register,
        depth: Register,
    ) -> list[Register]:
        """A tile with the first `depth` terms of its part of a product added or subtracted."""
        totals = list(map(self._code.phi, tile))
        with self._code.span(_ZERO, depth, phis=totals) as term:
            entries = self._row(right, term, column)
            for total, row in zip(totals, rows, strict=True):
                total.following = self._combined(how, total.current, self._entry(left, row, term), entries)
        return [total.current for total in totals]

    def _combined(self, how: str, total: Register, factor: Register, entries: Register) -> Register:
        code = self._code
        return operate(code, how, total, operate(code, "mul", code.splat(factor, self._lanes), entries))

    def _rows(self, top: Register) -> list[Register]:
        """Those that a tile reads. The last stands in for any past it."""
        last = self._plus(self._height, -1)
        return [self._code.external("llvm.smin.i64", [self._plus(top, n), last], "i64") for n in range(TILE_ROWS)]

    def _tile_of(self, column: Register) -> Register:
        return self._code.binary("and", column, literal(-self._lanes, "i64"))

    def _before(self, column: Register, stop: Register) -> Register:
        return self._code.first_lanes(self._code.binary("sub", stop, column), self._lanes)

    def _plus(self, index: Register, steps: int) -> Register:
        return linear(self._code, literal(steps, "i64"), [(1, index)])

    def _at(self, matrix: _Matrix, row: Register, column: Register) -> Register:
        code = self._code
        start = code.offset(matrix.start, "double", code.binary("mul", row, matrix.row_step))
        return code.offset(start, "double", code.binary("mul", column, matrix.column_step))

    def _entry(self, matrix: _Matrix, row: Register, column: Register) -> Register:
        return self._code.load(self._at(matrix, row, column), "double")

    def _row(self, matrix: _Matrix, row: Register, column: Register) -> Register:
        return self._code.load(self._at(matrix, row, column), "double", self._lanes)


# Each with the number of its matrices.
_ROUTINES: dict[str, tuple[Callable[..., None], int]] = {
    "multiply": (_Writer.multiply, 3),
    "substitute": (_Writer.substitute, 2),
    "factor": (_Writer.factor, 1),
    "eliminate": (_Writer.eliminate, 1),
}
_ENGINES: dict[tuple[str, int], Any] = {}


def routine_address(name: str, lanes: int) -> int:
    """Of `void (height, width, depth, matrix...)`, where each matrix is a pointer, a row's step and a column's."""
    # If two threads compile it at once, both must use the code that is kept.
    engine = _ENGINES.get((name, lanes)) or _ENGINES.setdefault((name, lanes), _compiled(name, lanes))
    return engine.get_function_address(name)


def _compiled(name: str, lanes: int) -> Any:
    code, (write, count) = Function(Module()), _ROUTINES[name]
    lengths = [code.fresh("i64") for _ in range(3)]
    matrices = [_Matrix(code.fresh("ptr"), code.fresh("i64"), code.fresh("i64")) for _ in range(count)]
    write(_Writer(code, lanes, matrices[0]._replace(column_step=_ONE), lengths), *matrices[1:])
    code.define(f"@{name}", [*lengths, *(part for matrix in matrices for part in matrix)])
    return load_module(code.module, optimised=True)
