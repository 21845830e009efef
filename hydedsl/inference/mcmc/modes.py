"""Where chains go on from after a pilot run."""

import numpy as np

from hydedsl.inference.mcmc.chains import Chains
from hydedsl.inference.mcmc.target import Target


def good_draws(target: Target, pilot: Chains, count: int) -> np.ndarray:
    """The points of `count` of the pilot's chains, by chain and draw, leaving out those in modes of negligible mass.

    They are as far apart as can be, so that modes that matter keep a chain each, and disagree in the check of the run.
    """
    masses = np.array([_log_mass(target, points) for points in pilot.points])
    # The estimates are rough, and know nothing of how widely discrete cells range.
    margin = 10 + 3 * np.sqrt(target.smooth_size) + (target.size - target.smooth_size)
    good = pilot.points[masses >= masses.max() - margin]
    if len(good) <= count:
        return np.stack([np.roll(good[chain % len(good)], chain // len(good), axis=0) for chain in range(count)])
    centres = good.mean(axis=1) / (good.std(axis=1).mean(axis=0) + 1e-100)
    distances = ((centres[:, None] - centres) ** 2).sum(axis=2)
    chosen = [0]
    while len(chosen) < count:
        chosen.append(int(distances[chosen].min(axis=0).argmax()))
    return good[chosen]


def _log_mass(target: Target, points: np.ndarray) -> float:
    """Height times volume. A variable's width lies between its spread and that which its slopes' spread implies."""
    slopes, heights = target.density(points)
    with np.errstate(all="ignore"):
        widths = np.log(points[:, : target.smooth_size].std(axis=0) / slopes.std(axis=0)) / 2
    return float(np.fmax(heights.mean() + widths[np.isfinite(widths)].sum(), -np.inf))
