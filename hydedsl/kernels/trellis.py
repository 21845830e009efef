"""A trellis as its kernels see it. Its log weights are sums of entries of `tables`.

Each state is reached by as many edges as any other, and `sources` has the state that each comes from: with as many
edges as states, each in turn. A *term* is a row of a table, or -1 for none. Added to its layer's `places`, it gives the
entry of each edge or state.
Steps whose edges have the same terms share a *move*. `own_terms` weigh the states, step by step.
"""

import numpy as np

from hydedsl.jit import inlined, jitable

STEPS_AT_ONCE = 256  # So that they stay in the cache.
_MOST_UNROLLED, _STEPS_WORTH_UNROLLING = 8 * 8, 50_000

type Size = tuple
"""Two sequences, as long as the states and the edges into each. For tuples, the compiler unrolls the loops."""

type Array = np.ndarray
type Wiring = tuple[Array, Array, Array, Array, Array, Array]
"""`sources` by state and edge; `places` and `terms` by layer and edge or move; `moves` by series and step;
`own_places` by layer and state; `own_terms` by layer, series and step."""


@jitable
def is_wide(states: int, edges: int) -> bool:
    """Whether any state follows any other, and there are enough to go through them in lanes."""
    return states == edges and states > 4


def size_of(sources: Array, steps: int) -> Size:
    """Code for one size has to be compiled, which only many steps repay."""
    if sources.size <= _MOST_UNROLLED and steps >= _STEPS_WORTH_UNROLLING and not is_wide(*sources.shape):
        return tuple((0,) * length for length in sources.shape)
    return tuple(map(np.empty, sources.shape))


@jitable
def add_up_moves(tables: Array, places: Array, terms: Array, logs: Array) -> None:
    for move in range(terms.shape[1]):
        for edge in range(places.shape[1]):
            total = 0.0
            for layer in range(len(terms)):
                if terms[layer, move] >= 0:
                    total += tables[terms[layer, move] + places[layer, edge]]
            logs[move, edge] = total


@jitable
def by_edge(states: int, edges: int, by_state: Array, across: Array) -> None:
    """Lays the moves end to end, each with the states changing fastest."""
    for move in range(len(by_state)):
        for state in range(states):
            for edge in range(edges):
                across[(move * edges + edge) * states + state] = by_state[move, state * edges + edge]


@inlined
def source_of(size: Size, sources: Array, state: int | np.uint32, edge: int) -> np.uint32:
    return np.uint32(edge if len(size[0]) == len(size[1]) else sources[state, edge])


@inlined
def _add_term(size: Size, tables: Array, places: Array, layer: int, term: int, logs: Array) -> None:
    if term >= 0:
        for state in range(len(size[0])):
            logs[state] += tables[np.uint32(term + places[layer, state])]


@inlined
def add_own(size: Size, tables: Array, places: Array, terms: Array, series: int, step: int, logs: Array) -> None:
    if len(terms) == 1:  # Setting up the loop would take as long as a small chain's step.
        _add_term(size, tables, places, 0, terms[0, series, np.uint32(step)], logs)
    else:
        for layer in range(len(terms)):
            _add_term(size, tables, places, layer, terms[layer, series, np.uint32(step)], logs)
