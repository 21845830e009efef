"""A compiled density seen through a linear map of low rank, without compiling the density again."""

import numpy as np

from hydedsl.native.assembly import Function, Module, Register, literal, pointer
from hydedsl.native.compiled import Density
from hydedsl.native.emit import across_lanes
from hydedsl.native.instructions import operate
from hydedsl.native.jit import host_lanes, load_module
from hydedsl.native.scratch import Scratch

_AT_ONCE = 4  # Rows that share one pass over a vector.


class Stretched:
    """The density at `z + (z @ reads.T) @ moves`, as a function of `z`.

    `address` is as for a `Density`. The `engine` also has `int point(size_t, size_t count, double *z,
    double *point, void *)`, which gives the first `count` entries of that point.
    """

    def __init__(self, density: Density, reads: np.ndarray, moves: np.ndarray) -> None:
        self._density, self._lanes, (rank, self._size) = density, host_lanes(), reads.shape
        padding = (0, -rank % _AT_ONCE), (0, -self._size % self._lanes)
        self._reads, self._moves = (np.ascontiguousarray(np.pad(rows, padding)) for rows in (reads, moves))
        (self._rank, self._width), module = self._reads.shape, Module()
        self._scratch = Scratch(8 * (2 * self._width + self._rank))
        self._define_density(Function(module))
        self._define_point(Function(module))
        self.engine = load_module(module, optimised=True)
        self.address = self.engine.get_function_address("density")

    def _define_density(self, code: Function) -> None:
        count, given, gradient, value, data = parameters = [code.fresh(kind) for kind in ("i64", *["ptr"] * 4)]
        with self._scratch.taken(code) as memory:
            point, slopes = self._point(code, memory, given), self._vector(code, memory, 1)
            status = code.call(pointer(self._density.address).name, [count, point, slopes, value, data], "i32")
            self._stretch(code, memory, slopes, self._moves, self._reads)
            code.copy(gradient, slopes, _whole(8 * self._size))
        code.define("@density", parameters, status)

    def _define_point(self, code: Function) -> None:
        _, count, given, record, _ = parameters = [code.fresh(kind) for kind in ("i64", "i64", *["ptr"] * 3)]
        with self._scratch.taken(code) as memory:
            code.copy(record, self._point(code, memory, given), code.binary("mul", count, _whole(8)))
        code.define("@point", parameters, literal(0, "i32"))

    def _point(self, code: Function, memory: Register, given: Register) -> Register:
        code.copy(point := self._vector(code, memory, 0), given, _whole(8 * self._size))
        self._stretch(code, memory, point, self._reads, self._moves)
        return point

    def _vector(self, code: Function, memory: Register, place: int) -> Register:
        """Room for one, with zeros in its padding."""
        start = code.offset(memory, "double", _whole(place * self._width))
        code.store(literal(0, "double", self._lanes), code.offset(start, "double", _whole(self._width - self._lanes)))
        return start

    def _stretch(
        self, code: Function, memory: Register, vector: Register, reads: np.ndarray, moves: np.ndarray
    ) -> None:
        lanes, width = self._lanes, self._width

        def at(start: Register, index: Register, more: int = 0) -> Register:
            return code.offset(code.offset(start, "double", index), "double", _whole(more))

        def rows(matrix: np.ndarray, top: Register, column: Register) -> list[Register]:
            start = at(pointer(matrix.ctypes.data), code.binary("mul", top, _whole(width)))
            return [code.load(at(start, column, row * width), "double", lanes) for row in range(_AT_ONCE)]

        with code.loop(_whole(self._rank), _AT_ONCE) as top:
            totals = [code.phi(literal(0, "double", lanes)) for _ in range(_AT_ONCE)]
            with code.loop(_whole(width), lanes, totals) as column:
                entries = code.load(at(vector, column), "double", lanes)
                for total, row in zip(totals, rows(reads, top, column), strict=True):
                    total.following = operate(code, "add", total.current, operate(code, "mul", row, entries))
            for place, total in enumerate(totals):
                code.store(across_lanes(code, "add", total.following), at(memory, top, 2 * width + place))
        with code.loop(_whole(self._rank), _AT_ONCE) as top:
            amounts = (code.load(at(memory, top, 2 * width + place), "double") for place in range(_AT_ONCE))
            factors = [code.splat(amount, lanes) for amount in amounts]
            with code.loop(_whole(width), lanes) as column:
                entries = code.load(at(vector, column), "double", lanes)
                for factor, row in zip(factors, rows(moves, top, column), strict=True):
                    entries = operate(code, "add", entries, operate(code, "mul", factor, row))
                code.store(entries, at(vector, column))


def _whole(number: int) -> Register:
    return literal(number, "i64")
