"""Where along one number the best choice changes, from each choice's utility in each draw."""

from itertools import pairwise

import numpy as np
from scipy.special import ndtr, ndtri

_SEGMENTS = 128
_DRAWS_BEYOND = 15  # The outermost knots.
_PENALTY = 2  # For each knot, in units of the noise's variance.
_GRID = 8  # Points in a segment.
_LEAST_SCORE, _SCORE_TO_MOVE = 2.0, 3.5  # Standard errors.


def by_normal_scores(ordered: np.ndarray, count: int, beyond: float = 0.5) -> np.ndarray:
    """Quantiles that lie closer together, by rank, in the tails."""
    reach = ndtri(min(0.25, beyond / len(ordered)))
    return ordered[(ndtr(np.linspace(reach, -reach, count)) * len(ordered)).astype(np.intp)]


def thresholds(numbers: np.ndarray, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cuts, and the choice up to and with each and then above the last. `gains` has a row for each choice."""
    order = numbers.argsort()
    numbers, gains = numbers[order], gains.take(order, axis=1)
    marks = by_normal_scores(numbers, _SEGMENTS + 1, _DRAWS_BEYOND)
    if marks[0] == marks[-1]:
        marks[[0, -1]] = numbers[[0, -1]]  # Nearly all are one value, and the rest may call for another choice.
    if marks[0] == marks[-1]:
        return np.zeros(0), best_of(gains.mean(axis=1))[None]
    cuts, codes = _pruned(numbers, gains, *_crossings(*_curves(numbers, gains, marks)))
    for place in range(len(cuts)):
        low, high = _edges(numbers, cuts)[[place, place + 2]]
        difference = gains[codes[place], low:high] - gains[codes[place + 1], low:high]
        cuts[place] = _moved(cuts[place], numbers[low:high], difference)
    return np.array(cuts) if (numbers % 1).any() else np.floor(cuts), np.array(codes)


def best_of(values: np.ndarray) -> np.ndarray:
    """Along the first axis. Of choices that differ only by rounding, the first; the values are at most about 1."""
    return np.asarray((values >= values.max(axis=0) - 1e-13).argmax(axis=0))


def score(differences: np.ndarray) -> float:
    """Their sum in standard errors, were its expectation 0."""
    return float(differences.sum() / (np.sqrt(differences @ differences) or 1))


def _curves(numbers: np.ndarray, gains: np.ndarray, marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Knots, and by choice the heights there of a broken line with as many bends as the draws can support."""
    knots = np.unique(marks)
    starts = np.append(0, np.searchsorted(numbers, knots[1:-1]))
    right = np.interp(numbers, knots, np.arange(len(knots))) - np.arange(len(starts)).repeat(
        np.diff(starts, append=len(numbers))
    )

    def sums(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, starts, axis=-1)

    upper, across = sums(gains * right), np.diag(sums(right * (1 - right)), 1)
    moments = (np.pad(sums(gains) - upper, ((0, 0), (0, 1))) + np.pad(upper, ((0, 0), (1, 0)))).T
    gram = np.diag(np.append(sums((1 - right) ** 2), 0) + np.append(0, sums(right**2))) + across + across.T
    total, fits = np.vdot(gains, gains), []
    for stride in (2**power for power in reversed(range(_SEGMENTS.bit_length()))):
        bends = np.unique(marks[::stride])
        hats = np.array([np.interp(knots, bends, unit) for unit in np.eye(len(bends))])
        heights = hats.T @ np.linalg.solve(hats @ gram @ hats.T, hats @ moments)
        misfit = max(total - np.vdot(heights, moments), 1e-12 * total, 1e-300)
        fits.append((len(numbers) * np.log(misfit) + _PENALTY * len(bends), heights.T))
    return knots, min(fits, key=lambda fit: fit[0])[1]


def _crossings(knots: np.ndarray, heights: np.ndarray) -> tuple[list[float], list[int]]:
    points = np.interp(np.arange(0, len(knots) - 1 + 0.5 / _GRID, 1 / _GRID), np.arange(len(knots)), knots)
    values = np.array([np.interp(points, knots, row) for row in heights])
    codes = best_of(values)
    [places] = np.nonzero(np.diff(codes))
    lead, lag = (values[codes[places], at] - values[codes[places + 1], at] for at in (places, places + 1))
    share = (lead / np.maximum(lead - lag, 1e-300)).clip(0, 0.999)
    return (points[places] + share * np.diff(points)[places]).tolist(), [*codes[places], codes[-1]]


def _edges(numbers: np.ndarray, cuts: list[float]) -> np.ndarray:
    return np.array([0, *np.searchsorted(numbers, cuts, side="right"), len(numbers)])


def _pruned(numbers: np.ndarray, gains: np.ndarray, cuts: list[float], codes: list[int]) -> tuple[list, list]:
    """Without the stretches, at an end or amid another choice, whose advantage may well be noise."""
    while cuts:
        around, scores = [codes[1], *codes, codes[-2]], []
        for place, (low, high) in enumerate(pairwise(_edges(numbers, cuts))):
            difference = gains[codes[place], low:high] - gains[around[place], low:high]
            scores.append(score(difference) if around[place] == around[place + 2] else np.inf)
        if scores[weakest := int(np.argmin(scores))] >= _LEAST_SCORE:
            break
        is_inner = 0 < weakest < len(cuts)
        del cuts[max(weakest - 1, 0) : weakest + 1], codes[weakest : weakest + 1 + is_inner]
    return cuts, codes


def _moved(cut: float, numbers: np.ndarray, differences: np.ndarray) -> float:
    """To where the draws themselves put it, if they clearly disagree with the curves, as they do at a jump."""
    if not len(gaps := np.flatnonzero(np.diff(numbers)) + 1):
        return cut
    best, now = gaps[differences.cumsum()[gaps - 1].argmax()], np.searchsorted(numbers, cut, side="right")
    between = differences[now:best] if best > now else -differences[best:now]
    is_clear = score(between) > _SCORE_TO_MOVE or (len(between) and _is_noiseless(differences, best))
    return float(numbers[best - 1 : best + 1].mean()) if is_clear else cut


def _is_noiseless(differences: np.ndarray, place: int) -> bool:
    return bool((differences[:place] >= 0).all() and (differences[place:] <= 0).all())
