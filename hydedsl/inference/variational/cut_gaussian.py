"""The belief of a Gaussian node that is worked on a window at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from hydedsl.inference.variational.beliefs import Messages, Told, Unknown
from hydedsl.inference.variational.chains import Chain, noise_of
from hydedsl.inference.variational.gaussian import Gaussian, GaussianBelief, longest_step, sorted_out
from hydedsl.inference.variational.sheets import Sheets
from hydedsl.inference.variational.statistics import expected
from hydedsl.inference.variational.windows import Joined, Window, joined

type Again = Callable[[Window], Messages]


@dataclass(frozen=True, eq=False)
class CutGaussian(GaussianBelief):
    """Its covariances are those of its `rows` of the `sheets`. `curvature` is what curves added to each cell's bend."""

    sheets: Sheets
    rows: Window
    whole_entropy: float
    curvature: np.ndarray

    @classmethod
    def start(cls, unknown: Unknown, guess: np.ndarray) -> Self:
        def sharp(window: Window) -> Gaussian:
            return Gaussian.start(unknown.part(window), np.zeros(()))

        sheets = Sheets(unknown, 2, lambda window: sharp(window).covariances)
        entropy, point = sum(sharp(w).entropy for w in unknown.windows), np.broadcast_to(guess, unknown.layout.shape)
        return cls(unknown, point, sheets, unknown.whole, entropy, np.array(-0.5))

    @property
    def entropy(self) -> float:
        return self.whole_entropy

    @property
    def covariances(self) -> np.ndarray:
        if "covariances" not in self._kept:
            self._kept["covariances"] = self.sheets.over(self.rows)
        return self._kept["covariances"]

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        noise = noise_of(self.unknown, lambda window: self.sheets.over(window.inside(self.rows)), count, rng)
        noise += self.point
        return noise

    def lighten(self) -> None:
        self.forget()
        self.sheets.drop(self.rows)

    def _cut(self, window: Window) -> Self:
        return replace(super()._cut(window), rows=window)

    def improved(self, told: Told, length: float = 1) -> Self:
        """A unit with curves takes one step on trust, of this length."""
        unknown = self.unknown
        if unknown.layout.lags or unknown.steps_on_trust:
            return self._as_a_chain(told, length)
        point, entropy = Joined(unknown.whole), 0.0
        sheets = Sheets(unknown, 2, partial(_covariances, unknown, told.of_pairs.again()))
        for window, messages in told:
            slopes, bends, curves = sorted_out((part := self.part(window)).unknown.layout, messages)
            if curves:
                old = Gaussian.apart(part.unknown, part.point, part.variance.clip(1e-300))
                new = old.climbed(slopes, bends, curves)
            else:
                new = Gaussian.stepped(part.unknown, part.point, bends, slopes)
            self.sheets.drop(window)
            point.put(window, new.point)
            sheets[window], entropy = new.covariances, entropy + new.entropy
        return replace(self, point=point.array, sheets=sheets, whole_entropy=entropy)

    def _as_a_chain(self, told: Told, length: float) -> Self:
        unknown, longest = self.unknown, np.inf
        step = np.empty(unknown.layout.shape)
        curvature = np.zeros(step.shape if unknown.has_curves else (), np.float32)  # The peak is flat to its rounding.
        sheets = Sheets(unknown, 2, partial(_bends, unknown, told.of_pairs.again(), curvature))
        for window, messages in told:
            slopes, bends, curves = sorted_out((part := self.part(window)).unknown.layout, messages)
            for stats, weights in curves.items():
                found = expected(stats, part.point, part.variance)
                slopes = slopes + weights * found.by_mean
                curvature[window.key()] += length * weights * found.by_variance
            if length < 1:
                curvature[window.key()] += (1 - length) * window.cut(self.curvature)
            self.sheets.drop(window)
            step[window.key()], longest = slopes, min(longest, longest_step(curves))
            sheets[window] = _with_curvature(part.unknown, bends, window.cut(curvature))
        self.forget()
        step, covariances, entropy = Chain(unknown, sheets).solve(step)
        step *= length
        point = np.add(self.point, step.clip(-longest, longest, out=step), out=step)
        return type(self)(unknown, point, covariances, unknown.whole, entropy, curvature)

    def stepper(self, told: Told) -> Callable[[np.ndarray], np.ndarray]:
        unknown = self.unknown
        if not unknown.layout.lags:
            return self._step
        self.lighten()
        sheets = Sheets(unknown, 2, partial(_bends, unknown, told.of_pairs.again(), np.zeros(())))
        for window, messages in told.of_pairs:
            sheets[window] = sorted_out(unknown.part(window).layout, messages)[1]
        chain = Chain(unknown, sheets)
        return lambda slopes: chain.step(slopes.copy())

    def _step(self, slopes: np.ndarray) -> np.ndarray:
        parts = ((window, self.part(window)) for window in self.unknown.windows)
        steps = ((w, part.unknown.layout.pull(part.covariances, w.cut(slopes)) / 2) for w, part in parts)
        return joined(self.unknown.whole, steps)

    def turned(self, matrix: np.ndarray) -> Self:
        layout = self.unknown.layout
        self.forget()
        entropy = self.entropy + layout.total(layout.vectors) * np.linalg.slogdet(matrix)[1]
        sheets = self.sheets.changed(turn := partial(layout.turned, matrix))
        return replace(self, point=self.by_parts(lambda part: turn(part.point)), sheets=sheets, whole_entropy=entropy)


def _bends(unknown: Unknown, again: Again, curvature: np.ndarray, window: Window) -> np.ndarray:
    part = unknown.part(window)
    return _with_curvature(part, sorted_out(part.layout, again(window))[1], window.cut(curvature))


def _with_curvature(unknown: Unknown, bends: np.ndarray, curvature: np.ndarray) -> np.ndarray:
    return bends + unknown.layout.identity * curvature[..., None, None] if curvature.ndim else bends


def _covariances(unknown: Unknown, again: Again, window: Window) -> np.ndarray:
    layout = unknown.part(window).layout
    slopes, bends, _ = sorted_out(layout, again(window))
    return layout.solve(bends, slopes)[1]
