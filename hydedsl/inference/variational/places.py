"""Where an expression is expanded: in a line's cells, for each state of the discrete cells that it reads."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from hydedsl.evaluate.cells import compact, pad, ramp
from hydedsl.evaluate.counting import lies_within, places_of, run
from hydedsl.evaluate.expressions import Scope
from hydedsl.evaluate.pieces import Piece
from hydedsl.evaluate.supposing import Supposing
from hydedsl.inference.variational.products import Atom, Product
from hydedsl.inference.variational.statistics import STATES, NotBlocks
from hydedsl.inference.variational.tensors import Axis, Tensor
from hydedsl.network.expressions import Lag, Position, references

_MOST_SUPPOSED = 2**28  # Cells times combinations of states.
_LEAST_FILLED = 0.1  # Of a grid, below which a list of its cells is quicker.


@dataclass(frozen=True, eq=False)
class Place:
    """`axes` are the scope's. The first `outer` are not those of a sum. `entry` picks from a vector or matrix."""

    scope: Scope
    axes: tuple[Axis, ...]
    entry: tuple[np.ndarray, ...]
    outer: int
    supposed: tuple[Atom, ...] = ()

    def along(self, length: int) -> tuple[Place, np.ndarray]:
        """With a new axis, and the codes along it."""
        ndim = self.scope.ndim + 1
        scope = Scope({name: pad(codes, ndim) for name, codes in self.scope.positions.items()}, ndim)
        wider = replace(self, scope=scope, axes=(*self.axes, Axis(length)))
        return wider.at(*self.entry), ramp(length, ndim - 1, ndim)

    def at(self, *entry: np.ndarray) -> Place:
        return replace(self, entry=tuple(pad(codes, self.scope.ndim) for codes in entry))

    def binding(self, dimension: str, codes: np.ndarray) -> Place:
        return replace(self, scope=Scope({**self.scope.positions, dimension: codes}, self.scope.ndim))

    def within(self, piece: Piece, codes: Sequence[np.ndarray]) -> Place:
        """That of a piece's law, in the cells that have these codes."""
        place = replace(self, scope=piece.scope_at(codes, self.scope.ndim))
        return place.at(*(codes[axis] for axis in piece.vector_axes))

    def tensor(self, array: np.ndarray) -> Tensor:
        return Tensor.of(array, self.axes)

    def codes(self, codes: Sequence[np.ndarray], shape: Sequence[int]) -> tuple[Tensor, ...]:
        """Any that lie outside become the nearest. In a density they are in a branch that is not taken."""
        valid = (
            own if lies_within(own, length) else np.nan_to_num(own).clip(0, length - 1)
            for own, length in zip(codes, shape, strict=True)
        )
        return tuple(self.tensor(own.astype(np.int64, copy=False)) for own in valid)

    def supposing(self, cells: Atom, count: int) -> Place:
        place = self.along(count)[0]
        return replace(place, outer=self.outer + 1, supposed=(*self.supposed, replace(cells, states=place.axes[-1:])))


def place_of(piece: Piece) -> tuple[Place, list[np.ndarray], Product]:
    """And its cells' codes, and their weight. Blanks keep their place in a grid, with a weight of 0."""
    mask, places = piece.mask, range(piece.mask.ndim)
    small = compact(mask)
    sides = [small.any(axis=tuple(other for other in places if other != axis)) for axis in places]
    sides = [places_of(np.broadcast_to(side, length)) for side, length in zip(sides, mask.shape, strict=True)]
    if not _picks_twice(piece):  # A run of rows is read without copying.
        sides = [run(own[0], own[-1] + 1) if own[-1] - own[0] < 2 * len(own) else own for own in sides]
    filled = np.count_nonzero(small) * (mask.size // small.size) / prod(map(len, sides))
    is_grid = filled >= _LEAST_FILLED or piece.event_axes
    codes = list(np.ix_(*sides) if is_grid else np.nonzero(mask))
    axes = tuple(map(Axis, np.broadcast_shapes(*(own.shape for own in codes))))
    place = Place(Scope({}, len(axes)), axes, (), len(axes)).within(piece, codes)
    return place, codes, Product.of(place.tensor(mask[tuple(codes)])) if is_grid and filled < 1 else Product()


def _picks_twice(piece: Piece) -> bool:
    """From one node, by indexes. In a row that is not the piece's own, they might pick the same cell."""
    refs = (ref for ref in references(piece.law) if not all(isinstance(i, Position | Lag | None) for i in ref.indices))
    return max(Counter(ref.node for ref in refs).values(), default=0) > 1


class Unsupposed(Exception):
    """These discrete cells need an axis for their states."""

    def __init__(self, cells: Atom) -> None:
        self.cells = cells


def in_each_state[T](place: Place, counts: Mapping[str, int], find: Callable[[Place], T], name: str) -> T:
    """Tries until the place has an axis for each discrete cell that is read, in the line of this node."""
    while True:
        try:
            return find(place)
        except Unsupposed as lack:
            place = place.supposing(lack.cells, counts[lack.cells.node])
            if prod(axis.length for axis in place.axes) > _MOST_SUPPOSED:
                raise NotBlocks(f"`{name}` reads too many combinations of latent labels") from None


class InASum(NotBlocks):
    """A sum reads many discrete cells, whose combinations cannot be listed."""


class InEachState(Supposing):
    """It evaluates what reads no continuous latent cell."""

    place: Place

    def supposed(self, name: str, codes: Sequence[np.ndarray], ndim: int) -> np.ndarray:
        place = self.place
        if any(prod(own.shape[place.outer :]) > 1 for own in codes):
            raise InASum(f"a sum runs over the labels of many cells of `{name}`")
        codes = [own.reshape(own.shape[: place.outer]) for own in codes]
        cells = Atom(name, STATES, place.codes(codes, self.values[name].shape))
        if any(axis in atom.states for atom in place.supposed for own in cells.codes for axis in own.axes):
            raise NotBlocks(f"one latent label picks the cell of another, `{name}`")
        if not (same := next((atom for atom in place.supposed if atom.has_cells_of(cells)), None)):
            raise Unsupposed(cells)
        return ramp(same.states[0].length, place.axes.index(same.states[0]), ndim)
