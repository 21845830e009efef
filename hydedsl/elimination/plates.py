"""Elimination where each node has many cells: every step sums out a whole plate of variables at once.

A round takes all the variables that come before their neighbours, so rows go in one round, and nested dimensions from
the inside out. A chain loses every other link in a round.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from scipy import sparse

from hydedsl.elimination.alike import Kinds, equal_rows, fingerprint
from hydedsl.elimination.ordering import greedy_order


@dataclass(frozen=True, eq=False)
class Plate:
    """Tables of one `shape`, one over each row of variables in `members`. Only the first of each kind is computed."""

    members: np.ndarray
    shape: tuple[int, ...]
    kinds: Kinds

    @property
    def entries(self) -> int:
        return prod(self.shape) * len(self.kinds.first)


@dataclass(frozen=True, eq=False)
class Term:
    """The plate `source` adds its tables of the kinds `columns`, `weights` times, to a step's of the kinds `targets`.

    `axes` has the step's axis for each of its own.
    """

    source: int
    axes: tuple[int, ...]
    columns: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class Step:
    """Adds up tables of logarithms, and sums out the first member of each. What is left is a new plate."""

    joined: Plate
    terms: list[Term]


@dataclass(frozen=True)
class Schedule:
    """`plates` are those given, and then what each step leaves. Those without members add up to the whole sum."""

    plates: list[Plate]
    steps: list[Step]


class TooCoupled(Exception):
    def __init__(self, node: int) -> None:
        self.node = node


def schedule(
    plates: Sequence[Plate], nodes: np.ndarray, sizes: np.ndarray, turns: np.ndarray, entries: float, steps: int
) -> Schedule:
    """`nodes` has each variable's node, and `sizes` each node's states. Neighbours that tie go by `turns`.

    Past these `entries` or `steps`, it names a node that is in the way.
    """
    result, nodes_rank = Schedule(list(plates), []), _node_order(plates, nodes, sizes)
    open_rows = {place: np.arange(len(plate.members)) for place, plate in enumerate(plates) if plate.shape}
    while open_rows:
        links = neighbours([result.plates[place].members[rows] for place, rows in open_rows.items()], len(nodes))
        volumes = links @ np.log(sizes)[nodes]
        firsts = _firsts(links, nodes, volumes, nodes_rank[nodes], turns)
        if not len(fitting := firsts[volumes[firsts] <= np.log(entries)]):
            raise TooCoupled(_commonest(nodes[links[[firsts[0]]].indices]))
        for members in _scopes(links, fitting, nodes):
            step = _step(result.plates, open_rows, members, tuple(sizes[nodes[members[0]]].tolist()), len(nodes))
            entries -= step.joined.entries
            if entries < 1 or len(result.steps) == steps:
                raise TooCoupled(_commonest(nodes[members]))
            result.steps.append(step)
            result.plates.append(Plate(members[:, 1:], step.joined.shape[1:], step.joined.kinds))
            if members.shape[1] > 1:
                open_rows[len(result.plates) - 1] = np.arange(len(members))
    return result


def neighbours(scopes: Sequence[np.ndarray], count: int) -> sparse.csr_array:
    """Which variables share a row of any of these matrices. Each that is in one is its own neighbour."""
    widths = np.repeat([scope.shape[1] for scope in scopes], list(map(len, scopes)))
    members = np.concatenate(scopes, axis=None)
    rows = sparse.csr_array((np.ones(len(members), bool), members, np.cumulative_sum(widths, include_initial=True)))
    rows.resize(len(widths), count)
    return (rows.T @ rows).tocsr().sorted_indices()


def before_their_neighbours(links: sparse.csr_array, rank: np.ndarray) -> np.ndarray:
    """The variables of least rank in their neighbourhoods. No two of them are neighbours."""
    present = np.flatnonzero(np.diff(links.indptr))
    return present[np.minimum.reduceat(rank[links.indices], links.indptr[present]) == rank[present]]


def _node_order(plates: Sequence[Plate], nodes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    scopes = [np.unique(nodes[plate.members[0]]) for plate in plates]
    starts = np.cumsum([0, *map(len, scopes)])
    return greedy_order(starts, np.concatenate(scopes), sizes, np.zeros(len(sizes)), 0)


def _firsts(
    links: sparse.csr_array, nodes: np.ndarray, volumes: np.ndarray, rank: np.ndarray, turns: np.ndarray
) -> np.ndarray:
    """The nodes' order holds within a row. Variables that join several cells of a node wait, the smallest first."""
    by_node = sparse.csr_array((np.ones(len(nodes), bool), nodes, np.arange(len(nodes) + 1)))
    joins_cells = np.diff(links.indptr) > np.diff((links @ by_node).indptr)
    order = np.lexsort((turns, rank, np.where(joins_cells, volumes.round(6), 0)))
    return before_their_neighbours(links, np.argsort(order))


def _scopes(links: sparse.csr_array, chosen: np.ndarray, nodes: np.ndarray) -> Iterator[np.ndarray]:
    """Each variable and then its neighbours, in a matrix for each sequence of nodes."""
    degrees = np.diff(links.indptr)[chosen]
    for degree in np.unique(degrees):
        own = chosen[degrees == degree, None]
        around = links.indices[links.indptr[own] + np.arange(degree)]
        members = np.column_stack([own, around[around != own].reshape(len(own), -1)])
        yield from (members[rows] for rows in equal_rows(nodes[members]))


def _step(
    plates: Sequence[Plate], open_rows: dict[int, np.ndarray], members: np.ndarray, shape: tuple[int, ...], count: int
) -> Step:
    """Takes the rows that hold one of the first members out of `open_rows`."""
    row_of = np.full(count, -1)
    row_of[members[:, 0]] = np.arange(len(members))
    parts, prints = list[tuple[int, tuple[int, ...], np.ndarray, np.ndarray]](), np.zeros(len(members), np.uint64)
    for place, rows in list(open_rows.items()):
        targets = row_of[plates[place].members[rows]].max(axis=1)
        if not (taken := targets >= 0).any():
            continue
        open_rows[place], rows, targets = rows[~taken], rows[taken], targets[taken]
        if taken.all():
            del open_rows[place]
        axes = (plates[place].members[rows][:, :, None] == members[targets][:, None, :]).argmax(axis=2)
        for group in equal_rows(axes):
            columns = plates[place].kinds.of_row[rows[group]]
            np.add.at(prints, targets[group], fingerprint(len(parts), columns))
            parts.append((place, tuple(axes[group[0]].tolist()), columns, targets[group]))
    kinds = Kinds.if_worthwhile(prints)
    terms = [_term(*part, kinds) for part in parts]
    return Step(Plate(members, shape, kinds), terms)


def _term(source: int, axes: tuple[int, ...], columns: np.ndarray, rows: np.ndarray, kinds: Kinds) -> Term:
    computed, width = kinds.first[kinds.of_row[rows]] == rows, columns.max() + 1
    pairs, weights = np.unique(kinds.of_row[rows[computed]] * width + columns[computed], return_counts=True)
    return Term(source, axes, pairs % width, pairs // width, weights)


def _commonest(nodes: np.ndarray) -> int:
    return int(np.bincount(nodes.ravel()).argmax())
