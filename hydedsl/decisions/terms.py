"""The utilities as a sum of terms that each read few cells, so that a long sum needs no table over all its parts."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hydedsl.decisions.problem import Problem
from hydedsl.evaluate.cells import pad
from hydedsl.evaluate.expressions import Evaluator
from hydedsl.evaluate.pieces import Piece, sources_of
from hydedsl.inference.question import Question
from hydedsl.network.expressions import Apply, Cases, Constant, Expr, Position, Reduce, Ref, references
from hydedsl.network.laws import Point, value_of
from hydedsl.network.network import Network
from hydedsl.network.rewriting import with_children

_ZERO = Constant(0.0)
_MOST_LEFT_TOGETHER = 3  # Terms in a branch or a factor.

type _Part = tuple[Expr, tuple[str, ...]]
"""An expression, and the dimensions over which it is added up."""


@dataclass(frozen=True)
class Terms:
    """The utility is `constant`, and all cells of the `pieces`. They and the decisions read the `unknown` pieces."""

    constant: float
    pieces: list[Piece]
    unknown: list[Piece]


def terms_of(problem: Problem, inlined: Collection[str] = ()) -> Terms:
    """The computed nodes that are `inlined` are written out in the terms that read them."""
    question, utilities, plan = problem.question, problem.utilities, problem.question.plan
    own = [piece for piece in question.unknown if piece.node.name in utilities]
    pieces = [term for piece in own for term in _split(piece, plan.known, inlined)]
    constant = 0.0
    for name in utilities:
        is_fixed = np.array(plan.frame.exists(plan.network.nodes[name]))
        for piece in own:
            is_fixed &= ~piece.mask if piece.node.name == name else True
        constant += float(plan.known.values[name][is_fixed].sum())
    read = {parent for piece in pieces for parent in piece.parents}
    return Terms(constant, pieces, _ancestors(question, [*read, *problem.listed]))


def _ancestors(question: Question, names: Sequence[str]) -> list[Piece]:
    wanted, needed = sources_of(names, question.unknown), set(question.plan.needed)
    return [piece for piece in question.unknown if piece in needed or piece.node.name in wanted]


def _split(piece: Piece, known: Evaluator, inlined: Collection[str]) -> Iterator[Piece]:
    law, node = piece.law, piece.node
    if piece.vector_axes or len(set(node.axes)) < len(node.axes):
        yield piece
        return
    for expr, over in _Splitter(known, piece).parts(_written_out(value_of(law), known.network, inlined), ()):
        shape = (*piece.mask.shape, *(len(known.frame.labels[name]) for name in over))
        mask = np.broadcast_to(pad(piece.mask, len(shape)), shape)
        yield Piece(replace(node, axes=(*node.axes, *over)), Point(expr, span=law.span), (), mask)


def _definition(network: Network, expr: Expr) -> Expr | None:
    """What a reference stands for, if it is to the same cell of a number that one line computes."""
    if not isinstance(expr, Ref) or expr.data:
        return None
    node = network.nodes[expr.node]
    is_plain = len(node.lines) == 1 and not node.lines[0].vector_axes and expr.indices == (*map(Position, node.axes),)
    if is_plain and isinstance(law := node.lines[0].law, Point):
        return None if any(ref.node == node.name for ref in references(law)) else law.value
    return None


def _written_out(expr: Expr, network: Network, names: Collection[str]) -> Expr:
    if not names:
        return expr
    if isinstance(expr, Ref) and expr.node in names and (definition := _definition(network, expr)):
        return _written_out(definition, network, names)
    return with_children(expr, partial(_written_out, network=network, names=names))


@dataclass(frozen=True)
class _Splitter:
    known: Evaluator
    piece: Piece

    def parts(self, expr: Expr, over: tuple[str, ...], depth: int = 0) -> list[_Part]:
        """Of a scalar that lies within sums `over` some dimensions."""

        def of(inner: Expr) -> list[_Part]:
            return self.parts(inner, over, depth + 1)

        def within(inner: Expr, rebuilt: Callable[[Expr], Expr]) -> list[_Part]:
            return [(rebuilt(part), dimensions) for part, dimensions in of(inner)]

        def is_wide(parts: list[_Part]) -> bool:
            return len(parts) > _MOST_LEFT_TOGETHER or any(dimensions != over for _, dimensions in parts)

        match expr:
            case Apply("+", arguments):
                return [part for argument in arguments for part in of(argument)]
            case Apply("-", (first, second)):
                return of(first) + of(Apply("negative", (second,)))
            case Apply("negative" | "*" | "/", arguments):
                for place in range(len(arguments) if expr.function == "*" else 1):
                    parts = within(arguments[place], partial(_with_argument, expr, place))
                    if is_wide(parts) or expr.function == "negative":
                        return parts
            case Cases(_, branches):
                each = [within(branch, partial(_only_branch, expr, place)) for place, branch in enumerate(branches)]
                if any(map(is_wide, each)):
                    return [part for parts in each for part in parts]
            case Reduce("sum" | "mean") if whole := self._spelled_out(expr, over):
                return self.parts(whole[0], (*over, *whole[1]), depth + 1)
            case Ref() if depth < 20 and (definition := self._computed(expr)) and is_wide(parts := of(definition)):
                return parts
        return [(expr, over)]

    def _computed(self, ref: Ref) -> Expr | None:
        """Not for a node that the evidence gives, whose value is at hand."""
        return None if ref.node in self.known.data else _definition(self.known.network, ref)

    def _spelled_out(self, total: Reduce, over: tuple[str, ...]) -> _Part | None:
        """The entry of a sum or mean and its dimensions, unless which entries count depends on the data."""
        known, body, dimensions = self.known, total.body, total.over
        if not dimensions and isinstance(body, Ref) and all(index is None for index in body.indices):
            dimensions = known.network.nodes[body.node].axes
            body = replace(body, indices=tuple(map(Position, dimensions)))
        axes = (*self.piece.node.axes, *over, *dimensions)
        if not dimensions or len(set(axes)) < len(axes) or total in known.fixed:
            return None
        inner = known.scope_over((*over, *dimensions), self.piece.site().scope)
        is_scalar = known(body, inner).ndim == inner.ndim
        if not is_scalar or known.presence(replace(total, over=dimensions, body=body), inner) is not None:
            return None
        if total.function == "mean":
            count = float(np.prod([len(known.frame.labels[name]) for name in dimensions]))
            return None if total.where else (Apply("/", (body, Constant(count))), dimensions)
        return (Cases((total.where,), (body, _ZERO)) if total.where else body), dimensions


def _with_argument(expr: Apply, place: int, argument: Expr) -> Expr:
    return replace(expr, arguments=(*expr.arguments[:place], argument, *expr.arguments[place + 1 :]))


def _only_branch(expr: Cases, place: int, branch: Expr) -> Expr:
    return replace(expr, branches=tuple(branch if at == place else _ZERO for at in range(len(expr.branches))))
