"""Where chains go on from after a pilot run."""

from dataclasses import replace

import numpy as np

from hydedsl.inference.mcmc.chains import Chains
from hydedsl.inference.mcmc.target import Target

_POINTS = 31


def good_chains(target: Target, pilot: Chains, count: int) -> Chains:
    """`count` of the pilot's chains, leaving out those in modes of negligible mass. If too few are left, some repeat.

    They are as far apart as can be, so that modes that matter keep a chain each, and disagree in the check of the run.
    """
    thinned = pilot.points[:, :: 1 + pilot.points.shape[1] // _POINTS]
    masses = np.array([_log_mass(target, points) for points in thinned])
    # The estimates are rough, and know nothing of how widely discrete cells range.
    margin = 10 + 3 * np.sqrt(target.smooth_size) + (target.size - target.smooth_size)
    good = np.flatnonzero(masses >= masses.max() - margin)
    chosen = good[_far_apart(thinned[good], count)] if len(good) > count else np.resize(good, count)
    points = [np.roll(pilot.points[chain], place // len(good), axis=0) for place, chain in enumerate(chosen)]
    return replace(pilot, points=np.stack(points), stats={name: stat[chosen] for name, stat in pilot.stats.items()})


def _far_apart(points: np.ndarray, count: int) -> list[int]:
    centres = points.mean(axis=1) / (points.std(axis=1).mean(axis=0) + 1e-100)
    distances = ((centres[:, None] - centres) ** 2).sum(axis=2)
    chosen = [0]
    while len(chosen) < count:
        chosen.append(int(distances[chosen].min(axis=0).argmax()))
    return chosen


def _log_mass(target: Target, points: np.ndarray) -> float:
    """Height times volume. A variable's width lies between its spread and that which its slopes' spread implies."""
    slopes, heights = target.density(points)
    if target.smooth_size and len(np.unique(heights)) < len(heights) / 3:
        return -np.inf  # It is stuck, as in a funnel's neck, where the height says nothing.
    with np.errstate(all="ignore"):
        widths = np.log(points[:, : target.smooth_size].std(axis=0) / slopes.std(axis=0)) / 2
    return float(np.fmax(heights.mean() + widths[np.isfinite(widths)].sum(), -np.inf))
