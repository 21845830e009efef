"""The belief of a Gaussian node, which keeps the covariances within each unit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Self

import numpy as np

from hydedsl.inference.variational.beliefs import Belief, Messages, Unknown
from hydedsl.inference.variational.layouts import Layout, apply
from hydedsl.inference.variational.statistics import LOG_2_PI, VALUE, Stat, expected

SHARP = 1e-12
"""The variance at a start."""
_MOST_STEPS, _MOST_HALVINGS = 60, 8
_LONGEST_STEP = 4.0  # In the exponent of an `exp`.
_SMALL_GAIN, _ROUNDING = 0.02, 1e-11

type Curves = Mapping[tuple[Stat, ...], np.ndarray]
"""The weights in the bound of expectations that are no polynomials."""


@dataclass(frozen=True, eq=False)
class Gaussian(Belief):
    """Its `point` is its mean. `bends` are minus half its precision, and `entropies` are by unit."""

    bends: np.ndarray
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
        return self.point if stat == VALUE else expected([stat], self.point, self.variance).value

    def _covariance(self, one: Stat, other: Stat) -> np.ndarray:
        return self.variance

    def improved(self, messages: Messages) -> Self:
        level = np.zeros([1] * self.point.ndim)
        slopes = messages.slopes.get(VALUE, level)
        bends = messages.bends.get((VALUE, VALUE), 0 * self.unknown.layout.identity)
        curves: Curves = {(stat,): weights for stat, weights in messages.slopes.items() if stat != VALUE}
        if curves:
            return self.climbed(slopes, bends, curves)
        return self._stepped(bends, slopes)

    def _stepped(self, bends: np.ndarray, slopes: np.ndarray, longest: float = np.inf) -> Self:
        step, covariances, entropies = self.unknown.layout.solve(bends, slopes)
        step = step if longest == np.inf else step.clip(-longest, longest)
        return type(self)(self.unknown, np.asarray(self.point + step), bends, covariances, entropies)

    def climbed(self, slopes: np.ndarray, bends: np.ndarray, curves: Curves) -> Self:
        """By natural gradients, each unit with the longest step that does not lower its own share of the bound."""
        layout, orders = self.unknown.layout, [abs(stats[0].order) for stats in curves if stats[0].kind == "exp"]
        longest, share = _LONGEST_STEP / max(orders) if orders else np.inf, _Share(layout, self, slopes, bends, curves)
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
        """The belief of this matrix times each vector."""
        layout, back = self.unknown.layout, np.linalg.inv(matrix).T

        def both_sides(side: np.ndarray, pairing: np.ndarray) -> np.ndarray:
            return layout.outward((side @ layout.inward(pairing).swapaxes(-3, -2) @ side.T).swapaxes(-3, -2))

        mean = layout.outward(apply(matrix, layout.inward(self.point)))
        steps = 1 if layout.time is None else layout.shape[layout.time]
        entropies = self.entropies + steps * np.linalg.slogdet(matrix)[1]
        bends, covariances = both_sides(back, self.bends), both_sides(matrix, self.covariances)
        return type(self)(self.unknown, mean, bends, covariances, entropies)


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
