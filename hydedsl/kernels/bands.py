"""Between a chain's pairings, by series, step, entry, lag and entry, and a band of its precision or covariance.

Row `n` of a band holds column `n` of the matrix, from the diagonal down.
"""

import numpy as np

from hydedsl.jit import Kernel, jitable


@jitable
def _exchange(pairings: np.ndarray, band: np.ndarray, into_band: bool) -> None:
    """Takes each pairing from its entry of the band; or, `into_band`, adds the precision of which it is the bend."""
    series, steps, width, lags, _ = pairings.shape
    for member in range(series):
        for step in range(steps):
            for entry in range(width):
                own = (member * steps + step) * width + entry
                for lag in range(min(lags, step + 1)):
                    for second in range(width):
                        other = own - lag * width - entry + second
                        row, depth = min(own, other), abs(own - other)
                        if into_band:
                            band[row, depth] -= (1 if depth else 2) * pairings[member, step, entry, lag, second]
                        else:
                            pairings[member, step, entry, lag, second] = band[row, depth]


def _pack(bends: np.ndarray, band: np.ndarray) -> None:
    _exchange(bends, band, True)


def _invert(factor: np.ndarray, covariances: np.ndarray) -> None:
    """Takahashi's recurrence gives the inverse within the band from its Cholesky factor, last row first."""
    size, depth = factor.shape
    inverse = np.zeros((size, depth))
    for own in range(size - 1, -1, -1):
        reach = min(depth, size - own)
        for far in range(reach - 1, -1, -1):
            total = 1 / factor[own, 0] if far == 0 else 0.0
            for near in range(1, reach):
                total -= factor[own, near] * inverse[own + min(near, far), abs(near - far)]
            inverse[own, far] = total / factor[own, 0]
    _exchange(covariances, inverse, False)


pack, invert = Kernel(_pack), Kernel(_invert)
