"""The means and sds that have no closed form, from draws."""

from collections.abc import Mapping

import numpy as np

from hydedsl.inference.mcmc.outputs import Outputs
from hydedsl.inference.variational.approximation import Approximation, Closed, Moments
from hydedsl.plan import Plan

_ENOUGH_DRAWS, _FEWEST_DRAWS, _NUMBERS_FOR_MOMENTS, _NUMBERS_AT_ONCE = 1000, 100, 2e8, 2**21


def completed(
    fit: Approximation, closed: Mapping[str, Closed], stored: Mapping[str, np.ndarray], rng: np.random.Generator
) -> dict[str, Moments]:
    """Of every node. The stored draws serve if they are enough, and else others that are not kept."""
    plan, found = fit.plan, {name: own.moments for name, own in closed.items()}
    keys: dict[str, tuple] = {name: () for name in plan.unsettled if name not in closed}
    keys |= {name: _key(plan, name, own.lacking) for name, own in closed.items() if own.lacking.any()}
    sums = {name: _Sums(plan, name, key) for name, key in keys.items()}
    for name in (enough := [n for n in keys if n in stored and np.prod(stored[n].shape[:2]) >= _ENOUGH_DRAWS]):
        sums[name].add(stored[name])
    if rest := [name for name in keys if name not in enough]:
        outputs = Outputs(plan, rest, None)
        cells = sum(outputs.cells.values())
        count = int(np.clip(_NUMBERS_FOR_MOMENTS // cells, _FEWEST_DRAWS, 4 * _ENOUGH_DRAWS))
        for part in outputs.parts(fit, np.empty((count, 0)), rng, max(1, _NUMBERS_AT_ONCE // cells)):
            for name, array in part.items():
                sums[name].add(array[None])
    for name, own in sums.items():
        if name in closed:
            found[name].mean[keys[name]], found[name].sd[keys[name]] = own.moments()
        else:
            found[name] = own.moments()
    return found


def _key(plan: Plan, name: str, mask: np.ndarray) -> tuple:
    return np.nonzero(np.broadcast_to(mask, plan.known.values[name].shape))


class _Sums:
    """Of some cells' draws about the first, and of their squares; or of each label."""

    def __init__(self, plan: Plan, name: str, key: tuple) -> None:
        self._key, labels = key, plan.network.nodes[name].labels
        self._states = None if labels is None else len(plan.frame.labels_of(labels))
        self._count, self._centre = 0, np.zeros(())
        self._first = self._second = np.zeros(())

    @np.errstate(all="ignore")
    def add(self, by_chain: np.ndarray) -> "_Sums":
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
