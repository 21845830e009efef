"""Starts a hidden label at a real row, for all the regressions that read it, with the rows far apart: k-means++."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from hydedsl.learning.learner import Estimate, Learner
from hydedsl.learning.regression import RegressionLearner
from hydedsl.network.learnable import SCALE

_MOST_ROWS, _CANDIDATES = 2000, 12
_LEAST_SPREAD = 0.05


def seeded(
    starts: Mapping[Learner, Estimate], are_hidden: Mapping[Learner, Sequence[bool]], rng: np.random.Generator
) -> dict[Learner, Estimate]:
    """With new starts for the regressions of numbers whose one hidden cause has labels."""
    readers, found = defaultdict(list), dict(starts)
    for learner, flags in are_hidden.items():
        if not isinstance(learner, RegressionLearner) or sum(flags) != 1:
            continue
        if (cause := learner.lesson.causes[at := flags.index(True)]).labels and np.isfinite(learner.standard).any():
            readers[cause.value, len(cause.labels), len(learner.standard)].append((learner, at))
    for (_, count, _), pairs in readers.items():
        seen = np.flatnonzero(np.any([np.isfinite(learner.standard) for learner, _ in pairs], axis=0))
        some = rng.choice(seen, min(len(seen), _MOST_ROWS), replace=False)
        rows = np.column_stack([learner.standard[some] for learner, _ in pairs])
        centres, spreads = _far_apart(rows, count, rng)
        for (learner, at), levels, spread in zip(pairs, centres.T, spreads, strict=True):
            numbers = starts[learner].numbers.copy()
            numbers[0, 0], numbers[0, learner.columns.spans[at]] = levels[0], levels[1:] - levels[0]
            if SCALE in learner.extras:
                numbers[1 + learner.extras.index(SCALE), 0] = np.log(spread)
            found[learner] = replace(starts[learner], numbers=numbers)
    return found


def _far_apart(rows: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Centres, each the best of a few rows drawn by their squared distance; and each column's spread about them."""
    is_seen, rows = np.isfinite(rows), np.nan_to_num(rows)
    centres = [rows[rng.integers(len(rows))]]
    squares = is_seen * (rows - centres[0]) ** 2
    while len(centres) < count:
        distances = squares.sum(axis=1) + _LEAST_SPREAD**4
        candidates = rows[rng.choice(len(rows), _CANDIDATES, p=distances / distances.sum())]
        own = is_seen * (rows - candidates[:, None]) ** 2
        own = np.where((own.sum(axis=2) < distances)[..., None], own, squares)
        centres.append(candidates[best := own.sum(axis=(1, 2)).argmin()])
        squares = own[best]
    spreads = np.sqrt(squares.sum(axis=0) / np.maximum(is_seen.sum(axis=0), 1))
    # Two labels that start alike would stay so.
    return np.array(centres) + rng.normal(0, 0.01, (count, rows.shape[1])), np.maximum(spreads, _LEAST_SPREAD)
