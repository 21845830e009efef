"""The beliefs whose cells are independent. Their `point` has a first axis for the parameters of a cell."""

from __future__ import annotations

from abc import abstractmethod
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import digamma, erfcx, gammaln, log_ndtr, ndtri_exp, poch

from hydedsl.evaluate.cells import ramp
from hydedsl.evaluate.choosers import picked
from hydedsl.inference.variational.beliefs import Belief, Messages, Told, Unknown
from hydedsl.inference.variational.gaussian import SHARP, Gaussian
from hydedsl.inference.variational.layouts import Layout
from hydedsl.inference.variational.statistics import LOG, LOG_2_PI, LOG_REST, STATES, VALUE, Stat, expected
from hydedsl.inference.variational.windows import joined

type Weights = dict[tuple[Stat, ...], np.ndarray]
"""Those in the bound of the expectations of a cell's statistics, and of the products of two."""

_SHARP_COUNT = 1000.0
_FAR_TAIL = -25.0


@dataclass(frozen=True, eq=False)
class Cellwise(Belief):
    @abstractmethod
    def _best(self, weights: Weights) -> np.ndarray:
        """The point."""

    @abstractmethod
    def _entropies(self) -> np.ndarray: ...

    @classmethod
    def _of(cls, unknown: Unknown, *parameters: np.ndarray | float) -> Self:
        return cls(unknown, np.stack([np.broadcast_to(each, unknown.layout.shape) for each in parameters]))

    def moved(self, point: np.ndarray) -> Self:
        return replace(self, point=point)

    @cached_property
    def entropy(self) -> float:
        if self.unknown.is_cut:
            return sum(self.part(window).entropy for window in self.unknown.windows)
        latent = self.unknown.layout.latent
        return float(np.sum(self._entropies(), where=True if latent is None else latent))

    def improved(self, told: Told) -> Self:
        parts = ((window, self.part(window)._improved(messages).point) for window, messages in told)
        return self.moved(joined(self.unknown.whole, parts))

    def _improved(self, messages: Messages) -> Self:
        """The entries of a vector take turns, since together they would all answer the same residual."""
        layout = self.unknown.layout
        if layout.inner is None:
            return self._given_the_rest(messages.slopes, {pair: own[..., 0, 0] for pair, own in messages.bends.items()})
        bends = {pair: layout.inward(own)[..., 0, :] for pair, own in messages.bends.items()}
        moves = {stat: np.zeros(layout.inward(self.point[0]).shape) for pair in bends for stat in pair}
        point = self.point.copy()
        for code in range(layout.width):
            entry: tuple = (..., slice(code, code + 1), *[slice(None)] * (len(layout.shape) - layout.inner - 1))
            slopes = {stat: own[entry] if own[entry].size else own for stat, own in messages.slopes.items()}
            for (one, other), own in bends.items():
                for stat, side, cause in ((one, own[..., code, :], other), (other, own[..., code], one)):
                    slopes[stat] = slopes[stat] + layout.outward(np.einsum("...l,...l", side, moves[cause])[..., None])
            own_bends = {pair: layout.outward(own[..., code, code, None]) for pair, own in bends.items()}
            before = self._entry(entry)
            after = before._given_the_rest(slopes, own_bends)
            point[entry] = after.point
            for stat, own in moves.items():
                layout.outward(own)[entry] = after.moment(stat) - before.moment(stat)
        return self.moved(point)

    def _entry(self, entry: tuple) -> Self:
        given, latent = self.unknown.given[entry], self.unknown.layout.latent
        layout = Layout(given.shape, latent=None if latent is None else latent[entry])
        return type(self)(replace(self.unknown, layout=layout, given=given), self.point[entry])

    def _given_the_rest(self, slopes: dict[Stat, np.ndarray], bends: dict[tuple[Stat, Stat], np.ndarray]) -> Self:
        weights: Weights = defaultdict(lambda: np.zeros(()), {(stat,): own for stat, own in slopes.items()})
        for (one, other), own in bends.items():
            weights[one, other] = own
            weights[one,] = weights[one,] - own * self.moment(other)
            weights[other,] = weights[other,] - own * self.moment(one)
        point, latent = np.broadcast_to(self._best(weights), self.point.shape), self.unknown.layout.latent
        return self.moved(point if latent is None else np.where(latent, point, self.point))


class Curved(Cellwise):
    """A Gaussian before a nonlinearity: its mean, and the logarithm of its variance."""

    @classmethod
    def start(cls, unknown: Unknown, guess: np.ndarray) -> Self:
        return cls._of(unknown, guess, np.log(SHARP))

    @cached_property
    def _variance(self) -> np.ndarray:
        return np.exp(self.point[1, ...])

    def _moment(self, stat: Stat) -> np.ndarray:
        return self.point[0, ...] if stat == VALUE else expected([stat], self.point[0], self._variance).value

    def _covariance(self, one: Stat, other: Stat) -> np.ndarray:
        if one == other == VALUE:
            return self._variance
        return expected([one, other], self.point[0], self._variance).value - self._moment(one) * self._moment(other)

    def _entropies(self) -> np.ndarray:
        return (1 + LOG_2_PI + self.point[1]) / 2

    def _best(self, weights: Weights) -> np.ndarray:
        layout, mean = self.unknown.layout, self.point[0, ...]
        alone = replace(self.unknown, layout=Layout(layout.shape, latent=layout.latent))
        bends = weights.pop((VALUE, VALUE), np.zeros(()))
        slopes = weights.pop((VALUE,), 0) + 2 * bends * mean
        best = Gaussian.apart(alone, mean, self._variance).climbed(slopes, bends[..., None, None], weights)
        return self._of(self.unknown, best.point, np.log(best.variance)).point

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(self.point[0], np.sqrt(self._variance), (count, *self.point.shape[1:]))


class Rectified(Cellwise):
    """A Gaussian cut off below 0: the arcsinh of its centre over its scale, and the logarithm of that scale."""

    @classmethod
    def start(cls, unknown: Unknown, guess: np.ndarray) -> Self:
        return cls._of(unknown, np.arcsinh(30.0), np.log(np.maximum(abs(guess), SHARP) / 30))

    @cached_property
    def _standard(self) -> tuple[np.ndarray, ...]:
        """In units of the scale: the centre, the height at 0, the mean and the variance."""
        centre = np.sinh(self.point[0, ...])
        height = np.sqrt(2 / np.pi) / erfcx(-centre / np.sqrt(2))
        mean = np.asarray(centre + height)
        variance = np.asarray(1 - height * mean)
        if (is_far := centre < _FAR_TAIL).any():  # Both differences have lost their digits.
            small = centre[is_far] ** -2
            mean[is_far] = np.polyval([706, -74, 10, -2, 1], small) / -centre[is_far]
            variance[is_far] = np.polyval([6354, -518, 50, -6, 1], small) * small
        return centre, height, mean, variance

    def _moment(self, stat: Stat) -> np.ndarray:
        return self._standard[2] * np.exp(self.point[1])

    def _covariance(self, one: Stat, other: Stat) -> np.ndarray:
        return self._standard[3] * np.exp(2 * self.point[1])

    def _entropies(self) -> np.ndarray:
        centre, height, mean, _ = self._standard
        # Far above 0 the height underflows, and the cut no longer matters.
        standard = np.where(centre < 8, -np.log(height) - centre * mean / 2, LOG_2_PI / 2)
        return self.point[1] + 0.5 + standard

    def _best(self, weights: Weights) -> np.ndarray:
        slope = weights[VALUE,] + weights[Stat("power"),]
        scale = np.maximum(-2 * weights[VALUE, VALUE], 1e-14 * slope**2) ** -0.5
        return self._of(self.unknown, np.arcsinh(slope * scale), np.log(scale)).point

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        centre = self._standard[0]
        tails = rng.standard_exponential((count, *centre.shape))
        standard = np.where(centre < 40 * _FAR_TAIL, tails / -centre, centre - ndtri_exp(log_ndtr(centre) - tails))
        return standard.clip(0) * np.exp(self.point[1])


class Gamma(Cellwise):
    """The logarithms of its shape and its rate. They are those of the node's `_POWER`."""

    _POWER = 1

    @classmethod
    def start(cls, unknown: Unknown, guess: np.ndarray) -> Self:
        return cls._of(unknown, np.log(_SHARP_COUNT), np.log(_SHARP_COUNT / guess**cls._POWER))

    def _moment(self, stat: Stat) -> np.ndarray:
        shape, order = np.exp(self.point[0]), self._POWER * stat.order
        if stat == LOG:
            return self._POWER * (digamma(shape) - self.point[1])
        return np.where(shape + order > 0, poch(shape, order) * np.exp(-order * self.point[1]), np.inf)

    def _covariance(self, one: Stat, other: Stat) -> np.ndarray:
        room = np.exp(self.point[0]) + self._POWER - 1
        return np.where(room > 0, self._moment(VALUE) ** 2 / room, np.inf)

    def _entropies(self) -> np.ndarray:
        shape = np.exp(self.point[0])
        return shape + gammaln(shape) - shape * digamma(shape) + self._moment(LOG)

    def _best(self, weights: Weights) -> np.ndarray:
        shape, rate = self._POWER * (weights[LOG,] + 1), -weights[Stat("power", self._POWER),]
        return self._of(self.unknown, np.log(shape), np.log(rate)).point

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        shape, rate = np.exp(self.point)
        return rng.gamma(shape, 1 / rate, (count, *self.point.shape[1:])) ** self._POWER


class InverseGamma(Gamma):
    _POWER = -1


class Dirichlet(Cellwise):
    """The logarithms of its counts."""

    @classmethod
    def start(cls, unknown: Unknown, guess: np.ndarray) -> Self:
        return cls._of(unknown, np.log(_SHARP_COUNT * guess))

    @property
    def _axis(self) -> int:
        """Of the point, along which the chances add up to 1."""
        return 1 + self.unknown.size

    @cached_property
    def _counts(self) -> tuple[np.ndarray, np.ndarray]:
        return (counts := np.exp(self.point)), counts.sum(axis=self._axis, keepdims=True)

    @cached_property
    def _logs(self) -> np.ndarray:
        return digamma(self._counts[0]) - digamma(self._counts[1])

    def _moment(self, stat: Stat) -> np.ndarray:
        return np.divide(*self._counts)[0] if stat == VALUE else self._logs[int(stat == LOG_REST)]

    def _covariance(self, one: Stat, other: Stat) -> np.ndarray:
        return (mean := self._moment(VALUE)) * (1 - mean) / (self._counts[1][0] + 1)

    def _entropies(self) -> np.ndarray:
        counts, total = self._counts
        return (gammaln(counts) - gammaln(total) / counts.shape[self._axis] - (counts - 1) * self._logs).sum(axis=0)

    def _best(self, weights: Weights) -> np.ndarray:
        return self._of(self.unknown, *(np.log1p(weights[stat,]) for stat in (LOG, LOG_REST)[: len(self.point)])).point

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        counts, shape = self._counts[0], (count, *self.point.shape)
        # In logarithms, since small counts would give nothing but zeros.
        logs = np.log(rng.gamma(counts + 1, size=shape)) - rng.standard_exponential(shape) / counts
        weights = np.exp(logs - logs.max(axis=1 + self._axis, keepdims=True))
        return (weights / weights.sum(axis=1 + self._axis, keepdims=True))[:, 0]


class Beta(Dirichlet):
    _axis = 0

    @classmethod
    def start(cls, unknown: Unknown, guess: np.ndarray) -> Self:
        return cls._of(unknown, np.log(_SHARP_COUNT * guess), np.log(_SHARP_COUNT * (1 - guess)))


class Categorical(Cellwise):
    """The logarithms of its chances, but for a constant. A Bernoulli node also has a value."""

    @classmethod
    def start(cls, unknown: Unknown, guess: np.ndarray) -> Self:
        logs = np.maximum(np.broadcast_to(guess, (unknown.size, *unknown.layout.shape)), 1e-30, order="C")
        return cls(unknown, np.log(logs, out=logs))

    @cached_property
    def _chances(self) -> tuple[np.ndarray, np.ndarray]:
        """And each cell's entropy."""
        logs = self.point - self.point.max(axis=0)
        chances = np.exp(logs)
        chances /= (total := chances.sum(axis=0))
        return chances, np.log(total) - np.einsum("s...,s...->...", chances, logs)

    def _moment(self, stat: Stat) -> np.ndarray:
        return self._chances[0] if stat == STATES else self._chances[0][1]

    def _given(self, stat: Stat) -> np.ndarray:
        given = self.unknown.given
        return given == ramp(self.unknown.size, 0, given.ndim + 1) if stat == STATES else super()._given(stat)

    def _covariance(self, one: Stat, other: Stat) -> np.ndarray:
        return self._moment(STATES).prod(axis=0)

    def _entropies(self) -> np.ndarray:
        return self._chances[1]

    def _best(self, weights: Weights) -> np.ndarray:
        logs = weights[STATES,]
        if (VALUE,) in weights:
            logs = logs + ramp(2, 0, self.point.ndim) * (weights[VALUE,] + weights[VALUE, VALUE])
        return logs

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return picked(self._chances[0][:, None], rng.random((count, *self.point.shape[1:]))).astype(float)
