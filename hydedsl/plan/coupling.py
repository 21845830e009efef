"""Which of some latent cells each cell's law depends on, directly or through deterministic nodes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from scipy import sparse

from hydedsl.evaluate.cells import Cells, pad, ramp
from hydedsl.evaluate.order import Block, in_order
from hydedsl.evaluate.pieces import Piece, by_node, cells_in
from hydedsl.evaluate.reads import reads
from hydedsl.plan.planner import Plan

_MOST_LINKS = 50_000_000


class Entangled(Exception):
    """Too many cells depend on too many of these nodes' cells to list, or a recursion carries them on."""

    def __init__(self, names: frozenset[str]) -> None:
        self.names = names


@dataclass(frozen=True, eq=False)
class Factor:
    """The density of a random or observed piece. `links` has a row for each cell and a column for each variable."""

    piece: Piece
    links: sparse.csr_array


class Coupling:
    """The cells that `masks` pick are *variables*, numbered in `ids` node by node, and -1 elsewhere.

    `computed` has the deterministic pieces that read them, in order.
    """

    def __init__(self, plan: Plan, masks: Mapping[str, np.ndarray]) -> None:
        self._plan = plan
        self.ids: dict[str, np.ndarray] = {}
        self.count = 0
        for name, mask in masks.items():
            self.ids[name] = np.where(mask, self.count + np.cumsum(mask).reshape(mask.shape) - 1, -1)
            self.count += int(np.count_nonzero(mask))
        self._links = {name: _picking(ids.ravel(), self.count) for name, ids in self.ids.items()}
        self._sources = {name: frozenset([name]) for name in masks}
        self.computed: list[Piece] = []
        for block in in_order(plan.computed, plan.known):
            self._follow(block)

    @property
    def reached(self) -> frozenset[str]:
        """The variables' nodes, and those of the `computed` pieces."""
        return frozenset(self._links)

    def sources(self, pieces: Sequence[Piece]) -> frozenset[str]:
        """The variables' nodes that these pieces may depend on."""
        return frozenset().union(*(self._sources.get(parent, ()) for piece in pieces for parent in piece.parents))

    def factors(self) -> Iterator[Factor]:
        for piece in (*self._plan.latent, *self._plan.observed):
            own = piece.cells.read(self.ids[piece.node.name]) if piece.node.name in self.ids else np.array(-1)
            if (own >= 0).any():
                entries = np.broadcast_to(own, piece.cells.full_shape).reshape(prod(piece.cells.shape), -1)
                yield Factor(piece, sum((_picking(entry, self.count) for entry in entries.T), self._read_by(piece)))
            elif piece.parents & self.reached and (links := self._read_by(piece)).nnz:
                yield Factor(piece, links)

    def dependent_cells(self, piece: Piece) -> np.ndarray:
        """A mask of the piece's cells that read some variable."""
        mask, reads_some = np.zeros(piece.mask.shape, bool), np.diff(self._read_by(piece).indptr) > 0
        mask[piece.cells.key] = pad(reads_some.reshape(piece.cells.shape), len(piece.cells.full_shape))
        return mask

    def _follow(self, block: Block) -> None:
        if not (sources := self.sources(block.pieces)):
            return
        if block.recursive:
            raise Entangled(sources)
        [piece] = block.pieces
        name, rows = piece.node.name, np.full(piece.mask.shape, -1)
        rows[piece.cells.key] = np.arange(prod(piece.cells.shape)).reshape(piece.cells.shape)
        if not (links := _picking(rows.ravel(), prod(piece.cells.shape)) @ self._read_by(piece)).nnz:
            return
        self._links[name] = self._links[name] + links if name in self._links else links
        self._sources[name] = self._sources.get(name, frozenset()) | sources
        self.computed.append(piece)

    def _read_by(self, piece: Piece) -> sparse.csr_array:
        known, cells = self._plan.known, piece.cells
        links = sparse.csr_array((prod(cells.shape), self.count), dtype=bool)
        for read in reads(known, piece.law, piece.site().scope):
            if (source := self._links.get(read.ref.node)) is None or read.ref.data:
                continue
            shape = known.frame.shape(known.network.nodes[read.ref.node])
            codes, taken = read.codes(known)
            loose = prod(length for code, length in zip(codes, shape, strict=True) if np.isnan(code).any())
            layout = np.broadcast_shapes(
                pad(np.empty(cells.shape, bool), taken.ndim).shape, taken.shape, *map(np.shape, codes)
            )
            if loose * prod(layout) > _MOST_LINKS:
                raise Entangled(self._sources[read.ref.node])
            pairs = _pairs(cells, codes, taken, shape)
            if np.diff(source.indptr)[pairs.indices].sum() > _MOST_LINKS:
                raise Entangled(self._sources[read.ref.node])
            links = links + pairs @ source
        return links


def latent_masks(plan: Plan, names: Sequence[str]) -> dict[str, np.ndarray]:
    latent = by_node(plan.latent)
    return {name: np.broadcast_to(cells_in(latent[name]), latent[name][0].mask.shape) for name in names}


def _picking(columns: np.ndarray, width: int) -> sparse.csr_array:
    """A row for each entry, with that column set unless it is -1."""
    starts = np.cumulative_sum(columns >= 0, include_initial=True)
    return sparse.csr_array((np.ones(starts[-1], bool), columns[columns >= 0], starts), (len(columns), width))


def _pairs(cells: Cells, codes: list[np.ndarray], taken: np.ndarray, shape: tuple[int, ...]) -> sparse.csr_array:
    """For each of the cells, those that it reads at these codes. A code that is not known may be any."""
    for axis, length in enumerate(shape):
        if (unknown := np.isnan(codes[axis])).any():
            taken, *codes = (array[..., None] for array in (taken, *codes))
            codes[axis] = np.where(unknown[..., None], ramp(length, taken.ndim - 1, taken.ndim), codes[axis])
    flat = np.zeros((), np.int64)
    for code, length in zip(codes, shape, strict=True):
        taken, flat = taken & (code >= 0) & (code < length), flat * length + code.astype(np.int64)
    rows, flat, taken = np.broadcast_arrays(
        pad(np.arange(prod(cells.shape)).reshape(cells.shape), taken.ndim), flat, taken
    )
    found = np.ones(np.count_nonzero(taken), bool), (rows[taken], flat[taken])
    return sparse.csr_array(found, (prod(cells.shape), prod(shape)))
