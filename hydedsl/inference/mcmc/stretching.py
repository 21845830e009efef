"""Finds the few directions in which a density of many variables is far wider or narrower than in the rest.

A chain must have moved along a direction before its draws can show it, and the slow ones are just those along which
it has not. The curvature shows them at once.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hydedsl.inference.mcmc.target import Target

_PROBES, _STEP, _MOST_POINTS = 8, 1e-4, 600
_WIDE, _RANDOM = 3, 1  # The vectors from which the search sets out.
_WIDEST, _JITTER = 100, 1e-10
_DIMENSIONS, _WHOLE = 160, 400
_WORK_AN_ENTRY = 0.5  # In cells of the density.
_MOST_USUAL = 2  # No median is over twice the mean.
_HARMLESS = 3  # Ratios of curvature up to about this hardly lengthen a path.
_LEAST_GAIN = 1.25


class Stretch(NamedTuple):
    """The map from the sampler's `z` to `z + (z @ reads.T) @ moves`."""

    reads: np.ndarray
    moves: np.ndarray

    @property
    def work(self) -> float:
        return _WORK_AN_ENTRY * self.reads.size

    def undone(self, points: np.ndarray) -> np.ndarray:
        mixing = np.eye(len(self.reads)) + self.reads @ self.moves.T
        return points - np.linalg.solve(mixing, self.reads @ points.T).T @ self.moves

    def in_units(self, units: np.ndarray) -> "Stretch":
        return Stretch(self.reads * units, self.moves / units)


def stretch_for(target: Target, points: np.ndarray, work: float, rng: np.random.Generator) -> Stretch | None:
    """From a pilot run's points, if one repays its cost. `work` is that of a gradient, in cells."""
    points = rng.permutation(points)[:_MOST_POINTS]
    slopes = target.density(points)[0]
    with np.errstate(all="ignore"):
        # A slope can be the same at every point, as on one side of a Laplace prior.
        widths = np.fmin(1 / slopes.std(axis=0), _WIDEST * points.std(axis=0))
        if not (widths > 0).all():
            return None

        def bent(moves: np.ndarray) -> np.ndarray:
            moved = target.density(points[:_PROBES] + _STEP * (moves * widths)[:, None])[0]
            return np.nan_to_num(slopes[:_PROBES] - moved, posinf=0, neginf=0).mean(axis=1) * widths / _STEP

        random = rng.normal(size=(_RANDOM, target.size))
        centred = (points - points.mean(axis=0)) / widths
        first = np.vstack([random, _widest(centred, rng)])
        curvatures, directions = _eigenpairs(bent, first, target.size if target.size <= _WHOLE else _DIMENSIONS)
    # The slopes' variance is the mean curvature over all the points, where the chains have spread as they should.
    # Along a wide direction they may not have. There only the part that is not linear counts, as a sign of a curve.
    along = (slopes * widths) @ directions.T
    variances, crooked = along.var(axis=0), (along + curvatures * (centred @ directions.T)).var(axis=0)
    usual = np.quantile(variances, 0.5, weights=((random @ directions.T) ** 2).sum(axis=0), method="inverted_cdf")
    # The mean over all directions is at most 1 in these units. Those that were found from the points can show far more.
    usual = min(usual, _MOST_USUAL)
    ratios = np.where(curvatures > usual, variances, np.maximum(curvatures, np.minimum(crooked, variances))) / usual
    chosen = _worthwhile(np.log(ratios.clip(1e-16)), target.size, work)
    directions, factors = directions[chosen], ratios[chosen, None].clip(1e-16) ** -0.5
    return Stretch(directions / widths, directions * widths * (factors - 1)) if len(chosen) else None


def _widest(centred: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Roughly the points' first principal directions."""
    rows = rng.normal(size=(_WIDE, centred.shape[1]))
    for _ in range(3):
        rows = _orthonormal((rows @ centred.T) @ centred)
    return rows


def _orthonormal(rows: np.ndarray) -> np.ndarray:
    return np.linalg.qr(rows.T)[0].T


def _eigenpairs(
    times: Callable[[np.ndarray], np.ndarray], block: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """By the block Lanczos method, which finds the extreme ones first. The vectors are rows."""
    (basis, images), noise = np.empty((2, count, block.shape[1])), np.random.default_rng(0)
    for start in range(0, count, len(block)):
        block, rows = block[: count - start], slice(start, start + len(block))
        # Where few directions bend at all, a block lies wholly within the basis, and only this leads out of it.
        block = block + _JITTER * (abs(block).max() or 1) * noise.normal(size=block.shape)
        for _ in range(2):  # Once is not enough where a block lies nearly within the basis.
            block = _orthonormal(block - (block @ basis[:start].T) @ basis[:start])
        basis[rows], images[rows] = block, (block := times(block))
    projected = basis @ images.T
    values, vectors = np.linalg.eigh((projected + projected.T) / 2)
    return values, vectors.T @ basis


def _worthwhile(logs: np.ndarray, size: int, work: float) -> np.ndarray:
    """The most extreme of these log curvatures, as many as make a draw cheapest.

    The narrowest direction that is left sets the step. The widest costs more, as NUTS turns before crossing it.
    """
    order = np.argsort(-np.where(logs > 0, logs / 2, -logs))
    left = np.append(logs[order], 0)[::-1]
    narrowest, widest = (np.logaddexp(np.maximum.accumulate(sign * left), np.log(_HARMLESS)) for sign in (1, -1))
    steps = (narrowest / 2 + widest)[::-1]
    costs = steps + np.log(work + _WORK_AN_ENTRY * size * np.arange(len(steps)))
    # Where not all were found, the middle ones stand for many more.
    best = costs[: None if len(logs) == size else len(logs) // 2].argmin()
    return order[: best if costs[best] < costs[0] - np.log(_LEAST_GAIN) else 0]
