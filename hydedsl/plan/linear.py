"""An expression as a sum of unknown parts, each times a known weight."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from hydedsl.evaluate.cells import pad
from hydedsl.evaluate.expressions import Scope
from hydedsl.evaluate.order import in_order
from hydedsl.network.arrays import as_float
from hydedsl.network.expressions import Apply, Expr, Position, Reduce, Ref
from hydedsl.network.laws import Point
from hydedsl.plan.planner import Plan

_DEEPEST_INLINING = 4


@dataclass(frozen=True)
class Part:
    """`weight` times `unknown`, or the weight alone. Axes past those of the cells, in either, are summed over."""

    weight: np.ndarray
    unknown: Expr | None
    scope: Scope

    def times(self, factor: np.ndarray) -> "Part":
        ndim = max(factor.ndim, self.weight.ndim)
        return replace(self, weight=pad(self.weight, ndim) * pad(factor, ndim))


def plain_lines(plan: Plan) -> dict[Expr, Expr]:
    """A node with one plain line can be replaced by that, where it is read in its own cell."""
    blocks = in_order(plan.computed, plan.known)
    return {
        Ref(piece.node.name, tuple(map(Position, piece.node.axes))): piece.law.value
        for block in blocks
        for piece in block.pieces
        if not block.recursive and len(piece.node.lines) == 1 and not piece.vector_axes
        if isinstance(piece.node.lines[0].law, Point) and isinstance(piece.law, Point)
    }


class Linear:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._known = plan, plan.known
        self._lines = plain_lines(plan)

    def parts(self, expr: Expr, scope: Scope, depth: int = 0) -> Iterator[Part]:
        """Of an expression with one number a cell."""
        if self._plan.is_known(expr):
            yield Part(as_float(self._known(expr, scope)), None, scope)
            return
        match expr:
            case Apply("+" | "-" | "negative" as function, terms):
                for place, term in enumerate(terms):
                    sign = np.array(1.0 if function == "+" or (function == "-" and not place) else -1.0)
                    yield from (part.times(sign) for part in self.parts(term, scope, depth))
            case Apply("*", factors) if any(map(self._plan.is_known, factors)):
                weight, unknown = self._split(factors, scope)
                yield from (part.times(weight) for part in self.parts(unknown, scope, depth))
            case Apply("/", (top, bottom)) if self._plan.is_known(bottom):
                with np.errstate(divide="ignore"):
                    factor = 1 / as_float(self._known(bottom, scope))
                yield from (part.times(factor) for part in self.parts(top, scope, depth))
            case Apply("@", factors) | Reduce("sum", (), Apply("*", factors), None) if self._is_inner_product(
                expr, factors, scope
            ):
                yield Part(*self._split(factors, scope), scope)
            case Reduce("sum", over, body, None) if over and self._takes_all(expr, scope):
                ones = np.ones((*[1] * scope.ndim, *(len(self._plan.frame.labels[name]) for name in over)))
                yield from (part.times(ones) for part in self.parts(body, self._known.scope_over(over, scope), depth))
            case Ref() if expr in self._lines and depth < _DEEPEST_INLINING:
                yield from self.parts(self._lines[expr], scope, depth + 1)
            case _:
                yield Part(scope.constant(1.0), expr, scope)

    def _split(self, factors: Sequence[Expr], scope: Scope) -> tuple[np.ndarray, Expr]:
        known = [as_float(self._known(factor, scope)) for factor in factors if self._plan.is_known(factor)]
        unknown = tuple(factor for factor in factors if not self._plan.is_known(factor))
        ndim = max(factor.ndim for factor in known)
        weight = reduce(np.multiply, (pad(factor, ndim) for factor in known))
        return weight, Apply("*", unknown) if unknown[1:] else unknown[0]

    def _is_inner_product(self, expr: Expr, factors: Sequence[Expr], scope: Scope) -> bool:
        if not any(map(self._plan.is_known, factors)) or (
            isinstance(expr, Reduce) and not self._takes_all(expr, scope)
        ):
            return False
        return self._split(factors, scope)[0].ndim == scope.ndim + 1

    def _takes_all(self, expr: Reduce, scope: Scope) -> bool:
        inner = self._known.scope_over(expr.over, scope)
        return self._known.presence(expr, inner) is None
