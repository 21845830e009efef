"""Makes values and buffers, each only once, so that what a density and its gradient share is computed once."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from hydedsl.native.ir import (
    PADDING,
    Buffer,
    Kind,
    Loop,
    Loops,
    Recurrence,
    Routine,
    Value,
    Write,
    innermost,
    linear_terms,
    loops_of,
)

_PYTHON_TYPE = {Kind.FLOAT: float, Kind.INT: int, Kind.BOOL: bool}


class Builder:
    def __init__(self) -> None:
        self._values: dict[tuple, Value] = {}
        self._buffers: dict[tuple, Buffer] = {}
        self._arrays: dict[tuple, tuple[Value, np.ndarray]] = {}

    def make(
        self,
        op: str,
        args: Sequence[Value],
        kind: Kind,
        detail: Any = None,
        loops: Loops = (),
        scope: Recurrence | None = None,
    ) -> Value:
        # 0.0 equals -0.0, and NaN equals nothing.
        key = (op, tuple(args), kind, repr(detail) if op == "const" else detail)
        if key not in self._values:
            loops = loops or loops_of(*args)
            scope = innermost(scope, *(arg.scope for arg in args))
            args = tuple(self.reachable(arg, loops, scope) for arg in args)
            cheap = not loops or op == "index" or (op == "linear" and all(arg.cheap for arg in args))
            if op == "load":
                cheap = all(term.op == "index" or not term.loops for _, term in linear_terms(args[0])[1])
            self._values[key] = Value(op, args, detail, kind, loops, scope, len(self._values), cheap)
        return self._values[key]

    def reachable(self, value: Value, loops: Loops, scope: Recurrence | None) -> Value:
        """A value in the form in which other loops, or a recurrence's steps, can use it."""
        return value if value.cheap or (value.loops == loops and value.scope is scope) else self.spill(value)

    def const(self, number: float, kind: Kind = Kind.FLOAT) -> Value:
        return self.make("const", (), kind, _PYTHON_TYPE[kind](number))

    def index(self, loop: Loop) -> Value:
        return self.make("index", (), Kind.INT, loop, (loop,))

    def linear(self, offset: int, terms: Iterable[tuple[int, Value]]) -> Value:
        """An integer `offset` plus multiples of other integers."""
        merged: dict[Value, int] = {}
        for multiple, term in terms:
            inner_offset, inner_terms = linear_terms(term)
            offset += multiple * inner_offset
            for coefficient, inner in inner_terms:
                merged[inner] = merged.get(inner, 0) + int(multiple) * coefficient
        kept = sorted((term for term in merged if merged[term]), key=lambda term: term.serial)
        coefficients = tuple(merged[term] for term in kept)
        if not kept:
            return self.const(offset, Kind.INT)
        if (offset, coefficients) == (0, (1,)):
            return kept[0]
        return self.make("linear", kept, Kind.INT, (int(offset), coefficients))

    def packed(self, loops: Loops, indices: Mapping[Loop, Value] | None = None) -> Value:
        """The address at which these loops' own buffer keeps an entry: by default, the current one."""
        strides = [prod(loop.length for loop in loops[place + 1 :]) for place in range(len(loops))]
        return self.linear(0, zip(strides, (indices[k] if indices else self.index(k) for k in loops), strict=True))

    def load(self, buffer: Buffer, address: Value) -> Value:
        if buffer.data is not None and address.op == "const":
            return self.const(buffer.data[PADDING + address.detail], buffer.kind)
        return self.make("load", (address,), buffer.kind, buffer, scope=buffer.scope)

    def buffer(self, size: int, kind: Kind, phases: Iterable[Iterable[Write]], shared: bool = True) -> Buffer:
        """A buffer that these writes fill. One that a recurrence goes on to change must not be `shared`."""
        phases = tuple(map(tuple, phases))
        key = (size, kind, phases)
        if shared and key in self._buffers:
            return self._buffers[key]
        buffer = self._filled(size, kind, phases, _scope_of(write for phase in phases for write in phase))
        return self._buffers.setdefault(key, buffer) if shared else buffer

    def _filled(self, size: int, kind: Kind, phases: Iterable[Iterable[Write]], scope: Recurrence | None) -> Buffer:
        reachable = tuple(tuple(self.reachable_write(write, scope) for write in phase) for phase in phases)
        return Buffer(size, kind, reachable, scope)

    def outcome(self, routine: Routine, writes: tuple[Write, ...]) -> Buffer:
        """What a routine leaves in its first window, whose blank buffer these writes fill beforehand."""
        target, *others = routine.windows
        key = (replace(routine, windows=tuple(others)), target[1:], writes)
        if key not in self._buffers:
            # Within a recurrence, it is filled afresh before each run.
            scope = innermost(_scope_of(writes), *(window.buffer.scope for window in others))
            changed = self._filled(target.buffer.size, Kind.FLOAT, [writes], scope)
            routine = replace(routine, windows=(target._replace(buffer=changed), *others))
            self._buffers[key] = Buffer(changed.size, Kind.FLOAT, scope=scope, outcome_of=(routine, changed))
        return self._buffers[key]

    def reachable_write(self, write: Write, scope: Recurrence | None) -> Write:
        address, value = (self.reachable(part, write.loops, scope) for part in (write.address, write.value))
        return write._replace(address=address, value=value)

    def filling(self, value: Value, loops: Loops) -> list[Write]:
        """The phase that fills these loops' own buffer with a value."""
        return [Write(loops, self.packed(loops), value)]

    def whole(self, loops: Loops, kind: Kind, phases: Iterable[Iterable[Write]]) -> Value:
        """The current entry of these loops' own buffer, once the phases have run."""
        return self.load(self.buffer(prod(loop.length for loop in loops), kind, phases), self.packed(loops))

    def spill(self, value: Value) -> Value:
        return self.whole(value.loops, value.kind, [self.filling(value, value.loops)])

    def at(self, value: Value, indices: Mapping[Loop, Value]) -> Value:
        """What a value is at other indices of its loops."""
        if all(indices[loop] is self.index(loop) for loop in value.loops):
            return value
        if not value.cheap:
            value = self.spill(value)
        if value.op == "load":
            return self.load(value.detail, self.at(value.args[0], indices))
        if value.op == "index":
            return indices[value.detail]
        offset, terms = linear_terms(value)
        return self.linear(offset, [(coefficient, self.at(term, indices)) for coefficient, term in terms])

    def array(self, entries: np.ndarray, loops: Sequence[Loop], kind: Kind) -> Value:
        """A constant with one axis for each of `loops`."""
        key = (entries.ctypes.data, entries.strides, entries.dtype, tuple(loops), kind)
        if key not in self._arrays:
            # Holding on to the entries keeps their address from being given to others.
            self._arrays[key] = self._array(entries, loops, kind), entries
        return self._arrays[key][0]

    def _array(self, entries: np.ndarray, loops: Sequence[Loop], kind: Kind) -> Value:
        varying = {}
        for axis, loop in enumerate(loops):
            first = entries[(slice(None),) * axis + (slice(1),)]
            if entries.strides[axis] and not _everywhere(entries, first):
                varying[loop] = axis
            else:
                entries = first
        order = tuple(sorted(varying))
        entries = np.moveaxis(entries, [varying[loop] for loop in order], range(len(order)))
        entries = entries.reshape([loop.length for loop in order])
        if not order:
            return self.const(entries.item(), kind)
        if kind is Kind.INT and (ramp := self._as_ramp(entries, order)):
            return ramp
        stored = {Kind.FLOAT: np.float64, Kind.INT: np.int32, Kind.BOOL: np.bool_}[kind]
        data = aligned_zeros(entries.size + 2 * PADDING, stored)
        data[PADDING:-PADDING].reshape(entries.shape)[...] = entries
        return self.load(Buffer(entries.size, kind, data=data), self.packed(order))

    def _as_ramp(self, entries: np.ndarray, loops: Loops) -> Value | None:
        """Indices that rise evenly need no memory, and give contiguous loads."""
        corner = int(entries.flat[0])
        strides = [int(np.take(entries, 1, axis).flat[0]) - corner for axis in range(entries.ndim)]
        if not all(_everywhere(np.diff(entries, axis=axis), np.array(step)) for axis, step in enumerate(strides)):
            return None
        return self.linear(corner, zip(strides, map(self.index, loops), strict=True))


def _scope_of(writes: Iterable[Write]) -> Recurrence | None:
    return innermost(*(part.scope for write in writes for part in (write.address, write.value)))


def _everywhere(entries: np.ndarray, expected: np.ndarray) -> bool:
    # Most arrays differ within their first entries, which spares reading the rest.
    head = (slice(64),) * entries.ndim
    expected = np.broadcast_to(expected, entries.shape)
    return bool((entries[head] == expected[head]).all() and (entries == expected).all())


def aligned_zeros(size: int, dtype: type) -> np.ndarray:
    """An array that starts on a cache line."""
    width = np.dtype(dtype).itemsize
    memory = np.zeros(size * width + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size * width].view(dtype)
