"""The moments and quantiles of mixtures of Normals, among which a part without spread is a point mass."""

import numpy as np

from hydedsl.network.arrays import NUMPY
from hydedsl.results.answer import QUANTILES

_ENTRIES_AT_ONCE = 2**18
_NEWTON_ROUNDS, _ROUNDS = 12, 72


def summary(weights: np.ndarray, means: np.ndarray, sds: np.ndarray, tolerance: float = 1e-13) -> np.ndarray:
    """The mean, sd and quantiles of the mixture in each row. `tolerance` is in probability."""
    weights, means, sds = np.broadcast_arrays(weights, means, sds)
    table, size = np.empty((len(means), 2 + len(QUANTILES))), max(1, _ENTRIES_AT_ONCE // means.shape[1])
    for rows in (slice(start, start + size) for start in range(0, len(means), size)):
        with np.errstate(all="ignore"):
            counts = weights[rows] > 0
            shares = weights[rows] / weights[rows].sum(axis=1, keepdims=True)
            table[rows] = _summary(shares, np.where(counts, means[rows], 0), np.where(counts, sds[rows], 0), tolerance)
    return table


def typical(weights: np.ndarray, means: np.ndarray) -> np.ndarray:
    """The mean of each row's heaviest part. Sums about it are exactly 0 for what is constant."""
    return means[np.arange(len(means)), weights.argmax(axis=1)]


def moments(weights: np.ndarray, means: np.ndarray, sds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centre = typical(weights, means)
    mean = centre + (weights * (means - centre[:, None])).sum(axis=1)
    return mean, np.sqrt((weights * (sds**2 + (means - mean[:, None]) ** 2)).sum(axis=1))


def _summary(weights: np.ndarray, means: np.ndarray, sds: np.ndarray, tolerance: float) -> np.ndarray:
    mean, sd = moments(weights, means, sds)
    if not sds.any():
        order = means.argsort(axis=1)
        below = np.take_along_axis(weights, order, axis=1).cumsum(axis=1)
        places = np.stack([(below[:, :-1] < share).sum(axis=1) for share in QUANTILES], axis=1)
        quantiles = np.take_along_axis(means, np.take_along_axis(order, places, axis=1), axis=1).T
    else:
        guesses = mean + sd * NUMPY.ndtri(QUANTILES)[:, None]
        quantiles = np.array(
            [_quantile(weights, means, sds, *pair, tolerance) for pair in zip(QUANTILES, guesses, strict=True)]
        )
    return np.column_stack([mean, sd, *np.where(np.isnan(mean), np.nan, quantiles)])


def _quantile(
    weights: np.ndarray, means: np.ndarray, sds: np.ndarray, share: float, guess: np.ndarray, tolerance: float
) -> np.ndarray:
    """By Newton's method, and by halving where that strays or stalls."""
    # The mixture's quantile lies between the least and the greatest of its parts'.
    own, counts = means + sds * NUMPY.ndtri(share), weights > 0
    low, high = own.min(axis=1, where=counts, initial=np.inf), own.max(axis=1, where=counts, initial=-np.inf)
    found, rows = np.clip(guess, low, high), np.flatnonzero(low < high)
    for turn in range(_ROUNDS):
        if not len(rows):
            return found
        x, some = found[rows], rows if len(rows) < len(found) else slice(None)
        z = (x[:, None] - means[some]) / sds[some]
        z[np.isnan(z)] = np.inf
        short = share - np.einsum("ij,ij->i", weights[some], NUMPY.ndtr(z))
        slope = np.nansum(weights[some] * np.exp(-z * z / 2) / sds[some], axis=1) / np.sqrt(2 * np.pi)
        low[rows], high[rows] = np.where(short > 0, x, low[rows]), np.where(short > 0, high[rows], x)
        step, is_done = x + short / slope, abs(short) < tolerance
        is_sound = (low[rows] <= step) & (step <= high[rows]) & (turn < _NEWTON_ROUNDS)
        found[rows] = np.where(is_sound, step, np.where(is_done, x, (low[rows] + high[rows]) / 2))
        rows = rows[~is_done]
    found[rows] = high[rows]
    return found
