"""Learns a regression: Normal by least squares, Laplace by least deviations, and others by Newton's method."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from hydedsl.errors import ModelError
from hydedsl.learning.design import Cases, Columns, centre_and_scale
from hydedsl.learning.learner import Estimate, Weighted
from hydedsl.learning.lessons import Lesson
from hydedsl.learning.regressions import (
    Batch,
    Likelihood,
    gram,
    independent_columns,
    least_deviations,
    least_squares,
    maximise,
    softmax,
)
from hydedsl.network.learnable import CUTPOINTS, FORMS, SCALE, SKEW

SLOPE_SD, INTERCEPT_SD = 2.5, 5.0
"""Of the weak priors, in the standardised units."""
EXTRAS_REACH = 16.0
"""An extra stays within a factor of e^16 of its typical value, so that a perfect fit has a finite likelihood."""
MOST_COEFFICIENTS = 5000

_EXTRAS_RIDGE = 1e-7  # It keeps a StudentT's `nu` finite on Normal data.
_GAUSSIAN, _SOFTMAX = ("Normal", "LogNormal"), ("Bernoulli", "Categorical")
LOG_ROOT_2_PI = np.log(2 * np.pi) / 2


class RegressionLearner:
    """Its numbers are by predictor and column. The first `linear` predictors read the causes; the rest are extras.

    A predictor is in units of its `scale` from its `centre`, and a positive extra is its logarithm.
    """

    def __init__(self, lesson: Lesson, causes: Sequence[np.ndarray], values: np.ndarray) -> None:
        """The values are the data's, with NaN for blanks."""
        assert lesson.family
        self.lesson, self.family, self.form = lesson, lesson.family, FORMS[lesson.family]
        self.columns, labels = Columns(lesson.causes, causes), len(lesson.labels or (0, 1))
        self.linear = labels - 1 if self.family in _SOFTMAX else 1
        if CUTPOINTS in self.form.extras and labels < 2:
            message = f"`{lesson.node.name}` has only one label, so there is no order to learn"
            raise ModelError(message, lesson.law.span, f"list them all: `{lesson.node.name} in {{...}}`")
        self.extras = [CUTPOINTS] * (labels - 2) if CUTPOINTS in self.form.extras else list(self.form.extras)
        if (count := self.linear * self.columns.count) > MOST_COEFFICIENTS:
            message = f"the regression of `{lesson.node.name}` would have {count:,} coefficients"
            hint = "leave out a parent that has a label for nearly every row"
            raise ModelError(f"{message}, and the limit is {MOST_COEFFICIENTS:,}", lesson.law.span, hint)
        self._linked = self._on_predictors_scale(values[~np.isnan(values)])
        centre, scale = centre_and_scale(self._linked)
        scale = scale if SCALE in self.extras else 1.0
        typical = [self.form.extras[name] * (scale if name == SCALE else 1) for name in self.extras]
        centres = [0 if name == SKEW else np.log(each) for name, each in zip(self.extras, typical, strict=True)]
        self.centre = np.array([*[centre] * self.linear, *centres])[:, None]
        self.scale = np.array([*[scale] * self.linear, *[1.0] * len(self.extras)])[:, None]
        self._is_seen = ~np.isnan(values)

    @cached_property
    def standard(self) -> np.ndarray:
        """By cell, its value in the predictor's units; NaN for a blank or a label."""
        found = np.full(len(self._is_seen), np.nan)
        if len(self._linked):
            found[self._is_seen] = (self._linked - self.centre[0]) / self.scale[0]
        return found

    def _on_predictors_scale(self, values: np.ndarray) -> np.ndarray:
        if self.lesson.labels or self.family in _SOFTMAX or not len(values):
            return np.zeros(0)
        with np.errstate(all="ignore"):
            is_location = SCALE in self.extras or self.family == "VonMises"
            # Halfway to the mean, a count of 0 has a logarithm.
            return self.form.link(values if is_location else (values + values.mean()) / 2)

    def rows(self, causes: Sequence[np.ndarray], values: np.ndarray) -> Cases:
        is_void = np.zeros(len(values), bool)
        for each in causes:
            is_void |= ~np.isfinite(each)
        if is_void.any():
            causes = [np.where(is_void, 0, each) for each in causes]
        if self.family in _GAUSSIAN:
            values = (self.form.link(values) - self.centre[0]) / self.scale[0]
        return Cases(self.columns, causes, values, is_void)

    def distinct(self, rows: Cases) -> None:
        return None

    def standardised(self, estimate: Estimate, rows: Cases) -> tuple[np.ndarray, np.ndarray]:
        """Of a Gaussian family: the residuals in standard deviations, and the logarithm of that."""
        means = np.concatenate([np.zeros(0), *(design @ estimate.numbers[0] for _, design in rows.designs())])
        return (rows.values - means) * np.exp(-estimate.numbers[1, 0]), estimate.numbers[1, 0] + self.centre[1]

    def log_chances(self, estimate: Estimate, rows: Cases) -> np.ndarray:
        if self.family in _GAUSSIAN:
            residuals, log_sd = self.standardised(estimate, rows)
            logs = -(residuals**2) / 2 - log_sd - LOG_ROOT_2_PI
            logs -= self.centre[0] + self.scale[0] * rows.values if self.family == "LogNormal" else 0
        else:
            logs, likelihood = np.empty(len(rows.values)), self._likelihood()
            for part, design in rows.designs():
                logs[part] = likelihood(np.ascontiguousarray(estimate.numbers @ design.T), rows.values[part]).logs
        logs[rows.is_void] = -np.inf
        return logs

    def _likelihood(self) -> Likelihood:
        if self.family in _SOFTMAX:
            return softmax
        from hydedsl.learning.likelihoods import likelihood

        reach = np.array([np.inf, *[EXTRAS_REACH] * len(self.extras)])[:, None]
        return partial(likelihood, self.family, self.centre, self.scale, reach)

    def start(self, is_hidden: Sequence[bool], rng: np.random.Generator) -> Estimate:
        numbers = np.zeros((len(self.centre), self.columns.count))
        for cause, span, flag in zip(self.lesson.causes, self.columns.spans, is_hidden, strict=True):
            if flag and cause.labels:
                levels = self._levels(len(cause.labels), rng) / sum(is_hidden) ** 0.5
                numbers[: self.linear, 0] += levels[:, 0]
                numbers[: self.linear, span] = levels[:, 1:] - levels[:, :1]
            elif flag:
                numbers[: self.linear, span] = rng.normal(0, 0.7, (self.linear, 1))
        if SKEW in self.extras and len(self._linked):
            # At 0 the likelihood is level, whatever the data.
            numbers[-1, 0] = np.copysign(1, ((self._linked - self.centre[0]) ** 3).sum())
        if self.family == "Gumbel" and len(self._linked):
            # Its left tail falls so fast that one low value could otherwise overflow.
            numbers[1, 0] = np.log(max(1, (self.centre[0, 0] - self._linked.min()) / self.scale[0, 0] / 3))
        return Estimate(numbers, np.zeros(self.columns.count), np.zeros(numbers.shape, bool))

    def _levels(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """By predictor and hidden label: spread over the data, in a random order."""
        if not len(self._linked):
            return rng.normal(size=(self.linear, count))
        shares = (rng.permutation(count) + rng.uniform(0.05, 0.95, count)) / count
        levels = (np.quantile(self._linked, shares) - self.centre[0]) / self.scale[0]
        return levels[None] + rng.normal(0, 0.05, count)

    def improved(self, estimate: Estimate, data: Weighted) -> Estimate:
        def batches() -> Iterator[Batch]:
            for rows, weights in data:
                yield from (Batch(design, rows.values[part], weights[part]) for part, design in rows.designs())

        count = self.columns.count
        products = sum((gram(design, weights) for design, _, weights in batches()), np.zeros((count, count)))
        if not (total := products[0, 0]) > 0:
            return estimate
        kept = independent_columns(products)
        free = np.array([*[kept] * self.linear, *[np.arange(count) == 0] * len(self.extras)]).reshape(-1, count)
        numbers, is_held = np.where(free, estimate.numbers, 0), estimate.is_held
        if self.family in _GAUSSIAN:
            numbers[0], squares = least_squares(batches, products, kept, numbers[0])
            numbers[1, 0] = np.log(max(squares / total, np.exp(-2 * EXTRAS_REACH))) / 2
        elif self.family == "Laplace":
            own = (each._replace(values=(each.values - self.centre[0]) / self.scale[0]) for each in batches())
            numbers[0], deviations = least_deviations(list(own), kept)
            numbers[1, 0] = np.log(max(deviations / total, np.exp(-EXTRAS_REACH)))
        elif free.any():
            peak = maximise(batches, self._likelihood(), numbers, free, self._ridge(is_held))
            if peak.is_endless and not is_held:
                peak, is_held = maximise(batches, self._likelihood(), numbers, free, self._ridge(True)), True
            numbers = peak.coefficients
        return Estimate(numbers, products[0], free, is_held)

    def _ridge(self, is_held: bool) -> np.ndarray:
        ridge = np.full((len(self.centre), self.columns.count), is_held / SLOPE_SD**2)
        ridge[:, 0] = is_held / INTERCEPT_SD**2
        ridge[self.linear :] += _EXTRAS_RIDGE * (self.family not in (*_GAUSSIAN, "Laplace"))
        return ridge

    def penalty(self, estimate: Estimate) -> float:
        return -float(np.vdot(self._ridge(estimate.is_held), estimate.numbers**2)) / 2

    def moved(self, estimate: Estimate, numbers: np.ndarray) -> Estimate:
        numbers[self.linear :] = numbers[self.linear :].clip(-EXTRAS_REACH, EXTRAS_REACH)
        return replace(estimate, numbers=numbers)

    def in_own_units(self, estimate: Estimate) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The coefficients by linear predictor and column, and the extras."""
        linear = self.linear
        coefficients = self.columns.in_own_units(estimate.numbers[:linear] * self.scale[:linear])
        coefficients[:, :1] += self.centre[:linear]
        extras = self.centre[linear:, 0] + estimate.numbers[linear:, 0].clip(-EXTRAS_REACH, EXTRAS_REACH)
        if CUTPOINTS in self.form.extras:
            intercept, coefficients[0, 0] = coefficients[0, 0], 0
            return coefficients, {CUTPOINTS: np.cumsum([-intercept, *np.exp(extras)])}
        pairs = zip(self.extras, extras, strict=True)
        return coefficients, {name: each if name == SKEW else np.exp(each) for name, each in pairs}
