"""A Gaussian chain as the regression of each cell on those before it, which is its *factor*.

Arrays are by series, step and entry, and then by an earlier cell: its lag times the width, plus its entry. A factor has
the weights there, and in the cell's own place the variance that is left. The first `given` steps are another stretch's.
"""

import numpy as np

from hydedsl.jit import Kernel, inlined, jitable


@inlined
def _add(rows: np.ndarray, at: int, weight: float, others: np.ndarray, start: int, count: int) -> None:
    """Places without a sign need no wrapping, so the loop takes several numbers at once."""
    for each in range(count):
        rows[np.uint64(at + each)] += weight * others[np.uint64(start + each)]


def _factorise(rows: np.ndarray, given: int, log_sds: np.ndarray) -> bool:
    """From bends, last cell first. The given steps get the bends that the others add. It fails if there is no peak."""
    series, steps, width, depth = rows.shape
    flat, own = rows.reshape(-1), np.zeros(depth)
    for member in range(series):
        for step in range(steps - 1, given - 1, -1):
            here, lags = (member * steps + step) * width * depth, min(depth // width - 1, step)
            reach = (lags + 1) * width
            for entry in range(width):
                for second in range(entry + 1):
                    flat[here + entry * depth + second] += flat[here + second * depth + entry]
            for entry in range(width - 1, -1, -1):
                row = here + entry * depth
                if not flat[row + entry] < 0:
                    return False
                variance = -1 / flat[row + entry]
                for cell in range(depth):
                    own[cell] = flat[row + cell] if cell < entry or width <= cell < reach else 0.0
                    flat[row + cell] = own[cell] * variance
                flat[row + entry] = variance
                log_sds[member] += np.log(variance) / 2
                for second in range(entry):
                    _add(flat, here + second * depth, flat[row + second], own, 0, reach)
                for lag in range(1, lags + 1):
                    for second in range(width):
                        at, weight = here + (second - lag * width) * depth, flat[row + lag * width + second]
                        _add(flat, at, weight / 2, own, lag * width, width)
                        _add(flat, at + width, weight, own, (lag + 1) * width, (lags - lag) * width)
    return True


def _pull_back(factors: np.ndarray, chosen: np.ndarray, values: np.ndarray) -> None:
    """Slopes become the steps that cells would take if those before stood still. Each series has a `chosen` factor."""
    (_, steps, width, depth), given = factors.shape, values.shape[1] - factors.shape[1]
    for member in range(len(values)):
        for step in range(steps - 1, -1, -1):
            for entry in range(width - 1, -1, -1):
                slope = values[member, given + step, entry]
                for lag in range(min(depth // width, given + step + 1)):
                    for second in range(width if lag else entry):
                        weight = factors[chosen[member], step, entry, lag * width + second]
                        values[member, given + step - lag, second] += weight * slope
                values[member, given + step, entry] = slope * factors[chosen[member], step, entry, entry]


def _push_on(factors: np.ndarray, chosen: np.ndarray, values: np.ndarray) -> None:
    """Adds to each cell what those before it predict."""
    (_, steps, width, depth), given = factors.shape, values.shape[1] - factors.shape[1]
    for member in range(len(values)):
        for step in range(steps):
            for entry in range(width):
                total = values[member, given + step, entry]
                for lag in range(min(depth // width, given + step + 1)):
                    for second in range(width if lag else entry):
                        weight = factors[chosen[member], step, entry, lag * width + second]
                        total += weight * values[member, given + step - lag, second]
                values[member, given + step, entry] = total


def _covary(rows: np.ndarray, given: int) -> None:
    """From a factor to the covariances, which the given steps have already."""
    series, steps, width, depth = rows.shape
    flat, weights, found = rows.reshape(-1), np.zeros(depth), np.zeros(depth)
    for member in range(series):
        for step in range(given, steps):
            here, lags = (member * steps + step) * width * depth, min(depth // width - 1, step)
            for entry in range(width):
                row = here + entry * depth
                for cell in range(depth):
                    weights[cell], found[cell] = flat[row + cell], 0.0
                variance, weights[entry] = weights[entry], 0.0
                for lag in range(lags + 1):
                    for second in range(width if lag else entry):
                        at, cell, total = here + (second - lag * width) * depth, lag * width + second, 0.0
                        _add(found, lag * width, weights[cell], flat, at, (lags + 1 - lag) * width)
                        for far in range(width, (lags + 1 - lag) * width):
                            total += flat[np.uint64(at + far)] * weights[np.uint64(lag * width + far)]
                        found[cell] += total
                for cell in range(depth):
                    variance += weights[cell] * found[cell]
                    flat[row + cell] = found[cell]
                flat[row + entry] = variance
                for second in range(entry):
                    flat[here + second * depth + entry] = found[second]


def _regress(covariances: np.ndarray, factors: np.ndarray) -> None:
    """The other way, into factors that are 0 and lack the given steps."""
    (series, steps, width, depth), given = covariances.shape, covariances.shape[1] - factors.shape[1]
    root, weights = np.zeros((depth, depth)), np.zeros(depth)
    for member in range(series):
        for step in range(given, steps):
            lags = min(depth // width - 1, step)
            for own in range((lags + 1) * width):
                _extend(root, own, covariances[member, step - lags :])
                entry = own - lags * width
                if entry < 0:
                    continue
                factors[member, step - given, entry, entry] = root[own, own] ** 2
                for one in range(own - 1, -1, -1):
                    total = root[own, one]
                    for later in range(one + 1, own):
                        total -= weights[later] * root[later, one]
                    weights[one] = total / root[one, one]
                    factors[member, step - given, entry, (lags - one // width) * width + one % width] = weights[one]


@jitable
def _extend(root: np.ndarray, own: int, covariances: np.ndarray) -> None:
    """Adds a row to the Cholesky factor of the covariance of the first cells."""
    width = covariances.shape[1]
    for other in range(own + 1):
        whole = total = covariances[own // width, own % width, (own // width - other // width) * width + other % width]
        for earlier in range(other):
            total -= root[own, earlier] * root[other, earlier]
        root[own, other] = total / root[other, other] if other < own else np.sqrt(max(total, 1e-16 * whole))


factorise, covary, regress = Kernel(_factorise), Kernel(_covary), Kernel(_regress)
pull_back, push_on = Kernel(_pull_back), Kernel(_push_on)
