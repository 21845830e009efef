"""Common random numbers: a cell meets the same luck whatever was chosen before it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from hydedsl.evaluate.cells import Shape
from hydedsl.evaluate.choosers import AtRandom, category_at
from hydedsl.evaluate.faults import invalid_cells
from hydedsl.evaluate.laws import Distribution
from hydedsl.evaluate.pieces import Site
from hydedsl.network.frame import Frame

_LARGEST_INVERTED = 1e6  # The mean of a count.


@dataclass
class Luck:
    """A chooser for one site. Common families give the same quantile each time, and the others use the same stream."""

    frame: Frame
    shape: Shape
    seed: Sequence[int]

    @cached_property
    def shares(self) -> np.ndarray:
        # The draws lie next to each other, as they do in the nodes' arrays.
        return np.random.default_rng(self.seed).uniform(2.0**-54, 1, self.shape[::-1]).T

    @cached_property
    def scores(self) -> np.ndarray:
        return special.ndtri(self.shares)

    def __call__(self, site: Site, distribution: Distribution, taken: np.ndarray) -> np.ndarray:
        if not taken.any():
            return np.array(np.nan)
        family, invalid = distribution.family, invalid_cells(site, distribution)
        is_plain = not (distribution.is_truncated or distribution.censoring or distribution.ordered)
        if is_plain and family.name in _QUANTILES and not (invalid & taken).any():
            values = _QUANTILES[family.name](self, **family.standard_form(distribution.parameters))
            if values is not None:
                return values
        # Cells that take another branch are drawn too, or the stream would shift with the choices.
        return AtRandom(self.frame, np.random.default_rng(self.seed))(site, distribution, taken | ~invalid)


def _count(
    luck: Luck, mean: np.ndarray, variance: np.ndarray, cdf: Callable[..., np.ndarray], *parameters: np.ndarray
) -> np.ndarray | None:
    """The least count whose `cdf` reaches the share, found by steps from the Normal approximation."""
    if (mean > _LARGEST_INVERTED).any():
        return None
    shares, *given = (np.broadcast_to(array, luck.shape).ravel() for array in (luck.shares, *parameters))
    counts = np.round(mean + np.sqrt(variance) * luck.scores).clip(0).ravel()

    def is_short(places: np.ndarray, step: int) -> np.ndarray:
        return cdf(counts[places] + step, *(array[places] for array in given)) < shares[places]

    valid = np.flatnonzero(np.isfinite(counts) & np.broadcast_to((mean >= 0) & (variance >= 0), luck.shape).ravel())
    rising, falling = valid[short := is_short(valid, 0)], valid[~short]
    while len(rising):
        counts[rising] += 1
        rising = rising[is_short(rising, 0)]
    while len(falling := falling[(counts[falling] > 0) & ~is_short(falling, -1)]):
        counts[falling] -= 1
    return counts.reshape(luck.shape)


def _binomial_cdf(count: np.ndarray, n: np.ndarray, p: np.ndarray) -> np.ndarray:
    return np.where(count >= n, 1.0, special.betainc(n - count, count + 1, 1 - p))


_QUANTILES: Mapping[str, Callable[..., np.ndarray | None]] = {
    "Normal": lambda luck, mu, sigma: mu + sigma * luck.scores,
    "LogNormal": lambda luck, mu, sigma: np.exp(mu + sigma * luck.scores),
    "Uniform": lambda luck, lower, upper: lower + (upper - lower) * luck.shares,
    "Exponential": lambda luck, lam: -np.log1p(-luck.shares) / lam,
    "Bernoulli": lambda luck, p: (luck.shares > 1 - p).astype(float),
    "Categorical": lambda luck, p: category_at(p, luck.shares),
    "Poisson": lambda luck, mu: _count(luck, mu, mu, special.pdtr, mu),
    "Binomial": lambda luck, n, p: _count(luck, n * p, n * p * (1 - p), _binomial_cdf, n, p),
}
