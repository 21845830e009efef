"""The moments of a chain's cells, and draws of them.

What is handed back from step to step is the law of the filter's own standard normals. Those of one step are a rotation
of the next one's, so no prediction is inverted, and errors cannot grow along a component that has no noise.
"""

from math import sqrt

import numpy as np

from hydedsl.jit import FlatKernel, inlined, jitable
from hydedsl.kernels.kalman_steps import (
    BLOCK,
    OFFSET,
    SD,
    SERIES,
    STOP,
    TERMS,
    Job,
    add_loadings,
    add_row,
    clear,
    job_of,
    log_density,
    place_of,
    predict,
    replay,
    rule_of,
    spread,
    sweep_forward,
    triangulate,
)

FILTER, SMOOTH = -1, 0
"""What is asked for, unless it is a number of draws."""
_TOLERANCE = 1e-14


@inlined
def _shift_means(job: Job, count: int, width: int) -> None:
    """Moves a block's means by what the later steps say of the columns. Those past the carried ones are set already."""
    carried, columns = job.carried, job.hidden
    for cell in range(carried):
        columns[cell, count - 1] = job.later[cell, carried]
    for place in range(count - 1, -1, -1):
        for cell in range(carried):
            mean = job.means[cell, place]
            for column in range(width):
                mean += job.loadings[cell, column] * columns[column, place]
            if place:
                columns[cell, place - 1] = mean
            else:
                job.later[cell, carried] = mean
    for row in range(carried, job.top):
        for column in range(width):
            add_row(job.means, row, job.loadings[row, column], columns, column, count)


@inlined
def _write_means(job: Job, run: int, step: int, count: int, out: np.ndarray, noise: int, shocks: int) -> None:
    """With `shocks` for each step, from the address `noise` on, the slots that have no column draw their own."""
    for slot in range(len(job.slots)):
        row, first, end, is_random, is_seen = rule_of(job, run, slot)
        if job.slots[slot, 2] < 0 or (is_seen and not job.slots[slot, 1]):
            continue
        if not job.slots[slot, 1]:
            row = job.top
            address, stride = place_of(job, first + OFFSET, step)
            predict(job, row, first, end, address, stride, count)
            if is_random and shocks:
                for place in range(count):
                    job.means[row, place] += job.values[first + SD] * job.given[noise + place * shocks]
                noise += 1
        address, stride = place_of(job, int(job.slots[slot, 2]), step)
        if stride or step + count == job.steps:
            for place in range(count):
                out[address + place * stride] = job.means[row, place]


@inlined
def _write_sds(job: Job, run: int, step: int, count: int, width: int, out: np.ndarray) -> None:
    """The same for each of these steps. A cell without time is written at the last."""
    spreads = job.other_loadings
    for slot in range(len(job.slots)):
        row, first, end, is_random, is_seen = rule_of(job, run, slot)
        if job.slots[slot, 2] < 0 or is_seen:
            continue
        variance = 0.0
        if not job.slots[slot, 1]:
            row, variance = job.top, job.values[first + SD] ** 2 if is_random else 0.0
            clear(spreads, row, row + 1, width)
            for number in range(first + TERMS, end):
                add_loadings(spreads, row, job.values[number], int(job.numbers[number, 0]), width)
        for column in range(width):
            variance += spreads[row, column] * spreads[row, column]
        address, stride = place_of(job, int(job.slots[slot, 2]), step)
        if stride or step + count == job.steps:
            for place in range(count):
                out[address + place * stride] = sqrt(variance)


@inlined
def _find_sds(job: Job, run: int, start: int, stop: int, width: int, out: np.ndarray) -> None:
    carried, spreads, later, is_calm = job.carried, job.other_loadings, job.later, job.low > 0
    while stop > start:
        for row in range(job.low, job.top):
            for column in range(width + 1):
                spreads[row, column] = job.loadings[row, column] if column >= carried else 0.0
            for cell in range(carried):
                add_row(spreads, row, job.loadings[row, cell], later, cell, cell + 1)
        count = stop - start if is_calm else 1
        stop -= count
        _write_sds(job, run, stop, count, width, out)
        if not job.low:
            triangulate(job, spreads, carried, carried, width, 0)
            is_calm = True
            for cell in range(carried):
                for column in range(cell + 1):
                    new = spreads[cell, column]
                    is_calm &= abs(new - later[cell, column]) <= _TOLERANCE * (abs(new) + spreads[cell, cell])
                    later[cell, column] = new


@inlined
def _sweep_back(job: Job, stretches: int, out: np.ndarray, sds: np.ndarray, noise: int, shocks: int) -> tuple:
    """Gives the log density of all steps, and of the last. With `shocks` it draws, from the address `noise` on."""
    carried, total, last = job.carried, 0.0, 0.0
    for cell in range(carried):
        for column in range(carried):
            job.later[cell, column] = cell == column
        job.later[cell, carried] = job.given[noise + job.steps * shocks + cell] if shocks else 0.0
    for stretch in range(stretches - 1, -1, -1):
        run, start = int(job.stretches[stretch, 0]), int(job.stretches[stretch, 1])
        stop, width = start + int(job.stretches[stretch, 2]), spread(job, stretch)
        if not shocks:
            _find_sds(job, run, start, stop, width, sds)
        while stop > start:
            count = min(BLOCK, stop - start)
            stop -= count
            replay(job, run, stop, count)
            if shocks:
                for column in range(carried, width):
                    for place in range(count):
                        job.hidden[column, place] = job.given[noise + (stop + place) * shocks + column - carried]
            else:
                total += log_density(job, run, 0, count)
                if stop + count == job.steps:
                    last = log_density(job, run, count - 1, count)
            if not job.low:
                _shift_means(job, count, width if shocks else carried)
            _write_means(job, run, stop, count, out, noise + stop * shocks + width - carried, shocks)
    return total, last


@jitable
def _look_back(settings: np.ndarray, given: np.ndarray, results: np.ndarray) -> None:
    """`settings[10:14]` are what is asked for; the number of cells and of series; and the shocks of a step.

    The results are the log density, NaN on failure; that of the last step; each series' last belief, laid out as its
    start is; and the cells' means and sds, or the draws. For those, standard normals end the given numbers.
    """
    wish, cells, series, carried = int(settings[10]), int(settings[11]), int(settings[12]), int(settings[1])
    shocks, run, total, last = int(settings[13]) if wish > 0 else 0, 0, 0.0, 0.0
    begin = 2 + series * carried * (carried + 1)
    end = begin + cells * (wish if wish > 0 else 2)
    job = job_of(settings, given, results[end:], int(wish != FILTER), _TOLERANCE)
    while run < len(job.runs):
        own = int(job.runs[run, SERIES])
        run, stretches = sweep_forward(job, run)
        if stretches < 0:
            total = np.nan
            break
        for cell in range(carried):
            address = 2 + (own * carried + cell) * (carried + 1)
            results[address] = job.past[cell, int(job.runs[run - 1, STOP])]
            for column in range(carried):
                results[address + 1 + column] = job.factors[stretches, cell * carried + column]
        for draw in range(max(wish, 1)):
            noise = len(given) - ((wish - draw) * series - own) * (job.steps * shocks + carried)
            found = _sweep_back(
                job, stretches, results[begin + draw * cells :], results[begin + cells :], noise, shocks
            )
            total, last = total + found[0], last + found[1]
    results[0], results[1] = total, last


look_back = FlatKernel(_look_back)
