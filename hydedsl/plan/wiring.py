"""Tells the kernels which entries of the pieces' tables weigh each edge and state of a trellis."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from hydedsl.elimination.alike import Kinds, fingerprint
from hydedsl.evaluate.cells import broadcast, compact, pad
from hydedsl.evaluate.pieces import Piece, by_node, cells_in
from hydedsl.kernels.trellis import Wiring
from hydedsl.plan.trellis import Member, NoTrellis, Trellis
from hydedsl.plan.windows import MOST_ENTRIES

_FEW_RUNS = 16


class Rows(NamedTuple):
    """A piece's table is by combination of its members, and then has `length` rows. `of_cell` has each cell's."""

    piece: Piece
    of_cell: np.ndarray
    length: int

    @classmethod
    def along(cls, piece: Piece, shape: tuple[int, ...]) -> "Rows":
        """For rows that are laid out as the cells are, with length 1 where they do not differ."""
        return cls(piece, np.arange(prod(shape), dtype=np.int32).reshape(shape), prod(shape))


class _Layers(NamedTuple):
    """Terms by layer, series and step, which all have the same members and the same stride between combinations.

    They count from `offset`, so that those of a table with few rows take one byte.
    """

    terms: np.ndarray
    members: Sequence[Member]
    stride: int
    offset: int


def wire(trellis: Trellis, tables: Sequence[Rows], unknown: Sequence[Piece]) -> tuple[np.ndarray, Wiring]:
    """The tables that pin hidden cells outside the `unknown` pieces, which go before the others; and the wiring."""
    homes = (prod(trellis.panel), trellis.steps)
    if sum(prod(trellis.entries(rows.piece.node.name)) for rows in tables) * prod(homes) > 4 * MOST_ENTRIES:
        raise _too_large(trellis)
    pins, moving, own = [np.zeros(0)], list[_Layers](), list[_Layers]()
    for name, table, terms in _pins(trellis, by_node(unknown)):
        moving.append(_Layers(terms, [(name, 0)], table.shape[1], sum(map(len, pins))))
        pins.append(table.ravel())
    offset = sum(map(len, pins))
    for piece, of_cell, count in tables:
        name, members = piece.node.name, trellis.links.members[piece]
        rows = pad(of_cell, len(piece.cells.full_shape))
        if piece.cells.covers(piece.mask.shape):
            terms = broadcast(rows, piece.mask.shape)
        else:
            terms = np.full(piece.mask.shape, -1, np.int8 if count < 2**7 and rows.max() < 2**7 else np.int32)
            terms[piece.cells.key] = rows.astype(terms.dtype, copy=False)
        first_entries = tuple(slice(1 if axis in piece.event_axes else None) for axis in range(terms.ndim))
        is_own = name not in trellis.states and set(members) <= set(trellis.held)
        layers = _Layers(_by_step(trellis, name, terms[first_entries]), members, count, offset)
        (own if is_own else moving).append(layers)
        offset += count * trellis.size(members)
    (places, terms), (own_places, own_terms) = (
        _joined(trellis, layers, among) for layers, among in ((moving, trellis.edges), (own, trellis.held))
    )
    moves, first = _alike(terms.reshape(len(terms), prod(homes)))
    if len(first) * places.shape[1] > MOST_ENTRIES // 3:
        raise _too_large(trellis)
    terms = np.ascontiguousarray(terms.reshape(len(terms), prod(homes))[:, first], np.int32)
    own_terms = np.require(own_terms, np.int32, ["C", "W"])
    wiring = trellis.sources.astype(np.int32), places, terms, moves.reshape(homes), own_places, own_terms
    return np.concatenate(pins), wiring


def of_series(wiring: Wiring, series: np.ndarray | slice, steps: slice = slice(None)) -> Wiring:
    sources, places, terms, moves, own_places, own_terms = wiring
    moves, own_terms = (np.ascontiguousarray(each[..., series, steps]) for each in (moves, own_terms))
    return sources, places, terms, moves, own_places, own_terms


def _too_large(trellis: Trellis) -> NoTrellis:
    name = next(iter(trellis.states))
    return NoTrellis(f"the steps of `{name}` have too many different tables", name)


def _pins(trellis: Trellis, unknown: Mapping[str, list[Piece]]) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """A cell that is neither unknown nor known, such as one outside its series, is pinned to the first state."""
    for name, states in trellis.states.items():
        if (is_free := cells_in(unknown.get(name, ()))).all():
            continue
        values = trellis.links.known.values[name]
        codes = np.searchsorted(states, np.nan_to_num(compact(values), nan=states[0])).astype(np.int32)
        terms = _by_step(trellis, name, np.broadcast_to(np.where(is_free, np.int32(-1), codes), values.shape), True)
        entries = trellis.values((name, 0), [(name, 0)]).reshape(-1, len(terms))
        for entry, layer in zip(entries.T, terms, strict=True):
            yield name, np.where(entry[:, None] == states, 0, -np.inf), layer[None]


def _by_step(trellis: Trellis, name: str, terms: np.ndarray, keep_empty: bool = False) -> np.ndarray:
    """From a node's axes to layer, series and step. A node without time counts at the first step."""
    series, is_timed = prod(trellis.panel), trellis.links.is_timed(name)
    terms = terms.transpose(trellis.order(name)).reshape(series, trellis.steps if is_timed else 1, -1)
    terms = np.moveaxis(terms, -1, 0)
    if not keep_empty and len(terms) > 1:
        terms = terms[terms.max(axis=(1, 2)) >= 0]
    return terms if is_timed else np.pad(terms, [(0, 0), (0, 0), (0, trellis.steps - 1)], constant_values=-1)


def _joined(trellis: Trellis, groups: Sequence[_Layers], among: Sequence[Member]) -> tuple[np.ndarray, np.ndarray]:
    if sum(len(group.terms) for group in groups) * trellis.size(among) > MOST_ENTRIES:
        raise _too_large(trellis)
    if not groups:
        return np.empty((0, trellis.size(among)), np.int32), np.empty((0, prod(trellis.panel), trellis.steps), np.int32)
    places = np.array([group.offset + trellis.codes(group.members, among) * group.stride for group in groups], np.int32)
    terms = groups[0].terms if len(groups) == 1 else np.concatenate([group.terms for group in groups])
    return places.repeat([len(group.terms) for group in groups], axis=0), terms


def _alike(terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The kind of each column, and the first of each kind. Most come in long runs, which need no sorting."""
    heads = np.append(0, 1 + np.flatnonzero((terms[:, 1:] != terms[:, :-1]).any(axis=0)))
    kinds = Kinds.of(np.broadcast_to(fingerprint(*terms[:, heads]), len(heads)))
    if len(heads) > _FEW_RUNS:
        return np.repeat(kinds.of_row.astype(np.int32), np.diff(heads, append=terms.shape[1])), heads[kinds.first]
    moves = np.empty(terms.shape[1], np.int32)  # `repeat` would copy one entry at a time.
    for run, kind in zip(np.split(moves, heads[1:]), kinds.of_row, strict=True):
        run.fill(kind)
    return moves, heads[kinds.first]
