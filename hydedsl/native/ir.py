"""The scalar program that lies between a tensor graph and machine code.

A `Value` is one number for each index of its loops. Whatever is not computed index by index (a sum, a shift, a
scatter) passes through a `Buffer`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

PADDING = 16
"""Spare entries on each side of a buffer, so that the last vector of a loop can overshoot."""


class Unsupported(Exception):
    """The graph has an operation that has no translation."""


class Kind(Enum):
    """Whole numbers of the graph are floats too: only addresses and bit patterns are integers."""

    FLOAT = "double"
    INT = "i64"
    BOOL = "i1"


class Loop(NamedTuple):
    """Axes of equal length share a loop, so that they fuse; `occurrence` tells those of one tensor apart."""

    length: int
    occurrence: int = 0


type Loops = tuple[Loop, ...]
"""Sorted, so that the longest is innermost."""


@dataclass(eq=False, slots=True)
class Value:
    op: str
    args: tuple[Value, ...]
    detail: Any
    kind: Kind
    loops: Loops
    scope: Recurrence | None  # The innermost recurrence on whose step it depends.
    serial: int  # Greater than that of each argument.
    cheap: bool  # Quicker to work out again than to keep.


class Write(NamedTuple):
    """Puts `value` at `address`, or combines it with what is there, for each index of `loops`."""

    loops: Loops
    address: Value
    value: Value
    combine: str = "set"


@dataclass(eq=False, slots=True)
class Buffer:
    """Memory that is read only once complete. Its `phases` run in order; the writes within one, in any."""

    size: int
    kind: Kind
    phases: tuple[tuple[Write, ...], ...] = ()
    scope: Recurrence | None = None
    data: np.ndarray | None = None  # A constant's contents, with padding.
    outcome_of: tuple[Recurrence | Routine, Buffer] | None = None  # That buffer, once the other has run.


@dataclass(eq=False, slots=True)
class Carry:
    """A scalar that passes from one step to the next in a register."""

    current: Value
    initial: Value
    following: Value


@dataclass(eq=False, slots=True)
class Recurrence:
    """A loop whose steps depend on each other. Each step ends with its `writes`."""

    steps: int
    depth: int
    scope: Recurrence | None
    carries: list[Carry] = field(default_factory=list)
    writes: list[tuple[Buffer, Write]] = field(default_factory=list)


class Window(NamedTuple):
    """Where a routine finds a matrix in each of its calls: at `start`, plus `strides` along the stack."""

    buffer: Buffer
    start: int
    strides: tuple[int, ...]
    row_step: int
    column_step: int


@dataclass(frozen=True, slots=True)
class Routine:
    """A C function like those of `routines`, called for each index of `stack`. It changes its first window's buffer."""

    address: int
    lengths: tuple[int, int, int]
    stack: tuple[int, ...]
    windows: tuple[Window, ...]

    @property
    def scope(self) -> Recurrence | None:
        return self.windows[0].buffer.scope


@dataclass(frozen=True, eq=False)
class Iteration:
    """A scalar loop inside one call, such as a series: `updates` replace the first parameters until `done` holds.

    The first parameter is the greatest number of rounds.
    """

    parameters: tuple[Value, ...]
    updates: tuple[Value, ...]
    done: Value


def innermost(*scopes: Recurrence | None) -> Recurrence | None:
    return max(filter(None, scopes), key=lambda scope: scope.depth, default=None)


def loops_of(*values: Value) -> Loops:
    nests = {value.loops for value in values if value.loops}
    return nests.pop() if len(nests) == 1 else tuple(sorted({loop for nest in nests for loop in nest}))


def linear_terms(address: Value) -> tuple[int, list[tuple[int, Value]]]:
    """An integer as a constant, and the terms added to it with their coefficients."""
    if address.op == "const":
        return address.detail, []
    if address.op == "linear":
        offset, coefficients = address.detail
        return offset, list(zip(coefficients, address.args, strict=True))
    return 0, [(1, address)]
