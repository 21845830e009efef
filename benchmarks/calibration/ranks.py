"""The rank of the truth among draws, and whether many such ranks are uniform."""

from typing import NamedTuple

import numpy as np
from scipy import stats

# The ranks run from 0 to KEPT, so that each bin holds equally many of them.
KEPT, BINS = 99, 10


class Uniformity(NamedTuple):
    """The two p-values see different faults: a wrong width or an odd bin, and a shift."""

    counts: np.ndarray
    chi_squared: float
    shift: float


def thinned(by_chain: np.ndarray) -> np.ndarray:
    """`KEPT` draws, as far apart as the chains allow."""
    draws = by_chain.reshape(-1, *by_chain.shape[2:])
    return draws[np.linspace(0, len(draws) - 1, KEPT).astype(int)]


def rank(truth: float, draws: np.ndarray, rng: np.random.Generator) -> int:
    """The truth takes a random place among the draws that equal it."""
    return int((draws < truth).sum() + rng.integers((draws == truth).sum() + 1))


def uniformity(ranks: np.ndarray) -> Uniformity:
    counts = np.bincount(ranks * BINS // (KEPT + 1), minlength=BINS)
    mean, variance = stats.randint.stats(0, KEPT + 1)
    distance = abs(ranks.mean() - mean) / np.sqrt(variance / len(ranks))
    return Uniformity(counts, float(stats.chisquare(counts).pvalue), float(2 * stats.norm.sf(distance)))
