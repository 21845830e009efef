"""The means and sds that have no closed form, from draws."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from hydedsl.evaluate.cells import compact
from hydedsl.inference.mcmc.outputs import Outputs
from hydedsl.inference.variational.approximation import Approximation, Closed, Moments
from hydedsl.plan import Plan

_ENOUGH_DRAWS, _FEWEST_DRAWS, _NUMBERS_FOR_MOMENTS, _NUMBERS_AT_ONCE = 1000, 100, 2e8, 2**21


def completed(
    fit: Approximation, closed: Mapping[str, Closed], stored: Mapping[str, np.ndarray], rng: np.random.Generator
) -> dict[str, Moments]:
    """Of every node. The stored draws serve if they are enough, and else others that are not kept."""
    plan, found = fit.plan, {name: own.moments for name, own in closed.items()}
    lacking = {name: closed[name].lacking if name in closed else np.array(True) for name in plan.unsettled}
    masks = {name: np.broadcast_to(own, plan.known.values[name].shape) for name, own in lacking.items() if own.any()}
    keys = {name: () if compact(mask).all() else np.nonzero(mask) for name, mask in masks.items()}
    enough = [name for name in masks if name in stored and np.prod(stored[name].shape[:2]) >= _ENOUGH_DRAWS]
    sums = {name: _Sums(plan, name, keys[name]).add(stored[name]) for name in enough}
    if tail := fit.tail({name: mask for name, mask in masks.items() if name not in sums}):
        # A whole node keeps its shape, but cells that fill the tail are still a list.
        own_keys = {name: keys[name] and np.nonzero(tail.cut(name, mask)) for name, mask in tail.wanted.items()}
        sums |= _summed(plan, own_keys, tail.draws(*_total_and_size(tail.numbers), rng))
    if rest := {name: key for name, key in keys.items() if name not in sums}:
        total, size = _total_and_size(sum((outputs := Outputs(plan, list(rest), None)).cells.values()))
        sums |= _summed(plan, rest, outputs.parts(fit, np.empty((total, 0)), rng, size))
    for name, own in sums.items():
        if name in closed:
            found[name].mean[keys[name]], found[name].sd[keys[name]] = own.moments()
        else:
            found[name] = own.moments()
    return found


def _total_and_size(numbers: int) -> tuple[int, int]:
    """How many draws of so many numbers are made, and how many at a time."""
    total = int(np.clip(_NUMBERS_FOR_MOMENTS // numbers, _FEWEST_DRAWS, 4 * _ENOUGH_DRAWS))
    return total, max(1, _NUMBERS_AT_ONCE // numbers)


def _summed(plan: Plan, keys: Mapping[str, tuple], parts: Iterable[Mapping[str, np.ndarray]]) -> dict[str, _Sums]:
    sums = {name: _Sums(plan, name, key) for name, key in keys.items()}
    for part in parts:
        for name, own in sums.items():
            own.add(part[name][None])
    return sums


class _Sums:
    """Of some cells' draws about the first, and of their squares; or of each label."""

    def __init__(self, plan: Plan, name: str, key: tuple) -> None:
        self._key, labels = key, plan.network.nodes[name].labels
        self._states = None if labels is None else len(plan.frame.labels_of(labels))
        self._count, self._centre = 0, np.zeros(())
        self._first = self._second = np.zeros(())

    @np.errstate(all="ignore")
    def add(self, by_chain: np.ndarray) -> _Sums:
        for draws in (own[(slice(None), *self._key)] for own in by_chain):
            if self._states:
                counts = np.stack([(draws == code).sum(axis=0) for code in range(self._states)], axis=-1)
                self._first = self._first + np.where(np.isnan(draws[0])[..., None], np.nan, counts)
            else:
                self._centre = self._centre if self._count else draws[0].astype(float)
                offsets = draws - self._centre
                self._first, self._second = self._first + offsets.sum(axis=0), self._second + (offsets**2).sum(axis=0)
            self._count += len(draws)
        return self

    @np.errstate(all="ignore")
    def moments(self) -> Moments:
        mean = self._first / self._count
        if self._states:
            return Moments.of_chances(mean)
        return Moments(self._centre + mean, np.sqrt((self._second / self._count - mean**2).clip(0)))
