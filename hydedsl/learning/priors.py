"""Writes a `learn` line as nodes for its parameters, under weak priors, and a line that reads them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from hydedsl.errors import InferenceError
from hydedsl.language import syntax as s
from hydedsl.learning.labelling import label_list
from hydedsl.learning.learner import Estimate, Learner
from hydedsl.learning.lessons import Cause, Lesson, quoted
from hydedsl.learning.regression import INTERCEPT_SD, SLOPE_SD, RegressionLearner
from hydedsl.learning.table import TableLearner
from hydedsl.learning.writing import by_labels, number, regression_law, times, total
from hydedsl.network.labels import Label, label_text
from hydedsl.network.laws import Learn
from hydedsl.network.learnable import CUTPOINTS, SCALE, SKEW
from hydedsl.network.network import Network

_DIGITS = 12
_LEAST_COUNT = 0.01  # A Dirichlet has no zeros.
_SKEW_SD, _LOG_SD = 4.0, 2.5


def _call(function: str, *arguments: s.Expression | float) -> s.Call:
    return s.Call(function, tuple(each if isinstance(each, s.Syntax) else number(each, _DIGITS) for each in arguments))


def _owner(cause: Cause) -> str | None:
    """The node that a cause is a cell of, if it is no more than that."""
    base = cause.syntax.base if isinstance(cause.syntax, s.Index) else cause.syntax
    return base.name if isinstance(base, s.Name) else None


class Priors:
    """It keeps the new names apart from the model's. `starts` has each parameter's value in the estimates given."""

    def __init__(self, network: Network) -> None:
        self._taken = {*network.nodes, *network.dimensions}
        self._dimensions: dict[tuple, s.Name] = {}
        self._items: list[s.Item] = []
        self.starts: dict[str, np.ndarray] = {}

    def statements(self, learner: Learner, estimate: Estimate) -> list[s.Item]:
        lesson, self._items = learner.lesson, []
        is_alone = sum(isinstance(line.law, Learn) for line in lesson.node.lines) == 1
        stem = lesson.node.name if is_alone else f"{lesson.node.name}.{lesson.line + 1}"
        if isinstance(learner, TableLearner):
            law = self._table(learner, estimate, stem)
        else:
            assert isinstance(learner, RegressionLearner)
            law = self._regression(learner, estimate, stem)
        return [s.Blank(), *self._items, replace(lesson.statement, value=replace(law, span=lesson.law.span)), s.Blank()]

    def _fresh(self, wish: str) -> s.Name:
        name = wish.replace("`", "")
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return s.Name(name)

    def _dimension(self, wish: str, labels: tuple[Label, ...], avoid: Sequence[s.Name] = ()) -> s.Name:
        """One with these labels, but none of those to `avoid`."""
        copy = 0
        while self._dimensions.get(key := (wish, labels, copy)) in avoid:
            copy += 1
        if key not in self._dimensions:
            self._dimensions[key] = self._fresh(f"{wish}.labels" + f".{copy + 1}" * bool(copy))
            self._items.append(s.DimensionStatement(self._dimensions[key], label_list(labels)))
        return self._dimensions[key]

    def _axis(self, cause: Cause, stem: str, avoid: Sequence[s.Name] = ()) -> s.Name:
        if cause.dimension and s.Name(cause.dimension) not in avoid:
            return s.Name(cause.dimension)
        return self._dimension(_owner(cause) or f"{stem}.{cause.text}", cause.labels or (), avoid)

    def _parameter(self, wish: str, law: s.Expression, start: np.ndarray, *axes: s.Subscript) -> s.Name:
        name = self._fresh(wish)
        self._items.append(s.NodeStatement(name, axes, sign="~", value=law))
        self.starts[name.name] = start
        return name

    def _table(self, learner: TableLearner, estimate: Estimate, stem: str) -> s.Expression:
        lesson, axes = learner.lesson, list[s.Name]()
        for cause in lesson.causes:
            axes.append(self._axis(cause, stem, axes))
        labels = lesson.node.labels
        own = s.Name(labels) if isinstance(labels, str) else self._dimension(lesson.node.name, lesson.labels or ())
        if lesson.law.prior:
            counts = np.maximum(learner.prior, _LEAST_COUNT).tolist()
            vectors = (s.Vector(tuple(number(each, _DIGITS) for each in row)) for row in counts)
            combinations = product(*map(range, learner.shape[:-1]))
            law = _call("Dirichlet", by_labels(axes, lesson.causes, zip(combinations, vectors, strict=True)))
        elif learner.prior.all():
            law = _call("Dirichlet", float(learner.prior[0, 0]))
        else:
            raise InferenceError("to sample a table, `pseudocount` must be above 0", hint="`fit` takes 0")
        start = estimate.numbers.reshape(learner.shape)
        table = self._parameter(f"{stem}.table", law, start, *axes, s.WholeAxis(own))
        return _call("Categorical", s.Index(table, (*(cause.syntax for cause in lesson.causes), s.WholeAxis())))

    def _regression(self, learner: RegressionLearner, estimate: Estimate, stem: str) -> s.Expression:
        lesson, (coefficients, extras) = learner.lesson, learner.in_own_units(estimate)
        is_plural = learner.family == "Categorical" and learner.linear > 1
        stems = [f"{stem}.{label_text(label)}" for label in (lesson.labels or ())[1:]] if is_plural else [stem]
        predictors, others = [], dict[str, s.Expression]()
        for own, row in zip(stems, coefficients, strict=False):
            effects = list(self._effects(learner, own, row))
            # The priors are on the level at the causes' means, which unlike the intercept is on the data's scale.
            shifts = [times(number(centre, _DIGITS), weight) for _, weight, centre in effects if centre]
            level = row[0] + row @ learner.columns.centre
            terms = [term for term, _, _ in effects]
            if CUTPOINTS in extras:
                others[CUTPOINTS] = self._cutpoints(lesson, own, extras[CUTPOINTS] - level, shifts)
            else:
                prior = _prior_of_level(learner)
                terms.insert(0, self._parameter(f"{own}.{'level' if shifts else 'intercept'}", prior, level))
                self._derived(f"{own}.intercept", terms[0], list(map(_negated, shifts)))
            predictors.append(total(terms))
        for name, centre in zip(learner.extras, learner.centre[learner.linear :, 0].tolist(), strict=True):
            if name != CUTPOINTS:
                others[name] = self._parameter(f"{stem}.{name}", _prior_of_extra(name, centre), extras[name])
        return regression_law(lesson, predictors, others)

    def _effects(self, learner: RegressionLearner, stem: str, row: np.ndarray) -> Iterator[tuple]:
        """For each cause: its term, its parameter, and the mean about which it is taken."""
        columns, causes = learner.columns, learner.lesson.causes
        owners = list(map(_owner, causes))
        for cause, owner, span in zip(causes, owners, columns.spans, strict=True):
            wish = f"{stem}.{owner if owner and owners.count(owner) == 1 else cause.text}"
            spread = SLOPE_SD * learner.scale[0, 0] / (1 if cause.labels else columns.scale[span.start])
            prior = _call("Normal", 0, spread)
            if cause.labels:
                offsets = self._parameter(wish, prior, np.array([np.nan, *row[span]]), self._axis(cause, stem))
                self._items.append(s.NodeStatement(offsets, (quoted(cause.labels[0]),), sign="=", value=s.Number("0")))
                yield s.Index(offsets, (cause.syntax,)), offsets, 0.0
            else:
                slope, centre = self._parameter(wish, prior, row[span.start]), float(columns.centre[span.start])
                centred = total([cause.syntax, number(-centre, _DIGITS)]) if centre else cause.syntax
                yield times(slope, centred), slope, centre

    def _cutpoints(self, lesson: Lesson, stem: str, start: np.ndarray, shifts: list[s.Expression]) -> s.Expression:
        axis = s.WholeAxis(self._dimension(f"{stem}.cut", (lesson.labels or ())[:-1]))
        prior = _call("Ordered", _call("Normal", 0, INTERCEPT_SD))
        levels = self._parameter(f"{stem}.{'levels' if shifts else CUTPOINTS}", prior, start, axis)
        self._derived(f"{stem}.{CUTPOINTS}", levels, shifts, axis)
        return levels

    def _derived(self, wish: str, level: s.Expression, shifts: list[s.Expression], *axes: s.Subscript) -> None:
        """What `fit` would give in the place of a level."""
        if shifts:
            self._items.append(s.NodeStatement(self._fresh(wish), axes, sign="=", value=total([level, *shifts])))


def _negated(term: s.Expression) -> s.Expression:
    return term.operand if isinstance(term, s.Unary) else s.Unary("-", term)


def _prior_of_level(learner: RegressionLearner) -> s.Expression:
    centre = learner.centre[0, 0]
    if learner.family == "VonMises":  # Over more than one turn, each chain could settle on its own.
        return _call("Uniform", centre - np.pi, centre + np.pi)
    return _call("Normal", centre, INTERCEPT_SD * learner.scale[0, 0])


def _prior_of_extra(name: str, centre: float) -> s.Expression:
    """`centre` is the logarithm of a typical value."""
    if name == SCALE:
        return _call("HalfNormal", SLOPE_SD * np.exp(centre))
    return _call("Normal", 0, _SKEW_SD) if name == SKEW else _call("LogNormal", centre, _LOG_SD)
