"""Splits a law with many parents into hidden nodes with few, so that a long sum or noisy-OR needs no full table."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from hydedsl.evaluate.expressions import Evaluator
from hydedsl.evaluate.pieces import Piece
from hydedsl.inference.exact.columns import Columns, Variables
from hydedsl.network.degree import degree
from hydedsl.network.expressions import (
    Apply,
    Cases,
    Constant,
    Expr,
    LabelValue,
    Lag,
    Over,
    Pick,
    Position,
    Reduce,
    Ref,
    Term,
    walk,
)
from hydedsl.network.functions import FUNCTIONS, REDUCTIONS, Kind
from hydedsl.network.laws import Draw, Law, Point
from hydedsl.network.network import Network, Node, Role
from hydedsl.network.rewriting import with_children

_SMALL = 512
_MOST_TERMS = 5000
_ASSOCIATIVE = {"+", "*", "and", "or", "min", "max"}
_AS_OPERATOR = {"sum": "+", "mean": "+", "prod": "*", "min": "min", "max": "max"}


class Splitter:
    """`add` makes the cells of a hidden node's piece variables, and finds their states."""

    def __init__(self, known: Evaluator, variables: Variables, piece: Piece, add: Callable[[Piece], None]) -> None:
        self._known, self._variables, self._piece, self._add = known, variables, piece, add

    def split(self) -> Piece:
        piece = self._piece
        if piece.vector_axes or len(set(piece.node.axes)) < len(piece.node.axes) or self._size(piece.law) <= _SMALL:
            return piece
        return replace(piece, law=self._shrunk(self._with_causes_in_turn(piece.law)))

    def _size(self, term: Term) -> int:
        return Columns(self._known, self._variables, self._piece, term).combinations

    def _hidden(self, law: Law) -> Ref:
        owner, nodes = self._piece.node, self._known.network.nodes
        assert isinstance(nodes, dict)
        # No name in a model's text can hold a line break.
        name = f"{owner.name}\n{len(nodes)}"
        nodes[name] = Node(name, Role.DETERMINISTIC if isinstance(law, Point) else Role.RANDOM, owner.axes)
        self._known.values[name] = np.broadcast_to(np.nan, self._piece.mask.shape)
        self._add(Piece(nodes[name], replace(law, span=self._piece.law.span), (), self._piece.mask))
        return Ref(name, tuple(map(Position, owner.axes)))

    def _with_causes_in_turn(self, law: Law) -> Law:
        """Where chances are affine in a noisy-OR, it can as well be drawn: one cause after another."""
        if not isinstance(law, Draw) or law.family not in ("Bernoulli", "Categorical") or law.parameters[0][0] != "p":
            return law
        [(_, chances)] = law.parameters
        for gate in dict.fromkeys(
            t for t in _outside_loops(chances) if isinstance(t, Apply) and t.function == "noisy_or"
        ):
            if degree(chances, partial(operator.eq, gate)) == 1 and self._is_scalar(gate):
                so_far, *causes = gate.arguments
                for pair in zip(causes[::2], causes[1::2], strict=True):
                    so_far = self._hidden(Draw("Bernoulli", (("p", Apply("noisy_or", (so_far, *pair))),)))
                chances = _substituted(chances, gate, so_far)
        return replace(law, parameters=(("p", chances),))

    def _is_scalar(self, expr: Expr) -> bool:
        scope = self._piece.site().scope
        return self._known(expr, scope).ndim == scope.ndim

    def _shrunk(self, term: Any) -> Any:
        if isinstance(term, Reduce):
            term = self._unrolled(term) if self._size(term) > _SMALL else term
        if isinstance(term, Reduce | Over) or self._size(term) <= _SMALL:
            return term
        if not (isinstance(term, Apply) and term.function in _ASSOCIATIVE and len(term.arguments) > 2):
            # Parts that read the same few parents may have more combinations of values than those have.
            return min(with_children(term, self._packed), term, key=self._size)
        so_far, *rest = map(self._packed, term.arguments)
        for argument in rest:
            if self._size(Apply(term.function, (so_far, argument))) > _SMALL:
                so_far = self._named(so_far)
            so_far = Apply(term.function, (so_far, argument))
        return so_far

    def _packed(self, term: Any) -> Any:
        """A term that reads fewer combinations, if a node for its value can stand in for it."""
        term = self._shrunk(term)
        return self._named(term) if isinstance(term, Apply | Reduce | Cases | Pick) else term

    def _named(self, expr: Expr) -> Expr:
        columns = Columns(self._known, self._variables, self._piece, expr)
        is_worthwhile = len(columns.discrete) > 1 and not columns.continuous and self._is_scalar(expr)
        return self._hidden(Point(expr)) if is_worthwhile else expr

    def _unrolled(self, term: Reduce) -> Expr:
        """A reduction as an operator with a term for each entry, unless which entries count depends on the data."""
        known, scope = self._known, self._piece.site().scope
        inner = known.scope_over(term.over, scope)
        lengths = [len(known.frame.labels[name]) for name in term.over] or known(term.body, scope).shape[scope.ndim :]
        is_plain = known.presence(term, inner) is None and not (term.function == "mean" and term.where)
        if term.function not in _AS_OPERATOR or not is_plain or np.prod(lengths) > _MOST_TERMS:
            return term
        entries = []
        for codes in product(*map(range, lengths)):
            at = dict(zip(term.over, codes, strict=False))
            entry = _at(term.body, at) if at else self._entry(term.body, codes)
            neutral = Constant(float(REDUCTIONS[term.function].neutral))
            entries.append(Cases((_at(term.where, at),), (entry, neutral)) if term.where else entry)
        total = Apply(_AS_OPERATOR[term.function], tuple(entries))
        return Apply("/", (total, Constant(float(len(entries))))) if term.function == "mean" else total

    def _entry(self, expr: Expr, codes: tuple[int, ...]) -> Expr:
        """One entry of a vector or matrix, written so that it reads no more than it needs."""
        if self._is_scalar(expr):
            return expr
        constants = tuple(Constant(float(code)) for code in codes)
        match expr:
            case Ref(_, indices):
                rest = iter(constants)
                return replace(expr, indices=tuple(index or next(rest) for index in indices))
            case Over(dimension, body):
                return self._entry(_at(body, {dimension: codes[0]}), codes[1:])
            case Apply(function) if FUNCTIONS[function].kind is Kind.ELEMENTWISE:
                return with_children(expr, lambda child: self._entry(child, codes))
            case LabelValue():
                return with_children(expr, lambda child: self._entry(child, codes))
        return Pick(expr, constants)


def _at(term: Any, codes: dict[str, int]) -> Any:
    """A term with some dimensions held at these codes."""
    match term:
        case Position(dimension) if dimension in codes:
            return Constant(float(codes[dimension]))
        case Lag(dimension, steps) if dimension in codes:
            return Apply("-", (Constant(float(codes[dimension])), _at(steps, codes)))
        case Over() | Reduce():
            hidden = term.over if isinstance(term, Reduce) else (term.dimension,)
            codes = {name: code for name, code in codes.items() if name not in hidden}
    return with_children(term, lambda child: _at(child, codes))


def _outside_loops(expr: Expr) -> list[Term]:
    inside = {id(part) for term in walk(expr) if isinstance(term, Over | Reduce) for part in walk(term)}
    return [term for term in walk(expr) if id(term) not in inside]


def _substituted(term: Any, old: Expr, new: Expr) -> Any:
    return new if term == old else with_children(term, lambda child: _substituted(child, old, new))


def gates_of(network: Network) -> dict[str, Expr]:
    """The nodes such as `p = noisy_or(...)`, and their expressions."""
    return {
        name: law.value
        for name, node in network.nodes.items()
        if len(node.lines) == 1 and isinstance(law := node.lines[0].law, Point) and not node.lines[0].vector_axes
        if any(isinstance(term, Apply) and term.function == "noisy_or" for term in walk(law))
    }


def with_gates_inlined(network: Network) -> Network:
    """Where `p = noisy_or(...)` is a node of its own, its readers get the expression, which they can split."""
    gates = gates_of(network)

    def inlined(term: Any) -> Any:
        is_gate = isinstance(term, Ref) and term.node in gates and not term.data
        if is_gate and term.indices == tuple(map(Position, network.nodes[term.node].axes)):
            return gates[term.node]
        return with_children(term, inlined)

    return (
        Network(network.dimensions, {name: inlined(node) for name, node in network.nodes.items()}) if gates else network
    )
