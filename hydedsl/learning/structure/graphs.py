"""Graphs of numbered nodes. A set of nodes is an int with their bits set, and a graph lists each node's parents."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

_FEWEST_PARENTS, _ROWS_FOR_A_PARENT = 3, 10

type Graph = list[int]
type Arc = tuple[int, int]


@dataclass(frozen=True)
class Rules:
    """The parents that each node must have, those that it may have, and how many at most."""

    required: Graph
    allowed: Graph
    most_parents: int

    @classmethod
    def usual(cls, sizes: Sequence[int], rows: int) -> "Rules":
        """For nodes with so many labels. One with a single label has no arcs, and few rows allow few parents."""
        varying = set_of(node for node, size in enumerate(sizes) if size != 1)
        allowed = [0 if size == 1 else varying ^ 1 << node for node, size in enumerate(sizes)]
        return cls([0] * len(sizes), allowed, max(_FEWEST_PARENTS, rows // _ROWS_FOR_A_PARENT))

    def candidates(self, child: int, parents: int) -> np.ndarray:
        """The nodes that could be one more parent."""
        is_full = parents.bit_count() >= self.most_parents
        return np.flatnonzero(flags([0 if is_full else self.allowed[child] & ~parents], len(self.allowed)))

    def allows(self, parent: int, child: int) -> bool:
        return bool(self.allowed[child] >> parent & 1)


def members(nodes: int) -> list[int]:
    found = []
    while nodes:
        found.append((nodes & -nodes).bit_length() - 1)
        nodes &= nodes - 1
    return found


def set_of(nodes: Iterable[int]) -> int:
    return sum(1 << node for node in set(nodes))


def arcs_of(graph: Graph) -> list[Arc]:
    return [(parent, child) for child, parents in enumerate(graph) for parent in members(parents)]


def transposed(graph: Graph) -> Graph:
    """Each node's children."""
    children = [0] * len(graph)
    for parent, child in arcs_of(graph):
        children[parent] |= 1 << child
    return children


def flags(sets: Sequence[int], width: int) -> np.ndarray:
    """A row of booleans for each set."""
    packed = np.frombuffer(b"".join(nodes.to_bytes(width // 8 + 1, "little") for nodes in sets), np.uint8)
    return np.unpackbits(packed.reshape(len(sets), -1), axis=1, count=width, bitorder="little").view(bool)


def parents_first(graph: Graph, preferred: Iterable[int] | None = None, among: int = -1) -> list[int]:
    """The nodes of an acyclic graph in the preferred order, except that each is preceded by its ancestors."""
    order, placed = [], ~among
    pending = list(range(len(graph)) if preferred is None else preferred)[::-1]
    while pending:
        node = pending[-1]
        if missing := graph[node] & ~placed:
            pending.append((missing & -missing).bit_length() - 1)
        elif not placed >> pending.pop() & 1:
            order.append(node)
            placed |= 1 << node
    return order


def ancestors_of(graph: Graph, node: int) -> int:
    found = fresh = graph[node]
    while fresh:
        parents = 0
        for each in members(fresh):
            parents |= graph[each]
        fresh = parents & ~found
        found |= fresh
    return found
