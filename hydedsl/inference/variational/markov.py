"""The belief of a chain of labels, which keeps each step's dependence on the last."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from hydedsl.evaluate.choosers import picked
from hydedsl.inference.variational.beliefs import Messages, Told, Unknown
from hydedsl.inference.variational.cellwise import Categorical
from hydedsl.inference.variational.statistics import IMPOSSIBLE, PAIRS, STATES, Stat
from hydedsl.inference.variational.windows import Window
from hydedsl.kernels.pairs import smooth

_LEAST_LOG = -300.0  # An outlier must not rule a state out.


@dataclass(frozen=True, eq=False)
class Markov(Categorical):
    """Its `point` is that of its marginals, which moving leaves as they are. `pairs` are by last state and state."""

    pairs: np.ndarray | None = None
    joint_entropy: float | None = None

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

    def lightened(self) -> Self:
        return self if self.pairs is None else replace(self, pairs=None, joint_entropy=None)

    def improved(self, told: Told) -> Self:
        unknown, states, time = self.unknown, self.unknown.size, _time(self.unknown)
        steps, others = unknown.layout.shape[time], np.delete(unknown.layout.shape, time).tolist()
        tables, chances = np.empty((*others, steps, states, states)), np.empty((*others, steps, states))
        pairs, point = (
            np.moveaxis(tables, (-3, -2, -1), (2 + time, 0, 1)),
            np.moveaxis(chances, (-2, -1), (1 + time, 0)),
        )
        for window, messages in told:
            pairs[window.key()] = _weights(unknown.part(window), messages)
        entropy = smooth(4 * tables.size, tables.reshape(-1, steps, states, states), chances.reshape(-1, steps, states))
        np.log(point.clip(1e-300, out=point), out=point)
        return replace(self, point=point, pairs=pairs, joint_entropy=float(entropy))

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        pairs = np.moveaxis(self.moment(PAIRS), 2 + _time(self.unknown), 0)
        steps, states, _, *others = pairs.shape
        pairs = pairs.reshape(steps, states, states, -1)
        codes, series = np.zeros((steps + 1, count, pairs.shape[-1])), np.arange(pairs.shape[-1])
        for step, table in enumerate(pairs / pairs.sum(axis=2, keepdims=True).clip(1e-300)):
            chances = table.swapaxes(0, 1)[:, codes[step].astype(np.intp), series]
            codes[step + 1] = picked(chances, rng.random(codes.shape[1:]))
        return np.moveaxis(codes[1:].reshape(steps, count, *others), 0, 1 + _time(self.unknown))


def _weights(unknown: Unknown, messages: Messages) -> np.ndarray:
    """By last state, state and cell, with 1 for the greatest of each cell."""
    states, none = unknown.size, np.zeros(())
    logs = messages.slopes.get(PAIRS, none) + messages.slopes.get(STATES, none)
    if (latent := unknown.layout.latent) is not None:
        allowed = latent | (np.nan_to_num(unknown.given) == np.arange(states).reshape(-1, *[1] * latent.ndim))
        logs = np.where(allowed, logs, -np.inf)
    logs = np.broadcast_to(logs, (states, states, *unknown.layout.shape))
    logs = logs - logs.max(axis=(0, 1))
    return np.exp(
        np.where(logs > IMPOSSIBLE / 1e3, logs.clip(_LEAST_LOG), np.where(logs > -np.inf, 2 * _LEAST_LOG, logs))
    )


def _time(unknown: Unknown) -> int:
    assert unknown.layout.time is not None
    return unknown.layout.time
