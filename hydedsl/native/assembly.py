"""Writes LLVM's textual form, which is several times quicker than building it from objects."""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple


class Register(NamedTuple):
    """An operand: one `element`, or a vector of `lanes` of them. It prints with its type."""

    name: str
    element: str
    lanes: int = 1

    @property
    def type(self) -> str:
        return type_name(self.element, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def type_name(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def literal(number: float, element: str, lanes: int = 1) -> Register:
    text = f"0x{struct.pack('>d', number).hex()}" if element == "double" else str(int(number))
    return Register(text if lanes == 1 else f"splat ({element} {text})", element, lanes)


def pointer(address: int) -> Register:
    return Register(f"inttoptr (i64 {address} to ptr)", "ptr")


@dataclass
class Phi:
    """A register that is `initial` in a loop's first round, and then the `following` of the round before."""

    current: Register
    initial: Register
    following: Register


@dataclass
class Module:
    declarations: dict[str, str] = field(default_factory=dict)
    definitions: list[str] = field(default_factory=list)
    helpers: dict[object, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return "\n".join([*self.declarations.values(), *self.definitions])


class Function:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.lines = ["entry:"]
        self.block = "entry"
        self._numbers = count()

    def define(self, name: str, parameters: Sequence[Register], result: Register | None = None) -> str:
        self.lines.append(f"ret {result or 'void'}")
        header = f"define {result.type if result else 'void'} {name}({', '.join(map(str, parameters))}) nounwind {{"
        self.module.definitions.append("\n".join([header, *self.lines, "}"]))
        return name

    def fresh(self, element: str, lanes: int = 1) -> Register:
        return Register(f"%v{next(self._numbers)}", element, lanes)

    def emit(self, instruction: str, element: str, lanes: int = 1) -> Register:
        result = self.fresh(element, lanes)
        self.lines.append(f"{result.name} = {instruction}")
        return result

    def binary(self, instruction: str, a: Register, b: Register) -> Register:
        return self.emit(f"{instruction} {a}, {b.name}", "i1" if "cmp" in instruction else a.element, a.lanes)

    def convert(self, instruction: str, a: Register, element: str) -> Register:
        return self.emit(f"{instruction} {a} to {type_name(element, a.lanes)}", element, a.lanes)

    def select(self, condition: Register | None, yes: Register, no: Register) -> Register:
        return self.emit(f"select {condition}, {yes}, {no}", yes.element, yes.lanes) if condition else yes

    def call(self, callee: str, args: Sequence[Register], element: str, lanes: int = 1, flags: str = "") -> Register:
        return self.emit(
            f"call {flags} {type_name(element, lanes)} {callee}({', '.join(map(str, args))})", element, lanes
        )

    def run(self, callee: str, args: Sequence[Register]) -> None:
        """Calls a function that gives nothing."""
        self.lines.append(f"call void {callee}({', '.join(map(str, args))})")

    def external(self, name: str, args: Sequence[Register], element: str, lanes: int = 1, flags: str = "") -> Register:
        """Calls an intrinsic or a function of the C library."""
        signature = f"declare {type_name(element, lanes)} @{name}({', '.join(arg.type for arg in args)})"
        self.module.declarations[name] = signature
        return self.call(f"@{name}", args, element, lanes, flags)

    def intrinsic(self, name: str, *args: Register) -> Register:
        lanes = args[0].lanes
        return self.external(f"llvm.{name}.{f'v{lanes}' if lanes > 1 else ''}f64", args, "double", lanes)

    def offset(self, base: Register, element: str, index: Register) -> Register:
        return self.emit(f"getelementptr {element}, {base}, {index}", "ptr", index.lanes)

    def load(self, address: Register, element: str, lanes: int = 1) -> Register:
        return self.emit(f"load {type_name(element, lanes)}, {address}, align 1", element, lanes)

    def store(self, value: Register, address: Register) -> None:
        self.lines.append(f"store {value}, {address}, align 1")

    def copy(self, target: Register, source: Register, size: Register) -> None:
        self.module.declarations["memcpy"] = "declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)"
        self.run("@llvm.memcpy.p0.p0.i64", [target, source, size, literal(0, "i1")])

    def lane(self, vector: Register, place: int) -> Register:
        return vector if vector.lanes == 1 else self.emit(f"extractelement {vector}, i32 {place}", vector.element)

    def vector(self, scalars: Sequence[Register]) -> Register:
        result = Register("poison", scalars[0].element, len(scalars))
        for place, scalar in enumerate(scalars):
            result = self.emit(f"insertelement {result}, {scalar}, i32 {place}", result.element, result.lanes)
        return result

    def shuffle(self, vector: Register, order: Sequence[int]) -> Register:
        mask = constant_vector(order, "i32")
        return self.emit(f"shufflevector {vector}, {vector.type} poison, {mask}", vector.element, vector.lanes)

    def splat(self, scalar: Register, lanes: int) -> Register:
        if scalar.lanes == lanes:
            return scalar
        if not scalar.name.startswith("%"):
            return Register(f"splat ({scalar})", scalar.element, lanes)
        kind = type_name(scalar.element, lanes)
        return self.shuffle(
            self.emit(f"insertelement {kind} poison, {scalar}, i32 0", scalar.element, lanes), [0] * lanes
        )

    def first_lanes(self, count: Register, lanes: int) -> Register:
        """True in that many lanes."""
        ramp = constant_vector(range(lanes), "i32") if lanes > 1 else literal(0, "i32")
        return self.binary("icmp slt", ramp, self.splat(self.convert("trunc", count, "i32"), lanes))

    def label(self) -> str:
        return f"b{next(self._numbers)}"

    def branch(self, target: str, condition: Register | None = None, otherwise: str = "") -> None:
        self.lines.append(
            f"br {condition}, label %{target}, label %{otherwise}" if condition else f"br label %{target}"
        )

    def enter(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.block = label

    def either(self, condition: Register, yes: Callable[[], Any], no: Callable[[], Any]) -> Any:
        """Runs one of two pieces of code, and gives its result if they have one."""
        labels, after, arrivals = (self.label(), self.label()), self.label(), []
        self.branch(labels[0], condition, labels[1])
        for label, write in zip(labels, (yes, no), strict=True):
            self.enter(label)
            if result := write():
                arrivals.append(f"[{result.name}, %{self.block}]")
            self.branch(after)
        self.enter(after)
        return result and self.emit(f"phi {result.type} {', '.join(arrivals)}", result.element, result.lanes)

    def all(self, conditions: Register) -> Register:
        return self.external(f"llvm.vector.reduce.and.v{conditions.lanes}i1", [conditions], "i1")

    def phi(self, initial: Register) -> Phi:
        return Phi(self.fresh(initial.element, initial.lanes), initial, initial)

    @contextmanager
    def loop(self, stop: Register, step: int = 1, phis: Sequence[Phi] = ()) -> Iterator[Register]:
        """Repeats what is written within, at least once, for an index from 0 to before `stop`."""
        index = self.phi(literal(0, "i64"))
        before, head, after = self.block, self.label(), self.label()
        self.branch(head)
        self.enter(head)
        place = len(self.lines)
        yield index.current
        index.following = self.binary("add nuw nsw", index.current, literal(step, "i64"))
        self.branch(head, self.binary("icmp slt", index.following, stop), after)
        self._join(place, before, [index, *phis])
        self.enter(after)

    @contextmanager
    def span(self, start: Register, stop: Register, step: int = 1, phis: Sequence[Phi] = ()) -> Iterator[Register]:
        """A loop that may not run at all. Afterwards, the results are the `current` of its phis."""
        index = self.phi(start)
        before, head, body, after = self.block, self.label(), self.label(), self.label()
        self.branch(head)
        self.enter(head)
        place = len(self.lines)
        self.branch(body, self.binary("icmp slt", index.current, stop), after)
        self.enter(body)
        yield index.current
        index.following = self.binary("add nsw", index.current, literal(step, "i64"))
        self.branch(head)
        self._join(place, before, [index, *phis])
        self.enter(after)

    def _join(self, place: int, before: str, phis: Sequence[Phi]) -> None:
        self.lines[place:place] = [
            f"{phi.current.name} = phi {phi.current.type} [{phi.initial.name}, %{before}], "
            f"[{phi.following.name}, %{self.block}]"
            for phi in phis
        ]


def constant_vector(numbers: Sequence[int], element: str) -> Register:
    return Register(f"<{', '.join(f'{element} {number}' for number in numbers)}>", element, len(numbers))
