"""Where chains go on from after a pilot run."""

import numpy as np

from hydedsl.inference.chains import Chains
from hydedsl.inference.target import Target


def good_draws(target: Target, pilot: Chains) -> np.ndarray:
    """The pilot's points by chain and draw. A chain in a mode of negligible mass takes those of another instead.

    Modes that matter keep their chains, which then disagree in the check of the run.
    """
    masses = np.array([_log_mass(target, points) for points in pilot.points])
    # The estimates are rough, and know nothing of how widely discrete cells range.
    margin = 10 + 3 * np.sqrt(target.smooth_size) + (target.size - target.smooth_size)
    good = np.flatnonzero(masses >= masses.max() - margin)
    return np.stack(
        [
            pilot.points[chain] if chain in good else np.roll(pilot.points[good[chain % len(good)]], 1 + chain, axis=0)
            for chain in range(len(masses))
        ]
    )


def _log_mass(target: Target, points: np.ndarray) -> float:
    """Height times volume. A variable's width lies between its spread and that which its slopes' spread implies."""
    slopes, heights = target.density(points)
    with np.errstate(all="ignore"):
        widths = np.log(points[:, : target.smooth_size].std(axis=0) / slopes.std(axis=0)) / 2
    return float(np.fmax(heights.mean() + widths[np.isfinite(widths)].sum(), -np.inf))
