"""The belief of a chain of labels, which keeps each step's dependence on the last."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from hydedsl.evaluate.choosers import picked
from hydedsl.inference.variational.beliefs import Told, Unknown
from hydedsl.inference.variational.cellwise import Categorical
from hydedsl.inference.variational.statistics import IMPOSSIBLE, PAIRS, STATES, Stat
from hydedsl.inference.variational.windows import Window, joined
from hydedsl.kernels import expectation

_LEAST_LOG = -300.0  # An outlier must not rule a state out.


class _Sweeper:
    """Each step is a factor over its own variable and the last. Each series has one more, of one state, before it."""

    def __init__(self, series: int, steps: int, states: int) -> None:
        own = (np.arange(series)[:, None] * (steps + 1) + np.arange(1, steps + 1)).ravel()
        sizes = np.ones(series * (steps + 1), np.int64)
        sizes[own] = states
        members, starts = np.stack([own - 1, own], axis=1).ravel(), 2 * np.arange(len(own) + 1)
        self._count, self._work = len(own) * states**2, 40 * len(own) * states**2
        offsets, places = np.arange(len(own)) * states**2, np.arange(self._count, dtype=np.uint32)
        factors = starts, members, np.tile([states, 1], len(own)), offsets, places, starts[:0]
        buckets = expectation.plan(self._work, starts, members, sizes, np.inf)
        self._wiring = expectation.wire(self._work, buckets, factors, sizes, self._count)

    def __call__(self, tables: np.ndarray) -> tuple[float, np.ndarray]:
        """The logarithm of the sum over all paths, and each entry's share of it."""
        ends, messages = self._wiring[:2]
        numbers, shares = np.zeros((2, messages[-1]))
        numbers[: self._count] = tables.ravel()
        whole = expectation.sweep(self._work, self._wiring, np.ones(len(ends) - 1), numbers, shares, np.empty(ends[-1]))
        return whole, shares[: self._count].reshape(tables.shape)


@dataclass(frozen=True, eq=False)
class Markov(Categorical):
    """Its `point` is that of its marginals, which moving leaves as they are. `pairs` are by last state and state."""

    pairs: np.ndarray | None = None
    joint_entropy: float | None = None
    sweeper: _Sweeper | None = None

    def moved(self, point: np.ndarray) -> Self:
        return self

    @cached_property
    def entropy(self) -> float:
        return Categorical(self.unknown, self.point).entropy if self.joint_entropy is None else self.joint_entropy

    def moment(self, stat: Stat) -> np.ndarray:
        if stat != PAIRS:
            return super().moment(stat)
        if self.pairs is not None:
            return self.pairs
        return np.roll(self.moment(STATES), 1, 1 + _time(self.unknown))[:, None] * self.moment(STATES)

    def _cut(self, window: Window) -> Self:
        return replace(super()._cut(window), pairs=None if self.pairs is None else window.cut(self.pairs))

    def improved(self, told: Told) -> Self:
        unknown, states, none = self.unknown, self.unknown.size, np.zeros(())
        parts = ((window, own.slopes.get(PAIRS, none) + own.slopes.get(STATES, none)) for window, own in told)
        logs = joined(unknown.whole, parts)
        if (latent := unknown.layout.latent) is not None:
            allowed = latent | (np.nan_to_num(unknown.given) == np.arange(states).reshape(-1, *[1] * latent.ndim))
            logs = np.where(allowed, logs, -np.inf)
        logs = np.broadcast_to(logs, (states, states, *unknown.layout.shape))
        logs = np.moveaxis(logs, (2 + _time(unknown), 0, 1), (-3, -2, -1))
        logs = logs - logs.max(axis=(-2, -1), keepdims=True)
        logs = np.where(logs > IMPOSSIBLE / 1e3, logs.clip(_LEAST_LOG), np.where(logs > -np.inf, 2 * _LEAST_LOG, -1e4))
        sweeper = self.sweeper or _Sweeper(logs[..., 0, 0, 0].size, logs.shape[-3], states)
        whole, shares = sweeper(np.exp(logs))
        pairs = np.moveaxis(shares, (-3, -2, -1), (2 + _time(unknown), 0, 1))
        point, entropy = np.log(pairs.sum(axis=0).clip(1e-300)), whole - float(np.vdot(shares, logs))
        return replace(self, point=point, pairs=pairs, joint_entropy=entropy, sweeper=sweeper)

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        pairs = np.moveaxis(self.moment(PAIRS), 2 + _time(self.unknown), 0)
        steps, states, _, *others = pairs.shape
        pairs = pairs.reshape(steps, states, states, -1)
        codes, series = np.zeros((steps + 1, count, pairs.shape[-1])), np.arange(pairs.shape[-1])
        for step, table in enumerate(pairs / pairs.sum(axis=2, keepdims=True).clip(1e-300)):
            chances = table.swapaxes(0, 1)[:, codes[step].astype(np.intp), series]
            codes[step + 1] = picked(chances, rng.random(codes.shape[1:]))
        return np.moveaxis(codes[1:].reshape(steps, count, *others), 0, 1 + _time(self.unknown))


def _time(unknown: Unknown) -> int:
    assert unknown.layout.time is not None
    return unknown.layout.time
