"""The forward sweep of a square-root Kalman filter, on a chain that is given as scalar equations.

At each step every *slot* follows a *rule*: an offset, plus weighted earlier slots and carried cells, plus noise. A cell
is a row: its mean, and its loadings on independent standard normals, which are the columns. Only rotations of the
columns are used, so no variance is ever subtracted or inverted, and rows may be certain or depend on each other.

The loadings do not depend on the observed values. Once they stop changing, one *stretch* covers all further steps of
the same rules, and only their means are worked out, a block of steps at a time.

The rows are: the last step's columns, when looking back; the carried cells; and the slots that something reads.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from hydedsl.jit import inlined, jitable

BLOCK = 256
HEADER = 14
OFFSET, SD, VALUE, TERMS = range(4)
"""The order of a rule's numbers."""
SERIES, START, STOP, VARIES, CODES = range(5)
"""The columns of a run of steps with the same rules. A slot's code is twice its rule, plus 1 if it is observed."""
FLAT, UNBOUNDED = 1e100, 1e50
"""The sd of a Flat cell, beside which all others vanish to the last digit; and the least loading that stems from it."""
_TINY, _CANCELLED = 1e-150, 1e-10


class Job(NamedTuple):
    """The tables, and room to work in. All are floats, and nothing is allocated."""

    given: np.ndarray
    steps: int
    carried: int
    low: int  # The first row in use.
    top: int  # The spare row, after all others.
    zero: int  # The address of a 0.
    tolerance: float
    panel: np.ndarray  # The lengths of the dimensions that number the series.
    sources: np.ndarray  # The row from which each cell is carried on; and then the first rows in order.
    slots: np.ndarray  # Its row; whether it keeps that; the number that says where its results go, or -1.
    rules: np.ndarray  # Its first number; the end of its numbers; whether it has noise.
    numbers: np.ndarray  # The row that it weights; its address; its strides by step and along the panel.
    runs: np.ndarray
    addresses: np.ndarray  # Of each number, in the current series.
    values: np.ndarray  # Of each number, in the current stretch.
    loadings: np.ndarray
    other_loadings: np.ndarray  # Their slopes, or what they are given all the data.
    gains: np.ndarray  # By slot and row. In its own row stands the sd of its prediction.
    gain_slopes: np.ndarray
    turns: np.ndarray  # Each rotation's columns, cosine and sine.
    turns_before: np.ndarray  # How many there were before each slot, after the last, and in all.
    means: np.ndarray  # By row and step of the block.
    other_means: np.ndarray
    surprises: np.ndarray  # By slot and step of the block.
    motion: np.ndarray  # How a stretch's carried means follow from those of the step before.
    later: np.ndarray  # What a backward sweep hands on: a square, and beside it a vector.
    stretches: np.ndarray  # Its run, first step and length.
    factors: np.ndarray  # The carried loadings before each stretch, in a row.
    past: np.ndarray  # The carried means before each step.
    hidden: np.ndarray  # What a backward sweep finds for each column, or carried cell, and step of the block.


@jitable
def room_for(settings: np.ndarray) -> int:
    """How many numbers `job_of` cuts up."""
    steps, carried, rows, columns = int(settings[0]), int(settings[1]), int(settings[2]) + 1, int(settings[3]) + 1
    slots, numbers, block = int(settings[5]), int(settings[7]), max(BLOCK, int(settings[1]))
    small = 2 * numbers + 2 * rows * (columns + slots) + 4 * (slots + carried) * columns + slots + 2
    small += (2 * rows + slots) * block + carried * (2 * carried + 1) + columns * (block + 1)
    return small + (steps + 1) * (3 + carried * carried + carried)


@jitable
def _cut(array: np.ndarray, start: int, rows: int, columns: int) -> tuple[np.ndarray, int]:
    return array[start : start + rows * columns].reshape((rows, columns)), start + rows * columns


@jitable
def job_of(settings: np.ndarray, given: np.ndarray, room: np.ndarray, looks_back: int, tolerance: float) -> Job:
    steps, carried, rows, columns = int(settings[0]), int(settings[1]), int(settings[2]) + 1, int(settings[3]) + 1
    dimensions, count, block = int(settings[4]), int(settings[5]), max(BLOCK, carried)
    slots, at = _cut(settings, HEADER + dimensions + 2 * carried, count, 3)
    rules, at = _cut(settings, at, int(settings[6]), 3)
    numbers, at = _cut(settings, at, int(settings[7]), 3 + dimensions)
    runs, at = _cut(settings, at, int(settings[8]), CODES + count)
    loadings, at = _cut(room, 2 * len(numbers) + count + 2, rows, columns)
    other_loadings, at = _cut(room, at, rows, columns)
    gains, at = _cut(room, at, count, rows)
    gain_slopes, at = _cut(room, at, count, rows)
    turns, at = _cut(room, at, (count + carried) * columns, 4)
    means, at = _cut(room, at, rows, block)
    other_means, at = _cut(room, at, rows, block)
    surprises, at = _cut(room, at, count, block)
    motion, at = _cut(room, at, carried, carried)
    later, at = _cut(room, at, carried, carried + 1)
    hidden, at = _cut(room, at, columns, block + 1)
    stretches, at = _cut(room, at, steps + 1, 3)
    factors, at = _cut(room, at, steps + 1, carried * carried)
    past, at = _cut(room, at, carried, steps + 1)
    return Job(
        given,
        steps,
        carried,
        carried * (1 - looks_back),
        rows - 1,
        int(settings[9]),
        tolerance,
        settings[HEADER : HEADER + dimensions],
        settings[HEADER + dimensions : HEADER + dimensions + 2 * carried],
        slots,
        rules,
        numbers,
        runs,
        room[: len(numbers)],
        room[len(numbers) : 2 * len(numbers)],
        loadings,
        other_loadings,
        gains,
        gain_slopes,
        turns,
        room[2 * len(numbers) : 2 * len(numbers) + count + 2],
        means,
        other_means,
        surprises,
        motion,
        later,
        stretches,
        factors,
        past,
        hidden,
    )


@inlined
def rule_of(job: Job, run: int, slot: int) -> tuple[int, int, int, bool, bool]:
    """A slot's row; its rule's first number and the end of them; whether it has noise; whether it is observed."""
    code = int(job.runs[run, CODES + slot])
    rule = code >> 1
    return (
        int(job.slots[slot, 0]),
        int(job.rules[rule, 0]),
        int(job.rules[rule, 1]),
        job.rules[rule, 2] > 0,
        code & 1 > 0,
    )


@inlined
def place_of(job: Job, number: int, step: int) -> tuple[int, int]:
    """A number's address at a step, and its stride."""
    stride = int(job.numbers[number, 2])
    return int(job.addresses[number]) + step * stride, stride


@inlined
def _sum(a: float, b: float) -> float:
    """Where Flat loadings cancel, what rounding leaves of them would swamp the others."""
    return 0.0 if abs(a) > UNBOUNDED and abs(a + b) < _CANCELLED * abs(a) else a + b


@inlined
def add_loadings(matrix: np.ndarray, row: int, weight: float, source: int, width: int) -> None:
    """A weight that is not known shows in the mean, and must not spoil the other rows."""
    if abs(weight) > 0:
        for column in range(width):
            matrix[row, column] = _sum(matrix[row, column], weight * matrix[source, column])


@inlined
def rotate(matrix: np.ndarray, low: int, high: int, keep: int, drop: int, cosine: float, sine: float) -> None:
    for row in range(low, high):
        a, b = matrix[row, keep], matrix[row, drop]
        matrix[row, keep], matrix[row, drop] = _sum(cosine * a, sine * b), _sum(cosine * b, -sine * a)


@inlined
def _fold(matrix: np.ndarray, low: int, high: int, row: int, keep: int, drop: int, turns: np.ndarray, turn: int) -> int:
    """Rotates a row's entry in one column into another. Gives the new count of rotations."""
    a, b = matrix[row, keep], matrix[row, drop]
    length = sqrt(a * a + b * b)
    if length < _TINY:
        length = 0.0
    else:
        rotate(matrix, low, high, keep, drop, a / length, b / length)
        turns[turn, 0], turns[turn, 1], turns[turn, 2], turns[turn, 3] = keep, drop, a / length, b / length
        turn += 1
    matrix[row, keep], matrix[row, drop] = length, 0.0
    return turn


@inlined
def triangulate(job: Job, matrix: np.ndarray, high: int, first_source: int, width: int, turn: int) -> int:
    """Makes some rows a triangle with no negative pivot. Column `width` must be zero."""
    for pivot in range(job.carried):
        row, drop = int(job.sources[first_source + pivot]), -1
        # Neighbours are paired, so that rows which only moved down, as lags do, stay triangular.
        for column in range(width - 1, pivot - 1, -1):
            if matrix[row, column] != 0 or column == pivot:
                if drop < 0 and column == pivot and matrix[row, column] < 0:
                    drop = width
                if drop >= 0:
                    turn = _fold(matrix, job.low, high, row, column, drop, job.turns, turn)
                drop = column
    return turn


@inlined
def spread(job: Job, stretch: int) -> int:
    """Works out a stretch's values, gains and loadings. Gives the number of columns, or -1 for an invalid sd."""
    run, step = int(job.stretches[stretch, 0]), int(job.stretches[stretch, 1])
    loadings, values, carried, low = job.loadings, job.values, job.carried, job.low
    for row in range(low, 2 * carried):
        for column in range(loadings.shape[1]):
            loadings[row, column] = row == column and row < carried
    for row in range(carried):
        for column in range(row + 1):
            loadings[carried + row, column] = job.factors[stretch, row * carried + column]
    width, turn = carried, 0
    for slot in range(len(job.slots)):
        row, first, end, is_random, is_seen = rule_of(job, run, slot)
        job.turns_before[slot] = turn
        for number in range(first + SD, end):
            values[number] = job.given[place_of(job, number, step)[0]]
        if not (is_seen or job.slots[slot, 1]):
            continue
        if is_random and not 0 < values[first + SD] < np.inf:
            return -1
        for column in range(loadings.shape[1]):
            loadings[row, column] = 0.0
        for number in range(first + TERMS, end):
            add_loadings(loadings, row, values[number], int(job.numbers[number, 0]), width)
        if is_random:
            loadings[row, width] = values[first + SD]
            width += not is_seen
        if is_seen:
            for column in range(width - 1, -1, -1):
                if loadings[row, column] != 0:
                    turn = _fold(loadings, low, row + 1, row, width, column, job.turns, turn)
            sd = loadings[row, width]
            for other in range(low, row + 1):
                job.gains[slot, other], loadings[other, width] = loadings[other, width] / sd, 0.0
            job.gains[slot, row] = sd
    job.turns_before[len(job.slots)] = turn
    job.turns_before[len(job.slots) + 1] = triangulate(job, loadings, job.top, 0, width, turn)
    return width


@inlined
def add_row(target: np.ndarray, row: int, weight: float, source: np.ndarray, other: int, count: int) -> None:
    """A weight of 0 adds nothing, even of what is not known."""
    if weight != 0:
        for place in range(count):
            target[row, place] += weight * source[other, place]


@inlined
def predict(job: Job, row: int, first: int, end: int, address: int, stride: int, count: int) -> None:
    means = job.means
    for place in range(count):
        means[row, place] = job.given[address + place * stride]
    for number in range(first + TERMS, end):
        add_row(means, row, job.values[number], means, int(job.numbers[number, 0]), count)


@inlined
def update_means(job: Job, run: int, step: int, count: int) -> None:
    """From the carried means of `count` steps side by side. Step -1 has no offsets, and zeros for data."""
    means, surprises = job.means, job.surprises
    for slot in range(len(job.slots)):
        row, first, end, _, is_seen = rule_of(job, run, slot)
        if is_seen or job.slots[slot, 1]:
            address, stride = place_of(job, first + OFFSET, step) if step >= 0 else (job.zero, 0)
            predict(job, row, first, end, address, stride, count)
        if is_seen:
            address, stride = place_of(job, first + VALUE, step) if step >= 0 else (job.zero, 0)
            for place in range(count):
                value = job.given[address + place * stride]
                surprises[slot, place], means[row, place] = value - means[row, place], value
            for other in range(job.low, row):
                add_row(means, other, job.gains[slot, other], surprises, slot, count)


@inlined
def clear(matrix: np.ndarray, low: int, high: int, count: int) -> None:
    for row in range(low, high):
        for place in range(count):
            matrix[row, place] = 0.0


@inlined
def replay(job: Job, run: int, step: int, count: int) -> None:
    """The means and surprises of steps whose `past` is known."""
    clear(job.means, job.low, job.carried, count)
    for cell in range(job.carried):
        for place in range(count):
            job.means[job.carried + cell, place] = job.past[cell, step + place]
    update_means(job, run, step, count)


@inlined
def log_density(job: Job, run: int, start: int, stop: int) -> float:
    """Of the observed slots in some steps of the block."""
    total = 0.0
    for slot in range(len(job.slots)):
        if int(job.runs[run, CODES + slot]) & 1:
            sd, squares = job.gains[slot, int(job.slots[slot, 0])], 0.0
            for place in range(start, stop):
                squares += job.surprises[slot, place] * job.surprises[slot, place]
            total -= (stop - start) * np.log(sd * sqrt(2 * np.pi)) + squares / (2 * sd * sd)
    return total


@inlined
def find_motion(job: Job, run: int) -> None:
    carried = job.carried
    clear(job.means, job.low, 2 * carried, carried)
    for cell in range(carried):
        job.means[carried + cell, cell] = 1.0
    update_means(job, run, -1, carried)
    for cell in range(carried):
        for other in range(carried):
            job.motion[cell, other] = job.means[int(job.sources[cell]), other]


@inlined
def _carry_means(job: Job, run: int, start: int, length: int) -> None:
    carried, past = job.carried, job.past
    if length == 1:
        replay(job, run, start, length)
        for cell in range(carried):
            past[cell, start + 1] = job.means[int(job.sources[cell]), 0]
        return
    find_motion(job, run)
    for step in range(start, start + length, BLOCK):
        count = min(BLOCK, start + length - step)
        clear(job.means, job.low, 2 * carried, count)
        update_means(job, run, step, count)
        for place in range(count):
            for cell in range(carried):
                mean = job.means[int(job.sources[cell]), place]
                for other in range(carried):
                    if job.motion[cell, other] != 0:
                        mean += job.motion[cell, other] * past[other, step + place]
                past[cell, step + place + 1] = mean


@inlined
def enter_series(job: Job, run: int) -> None:
    """Number 0 is where the series starts: each carried cell's mean, and then its loadings."""
    for number in range(len(job.numbers)):
        address, rest = job.numbers[number, 1], int(job.runs[run, SERIES])
        for axis in range(len(job.panel) - 1, -1, -1):
            address += rest % int(job.panel[axis]) * job.numbers[number, 3 + axis]
            rest //= int(job.panel[axis])
        job.addresses[number] = address
    for cell in range(job.carried):
        address = int(job.addresses[0]) + cell * (job.carried + 1)
        job.past[cell, int(job.runs[run, START])] = job.given[address]
        for column in range(job.carried):
            job.factors[0, cell * job.carried + column] = job.given[address + 1 + column]


@inlined
def sweep_forward(job: Job, run: int) -> tuple[int, int]:
    """Through the series that begins with a run. Gives the next run, and the number of stretches or -1 on failure."""
    series, stretch, carried = job.runs[run, SERIES], 0, job.carried
    enter_series(job, run)
    while run < len(job.runs) and job.runs[run, SERIES] == series:
        step, stop, calm = int(job.runs[run, START]), int(job.runs[run, STOP]), 0
        while step < stop:
            # The loadings' slopes may settle a few steps after they do.
            length = stop - step if calm > carried else 1
            job.stretches[stretch, 0], job.stretches[stretch, 1], job.stretches[stretch, 2] = run, step, length
            if spread(job, stretch) < 0:
                return run, -1
            calm = 0 if job.runs[run, VARIES] else calm + 1
            for cell in range(carried):
                row = int(job.sources[cell])
                for column in range(carried):
                    new, old = job.loadings[row, column], job.factors[stretch, cell * carried + column]
                    job.factors[stretch + 1, cell * carried + column] = new
                    if not abs(new) < np.inf:
                        return run, -1
                    if abs(new - old) > job.tolerance * (abs(new) + job.loadings[row, cell]):
                        calm = 0
            _carry_means(job, run, step, length)
            step, stretch = step + length, stretch + 1
        run += 1
    return run, stretch
