"""The sweep of a trellis as a routine that machine code calls, with all its inputs in one row of floats."""

import numpy as np

from hydedsl.jit import Kernel, jitable
from hydedsl.kernels.markov import DRAW, SLOPES, spare_room, sweep_all
from hydedsl.kernels.trellis import Array, Size, Wiring

_TWO, _THREE = ((0, 0), (0, 0)), ((0, 0, 0), (0, 0, 0))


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
    results[0] = sweep_all(size, task, given[:entries], wiring, start, counts, chances, out, spare)


@jitable
def _of_two(settings: Array, given: Array, results: Array) -> None:
    _in_graph(_TWO, settings, given, results)


@jitable
def _of_three(settings: Array, given: Array, results: Array) -> None:
    _in_graph(_THREE, settings, given, results)


@jitable
def _of_any(settings: Array, given: Array, results: Array) -> None:
    _in_graph((results[: int(settings[4])], results[: int(settings[5])]), settings, given, results)


_IN_GRAPH = {(2, 2): Kernel(_of_two), (3, 3): Kernel(_of_three), None: Kernel(_of_any)}


def in_graph(sources: Array) -> Kernel:
    return _IN_GRAPH.get(sources.shape, _IN_GRAPH[None])
