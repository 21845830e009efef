"""One path of a discrete chain for all the draws of a posterior: that whose mean probability is the greatest found.

No recursion gives it exactly. Each round weighs the draws by how probable they make the path, and takes Viterbi's path
for their weighted mean of logarithms, which can only raise that mean probability.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, softmax

from hydedsl.inference.exact.case import Impossible
from hydedsl.inference.temporal.markov_system import System
from hydedsl.kernels.markov import FILTER
from hydedsl.plan.wiring import of_series

_STARTS, _MOST_ROUNDS, _NEGLIGIBLE = 4, 20, 1e-12


def agreed_paths(system: System, draws: int) -> np.ndarray:
    """States by series and step, the same in each draw. The draws are the first axis of the series."""
    size = system.shape[0] // draws
    copies = [
        replace(system, wiring=of_series(system.wiring, slice(at, at + size))) for at in range(0, size * draws, size)
    ]
    evidence = np.array([copy.chances(FILTER)[1] for copy in copies])

    def logs_of(paths: np.ndarray) -> np.ndarray:
        return np.array([_log_weight(copy, paths) for copy in copies]) - evidence

    def climbed(paths: np.ndarray) -> tuple[float, np.ndarray]:
        for _ in range(_MOST_ROUNDS):
            if np.array_equal(before := paths, paths := _best_on_average(copies, softmax(logs_of(paths)))):
                break
        return logsumexp(logs_of(before)), before

    own = system.best_paths().reshape(draws, size, -1)
    surest = np.argsort(evidence - [_log_weight(*pair) for pair in zip(copies, own, strict=True)])
    starts = list(own[surest[:_STARTS]])
    with suppress(Impossible):  # No path may be possible in every draw.
        starts.append(_best_on_average(copies, np.full(draws, 1 / draws)))
    return np.tile(max(map(climbed, starts), key=lambda found: found[0])[1], (draws, 1))


def _into(system: System, states: np.ndarray) -> np.ndarray:
    """The log weights of the edges into states, which are by series, step and any number. Edges are a fourth axis."""
    sources, places, terms, moves, own_places, own_terms = system.wiring
    logs = np.zeros((*np.broadcast_shapes((*moves.shape, 1), states.shape), sources.shape[1]))
    layers = [*zip(terms[:, moves], places, strict=True), *zip(own_terms, own_places, strict=True)]
    for rows, offsets in layers:
        rows = rows[..., None, None]
        logs += np.where(rows < 0, 0, system.tables[rows + offsets.reshape(len(sources), -1)[states]])
    return logs


def _log_weight(system: System, paths: np.ndarray) -> float:
    sources, logs = system.wiring[0][paths], _into(system, paths[..., None])[:, :, 0]
    logs[:, 0] += system.starts[0][sources[:, 0]]
    logs[:, 1:][sources[:, 1:] != paths[:, :-1, None]] = -np.inf
    return float(logs.max(axis=-1).sum())


def _best_on_average(copies: Sequence[System], shares: np.ndarray) -> np.ndarray:
    first = copies[0]
    sources, (series, steps) = first.wiring[0], first.shape
    pairs = zip(copies, shares, strict=True)
    logs = sum(share * _into(copy, np.arange(len(sources))) for copy, share in pairs if share > _NEGLIGIBLE)
    moves, edges = np.arange(series * steps, dtype=np.int32), np.arange(sources.size, dtype=np.int32)
    no_own = np.empty((0, len(sources)), np.int32), np.empty((0, series, steps), np.int32)
    wiring = sources, edges[None], moves[None] * sources.size, moves.reshape(series, steps), *no_own
    return replace(first, tables=np.ravel(logs), wiring=wiring).best_paths()
