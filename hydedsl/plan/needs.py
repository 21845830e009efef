"""Follows cells back to those that they depend on, finding what is missing on the way; or on to their descendants."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from enum import IntEnum
from functools import reduce

import numpy as np

from hydedsl.data import Observations
from hydedsl.errors import DataError, ModelError, listing
from hydedsl.evaluate.cells import both, compact, either, pad, take
from hydedsl.evaluate.counting import lies_within
from hydedsl.evaluate.expressions import Evaluator
from hydedsl.evaluate.order import components
from hydedsl.evaluate.pieces import Piece, Site, by_node, line_pieces
from hydedsl.evaluate.reads import Read, reads
from hydedsl.network.expressions import Anchor, Lag, Position, Ref
from hydedsl.network.labels import label_text
from hydedsl.network.network import Network
from hydedsl.plan.settling import settle


class _Demand(IntEnum):
    """How much must be in order for a cell. Where less is demanded, the cell may come out as NaN."""

    LABELS = 0  # Its indexes are labels.
    STEPS = 1  # And its lags stay within the time.
    INPUTS = 2  # And no input is missing.


class Needs:
    """`groups` are the network's strongly connected nodes, parents first. `pieces` are all that are not observed."""

    def __init__(
        self, known: Evaluator, observations: Observations, groups: Sequence[Sequence[str]], pieces: list[Piece]
    ) -> None:
        self._known, self._observations, self._groups = known, observations, groups
        self._pieces = by_node(pieces)
        self._wanted: dict[str, np.ndarray] = {}
        self.reached: dict[str, np.ndarray] = {}
        self._blanks: dict[tuple[str, bool], np.ndarray | None] = {}
        self.lacks_inputs = False

    def require(self, pieces: Sequence[Piece], demand: _Demand = _Demand.INPUTS) -> None:
        for piece in pieces:
            if piece in self._pieces.get(piece.node.name, ()):
                self._want(piece.node.name, compact(piece.mask))
            else:
                self._visit(piece, demand)
        for names in reversed(self._groups):
            # Going round a cycle again is only needed across gaps in what is observed.
            while any([self._catch_up(name, demand) for name in names]):  # noqa: C419 (each must run)
                pass

    def sources(self, cells: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
        """Masks of these cells of the pieces and of all that they read, whether that is defined or not."""
        self._wanted |= cells
        self.require([], _Demand.LABELS)
        return self.reached

    def check_the_rest(self, requested: Collection[str]) -> None:
        pieces = [piece for group in self._pieces.values() for piece in group]
        random = [piece for piece in pieces if piece.is_random]
        self.require([piece for piece in random if piece.node.name in requested])
        self.require(random, _Demand.STEPS)
        self.require(pieces, _Demand.LABELS)

    def _want(self, name: str, cells: np.ndarray) -> None:
        self._wanted[name] = either(self._wanted[name], cells) if name in self._wanted else cells

    def _catch_up(self, name: str, demand: _Demand) -> bool:
        if name not in self._wanted:
            return False
        visited = self.reached.get(name, np.array(False))
        fresh = both(self._wanted.pop(name), ~visited)
        parts = [part for piece in self._pieces[name] if (part := piece.within(fresh))]
        self.reached[name] = reduce(either, (compact(part.mask) for part in parts), either(visited, fresh))
        for part in parts:
            self._visit(part, demand)
        return bool(parts)

    def _visit(self, piece: Piece, demand: _Demand) -> None:
        if piece.table and all(self._known.network.nodes[name].lines for name in piece.parents):
            self._wanted |= dict.fromkeys(filter(self._pieces.__contains__, piece.parents), np.array(True))
            return
        with suppress(DataError, ModelError):
            for site in piece.sites():
                self._follow(site, demand)
            return
        self._follow(piece.site(), demand)  # The same fault, with the cells of all the parts.

    def _follow(self, site: Site, demand: _Demand) -> None:
        for read in reads(self._known, site.piece.law, site.scope):
            ref = read.ref
            self._check_codes(site, read, demand)
            blanks = self._blanks_of(ref) if ref.data or not self._known.network.nodes[ref.node].lines else None
            if blanks is not None and not (ref.data and read.skips_blanks):
                self._check_inputs(site, read, blanks & read.cells(self._known), demand)
            if ref.node in self._pieces and not ref.data:
                self._want(ref.node, read.cells(self._known))

    def _blanks_of(self, ref: Ref) -> np.ndarray | None:
        if (key := (ref.node, ref.data)) not in self._blanks:
            array = self._known.source(ref)
            blanks = np.isnan(array) & self._known.frame.exists(self._known.network.nodes[ref.node])
            self._blanks[key] = blanks if blanks.any() else None
        return self._blanks[key]

    def _check_inputs(self, site: Site, read: Read, missing: np.ndarray, demand: _Demand) -> None:
        if not missing.any():
            return
        self.lacks_inputs = True
        if demand is _Demand.INPUTS:
            node, frame = self._known.network.nodes[read.ref.node], self._known.frame
            cell, *others = map(tuple, np.argwhere(missing)[:100].tolist())
            more = f", like {listing((frame.cell_name(node, other) for other in others), 3)}" if others else ""
            message = f"{frame.cell_name(node, cell)} is missing{more}, but `{site.piece.node.name}` depends on it"
            hint = f"fill it in, or give `{node.name}` a distribution so that it is inferred"
            raise DataError(message, self._observations.place(node.name, cell), hint)

    def _check_codes(self, site: Site, read: Read, demand: _Demand) -> None:
        frame, node = self._known.frame, self._known.network.nodes[read.ref.node]
        computed = [axis for axis, index in enumerate(read.ref.indices) if index and not isinstance(index, Position)]
        if not computed:
            return
        codes, taken = read.codes(self._known)
        for axis in computed:
            index, name, code = read.ref.indices[axis], node.axes[axis], codes[axis]
            first, last = 0, len(frame.labels[name]) - 1
            if frame.series and frame.is_ragged(node.axes) and name == frame.series.time:
                member = np.nan_to_num(codes[node.axes.index(frame.series.per)]).astype(np.int64).clip(0)
                first, last = (take(ends, [member], code.ndim) for ends in (frame.series.first, frame.series.last))
            elif lies_within(code, last + 1):
                continue
            outside = ((code < first) | (code > last)) & taken
            if not outside.any() or (isinstance(index, Lag) and demand is _Demand.LABELS):
                continue
            cell = frame.cell_name(site.piece.node, site.cell_at(outside)[1])
            if isinstance(index, Lag):
                hint = f"give the first steps a line of their own, such as `{site.piece.node.name}[first] ~ ...`"
                raise ModelError(f"{cell} reaches before the first step of `{node.name}`", read.ref.span, hint)
            what = "a step past an end" if isinstance(index, Anchor) else "something that is not a label"
            labels = listing(map(label_text, frame.labels[name][:20].tolist()))
            message = f"with this data, {cell} indexes `{node.name}` by {what} of `{name}`"
            raise DataError(message, read.ref.span, f"the labels of `{name}` are {labels}")


def descendants(network: Network, observations: Observations, cells: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Masks of these cells and of all that may depend on them, whatever values the observed nodes take."""
    found = settle(network, observations, hidden=[name for name, node in network.nodes.items() if node.lines])
    masks = dict(cells)

    def spread(name: str, in_cycle: bool) -> bool:
        node = network.nodes[name]
        before = masks.get(name, np.zeros(observations.frame.shape(node), bool))
        mask = np.array(before)
        for piece in line_pieces(node, observations.lines[name]):
            for read in reads(found.known, piece.law, piece.site().scope):
                if read.ref.node in masks and not read.ref.data:
                    met = read.meets(found.known, masks[read.ref.node], len(piece.cells.shape))
                    mask[piece.cells.key] |= pad(met, len(piece.cells.full_shape))
        if in_cycle and network.time and network.time.name in node.axes:
            # A chain hands a change on to all its later steps, which saves going round once for each.
            mask = np.logical_or.accumulate(mask, node.axes.index(network.time.name))
        if has_grown := not np.array_equal(mask, before):
            masks[name] = mask
        return has_grown

    for names, is_cycle in components(network.graph):
        while any([spread(name, is_cycle) for name in names if network.nodes[name].lines]) and is_cycle:  # noqa: C419
            pass
    return masks
