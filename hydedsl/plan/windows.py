"""Evaluates a piece in every combination of the members of a trellis that it depends on."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod

import numpy as np

from hydedsl.evaluate.cells import Cells, compact, pad, ramp
from hydedsl.evaluate.enumeration import Enumeration, Variables
from hydedsl.evaluate.expressions import Evaluator, Scope
from hydedsl.evaluate.laws import Branch, Distribution, resolve
from hydedsl.evaluate.pieces import Piece
from hydedsl.network.arrays import Array, is_symbolic, namespace
from hydedsl.network.expressions import Anchor, Lag, Position, Reduce, Ref, Term, children
from hydedsl.network.network import Node
from hydedsl.plan.trellis import Links, NoTrellis, Trellis

MOST_ENTRIES = 60_000_000
"""Of the tables of a chain, and of its states at all steps."""
_MOST_ROUNDS, _MOST_VALUES = 200, 2000


class Window(Enumeration):
    """Its `site` has a draw for each combination. What is the same at all steps, or in all series, has length 1 there.

    Hidden nodes are read from the combination even where they are known, since the trellis pins them there.
    """

    def __init__(
        self, outer: Evaluator, trellis: Trellis, piece: Piece, cells: Cells | None = None, repeats: int = 1
    ) -> None:
        """Each combination comes `repeats` times in a row."""
        links = trellis.links
        super().__init__(outer, Variables({}, {}, links.computed), np.zeros((0, 0)), np.zeros(0))
        self._trellis, self.members = trellis, links.members.get(piece, [])
        self.site = piece.site(trellis.size(self.members) * repeats, cells)
        self._repeats = repeats
        self._banks: dict[str, np.ndarray] = {}

    def branches(self) -> list[Branch]:
        return resolve(self, self.site)

    def own_value(self) -> Array:
        name, cells = self.site.piece.node.name, self.site.cells
        if name not in self._trellis.states:
            return cells.read(self.values[name])[None]
        ndim = 1 + len(cells.shape)
        return self._from_bank(name, np.zeros((1,) * ndim, np.int64), self.site.codes, ndim)

    def read(self, ref: Ref, scope: Scope) -> Array:
        if ref.data or ref.node not in self._trellis.states:
            return super().read(ref, scope)
        node, time = self.network.nodes[ref.node], self._trellis.links.time
        ndim, axis = scope.ndim + ref.indices.count(None), node.axes.index(time) if time in node.axes else None
        index = None if axis is None else ref.indices[axis]
        # The plan has made sure that a random cell reads no step that is not there.
        if axis is None or (self.site.piece.is_random and not self._under_way and isinstance(index, Position | Lag)):
            lags = self(index.steps, scope) if isinstance(index, Lag) else scope.constant(0)
            codes = self.axis_codes(ref, scope, without=axis) if self._trellis.entry_axes(ref.node) else []
            codes = codes if axis is None else [*codes[:axis], None, *codes[axis:]]
            return self._from_bank(ref.node, pad(lags, ndim), codes, ndim)
        codes = self.axis_codes(ref, scope)
        lags = pad(self.site.scope.positions[time], ndim) - codes[axis]
        lags = lags[(slice(1),) * ndim] if lags.min() == lags.max() else lags
        value = self._from_bank(ref.node, lags, codes, ndim)
        there = (codes[axis] >= 0) & (codes[axis] < self._trellis.steps)
        if (series := self.frame.series) and self.frame.is_ragged(node.axes):
            there = there & (codes[axis] >= self.take(series.first, [codes[node.axes.index(series.per)]], ndim))
        if is_symbolic(there) or not there.all():
            return namespace(value, there).where(there, value, np.float64(self.undefined))
        return value

    def _from_bank(self, name: str, lags: np.ndarray, codes: Sequence[Array], ndim: int) -> Array:
        trellis = self._trellis
        if name not in self._banks:
            # A step that is no member is only read in branches that are not taken.
            idle = np.full((trellis.size(self.members), *trellis.entries(name)), trellis.states[name][0])
            steps = range(1 + max((lag for each, lag in self.members if each == name), default=0))
            found = [
                trellis.values((name, lag), self.members) if (name, lag) in self.members else idle for lag in steps
            ]
            self._banks[name] = np.stack(found, axis=1).repeat(self._repeats, axis=0)
        bank = self._banks[name]
        entries = [codes[axis] for axis in trellis.entry_axes(name)]
        return self.take(bank, [ramp(len(bank), 0, ndim), lags.clip(0, bank.shape[1] - 1), *entries], ndim)


def varying_shape(trellis: Trellis, piece: Piece) -> tuple[int, ...]:
    """That of a piece's cells, with length 1 along the axes on which its table cannot differ."""
    cells, (name, axes) = piece.cells, (piece.node.name, piece.node.axes)
    if name not in trellis.states or not piece.is_random:
        return cells.shape
    varying = {*_dimensions(trellis, piece.law), *(axes[axis] for axis in trellis.entry_axes(name))}
    shapes = (index.shape for axis, index in zip(axes, cells.indices, strict=True) if axis in varying)
    return np.broadcast_shapes((1,) * len(cells.shape), *shapes)


def _dimensions(trellis: Trellis, term: Term) -> Iterator[str]:
    """Those along which a term's value may differ, given the members."""
    parts = list(children(term))
    if isinstance(term, Ref) and term.node in trellis.states and not term.data:
        own = (trellis.links.time, *trellis.links.series)
        for index in [part for part in parts if isinstance(part, Position | Lag) and part.dimension in own]:
            parts.remove(index)
            parts += children(index)
    elif isinstance(term, Ref) and term.node in trellis.links.computed:
        yield from (trellis.links.time, *trellis.links.series)
    elif isinstance(term, Reduce) and trellis.links.known.frame.series:
        yield from (trellis.links.time, trellis.links.known.frame.series.per)
    elif isinstance(term, Position | Lag):
        yield term.dimension
    elif isinstance(term, Anchor) and term.dimension == trellis.links.time:
        yield from (term.dimension, *trellis.links.known.frame.labels)
    for part in parts:
        yield from _dimensions(trellis, part)


def require_room(trellis: Trellis, pieces: Sequence[Piece], most: int = MOST_ENTRIES) -> None:
    entries = {p: trellis.size(trellis.links.members[p]) * prod(varying_shape(trellis, p)) for p in pieces}
    if (total := sum(entries.values())) > most:
        name = max(entries, key=entries.__getitem__).node.name
        raise NoTrellis(f"the tables of `{name}` and its chain would have {float(total):.2g} entries", name)


def is_open_ended(node: Node) -> bool:
    """Whether only its laws tell its values."""
    return node.labels is None and not node.is_condition


def laid_out(
    links: Links, pieces: Sequence[Piece], depth: Mapping[str, int], seeds: Mapping[str, np.ndarray] | None = None
) -> Trellis:
    """With all the values that the hidden nodes' `pieces` can lead to, from those that are known and the `seeds`."""
    known, states, open_ended = links.known, {}, set()
    for name in links.hidden:
        node, values = known.network.nodes[name], compact(known.values[name])
        if not is_open_ended(node):
            states[name] = np.arange(float(2 if node.labels is None else len(known.frame.labels_of(node.labels))))
        else:
            states[name] = np.union1d(values[~np.isnan(values)], (seeds or {}).get(name, []))
            open_ended.add(name)
    for _ in range(_MOST_ROUNDS):
        grown = None
        for piece in (piece for piece in pieces if piece.node.name in open_ended):
            name, parents = (
                piece.node.name,
                {each for each, lag in links.members[piece] if (each, lag) != (piece.node.name, 0)},
            )
            if all(len(states[parent]) for parent in parents):
                trial = Trellis(links, {each: v if len(v) else np.zeros(1) for each, v in states.items()}, depth)
                require_room(trial, [piece], MOST_ENTRIES // 10)
                found = [_outcomes(name, branch) for branch in Window(known, trial, piece).branches()]
                if len(more := np.union1d(states[name], np.concatenate(found))) > len(states[name]):
                    states[grown := name] = more
        if not grown:
            break
    if stuck := grown or next((name for name, values in states.items() if not len(values)), None):
        raise _endless(stuck)
    return Trellis(links, states, depth)


def _outcomes(name: str, branch: Branch) -> np.ndarray:
    law = branch.outcome
    if not isinstance(law, Distribution):
        values, taken = np.broadcast_arrays(law, True if branch.taken is None else branch.taken != 0)
        if np.isnan(values[taken]).any():
            raise _endless(name)
        return values[taken]
    lower, upper = law.bounds()
    least, most = np.ceil(lower.min()), np.floor(upper.max())
    if law.family.rank or law.censoring or not law.family.discrete or not most - least < _MOST_VALUES:
        raise _endless(name)
    return np.arange(least, most + 1)


def _endless(name: str) -> NoTrellis:
    return NoTrellis(f"`{name}` is latent, and does not have a short list of values", name)
