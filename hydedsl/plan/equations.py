"""The laws of a linear-Gaussian chain as scalar equations: an offset, weights on the cells that are read, an sd."""

from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from math import prod
from typing import NamedTuple

import numpy as np

from hydedsl.evaluate.cells import Cells, compact, pad
from hydedsl.evaluate.expressions import Evaluator, Scope
from hydedsl.evaluate.laws import Distribution, resolve, spread_of
from hydedsl.evaluate.pieces import Piece, Site
from hydedsl.evaluate.reads import reads
from hydedsl.kernels.kalman_steps import FLAT
from hydedsl.network.arrays import Array, is_symbolic, namespace, shape_of
from hydedsl.network.degree import linear_part
from hydedsl.network.expressions import Apply, Expr, Lag, Ref, Term
from hydedsl.network.functions import FUNCTIONS
from hydedsl.network.laws import Draw, Point
from hydedsl.network.network import Node

_MOST_WEIGHTS = 100_000_000
_ZEROS = "zeros like"


class Unfit(Exception):
    """These nodes are no linear-Gaussian chain that the filter can take. The message says why."""


@dataclass(frozen=True, eq=False)
class Layout:
    """Along the dimensions of `panel` the series are independent. A *slot* is one cell of a node in a step of a series.

    `members` have hidden cells, and the other `nodes` only read them. `logged` nodes are Gaussian in their logarithms.
    A cell that is read has a *key*: its slot, plus its lag times the number of slots.
    """

    known: Evaluator
    time: str
    panel: tuple[str, ...]
    nodes: Sequence[Node]
    members: Collection[str]
    logged: Collection[str]

    def entry_axes(self, node: Node) -> list[int]:
        return [axis for axis, name in enumerate(node.axes) if name != self.time and name not in self.panel]

    def entry_shape(self, node: Node) -> tuple[int, ...]:
        return tuple(self.known.frame.shape(node)[axis] for axis in self.entry_axes(node))

    @cached_property
    def slots(self) -> Mapping[str, range]:
        ends = list(accumulate((prod(self.entry_shape(node)) for node in self.nodes), initial=0))
        return {node.name: range(ends[place], ends[place + 1]) for place, node in enumerate(self.nodes)}

    @cached_property
    def count(self) -> int:
        return self.slots[self.nodes[-1].name].stop

    @property
    def steps(self) -> int:
        return len(self.known.frame.labels[self.time])

    @property
    def series(self) -> tuple[int, ...]:
        return tuple(len(self.known.frame.labels[name]) for name in self.panel)

    def is_member(self, term: Term) -> bool:
        return isinstance(term, Ref) and term.node in self.members and not term.data

    def keys(self, ref: Ref, scope: Scope) -> np.ndarray:
        """Of the cells that a reference reads, or NaN where that is not known."""
        node, known, ndim = self.known.network.nodes[ref.node], self.known, scope.ndim + ref.indices.count(None)
        axis = node.axes.index(self.time) if self.time in node.axes else None
        codes = dict(
            zip((a for a in range(len(node.axes)) if a != axis), known.axis_codes(ref, scope, axis), strict=True)
        )
        slots = np.array(self.slots[ref.node], float).reshape(self.entry_shape(node))
        keys = known.take(slots, [codes[each] for each in self.entry_axes(node)], ndim)
        if axis is not None and isinstance(lag := ref.indices[axis], Lag):
            keys = keys + self.count * pad(known(lag.steps, scope), ndim)
        return keys

    def by_entry(self, node: Node, holds: np.ndarray) -> np.ndarray:
        """For a mask with one axis before the node's: by that and slot, whether it holds in any step of any series."""
        entries = [axis + 1 for axis in self.entry_axes(node)]
        holds = holds.any(axis=tuple(axis for axis in range(1, holds.ndim) if axis not in entries))
        return np.broadcast_to(holds, (len(holds), *self.entry_shape(node))).reshape(
            len(holds), len(self.slots[node.name])
        )


class Numbers(NamedTuple):
    """Each has a first axis, and then the node's, of length 1 where it does not vary.

    `weights` are by key. `siblings` are those on the other entries of a vector, by their place in it.
    """

    offset: Array
    sd: Array | None
    weights: Array | None
    siblings: Array | None


@dataclass(frozen=True, eq=False)
class Equation:
    """The cells of a piece whose law is Flat; or Gaussian or a point, with a mean that is affine in the members.

    The `piece` has the law of its `source` in plain terms, and all the cells that follow that.
    """

    layout: Layout
    piece: Piece
    source: Piece

    def knowing(self, layout: Layout) -> "Equation | None":
        """For other numbers in the same cells, unless they give it more terms."""
        other = copy(self)
        vars(other)["layout"] = layout
        vars(other)["known_numbers"] = other.numbers(layout.known)
        for old, new in zip(self.known_numbers[2:], other.known_numbers[2:], strict=True):
            if old is not None and new is not None and not old.all():
                had, has = layout.by_entry(self.piece.node, old != 0), layout.by_entry(self.piece.node, new != 0)
                if (has & ~had).any():
                    return None
        return other

    @cached_property
    def _cells(self) -> Cells:
        """All of the node's, so that what is the same at each step is worked out once."""
        return Cells.of(np.broadcast_to(True, self.piece.mask.shape), self.piece.event_axes)

    @cached_property
    def _reads(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each reference to a member, its keys and where it is taken."""
        layout, found = self.layout, []
        for read in reads(layout.known, self.piece.law, self.piece.site(1, self._cells).scope):
            if layout.is_member(read.ref):
                keys = layout.keys(read.ref, read.scope)
                found.append((keys, pad(read.taken, keys.ndim)))
        return found

    @cached_property
    def keys(self) -> np.ndarray:
        keys = np.unique(np.concatenate([np.zeros(0), *(keys for keys, _ in self._reads)], axis=None))
        if (keys < 0).any():
            raise Unfit(f"`{self.piece.node.name}` reads later steps")
        if len(keys) * self.piece.mask.size > _MOST_WEIGHTS:
            raise Unfit(f"the cells of `{self.piece.node.name}` read too many others")
        return keys[~np.isnan(keys)].astype(np.int64)

    @cached_property
    def known_numbers(self) -> Numbers:
        return self.numbers(self.layout.known)

    @cached_property
    def terms(self) -> dict[int, list[tuple[int, bool, int]]]:
        """For each of the node's entries that follows it, the cells whose weight may be other than 0.

        Each has its key, whether it is a sibling, and its place among those weights.
        """
        layout, node, numbers = self.layout, self.piece.node, self.known_numbers
        used = np.flatnonzero(layout.by_entry(node, compact(self.piece.mask)[None])).tolist()
        terms: dict[int, list[tuple[int, bool, int]]] = {entry: [] for entry in used}
        if numbers.weights is not None:
            counts = layout.by_entry(node, numbers.weights != 0) & layout.by_entry(node, self._may_read())
            for place, entry in np.argwhere(counts).tolist():
                terms.get(entry, []).append((int(self.keys[place]), False, place))
        if numbers.siblings is not None:
            slots = np.array(layout.slots[node.name]).reshape(layout.entry_shape(node))
            axis = layout.entry_axes(node).index(self.piece.event_axes[0])
            for place, entry in np.argwhere(layout.by_entry(node, numbers.siblings != 0)).tolist():
                cell = list(np.unravel_index(entry, slots.shape))
                if place < cell[axis]:
                    terms.get(entry, []).append((int(slots[(*cell[:axis], place, *cell[axis + 1 :])]), True, place))
        return terms

    def _may_read(self) -> np.ndarray:
        ndim, found = 1 + len(self._cells.shape), np.array(False)
        for keys, taken in self._reads:
            hits = (keys == pad(self.keys, keys.ndim)) & taken
            found = found | hits.any(axis=tuple(range(ndim, hits.ndim)))
        return self._in_node_order(pad(found, ndim + len(self._cells.event)))

    def _in_node_order(self, array: Array) -> Array:
        """A site has the axis of a vector last."""
        for axis in self.piece.event_axes:
            if axis + 2 < array.ndim:
                array = namespace(array).moveaxis(array, -1, axis + 1)
        return array if is_symbolic(array) else compact(array)

    @cached_property
    def _without_offsets(self) -> Site:
        """With a draw for each key. So a weight loses no digits to the offsets, and does not vary with them."""
        law = self.piece.law
        mean = law.value if isinstance(law, Point) else dict(law.parameters)["mu"]  # type: ignore[union-attr]
        mean = linear_part(mean, self.layout.is_member, lambda term: Apply(_ZEROS, (term,)))
        law = replace(law, parameters=(("mu", mean),)) if isinstance(law, Draw) else Point(mean)
        return replace(self.piece, law=law).site(len(self.keys), self._cells)

    def numbers(self, evaluator: Evaluator) -> Numbers:
        weights, siblings = None, None
        offset, sd = _moments(_Probe(evaluator, self.layout, None), self.piece.site(1, self._cells))
        if len(self.keys):
            weights, _ = _moments(_Probe(evaluator, self.layout, self.keys), self._without_offsets)
        if self.piece.event_axes and sd is not None:
            # This turns a vector's entries into what each adds to those before it.
            factor, sd = sd, FUNCTIONS["diagonal"](sd)
            unmix = sd[..., None] * FUNCTIONS["inv"](factor)
            offset, weights = (a if a is None else (unmix * a[..., None, :]).sum(-1) for a in (offset, weights))
            siblings = -namespace(unmix).moveaxis(unmix[0], -1, 0)
        return Numbers(*(a if a is None else self._in_node_order(a) for a in (offset, sd, weights, siblings)))


def _moments(evaluator: Evaluator, site: Site) -> tuple[Array, Array | None]:
    """The mean, and the spread if the law has one."""
    [branch] = resolve(evaluator, site)
    if not isinstance(branch.outcome, Distribution):
        return branch.outcome, None
    if not branch.outcome.family.proper:
        return site.scope.constant(0.0), site.scope.constant(FLAT)
    given = branch.outcome.family.standard_form(branch.outcome.parameters)
    return given["mu"], spread_of(given)


class _Probe(Evaluator):
    """In each draw, the cells of the members with one of the `keys` are 1 and the others 0. With no keys, all are 0."""

    def __init__(self, base: Evaluator, layout: Layout, keys: np.ndarray | None) -> None:
        super().__init__(**vars(base))
        self._layout, self._keys = layout, keys

    def __call__(self, expr: Expr, scope: Scope) -> Array:
        if isinstance(expr, Apply) and expr.function == _ZEROS:
            return scope.constant(np.zeros(shape_of(self._layout.known(expr.arguments[0], scope))[scope.ndim :]))
        return super().__call__(expr, scope)

    def read(self, ref: Ref, scope: Scope) -> Array:
        if not self._layout.is_member(ref):
            return super().read(ref, scope)
        if self._keys is None:
            lengths = zip(self.frame.shape(self.network.nodes[ref.node]), ref.indices, strict=True)
            return scope.constant(np.zeros([length for length, index in lengths if index is None]))
        keys = self._layout.keys(ref, scope)
        return (keys == pad(self._keys, keys.ndim)).astype(float)
