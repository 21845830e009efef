"""Arithmetic on values, simplified as it is built. No rule changes a result by more than rounding."""

import operator
from collections.abc import Callable
from math import frexp, inf, prod
from typing import Any

import numpy as np

from hydedsl.native.builder import Builder
from hydedsl.native.ir import Kind, Loops, Value, Write

type Operand = Value | float

NEUTRAL = {"add": 0.0, "mul": 1.0, "max": -inf}
_HUGE = 1e308

_FOLD: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "neg": np.negative,
    "abs": np.abs,
    "lt": operator.lt,
    "le": operator.le,
    "eq": operator.eq,
}


def is_const(value: Value, number: float | None = None) -> bool:
    return value.op == "const" and (number is None or value.detail == number)


class Algebra(Builder):
    def real(self, operand: Operand) -> Value:
        if not isinstance(operand, Value):
            return self.const(operand)
        if operand.kind is Kind.BOOL:
            return self.select(operand, 1.0, 0.0)
        return operand

    def truth(self, value: Value) -> Value:
        if value.kind is Kind.BOOL:
            return value
        if value.op == "select" and is_const(value.args[1], 1) and is_const(value.args[2], 0):
            return value.args[0]
        return self.negation(self.compare("eq", value, 0.0))

    def apply(self, op: str, *operands: Operand, kind: Kind = Kind.FLOAT) -> Value:
        args = [self.real(operand) for operand in operands]
        if op in _FOLD and all(map(is_const, args)):
            with np.errstate(all="ignore"):
                return self.const(_FOLD[op](*(arg.detail for arg in args)), kind)
        if op in ("add", "mul", "max", "eq"):
            # Constants come first and then scalars, which is where the rules look for them.
            args.sort(key=lambda arg: (not is_const(arg), len(arg.loops), arg.serial))
        return self.make(op, args, kind)

    def call(self, function: str, *operands: Operand) -> Value:
        """A function of the C library or SciPy."""
        return self.make("call", [self.real(operand) for operand in operands], Kind.FLOAT, function)

    def add(self, a: Operand, b: Operand) -> Value:
        a, b = self.real(a), self.real(b)
        if is_const(a, 0) or is_const(b, 0):
            return b if is_const(a, 0) else a
        if b.op == "neg":
            return self.sub(a, b.args[0])
        return self.sub(b, a.args[0]) if a.op == "neg" else self.apply("add", a, b)

    def sub(self, a: Operand, b: Operand) -> Value:
        a, b = self.real(a), self.real(b)
        if is_const(a, 0) or is_const(b, 0) or b.op == "neg":
            return self.add(a, self.neg(b))
        return self.apply("sub", a, b)

    def neg(self, a: Operand) -> Value:
        a = self.real(a)
        if is_const(a, 0):
            return a
        return a.args[0] if a.op == "neg" else self.apply("neg", a)

    def abs(self, a: Value) -> Value:
        return self.abs(a.args[0]) if a.op in ("neg", "abs") else self.apply("abs", a)

    def mul(self, a: Operand, b: Operand) -> Value:
        a, b = self.real(a), self.real(b)
        for one, other in ((a, b), (b, a)):
            if is_const(one, 1):
                return other
            if one.op == "neg" or (is_const(one) and one.detail < 0):
                return self.neg(self.mul(self.neg(one), other))
            if _is_power_of_two(one) and other.op == "mul" and is_const(other.args[0]):
                return self.mul(self.mul(one, other.args[0]), other.args[1])
        return self.apply("mul", a, b)

    def div(self, a: Operand, b: Operand) -> Value:
        a, b = self.real(a), self.real(b)
        if a.op == "neg":
            return self.neg(self.div(a.args[0], b))
        return self.mul(a, 1 / b.detail) if _is_power_of_two(b) else self.apply("div", a, b)

    def reciprocal(self, a: Value) -> Value:
        """1 / a, by way of divisions that are likely to be there already."""
        if a.op == "mul" and (a.args[0] is a.args[1] or is_const(a.args[0])):
            return self.mul(*map(self.reciprocal, a.args))
        return self.div(1.0, a)

    def scale(self, adjoint: Value, factor: Value) -> Value:
        """A product of the chain rule, which is 0 wherever the adjoint is, even if the factor is not a number.

        So a branch that was not taken, or a term of no weight, adds nothing to a gradient.
        """
        adjoint, factor = self.real(adjoint), self.real(factor)
        if is_const(adjoint, 0):
            return adjoint
        if adjoint.op == "neg":
            return self.neg(self.scale(adjoint.args[0], factor))
        if factor.op == "neg":
            return self.neg(self.scale(adjoint, factor.args[0]))
        if is_const(adjoint) or _is_finite(factor):
            return self.mul(adjoint, factor)
        if not factor.loops and (adjoint.loops or adjoint.scope is not factor.scope):
            return self.mul(adjoint, self.mended(factor))  # Once, outside the loop.
        return self.make("scale", (adjoint, factor), Kind.FLOAT)

    def mended(self, factor: Value) -> Value:
        """Huge where it is not finite: 0 times that is 0, and any other product is as useless as NaN."""
        factor = self.real(factor)
        return factor if _is_finite(factor) else self.select(self.compare("lt", self.abs(factor), inf), factor, _HUGE)

    def maximum(self, a: Operand, b: Operand) -> Value:
        return self.apply("max", a, b)

    def minimum(self, a: Operand, b: Operand) -> Value:
        return self.neg(self.maximum(self.neg(a), self.neg(b)))

    def compare(self, op: str, a: Operand, b: Operand) -> Value:
        return self.apply(op, a, b, kind=Kind.BOOL)

    def negation(self, a: Value) -> Value:
        if is_const(a):
            return self.const(not a.detail, Kind.BOOL)
        return a.args[0] if a.op == "not" else self.make("not", (a,), Kind.BOOL)

    def both(self, a: Value, b: Value) -> Value:
        for one, other in ((a, b), (b, a)):
            if is_const(one):
                return other if one.detail else one
        return a if a is b else self.make("and", sorted((a, b), key=lambda arg: arg.serial), Kind.BOOL)

    def either(self, a: Value, b: Value) -> Value:
        return self.negation(self.both(self.negation(a), self.negation(b)))

    def select(self, condition: Value, yes: Operand, no: Operand) -> Value:
        if not (isinstance(yes, Value) and isinstance(no, Value) and yes.kind is no.kind):
            yes, no = self.real(yes), self.real(no)
        condition = self.truth(condition)
        if is_const(condition) or yes is no:
            return yes if yes is no or condition.detail else no
        if condition.op == "not":
            return self.select(condition.args[0], no, yes)
        return self.make("select", (condition, yes, no), yes.kind)

    def position(self, number: Value, length: int) -> Value:
        """A number as an index that counts from the end if negative, and is kept within an axis whatever it is."""
        number = self.real(number)
        number = self.select(self.compare("lt", number, 0.0), self.add(number, length), number)
        number = self.select(self.compare("le", 0.0, number), number, 0.0)
        number = self.select(self.compare("lt", number, length), number, length - 1)
        return self.const(number.detail, Kind.INT) if is_const(number) else self.make("to_int", (number,), Kind.INT)

    def combine(self, how: str, a: Value, b: Value) -> Value:
        return {"add": self.add, "mul": self.mul, "max": self.maximum}[how](a, b)

    def reduce(self, how: str, value: Value, over: Loops) -> Value:
        """Combines a value over all the indices of some loops."""
        value = self.real(value)
        if not over or (how == "max" and _is_invariant(value, over)):
            return value
        if how == "add" and (total := self._sum_by_parts(value, over)):
            return total
        kept = tuple(loop for loop in value.loops if loop not in over)
        gathering = Write(tuple(sorted({*kept, *over})), self.packed(kept), value, how)
        return self.whole(kept, Kind.FLOAT, [self.filling(self.const(NEUTRAL[how]), kept), [gathering]])

    def _sum_by_parts(self, value: Value, over: Loops) -> Value | None:
        """A sum with whatever does not change over its loops taken out of them."""

        def total(part: Value) -> Value:
            return self.reduce("add", part, over)

        if _is_invariant(value, over):
            return self.mul(prod(loop.length for loop in over), value)
        fixed = [_is_invariant(arg, over) for arg in value.args]
        match value.op, value.args:
            case "neg", (a,):
                return self.neg(total(a))
            case "add" | "sub", (a, b) if any(fixed):
                return (self.add if value.op == "add" else self.sub)(total(a), total(b))
            case "mul" | "scale", (a, b) if any(fixed):
                product = self.mul if value.op == "mul" else self.scale
                return product(a, total(b)) if fixed[0] else product(total(a), b)
            case "select", (condition, yes, no) if fixed[0] and any(fixed[1:]):
                # A parameter's check is itself a sum, which would otherwise need a loop of its own.
                return self.select(condition, total(yes), total(no))
        return None


def _is_invariant(value: Value, over: Loops) -> bool:
    return set(over).isdisjoint(value.loops)


def _is_power_of_two(value: Value) -> bool:
    return is_const(value) and frexp(value.detail)[0] == 0.5 and 1e-100 < value.detail < 1e100


def _is_finite(value: Value) -> bool:
    if value.op == "load":
        return value.detail.data is not None and bool(np.isfinite(value.detail.data.sum()))
    return is_const(value) and bool(np.isfinite(value.detail))
