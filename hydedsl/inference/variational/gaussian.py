"""The belief of a Gaussian node, which keeps the covariances within each unit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Self

import numpy as np

from hydedsl.inference.variational.beliefs import Belief, Messages, Unknown
from hydedsl.inference.variational.layouts import Layout, apply
from hydedsl.inference.variational.statistics import LOG_2_PI, VALUE, Stat, expected, exponential

SHARP = 1e-12
"""The variance at a start."""
_MOST_STEPS, _MOST_HALVINGS = 60, 8
_LONGEST_STEP = 4.0  # In the exponent of an `exp`.
_CELLS_AT_ONCE = 2**14
_SMALL_GAIN, _ROUNDING = 0.02, 1e-11

type Curves = Mapping[tuple[Stat, ...], np.ndarray]
"""The weights in the bound of expectations that are no polynomials."""


@dataclass(frozen=True, eq=False)
class Gaussian(Belief):
    """Its `point` is its mean. `entropies` are by unit, or their average. Lone cells need no `kept_bends`."""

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
        return -0.5 / np.maximum(self.covariances, 1e-300) if self.kept_bends is None else self.kept_bends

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

    def improved(self, messages: Messages) -> Self:
        level = np.zeros([1] * self.point.ndim)
        slopes = messages.slopes.get(VALUE, level)
        bends = messages.bends.get((VALUE, VALUE), 0 * self.unknown.layout.identity)
        curves: Curves = {(stat,): weights for stat, weights in messages.slopes.items() if stat != VALUE}
        if curves:
            return self._climbed_in_parts(slopes, bends, curves)
        return self._stepped(bends, slopes)

    def _climbed_in_parts(self, slopes: np.ndarray, bends: np.ndarray, curves: Curves) -> Self:
        """A few units at a time, so that the many arrays of a climb stay small."""
        layout, shape = self.unknown.layout, self.point.shape
        axis = max(
            (axis for axis in range(len(shape)) if axis not in layout.own_axes), key=shape.__getitem__, default=-1
        )
        if axis < 0 or self.point.size <= _CELLS_AT_ONCE:
            return self.climbed(slopes, bends, curves)
        pairing, size = (*shape, layout.lags + 1, layout.width), max(1, _CELLS_AT_ONCE * shape[axis] // self.point.size)
        point, covariances, entropy = np.empty(shape), np.empty(pairing), 0.0
        new_bends = np.empty(pairing) if layout.own_axes else None
        for start in range(0, shape[axis], size):
            key = (*[slice(None)] * axis, slice(start, start + size))

            def cut(array: Any, key: tuple = key) -> Any:
                return array[key] if np.ndim(array) > axis and array.shape[axis] > 1 else array

            unknown = replace(self.unknown, layout=replace(layout, shape=point[key].shape, latent=cut(layout.latent)))
            part = Gaussian(unknown, *map(cut, (self.point, self.kept_bends, self.covariances, self.entropies)))
            part = part._with_entropies().climbed(cut(slopes), cut(bends), {s: cut(w) for s, w in curves.items()})
            point[key], covariances[key], entropy = part.point, part.covariances, entropy + part.entropy
            if new_bends is not None:
                new_bends[key] = part.bends
        return type(self)(self.unknown, point, new_bends, covariances, np.array(entropy / layout.total(np.ones(()))))

    def _with_entropies(self) -> Self:
        """Of each unit, in place of their average."""
        return self if self.entropies.ndim else self._stepped(self.bends, np.zeros(self.point.shape))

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
        entropies = self.entropies + layout.vectors * np.linalg.slogdet(matrix)[1]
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
