"""The one evaluator of expressions. It computes with NumPy until it meets a symbolic array, then with PyTensor."""

from __future__ import annotations

from collections.abc import Collection, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from hydedsl.errors import DataError
from hydedsl.evaluate.cells import broadcast, pad, ramp, take, with_shape
from hydedsl.evaluate.counting import lies_within, moved_back
from hydedsl.network.arrays import PYTENSOR, Array, as_float, is_symbolic, namespace, shape_of
from hydedsl.network.expressions import (
    Anchor,
    Apply,
    Cases,
    Constant,
    Expr,
    LabelValue,
    Lag,
    Locate,
    Over,
    Pick,
    Position,
    Recode,
    Reduce,
    Ref,
    Stack,
    Term,
    children,
)
from hydedsl.network.frame import Frame, codes_in
from hydedsl.network.functions import FUNCTIONS, REDUCTIONS, Kind, truth
from hydedsl.network.labels import Labels, day_number, label_text
from hydedsl.network.network import Network

type Fixed = Mapping[Reduce, tuple[tuple[str, ...], np.ndarray]]
"""Reductions that keep their values from an earlier fit: the dimensions that these run over, and the array."""


@dataclass(frozen=True)
class Scope:
    """The cells for which an expression is evaluated at once: each dimension's code in each of them.

    A value has the scope's `ndim` axes, of length 1 where it does not vary, and then those of its vector or matrix.
    Where there are draws, they are the first axis.
    """

    positions: Mapping[str, np.ndarray]
    ndim: int

    def over(self, dimension: str, length: int) -> Scope:
        positions = {name: pad(codes, self.ndim + 1) for name, codes in self.positions.items()}
        return Scope(positions | {dimension: ramp(length, self.ndim, self.ndim + 1)}, self.ndim + 1)

    def constant(self, value: float | np.ndarray) -> np.ndarray:
        return np.asarray(value)[(*[None] * self.ndim, ...)]


@dataclass
class Evaluator:
    """`values` has each node's array, with a first axis more if it differs by draw. NaN is a value that is not known.

    `data` is what `observed(y)` reads. `undefined` is what a cell outside its array reads as.
    With `zero_absorbs`, 0 times what is not known is 0.
    """

    network: Network
    frame: Frame
    values: MutableMapping[str, Array]
    data: Mapping[str, np.ndarray]
    fixed: Fixed = field(default_factory=dict)
    undefined: float = np.nan
    zero_absorbs: bool = False

    def given(self, values: Mapping[str, Array]) -> Evaluator:
        return replace(self, values={**self.values, **values})

    def __call__(self, expr: Expr, scope: Scope) -> Array:
        match expr:
            case Constant(value):
                return scope.constant(as_float(value))
            case Position(dimension):
                return scope.positions[dimension]
            case Anchor():
                series = self.frame.series
                return pad(self.frame.code(expr, scope.positions.get(series.per) if series else None), scope.ndim)
            case Lag(dimension, steps):
                codes, back = scope.positions[dimension], self(steps, scope).astype(np.int64)
                return codes - back if is_symbolic(codes) or is_symbolic(back) else moved_back(codes, back)
            case LabelValue(code, labels, dates):
                return self.pick(scope.constant(self._numbers(labels, dates, expr)), [self(code, scope)], scope)
            case Locate(number, labels):
                return _locate(self(number, scope), self._numbers(labels, False, expr))
            case Recode(code, source, target):
                table = codes_in(self.frame.labels_of(source), self.frame.labels_of(target))
                return self.pick(scope.constant(as_float(table)), [self(code, scope)], scope)
            case Ref():
                return self.read(expr, scope)
            case Apply():
                return self._apply(expr, scope)
            case Stack(items):
                return _stack(_paired([as_float(self(item, scope)) for item in items], scope, expr), scope.ndim)
            case Over(dimension, body):
                return self._spread(self(body, self.scope_over([dimension], scope)), [dimension], scope)
            case Reduce():
                return self._reduce(expr, scope)
            case Pick(table, codes):
                return self.pick(self(table, scope), [self(code, scope) for code in codes], scope)
            case Cases():
                return self._cases(expr, scope)

    def scope_over(self, dimensions: Sequence[str], scope: Scope) -> Scope:
        return reduce(lambda outer, name: outer.over(name, len(self.frame.labels[name])), dimensions, scope)

    def axis_codes(self, ref: Ref, scope: Scope, without: int | None = None) -> list[Array]:
        """The code along each axis of the cells that a reference reads. Whole axes follow those of the scope."""
        axes, series = self.network.nodes[ref.node].axes, self.frame.series
        ndim = scope.ndim + ref.indices.count(None)
        whole = iter(range(scope.ndim, ndim))
        codes = {
            axis: pad(self(index, scope), ndim) if index else ramp(len(self.frame.labels[name]), next(whole), ndim)
            for axis, (name, index) in enumerate(zip(axes, ref.indices, strict=True))
            if axis != without
        }
        if series and self.frame.is_ragged(axes) and isinstance(end := ref.indices[axes.index(series.time)], Anchor):
            # `first` and `last` are those of the series that is read, which need not be the current cell's.
            ends = np.broadcast_to(self.frame.code(end, np.arange(len(series.first))), series.first.shape)
            codes[axes.index(series.time)] = self.take(as_float(ends), [codes[axes.index(series.per)]], ndim)
        return list(codes.values())

    def read(self, ref: Ref, scope: Scope) -> Array:
        array, ndim = self.source(ref), scope.ndim + ref.indices.count(None)
        by_draw = [ramp(len(array), 0, ndim)] if array.ndim > len(ref.indices) else []
        if not by_draw and np.isnan(self.undefined) and _is_wholly_unknown(array):
            # The same in every cell, so that nothing is worked out for each step of a long chain.
            whole = [length for length, index in zip(array.shape, ref.indices, strict=True) if not index]
            return scope.constant(np.full(whole, np.nan))
        return self.take(array, [*by_draw, *self.axis_codes(ref, scope)], ndim)

    def source(self, ref: Ref) -> Array:
        if not ref.data:
            return self.values[ref.node]
        if ref.node not in self.data:
            raise DataError(f"`observed({ref.node})` needs data for `{ref.node}`, and there is none", ref.span)
        return self.data[ref.node]

    def take(self, array: Array, codes: Sequence[Array], ndim: int) -> Array:
        """An array's entries at codes that need not be known, or within its bounds."""
        indices, misses = [], []
        for code, length in zip(codes, shape_of(array), strict=True):
            if is_symbolic(code):
                # A sampler may propose a code that its own density then rejects.
                indices.append(PYTENSOR.clip(code, 0, length - 1).astype("int64"))
                misses += [PYTENSOR.isnan(code)] if getattr(code.tag, "may_miss", False) else []
            elif not lies_within(code, length):
                inside = (code >= 0) & (code < length)
                indices.append(np.where(inside, code, 0).astype(np.int64))
                misses.append(~inside)
            else:
                indices.append(code.astype(np.int64, copy=False))
        result = take(array, indices, ndim)
        for miss in misses:
            fill = np.float64(np.nan if is_symbolic(miss) else self.undefined)
            result = namespace(miss, result).where(miss, fill, result)
        return result

    def pick(self, table: Array, codes: Sequence[Array], scope: Scope) -> Array:
        """In each cell, the entry of that cell's vector or matrix at these codes."""
        ndim = table.ndim - len(codes)
        own = [ramp(length, axis, ndim) for axis, length in enumerate(shape_of(table)[: scope.ndim])]
        rest = [ramp(n, axis, ndim) for axis, n in enumerate(shape_of(table)[scope.ndim + len(codes) :], scope.ndim)]
        return self.take(table, [*own, *(pad(code, ndim) for code in codes), *rest], ndim)

    def _numbers(self, labels: Labels, dates: bool, expr: Term) -> np.ndarray:
        known = self.frame.labels_of(labels)
        if known.dtype.kind not in ("M" if dates else "if"):
            example = next((label for label in known.tolist() if isinstance(label, str)), known.tolist()[0])
            owner = f"`{labels}`" if isinstance(labels, str) else "this node"
            message = (
                f"the labels of {owner} must be {'dates' if dates else 'numbers'} here, unlike `{label_text(example)}`"
            )
            raise DataError(message, expr.span, "give the number as an input of its own")
        return as_float([day_number(date) for date in known.tolist()] if dates else known)

    def _apply(self, expr: Apply, scope: Scope) -> Array:
        function, arguments = FUNCTIONS[expr.function], [self(argument, scope) for argument in expr.arguments]
        if expr.function == "@":
            left, right = arguments
            row, column = left.ndim == scope.ndim + 1, right.ndim == scope.ndim + 1
            require_lengths(shape_of(left)[-1:], shape_of(right)[scope.ndim :][:1], expr)
            product = function(left[..., None, :] if row else left, right[..., None] if column else right)
            return product[..., 0 if row else slice(None), 0 if column else slice(None)]
        if function.kind is Kind.ELEMENTWISE:
            result = function(*(paired := _paired(arguments, scope, expr)))
            if self.zero_absorbs and expr.function == "*":
                return reduce(lambda product, factor: np.where(factor == 0, 0.0, product), paired, result)
            return result
        result = function(*arguments)
        return with_shape(result, shape_of(arguments[0])) if None in shape_of(result) else result

    def _spread(self, value: Array, dimensions: Sequence[str], scope: Scope) -> Array:
        """A value at its full length along the axes that follow the scope's, even if it does not vary there."""
        lengths = [len(self.frame.labels[name]) for name in dimensions]
        shape = shape_of(value)
        return broadcast(as_float(value), (*shape[: scope.ndim], *lengths, *shape[scope.ndim + len(lengths) :]))

    def _reduce(self, expr: Reduce, scope: Scope) -> Array:
        inner = self.scope_over(expr.over, scope)
        entries = self._spread(self(expr.body, inner), expr.over, scope)
        axes = tuple(range(scope.ndim, inner.ndim if expr.over else entries.ndim))
        mask = self.presence(expr, inner)
        if expr.where is not None:
            entries, condition = _same_rank([entries, self(expr.where, inner)])
            holds = truth(namespace(condition), condition)
            mask = holds if mask is None else pad(mask, entries.ndim) & holds
            if not is_symbolic(condition) and np.isnan(condition).any():
                entries = entries + np.where(np.isnan(condition), np.nan, 0)
        if mask is not None:
            mask = pad(mask, entries.ndim)
            lengths = [shape_of(entries if axis in axes else mask)[axis] for axis in range(entries.ndim)]
            mask = broadcast(mask, tuple(lengths))
        result = REDUCTIONS[expr.function](entries, axes, mask)
        if self.fixed and expr in self.fixed:
            dimensions, array = self.fixed[expr]
            kept = take(array, [pad(scope.positions[name], result.ndim) for name in dimensions], result.ndim)
            return np.where(np.isnan(kept), result, kept)
        return result

    def presence(self, expr: Reduce, inner: Scope) -> Array | None:
        """Which entries a reduction takes in: not blanks of `observed(y)`, nor steps outside their series."""
        masks = []
        if (series := self.frame.series) and series.time in expr.over and series.per in inner.positions:
            step, member = inner.positions[series.time], inner.positions[series.per]
            masks.append((series.first[member] <= step) & (step <= series.last[member]))
        for ref in _entries_of(expr.body):
            node = self.network.nodes[ref.node]
            if ref.data:
                present = ~np.isnan(self.source(ref))
            elif self.frame.is_ragged(node.axes) and self._ranges_over_series(ref, expr.over):
                present = self.frame.exists(node)
            else:
                continue
            ndim = inner.ndim + ref.indices.count(None)
            if not present.all() and (not expr.over or ndim == inner.ndim):
                masks.append(self.take(as_float(present), self.axis_codes(ref, inner), ndim) > 0)
        return reduce(lambda a, b: a & b, _same_rank(masks)) if masks else None

    def _ranges_over_series(self, ref: Ref, bound: Collection[str]) -> bool:
        assert self.frame.series
        indices = dict(zip(self.network.nodes[ref.node].axes, ref.indices, strict=True))
        return any(
            indices[axis] is None or (indices[axis] == Position(axis) and axis in bound)
            for axis in (self.frame.series.time, self.frame.series.per)
        )

    def _cases(self, expr: Cases, scope: Scope) -> Array:
        undecided, result = [], scope.constant(np.nan)
        for place, branch in enumerate(expr.branches):
            condition = self(expr.conditions[place], scope) if place < len(expr.conditions) else scope.constant(1.0)
            if not is_symbolic(condition) and (abs(condition) > 0).all():
                result = as_float(self(branch, scope))
                break
            if is_symbolic(condition) or condition.any():
                undecided.append((condition, as_float(self(branch, scope))))
        _paired([result, *(value for _, value in undecided)], scope, expr)
        for condition, value in reversed(undecided):
            result = choose(condition, value, result)
        return result


def _is_wholly_unknown(array: Array) -> bool:
    return isinstance(array, np.ndarray) and array.size > 1 and not any(array.strides) and np.isnan(array.flat[0])


def choose(condition: Array, yes: Array, no: Array) -> Array:
    """`yes` where a condition holds, `no` where it fails, and NaN where it is not known."""
    condition, yes, no = _same_rank([condition, yes, no])
    if not is_symbolic(condition) and (unknown := np.isnan(condition)).any():
        yes = yes + np.where(unknown, np.nan, 0)
    return namespace(condition, yes, no).where(truth(namespace(condition), condition), yes, no)


def require_lengths(found: tuple[int, ...], wanted: tuple[int, ...], expr: Term) -> None:
    """The checker pairs axes by name, but cannot know whether a literal is as long as the data makes its partner."""
    if found != wanted:
        sizes = [" by ".join(map(str, lengths)) for lengths in (found, wanted)]
        message = f"with this data, {sizes[0]} entries meet {sizes[1]} here"
        raise DataError(message, expr.span, "write one entry for each label that the data gives the dimension")


def _paired(values: Sequence[Array], scope: Scope, expr: Term) -> list[Array]:
    lengths = [shape_of(value)[scope.ndim :] for value in values if value.ndim > scope.ndim]
    for other in lengths[1:]:
        require_lengths(lengths[0], other, expr)
    return _same_rank(values)


def _same_rank(values: Sequence[Array]) -> list[Array]:
    """Scalars made to broadcast against the vectors or matrices among the values."""
    ndim = max((value.ndim for value in values), default=0)
    return [pad(value, ndim) for value in values]


def _stack(items: Sequence[Array], axis: int) -> Array:
    shape = np.broadcast_shapes(*map(shape_of, items))
    stacked = namespace(*items).stack([broadcast(item, shape) for item in items], axis=axis)
    return with_shape(stacked, (*shape[:axis], len(items), *shape[axis:]))


def _locate(number: Array, labels: np.ndarray) -> Array:
    """The code of each number: -1 if it is no label, and NaN if it is not known."""
    if not is_symbolic(number):
        return np.where(np.isnan(number), np.nan, codes_in(as_float(number), labels))
    if (np.diff(labels) == 1).all():
        code = number - labels[0]
        found = (code >= 0) & (code < len(labels)) & (PYTENSOR.floor(code) >= code)
    else:
        hits = PYTENSOR.eq(number[..., None], labels)
        code, found = (hits * np.arange(len(labels), dtype=float)).sum(-1), hits.any(-1)
    located = PYTENSOR.where(found, code, np.float64(np.nan))
    located.tag.may_miss = True
    return located


def _entries_of(expr: Term) -> list[Ref]:
    """The references whose cells pair up with the entries of an expression's value."""
    if isinstance(expr, Ref):
        return [expr]
    passes_on = isinstance(expr, LabelValue | Recode | Locate) or (
        isinstance(expr, Apply) and FUNCTIONS[expr.function].kind is Kind.ELEMENTWISE
    )
    return [ref for child in children(expr) for ref in _entries_of(child)] if passes_on else []
