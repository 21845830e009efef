"""The steady state of a discrete chain."""

import networkx as nx
import numpy as np

from hydedsl.errors import InferenceError, listing
from hydedsl.inference.exact.graph import OutOfReach
from hydedsl.inference.question import value_text
from hydedsl.inference.temporal.markov_system import System
from hydedsl.kernels.markov import FILTER_IN_LOGS
from hydedsl.plan.trellis import Trellis

_MOST_STATES = 2000


def steady_chances(system: System) -> tuple[np.ndarray, bool]:
    """By series and state, under the law of the last step; and whether some series goes round in a cycle.

    Nodes without time keep their chances, and the chain settles within each of their combinations.
    """
    trellis, (sources, places, terms, moves, _, own_terms) = system.trellis, system.wiring
    if len(sources) > _MOST_STATES:
        raise OutOfReach(f"its steps have more than {_MOST_STATES:,} states", next(iter(trellis.states)))
    if (own_terms[..., -1] >= 0).any():
        raise OutOfReach("its last step has data")
    groups = trellis.codes([member for member in trellis.held if not trellis.links.is_timed(member[0])], trellis.held)
    logs = system.chances(FILTER_IN_LOGS)[0][:, -1]
    chances, is_periodic = np.zeros(logs.shape), False
    for move in np.unique(moves[:, -1]):
        layers, matrix = terms[:, move] >= 0, np.zeros((len(sources), len(sources)))
        weights = np.exp(system.tables[terms[layers, move, None] + places[layers]].sum(axis=0))
        np.add.at(matrix, (sources, np.arange(len(sources))[:, None]), weights.reshape(sources.shape))
        series = np.flatnonzero(moves[:, -1] == move)
        for group in np.unique(groups[(logs[series] > -np.inf).any(axis=0)]):
            states, cycles = _recurrent(trellis, matrix, np.flatnonzero(groups == group))
            shares = np.exp(logs[series][:, groups == group]).sum(axis=1)
            chances[np.ix_(series, states)] = shares[:, None] * _balanced(matrix[np.ix_(states, states)])
            is_periodic |= cycles
    return chances, is_periodic


def _recurrent(trellis: Trellis, matrix: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, bool]:
    """The one class of states that is never left, and whether it is periodic."""
    graph = nx.DiGraph(np.argwhere(matrix[np.ix_(states, states)] > 0).tolist())
    # A state in which the law is undefined has no way out, and is not reached.
    classes = [sorted(part) for part in nx.attracting_components(graph) if graph.out_degree(next(iter(part)))]
    name = next((name for name in trellis.states if trellis.links.is_timed(name)), None)
    if len(classes) > 1:
        examples = listing((_in_words(trellis, states[part[0]]) for part in sorted(classes)), 3)
        message = (
            f"there is no single steady state: the chain has {len(classes):,} sets of states that it never leaves,"
            f" those of {examples}"
        )
        span = trellis.links.known.network.nodes[name].span if name else None
        raise InferenceError(message, span, "where it ends depends on its start: `forecast` far ahead to see that")
    if not classes or not np.allclose(matrix[states[classes[0]]].sum(axis=1), 1):
        raise OutOfReach("its law is undefined in some states that it reaches", name)
    return states[classes[0]], not nx.is_aperiodic(nx.DiGraph(graph.subgraph(classes[0])))


def _in_words(trellis: Trellis, state: int) -> str:
    known, words = trellis.links.known, []
    for name in trellis.states:
        values = np.ravel(trellis.values((name, 0), trellis.held)[state])
        words.append(f"{name} = {' '.join(value_text(known.network.nodes[name], known.frame, v) for v in values)}")
    return f"({', '.join(words)})"


def _balanced(matrix: np.ndarray) -> np.ndarray:
    """Of an irreducible chain, a state at a time. Nothing is subtracted, so rare moves keep their digits."""
    for last in range(len(matrix) - 1, 0, -1):
        matrix[:last, last] /= matrix[last, :last].sum()
        matrix[:last, :last] += np.outer(matrix[:last, last], matrix[last, :last])
    chances = np.ones(len(matrix))
    for state in range(1, len(matrix)):
        chances[state] = chances[:state] @ matrix[:state, state]
        chances[: state + 1] /= chances[: state + 1].sum()
    return chances
