"""The most probable path through a trellis."""

import numpy as np

from hydedsl.jit import Kernel, in_registers, inlined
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
from hydedsl.lanes import LANES, in_each_lane, lanes_at, set_lanes, where_greater


@inlined
def _best_edges(size: Size, sources: Array, old: Array, across: Array, at: int, new: Array, best: Array) -> None:
    states, edges, place = len(size[0]), len(size[1]), np.uint64(at)
    for state in range(states):
        new[state], best[state] = old[source_of(size, sources, state, 0)] + across[place + np.uint64(state)], 0
    for edge in range(1, edges):
        place += np.uint64(states)
        for state in range(states):
            log = old[source_of(size, sources, state, edge)] + across[place + np.uint64(state)]
            best[state], new[state] = max(best[state], edge if log > new[state] else 0.0), max(new[state], log)


@inlined
def _best_edges_in_lanes(states: int, old: Array, across: Array, at: int, new: Array, best: Array) -> None:
    for first in range(0, states, LANES):
        peaks, edges = in_each_lane(old[0]) + lanes_at(across, at + first), in_each_lane(0.0)
        for edge in range(1, states):
            logs = in_each_lane(old[edge]) + lanes_at(across, at + edge * states + first)
            edges = where_greater(logs, peaks, in_each_lane(edge), edges)
            peaks = where_greater(logs, peaks, logs, peaks)
        set_lanes(new, first, peaks)
        set_lanes(best, first, edges)


@inlined
def _trace_back(size: Size, sources: Array, came_by: Array, last: int, path: Array) -> None:
    state = np.uint32(last)
    for step in range(len(path) - 1, -1, -1):
        path[np.uint32(step)] = state
        state = source_of(size, sources, state, came_by[np.uint64(step * len(size[0])) + state])


@Kernel
def viterbi(
    size: Size, tables: Array, wiring: Wiring, scores: Array, stretch: tuple, came_by: Array, paths: Array
) -> bool:
    """Goes through a `stretch` of steps, and says whether each series has a path. After the last, it fills those in.

    `scores` has each state's before the stretch. If more are to come, there is one series, and it gets those after it.
    `came_by` keeps the number of an edge for each step and state.
    """
    sources, places, terms, moves, own_places, own_terms = wiring
    states, edges, steps, (start, stop) = len(size[0]), len(size[1]), moves.shape[1], stretch
    logs, room = np.empty((terms.shape[1], states * edges)), np.empty((3, states + LANES))
    old, new, best = in_registers(size[0], room[0]), in_registers(size[0], room[1]), in_registers(size[0], room[2])
    across = np.zeros(logs.size + LANES)
    add_up_moves(tables, places, terms, logs)
    by_edge(states, edges, logs, across)
    for series in range(len(moves)):
        for state in range(states):
            old[state] = scores[state]
        last = 0
        for begin in range(start, stop, STEPS_AT_ONCE):
            for step in range(begin, min(stop, begin + STEPS_AT_ONCE)):
                at = int(moves[series, np.uint32(step)]) * states * edges
                if is_wide(states, edges):
                    _best_edges_in_lanes(states, old, across, at, new, best)
                else:
                    _best_edges(size, sources, old, across, at, new, best)
                for state in range(states):
                    came_by[np.uint64(step * states + state)] = np.int32(best[state])
                add_own(size, tables, own_places, own_terms, series, step, new)
                for state in range(states):
                    old[state] = new[state]
            peak = -np.inf
            for state in range(states):
                last, peak = state if old[state] > peak else last, max(peak, old[state])
            if not peak > -np.inf:
                return False
            for state in range(states):
                old[state] -= peak
        if stop < steps:
            for state in range(states):
                scores[state] = old[state]
        else:
            _trace_back(size, sources, came_by, last, paths[series])
    return True
