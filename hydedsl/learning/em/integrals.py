"""Integrates over the continuous variables: part by part, once for each combination of a part's discrete ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hydedsl.inference.exact.parts import Parts, ranges
from hydedsl.learning.em.factors import Estimates, Factor
from hydedsl.learning.em.gaussian import Gaussian
from hydedsl.learning.em.groups import Group, Instances, Integrator
from hydedsl.learning.em.latent import Latent
from hydedsl.learning.em.quadrature import Quadrature
from hydedsl.learning.em.repeats import Repeats
from hydedsl.learning.em.sums import Share, require_room, scaled


class Integrals:
    """A `Source`. Parts that are wholly linear and Normal are solved exactly, and the others by quadrature."""

    def __init__(self, latent: Latent, factors: Sequence[Factor], repeats: Repeats) -> None:
        self._latent, self._factors = latent, factors
        self._places = [np.flatnonzero(factor.continuous.max(axis=1) >= 0) for factor in factors]
        scopes = [_Scopes(f.discrete[at], f.continuous[at]) for f, at in zip(factors, self._places, strict=True)]
        self._parts = parts = Parts(scopes, latent.variables.continuous, latent.sizes)
        rows = sum(parts.copies[own].sum() for own in parts.of_rows)
        require_room(4 * rows, "the combinations of blank labels beside blank numbers")
        self._copies, self._sizes = parts.copies.astype(np.int64), np.bincount(parts.of_cell)
        self._by_part = np.argsort(parts.of_cell, kind="stable")
        self._slots = np.empty_like(self._by_part)
        self._slots[self._by_part] = ranges(self._sizes)[1]
        self.count, self.weights = int(self._copies.sum()), np.ones(len(self._copies))
        self.factors = parts.factors(np.arange(self.count, dtype=np.uint32))
        is_curved, is_twisted = np.zeros((2, len(self._copies)), bool)
        for factor, places, own in zip(factors, self._places, parts.of_rows, strict=True):
            self.weights[own] = repeats.weights(factor.piece)[places]
            is_curved[own] |= not factor.is_gaussian
            is_twisted[own] |= factor.curvature > 1
        kinds = np.where(is_curved, 2 * self._sizes + is_twisted, 0)
        self._groups: list[tuple[np.ndarray, Integrator]] = []
        kinds[self.weights == 0] = -1
        for kind in np.unique(kinds[kinds >= 0]).tolist():
            group, own = self._group(kinds == kind), np.repeat(kinds == kind, self._copies)
            self._groups.append((own, Quadrature(group, bool(kind % 2)) if kind else Gaussian(group)))

    def _group(self, is_chosen: np.ndarray) -> Group:
        copies, instances = self._copies * is_chosen, []
        first = copies.cumsum() - copies
        for factor, places, parts in zip(self._factors, self._places, self._parts.of_rows, strict=True):
            cells, numbers = ranges(copies[parts])
            if len(cells):
                places, parts = places[cells], parts[cells]
                states = self._parts.states(parts, numbers, factor.discrete[places].T)
                ids = factor.continuous[places].T
                slots = np.where(ids >= 0, self._slots[ids], -1)
                instances.append(Instances(factor, places, first[parts] + numbers, states, slots))
        of_copy = ranges(copies)[0]
        owners, slots = ranges(self._sizes[of_copy])
        ids = self._by_part[(self._sizes.cumsum() - self._sizes)[of_copy[owners]] + slots]
        return Group(self._latent, instances, ids, np.concatenate([[0], self._sizes[of_copy].cumsum()]))

    def numbers(self, estimates: Estimates) -> tuple[np.ndarray, float]:
        logs = np.zeros(self.count)
        for own, integrator in self._groups:
            logs[own] = integrator.logs(estimates)
        return scaled(logs, self.factors.offsets, self.weights)

    def shares(self, weights: np.ndarray) -> Iterator[Share]:
        for own, integrator in self._groups:
            yield from integrator.shares(weights[own])


@dataclass(frozen=True)
class _Scopes:
    discrete: np.ndarray
    continuous: np.ndarray
