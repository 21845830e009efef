"""Looks along single variables for other modes, which chains that all began near one point would never see."""

import numpy as np

from hydedsl.inference.mcmc.target import Target

_FEW_CELLS, _MOST_ENTRIES, _KEPT = 10, 24, 4
_LADDER = 4 * 1.35 ** np.arange(32)
_HALVINGS = 20
# The other variables have not had their say at such a peak, so it may look worse than it is.
_SLACK = 25


def other_peaks(target: Target, points: np.ndarray) -> list[np.ndarray]:
    """The highest few, from a pilot run's points. A turn in the slope shows a peak, however narrow."""
    slopes, heights = target.density(points)
    best, floor = points[np.argmax(heights)], heights.max() - _SLACK
    small = [span for span in target.spans if span.stop <= target.smooth_size and span.stop - span.start <= _FEW_CELLS]
    peaks = []
    for entry in [entry for span in small for entry in range(span.start, span.stop)][:_MOST_ENTRIES]:
        width = np.sqrt(points[:, entry].std() / (slopes[:, entry].std() + 1e-300))
        for side in (1, -1):
            line = np.tile(best, (len(_LADDER), 1))
            line[:, entry] += side * width * _LADDER
            rising, heights = target.density(line)
            for rung in np.flatnonzero((side * rising[:-1, entry] > 0) & (side * rising[1:, entry] < 0)):
                # No peak between two rungs is higher than their slopes could reach.
                if heights[rung, 0] + abs(rising[rung, entry]) * width * _LADDER[rung] > floor:
                    peaks.append(_between(target, line[rung], line[rung + 1], entry, side))
    found = sorted(((target.height(peak), place) for place, peak in enumerate(peaks)), reverse=True)
    return [peaks[place] for height, place in found[:_KEPT] if height > floor]


def _between(target: Target, near: np.ndarray, far: np.ndarray, entry: int, side: int) -> np.ndarray:
    for _ in range(_HALVINGS):
        middle = (near + far) / 2
        near, far = (middle, far) if side * target.density(middle)[0][entry] > 0 else (near, middle)
    return near
