"""Forward-backward and backward sampling on a trellis.

A series is run in scaled chances. Where what underflows could matter, it is run again in logarithms.
"""

from math import factorial

import numpy as np

from hydedsl.jit import Kernel, in_registers, inlined, jitable
from hydedsl.kernels.trellis import (
    STEPS_AT_ONCE,
    Array,
    Size,
    Wiring,
    add_own,
    add_up_moves,
    by_edge,
    is_wide,
    source_of,
)
from hydedsl.lanes import LANES, in_each_lane, lanes_at, set_lanes

FILTER, FILTER_IN_LOGS, SMOOTH, SLOPES, DRAW = range(5)

# A sum of products of chances is exact to rounding above `_SOUND`, if no total was below `_SMALL`. While no chance is
# below `_TINY` and no weight below `_SMALL`, a sum of 0 is truly 0.
_SMALL, _SOUND, _TINY = 1e-80, 1e-150, 1e-200
_NEVER, _LEAST_LOG = -np.inf, -600.0

_LOG2_E, _LN2_HIGH, _LN2_LOW = 1 / np.log(2), 0.693145751953125, 1.4286068203094173e-06
_ROUNDER = 1.5 * 2**52  # Added to a number, it leaves the nearest whole one in the last bits.
_TAYLOR = tuple(1 / factorial(power) for power in range(12, -1, -1))


@jitable
def spare_room(moves: int, states: int, edges: int) -> int:
    return moves * ((3 + is_wide(states, edges)) * states * edges + 2) + 2 * states + edges + LANES


@jitable
def _scale_moves(logs: Array, weights: Array, scales: Array) -> None:
    """`scales` gets each move's peak, and 1 if it has a weight that is small but not 0."""
    for move in range(len(logs)):
        peak, is_faint = -1e300, False
        for edge in range(logs.shape[1]):
            peak = max(peak, logs[move, edge])
        for edge in range(logs.shape[1]):
            weights[move, edge] = np.exp(logs[move, edge] - peak)
            is_faint |= weights[move, edge] < _SMALL and logs[move, edge] > _NEVER
        scales[move, 0], scales[move, 1] = peak, is_faint


@jitable
def _exponentials(logs: Array) -> None:
    """Of numbers up to 0, in place; -1 marks one too small to keep. Unlike calls of `exp`, this becomes vector code."""
    for place in range(len(logs)):
        log = logs[place]
        rounded = np.float64(log * _LOG2_E + _ROUNDER)
        power = rounded - _ROUNDER
        rest, series = (log - power * _LN2_HIGH) - power * _LN2_LOW, 0.0
        for coefficient in _TAYLOR:
            series = series * rest + coefficient
        value = series * np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
        logs[place] = (0.0 if log == _NEVER else -1.0) if log < _LEAST_LOG else value


@inlined
def _add_rows(count: int, factors: Array, rows: Array, at: int, sums: Array) -> None:
    """A vector times the square matrix that starts `at` a place among the `rows`."""
    for first in range(0, count, LANES):
        total = in_each_lane(factors[0]) * lanes_at(rows, at + first)
        for row in range(1, count):
            total = total + in_each_lane(factors[row]) * lanes_at(rows, at + row * count + first)
        set_lanes(sums, first, total)


@jitable
def _forward(
    size: Size,
    tables: Array,
    wiring: Wiring,
    series: int,
    weights: Array,
    across: Array,
    scales: Array,
    start: Array,
    chances: Array,
    room: Array,
) -> float:
    """The log evidence, or NaN if it takes logarithms."""
    sources, _, _, moves, own_places, own_terms = wiring
    states, edges, steps = len(size[0]), len(size[1]), moves.shape[1]
    old, new = in_registers(size[0], room), in_registers(size[0], room[states:])
    evidence, product, was_faint, sums = 0.0, 1.0, False, room[2 * states :]
    for state in range(states):
        chances[0, state] = old[state] = np.exp(start[state])
        was_faint |= old[state] < _TINY and start[state] > _NEVER
    flat = chances.reshape((steps + 1) * states)
    for begin in range(0, steps, STEPS_AT_ONCE):
        end = min(steps, begin + STEPS_AT_ONCE)
        block = flat[(begin + 1) * states : (end + 1) * states]
        for step in range(end - begin):
            for state in range(states):
                new[state] = 0.0
            add_own(size, tables, own_places, own_terms, series, begin + step, new)
            peak = -1e300
            for state in range(states):
                peak = max(peak, new[state])
            for state in range(states):
                block[np.uint32(step * states + state)] = new[state] - peak
            evidence += peak
        _exponentials(block)
        for step in range(end - begin):
            move, total, is_faint = np.uint32(moves[series, np.uint32(begin + step)]), 0.0, False
            if is_wide(states, edges):
                _add_rows(states, room, across, int(move) * states * edges, sums)
            for state in range(states):
                own = block[np.uint32(step * states + state)]
                if is_wide(states, edges):
                    chance = sums[state]
                else:
                    chance = old[source_of(size, sources, state, 0)] * weights[move, np.uint32(state * edges)]
                    for edge in range(1, edges):
                        weight = weights[move, np.uint32(state * edges + edge)]
                        chance += old[source_of(size, sources, state, edge)] * weight
                new[state] = chance * own
                if not new[state] >= _SOUND:
                    if not chance >= _SOUND and own != 0 and (chance != 0 or was_faint or scales[move, 1]):
                        return np.nan
                    new[state] = max(new[state], 0.0)
                    is_faint |= new[state] < _TINY and own != 0 and chance != 0
                total += new[state]
            if not total >= _SMALL:
                return np.nan
            share = 1 / total
            for state in range(states):
                block[np.uint32(step * states + state)] = old[state] = new[state] * share
            evidence, product, was_faint = evidence + scales[move, 0], product * total, is_faint
            if not _SOUND < product < 1 / _SOUND:
                evidence, product = evidence + np.log(product), 1.0
    return evidence + np.log(product)


@jitable
def _to_shares(logs: Array) -> float:
    """Turns logarithms into shares of their sum, and gives the logarithm of that."""
    peak, total = _NEVER, 0.0
    for place in range(len(logs)):
        peak = max(peak, logs[place])
    for place in range(len(logs)):
        logs[place] = 0.0 if logs[place] == _NEVER else np.exp(logs[place] - peak)
        total += logs[place]
    if total == 0:
        return _NEVER
    for place in range(len(logs)):
        logs[place] /= total
    return peak + np.log(total)


@jitable
def _forward_in_logs(
    tables: Array, wiring: Wiring, series: int, logs: Array, start: Array, chances: Array, own: Array, shares: Array
) -> float:
    sources, _, _, moves, own_places, own_terms = wiring
    states, edges = sources.shape
    evidence = 0.0
    for state in range(states):
        chances[0, state] = start[state]
    for step in range(moves.shape[1]):
        peak = -1e300
        for state in range(states):
            own[state] = 0.0
        add_own((own, shares), tables, own_places, own_terms, series, step, own)
        for state in range(states):
            peak = max(peak, own[state])
        for state in range(states):
            for edge in range(edges):
                shares[edge] = chances[step, sources[state, edge]] + logs[moves[series, step], state * edges + edge]
            chances[step + 1, state] = own[state] = own[state] - peak + _to_shares(shares)
        total = _to_shares(own)
        if not total > _NEVER:
            return total
        for state in range(states):
            chances[step + 1, state] -= total
        evidence += peak + total
    return evidence


@jitable
def _backward(
    size: Size, wiring: Wiring, series: int, weights: Array, chances: Array, flows: Array, count: float, room: Array
) -> None:
    """Turns filtered chances into smoothed ones, and adds `count` times that of each edge to its move's `flows`."""
    sources, _, _, moves, _, _ = wiring
    states, edges = len(size[0]), len(size[1])
    old, new = in_registers(size[0], room), in_registers(size[0], room[states:])
    parts = in_registers(size[1], room[2 * states :])
    for state in range(states):
        new[state] = chances[moves.shape[1], state]
    for step in range(moves.shape[1] - 1, -1, -1):
        at, move = np.uint32(step), np.uint32(moves[series, np.uint32(step)])
        for state in range(states):
            old[state] = -0.0
        for state in range(states):
            total = -0.0
            for edge in range(edges):
                weight = weights[move, np.uint32(state * edges + edge)]
                parts[edge] = chances[at, source_of(size, sources, state, edge)] * weight
                total += parts[edge]
            gain = new[state] * (1 / max(total, _TINY))
            for edge in range(edges):
                old[source_of(size, sources, state, edge)] += gain * parts[edge]
            if count:
                for edge in range(edges):
                    flows[move, np.uint32(state * edges + edge)] += count * gain * parts[edge]
        for state in range(states):
            chances[at, state] = new[state] = old[state]


@jitable
def _backward_in_lanes(
    moves: Array, weights: Array, across: Array, chances: Array, flows: Array, count: float, room: Array
) -> None:
    """The same for one series of a wide trellis, whose `weights` are flat."""
    states = chances.shape[1]
    gains, sums = room[:states], room[states:]
    for step in range(len(moves) - 1, -1, -1):
        at, old = int(moves[step]) * states * states, chances[step]
        _add_rows(states, old, across, at, sums)
        for state in range(states):
            gains[state] = chances[step + 1, state] / max(sums[state], _TINY)
        for state in range(states if count else 0):
            for edge in range(states):
                place = np.uint64(at + state * states + edge)
                flows[place] += count * gains[state] * (old[edge] * weights[place])
        _add_rows(states, gains, weights, at, sums)
        for state in range(states):
            old[state] *= sums[state]


@jitable
def _backward_in_logs(
    wiring: Wiring, series: int, logs: Array, chances: Array, flows: Array, count: float, room: Array
) -> None:
    sources, _, _, moves, _, _ = wiring
    states, edges = sources.shape
    shares = room[states : states + edges]
    _to_shares(chances[moves.shape[1]])
    for step in range(moves.shape[1] - 1, -1, -1):
        move = moves[series, step]
        for state in range(states):
            room[state] = 0.0
        for state in range(states):
            for edge in range(edges):
                shares[edge] = chances[step, sources[state, edge]] + logs[move, state * edges + edge]
            _to_shares(shares)
            for edge in range(edges):
                flow = chances[step + 1, state] * shares[edge]
                room[sources[state, edge]] += flow
                flows[move, state * edges + edge] += count * flow
        for state in range(states):
            chances[step, state] = room[state]


@jitable
def _draw(wiring: Wiring, series: int, weights: Array, in_logs: bool, chances: Array, path: Array, room: Array) -> None:
    """Turns the uniform numbers in `path` into states."""
    sources, _, _, moves, _, _ = wiring
    (states, edges), steps, state = sources.shape, len(path), 0
    for step in range(steps, 0, -1):
        options = states if step == steps else edges
        for option in range(options):
            if step == steps:
                room[option] = chances[step, option]
            else:
                chance = chances[step, sources[state, option]]
                weight = weights[moves[series, step], state * edges + option]
                room[option] = chance + weight if in_logs else chance * weight
        if in_logs:
            _to_shares(room[:options])
        total, chosen = 0.0, 0
        for option in range(options):
            total += room[option]
        left = path[step - 1] * total
        for option in range(options):
            if room[option] > 0 and left >= 0:
                chosen = option
            left -= room[option]
        state = chosen if step == steps else int(sources[state, chosen])
        path[step - 1] = state


@jitable
def sweep_all(
    size: Size,
    task: int,
    tables: Array,
    wiring: Wiring,
    starts: Array,
    counts: Array,
    chances: Array,
    out: Array,
    spare: Array,
) -> float:
    """The log evidence, in which each series counts `counts` times. `starts` are logarithms, by series and state.

    `chances` is by series, step and state, with a step more in front. It and `starts` may have one series for all.
    `out` gets the slopes by the tables; or it has uniform numbers, which become `counts` paths of each series.
    """
    sources, places, terms, moves, own_places, own_terms = wiring
    (states, edges), kinds, steps = sources.shape, terms.shape[1], moves.shape[1]
    length = kinds * states * edges
    logs = spare[:length].reshape((kinds, states * edges))
    weights = spare[length : 2 * length].reshape((kinds, states * edges))
    flows = spare[2 * length : 3 * length].reshape((kinds, states * edges))
    across, end = spare[3 * length :], (3 + is_wide(states, edges)) * length
    scales, rest = spare[end : end + 2 * kinds].reshape((kinds, 2)), spare[end + 2 * kinds :]
    own, shares = rest[:states], rest[states : states + edges]
    add_up_moves(tables, places, terms, logs)
    _scale_moves(logs, weights, scales)
    if is_wide(states, edges):
        by_edge(states, edges, weights, across)
    for place in range(2 * length, 3 * length):
        spare[place] = 0.0
    for place in range(len(out) if task == SLOPES else 0):
        out[place] = 0.0
    evidence, drawn, goes_back = 0.0, 0, SMOOTH <= task <= SLOPES
    for series in range(len(moves)):
        start, found, count = starts[series % len(starts)], chances[series % len(chances)], counts[series]
        log = np.nan
        if task != FILTER_IN_LOGS:
            log = _forward(size, tables, wiring, series, weights, across, scales, start, found, rest)
        in_logs = log != log
        if in_logs:
            log = _forward_in_logs(tables, wiring, series, logs, start, found, own, shares)
        if not log > _NEVER:
            return log
        evidence += count * log
        if task == FILTER and in_logs:
            for step in range(steps):
                _to_shares(found[step + 1])
        if goes_back and in_logs:
            _backward_in_logs(wiring, series, logs, found, flows, count, rest)
        elif goes_back and is_wide(states, edges):
            flat, flowing = spare[length:], spare[2 * length :]
            _backward_in_lanes(moves[series], flat, across, found, flowing, count * (task == SLOPES), rest)
        elif goes_back:
            _backward(size, wiring, series, weights, found, flows, count * (task == SLOPES), rest)
        for layer in range(len(own_terms) if task == SLOPES else 0):
            for state in range(states):
                place = own_places[layer, state]
                for step in range(steps):
                    term = own_terms[layer, series, step]
                    if term >= 0:
                        out[np.uint32(term + place)] += count * found[step + 1, state]
        for _ in range(int(count) if task == DRAW else 0):
            _draw(wiring, series, logs if in_logs else weights, in_logs, found, out[drawn : drawn + steps], rest)
            drawn += steps
    for layer in range(len(terms) if task == SLOPES else 0):
        for move in range(kinds):
            for edge in range(states * edges if terms[layer, move] >= 0 else 0):
                out[terms[layer, move] + places[layer, edge]] += flows[move, edge]
    return evidence


sweep = Kernel(sweep_all)
