"""Chooses the acceptance rate that the step size aims at, by how unevenly the density bends over a pilot run's points.

A pilot is too short to see the one draw in a thousand that diverges. Those come where the density bends far more
sharply than usual, so the spread of the sharpest curvature foretells them.
"""

import numpy as np
from scipy.special import ndtri

from hydedsl.inference.mcmc.target import Target

USUAL = 0.8
# The standard deviation of the log curvature from which each is chosen.
_TARGETS = {0.0: USUAL, 0.25: 0.9, 0.38: 0.95, 0.8: 0.98}
_AFTER_DIVERGENCES = {0.001: 0.9, 0.003: 0.95, 0.02: 0.98}
_FEW, _POINTS, _ROUNDS, _STEP = 30, 40, 8, 1e-3


def target_accept(target: Target, points: np.ndarray, rng: np.random.Generator, divergent: float = 0) -> float:
    """`divergent` is the share of the pilot's draws that diverged."""
    points = rng.permutation(points)[: _POINTS * (4 if target.size <= _FEW // 2 else 1)]
    slopes = target.density(points)[0]

    def bent(moves: np.ndarray) -> np.ndarray:
        """The curvature at each point times a move of the smooth variables."""
        moved = points.copy()
        moved[:, : target.smooth_size] += _STEP * moves
        return np.nan_to_num(slopes - target.density(moved)[0], posinf=0, neginf=0) / _STEP

    with np.errstate(all="ignore"):
        widths = np.nan_to_num(np.sqrt(points[:, : target.smooth_size].std(axis=0) / slopes.std(axis=0)), posinf=0)
        if len(widths) <= _FEW:
            curvatures = np.stack([bent(move) * widths for move in np.diag(widths)], axis=-1)
            sharpest = _beside_the_mean((curvatures + curvatures.mT) / 2)
        else:
            moves = rng.normal(size=slopes.shape)
            for _ in range(_ROUNDS):
                moves = bent(widths * moves / np.linalg.norm(moves, axis=1, keepdims=True)) * widths
            sharpest = np.linalg.norm(moves, axis=1)
        logs = np.log(sharpest)
    logs = logs[np.isfinite(logs)] if np.isfinite(logs).any() else np.zeros(1)
    # The upper tail is what counts, and may be longer than a Normal's.
    spread = max(
        logs.std(), (logs.max() - np.median(logs)) / ndtri(len(logs) / (len(logs) + 1)) if len(logs) > 1 else 0
    )
    signs = ((spread, _TARGETS), (divergent, _AFTER_DIVERGENCES))
    return max(accept for sign, targets in signs for least, accept in targets.items() if sign >= least)


def _beside_the_mean(curvatures: np.ndarray) -> np.ndarray:
    """The greatest ratio of each matrix to their mean, in any direction. That is what low-rank NUTS meets."""
    sizes, axes = np.linalg.eigh(curvatures)
    curvatures = (axes * abs(sizes)[:, None]) @ axes.mT
    sizes, axes = np.linalg.eigh(curvatures.mean(axis=0))
    whitening = axes / np.sqrt(sizes.clip(1e-12 * sizes.max() + 1e-300))
    return np.linalg.eigvalsh(whitening.T @ curvatures @ whitening)[:, -1]
