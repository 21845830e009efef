"""Integrates over parts that are not linear and Normal, at points that follow each copy's own distribution.

Newton's method fits a Normal to each copy. The points are those of a rule for that Normal, weighted by how far the
true density departs from it. A part whose causes are not linear may have several peaks, and gets several such Normals.
"""

from collections.abc import Iterator
from functools import cache
from itertools import combinations, product

import numpy as np
from scipy.special import logsumexp

from hydedsl.inference.exact.graph import OutOfReach
from hydedsl.learning.em.factors import Estimates
from hydedsl.learning.em.groups import Group
from hydedsl.learning.em.sums import Share, require_room
from hydedsl.learning.learner import Rows
from hydedsl.learning.regression import LOG_ROOT_2_PI

MOST_DIMENSIONS = 32
_NODES = {1: 20, 2: 9, 3: 5}  # Along each axis of a grid. Further dimensions have `_SCATTERED` points in all.
_SCATTERED = 128
_MOST_STEPS, _LONGEST_STEP, _MOST_WIDENING = 40, 4.0, 3.0
_SHORT_STEP, _CLOSE_RATIO = 0.3, 1.5


@cache
def _rule(size: int, is_twisted: bool) -> tuple[np.ndarray, np.ndarray]:
    """Points for a standard Normal, by axis, and the logarithms of their weights."""
    if size in _NODES:
        nodes, weights = np.polynomial.hermite_e.hermegauss(_NODES[size] * (1 + (is_twisted and size == 1)))
        grid = np.array(list(product(range(len(nodes)), repeat=size))).T
        return nodes[grid], np.log(weights / weights.sum())[grid].sum(axis=0)
    from scipy.stats import norm, qmc

    half = norm.ppf(qmc.Sobol(size, rng=0).random(_SCATTERED // 2)).T
    # Mirrored and whitened, they have every moment up to the third exactly.
    half = np.linalg.solve(np.linalg.cholesky(half @ half.T / half.shape[1]), half)
    return np.hstack([half, -half]), np.full(_SCATTERED, -np.log(_SCATTERED))


@cache
def _stencil(size: int) -> np.ndarray:
    """By axis: the centre, then a step along each axis and each pair of them, and then all those backwards."""
    axes = np.eye(size)
    steps = np.array([*axes, *(a + b for a, b in combinations(axes, 2))]).T
    return np.hstack([np.zeros((size, 1)), steps, -steps])


class Quadrature:
    """An `Integrator` for parts of one size. `_means` and `_roots` are by Normal and copy."""

    def __init__(self, group: Group, is_twisted: bool) -> None:
        self._group, self._size, copies = group, int(group.starts[1]), len(group.starts) - 1
        if self._size > MOST_DIMENSIONS:
            raise OutOfReach(f"{self._size:,} unknown numbers are linked, by lines that are not all linear and Normal")
        self._ids, (self._nodes, self._log_weights) = group.ids.reshape(copies, -1), _rule(self._size, is_twisted)
        signs = np.where(np.arange(self._size) % 2, -1.0, 1.0)
        starts = np.unique([signs, -signs, signs**2, -(signs**2)], axis=0) if is_twisted else 0 * signs[None]
        self._starts, self._is_twisted = starts[:, None].repeat(copies, axis=1), is_twisted
        self._start_again(np.ones(copies, bool))
        points = max(len(starts) * len(self._log_weights), _stencil(self._size).shape[1])
        widths = (len(each.places) * (2 + len(each.states) + len(each.slots)) for each in group.instances)
        require_room(points * sum(widths), "integrating over the blank and hidden numbers")

    def _start_again(self, which: np.ndarray) -> None:
        if which.all():
            self._means, self._roots = self._starts.copy(), np.zeros((*self._starts.shape, self._size))
        self._means[:, which], self._roots[:, which] = self._starts[:, which], np.eye(self._size) / 2

    def _density(self, estimates: Estimates, copies: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, list[Rows]]:
        """The log density of these copies at their `points`, by copy, axis and point; and each factor's rows."""
        values, logs = self._group.latent.values(self._ids[copies, :, None], points)
        logs, count, kept = logs.sum(axis=1), points.shape[2], []
        place = np.full(len(self._ids), -1)
        place[copies] = np.arange(len(copies))
        for instances in self._group.instances:
            which = np.flatnonzero(place[instances.copies] >= 0)
            if len(which):
                own = place[instances.copies[which]]
                table = values[own, instances.slots[:, which]].reshape(len(instances.slots), -1)
                kept.append(instances.rows(which.repeat(count), table))
                with np.errstate(all="ignore"):
                    found = np.fmax(instances.factor.log_chances(estimates, kept[-1]), -np.inf)
                logs += np.bincount((own[:, None] * count + np.arange(count)).ravel(), found, logs.size).reshape(
                    -1, count
                )
        return logs, kept

    def _adapt(self, estimates: Estimates, means: np.ndarray, roots: np.ndarray) -> None:
        """In place. Differences over one standard deviation smooth what the Normal could not follow anyway."""
        size, copies, (first, second) = self._size, np.arange(len(means)), np.triu_indices(self._size, 1)
        for _ in range(_MOST_STEPS):
            logs = self._density(estimates, copies, means[copies, :, None] + roots[copies] @ _stencil(size))[0]
            # Beside a bound, a steep wall stands in for the drop to nothing.
            peak = np.nan_to_num(logs.max(axis=1, keepdims=True), neginf=0)
            logs = np.where(logs > -np.inf, logs - peak, -_LONGEST_STEP)
            forth, back = np.split(logs[:, 1:] - logs[:, :1], 2, axis=1)
            bends, precision = -(forth + back), np.zeros((len(copies), size, size))
            precision[:, range(size), range(size)] = bends[:, :size]
            precision[:, second, first] = (bends[:, size:] - bends[:, first] - bends[:, second]) / 2
            spectrum, axes = np.linalg.eigh(precision) if size > 1 else (precision[..., 0], np.ones(precision.shape))
            spectrum = np.maximum(spectrum, _MOST_WIDENING**-2)
            step = np.einsum("cij,ci->cj", axes, (forth - back)[:, :size] / 2) / spectrum
            step /= np.maximum(1, abs(step).max(axis=1, keepdims=True) / _LONGEST_STEP)
            turned = roots[copies] @ axes
            means[copies] += np.einsum("cij,cj->ci", turned, step)
            roots[copies] = turned / np.sqrt(spectrum)[:, None]
            is_far = (abs(step) * np.sqrt(spectrum) > _SHORT_STEP) | (abs(np.log(spectrum)) > np.log(_CLOSE_RATIO))
            if not len(copies := copies[is_far.any(axis=1)]):
                return

    def logs(self, estimates: Estimates) -> np.ndarray:
        # Peaks that have merged would never part again, and a Normal that is lost would stay so.
        self._start_again(self._is_twisted | ~(abs(self._roots).max(axis=(0, 2, 3)) < 1e6))
        for means, roots in zip(self._means, self._roots, strict=True):
            self._adapt(estimates, means, roots)
        points = np.concatenate(self._means[..., None] + self._roots @ self._nodes, axis=2)
        logs, self._rows = self._density(estimates, np.arange(len(self._ids)), points)
        offsets = np.linalg.solve(self._roots, points - self._means[..., None]) if self._is_twisted else self._nodes
        normals = -(offsets**2).sum(axis=-2) / 2 - np.linalg.slogdet(self._roots)[1][..., None]
        logs += np.tile(self._log_weights, len(self._means)) + self._size * LOG_ROOT_2_PI
        logs -= logsumexp(normals, axis=0) if self._is_twisted else normals[0]
        whole = logsumexp(logs, axis=1)
        self._shares = np.exp(logs - np.nan_to_num(whole, neginf=0)[:, None])
        return whole

    def shares(self, weights: np.ndarray) -> Iterator[Share]:
        shares = self._shares * weights[:, None]
        for instances, rows in zip(self._group.instances, self._rows, strict=True):
            if instances.factor.learner:
                yield instances.factor.learner, rows, shares[instances.copies].ravel()
