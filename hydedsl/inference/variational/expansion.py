"""Multiplies an expression out, or its logarithm or a power of it, into products of data and statistics."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import prod

import numpy as np

from hydedsl.evaluate.cells import pad
from hydedsl.evaluate.expressions import Scope
from hydedsl.evaluate.order import in_order
from hydedsl.evaluate.pieces import Piece, by_node
from hydedsl.inference.variational.places import InASum, InEachState, Place
from hydedsl.inference.variational.products import Atom, Product, Sum, scaled, times
from hydedsl.inference.variational.statistics import LOG, LOG_REST, RAMP, VALUE, NotBlocks, Stat
from hydedsl.inference.variational.tensors import Tensor
from hydedsl.network.expressions import Apply, Cases, Constant, Expr, Over, Pick, Reduce, Ref, Stack, Term, references
from hydedsl.network.laws import value_of
from hydedsl.plan import Plan
from hydedsl.results.answer import known_states


class Expander:
    """`computed` are the deterministic pieces that read latent cells. They are written out wherever they are read.

    It `has_doubts` once it has taken the logarithm of data that is not above 0.
    """

    def __init__(self, plan: Plan, computed: Sequence[Piece]) -> None:
        self.plan, self._computed = plan, by_node(computed)
        if cycle := next((block for block in in_order(computed, plan.known) if block.recursive), None):
            raise NotBlocks(f"`{cycle.pieces[0].node.name}` is computed from its own earlier steps")
        self.has_doubts = False
        self.latent = {piece.node.name for piece in plan.latent}
        self.counts = {name: self._count(name) for name in plan.discrete}
        self._smooth = self.latent - self.counts.keys()
        while more := {p.node.name for p in computed if p.parents & self._smooth} - self._smooth:
            self._smooth |= more

    def _count(self, name: str) -> int:
        if (states := known_states(self.plan.network.nodes[name], self.plan.frame)) is None:
            raise NotBlocks(f"`{name}` is a latent count")
        return len(states)

    def evaluator(self, place: Place) -> InEachState:
        evaluator = InEachState(self.plan.known, self.counts, self._computed)
        evaluator.place = place
        return evaluator

    def is_data(self, term: Term) -> bool:
        """Once the discrete cells are supposed."""
        return not any(ref.node in self._smooth for ref in references(term))

    def data(self, expr: Expr, place: Place) -> np.ndarray:
        if not self.is_data(expr):
            raise NotBlocks(f"{_quoted(expr)} would have to be known")
        evaluator = self.evaluator(place)
        with np.errstate(all="ignore"):
            value = evaluator(expr, place.scope)
        rank = value.ndim - place.scope.ndim
        return evaluator.pick(value, place.entry[-rank:], place.scope) if rank else value

    def __call__(self, expr: Expr, place: Place, form: Stat = VALUE) -> Sum:
        if self.is_data(expr):
            try:
                return self.of_data(self.data(expr, place), place, form)
            except InASum:
                pass
        match expr:
            case Ref(name, indices):
                entry = iter(place.entry[len(place.entry) - indices.count(None) :])
                for index in filter(None, indices):
                    self.data(index, place)
                pairs = zip(indices, self.evaluator(place).axis_codes(expr, place.scope), strict=True)
                codes = [own.reshape(own.shape[: place.scope.ndim]) if index else next(entry) for index, own in pairs]
                return self.cells(name, codes, place, form)
            case Over(dimension, body):
                first, *rest = place.entry[-len(self._shape(expr, place)) :]
                return self(body, place.binding(dimension, first).at(*rest), form)
            case Stack(items):
                first, *rest = place.entry[-len(self._shape(expr, place)) :]
                inner = place.at(*rest)
                return [p for at, item in enumerate(items) for p in where(first == at, inner, self, item, inner, form)]
            case Pick(table, picks):
                tail = place.entry[len(place.entry) - len(self._shape(expr, place)) :]
                return self(table, place.at(*(self.data(code, place) for code in picks), *tail), form)
            case Cases(conditions, branches):
                cases = zip(self.taken(conditions, place), branches, strict=False)
                return [product for mask, branch in cases for product in where(mask, place, self, branch, place, form)]
            case Reduce("sum" | "mean") if form == VALUE:
                return self._reduced(expr, place)
            case Apply() if (found := self._applied(expr, place, form)) is not None:
                return found
        raise NotBlocks(f"{_quoted(expr)} has no expectation in closed form")

    def taken(self, conditions: Sequence[Expr], place: Place) -> Iterator[np.ndarray]:
        """Where each branch is, and then the `else`."""
        rest = place.scope.constant(True)
        for condition in conditions:
            holds = self.holds(condition, place)
            yield rest & holds
            rest = rest & ~holds
        yield rest

    def holds(self, condition: Expr, place: Place) -> np.ndarray:
        return abs(self.data(condition, place)) > 0

    def cells(self, name: str, codes: Sequence[np.ndarray], place: Place, form: Stat) -> Sum:
        codes, given = [pad(own, place.scope.ndim) for own in codes], self.plan.known.values[name]
        if name in self.latent:
            if name in self.counts and (form != VALUE or self.plan.network.nodes[name].labels):
                raise NotBlocks(f"a sum runs over the labels of many cells of `{name}`")
            terms = [Product(atoms=(Atom(name, form, place.codes(codes, given.shape)),))]
        else:
            is_blank = name in self._computed and np.isnan(given).all()
            terms = [] if is_blank else self._known(self.plan.known.take(given, codes, place.scope.ndim), place, form)
        for piece in self._computed.get(name, ()):
            inside = self.plan.known.take(piece.mask, codes, place.scope.ndim) > 0
            terms += where(inside, place, self, value_of(piece.law), place.within(piece, codes), form)
        return terms

    def of_data(self, values: np.ndarray, place: Place, form: Stat) -> Sum:
        """An expression's own values, unlike those of a node whose other cells are computed."""
        return self._known(values, place, form)

    def _known(self, values: np.ndarray, place: Place, form: Stat) -> Sum:
        self.has_doubts |= form == LOG and bool((values <= 0).any())
        return known(values, place, form)

    def _shape(self, expr: Expr, place: Place) -> tuple[int, ...]:
        """Of its vector or matrix."""
        one_cell = Scope({name: own.reshape(-1)[:1] for name, own in place.scope.positions.items()}, 1)
        with np.errstate(all="ignore"):
            return self.plan.known(expr, one_cell).shape[1:]

    def _reduced(self, expr: Reduce, place: Place) -> Sum:
        labels, inner, entry = self.plan.frame.labels, place, []
        for dimension in expr.over:
            inner, codes = inner.along(len(labels[dimension]))
            inner = inner.binding(dimension, codes)
        present = self.evaluator(inner).presence(expr, inner.scope)
        for length in () if expr.over else self._shape(expr.body, place):
            inner, codes = inner.along(length)
            entry.append(codes)
        inner, own = inner if expr.over else inner.at(*entry), inner.axes[len(place.axes) :]
        weights = inner.scope.constant(True) if present is None else pad(present, inner.scope.ndim)
        if expr.where:
            weights = weights & self.holds(expr.where, inner)
        if expr.function == "mean":
            places = tuple(range(len(place.axes), len(inner.axes)))
            repeats = prod(axis.length for axis in own) / prod(weights.shape[len(place.axes) :])
            weights = weights / np.maximum(repeats * weights.sum(axis=places, keepdims=True), 1)
        return times([Product(own=own)], where(weights, inner, self, expr.body, inner, VALUE))

    def _applied(self, expr: Apply, place: Place, form: Stat) -> Sum | None:
        is_value, is_power = form == VALUE, form.kind == "power"

        def each(exponent: float, *arguments: Expr) -> Sum:
            """The form of their product, to a power."""
            if form == LOG:
                return scaled(exponent, [term for argument in arguments for term in self(argument, place, LOG)])
            own = form if exponent == 1 else Stat("power", form.order * exponent)
            return times(*(self(argument, place, own) for argument in arguments))

        match expr.function, expr.arguments:
            case "-", (Constant(1.0), rest) if form in (LOG, LOG_REST):
                return self(rest, place, LOG_REST if form == LOG else LOG)
            case _ if form == LOG_REST:
                return None
            case "+", summands if is_value:
                return [product for term in summands for product in self(term, place)]
            case "-", (one, other) if is_value:
                return self(one, place) + scaled(-1, self(other, place))
            case "negative", (only,) if is_value:
                return scaled(-1, self(only, place))
            case "*", factors:
                return each(1, *factors)
            case "/", (above, below) if not is_value or self.is_data(below):
                return each(1, above) + each(-1, below) if form == LOG else times(each(1, above), each(-1, below))
            case "^", (base, Constant(2.0)) if is_value:
                return each(1, base, base)
            case "^", (base, Constant(float() as exponent)) if not is_value:
                return each(exponent, base)
            case "sqrt", (only,) if not is_value:
                return each(0.5, only)
            case "exp", (only,):
                terms = self(only, place)
                return terms if form == LOG else _exponential(terms, form.order) if is_power else _bump(terms)
            case ("max", (only, Constant(0.0)) | (Constant(0.0), only)) if is_value:
                return _ramp(self(only, place))
            case "@", (left, right) if is_value:
                return self._matrix_product(left, right, place)
            case "transpose", (only,):
                return self(only, place.at(*place.entry[:-3:-1]), form)
        return None

    def _matrix_product(self, left: Expr, right: Expr, place: Place) -> Sum:
        (*rows, length), (_, *columns) = self._shape(left, place), self._shape(right, place)
        inner, codes = place.along(length)
        entry = inner.entry[len(inner.entry) - len(rows) - len(columns) :]
        sides = self(left, inner.at(*entry[: len(rows)], codes)), self(right, inner.at(codes, *entry[len(rows) :]))
        return times([Product(own=inner.axes[-1:])], *sides)


def known(values: np.ndarray, place: Place, form: Stat = VALUE) -> Sum:
    """Blanks count as 0. They stay in an array of values, which would otherwise be a second copy of the data."""
    tensor = place.tensor(values)
    if form == VALUE and tensor.axes and tensor.array.dtype == float and not np.isinf(tensor.array).any():
        return [Product.of(tensor)]
    return times([Product.of(tensor._replace(array=form.of(tensor.array)))])


def where(weights: np.ndarray, place: Place, expand: Callable[..., Sum], *arguments: object) -> Sum:
    """A branch that no cell takes need not be made of blocks."""
    if not weights.any():
        return []
    is_level = (weights == weights.flat[0]).all()
    return times(known(weights.flat[:1].reshape(()) if is_level else weights, place), expand(*arguments))


def _exponential(terms: Sum, order: float) -> Sum | None:
    factors = []
    for term in terms:
        if not term.atoms and not term.own and len(term.data) < 2:
            array, axes = term.data[0] if term.data else (np.ones(()), ())
            factors.append(Product.of(Tensor(np.exp(order * term.scale * VALUE.of(array)), axes)))
        elif atom := _lone(term, 1):
            factors.append(Product(atoms=(replace(atom, stat=Stat("exp", order * term.scale)),)))
        else:
            return None
    return times(*([factor] for factor in factors))


def _bump(terms: Sum) -> Sum | None:
    atom = _lone(terms[0], 2) if len(terms) == 1 and terms[0].scale < 0 else None
    return [Product(atoms=(replace(atom, stat=Stat("bump", -terms[0].scale)),))] if atom else None


def _ramp(terms: Sum) -> Sum | None:
    atom = _lone(terms[0], 1) if len(terms) == 1 and terms[0].scale > 0 else None
    return [Product(terms[0].scale, atoms=(replace(atom, stat=RAMP),))] if atom else None


def _lone(term: Product, power: int) -> Atom | None:
    """The cell of which a term is a multiple of this power."""
    if term.data or term.own or len(term.atoms) != power:
        return None
    first = term.atoms[0]
    return first if all(atom.stat == VALUE and atom.has_cells_of(first) for atom in term.atoms) else None


def _quoted(term: Term) -> str:
    span = term.span
    return f"`{' '.join(span.source.text[span.start : span.end].split())[:80]}`" if span else "an expression"
