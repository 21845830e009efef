"""Integrates exactly over parts that are linear and Normal, as one sparse least-squares system."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hydedsl.elimination.buckets import Buckets
from hydedsl.inference.exact.graph import OutOfReach
from hydedsl.inference.exact.parts import ranges
from hydedsl.kernels import expectation, least_squares
from hydedsl.learning.em.factors import Estimates
from hydedsl.learning.em.groups import Group, Instances
from hydedsl.learning.em.sums import Share, require_room
from hydedsl.learning.learner import Rows
from hydedsl.learning.regression import LOG_ROOT_2_PI


class _Probes(NamedTuple):
    """The rows with all unknowns at 0, and with each in turn at 1; and the instance, column and unknown of those."""

    base: Rows
    moved: Rows
    which: np.ndarray
    columns: np.ndarray
    unknowns: np.ndarray


class Gaussian:
    """An `Integrator`. Its unknowns are the group's variables, in each copy."""

    def __init__(self, group: Group) -> None:
        self._group, self._probes = group, [_probes(group, each) for each in group.instances]
        counts = [np.count_nonzero(each.slots >= 0, axis=0) for each in group.instances]
        self._starts = np.concatenate([[0], *counts]).cumsum()
        self._members = np.concatenate([each.unknowns for each in self._probes])
        self._copies = np.concatenate([each.copies for each in group.instances])
        self._work, ones = 100 * len(self._members), np.ones(len(group.ids), np.int64)
        self._buckets = buckets = Buckets(*expectation.plan(self._work, self._starts, self._members, ones, np.inf))
        require_room(int(buckets.starts[-1]), "the covariances of the blank and hidden numbers")
        members = buckets.members[: buckets.starts[-1]]
        keys = self._key(members[buckets.starts[:-1]].repeat(np.diff(buckets.starts)), members)
        order = np.argsort(keys)
        self._blocks = [
            list(self._by_size(*pair, keys[order], order)) for pair in zip(self._probes, counts, strict=True)
        ]
        self._owners = ranges(np.diff(group.starts))[0]
        self._log_scales = group.latent.values(group.ids, np.zeros(len(group.ids)))[1]

    def _key(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.minimum(one, other) * len(self._group.ids) + np.maximum(one, other)

    def _by_size(self, probes: _Probes, counts: np.ndarray, keys: np.ndarray, order: np.ndarray) -> Iterator[tuple]:
        """For the instances with so many unknowns: their probes, and where the covariances of those will lie."""
        for size in np.unique(counts).tolist():
            own = (counts.cumsum() - counts)[counts == size, None] + np.arange(size)
            unknowns = probes.unknowns[own]
            yield own, order[np.searchsorted(keys, self._key(unknowns[:, None], unknowns[..., None]))]

    def logs(self, estimates: Estimates) -> np.ndarray:
        slopes, targets, peaks = [], [], []
        for instances, probes in zip(self._group.instances, self._probes, strict=True):
            base, log_sds = instances.factor.standardised(estimates, probes.base)
            slopes.append(instances.factor.standardised(estimates, probes.moved)[0] - base[probes.which])
            targets.append(-base)
            peaks.append(np.broadcast_to(-log_sds - LOG_ROOT_2_PI, base.shape))
        system = len(self._group.ids), self._starts, self._members, np.concatenate(slopes), np.concatenate(targets)
        pivots, left, self._mean, self._covariance, _ = least_squares.solve(self._work, tuple(self._buckets), *system)
        if not (pivots > 0).all():
            raise OutOfReach("nothing determines some of the blank or hidden numbers")
        logs = np.bincount(self._copies, np.concatenate(peaks) - left**2 / 2)
        return logs + np.bincount(self._owners, LOG_ROOT_2_PI + self._log_scales - np.log(pivots))

    def shares(self, weights: np.ndarray) -> Iterator[Share]:
        """Two points along each axis of an instance's unknowns have their mean and covariance, which is enough."""
        for instances, probes, blocks in zip(self._group.instances, self._probes, self._blocks, strict=True):
            if not instances.factor.learner:
                continue
            which, values, shares = [], [], []
            for own, places in blocks:
                (count, size), unknowns = own.shape, probes.unknowns[own]
                steps = np.sqrt(size) * _roots(self._covariance[places])
                points = self._mean[unknowns, None] + np.concatenate([steps, -steps], axis=2)
                values.append(np.zeros((len(instances.slots), count, 2 * size)))
                found = self._group.latent.values(self._group.ids[unknowns, None], points)[0]
                values[-1][probes.columns[own], np.arange(count)[:, None]] = found
                which.append(probes.which[own[:, 0]].repeat(2 * size))
                shares.append(weights[instances.copies[which[-1]]] / (2 * size))
            table = np.concatenate([each.reshape(len(each), -1) for each in values], axis=1)
            yield instances.factor.learner, instances.rows(np.concatenate(which), table), np.concatenate(shares)


def _probes(group: Group, instances: Instances) -> _Probes:
    which, columns = np.nonzero(instances.slots.T >= 0)
    unknowns = group.starts[instances.copies[which]] + instances.slots[columns, which]
    base = np.zeros(instances.slots.shape)
    base[columns, which] = group.latent.values(group.ids[unknowns], np.zeros(len(which)))[0]
    moved = base[:, which]
    moved[columns, np.arange(len(which))] = group.latent.values(group.ids[unknowns], np.ones(len(which)))[0]
    return _Probes(
        instances.rows(np.arange(base.shape[1]), base), instances.rows(which, moved), which, columns, unknowns
    )


def _roots(covariances: np.ndarray) -> np.ndarray:
    """Matrices whose columns' products add up to these."""
    if covariances.shape[-1] == 1:
        return np.sqrt(covariances)
    # Rounding can leave a precisely linked pair just short of positive definite.
    return np.linalg.cholesky(covariances * (1 + 1e-13 * np.eye(covariances.shape[-1])))
