"""Cuts the series of a discrete chain where the state is certain, and counts like stretches once.

Stretches that end alike share that part of the sum, too. For capture histories this comes to what one would write by
hand: counts of birds that survived and were seen, and each year's chance of never being seen again.
"""

import numpy as np

from hydedsl.elimination.alike import Kinds, fingerprint
from hydedsl.kernels.circuit import Circuit
from hydedsl.kernels.trellis import Wiring

_MOST_STEPS, _MOST_EDGES = 500, 4_000_000
# About the nanoseconds that each adds to a gradient.
_ENTRY, _EXPONENTIAL, _STEP, _EDGE = 3, 12, 15, 2


def may_be_cut(wiring: Wiring) -> bool:
    """One long series has few stretches to share, and would take long to look through."""
    sources, _, _, moves, _, _ = wiring
    return len(moves) > 1 and moves.shape[1] <= _MOST_STEPS and moves.size * sources.size <= _MOST_EDGES


def circuit_of(wiring: Wiring, start: np.ndarray, counts: np.ndarray, possible: np.ndarray) -> Circuit | None:
    """If it is cheaper than the forward algorithm. Entries of the tables that are not `possible` are always -inf."""
    sources, _, terms, moves, _, _ = wiring
    leaving = np.argsort(sources, axis=None, kind="stable").reshape(sources.shape)
    kinds, entries = _entries(wiring)
    allowed = np.append(possible, True)[entries].all(axis=-1)[kinds]
    is_open = _on_some_path(allowed, sources, leaving, start > -np.inf)
    if not is_open.any(axis=(2, 3)).all():
        return None
    circuit = _merged(is_open, kinds, entries[:, leaving], leaving // sources.shape[1], counts)
    widths = np.diff(circuit.ends, prepend=0)
    cost = _ENTRY * (circuit.entries.size + len(circuit.leads)) + _EXPONENTIAL * widths[widths > 1].sum()
    uncut = moves.size * (_STEP + _EDGE * sources.size) + _EXPONENTIAL * terms.shape[1] * sources.size
    return circuit if cost < uncut else None


def _entries(wiring: Wiring) -> tuple[np.ndarray, np.ndarray]:
    """The kind of each step, by step and series; and the entries that weigh an edge, by kind, edge and layer."""
    sources, places, terms, moves, own_places, own_terms = wiring
    kinds = Kinds.of(fingerprint(moves, *own_terms).ravel())
    own_terms = own_terms.reshape(len(own_terms), moves.size)
    terms = np.concatenate([terms[:, moves.ravel()[kinds.first]], own_terms[:, kinds.first]]).T[:, None]
    places = np.concatenate([places, own_places.repeat(sources.shape[1], axis=1)]).T
    entries = np.sort(np.where(terms >= 0, terms + places, -1), axis=-1)
    return kinds.of_row.reshape(moves.shape).T, entries[..., entries.max(axis=(0, 1)) >= 0]


def _on_some_path(allowed: np.ndarray, sources: np.ndarray, leaving: np.ndarray, start: np.ndarray) -> np.ndarray:
    """From the allowed edges by step and series, to those by the state that they leave which a whole path takes."""
    (steps, series, _), (states, edges) = allowed.shape, sources.shape
    reached = np.broadcast_to(start, (series, states))
    for step in range(steps):
        allowed[step] &= reached[:, sources.ravel()]
        reached = allowed[step].reshape(series, states, edges).any(axis=-1)
    is_open = allowed[..., leaving]
    for step in range(steps - 2, -1, -1):
        is_open[step] &= is_open[step + 1].any(axis=-1)[:, leaving // edges]
    return is_open


def _merged(
    is_open: np.ndarray, kinds: np.ndarray, entries: np.ndarray, targets: np.ndarray, counts: np.ndarray
) -> Circuit:
    """A node for all that follows a state, up to the next that is certain. Those with the same arcs are one."""
    steps, series, states, _ = is_open.shape
    weights = np.broadcast_to(fingerprint(*np.moveaxis(entries, -1, 0)), entries.shape[:-1])
    is_cut = is_open.any(axis=-1).sum(axis=-1) == 1
    is_cut[0] = True
    prints, ahead = np.zeros((2, steps + 1, series, states), np.uint64)
    for step in range(steps - 1, -1, -1):
        prints[step] = (fingerprint(weights[kinds[step]], ahead[step + 1][:, targets]) * is_open[step]).sum(axis=-1)
        ahead[step] = prints[step] * ~is_cut[step, :, None]
    prints[0] = prints[0].sum(axis=-1, keepdims=True)  # One node adds up the states in which a series may start.
    back, row, state, edge = np.nonzero(is_open[::-1])
    at = steps - 1 - back
    homes = (at * series + row) * states + state * (at > 0)
    nodes = Kinds.of(prints.ravel()[homes])
    heads = np.flatnonzero((np.diff(homes, prepend=-1) != 0) & is_cut[at, row])
    totals = np.bincount(nodes.of_row[heads], counts[row[heads]], len(nodes.first))
    kept = homes == homes[nodes.first][nodes.of_row]
    at, row, state, edge = (each[kept] for each in (at, row, state, edge))
    known = np.append(np.uint64(0), prints.ravel()[homes[nodes.first]])
    order = np.argsort(known)
    leads = order[np.searchsorted(known, ahead[at + 1, row, targets[state, edge]], sorter=order)]
    return Circuit(np.cumsum(np.bincount(nodes.of_row[kept])), totals, leads, entries[kinds[at, row], state, edge])
