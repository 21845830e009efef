"""Learns a table of chances by counting."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from hydedsl.errors import ModelError
from hydedsl.evaluate.cells import pad
from hydedsl.evaluate.expressions import Evaluator, Scope
from hydedsl.learning.learner import Estimate, Weighted
from hydedsl.learning.lessons import Lesson
from hydedsl.memory import require_memory
from hydedsl.network.expressions import Expr

MOST_ENTRIES = 4_000_000
_BYTES_AN_ENTRY = 48
_MOST_SHRINKING = 0.01  # An extrapolated chance keeps this share, since EM could never bring it back from 0.


def _shape(lesson: Lesson) -> tuple[int, ...]:
    return *(len(cause.labels or ()) for cause in lesson.causes), len(lesson.labels or ())


def require_room_for_tables(lessons: Sequence[Lesson]) -> None:
    """One that is past the limit gets its own message."""
    entries = sum(min(prod(_shape(lesson)), MOST_ENTRIES) for lesson in lessons if not lesson.family)
    require_memory(_BYTES_AN_ENTRY * entries, ModelError, "learning these tables", None, "give nodes fewer parents")


class TableLearner:
    """Its rows are places in the flat table. `prior` has the counts that it starts from, by row and label."""

    def __init__(self, lesson: Lesson, pseudocount: float, known: Evaluator) -> None:
        self.lesson = lesson
        self.shape = _shape(lesson)
        if prod(self.shape) > MOST_ENTRIES:
            message = f"the table of `{lesson.node.name}` would have {prod(self.shape):,} entries"
            hint = "give it fewer parents, or make it a regression with `family=Categorical`"
            raise ModelError(f"{message}, and the limit is {MOST_ENTRIES:,}", lesson.law.span, hint)
        self.prior = np.full((prod(self.shape[:-1]), self.shape[-1]), float(pseudocount))
        if lesson.law.prior:
            self.prior[:] = lesson.law.worth * _experts_table(lesson, self.shape, known)

    def rows(self, causes: Sequence[np.ndarray], values: np.ndarray) -> np.ndarray:
        places = np.zeros(len(values))
        for codes, size in zip((*causes, values), self.shape, strict=True):
            places *= size
            places += codes
        return places.astype(np.intp)

    def distinct(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(self.prior.size), rows

    def log_chances(self, estimate: Estimate, rows: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(estimate.numbers).take(rows)

    def start(self, is_hidden: Sequence[bool], rng: np.random.Generator) -> Estimate:
        varying = [size if flag else 1 for size, flag in zip(self.shape, (*is_hidden, any(is_hidden)), strict=True)]
        noise = np.broadcast_to(rng.gamma(2.0, size=varying), self.shape).reshape(self.prior.shape)
        chances = _shares(self.prior if self.lesson.law.prior else noise)
        free = np.broadcast_to(np.arange(self.shape[-1]) > 0, chances.shape)
        return Estimate(0.99 * chances + 0.01 / self.shape[-1], np.zeros(len(chances)), free)

    def improved(self, estimate: Estimate, data: Weighted) -> Estimate:
        counts = np.zeros(self.prior.shape)
        for rows, weights in data:
            counts += np.bincount(rows, weights, counts.size).reshape(counts.shape)
        return Estimate(_shares(counts + self.prior), counts.sum(axis=1), estimate.free)

    def penalty(self, estimate: Estimate) -> float:
        return float(np.vdot(self.prior, np.log(np.where(self.prior > 0, estimate.numbers, 1))))

    def moved(self, estimate: Estimate, numbers: np.ndarray) -> Estimate:
        return replace(estimate, numbers=_shares(np.maximum(numbers, _MOST_SHRINKING * estimate.numbers)))


def _shares(counts: np.ndarray) -> np.ndarray:
    """Of each row; equal where it has nothing."""
    totals = counts.sum(axis=1, keepdims=True)
    return np.divide(counts, totals, out=np.full(counts.shape, 1 / counts.shape[1]), where=totals > 0)


class _InEachRow(Evaluator):
    """It takes the codes of a table's causes as given."""

    codes: dict[Expr, np.ndarray]

    def __call__(self, expr: Expr, scope: Scope) -> np.ndarray:
        return pad(self.codes[expr], scope.ndim) if expr in self.codes else super().__call__(expr, scope)


def _experts_table(lesson: Lesson, shape: tuple[int, ...], known: Evaluator) -> np.ndarray:
    assert lesson.law.prior
    evaluator, rows = _InEachRow(**vars(known)), prod(shape[:-1])
    codes = np.indices(shape[:-1], dtype=float).reshape(-1, rows)
    evaluator.codes = {cause.value: own for cause, own in zip(lesson.causes, codes, strict=True)}
    try:
        table = np.broadcast_to(pad(evaluator(lesson.law.prior, Scope({}, 1)), 2), (rows, shape[-1]))
    except KeyError:  # It reads a cell's position.
        table = np.array(np.nan)
    if not ((table >= 0).all() and (abs(table.sum(axis=-1) - 1) < 1e-3).all()):
        message = f"the prior of `{lesson.node.name}` must give chances for every combination of its parents"
        raise ModelError(message, lesson.law.prior.span or lesson.law.span, "let it read only those, and constants")
    return _shares(table)
