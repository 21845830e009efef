"""Writes estimates as statements, under comments that say where the data was too thin."""

import textwrap
from collections.abc import Iterator
from dataclasses import replace
from math import ceil, log10

import numpy as np

from hydedsl.errors import listing
from hydedsl.language import syntax as s
from hydedsl.learning.learner import Estimate, Learner
from hydedsl.learning.lessons import Cause, quoted
from hydedsl.learning.regression import EXTRAS_REACH, RegressionLearner
from hydedsl.learning.table import TableLearner
from hydedsl.learning.writing import by_labels, number, regression_law, times, total
from hydedsl.network.distributions import FAMILIES
from hydedsl.network.labels import label_text
from hydedsl.network.learnable import CUTPOINTS, SCALE, SKEW

_NO_ROWS = 1e-3  # With blanks, rows count in part.
_MOST_EMPTY_ROWS, _MOST_COMPARED, _MOST_NAMED = 8, 3, 4
_COMMENT_WIDTH = 116


def comments(text: str) -> list[s.Comment]:
    return [s.Comment(f"# {line}") for line in textwrap.wrap(text, _COMMENT_WIDTH, break_on_hyphens=False)]


def statement_for(learner: Learner, estimate: Estimate, digits: int) -> tuple[s.NodeStatement, list[str]]:
    """And the notes that go above it."""
    if isinstance(learner, TableLearner):
        value, notes = _table(learner, estimate, digits), _notes_on_table(learner, estimate)
    else:
        assert isinstance(learner, RegressionLearner)
        value, notes = _regression(learner, estimate, digits), _notes_on_regression(learner, estimate)
    return replace(learner.lesson.statement, value=replace(value, span=learner.lesson.law.span)), list(notes)


def _table(learner: TableLearner, estimate: Estimate, digits: int) -> s.Expression:
    causes, is_listed = learner.lesson.causes, np.ones(len(estimate.support), bool)
    if np.count_nonzero(is_empty := estimate.support == 0) > _MOST_EMPTY_ROWS and not learner.lesson.law.prior:
        is_listed = ~is_empty
    codes = np.argwhere(is_listed.reshape(learner.shape[:-1])).tolist()
    chances = estimate.numbers[is_listed].tolist()
    if not is_listed.all():
        codes, chances = [*codes, [-1] * len(causes)], [*chances, estimate.numbers[is_listed.argmin()]]
    vectors = (s.Vector(tuple(number(chance, digits) for chance in row)) for row in chances)
    return by_labels([cause.syntax for cause in causes], causes, zip(codes, vectors, strict=True))


def _notes_on_table(learner: TableLearner, estimate: Estimate) -> Iterator[str]:
    lesson = learner.lesson
    if len(empty := np.flatnonzero(estimate.support < _NO_ROWS)):
        places = [np.unravel_index(row, learner.shape[:-1]) for row in empty[:_MOST_NAMED]]
        cases = "; ".join(" and ".join(map(_having, lesson.causes, codes)) for codes in places)
        more = f"; or {len(empty) - _MOST_NAMED:,} more combinations" * (len(empty) > _MOST_NAMED)
        chances = "the prior's" if lesson.law.prior else "equal" if learner.prior.any() else "arbitrary"
        yield f"No rows have {cases or 'a value of it'}{more}. There, the chances of {lesson.title} are {chances}."


def _having(cause: Cause, code: int) -> str:
    return f"{cause.text} = {label_text((cause.labels or ())[code])}"


def _regression(learner: RegressionLearner, estimate: Estimate, digits: int) -> s.Expression:
    columns, (coefficients, extras) = learner.columns, learner.in_own_units(estimate)
    # Far from 0, terms cancel, and take their leading digits with them.
    sizes = abs(coefficients * columns.centre).sum(axis=1) + abs(coefficients[:, 0])
    more = max(0, ceil(log10(max(1, sizes.max(initial=0) / float(extras.get(SCALE, 1))))) - 3)

    long = min(17, digits + more)

    def terms(row: np.ndarray) -> Iterator[s.Expression]:
        written = [number(each, long) for each in row.tolist()]
        yield from () if CUTPOINTS in extras else written[:1]
        for cause, span in zip(learner.lesson.causes, columns.spans, strict=True):
            yield from _effects(cause, written[span])

    others = {
        name: s.Vector(tuple(number(each, 17 if np.diff(value).min(initial=1) < 1e-2 else long) for each in value))
        if name == CUTPOINTS
        else number(float(value), digits)
        for name, value in extras.items()
    }
    return regression_law(learner.lesson, [total(terms(row)) for row in coefficients], others)


def _effects(cause: Cause, weights: list[s.Expression]) -> Iterator[s.Expression]:
    if not cause.labels or (cause.labels == (0, 1) and not cause.dimension):
        yield times(weights[0], cause.syntax)
    elif 1 < len(cause.labels) <= _MOST_COMPARED and not cause.dimension:
        for label, weight in zip(cause.labels[1:], weights, strict=True):
            yield times(weight, s.Chain((cause.syntax, quoted(label)), ("==",)))
    else:
        # Unlike comparisons, this refuses a label that the fitted data did not have.
        yield by_labels([cause.syntax], [cause], (([at], each) for at, each in enumerate([s.Number("0"), *weights])))


def _notes_on_regression(learner: RegressionLearner, estimate: Estimate) -> Iterator[str]:
    lesson, support = learner.lesson, estimate.support
    if support[0] < _NO_ROWS:
        yield f"No rows have a value of {lesson.title}, so its numbers are arbitrary."
        return
    empty, aliased = list[str](), list[str]()
    for cause, span in zip(lesson.causes, learner.columns.spans, strict=True):
        rows = [support[0] - support[span].sum(), *support[span]] if cause.labels else []
        empty += (own := [_having(cause, code) for code, count in enumerate(rows) if count < _NO_ROWS])
        if np.count_nonzero(~estimate.free[: learner.linear, span].all(axis=0)) > len(own):
            aliased.append(cause.text)
    if empty:
        yield f"No rows have {listing(empty, _MOST_NAMED)}. There, the offset of {lesson.title} is arbitrary."
    if aliased:
        others = f"follows from the other parents of {lesson.title}, or does not vary"
        yield f"In this data {listing(aliased, _MOST_NAMED)} {others}, so its own effect is unknown and left at 0."
    if estimate.is_held:
        if lesson.causes and (lesson.labels or FAMILIES[learner.family].discrete):
            why = f"Separation: the parents predict some values of {lesson.title} perfectly"
        else:
            why = f"The likelihood of {lesson.title} has no peak in this data"
        yield f"{why}. A weak prior keeps the coefficients finite."
    if SKEW in learner.extras and abs(estimate.numbers[-1, 0]) >= EXTRAS_REACH:
        yield f"The skew of {lesson.title} is held at its limit, and the data asks for more."
    if SCALE in learner.extras and estimate.numbers[learner.linear + learner.extras.index(SCALE), 0] <= -EXTRAS_REACH:
        yield f"The parents of {lesson.title} fit it exactly, so its spread is only a small stand-in for 0."
