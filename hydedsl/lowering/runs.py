"""Adds each run's density to all the states that it spans.

It takes no differences, which would lose digits and fail on a chance of 0.
"""

from collections.abc import Iterator
from functools import reduce
from operator import add

import numpy as np
import pytensor.tensor as pt

from hydedsl.evaluate.cells import take, with_shape
from hydedsl.network.arrays import Array
from hydedsl.plan.runs import Runs


def sum_of_runs(runs: Runs, densities: Array, shape: tuple[int, int]) -> Array:
    """By combination of states and target. Runs that reach an end are running sums, and others are tiled by blocks."""
    count, width = shape

    def placed(which: np.ndarray, places: np.ndarray, length: int) -> Array:
        return pt.zeros((length, width))[places, runs.targets[which]].inc(take(densities, [which], 1))

    last, first = np.flatnonzero(runs.stops == count), np.flatnonzero((runs.starts == 0) & (runs.stops < count))
    parts = [pt.cumsum(placed(last, runs.starts[last], count), axis=0)]
    if len(first):
        parts.append(pt.cumsum(placed(first, count - runs.stops[first], count), axis=0)[::-1])
    if len(middle := np.flatnonzero((runs.starts > 0) & (runs.stops < count))):
        levels, which, blocks = zip(*_blocks(runs.starts[middle], runs.stops[middle]), strict=True)
        offsets = np.cumsum([0, *((count >> level) + 1 for level in levels)])
        places = np.concatenate([offset + block for offset, block in zip(offsets, blocks, strict=False)])
        sums = placed(middle[np.concatenate(which)], places, offsets[-1])
        parts.append(sums[offsets[:-1, None] + (np.arange(count) >> np.array(levels)[:, None])].sum(axis=0))
    return with_shape(reduce(add, parts), shape)


def _blocks(starts: np.ndarray, stops: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Aligned blocks of 1, 2, 4, ... states: each level, and the runs and numbers of its blocks."""
    for level in range(int(stops.max()).bit_length()):
        left, right = ((starts < stops) & (ends % 2 == 1) for ends in (starts, stops))
        if left.any() or right.any():
            yield level, np.r_[np.flatnonzero(left), np.flatnonzero(right)], np.r_[starts[left], stops[right] - 1]
        starts, stops = (starts + 1) // 2, stops // 2
