"""Forward-backward, backward sampling and Viterbi on a trellis, whose log weights are sums of entries of `tables`.

Each state is reached by as many edges as any other, and `sources` has the state that each comes from. A *term* is where
a row of a table starts, or -1 for none, and its layer's `places` lead from there to the entry of each edge or state.
Steps whose edges have the same terms share a *move*. `own_terms` weigh the states, step by step.

A series is run in scaled chances. Where what underflows could matter, it is run again in logarithms.
"""

import numpy as np

from hydedsl.jit import Kernel, jitable

FILTER, FILTER_IN_LOGS, SMOOTH, SLOPES, DRAW = range(5)

# A sum of products of chances is exact to rounding above `_SOUND`, if no total was below `_SMALL`. While no chance is
# below `_TINY` and no weight below `_SMALL`, a sum of 0 is truly 0.
_SMALL, _SOUND, _TINY = 1e-100, 1e-150, 1e-200
_NEVER = -np.inf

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
def _forward(
    tables: Array, wiring: Wiring, series: int, weights: Array, scales: Array, start: Array, chances: Array, own: Array
) -> float:
    """The log evidence, or NaN if it takes logarithms."""
    sources, _, _, moves, own_places, own_terms = wiring
    states, edges = sources.shape
    evidence, product, was_faint = 0.0, 1.0, False
    for state in range(states):
        chances[0, state] = np.exp(start[state])
        was_faint |= chances[0, state] < _TINY and start[state] > _NEVER
    for step in range(moves.shape[1]):
        peak = -1e300
        for state in range(states):
            log = 0.0
            for layer in range(len(own_terms)):
                if own_terms[layer, series, step] >= 0:
                    log += tables[np.uint32(own_terms[layer, series, step] + own_places[layer, state])]
            own[state], peak = log, max(peak, log)
        move, total, is_faint = np.uint32(moves[series, step]), 0.0, False
        for state in range(states):
            chance = 0.0
            if own[state] != _NEVER:
                for edge in range(edges):
                    chance += chances[step, np.uint32(sources[state, edge])] * weights[move, state * edges + edge]
                if chance >= _SOUND:
                    chance *= np.exp(own[state] - peak)
                    is_faint |= chance < _TINY
                elif chance != 0 or was_faint or scales[move, 1]:
                    return np.nan
            chances[step + 1, state] = chance
            total += chance
        if not total >= _SMALL:
            return np.nan
        share = 1 / total
        for state in range(states):
            chances[step + 1, state] *= share
        evidence, product, was_faint = evidence + peak + scales[move, 0], product * total, is_faint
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
            for layer in range(len(own_terms)):
                if own_terms[layer, series, step] >= 0:
                    own[state] += tables[own_terms[layer, series, step] + own_places[layer, state]]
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
    wiring: Wiring, series: int, weights: Array, in_logs: bool, chances: Array, flows: Array, count: float, spare: Array
) -> None:
    """Turns filtered chances into smoothed ones, and adds `count` times that of each edge to its move's `flows`."""
    sources, _, _, moves, _, _ = wiring
    states, edges = sources.shape
    earlier, shares = spare[:states], spare[states : states + edges]
    if in_logs:
        _to_shares(chances[moves.shape[1]])
    for state in range(states):
        earlier[state] = 0.0
    for step in range(moves.shape[1] - 1, -1, -1):
        row, move = np.uint32(step), np.uint32(moves[series, step])
        for state in range(states):
            chance = chances[np.uint32(step + 1), state]
            if chance == 0:
                continue
            if in_logs:
                for edge in range(edges):
                    shares[edge] = chances[row, sources[state, edge]] + weights[move, state * edges + edge]
                _to_shares(shares)
            else:
                total = 0.0
                for edge in range(edges):
                    share = chances[row, np.uint32(sources[state, edge])] * weights[move, state * edges + edge]
                    shares[edge], total = share, total + share
                chance *= 1 / total
            for edge in range(edges):
                flow = chance * shares[edge]
                earlier[np.uint32(sources[state, edge])] += flow
                flows[move, state * edges + edge] += count * flow
        for state in range(states):
            chances[row, state], earlier[state] = earlier[state], 0.0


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
    task: int, tables: Array, wiring: Wiring, starts: Array, counts: Array, chances: Array, out: Array, spare: Array
) -> float:
    """The log evidence, in which each series counts `counts` times. `starts` are logarithms, by series and state.

    `chances` is by series, step and state, with a step more in front. It and `starts` may have one series for all.
    `out` gets the slopes by the tables; or it has uniform numbers, which become `counts` paths of each series.
    """
    sources, places, terms, moves, own_places, own_terms = wiring
    (states, edges), kinds, steps = sources.shape, terms.shape[1], moves.shape[1]
    size = kinds * states * edges
    logs = spare[:size].reshape((kinds, states * edges))
    weights = spare[size : 2 * size].reshape((kinds, states * edges))
    flows = spare[2 * size : 3 * size].reshape((kinds, states * edges))
    scales, rest = spare[3 * size : 3 * size + 2 * kinds].reshape((kinds, 2)), spare[3 * size + 2 * kinds :]
    own, shares = rest[:states], rest[states : states + edges]
    _add_up_moves(tables, places, terms, logs)
    _scale_moves(logs, weights, scales)
    for place in range(2 * size, 3 * size):
        spare[place] = 0.0
    for place in range(len(out) if task == SLOPES else 0):
        out[place] = 0.0
    evidence, drawn = 0.0, 0
    for series in range(len(moves)):
        start, found, count = starts[series % len(starts)], chances[series % len(chances)], counts[series]
        log = np.nan if task == FILTER_IN_LOGS else _forward(tables, wiring, series, weights, scales, start, found, own)
        in_logs = log != log
        if in_logs:
            log = _forward_in_logs(tables, wiring, series, logs, start, found, own, shares)
        if not log > _NEVER:
            return log
        evidence += count * log
        if task == FILTER and in_logs:
            for step in range(steps):
                _to_shares(found[step + 1])
        if task in (SMOOTH, SLOPES):
            _backward(wiring, series, logs if in_logs else weights, in_logs, found, flows, count, rest)
        for layer in range(len(own_terms) if task == SLOPES else 0):
            for step in range(steps):
                term = own_terms[layer, series, step]
                for state in range(states if term >= 0 else 0):
                    out[np.uint32(term + own_places[layer, state])] += count * found[step + 1, state]
        for _ in range(int(count) if task == DRAW else 0):
            _draw(wiring, series, logs if in_logs else weights, in_logs, found, out[drawn : drawn + steps], rest)
            drawn += steps
    for layer in range(len(terms) if task == SLOPES else 0):
        for move in range(kinds):
            for edge in range(states * edges if terms[layer, move] >= 0 else 0):
                out[terms[layer, move] + places[layer, edge]] += flows[move, edge]
    return evidence


def _viterbi(tables: Array, wiring: Wiring, start: Array, paths: Array) -> bool:
    """Fills in each series' most probable states, and says whether all have any."""
    sources, places, terms, moves, own_places, own_terms = wiring
    (states, edges), steps = sources.shape, moves.shape[1]
    logs, best, came_from = (
        np.empty((terms.shape[1], states * edges)),
        np.empty((2, states)),
        np.empty((steps, states), np.uint16),
    )
    _add_up_moves(tables, places, terms, logs)
    for series in range(len(moves)):
        for state in range(states):
            best[0, state] = start[state]
        peak, last = 0.0, 0
        for step in range(steps):
            move, old, new, shift = np.uint32(moves[series, step]), np.uint32(step & 1), np.uint32(~step & 1), peak
            peak = _NEVER
            for state in range(states):
                top, source = _NEVER, 0
                for edge in range(edges):
                    log = (best[old, np.uint32(sources[state, edge])] - shift) + logs[move, state * edges + edge]
                    source, top = sources[state, edge] if log > top else source, max(top, log)
                for layer in range(len(own_terms)):
                    if own_terms[layer, series, step] >= 0:
                        top += tables[np.uint32(own_terms[layer, series, step] + own_places[layer, state])]
                best[new, state], came_from[step, state] = top, source
                last, peak = state if top > peak else last, max(peak, top)
            if not peak > _NEVER:
                return False
        for step in range(steps - 1, -1, -1):
            paths[series, step] = last
            last = int(came_from[step, last])
    return True


def packed(task: int, tables: int, wiring: Wiring, start: Array, counts: Array) -> tuple[list[int], Array, int]:
    """`in_graph`'s settings, its last input and its room. The other inputs are the tables, and any uniform numbers."""
    sources, _, terms, moves, _, own_terms = wiring
    whole = sum(part.size for part in wiring)
    out = tables if task == SLOPES else int(counts.sum()) * moves.shape[1]
    settings = [task, tables, out, whole, *sources.shape, *terms.shape, len(own_terms), *moves.shape]
    room = 1 + out + whole + (moves.shape[1] + 1) * len(sources) + spare_room(terms.shape[1], *sources.shape)
    return settings, np.concatenate([*wiring, start, counts], axis=None, dtype=float), room


@jitable
def _in_graph(settings: Array, given: Array, results: Array) -> None:
    """The log evidence, and then the slopes or the paths."""
    task, size, length, whole = int(settings[0]), int(settings[1]), int(settings[2]), int(settings[3])
    states, edges, layers, kinds = int(settings[4]), int(settings[5]), int(settings[6]), int(settings[7])
    own_layers, series, steps = int(settings[8]), int(settings[9]), int(settings[10])
    out, uniforms = results[1 : 1 + length], given[size:]
    for place in range(length if task == DRAW else 0):
        out[place] = uniforms[place]
    fixed = given[size + length :] if task == DRAW else uniforms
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
    results[0] = _sweep(task, given[:size], wiring, start, counts, chances, out, spare)


sweep, viterbi, in_graph = Kernel(_sweep), Kernel(_viterbi), Kernel(_in_graph)
