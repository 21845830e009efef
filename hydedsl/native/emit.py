"""A scheduled program as one LLVM function, with its innermost loops written on vectors.

Writing the vectors here, with no remainder loops, spares LLVM's optimiser, which would take most of the time.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from hydedsl.native.algebra import NEUTRAL
from hydedsl.native.arena import Arena
from hydedsl.native.assembly import Function, Module, Phi, Register, constant_vector, literal, pointer
from hydedsl.native.instructions import compute, linear, operate
from hydedsl.native.ir import PADDING, Buffer, Kind, Loop, Routine, Value, linear_terms
from hydedsl.native.schedule import Nest, Step, Store, Sweep, schedule
from hydedsl.native.scratch import Scratch

_LONG_LOOP = 128
_BYTES = {"double": 8, "i64": 8, "i32": 4, "i8": 1}
_SCRATCH = Register("%scratch", "ptr")


class Kernel(NamedTuple):
    constants: list[np.ndarray]  # They must live as long as the code.
    scratch: Scratch
    longest_loop: int


def emit_kernel(module: Module, name: str, source: Buffer, results: Sequence[Buffer], lanes: int) -> Kernel:
    """Defines `void name(source*, result*, ...)`."""
    emitter = _Emitter(Function(module), lanes)
    code = emitter.code
    parameters = [code.fresh("ptr") for _ in range(1 + len(results))]
    code.copy(emitter.base(source), parameters[0], literal(8 * source.size, "i64"))
    for step in schedule(results):
        emitter.arena.advance()
        emitter.run([step])
    emitter.arena.advance()
    for buffer, target in zip(results, parameters[1:], strict=True):
        code.copy(target, emitter.base(buffer), literal(8 * buffer.size, "i64"))
    size = emitter.arena.settle(code)
    code.define(f"{name}_body", [*parameters, _SCRATCH])
    scratch, outer = Scratch(size), Function(module)
    arrays = [outer.fresh("ptr") for _ in parameters]
    with scratch.taken(outer) as memory:
        outer.run(f"{name}_body", [*arrays, memory])
    outer.define(name, arrays)
    return Kernel(list(emitter.constants.values()), scratch, emitter.longest)


def _element(buffer: Buffer) -> str:
    if buffer.kind is Kind.INT and buffer.data is not None:
        return "i32"
    return "i8" if buffer.kind is Kind.BOOL else buffer.kind.value


class _Emitter:
    """What lasts beyond one nest: scalars, and where each buffer is."""

    def __init__(self, code: Function, lanes: int) -> None:
        self.code, self.lanes = code, lanes
        self.scalars: dict[Value, Register] = {}
        self.kept: dict[Value, Buffer] = {}
        self.constants: dict[Buffer, np.ndarray] = {}
        self.arena = Arena()
        self.longest = 1

    def base(self, buffer: Buffer) -> Register:
        if buffer.data is not None:
            self.constants[buffer] = buffer.data
            return pointer(buffer.data[PADDING:].ctypes.data)
        if buffer.outcome_of:
            return self.base(buffer.outcome_of[1])
        return self.code.offset(_SCRATCH, "i8", self.arena.place(buffer, _BYTES[_element(buffer)]))

    def run(self, steps: Sequence[Step]) -> None:
        outside = _Body(self, None, 1)
        for step in steps:
            match step:
                case Value() if step.op not in ("step", "carry"):
                    self.scalars[step] = outside.evaluate(step)
                case Nest(loops=()):
                    for store in step.stores:
                        outside.store(store)
                case Nest():
                    self._nest(step)
                case Sweep(recurrence) if recurrence.steps:
                    self._sweep(step)
                case Routine():
                    self._routine(step)

    def _routine(self, routine: Routine) -> None:
        code, whole = self.code, partial(literal, element="i64")
        with ExitStack() as loops:
            indices = {axis: loops.enter_context(code.loop(whole(n))) for axis, n in enumerate(routine.stack) if n > 1}
            args = list(map(whole, routine.lengths))
            for buffer, start, strides, *steps in routine.windows:
                place = linear(code, whole(start), [(strides[axis], index) for axis, index in indices.items()])
                args += [code.offset(self.base(buffer), "double", place), *map(whole, steps)]
            code.run(pointer(routine.address).name, args)

    def _sweep(self, sweep: Sweep) -> None:
        carries = sweep.recurrence.carries
        self.longest = max(self.longest, sweep.recurrence.steps)
        phis = [self.code.phi(self.scalar(carry.initial)) for carry in carries]
        self.scalars.update((carry.current, phi.current) for carry, phi in zip(carries, phis, strict=True))
        with self.code.loop(literal(sweep.recurrence.steps, "i64"), phis=phis) as index:
            self.scalars.update((step, index) for step in sweep.body if isinstance(step, Value) and step.op == "step")
            self.run(sweep.body)
            for carry, phi in zip(carries, phis, strict=True):
                phi.following = self.scalar(carry.following)

    def scalar(self, value: Value) -> Register:
        return self.scalars[value]

    def _nest(self, nest: Nest) -> None:
        code, inner = self.code, nest.loops[-1]
        self.longest = max(self.longest, prod(loop.length for loop in nest.loops))
        # Two vectors at a time keep the processor busy while a polynomial's steps wait for each other.
        body = _Body(self, inner, min(PADDING, self.lanes * (2 if inner.length >= _LONG_LOOP else 1)))
        totals = {
            store: code.phi(literal(NEUTRAL[store.write.combine], "double", body.lanes))
            for store in nest.stores
            if store.write.combine != "set" and inner not in store.write.address.loops
        }
        with ExitStack() as outer_loops:
            for loop in nest.loops[:-1]:
                body.indices[loop] = outer_loops.enter_context(code.loop(literal(loop.length, "i64")))
            with code.loop(literal(inner.length, "i64"), body.lanes, list(totals.values())) as index:
                body.begin(index)
                body.run(nest, totals)
            after = _Body(self, None, 1, body.indices)
            for store, total in totals.items():
                after.store(store, across_lanes(code, store.write.combine, total.following))


def across_lanes(code: Function, how: str, vector: Register) -> Register:
    name = f"llvm.vector.reduce.f{'maximum' if how == 'max' else how}.v{vector.lanes}f64"
    start = [] if how == "max" else [literal(NEUTRAL[how], "double")]
    return code.external(name, [*start, vector], "double", flags="reassoc")


class _Body:
    """One round of a nest's innermost loop; or, with no such loop, code on scalars."""

    def __init__(
        self, emitter: _Emitter, inner: Loop | None, lanes: int, indices: dict[Loop, Register] | None = None
    ) -> None:
        self._emitter, self._code, self._inner = emitter, emitter.code, inner
        self.lanes, self.indices = lanes, indices or {}
        self._registers: dict[Value, Register] = {}
        self._live: Register | None = None  # The lanes that are within the loop, if some may not be.

    def begin(self, index: Register) -> None:
        assert self._inner
        self.indices[self._inner] = index
        if self._inner.length % self.lanes:
            left = self._code.binary("sub", literal(self._inner.length, "i64"), index)
            self._live = self._code.first_lanes(left, self.lanes)

    def run(self, nest: Nest, totals: dict[Store, Phi]) -> None:
        for value in nest.values:
            self._registers[value] = self.evaluate(value)
        for value in nest.kept:
            buffer = self._emitter.kept[value] = Buffer(prod(loop.length for loop in value.loops), value.kind)
            self._code.store(self._to_memory(self._registers[value]), self._home(value, buffer))
        for store in nest.stores:
            if total := totals.get(store):
                entries = self._vector(store.write.value)
                combined = operate(self._code, store.write.combine, total.current, entries)
                total.following = self._code.select(self._live, combined, total.current)
            else:
                self.store(store)

    def _get(self, value: Value) -> Register:
        """A vector if the value changes along the innermost loop, else a scalar."""
        if not value.loops:
            return self._emitter.scalar(value)
        if value not in self._registers:
            if buffer := self._emitter.kept.get(value):
                loaded = self._code.load(self._home(value, buffer), _element(buffer), self.lanes)
                self._registers[value] = self._from_memory(loaded)
            else:
                self._registers[value] = self.evaluate(value)
        return self._registers[value]

    def _vector(self, value: Value) -> Register:
        return self._code.splat(self._get(value), self.lanes)

    def evaluate(self, value: Value) -> Register:
        code, varies = self._code, self._inner in value.loops
        if value.op == "load":
            return self._from_memory(self._load(value.detail, value.args[0]))
        if value.op == "index":
            index = self.indices[value.detail]
            return linear(code, index, [(1, constant_vector(range(self.lanes), "i64"))]) if varies else index
        return compute(code, value, [self._vector(arg) if varies else self._get(arg) for arg in value.args])

    def _home(self, value: Value, buffer: Buffer) -> Register:
        place = literal(0, "i64")
        for loop in value.loops:
            place = linear(self._code, self.indices[loop], [(loop.length, place)])
        return self._code.offset(self._emitter.base(buffer), _element(buffer), place)

    def _locate(self, buffer: Buffer, address: Value) -> tuple[Register, int | Register]:
        """A pointer for the first lane; and how far apart the lanes are or, if unevenly, each one's offset."""
        offset, terms = linear_terms(address)
        varying = [(coefficient, term) for coefficient, term in terms if self._inner in term.loops]
        even = all(term.op == "index" for _, term in varying)
        fixed = [(c, self._get(term)) for c, term in terms if self._inner not in term.loops]
        fixed += [(c, self.indices[term.detail]) for c, term in varying if even]
        place = linear(self._code, literal(offset, "i64"), fixed)
        start = self._code.offset(self._emitter.base(buffer), _element(buffer), place)
        if even:
            return start, sum(coefficient for coefficient, _ in varying)
        return start, linear(self._code, literal(0, "i64"), [(c, self._get(term)) for c, term in varying])

    def _lane_pointers(self, start: Register, spacing: int | Register, element: str) -> Register:
        if isinstance(spacing, int):
            spacing = constant_vector([spacing * lane for lane in range(self.lanes)], "i64")
        return self._code.offset(start, element, spacing)

    def _load(self, buffer: Buffer, address: Value) -> Register:
        code, element, lanes = self._code, _element(buffer), self.lanes
        start, spacing = self._locate(buffer, address)
        if spacing in (0, 1):
            return code.load(start, element, lanes if spacing else 1)
        if spacing == -1:
            backwards = code.load(code.offset(start, element, literal(1 - lanes, "i64")), element, lanes)
            return code.shuffle(backwards, range(lanes - 1, -1, -1))
        pointers = self._lane_pointers(start, spacing, element)
        args = [pointers, self._live or literal(1, "i1", lanes), literal(1, element, lanes)]
        gather = partial(code.external, f"llvm.masked.gather.v{lanes}{element.replace('double', 'f64')}.v{lanes}p0")
        if isinstance(spacing, int) or not _has_runs(address):
            return gather(args, element, lanes)
        return code.either(
            self._is_one_place(spacing),
            lambda: code.splat(code.load(code.offset(start, element, code.lane(spacing, 0)), element), lanes),
            lambda: gather(args, element, lanes),
        )

    def _is_one_place(self, offsets: Register) -> Register:
        """Whether all lanes meet at one address."""
        return self._code.all(self._code.binary("icmp eq", offsets, self._code.shuffle(offsets, [0] * self.lanes)))

    def store(self, store: Store, entries: Register | None = None) -> None:
        entries = entries or self._to_memory(self._vector(store.write.value))
        start, spacing = self._locate(store.buffer, store.write.address)
        if self.lanes == 1 or spacing == 1:
            self._update(store, start, entries, None if _may_overshoot(store) else self._live)
        elif isinstance(spacing, int) or store.write.combine != "add" or not _has_runs(store.write.address):
            self._scatter(store, start, spacing, entries)
        else:
            code = self._code

            def add_all() -> None:
                total = across_lanes(code, "add", code.select(self._live, entries, literal(0, "double", self.lanes)))
                self._update(store, code.offset(start, "double", code.lane(spacing, 0)), total)

            code.either(self._is_one_place(spacing), add_all, partial(self._scatter, store, start, spacing, entries))

    def _update(self, store: Store, target: Register, new: Register, live: Register | None = None) -> None:
        code, how = self._code, store.write.combine
        if how != "set" or live:
            old = code.load(target, new.element, new.lanes)
            new = code.select(live, new if how == "set" else operate(code, how, old, new), old)
        code.store(new, target)

    def _scatter(self, store: Store, start: Register, spacing: int | Register, entries: Register) -> None:
        """One lane at a time, since several may meet at one address."""
        code = self._code
        pointers = self._lane_pointers(start, spacing, entries.element)
        if self._live:
            padding = code.offset(self._emitter.base(store.buffer), entries.element, literal(-1, "i64"))
            pointers = code.select(self._live, pointers, code.splat(padding, self.lanes))
        for lane in range(self.lanes):
            self._update(store, code.lane(pointers, lane), code.lane(entries, lane))

    def _to_memory(self, register: Register) -> Register:
        return self._code.convert("zext", register, "i8") if register.element == "i1" else register

    def _from_memory(self, register: Register) -> Register:
        if register.element == "i8":
            return self._code.binary("icmp ne", register, literal(0, "i8", register.lanes))
        return self._code.convert("sext", register, "i64") if register.element == "i32" else register


def _may_overshoot(store: Store) -> bool:
    """Whether the write fills its buffer from start to end, so that what it spills is padding or is overwritten."""
    phases, loops = store.buffer.phases, store.write.loops
    is_first = bool(phases) and phases[0] == (store.write,)
    return is_first and len(loops) <= 2 and store.buffer.size == prod(loop.length for loop in loops)


def _has_runs(address: Value) -> bool:
    """Whether neighbouring lanes mostly share an address, as where rows are sorted by group."""
    samples = [
        term.detail.data[:4096]
        for _, term in linear_terms(address)[1]
        if term.op == "load" and term.detail.data is not None
    ]
    return any(np.mean(sample[PADDING:] == sample[:-PADDING]) > 0.5 for sample in samples)
