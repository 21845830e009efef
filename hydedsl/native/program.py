"""From a PyTensor graph to machine code that is ready to call."""

import ctypes
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from hydedsl.native.assembly import Function, Module, Register, literal
from hydedsl.native.emit import Kernel, emit_kernel
from hydedsl.native.ir import Buffer, Kind
from hydedsl.native.jit import host_lanes, load_module
from hydedsl.native.tensors import Operand, Shape, Tensors, TooManyCells, row_major
from hydedsl.native.translate import translate

KERNEL = "@kernel"
ONCE_A_DRAW, ONCE_A_STEP = 4_000, 200_000
_LONGEST_UNROLLED = (8, 4, 2, 1)
# Optimised code takes twice as long to make, and runs its loops twice as fast.
_WORTH_OPTIMISING = 10**7


@dataclass(frozen=True)
class Program:
    """A translated graph. Its inputs lie end to end in one array of doubles, and so does each group of outputs."""

    source: Buffer
    results: list[Buffer]
    shapes: list[list[Shape]]


def translate_graph(
    inputs: Mapping[Any, Shape], groups: Sequence[Sequence[Any]], seeds: Collection[Any] = ()
) -> Program:
    """Raises `Unsupported` if an operation has no translation. Each of `seeds` is the 1 from which a gradient flows."""
    for longest in _LONGEST_UNROLLED:
        try:
            return _translate(Tensors(longest), inputs, groups, seeds)
        except TooManyCells:
            continue
    raise AssertionError("tensors with nothing unrolled have one cell")


def _translate(
    tensors: Tensors, inputs: Mapping[Any, Shape], groups: Sequence[Sequence[Any]], seeds: Collection[Any]
) -> Program:
    math = tensors.math

    def starts(shapes: Sequence[Shape]) -> list[Any]:
        return [math.const(start, Kind.INT) for start in np.cumsum([0, *map(prod, shapes)])]

    places = starts(list(inputs.values()))
    source = Buffer(places.pop().detail, Kind.FLOAT)
    operands: dict[Any, Operand] = dict.fromkeys(seeds, np.ones(()))
    for (variable, shape), start in zip(inputs.items(), places, strict=True):
        view = tensors.view(source, shape, row_major(shape), start)
        operands[variable] = tensors.map(math.truth, view) if variable.dtype == "bool" else view
    outputs = iter(translate(tensors, [output for group in groups for output in group], operands, seeds))
    program = Program(source, [], [])
    for group in groups:
        parts = [next(outputs) for _ in group]
        program.shapes.append([part.shape for part in parts])
        *places, end = starts(program.shapes[-1])
        pairs = zip(parts, places, strict=True)
        writes = [write for part, start in pairs for write in tensors.writes(part, row_major(part.shape), start)]
        program.results.append(math.buffer(end.detail, Kind.FLOAT, [writes]))
    return program


type Entry = Callable[[Function], tuple[Sequence[Register], Register | None]]
"""Writes the body of a C function that calls `KERNEL`, and gives its parameters and result."""


class MachineCode:
    """A compiled program. Its entry points are valid for as long as this object lives.

    `calls` is about how often it will run.
    """

    def __init__(self, program: Program, calls: int, **entries: Entry) -> None:
        self.sizes = [buffer.size for buffer in (program.source, *program.results)]
        self.shapes = program.shapes
        module = Module()
        self._kernel = emit_kernel(module, KERNEL, program.source, program.results, host_lanes())
        for name, entry in {"rows": self._each_row, "release": self._kernel.scratch.release, **entries}.items():
            code = Function(module)
            code.define(f"@{name}", *entry(code))
        self._engine = load_module(module, optimised=calls * self._kernel.longest_loop > _WORTH_OPTIMISING)
        # Not at exit, when a thread may still be running the code.
        weakref.finalize(self, _release, self._engine, self._kernel).atexit = False

    def address(self, entry: str) -> int:
        return self._engine.get_function_address(entry)

    def _each_row(self, code: Function) -> tuple[Sequence[Register], None]:
        count, arrays = code.fresh("i64"), [code.fresh("ptr") for _ in self.sizes]
        with code.loop(count) as row:
            starts = [code.binary("mul", row, literal(size, "i64")) for size in self.sizes]
            call_kernel(
                code, [code.offset(array, "double", start) for array, start in zip(arrays, starts, strict=True)]
            )
        return [count, *arrays], None

    @cached_property
    def _rows(self) -> Any:
        return ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * len(self.sizes))(self.address("rows"))

    def __call__(self, rows: np.ndarray) -> list[np.ndarray]:
        """Each group of outputs, for each row of inputs: the last axis holds one row."""
        rows = np.ascontiguousarray(rows, np.float64)
        if rows.shape[-1] != self.sizes[0]:
            raise ValueError(f"expected rows of {self.sizes[0]} numbers, not {rows.shape[-1]}")
        results = [np.empty((*rows.shape[:-1], size)) for size in self.sizes[1:]]
        if count := prod(rows.shape[:-1]):
            self._rows(count, rows.ctypes.data, *(result.ctypes.data for result in results))
        return results


def _release(engine: Any, _: Kernel) -> None:
    """The kernel is passed to keep its memory alive until now."""
    ctypes.CFUNCTYPE(None)(engine.get_function_address("release"))()


def call_kernel(code: Function, arrays: Sequence[Register]) -> None:
    code.run(KERNEL, arrays)


def unpack(rows: np.ndarray, shapes: Sequence[Shape]) -> list[np.ndarray]:
    """Views of the arrays that lie end to end along the last axis."""
    parts, start = [], 0
    for shape in shapes:
        parts.append(rows[..., start : (start := start + prod(shape))].reshape((*rows.shape[:-1], *shape)))
    return parts
