"""Which cells of other nodes a piece reads, as far as what is known can tell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from hydedsl.evaluate.cells import Cells, both, pad, ramp
from hydedsl.evaluate.counting import lies_within
from hydedsl.evaluate.expressions import Evaluator, Scope
from hydedsl.network.arrays import as_float
from hydedsl.network.expressions import Apply, Cases, Expr, Over, Reduce, Ref, Term, children
from hydedsl.network.functions import FUNCTIONS
from hydedsl.network.laws import Choice


@dataclass(frozen=True)
class Read:
    """A reference within a scope. `taken` is false in the cells where its branch is certainly not."""

    ref: Ref
    scope: Scope
    taken: np.ndarray
    skips_blanks: bool = False  # It is within a reduction.

    def codes(self, evaluator: Evaluator) -> tuple[list[np.ndarray], np.ndarray]:
        """The code along each axis, NaN where it is not known; and `taken` with as many axes."""
        ndim = self.scope.ndim + self.ref.indices.count(None)
        return evaluator.axis_codes(self.ref, self.scope), pad(self.taken, ndim)

    def cells(self, evaluator: Evaluator) -> np.ndarray:
        """A mask of the cells that may be read. An index that is not known may read its whole axis."""
        shape = evaluator.frame.shape(evaluator.network.nodes[self.ref.node])
        if not shape:
            return np.array(self.taken.any())
        codes, taken = self.codes(evaluator)
        for axis, length in enumerate(shape):
            if codes[axis].dtype.kind == "f" and (unknown := np.isnan(codes[axis])).any():
                everywhere = ramp(length, taken.ndim, taken.ndim + 1)
                taken, *codes = (array[..., None] for array in (taken, *codes))
                codes[axis] = everywhere if unknown.all() else np.where(unknown[..., None], everywhere, codes[axis])
        same = tuple(axis for axis in range(taken.ndim) if all(code.shape[axis] == 1 for code in codes))
        pairs = zip(codes, shape, strict=True)
        inside = [(code >= 0) & (code < length) for code, length in pairs if not lies_within(code, length)]
        taken = reduce(both, inside, taken.any(axis=same, keepdims=True))
        mask = np.zeros(shape, bool)
        if taken.all():
            indices = tuple(code.astype(np.int64, copy=False) for code in codes)
            mask[Cells(indices, np.broadcast_shapes(*map(np.shape, indices))).key] = True
        elif taken.any():
            taken = np.broadcast_to(taken, np.broadcast_shapes(taken.shape, *map(np.shape, codes)))
            mask[tuple(np.broadcast_to(code, taken.shape)[taken].astype(np.int64) for code in codes)] = True
        return mask

    def meets(self, evaluator: Evaluator, mask: np.ndarray, ndim: int) -> np.ndarray:
        """Over the scope's first `ndim` axes, where a cell of the mask may be read."""
        codes, taken = self.codes(evaluator)
        unknown = np.isnan(sum(codes))
        found = ((evaluator.take(as_float(mask), codes, taken.ndim) > 0) | (unknown & mask.any())) & taken
        return found.any(axis=tuple(range(ndim, found.ndim)))


def reads(evaluator: Evaluator, term: Term, scope: Scope, taken: np.ndarray | None = None) -> Iterator[Read]:
    taken = scope.constant(True) if taken is None else pad(taken, scope.ndim)
    match term:
        case Cases(conditions, branches) | Choice(conditions, branches):
            yield from _in_turn(evaluator, conditions, branches, True, scope, taken)
        case Apply(function, arguments) if (settled_by := FUNCTIONS[function].settled_by) is not None:
            yield from _in_turn(evaluator, arguments, (), settled_by, scope, taken)
        case Over(dimension, body):
            yield from reads(evaluator, body, evaluator.scope_over([dimension], scope), taken)
        case Reduce():
            yield from _reduced(evaluator, term, evaluator.scope_over(term.over, scope), taken)
        case _:
            if isinstance(term, Ref):
                yield Read(term, scope, taken)
            for child in children(term):
                yield from reads(evaluator, child, scope, taken)


def _in_turn(
    evaluator: Evaluator,
    conditions: Sequence[Expr],
    branches: Sequence[Term],
    stop_at: bool,
    scope: Scope,
    taken: np.ndarray,
) -> Iterator[Read]:
    """Conditions that are tried until one has the truth `stop_at`, each with its branch if there are any."""
    for place, condition in enumerate(conditions):
        yield from reads(evaluator, condition, scope, taken)
        may_hold, may_fail = _possible(evaluator(condition, scope), scope)
        if branches:
            yield from reads(evaluator, branches[place], scope, taken & may_hold)
        taken = taken & (may_fail if stop_at else may_hold)
    for otherwise in branches[len(conditions) :]:
        yield from reads(evaluator, otherwise, scope, taken)


def _reduced(evaluator: Evaluator, term: Reduce, inner: Scope, taken: np.ndarray) -> Iterator[Read]:
    taken = pad(taken, inner.ndim)
    if term.over and (present := evaluator.presence(term, inner)) is not None:
        taken = taken & present
    if term.where is not None:
        yield from reads(evaluator, term.where, inner, taken)
        taken = taken & _possible(evaluator(term.where, inner), inner)[0]
    yield from (replace(read, skips_blanks=True) for read in reads(evaluator, term.body, inner, taken))


def _possible(condition: np.ndarray, scope: Scope) -> tuple[np.ndarray, np.ndarray]:
    """Where a condition may hold, and where it may fail."""
    entries = tuple(range(scope.ndim, condition.ndim))
    return (condition != 0).any(axis=entries), (~(abs(condition) > 0)).any(axis=entries)
