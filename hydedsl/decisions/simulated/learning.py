"""A turn's rule, from what it knows and what each choice came to in each draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from hydedsl.decisions.rules import Chooser
from hydedsl.decisions.simulated.surfaces import surfaces
from hydedsl.decisions.simulated.thresholds import best_of, score, thresholds

_FEW_VALUES = 12  # A number that has no more is treated as a label.
_DRAWS_A_GROUP, _DRAWS_A_CURVE = 500, 4000  # With as many, no other form of rule is tried.
_FEWEST_A_GROUP, _FEWEST_A_CURVE = 10, 300
_MOST_FOR_SURFACES = 100_000
_HELD_OUT = 5  # One draw in so many.


class Learned(NamedTuple):
    clues: Sequence[int]
    chooser: Chooser


@dataclass(frozen=True)
class Always:
    code: int

    def __call__(self, _: Sequence[np.ndarray]) -> np.ndarray:
        return np.array(self.code)


@dataclass(frozen=True)
class _Steps:
    """The `table` has a row for each of the `groups` of labels that were drawn, and a last one for any other.

    Its columns are the stretches between the `cuts` of the clue that is a `number`, if one is.
    """

    states: Sequence[np.ndarray]
    number: int | None
    groups: np.ndarray
    cuts: np.ndarray
    table: np.ndarray

    def __call__(self, clues: Sequence[np.ndarray]) -> np.ndarray:
        keys = _keys(clues, self.states, self.number)
        rows = np.searchsorted(self.groups[:-1], keys)
        stretch = 0 if self.number is None else np.searchsorted(self.cuts, clues[self.number])
        return self.table[np.where(self.groups[rows] == keys, rows, -1), stretch]


def always(code: int) -> Learned:
    return Learned((), Always(int(code)))


def learned(
    clues: dict[int, np.ndarray], labelled: set[int], utilities: np.ndarray, rng: np.random.Generator
) -> Learned:
    """`utilities` has a row for each choice. Where several forms of rule may serve, held-out draws pick one."""
    gains = _gains(utilities)
    clues = {clue: _finite(column) for clue, column in clues.items()}
    states = {clue: own for clue, column in clues.items() if len(own := np.unique(column)) > 1}
    if not states or not gains.any():
        return always(best_of(gains.mean(axis=1)).item())
    columns, count = [clues[clue] for clue in states], gains.shape[1]
    widths = [0 if clue in labelled or len(own) <= _FEW_VALUES else len(own) for clue, own in states.items()]
    number = int(np.argmax(widths)) if any(widths) else None
    combinations = prod(len(own) for place, own in enumerate(states.values()) if place != number)
    groups = len(np.unique(_keys(columns, [*states.values()], number))) if combinations < 2**62 else count
    if groups == 1 or count >= groups * (_DRAWS_A_GROUP if number is None else _DRAWS_A_CURVE):
        chooser: Chooser = _steps(columns, [*states.values()], number, gains)
    else:
        split = count - count // _HELD_OUT
        rows = slice(0, split, -(-split // _MOST_FOR_SURFACES))
        are_labels = [clue in labelled for clue in states]
        candidates: list[Chooser] = [Always(best_of(gains[:, :split].mean(axis=1)).item())]
        if count >= groups * (_FEWEST_A_GROUP if number is None else _FEWEST_A_CURVE):
            candidates.append(_steps([own[:split] for own in columns], [*states.values()], number, gains[:, :split]))
        candidates += surfaces([column[rows] for column in columns], are_labels, gains[:, rows], rng)
        chooser = _simplest_of_the_best(candidates, [column[split:] for column in columns], gains[:, split:])
    if isinstance(chooser, _Steps) and not np.ptp(chooser.table[:-1]):
        return always(chooser.table[0, 0])
    return Learned(() if isinstance(chooser, Always) else list(states), chooser)


def _finite(values: np.ndarray) -> np.ndarray:
    """With what is infinite or undefined well beyond the rest."""
    if (is_finite := np.isfinite(values)).all():
        return values
    low, high = values.min(initial=0, where=is_finite), values.max(initial=0, where=is_finite)
    reach = 100 * (high - low or 1)
    return np.nan_to_num(values, nan=low - reach, neginf=low - reach, posinf=high + reach)


def _gains(utilities: np.ndarray) -> np.ndarray:
    """Over the mean of the draw's choices, in a unit in which none exceeds 1. What they share cancels."""
    gains = _finite(utilities)
    gains = gains - gains[0]
    gains -= gains.mean(axis=0)
    gains /= max(gains.max(), -gains.min()) or 1
    return gains


def _keys(clues: Sequence[np.ndarray], states: Sequence[np.ndarray], number: int | None) -> np.ndarray:
    """One whole number for each combination of the clues but the `number`, by the nearest of their states."""
    keys = np.zeros((), np.int64)
    for place, (clue, own) in enumerate(zip(clues, states, strict=True)):
        if place != number:
            keys = keys * len(own) + np.searchsorted((own[1:] + own[:-1]) / 2, clue)
    return np.broadcast_to(keys, np.broadcast_shapes(*map(np.shape, clues)))


def _steps(columns: Sequence[np.ndarray], states: list[np.ndarray], number: int | None, gains: np.ndarray) -> _Steps:
    groups, members = np.unique(_keys(columns, states, number), return_inverse=True)
    usual = best_of(gains.mean(axis=1))
    if number is None:
        means = np.array([np.bincount(members, row) for row in gains]) / np.bincount(members)
        return _Steps(states, None, np.append(groups, -1), np.zeros(0), np.append(best_of(means), usual)[:, None])
    draws = np.split(members.argsort(kind="stable"), np.bincount(members).cumsum()[:-1])
    rules = [thresholds(columns[number][own], gains.take(own, axis=1)) for own in draws]
    cuts = np.unique(np.concatenate([own for own, _ in rules]))
    table = [codes[np.searchsorted(own, np.append(cuts, np.inf))] for own, codes in rules]
    states = [own[:0] if place == number else own for place, own in enumerate(states)]
    return _Steps(states, number, np.append(groups, -1), cuts, np.array([*table, np.full(len(cuts) + 1, usual)]))


def _simplest_of_the_best(candidates: Sequence[Chooser], columns: Sequence[np.ndarray], gains: np.ndarray) -> Chooser:
    """A later candidate must beat the best so far by a standard error."""
    best, results = 0, [gains[candidate(columns), np.arange(gains.shape[1])] for candidate in candidates]
    for place, result in enumerate(results):
        best = place if score(result - results[best]) > 1 else best
    return candidates[best]
