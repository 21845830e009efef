"""Sorts unknown cells into islands that no evidence links, such as a table's rows, so that each is weighed alone."""

from collections.abc import Sequence
from math import prod

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components

from hydedsl.evaluate.pieces import Piece, by_node, cells_in
from hydedsl.inference.exact.columns import Columns, Variables
from hydedsl.inference.exact.graph import OutOfReach
from hydedsl.inference.question import Question
from hydedsl.network.expressions import Ref, references, walk


class Islands:
    """The `weighed` pieces are those whose chances make the weights: the observed ones, and any that are enumerated.

    Islands are numbered up to `count`, which itself stands for all the cells on which no weight bears.
    """

    def __init__(self, question: Question, unknown: Sequence[Piece], weighed: Sequence[Piece]) -> None:
        self._question, self._variables = question, Variables()
        self._own: dict[Piece, np.ndarray] = {}
        self._of, self.count = np.zeros(1, np.int64), 0
        if weighed:
            self._find([piece for piece in unknown if piece.node.name in question.uncertain], weighed)

    def of_piece(self, piece: Piece) -> np.ndarray:
        """By cell of its layout, in a row."""
        return self._of[self._own[piece]]

    def of_node(self, name: str) -> np.ndarray:
        """By cell, in a row."""
        plan = self._question.plan
        ids = self._variables.ids.get(name, np.full(plan.frame.shape(plan.network.nodes[name]), -1))
        return self._of[ids.ravel()]

    def _find(self, unknown: Sequence[Piece], weighed: Sequence[Piece]) -> None:
        """The graph has a vertex for each unknown cell, and one for each use of a law, between parents and cells."""
        variables, pieces = self._variables, list(dict.fromkeys([*unknown, *weighed]))
        for name, own in by_node(unknown).items():
            variables.add(name, np.broadcast_to(cells_in(own), own[0].mask.shape), is_discrete=False)
        self._mark_drawn_indices(pieces)
        size, arcs = variables.continuous, []
        for piece in pieces:
            self._own[piece] = size + np.arange(prod(piece.cells.shape))
            size += len(self._own[piece])
            arcs += [(parents, self._own[piece]) for parents in self._parents(piece)]
            if piece in unknown:
                cells = np.broadcast_to(piece.cells.read(variables.ids[piece.node.name]), piece.cells.full_shape)
                arcs.append((self._own[piece].repeat(prod(piece.cells.event)), cells.ravel()))
        tails, heads = (np.concatenate([np.zeros(0, np.int64), *(arc[end] for arc in arcs)]) for end in (0, 1))
        tails, heads = tails[tails >= 0], heads[tails >= 0]

        def among(pieces: Sequence[Piece]) -> np.ndarray:
            return np.isin(np.arange(size), np.concatenate([[], *(self._own[piece] for piece in pieces)]))

        # What follows from the data and the posterior alone is the same in all of a draw's trials, and links nothing.
        varies = _reached(tails, heads, among([piece for piece in unknown if piece.is_random]))
        tails, heads = tails[varies[tails]], heads[varies[tails]]
        is_tied = _reached(tails, heads, _reached(heads, tails, among(weighed)))
        _, parts = connected_components(_graph(tails[is_tied[tails]], heads[is_tied[tails]], size), directed=False)
        found, numbers = np.unique(parts[is_tied], return_inverse=True)
        self.count, self._of = len(found), np.full(size + 1, len(found))
        self._of[:-1][is_tied] = numbers

    def _mark_drawn_indices(self, pieces: Sequence[Piece]) -> None:
        """An index that differs from draw to draw may read any cell, as one that is unknown may."""
        plan, ids = self._question.plan, self._variables.ids
        refs = [term for piece in pieces for term in walk(piece.law) if isinstance(term, Ref) and term.node in ids]
        names = {inner.node for ref in refs for index in ref.indices if index for inner in references(index)}
        for name in names - ids.keys() - plan.settled:
            ids[name] = np.full(plan.frame.shape(plan.network.nodes[name]), -1)

    def _parents(self, piece: Piece) -> list[np.ndarray]:
        """Columns of the ids of the cells that each of a piece's cells reads."""
        if piece.parents.isdisjoint(self._variables.ids):
            return []
        try:
            return [column.ids for column in Columns(self._question.plan.known, self._variables, piece, piece.law).all]
        except OutOfReach as reason:
            raise OutOfReach(f"its cells are too densely linked: {reason}") from None


def _graph(tails: np.ndarray, heads: np.ndarray, size: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(tails)), (tails, heads)), (size, size))


def _reached(tails: np.ndarray, heads: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """A mask of the sources and of all to which arcs lead from them."""
    size, starts = len(sources), np.flatnonzero(sources)
    graph = _graph(np.append(tails, np.full(len(starts), size)), np.append(heads, starts), size + 1)
    mask = np.zeros(size + 1, bool)
    mask[breadth_first_order(graph, size, return_predecessors=False)] = True
    return mask[:-1]


def picker(islands: np.ndarray) -> slice | np.ndarray:
    """What takes these columns of an array by island: a slice where that does, of one column if all are the same."""
    first = int(islands[0])
    if (islands == first).all():
        return slice(first, first + 1)
    return slice(first, first + len(islands)) if (np.diff(islands) == 1).all() else islands
