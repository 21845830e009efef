"""The functions of a latent cell whose expectations blocks pass on, and what they are under a Gaussian."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

IMPOSSIBLE = -1e9
"""It stands for the logarithm of 0, which a chance of 0 could not multiply."""
LOG_2_PI = float(np.log(2 * np.pi))


class NotBlocks(Exception):
    """The message says which part of a model has no closed form."""


class Stat(NamedTuple):
    """With its `order` c, a `power` is x^c of a positive x, an `exp` is exp(c x), and a `bump` is exp(-c x^2)."""

    kind: str
    order: float = 1.0

    def of(self, values: np.ndarray) -> np.ndarray:
        """Of known values; and 0 where they are not known, or do not suit it."""
        found = self.as_it_is(values)
        return found if np.isfinite(found).all() else np.nan_to_num(found, posinf=0, neginf=IMPOSSIBLE)

    def as_it_is(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.asarray(_FUNCTIONS[self.kind](values, self.order), float)


VALUE, LOG, LOG_REST, RAMP = Stat("value"), Stat("log"), Stat("log of the rest"), Stat("ramp")
STATES, PAIRS = Stat("states"), Stat("pairs")
"""Of a discrete node: 1 for its state, along a new first axis; and for its last step's and its own, along two."""

_FUNCTIONS = {
    "value": lambda x, c: x,
    "power": lambda x, c: x**c,
    "log": lambda x, c: np.log(x),
    "log of the rest": lambda x, c: np.log1p(-x),
    "exp": lambda x, c: np.exp(c * x),
    "bump": lambda x, c: np.exp(-c * x**2),
    "ramp": lambda x, c: np.maximum(x, 0),
}


class Expected(NamedTuple):
    """With its slopes by the Gaussian's mean and by its variance."""

    value: np.ndarray
    by_mean: np.ndarray
    by_variance: np.ndarray


def expected(stats: Sequence[Stat], mean: np.ndarray, variance: np.ndarray) -> Expected:
    """Of one statistic or the product of two, where that is not a polynomial."""
    kinds, order = {stat.kind for stat in stats} - {"value"}, sum(stat.order for stat in stats if stat != VALUE)
    if kinds == {"bump"}:
        return _bump(order, VALUE in stats, mean, variance)
    if kinds == {"ramp"}:
        return _ramp(len(stats) == 2, mean, variance)
    assert kinds == {"exp"}
    value = exponential(order, mean, variance)
    return Expected(value, order * value, order**2 / 2 * value)


def exponential(order: float, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    exponents = np.asarray(np.broadcast_to(variance, mean.shape) * (order / 2))
    exponents += mean
    exponents *= order
    return np.exp(exponents, out=exponents)


def _bump(order: float, times_value: bool, mean: np.ndarray, variance: np.ndarray) -> Expected:
    width = 1 + 2 * order * variance
    centre = mean / width  # Of the Gaussian times the bump.
    value = np.exp(-order * mean * centre) / np.sqrt(width)
    by_mean, by_variance = -2 * order * centre * value, order * (2 * order * centre**2 - 1 / width) * value
    if not times_value:
        return Expected(value, by_mean, by_variance)
    return Expected(centre * value, value / width + centre * by_mean, centre * by_variance + by_mean / width)


def _ramp(is_squared: bool, mean: np.ndarray, variance: np.ndarray) -> Expected:
    sd = np.sqrt(variance)
    above, height = ndtr(mean / sd), np.exp(-(mean**2 / variance + LOG_2_PI) / 2)
    value = mean * above + sd * height
    if is_squared:
        return Expected(mean * value + variance * above, 2 * value, above)
    return Expected(value, above, height / (2 * sd))
