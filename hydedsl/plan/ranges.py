"""Bounds that a node's cells never pass, whatever its latent parents hold."""

from collections.abc import Iterable, Iterator
from functools import partial, reduce

import numpy as np

from hydedsl.evaluate.expressions import Scope
from hydedsl.evaluate.pieces import Piece, by_node
from hydedsl.network.distributions import FAMILIES
from hydedsl.network.expressions import Apply, Cases, Expr, LabelValue, Ref
from hydedsl.network.functions import FUNCTIONS
from hydedsl.network.laws import Law, Point, Truncated, base_draw, leaves
from hydedsl.plan.planner import Plan

type Range = tuple[float, float]

_ANY = (-np.inf, np.inf)
_MONOTONIC = {"+", "-", "*", "negative", "min", "max", "floor", "ceil", "round", "exp", "invlogit", "softplus", "sqrt"}
_DEEPEST = 20


class Ranges:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._pieces = plan, by_node(plan.needed)
        self._under_way: set[str] = set()
        self._found: dict[str, Range] = {}

    def of_pieces(self, pieces: Iterable[Piece]) -> Range:
        return _widest(self._of_law(leaf, piece.site().scope) for piece in pieces for leaf in leaves(piece.law))

    def _of_node(self, name: str) -> Range:
        if name in self._under_way or len(self._under_way) > _DEEPEST:
            return _ANY
        if name not in self._found:
            self._under_way.add(name)
            self._found[name] = _widest(
                [self.of_pieces(self._pieces.get(name, ())), _of(self._plan.known.values[name])]
            )
            self._under_way.remove(name)
        return self._found[name]

    def _of_law(self, law: Law, scope: Scope) -> Range:
        if isinstance(law, Point):
            return self.of_expression(law.value, scope)
        lowers, uppers = zip(*self._limits(law, scope), strict=True)
        return max(lowers), min(uppers)

    def _limits(self, law: Law, scope: Scope) -> Iterator[Range]:
        draw = base_draw(law)
        assert draw
        family, given = FAMILIES[draw.family], dict(draw.parameters)
        pairs: list = [
            tuple(given[end] if isinstance(end, str) else float(end) for end in (family.lower, family.upper))
        ]
        for ends in pairs + ([(law.lower or -np.inf, law.upper or np.inf)] if isinstance(law, Truncated) else []):
            lower, upper = ((end, end) if isinstance(end, float) else self.of_expression(end, scope) for end in ends)
            yield lower[0], upper[1]

    def of_expression(self, expr: Expr, scope: Scope) -> Range:
        if self._plan.is_known(expr):
            return _of(self._plan.known(expr, scope))
        match expr:
            case Ref(node) if self._plan.network.nodes[node].labels is None:
                return self._of_node(node)
            case LabelValue(labels=labels, dates=False):
                return _of(self._plan.frame.labels_of(labels))
            case Cases(branches=branches):
                return _widest(self.of_expression(branch, scope) for branch in branches)
            case Apply(function) if FUNCTIONS[function].is_condition:
                return 0, 1
            case Apply("/", (top, bottom)) if (under := self.of_expression(bottom, scope))[0] >= 0:
                return _corners("*", self.of_expression(top, scope), _corners("/", (1, 1), under))
            case Apply(function, arguments) if function in _MONOTONIC:
                first, *others = (self.of_expression(each, scope) for each in arguments)
                return reduce(partial(_corners, function), others, first) if others else _corners(function, first)
        return _ANY


def _corners(function: str, *ranges: Range) -> Range:
    """Of a function that is monotonic in each argument."""
    values = FUNCTIONS[function](*np.meshgrid(*ranges))
    values = np.where(np.isnan(values), 0, values) if function == "*" else values  # 0 times infinity.
    return _ANY if np.isnan(values).any() else _of(values)


def _of(values: np.ndarray) -> Range:
    values = np.asarray(values, float)
    return np.fmin.reduce(values, axis=None, initial=np.inf), np.fmax.reduce(values, axis=None, initial=-np.inf)


def _widest(ranges: Iterable[Range]) -> Range:
    lowers, uppers = zip((np.inf, -np.inf), *ranges, strict=True)
    return min(lowers), max(uppers)
