"""Between a chain's pairings, by series, step, entry, lag and entry, and a band of its precision or covariance.

Row `n` of a band holds column `n` of the matrix, from the diagonal down. It takes the pairings' own place.
"""

import numpy as np

from hydedsl.jit import Kernel, jitable


def _pack(bends: np.ndarray) -> None:
    """Into the band of the precision of which they are the bends."""
    series, steps, width, lags, _ = bends.shape
    band, rows = bends.reshape(series, steps, width, lags * width), np.empty((width, lags * width))
    for member in range(series):
        for step in range(steps):
            for entry in range(width):
                for depth in range(lags * width):
                    lag, second = divmod(entry + depth, width)
                    bend = bends[member, step + lag, second, lag, entry] if lag < min(lags, steps - step) else 0.0
                    rows[entry, depth] = -bend if lag else -bend - bends[member, step, entry, 0, second]
            for entry in range(width):
                for depth in range(lags * width):
                    band[member, step, entry, depth] = rows[entry, depth]


def _invert(pairings: np.ndarray, log_sds: np.ndarray) -> None:
    """From a Cholesky factor's band to the covariances, by Takahashi's recurrence. `log_sds` are summed by series."""
    series, steps, width, lags, _ = pairings.shape
    size, depth = steps * width, lags * width
    band, factor, rows = pairings.reshape(series, size, depth), np.empty(depth), np.zeros((width, lags, width))
    for member in range(series):
        for own in range(size - 1, -1, -1):
            reach = min(depth, size - own)
            for near in range(reach):
                factor[near] = band[member, own, near]
            log_sds[member] -= np.log(factor[0])
            for far in range(reach - 1, -1, -1):
                total = 1 / factor[0] if far == 0 else 0.0
                for near in range(1, reach):
                    total -= factor[near] * band[member, own + min(near, far), abs(near - far)]
                band[member, own, far] = total / factor[0]
        for step in range(steps - 1, -1, -1):
            for entry in range(width):
                for lag in range(lags):
                    for second in range(width):
                        own, other = step * width + entry, (step - lag) * width + second
                        rows[entry, lag, second] = band[member, min(own, other), abs(own - other)] if other >= 0 else 0
            for entry in range(width):
                for lag in range(lags):
                    for second in range(width):
                        pairings[member, step, entry, lag, second] = rows[entry, lag, second]


def _recover(covariances: np.ndarray, bends: np.ndarray) -> float:
    """Regresses each cell on those before it. Gives the sum of the log sds, and adds to `bends` if they are wanted."""
    series, steps, width, lags, _ = covariances.shape
    root, weights, log_sds = np.zeros((lags * width, lags * width)), np.zeros(lags * width), 0.0
    for member in range(series):
        for step in range(steps):
            first = max(0, step + 1 - lags)
            for own in range((step + 1 - first) * width):
                _extend(root, own, covariances[member, first:])
                if own < (step - first) * width:
                    continue
                log_sds += np.log(root[own, own])
                for one in range(own if len(bends) else -1, -1, -1):
                    total = 1.0 if one == own else 0.0
                    for later in range(one + 1, own + 1):
                        total -= weights[later] * root[later, one]
                    weights[one] = total / root[one, one]
                for one in range(own + 1 if len(bends) else 0):
                    for other in range(min(own + 1, (one // width + 1) * width)):
                        lag = one // width - other // width
                        bend = weights[one] * weights[other] / (1 if lag else 2)
                        bends[member, first + one // width, one % width, lag, other % width] -= bend
    return log_sds


@jitable
def _extend(root: np.ndarray, own: int, covariances: np.ndarray) -> None:
    """Adds a row to the Cholesky factor of the covariance of the first cells."""
    width = covariances.shape[1]
    for other in range(own + 1):
        whole = total = covariances[own // width, own % width, own // width - other // width, other % width]
        for earlier in range(other):
            total -= root[own, earlier] * root[other, earlier]
        root[own, other] = total / root[other, other] if other < own else np.sqrt(max(total, 1e-16 * whole))


pack, invert, recover = Kernel(_pack), Kernel(_invert), Kernel(_recover)
