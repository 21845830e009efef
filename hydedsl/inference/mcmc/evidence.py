"""Fits a Gaussian likelihood to each cell's children, from their slopes at a pilot run's points."""

from collections.abc import Callable

import numpy as np

from hydedsl.plan.hierarchy import Evidence

POINTS = 24
_SHORT, _LONGEST_BLOCK, _ALIKE = 3, 8, 5
# A piece stays centred if the data's precision is this many times the prior's in every cell.
_DOMINANT = 25


def measured(
    slopes_at: Callable[[np.ndarray], np.ndarray], here: np.ndarray, spread: np.ndarray, rng: np.random.Generator
) -> Evidence:
    """Arrays are by point, group and entry of a vector. All groups move at once; random signs part their effects."""
    slopes, width = slopes_at(here), here.shape[-1]
    steps = rng.choice([-0.5, 0.5], here.shape) * (spread + 1e-9)
    if width <= _LONGEST_BLOCK:
        responses = [
            (slopes - slopes_at(here + steps * only)) / steps[..., [at]] for at, only in enumerate(np.eye(width))
        ]
        ratios = np.stack(responses, axis=-1)
        curvature, own = _mean(ratios), np.diagonal(ratios, axis1=-2, axis2=-1)
    else:
        own = (slopes - slopes_at(here + steps)) / steps
        curvature = _mean(own)[..., None] * np.eye(width)
    # Where groups share their children, the others' effects can hide a group's own.
    lacking = (np.sqrt(_mean(own**2)) / 4 - np.diagonal(curvature, axis1=-2, axis2=-1)).clip(0)
    sizes, axes = np.linalg.eigh((curvature + curvature.mT) / 2 + lacking[..., None] * np.eye(width))
    curvature = (axes * sizes.clip(0)[..., None, :]) @ axes.mT
    totals = np.trace(curvature, axis1=-2, axis2=-1)
    if width > _SHORT and totals.max() < _ALIKE * totals.min():
        curvature = curvature.mean(axis=0, keepdims=True)  # One matrix to factor, instead of one for each group.
    return Evidence(_mean(slopes + np.matvec(curvature, here)), curvature)


def is_dominant(scales: np.ndarray, curvature: np.ndarray) -> bool:
    """Both are matrices."""
    return bool(np.linalg.eigvalsh(np.nan_to_num(scales.mT @ curvature @ scales)).min() >= _DOMINANT)


def _mean(by_point: np.ndarray) -> np.ndarray:
    finite = np.isfinite(by_point)
    return np.where(finite, by_point, 0).sum(axis=0) / finite.sum(axis=0).clip(1)
