"""How the ancestral sampler picks the values of random cells."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np
from numpy.random import Generator

from hydedsl.errors import InferenceError
from hydedsl.evaluate.faults import invalid_cells, parameter_faults
from hydedsl.evaluate.laws import Branch, Distribution
from hydedsl.evaluate.pieces import Site
from hydedsl.network.distributions import Shape
from hydedsl.network.frame import Frame

_FEW_LABELS = 64  # NumPy is slow along so short an axis.
_LARGEST_COUNT = 9e18  # NumPy refuses to draw a count that might come any closer to 2**63.
_REACH: dict[str, Callable[..., np.ndarray]] = {
    "Poisson": lambda mu: mu,
    "NegativeBinomial": lambda mu, alpha: mu * (1 + 10 / np.sqrt(alpha)),
    "Geometric": lambda p: 10 / p,
}


def _usable(site: Site, distribution: Distribution) -> np.ndarray:
    usable = ~invalid_cells(site, distribution)
    if reach := _REACH.get(distribution.family.name):
        with np.errstate(all="ignore"):
            usable &= reach(**distribution.parameters) < _LARGEST_COUNT
    return usable


@dataclass
class AtRandom:
    """Draws. Invalid parameters are a mistake, unless they only over- or underflowed: then the draw is NaN.

    `lost` counts those draws by node. Cells that depend on a missing input are NaN too, but are not counted.
    """

    frame: Frame
    rng: Generator
    undefined: bool = False  # Whether some cells are known to lack an input.
    lost: Counter[str] = field(default_factory=Counter)

    def __call__(self, site: Site, distribution: Distribution, taken: np.ndarray) -> np.ndarray:
        node, family = site.piece.node, distribution.family
        if not family.proper and taken.any():
            cell = self.frame.cell_name(node, site.cell_at(taken)[1])
            message = f"{cell} cannot be drawn, because {family.name} is not a proper distribution"
            raise InferenceError(message, site.piece.law.span, "give it a proper prior, or data that determines it")
        usable = _usable(site, distribution) & taken
        if not np.array_equal(usable, taken):
            for fault in parameter_faults(site, Branch(distribution, taken), self._is_excused):
                message = f"{self.frame.cell_name(node, fault.cell)} cannot be drawn: {fault.words}"
                raise InferenceError(message, site.piece.law.span, "give its parents priors that keep it valid")
            if lost := np.count_nonzero(taken & ~usable & (usable.any(axis=0) | (not self.undefined))):
                self.lost[node.name] += int(lost)
        return _picked(site, distribution, usable, self.rng, at_random=True)

    def _is_excused(self, judged: np.ndarray) -> np.ndarray:
        out_of_range = np.isinf(judged) | (judged == 0) if judged.shape[0] > 1 else np.isinf(judged)
        return out_of_range | (np.isnan(judged) & (self.undefined or bool(self.lost)))


@dataclass
class ForStart:
    """Typical values, or draws where they can be made: of all cells `at_random`, of discrete ones if `scattered`.

    Invalid parameters give NaN.
    """

    rng: Generator
    at_random: bool = False
    scattered: bool = False

    def __call__(self, site: Site, distribution: Distribution, taken: np.ndarray) -> np.ndarray:
        family = distribution.family
        at_random = (self.at_random and family.proper) or (self.scattered and family.discrete)
        return _picked(site, distribution, _usable(site, distribution) & taken, self.rng, at_random)


@dataclass
class Nearby:
    """Ordinary values with no special pattern: a number a little above the typical one, and anything else drawn."""

    rng: Generator

    def __call__(self, site: Site, distribution: Distribution, taken: np.ndarray) -> np.ndarray:
        family, usable = distribution.family, _usable(site, distribution) & taken
        if family.discrete or family.rank == 2:
            return _picked(site, distribution, usable, self.rng, at_random=True)
        values = _picked(site, distribution, usable, self.rng, at_random=False)
        values = values + self.rng.uniform(0.05, 0.2, values.shape) * np.where(values, abs(values), 1)
        return values / values.sum(-1, keepdims=True) if family.shape is Shape.SIMPLEX else values


def _picked(site: Site, distribution: Distribution, mask: np.ndarray, rng: Generator, at_random: bool) -> np.ndarray:
    from hydedsl.evaluate.draws import draw, select, typical  # It imports PyMC.

    pick, values = draw if at_random else typical, np.full((*site.shape, *site.cells.event), np.nan)
    if count := int(np.count_nonzero(mask)):
        values[mask] = pick(select(distribution, site.shape, mask), (count,), site.cells.event, rng)
    return values


def category_at(chances: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The code of the label in which each of some uniform `shares` falls. The labels lie along a last axis."""
    if chances.shape[-1] > _FEW_LABELS:
        below = chances.cumsum(axis=-1)
        return (below[..., :-1] < shares[..., None] * below[..., -1:]).sum(axis=-1, dtype=np.float64)
    *belows, total = accumulate(chances[..., place] for place in range(chances.shape[-1]))
    marks, codes = shares * total, np.zeros_like(shares)
    for below in belows:
        codes += below < marks
    return codes


def drawn_by_logs(heights: np.ndarray, rng: Generator) -> np.ndarray:
    """A place along the first axis, by these log weights."""
    heights = np.fmax(heights, -np.inf)
    return picked(np.exp(heights - heights.max(axis=0)), rng.random(heights.shape[1:]))


def picked(weights: np.ndarray, luck: np.ndarray) -> np.ndarray:
    """A place along the first axis for each uniform number."""
    running = np.cumsum(weights, axis=0)
    return (running[:-1] <= luck * running[-1]).sum(axis=0)
