"""A problem laid out for simulation: a graph of its cells, and the stages in which the decisions release them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from hydedsl.decisions.agenda import agenda_of
from hydedsl.decisions.problem import Cell, Problem
from hydedsl.decisions.terms import terms_of
from hydedsl.evaluate.forward import entries_of
from hydedsl.evaluate.order import Block, in_order
from hydedsl.evaluate.pieces import Piece, by_node, cells_in
from hydedsl.inference.exact.columns import Columns, Variables
from hydedsl.inference.exact.graph import OutOfReach

_MOST_CELLS = 200_000


@dataclass(frozen=True)
class Stage:
    """The cells and the terms of the utility that have waited only for one turn. The first stage waits for none.

    `size` is roughly its work for each draw, in simple cells.
    """

    blocks: list[Block]
    terms: list[Piece]
    size: int


class Layout:
    """`past` masks the cells that are not drawn from their laws, since evidence or a posterior bears on them.

    `computed` are the variables that follow from their `parents` for certain, and `terms` those that the utility adds.
    Raises `Affected` or `OutOfReach`.
    """

    def __init__(self, problem: Problem) -> None:
        question, terms = problem.question, terms_of(problem)
        self.problem, self.known, self.constant = problem, question.plan.known, terms.constant
        kept = {name: mask for name, mask in question.given.items() if name in question.read}
        self.past = _masks(question.plan.latent, kept)
        self._variables, self.parents = Variables(), dict[int, Sequence[int]]()
        for name, mask in _masks(terms.unknown, kept).items():
            self._variables.add(name, mask, is_discrete=False)
        self.ids, self._count = self._variables.ids, self._variables.continuous
        if self._count + sum(np.count_nonzero(term.mask) for term in terms.pieces) > _MOST_CELLS:
            raise OutOfReach(f"the utilities and decisions rest on more than {_MOST_CELLS:,} unknown cells")
        decisions, needed = {node.name for node in problem.decisions}, set(question.plan.latent)
        pieces = [piece for piece in terms.unknown if piece.node.name not in decisions]
        self.computed: set[int] = set()
        for piece in pieces:
            self._link(piece, self.ids[piece.node.name])
        self._tie([each for name, mask in self.past.items() for each in self.ids[name][mask].tolist()])
        self._terms = {term: self._numbered(term) for term in terms.pieces}
        self.terms = {each for term, ids in self._terms.items() for each in ids[term.mask].tolist()}
        for variable in range(self._count):
            self.parents.setdefault(variable, ())
        evidence = {each for piece in question.plan.observed for each in np.unique(self._read_by(piece)).tolist()}
        self.agenda = agenda_of(problem, self.variable, self.parents, evidence - {-1})
        self._forward = [piece for piece in pieces if piece not in needed]

    def variable(self, cell: Cell) -> int:
        return int(self.ids[cell.node][cell.codes]) if cell.node in self.ids else -1

    @cached_property
    def cells(self) -> dict[int, Cell]:
        found = (Cell(name, tuple(at)) for name, ids in self.ids.items() for at in np.argwhere(ids >= 0).tolist())
        return {self.variable(cell): cell for cell in found}

    def holds_text(self, variable: int) -> bool:
        """Whether its values are codes whose order may mean nothing."""
        node = self.problem.network.nodes[self.cells[variable].node]
        return node.labels is not None and self.problem.choices(node.name).dtype.kind not in "ifM"

    @cached_property
    def sizes(self) -> list[int]:
        """How many choices each turn has."""
        return [len(self.problem.choices(cell.node)) for cell in self.problem.open_cells]

    @cached_property
    def stages(self) -> list[Stage]:
        places = np.array([*(self.agenda.after[variable] + 1 for variable in range(self._count)), -1])

        def by_stage(pieces: dict[Piece, np.ndarray]) -> list[list[Piece]]:
            parts: list[list[Piece]] = [[] for _ in range(len(self.sizes) + 1)]
            for piece, ids in pieces.items():
                for stage in np.unique((own := places[ids])[piece.mask]):
                    parts[stage] += filter(None, [piece.within(own == stage)])
            return parts

        drawn, terms = by_stage({piece: self.ids[piece.node.name] for piece in self._forward}), by_stage(self._terms)
        return [
            Stage(in_order(pieces, self.known), own, sum(map(self._size, pieces + own)))
            for pieces, own in zip(drawn, terms, strict=True)
        ]

    def _size(self, piece: Piece) -> int:
        labels = len(self.problem.choices(piece.node.name)) if piece.node.labels and piece.is_random else 1
        return max(entries_of(self.known, piece), prod(piece.cells.full_shape) * labels)

    def blocks_for(self, variables: Sequence[int]) -> list[Block]:
        """Those that work out just these computed variables."""
        names = {self.cells[variable].node for variable in variables}
        pieces = [piece for piece in self._forward if piece.node.name in names]
        parts = (piece.within(np.isin(self.ids[piece.node.name], variables)) for piece in pieces)
        return in_order(list(filter(None, parts)), self.known)

    def _read_by(self, piece: Piece) -> np.ndarray:
        columns = Columns(self.known, self._variables, piece, piece.law)
        return columns.ids(columns.continuous)

    def _link(self, piece: Piece, ids: np.ndarray) -> None:
        read = self._read_by(piece)
        own = np.broadcast_to(piece.cells.read(ids), piece.cells.full_shape).reshape(len(read), -1)
        for entries, parents in zip(own.tolist(), read.tolist(), strict=True):
            entries = [each for each in entries if each >= 0]
            self.parents |= dict.fromkeys(entries, tuple(sorted(set(parents) - {-1})))
            if not piece.is_random:
                self.computed.update(entries)
            elif len(entries) > 1:
                self._tie(entries)

    def _tie(self, variables: Sequence[int]) -> None:
        """A hidden parent stands for whatever makes these depend on each other."""
        self.parents |= {each: (*self.parents.get(each, ()), self._count) for each in variables}
        self._count += 1

    def _numbered(self, term: Piece) -> np.ndarray:
        ids = np.where(term.mask, self._count - 1 + np.cumsum(term.mask).reshape(term.mask.shape), -1)
        self._count += int(np.count_nonzero(term.mask))
        self._link(term, ids)
        self.computed.difference_update(ids[term.mask].tolist())
        return ids


def _masks(pieces: Sequence[Piece], more: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    own = {name: np.broadcast_to(cells_in(each), each[0].mask.shape) for name, each in by_node(pieces).items()}
    return {name: np.asarray(own.get(name, False) | more.get(name, False)) for name in own | more}
