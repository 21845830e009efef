"""The belief of a Gaussian node, which keeps the covariances within each unit."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Self

import numpy as np

from hydedsl.inference.variational.beliefs import Belief, Messages, Told, Unknown
from hydedsl.inference.variational.layouts import Layout
from hydedsl.inference.variational.statistics import LOG_2_PI, VALUE, Stat, expected, exponential

SHARP = 1e-12
"""The variance at a start."""
_MOST_STEPS, _MOST_HALVINGS = 60, 8
_LONGEST_STEP = 4.0  # In the exponent of an `exp`.
_SMALL_GAIN, _ROUNDING = 0.02, 1e-11

type Curves = Mapping[tuple[Stat, ...], np.ndarray]
"""The weights in the bound of expectations that are no polynomials."""


@dataclass(frozen=True, eq=False)
class GaussianBelief(Belief):
    """Its `point` is its mean."""

    @property
    @abstractmethod
    def covariances(self) -> np.ndarray: ...

    @abstractmethod
    def turned(self, matrix: np.ndarray) -> Self:
        """The belief of this matrix times each vector."""

    @abstractmethod
    def stepper(self, told: Told) -> Callable[[np.ndarray], np.ndarray]:
        """From slopes to the step that it would take alone."""

    def moved(self, point: np.ndarray) -> Self:
        return replace(self, point=point)

    @property
    def variance(self) -> np.ndarray:
        return self.unknown.layout.diagonal(self.covariances)

    def _moment(self, stat: Stat) -> np.ndarray:
        return self.point if stat == VALUE else exponential(stat.order, self.point, self.variance)

    def _covariance(self, one: Stat, other: Stat) -> np.ndarray:
        return self.variance


@dataclass(frozen=True, eq=False)
class Gaussian(GaussianBelief):
    """One that is worked on as a whole. Its `bends` are minus half its precision, and its `entropies` are by unit."""

    bends: np.ndarray
    pairings: np.ndarray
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

    @classmethod
    def stepped(
        cls, unknown: Unknown, mean: np.ndarray, bends: np.ndarray, slopes: np.ndarray, longest: float = np.inf
    ) -> Self:
        step, covariances, entropies = unknown.layout.solve(bends, slopes)
        step = step if longest == np.inf else step.clip(-longest, longest)
        return cls(unknown, np.asarray(mean + step), bends, covariances, entropies)

    @property
    def covariances(self) -> np.ndarray:
        return self.pairings

    @property
    def entropy(self) -> float:
        return self.unknown.layout.total(self.entropies)

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        noise = self.unknown.layout.noise(self.bends, count, rng)
        noise += self.point
        return noise

    def improved(self, told: Told) -> Self:
        [(_, messages)] = told
        slopes, bends, curves = sorted_out(self.unknown.layout, messages)
        return self.climbed(slopes, bends, curves) if curves else self.stepped(self.unknown, self.point, bends, slopes)

    def stepper(self, told: Told) -> Callable[[np.ndarray], np.ndarray]:
        return lambda slopes: self.unknown.layout.solve(self.bends, slopes)[0]

    def climbed(self, slopes: np.ndarray, bends: np.ndarray, curves: Curves) -> Self:
        """By natural gradients, each unit with the longest step that does not lower its own share of the bound."""
        layout, longest = self.unknown.layout, longest_step(curves)
        share = _Share(layout, self, slopes, bends, curves)
        belief, (height, by_mean, by_variance) = self, share.at(self)
        for _ in range(_MOST_STEPS):
            aim = bends + layout.identity * by_variance[..., None, None]
            if not layout.own_axes:
                aim = np.where(aim < 0, aim, belief.bends / 4)
            lengths = np.ones(height.shape)
            for halvings in range(_MOST_HALVINGS + 2):
                mixed = _between(layout, belief.bends, aim, lengths[..., None, None]) if halvings else aim
                tried = self.stepped(self.unknown, belief.point, mixed, lengths * by_mean, longest)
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
        layout = self.unknown.layout
        point, covariances = (layout.turned(matrix, each) for each in (self.point, self.covariances))
        entropies = self.entropies + layout.vectors * np.linalg.slogdet(matrix)[1]
        bends = layout.turned(np.linalg.inv(matrix).T, self.bends)
        return type(self)(self.unknown, point, bends, covariances, entropies)


def sorted_out(layout: Layout, messages: Messages) -> tuple[np.ndarray, np.ndarray, Curves]:
    slopes = messages.slopes.get(VALUE, np.zeros([1] * len(layout.shape)))
    bends = messages.bends.get((VALUE, VALUE), 0 * layout.identity)
    return slopes, bends, {(stat,): weights for stat, weights in messages.slopes.items() if stat != VALUE}


def _between(layout: Layout, bends: np.ndarray, aim: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """A lone cell's go by ratio. From a sharp start, its variance would else only double at each step."""
    return bends + lengths * (aim - bends) if layout.own_axes else bends * (aim / bends) ** lengths


def longest_step(curves: Curves) -> float:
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
