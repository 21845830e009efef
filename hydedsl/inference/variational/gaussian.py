"""The belief of a Gaussian node, which keeps the covariances within each unit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Self

import numpy as np

from hydedsl.inference.variational.beliefs import Belief, Messages, Told, Unknown
from hydedsl.inference.variational.layouts import Layout
from hydedsl.inference.variational.statistics import LOG_2_PI, VALUE, Stat, expected, exponential
from hydedsl.inference.variational.windows import Joined, Window

SHARP = 1e-12
"""The variance at a start."""
_MOST_STEPS, _MOST_HALVINGS = 60, 8
_LONGEST_STEP = 4.0  # In the exponent of an `exp`.
_SMALL_GAIN, _ROUNDING = 0.02, 1e-11

type Curves = Mapping[tuple[Stat, ...], np.ndarray]
"""The weights in the bound of expectations that are no polynomials."""


@dataclass(frozen=True, eq=False)
class Gaussian(Belief):
    """Its `point` is its mean. `entropies` are by unit, or their average. A large node has no `kept_bends`."""

    kept_bends: np.ndarray | None
    covariances: np.ndarray
    entropies: np.ndarray

    @classmethod
    def start(cls, unknown: Unknown, guess: np.ndarray) -> Self:
        return cls.apart(unknown, np.broadcast_to(guess, unknown.layout.shape), np.array(SHARP))

    @classmethod
    def apart(cls, unknown: Unknown, mean: np.ndarray, variance: np.ndarray) -> Self:
        layout = unknown.layout
        latent = np.ones([1] * mean.ndim) if layout.latent is None else layout.latent
        entropies = layout.by_unit(latent * (1 + LOG_2_PI + np.log(variance)) / 2)
        bends, covariances = (layout.identity * each[..., None, None] for each in (-0.5 / variance, latent * variance))
        return cls(unknown, mean, bends, covariances, entropies)

    @property
    def bends(self) -> np.ndarray:
        """Minus half its precision."""
        return self.unknown.layout.bends_of(self.covariances) if self.kept_bends is None else self.kept_bends

    def moved(self, point: np.ndarray) -> Self:
        return replace(self, point=point)

    @property
    def entropy(self) -> float:
        return self.unknown.layout.total(self.entropies)

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        noise = self.unknown.layout.noise(self.bends, count, rng)
        noise += self.point
        return noise

    @property
    def variance(self) -> np.ndarray:
        return self.unknown.layout.diagonal(self.covariances)

    def _moment(self, stat: Stat) -> np.ndarray:
        return self.point if stat == VALUE else exponential(stat.order, self.point, self.variance)

    def _covariance(self, one: Stat, other: Stat) -> np.ndarray:
        return self.variance

    def _cut(self, window: Window) -> Self:
        bends = None if self.kept_bends is None else window.cut(self.kept_bends, 2)
        covariances, entropies = window.cut(self.covariances, 2), window.cut(self.entropies)
        return type(self)(self.unknown.part(window), window.cut(self.point), bends, covariances, entropies)

    def lightened(self) -> Self:
        if self.unknown.has_curves or self.unknown.whole.is_level(self.covariances, 2):
            return self
        return replace(self, kept_bends=None, covariances=self.unknown.layout.identity)

    def improved(self, told: Told) -> Self:
        unknown, layout = self.unknown, self.unknown.layout
        if not unknown.is_cut:
            [(_, messages)] = told
            return self._improved(messages)
        if layout.lags:
            return self._stepped_in_place(told)
        point, covariances, entropy = Joined(unknown.whole), Joined(unknown.whole, 2), 0.0
        for window, messages in told:
            part = self.part(window)._improved(messages)
            point.put(window, part.point)
            covariances.put(window, part.covariances)
            entropy += part.entropy
        return type(self)(unknown, point.array, None, covariances.array, layout.average(entropy))

    def _improved(self, messages: Messages) -> Self:
        slopes, bends, curves = self.sorted_out(messages)
        return self._with_entropies().climbed(slopes, bends, curves) if curves else self._stepped(bends, slopes)

    def sorted_out(self, messages: Messages) -> tuple[np.ndarray, np.ndarray, Curves]:
        slopes = messages.slopes.get(VALUE, np.zeros([1] * self.point.ndim))
        bends = messages.bends.get((VALUE, VALUE), 0 * self.unknown.layout.identity)
        return slopes, bends, {(stat,): weights for stat, weights in messages.slopes.items() if stat != VALUE}

    def _with_entropies(self) -> Self:
        """Of each unit, in place of their average."""
        if self.kept_bends is not None:
            return self
        return replace(
            self, kept_bends=(bends := self.bends), entropies=self.unknown.layout.solve(bends, self.point)[2]
        )

    def _stepped_in_place(self, told: Told) -> Self:
        """A long chain is one unit, with no room for a climb. It takes one step, in the arrays of its messages."""
        layout, longest = self.unknown.layout, np.inf
        slopes, bends = (Joined(self.unknown.whole, extra, layout.empty) for extra in (0, 2))
        for window, messages in told:
            own_slopes, own_bends, curves = (part := self.part(window)).sorted_out(messages)
            for stats, weights in curves.items():
                found = expected(stats, part.point, part.variance)
                own_slopes = own_slopes + weights * found.by_mean
                own_bends = own_bends + layout.identity * (weights * found.by_variance)[..., None, None]
            slopes.put(window, np.broadcast_to(own_slopes, part.point.shape))
            bends.put(window, own_bends)
            longest = min(longest, _longest_step(curves))
        is_own = not self.unknown.whole.is_level(bends.array, 2)
        step, covariances, entropies = layout.solve(bends.array if is_own else bends.array.copy(), slopes.array, True)
        point = np.add(self.point, step.clip(-longest, longest, out=step), out=step)
        return type(self)(self.unknown, point, None, covariances, entropies)

    def halfway_back(self, old: Gaussian) -> Self:
        """After such a step, whose arrays it takes over."""
        for own, other in ((self.point, old.point), (self.covariances, old.covariances)):
            own += other
            own /= 2
        return replace(self, entropies=self.unknown.layout.average(self.unknown.layout.entropy_of(self.covariances)))

    def _stepped(self, bends: np.ndarray, slopes: np.ndarray, longest: float = np.inf) -> Self:
        step, covariances, entropies = self.unknown.layout.solve(bends, slopes)
        step = step if longest == np.inf else step.clip(-longest, longest)
        return type(self)(self.unknown, np.asarray(self.point + step), bends, covariances, entropies)

    def climbed(self, slopes: np.ndarray, bends: np.ndarray, curves: Curves) -> Self:
        """By natural gradients, each unit with the longest step that does not lower its own share of the bound."""
        layout, longest = self.unknown.layout, _longest_step(curves)
        share = _Share(layout, self, slopes, bends, curves)
        belief, (height, by_mean, by_variance) = self, share.at(self)
        for _ in range(_MOST_STEPS):
            aim = bends + layout.identity * by_variance[..., None, None]
            if not layout.own_axes:
                aim = np.where(aim < 0, aim, belief.bends / 4)
            lengths = np.ones(height.shape)
            for halvings in range(_MOST_HALVINGS + 2):
                mixed = belief.bends + lengths[..., None, None] * (aim - belief.bends) if halvings else aim
                tried = belief._stepped(mixed, lengths * by_mean, longest)
                reached = share.at(tried)
                if not (fell := ~(reached[0] >= height - _ROUNDING * (1 + abs(height)))).any():
                    break
                lengths = np.where(fell, lengths / 2 * (halvings < _MOST_HALVINGS), lengths)
            gain = layout.total(reached[0] - height)
            belief, (height, by_mean, by_variance) = tried, reached
            if not gain > _SMALL_GAIN * prod(layout.shape):
                break
        return belief

    def turned(self, matrix: np.ndarray) -> Self:
        """The belief of this matrix times each vector. It takes over the arrays of a large node."""
        layout = self.unknown.layout
        entropies = self.entropies + layout.average(layout.total(layout.vectors) * np.linalg.slogdet(matrix)[1])
        if not self.unknown.is_cut:
            bends = layout.turned(np.linalg.inv(matrix).T, self.bends)
            covariances = layout.turned(matrix, self.covariances)
            return type(self)(self.unknown, layout.turned(matrix, self.point), bends, covariances, entropies)
        is_level = self.unknown.whole.is_level(self.covariances, 2)
        for window in self.unknown.windows:
            part = self.part(window)
            for array in (part.point,) if is_level else (part.point, part.covariances):
                array[...] = part.unknown.layout.turned(matrix, array)
        covariances = layout.turned(matrix, self.covariances) if is_level else self.covariances
        return type(self)(self.unknown, self.point, None, covariances, entropies)


def _longest_step(curves: Curves) -> float:
    return min((_LONGEST_STEP / abs(stats[0].order) for stats in curves if stats[0].kind == "exp"), default=np.inf)


@dataclass(frozen=True)
class _Share:
    """The terms of the bound that a node's belief changes, as its messages at `origin` give them."""

    layout: Layout
    origin: Gaussian
    slopes: np.ndarray
    bends: np.ndarray
    curves: Curves

    def at(self, belief: Gaussian) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By unit; and the slopes by each mean, and of the curves by each variance."""
        layout, moves = self.layout, belief.point - self.origin.point
        pull = layout.pull(self.bends, moves) if belief is not self.origin else 0
        heights, by_mean, by_variance = moves * (self.slopes + pull / 2), self.slopes + pull, np.zeros(())
        for stats, weights in self.curves.items():
            found = expected(stats, belief.point, belief.variance)
            heights, by_mean = heights + weights * found.value, by_mean + weights * found.by_mean
            by_variance = by_variance + weights * found.by_variance
        heights = heights if layout.latent is None else np.where(layout.latent, heights, 0)
        spread = layout.by_unit(self.bends * belief.covariances)
        return layout.by_unit(heights) + spread + belief.entropies, by_mean, by_variance
