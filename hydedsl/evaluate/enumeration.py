"""Evaluates a law in every combination of the states of the discrete cells that it depends on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hydedsl.evaluate.cells import Cells, broadcast, pad, ramp, take
from hydedsl.evaluate.expressions import Evaluator, Scope
from hydedsl.evaluate.laws import certain_value, resolve
from hydedsl.evaluate.pieces import Piece
from hydedsl.network.arrays import Array, as_float, is_symbolic, namespace, shape_of
from hydedsl.network.expressions import Ref


@dataclass(frozen=True)
class Variables:
    """The cells that `ids` numbers. Each one's value is its state plus its node's `least`, or its cell of that.

    `computed` has each node's deterministic pieces that depend on them.
    """

    ids: Mapping[str, np.ndarray]
    least: Mapping[str, Array]
    computed: Mapping[str, Sequence[Piece]]


class Enumeration(Evaluator):
    """For a site with a draw for each combination and its cells in a row. Computed cells are evaluated where read.

    `members` has each cell's variables, and `states` is by member, combination and cell.
    """

    def __init__(self, outer: Evaluator, variables: Variables, members: np.ndarray, states: np.ndarray) -> None:
        super().__init__(**vars(outer))
        self._ids, self._least, self._computed = variables.ids, variables.least, variables.computed
        self._members, self._states = members, states
        self._seen: dict[tuple, Array] = {}
        self._under_way: set[Piece] = set()

    def read(self, ref: Ref, scope: Scope) -> Array:
        if ref.data or not (ref.node in self._ids or ref.node in self._computed):
            return super().read(ref, scope)
        shape, codes = shape_of(self.values[ref.node]), self.axis_codes(ref, scope)
        ndim = scope.ndim + ref.indices.count(None)
        # Which cell a sampled index means is not known yet, so it picks from all of them.
        loose = [axis for axis, code in enumerate(codes) if is_symbolic(code)]
        settled = [
            ramp(length, ndim + loose.index(axis), ndim + len(loose))
            if axis in loose
            else pad(np.nan_to_num(code).clip(0, length - 1).astype(np.int64), ndim + len(loose))
            for axis, (code, length) in enumerate(zip(codes, shape, strict=True))
        ]
        value = self.cells(ref.node, settled, ndim + len(loose))
        whole = np.broadcast_shapes((1,) * value.ndim, *map(np.shape, settled))[scope.ndim :]
        value = broadcast(value, (*shape_of(value)[: scope.ndim], *whole))
        value = self.pick(value, [codes[axis] for axis in loose], Scope({}, ndim)) if loose else value
        for code, length in zip(codes, shape, strict=True):
            if not is_symbolic(code) and not (inside := (code >= 0) & (code < length)).all():
                value = namespace(value).where(inside, value, np.float64(self.undefined))
        return value

    def cells(self, name: str, codes: Sequence[np.ndarray], ndim: int) -> Array:
        """A node's cells at codes within its bounds. The value has length 1 along axes on which it does not vary."""
        key = (name, ndim, *((code.shape, code.tobytes()) for code in codes))
        if key not in self._seen:
            value = None
            for holds, source in self._sources(name, codes, ndim):
                if value is None and not holds.all():
                    value = take(self.values[name], codes, ndim)
                value = source if holds.all() else namespace(source, value).where(holds, source, value)
            self._seen[key] = take(self.values[name], codes, ndim) if value is None else value
        return self._seen[key]

    def _sources(self, name: str, codes: Sequence[np.ndarray], ndim: int) -> Iterator[tuple[np.ndarray, Array]]:
        if name in self._ids:
            ids, least = take(self._ids[name], codes, ndim), self._least[name]
            least = take(least, codes, ndim) if least.ndim else least
            for members, states in zip(self._members.T, self._states, strict=True):
                if (holds := ids == pad(members[None], ndim)).any():
                    yield holds, least + pad(as_float(states), ndim)
        for piece in self._computed.get(name, ()):
            # A piece only meets itself in cells whose branch is not taken.
            if piece not in self._under_way and (holds := take(piece.mask, codes, ndim)).any():
                yield holds, self._evaluated(piece, codes, holds)

    def _evaluated(self, piece: Piece, codes: Sequence[np.ndarray], holds: np.ndarray) -> Array:
        if not holds.all():
            codes = [
                np.where(holds, code, index.flat[0]) for code, index in zip(codes, piece.cells.indices, strict=True)
            ]
        self._under_way.add(piece)
        value = certain_value(resolve(self, piece.site(cells=Cells(tuple(codes), holds.shape))))
        self._under_way.remove(piece)
        return value
