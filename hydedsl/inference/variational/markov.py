"""The belief of a chain of labels, which keeps each step's dependence on the last."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod
from typing import NamedTuple, Self

import numpy as np
from scipy.special import entr

from hydedsl.evaluate.cells import ramp
from hydedsl.evaluate.choosers import picked
from hydedsl.inference.variational.beliefs import Messages, Told, Unknown
from hydedsl.inference.variational.cellwise import Categorical
from hydedsl.inference.variational.sheets import Sheets
from hydedsl.inference.variational.statistics import IMPOSSIBLE, PAIRS, STATES, Stat
from hydedsl.inference.variational.windows import Window
from hydedsl.kernels.pairs import backward, draw, forward

_LEAST_LOG = -300.0  # An outlier must not rule a state out.


class _Smoothed(NamedTuple):
    """`chances` has those of the last step's states given what came before, and those of the step's own given all."""

    moves: Sheets
    chances: Sheets
    entropy: float
    rows: Window


@dataclass(frozen=True, eq=False)
class Markov(Categorical):
    """At a start its steps are independent, with its point as their chances. After that it is `smoothed`."""

    smoothed: _Smoothed | None = None
    can_move = False

    def moved(self, point: np.ndarray) -> Self:
        return self

    @cached_property
    def entropy(self) -> float:
        return self.smoothed.entropy if self.smoothed else Categorical(self.unknown, self.point).entropy

    def _moment(self, stat: Stat) -> np.ndarray:
        if not self.smoothed:
            return super()._moment(stat)
        chances = self.smoothed.chances.over(self.smoothed.rows)[1]
        chances = np.broadcast_to(chances, (self.unknown.size, *self.unknown.layout.shape))
        return chances if stat == STATES else chances[1]

    def moment(self, stat: Stat) -> np.ndarray:
        if stat != PAIRS:
            return super().moment(stat)
        if not self.smoothed:
            return np.roll(self.moment(STATES), 1, 1 + _time(self.unknown))[:, None] * self.moment(STATES)
        before, chances = self.smoothed.chances.over(self.smoothed.rows)
        pairs = before[:, None] * self.smoothed.moves.over(self.smoothed.rows)
        pairs *= chances / pairs.sum(axis=0).clip(1e-300)
        return pairs

    def _cut(self, window: Window) -> Self:
        return replace(super()._cut(window), smoothed=self.smoothed and self.smoothed._replace(rows=window))

    def lighten(self) -> None:
        self.forget()
        for sheets in self.smoothed[:2] if self.smoothed else ():
            sheets.drop(self.unknown.whole)

    def improved(self, told: Told) -> Self:
        self.lighten()
        unknown, smoother = self.unknown, _Smoother(self.unknown, told.again())
        moves = Sheets(unknown, 0, partial(_moves_again, unknown, told.of_pairs.again()))
        chances, filtered = Sheets(replace(unknown, held=unknown.whole.stop), 0, smoother), []
        for window, messages in told:
            moves[window], weights = _weights(unknown, window, messages)
            filtered.append(smoother.filtered(window, moves[window], weights))
        for window in reversed(unknown.windows):
            chances[window] = smoother.smoothed(window, moves[window], filtered.pop())
        smoothed = _Smoothed(moves, chances, sum(smoother.entropies.values()), unknown.whole)
        return replace(self, point=np.zeros(()), smoothed=smoothed)

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        assert self.smoothed
        unknown, ends = self.unknown, None
        codes = rng.random((count, *unknown.layout.shape))
        for window in reversed(unknown.windows):
            rows = window.inside(self.smoothed.rows)
            before, chances = (_by_series(unknown, window, own, 1) for own in self.smoothed.chances.over(rows))
            if ends is None or not unknown.is_cut_in_time:
                ends = picked(chances[:, None, :, -1], rng.random((count, chances.shape[1]))).astype(np.int64)
            moves = _for_kernels(unknown, window, self.smoothed.moves.over(rows))
            own = np.moveaxis(window.cut(codes), 1 + _time(unknown), -1)
            paths = np.array(own, order="C").reshape(count, *before.shape[1:])
            draw(len(before) * paths.size, moves, np.array(before, order="C"), paths, ends)
            own[...] = paths.reshape(own.shape)
        return codes


class _Smoother:
    """It keeps the chances where two windows meet, and can then work out any window's by itself."""

    def __init__(self, unknown: Unknown, again: Callable[[Window], Messages]) -> None:
        self._unknown, self._again, self._time = unknown, again, _time(unknown) - len(unknown.layout.shape)
        self._filtered: dict[int, np.ndarray] = {}
        self._smoothed: dict[int, np.ndarray] = {}
        self.entropies: dict[Window, float] = {}

    def __call__(self, window: Window) -> np.ndarray:
        moves, weights = _weights(self._unknown, window, self._again(window))
        return self.smoothed(window, moves, self.filtered(window, moves, weights))

    def filtered(self, window: Window, moves: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The chances before each step, and after the last. The first step reads only the first row of its moves."""
        before = np.array(_by_series(self._unknown, window, weights, 1), order="C")
        if (chances := self._filtered.get(window.start)) is None:
            chances = np.broadcast_to(ramp(len(before), 0, 2) == 0, before.shape[:2])
        chances = chances.astype(float, "C")
        forward(len(before) * before.size, _for_kernels(self._unknown, window, moves), before, chances)
        if self._unknown.is_cut_in_time:
            self._filtered[window.stop] = chances
        return before, chances

    def smoothed(self, window: Window, moves: np.ndarray, filtered: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        (before, last), shape = filtered, list(self._unknown.part(window).layout.shape)
        both, chances = np.stack([before, before]), self._smoothed.get(window.stop, last).copy()
        moves = _for_kernels(self._unknown, window, moves)
        entropy = backward(len(before) * before.size, moves, before, both[1], chances)
        self.entropies[window] = entropy + (0 if window.stop in self._smoothed else float(entr(last).sum()))
        if self._unknown.is_cut_in_time:
            self._smoothed[window.start] = chances
        steps = shape.pop(self._time)
        return np.moveaxis(both.reshape(2, -1, *shape, steps), -1, self._time)


def _by_series(unknown: Unknown, window: Window, array: np.ndarray, front: int) -> np.ndarray:
    """With so many axes of states in front."""
    shape = (*[unknown.size] * front, *unknown.part(window).layout.shape)
    array = np.moveaxis(np.broadcast_to(array, shape), front + _time(unknown), -1)
    return array.reshape(*shape[:front], prod(array.shape[front:-1]), -1)


def _for_kernels(unknown: Unknown, window: Window, moves: np.ndarray) -> np.ndarray:
    moves = _by_series(unknown, window, moves, 2)
    return np.array(moves[:, :, : None if moves.strides[2] else 1, : None if moves.strides[3] else 1], order="C")


def _moves(unknown: Unknown, window: Window, messages: Messages) -> tuple[np.ndarray, np.ndarray]:
    """With 1 for the greatest that leads to each state; and the logarithm of what that was."""
    logs = window.levelled(messages.slopes.get(PAIRS, np.zeros([1] * (2 + len(unknown.layout.shape)))))
    logs = np.broadcast_to(logs, (unknown.size, unknown.size, *logs.shape[2:]))
    return _chances(logs - (tops := logs.max(axis=0))), tops


def _moves_again(unknown: Unknown, again: Callable[[Window], Messages], window: Window) -> np.ndarray:
    return _moves(unknown, window, again(window))[0]


def _weights(unknown: Unknown, window: Window, messages: Messages) -> tuple[np.ndarray, np.ndarray]:
    """Of the moves; and of the states, with 1 for the greatest of each cell."""
    (moves, logs), part = _moves(unknown, window, messages), unknown.part(window)
    logs = logs + messages.slopes.get(STATES, np.zeros(()))
    if (latent := part.layout.latent) is not None:
        logs = np.where(latent | (np.nan_to_num(part.given) == ramp(part.size, 0, latent.ndim + 1)), logs, -np.inf)
    return moves, _chances(logs - logs.max(axis=0))


def _chances(logs: np.ndarray) -> np.ndarray:
    least = np.where(logs > IMPOSSIBLE / 1e3, _LEAST_LOG, 2 * _LEAST_LOG)
    return np.exp(np.maximum(logs, least, out=logs, where=logs > -np.inf), out=logs)


def _time(unknown: Unknown) -> int:
    assert unknown.layout.time is not None
    return unknown.layout.time
