"""The unit of evaluation: the cells of one node that follow one law."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import networkx as nx
import numpy as np

from hydedsl.errors import DataError
from hydedsl.evaluate.cells import Cells, both, compact, either
from hydedsl.evaluate.counting import lies_within, run
from hydedsl.evaluate.expressions import Evaluator, Scope
from hydedsl.network.distributions import FAMILIES
from hydedsl.network.expressions import references
from hydedsl.network.laws import Choice, Draw, Law, Ordered, Point, base_draw, leaves
from hydedsl.network.learnable import is_learned, not_yet_learned
from hydedsl.network.network import Node, reachable
from hydedsl.network.tables import written_table

_FEWEST_IN_A_SITE, _MOST_SITES = 2**13, 12


@dataclass(frozen=True, eq=False)
class Piece:
    """`mask` has the node's shape. `vector_axes` are those of the line from which the law comes."""

    node: Node
    law: Law
    vector_axes: tuple[int, ...]
    mask: np.ndarray

    @cached_property
    def is_random(self) -> bool:
        return not all(isinstance(leaf, Point) for leaf in leaves(self.law))

    @cached_property
    def event_axes(self) -> tuple[int, ...]:
        """The axes that one draw spans."""
        draws = [(leaf, base_draw(leaf)) for leaf in leaves(self.law)]
        rank = max(1 if isinstance(leaf, Ordered) else FAMILIES[d.family].rank if d else 0 for leaf, d in draws)
        return self.vector_axes[len(self.vector_axes) - rank :]

    @cached_property
    def parents(self) -> frozenset[str]:
        return frozenset(self.table[0] if self.table else (ref.node for ref in references(self.law)))

    @cached_property
    def table(self) -> tuple[tuple[str, ...], np.ndarray] | None:
        """The parents and chances, if one cell's law is a written table. The checker has made sure of its numbers."""
        match self.node, self.law:
            case Node(axes=(), labels=tuple()), Draw("Categorical", (("p", picked),)):
                return written_table(picked)
        return None

    @cached_property
    def cells(self) -> Cells:
        return Cells.of(self.mask, self.event_axes)

    def forget_cells(self) -> None:
        """Those of scattered blanks take twice the room of the data."""
        vars(self).pop("cells", None)

    def within(self, mask: np.ndarray) -> Piece | None:
        """The part that lies in a mask, if any. A draw that spans several cells stays whole."""
        mask = compact(np.asarray(mask))
        if self.event_axes and mask.ndim:
            mask = mask.any(axis=self.event_axes, keepdims=True)
        if mask.all():
            return self
        if not mask.any():
            return None
        inside = both(compact(self.mask), mask)
        return replace(self, mask=np.broadcast_to(inside, self.mask.shape)) if inside.any() else None

    def scope_at(self, codes: Sequence[np.ndarray], ndim: int) -> Scope:
        """That of its law in the cells with these codes. Any that is not a code stands for the nearest."""
        axes = enumerate(zip(self.node.axes, codes, self.mask.shape, strict=True))
        valid = {
            name: own if lies_within(own, length) else np.nan_to_num(own).clip(0, length - 1)
            for axis, (name, own, length) in axes
            if axis not in self.vector_axes
        }
        return Scope({name: own.astype(np.int64, copy=False) for name, own in valid.items()}, ndim)

    def site(self, draws: int | None = None, cells: Cells | None = None) -> Site:
        return Site(self, cells or self.cells, draws)

    def sites(self) -> Iterator[Site]:
        """A long list of scattered cells comes in a few parts, since all that they read is copied for each."""
        cells = self.cells
        if len(cells.shape) != 1 or cells.is_sliced or cells.shape[0] <= _FEWEST_IN_A_SITE:
            yield self.site()
            return
        size = max(_FEWEST_IN_A_SITE, cells.shape[0] // _MOST_SITES + 1)
        for start in range(0, cells.shape[0], size):
            yield self.site(cells=cells.at(run(start, min(start + size, cells.shape[0]))))


@dataclass(frozen=True, eq=False)
class Site:
    """Cells of a piece, ready for its law to be evaluated in them: in each of `draws`, if that is given."""

    piece: Piece
    cells: Cells
    draws: int | None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cells.shape if self.draws is None else (self.draws, *self.cells.shape)

    @cached_property
    def codes(self) -> list[np.ndarray]:
        """Each cell's code along each of the node's axes."""
        front = () if self.draws is None else (None,)
        return [index[(*front, ..., *[0] * len(self.cells.event))] for index in self.cells.indices]

    @cached_property
    def scope(self) -> Scope:
        axes = enumerate(self.piece.node.axes)
        positions = {name: self.codes[axis] for axis, name in axes if axis not in self.piece.vector_axes}
        return Scope(positions, len(self.shape))

    @property
    def entry_axes(self) -> list[int]:
        """The axes of the law's vector or matrix whose entries are drawn, or computed, one by one."""
        return [axis for axis in self.piece.vector_axes if axis not in self.piece.event_axes]

    def cell_at(self, found: np.ndarray) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Where a mask over this site first holds, and which of the node's cells that is."""
        ndim = len(self.shape) + len(self.cells.event)
        place = (*map(int, np.unravel_index(np.argmax(found), found.shape)), *[0] * ndim)[:ndim]
        # Any further axes of the mask are a vector's entries only if they are as long.
        within = tuple(
            min(p, n - 1) for p, n in zip(place[self.draws is not None :], self.cells.full_shape, strict=True)
        )
        cell = tuple(int(np.broadcast_to(index, self.cells.full_shape)[within]) for index in self.cells.indices)
        return place[: len(self.shape)], cell


def pieces_of(node: Node, lines: np.ndarray, evaluator: Evaluator) -> Iterator[Piece]:
    """A node's pieces, given the line of each cell. Where what is known settles a `Choice`, its branches part."""
    if is_learned(node):
        raise not_yet_learned(node)
    for piece in line_pieces(node, lines):
        yield from _settled(piece, evaluator)


def line_pieces(node: Node, lines: np.ndarray) -> Iterator[Piece]:
    """A piece for each line that has cells."""
    for number, line in enumerate(node.lines):
        if (mask := compact(lines) == number).any():
            yield Piece(node, line.law, line.vector_axes, np.broadcast_to(mask, lines.shape))


def _settled(piece: Piece, evaluator: Evaluator) -> Iterator[Piece]:
    if not isinstance(law := piece.law, Choice):
        yield piece
        return
    site, undecided = piece.site(), -1
    chosen = np.full(site.shape, len(law.conditions))
    for place, condition in reversed(list(enumerate(law.conditions))):
        holds = evaluator(condition, site.scope)
        chosen = np.where(np.isnan(holds), undecided, np.where(holds != 0, place, chosen))
    if (uncovered := chosen == len(law.branches)).any():
        cell = evaluator.frame.cell_name(piece.node, site.cell_at(uncovered)[1])
        raise DataError(f"no row fits the data of {cell}", law.span, "add a row for it, or one with `_`")
    for place in np.unique(chosen):
        mask = np.zeros(piece.mask.shape, bool)
        mask[site.cells.key] = (chosen == place)[(..., *[None] * len(site.cells.event))]
        if place == undecided:
            yield replace(piece, mask=mask)
        else:
            yield from _settled(replace(piece, law=law.branches[place], mask=mask), evaluator)


def by_node(pieces: Iterable[Piece]) -> Mapping[str, list[Piece]]:
    grouped: dict[str, list[Piece]] = {}
    for piece in pieces:
        grouped.setdefault(piece.node.name, []).append(piece)
    return grouped


def arcs_of(pieces: Iterable[Piece]) -> nx.DiGraph:
    """From the nodes that they read to their own."""
    return nx.DiGraph((parent, piece.node.name) for piece in pieces for parent in sorted(piece.parents))


def carriers(names: Collection[str], pieces: Iterable[Piece]) -> set[str]:
    """These nodes, and those of the pieces that read them, however indirectly."""
    arcs = arcs_of(pieces)
    arcs.add_nodes_from(names)
    return reachable(arcs, names)


def sources_of(names: Collection[str], pieces: Iterable[Piece]) -> set[str]:
    """These nodes, and those that their pieces read, however indirectly."""
    grouped, found, pending = by_node(pieces), set(names), list(names)
    while pending:
        pending += (parents := {name for piece in grouped.get(pending.pop(), ()) for name in piece.parents} - found)
        found |= parents
    return found


def cells_in(pieces: Iterable[Piece]) -> np.ndarray:
    """A mask, which broadcasts to the node's shape, of the cells in any of one node's pieces."""
    return reduce(either, (compact(piece.mask) for piece in pieces), np.array(False))
