"""Forward-backward, backward sampling and Viterbi on a trellis, whose log weights are sums of entries of `tables`.

Each state is reached by as many edges as any other, and `sources` has the state that each comes from: with as many
edges as states, each in turn. A *term* is a row of a table, or -1 for none. Added to its layer's `places`, it gives the
entry of each edge or state.
Steps whose edges have the same terms share a *move*. `own_terms` weigh the states, step by step.

A series is run in scaled chances. Where what underflows could matter, it is run again in logarithms.
"""

from math import factorial

import numpy as np

from hydedsl.jit import Kernel, in_registers, inlined, jitable

FILTER, FILTER_IN_LOGS, SMOOTH, SLOPES, DRAW = range(5)

# A sum of products of chances is exact to rounding above `_SOUND`, if no total was below `_SMALL`. While no chance is
# below `_TINY` and no weight below `_SMALL`, a sum of 0 is truly 0.
_SMALL, _SOUND, _TINY = 1e-80, 1e-150, 1e-200
_NEVER, _LEAST_LOG = -np.inf, -600.0
_STEPS_AT_ONCE = 256  # So that they stay in the cache.

_LOG2_E, _LN2_HIGH, _LN2_LOW = 1 / np.log(2), 0.693145751953125, 1.4286068203094173e-06
_ROUNDER = 1.5 * 2**52  # Added to a number, it leaves the nearest whole one in the last bits.
_TAYLOR = tuple(1 / factorial(power) for power in range(12, -1, -1))

type Size = tuple
"""Two sequences, as long as the states and the edges into each. For tuples, the compiler unrolls the loops."""
_MOST_UNROLLED, _STEPS_WORTH_UNROLLING = 8 * 8, 50_000
_TWO, _THREE = ((0, 0), (0, 0)), ((0, 0, 0), (0, 0, 0))

type Array = np.ndarray
type Wiring = tuple[Array, Array, Array, Array, Array, Array]
"""`sources` by state and edge; `places` and `terms` by layer and edge or move; `moves` by series and step;
`own_places` by layer and state; `own_terms` by layer, series and step."""


@jitable
def spare_room(moves: int, states: int, edges: int) -> int:
    return moves * (3 * states * edges + 2) + 2 * states + edges


@jitable
def _add_up_moves(tables: Array, places: Array, terms: Array, logs: Array) -> None:
    for move in range(terms.shape[1]):
        for edge in range(places.shape[1]):
            total = 0.0
            for layer in range(len(terms)):
                if terms[layer, move] >= 0:
                    total += tables[terms[layer, move] + places[layer, edge]]
            logs[move, edge] = total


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
def _source(size: Size, sources: Array, state: int, edge: int) -> np.uint32:
    return np.uint32(edge if len(size[0]) == len(size[1]) else sources[state, edge])


@inlined
def _add_own(size: Size, tables: Array, places: Array, terms: Array, series: int, step: int, logs: Array) -> None:
    for layer in range(len(terms)):
        term = terms[layer, series, np.uint32(step)]
        if term >= 0:
            for state in range(len(size[0])):
                logs[state] += tables[np.uint32(term + places[layer, state])]


@jitable
def _forward(
    size: Size,
    tables: Array,
    wiring: Wiring,
    series: int,
    weights: Array,
    scales: Array,
    start: Array,
    chances: Array,
    room: Array,
) -> float:
    """The log evidence, or NaN if it takes logarithms."""
    sources, _, _, moves, own_places, own_terms = wiring
    states, edges, steps = len(size[0]), len(size[1]), moves.shape[1]
    old, new = in_registers(size[0], room), in_registers(size[0], room[states:])
    evidence, product, was_faint = 0.0, 1.0, False
    for state in range(states):
        chances[0, state] = old[state] = np.exp(start[state])
        was_faint |= old[state] < _TINY and start[state] > _NEVER
    flat = chances.reshape((steps + 1) * states)
    for begin in range(0, steps, _STEPS_AT_ONCE):
        end = min(steps, begin + _STEPS_AT_ONCE)
        block = flat[(begin + 1) * states : (end + 1) * states]
        for step in range(end - begin):
            for state in range(states):
                new[state] = 0.0
            _add_own(size, tables, own_places, own_terms, series, begin + step, new)
            peak = -1e300
            for state in range(states):
                peak = max(peak, new[state])
            for state in range(states):
                block[np.uint32(step * states + state)] = new[state] - peak
            evidence += peak
        _exponentials(block)
        for step in range(end - begin):
            move, total, is_faint = np.uint32(moves[series, np.uint32(begin + step)]), 0.0, False
            for state in range(states):
                own = block[np.uint32(step * states + state)]
                chance = old[_source(size, sources, state, 0)] * weights[move, np.uint32(state * edges)]
                for edge in range(1, edges):
                    chance += old[_source(size, sources, state, edge)] * weights[move, np.uint32(state * edges + edge)]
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
        _add_own((own, shares), tables, own_places, own_terms, series, step, own)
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
                parts[edge] = chances[at, _source(size, sources, state, edge)] * weight
                total += parts[edge]
            gain = new[state] * (1 / max(total, _TINY))
            for edge in range(edges):
                old[_source(size, sources, state, edge)] += gain * parts[edge]
            if count:
                for edge in range(edges):
                    flows[move, np.uint32(state * edges + edge)] += count * gain * parts[edge]
        for state in range(states):
            chances[at, state] = new[state] = old[state]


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
def _sweep(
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
    scales, rest = spare[3 * length : 3 * length + 2 * kinds].reshape((kinds, 2)), spare[3 * length + 2 * kinds :]
    own, shares = rest[:states], rest[states : states + edges]
    _add_up_moves(tables, places, terms, logs)
    _scale_moves(logs, weights, scales)
    for place in range(2 * length, 3 * length):
        spare[place] = 0.0
    for place in range(len(out) if task == SLOPES else 0):
        out[place] = 0.0
    evidence, drawn, goes_back = 0.0, 0, SMOOTH <= task <= SLOPES
    for series in range(len(moves)):
        start, found, count = starts[series % len(starts)], chances[series % len(chances)], counts[series]
        log = np.nan
        if task != FILTER_IN_LOGS:
            log = _forward(size, tables, wiring, series, weights, scales, start, found, rest)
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


@jitable
def _by_edge(states: int, edges: int, by_state: Array, across: Array) -> None:
    for move in range(len(by_state)):
        for state in range(states):
            for edge in range(edges):
                across[(move * edges + edge) * states + state] = by_state[move, state * edges + edge]


def _viterbi(size: Size, tables: Array, wiring: Wiring, start: Array, paths: Array) -> bool:
    """Fills in each series' most probable states, and says whether all have any."""
    sources, places, terms, moves, own_places, own_terms = wiring
    states, edges, steps = len(size[0]), len(size[1]), moves.shape[1]
    logs, came_by = np.empty((terms.shape[1], states * edges)), np.empty(steps * states, np.uint16)
    old, new = in_registers(size[0], np.empty(states)), in_registers(size[0], np.empty(states))
    best, across = in_registers(size[0], np.empty(states)), np.empty(logs.size)
    _add_up_moves(tables, places, terms, logs)
    _by_edge(states, edges, logs, across)
    for series in range(len(moves)):
        for state in range(states):
            old[state] = start[state]
        last = 0
        for begin in range(0, steps, _STEPS_AT_ONCE):
            for step in range(begin, min(steps, begin + _STEPS_AT_ONCE)):
                at = np.uint64(moves[series, np.uint32(step)] * states * edges)
                for state in range(states):
                    new[state], best[state] = old[_source(size, sources, state, 0)] + across[at + np.uint64(state)], 0
                for edge in range(1, edges):
                    at += np.uint64(states)
                    for state in range(states):
                        log = old[_source(size, sources, state, edge)] + across[at + np.uint64(state)]
                        best[state], new[state] = (
                            max(best[state], edge if log > new[state] else 0.0),
                            max(new[state], log),
                        )
                for state in range(states):
                    came_by[np.uint64(step * states + state)] = np.int32(best[state])
                _add_own(size, tables, own_places, own_terms, series, step, new)
                for state in range(states):
                    old[state] = new[state]
            peak = _NEVER
            for state in range(states):
                last, peak = state if old[state] > peak else last, max(peak, old[state])
            if not peak > _NEVER:
                return False
            for state in range(states):
                old[state] -= peak
        for step in range(steps - 1, -1, -1):
            paths[series, np.uint32(step)] = last
            last = int(_source(size, sources, last, came_by[np.uint32(step * states + last)]))
    return True


def size_of(sources: Array, steps: int) -> Size:
    """Code for one size has to be compiled, which only many steps repay."""
    if sources.size <= _MOST_UNROLLED and steps >= _STEPS_WORTH_UNROLLING:
        return tuple((0,) * length for length in sources.shape)
    return tuple(map(np.empty, sources.shape))


def packed(task: int, tables: int, wiring: Wiring, start: Array, counts: Array) -> tuple[list[int], Array, int]:
    """`in_graph`'s settings, its last input and its room. The other inputs are the tables, and any uniform numbers."""
    sources, _, terms, moves, _, own_terms = wiring
    whole = sum(part.size for part in wiring)
    out = tables if task == SLOPES else int(counts.sum()) * moves.shape[1]
    settings = [task, tables, out, whole, *sources.shape, *terms.shape, len(own_terms), *moves.shape]
    room = 1 + out + whole + (moves.shape[1] + 1) * len(sources) + spare_room(terms.shape[1], *sources.shape)
    return settings, np.concatenate([*wiring, start, counts], axis=None, dtype=float), room


@jitable
def _in_graph(size: Size, settings: Array, given: Array, results: Array) -> None:
    """The log evidence, and then the slopes or the paths."""
    task, entries, length, whole = int(settings[0]), int(settings[1]), int(settings[2]), int(settings[3])
    states, edges, layers, kinds = int(settings[4]), int(settings[5]), int(settings[6]), int(settings[7])
    own_layers, series, steps = int(settings[8]), int(settings[9]), int(settings[10])
    out, uniforms = results[1 : 1 + length], given[entries:]
    for place in range(length if task == DRAW else 0):
        out[place] = uniforms[place]
    fixed = given[entries + length :] if task == DRAW else uniforms
    numbers, rest = results[1 + length : 1 + length + whole].view(np.int32), results[1 + length + whole :]
    for place in range(whole):
        numbers[place] = np.int32(fixed[place])
    a = states * edges
    b = a + layers * a
    c = b + layers * kinds
    d = c + series * steps
    e = d + own_layers * states
    wiring = (
        numbers[:a].reshape((states, edges)),
        numbers[a:b].reshape((layers, a)),
        numbers[b:c].reshape((layers, kinds)),
        numbers[c:d].reshape((series, steps)),
        numbers[d:e].reshape((own_layers, states)),
        numbers[e:whole].reshape((own_layers, series, steps)),
    )
    start, counts = fixed[whole : whole + states].reshape((1, states)), fixed[whole + states :]
    chances, spare = rest[: (steps + 1) * states].reshape((1, steps + 1, states)), rest[(steps + 1) * states :]
    results[0] = _sweep(size, task, given[:entries], wiring, start, counts, chances, out, spare)


@jitable
def _of_two(settings: Array, given: Array, results: Array) -> None:
    _in_graph(_TWO, settings, given, results)


@jitable
def _of_three(settings: Array, given: Array, results: Array) -> None:
    _in_graph(_THREE, settings, given, results)


@jitable
def _of_any(settings: Array, given: Array, results: Array) -> None:
    _in_graph((results[: int(settings[4])], results[: int(settings[5])]), settings, given, results)


def in_graph(sources: Array) -> Kernel:
    return _IN_GRAPH.get(sources.shape, _IN_GRAPH[None])


sweep, viterbi = Kernel(_sweep), Kernel(_viterbi)
_IN_GRAPH = {(2, 2): Kernel(_of_two), (3, 3): Kernel(_of_three), None: Kernel(_of_any)}
