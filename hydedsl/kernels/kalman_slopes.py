"""A chain's log density and its slopes, by running the square-root filter in reverse.

The density does not change when columns are rotated, so the rotations count as constants, and nothing is singular.
"""

import numpy as np

from hydedsl.jit import FlatKernel, inlined, jitable
from hydedsl.kernels.kalman_steps import (
    BLOCK,
    OFFSET,
    SD,
    TERMS,
    Job,
    add_row,
    clear,
    find_motion,
    job_of,
    log_density,
    place_of,
    replay,
    rotate,
    rule_of,
    spread,
    sweep_forward,
)

_TOLERANCE = 1e-12


@inlined
def _inner(left: np.ndarray, row: int, right: np.ndarray, other: int, count: int) -> float:
    total = 0.0
    for place in range(count):
        total += left[row, place] * right[other, place]
    return total


@inlined
def _pull_means(job: Job, run: int, step: int, count: int, slopes: np.ndarray) -> None:
    """Takes the slopes by a block's means back to the carried ones. From step 0 on, it also adds up the others."""
    pulls, surprises = job.other_means, job.surprises
    for slot in range(len(job.slots) - 1, -1, -1):
        row, first, end, _, is_seen = rule_of(job, run, slot)
        if is_seen:
            precision = 1 / (job.gains[slot, row] * job.gains[slot, row])
            for place in range(count):
                pulls[row, place] = precision * surprises[slot, place]
            if step >= 0:
                job.gain_slopes[slot, row] += _inner(pulls, row, surprises, slot, count) - count
            for other in range(job.low, row):
                add_row(pulls, row, -job.gains[slot, other], pulls, other, count)
                if step >= 0:
                    job.gain_slopes[slot, other] += _inner(pulls, other, surprises, slot, count)
                    add_row(job.means, other, -job.gains[slot, other], surprises, slot, count)
        elif not job.slots[slot, 1]:
            continue
        address, stride = place_of(job, first + OFFSET, step)
        if step >= 0 and address < len(slopes):
            for place in range(count):
                slopes[address + place * stride] += pulls[row, place]
        for number in range(first + TERMS, end):
            source, address = int(job.numbers[number, 0]), place_of(job, number, step)[0]
            add_row(pulls, source, job.values[number], pulls, row, count)
            if step >= 0 and address < len(slopes):
                slopes[address] += _inner(pulls, row, job.means, source, count)


@inlined
def _pull_block(job: Job, run: int, step: int, count: int, slopes: np.ndarray) -> None:
    carried, pulls, chain = job.carried, job.other_means, job.hidden
    for cell in range(carried):
        chain[cell, count - 1] = job.later[cell, carried]
    if count > 1:
        clear(pulls, carried, job.top, count)
        _pull_means(job, run, -1, count, slopes)
        for place in range(count - 1, 0, -1):
            for cell in range(carried):
                pull = pulls[carried + cell, place]
                for other in range(carried):
                    pull += job.motion[other, cell] * chain[other, place]
                chain[cell, place - 1] = pull
    clear(pulls, carried, job.top, count)
    for cell in range(carried):
        row = int(job.sources[cell])
        for place in range(count):
            pulls[row, place] = chain[cell, place]
    _pull_means(job, run, step, count, slopes)
    for cell in range(carried):
        job.later[cell, carried] = pulls[carried + cell, 0]


@inlined
def _turn_back(job: Job, mark: int, high: int) -> None:
    for turn in range(int(job.turns_before[mark + 1]) - 1, int(job.turns_before[mark]) - 1, -1):
        keep, drop, cosine, sine = (
            int(job.turns[turn, 0]),
            int(job.turns[turn, 1]),
            job.turns[turn, 2],
            job.turns[turn, 3],
        )
        rotate(job.loadings, job.low, high, keep, drop, cosine, -sine)
        rotate(job.other_loadings, job.low, high, keep, drop, cosine, -sine)


@inlined
def _pull_observation(job: Job, slot: int, row: int, width: int) -> None:
    """Puts back the column that an observation took, with the slopes that its gains and its sd give."""
    loadings, pulls, sd = job.loadings, job.other_loadings, job.gains[slot, row]
    for column in range(width):
        loadings[row, column] = pulls[row, column] = 0.0
    loadings[row, width], pulls[row, width] = sd, job.gain_slopes[slot, row] / sd
    for other in range(job.low, row):
        gain, pull = job.gains[slot, other], job.gain_slopes[slot, other] / sd
        loadings[other, width], pulls[other, width] = gain * sd, pull
        pulls[row, width] -= pull * gain
        for column in range(width):
            pulls[row, column] += pull * loadings[other, column] / sd - pulls[other, column] * gain


@inlined
def _pull_loadings(job: Job, run: int, step: int, width: int, slopes: np.ndarray) -> None:
    carried, pulls = job.carried, job.other_loadings
    clear(pulls, carried, job.top, width + 1)
    for cell in range(carried):
        for column in range(carried):
            pulls[int(job.sources[cell]), column] = job.later[cell, column]
    _turn_back(job, len(job.slots), job.top)
    for slot in range(len(job.slots) - 1, -1, -1):
        row, first, end, is_random, is_seen = rule_of(job, run, slot)
        if is_seen:
            _pull_observation(job, slot, row, width)
            _turn_back(job, slot, row + 1)
        elif not job.slots[slot, 1]:
            continue
        elif is_random:
            width -= 1
        address = place_of(job, first + SD, step)[0]
        if is_random and address < len(slopes):
            slopes[address] += pulls[row, width]
        for number in range(first + TERMS, end):
            source, address = int(job.numbers[number, 0]), place_of(job, number, step)[0]
            add_row(pulls, source, job.values[number], pulls, row, width)
            if address < len(slopes):
                slopes[address] += _inner(pulls, row, job.loadings, source, width)
    for cell in range(carried):
        for column in range(carried):
            job.later[cell, column] = pulls[carried + cell, column]


@jitable
def _density(settings: np.ndarray, given: np.ndarray, results: np.ndarray) -> None:
    """The results are the log density, and its slopes by the first `settings[10]` given numbers."""
    smooth, run, total = int(settings[10]), 0, 0.0
    slopes, job = results[1 : 1 + smooth], job_of(settings, given, results[1 + smooth :], 0, _TOLERANCE)
    for place in range(smooth):
        slopes[place] = 0.0
    while run < len(job.runs):
        run, stretches = sweep_forward(job, run)
        if stretches < 0:
            total = -np.inf
            break
        clear(job.later, 0, job.carried, job.carried + 1)
        for stretch in range(stretches - 1, -1, -1):
            own, start = int(job.stretches[stretch, 0]), int(job.stretches[stretch, 1])
            stop, width = start + int(job.stretches[stretch, 2]), spread(job, stretch)
            clear(job.gain_slopes, 0, len(job.slots), job.top + 1)
            if stop - start > 1:
                find_motion(job, own)
            while stop > start:
                count = min(BLOCK, stop - start)
                stop -= count
                replay(job, own, stop, count)
                total += log_density(job, own, 0, count)
                _pull_block(job, own, stop, count, slopes)
            _pull_loadings(job, own, start, width, slopes)
    results[0] = total if total < np.inf else -np.inf


density = FlatKernel(_density)
