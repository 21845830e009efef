"""The expectations of products, and their slopes. A square's is the square of its mean, plus its variance."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product

import numpy as np

from hydedsl.evaluate.counting import run
from hydedsl.inference.variational.beliefs import Belief, Messages, Unknown, add_to
from hydedsl.inference.variational.gaussian import GaussianBelief
from hydedsl.inference.variational.indexes import index_of
from hydedsl.inference.variational.links import Links
from hydedsl.inference.variational.markov import Markov
from hydedsl.inference.variational.products import Atom, Product, Sum
from hydedsl.inference.variational.statistics import PAIRS
from hydedsl.inference.variational.structure import gap, meetings
from hydedsl.inference.variational.tensors import Axis, Tensor, contract, is_new

type Beliefs = Mapping[str, Belief]
type Unknowns = Mapping[str, Unknown]


class Mean:
    """An atom's expectation."""

    def __init__(self, atom: Atom, unknown: Unknown) -> None:
        states = [Tensor.of(run(0, axis.length), [axis]) for axis in atom.states]
        self.node, self.stat, self.is_of_pairs = atom.node, atom.stat, atom.stat == PAIRS
        self.index = index_of([*states, *atom.codes], (*(axis.length for axis in atom.states), *unknown.layout.shape))

    def read(self, belief: Belief) -> list[Tensor]:
        return [self.index.read(belief.moment(self.stat))]

    def tell(self, messages: Messages, slopes: Tensor) -> None:
        add_to(messages.slopes, self.stat, self.index.spread(slopes))


class Covariance:
    """Of two atoms that lie in one unit, the second so many steps before the first."""

    is_of_pairs = True

    def __init__(self, one: Atom, other: Atom, lag: Tensor, unknown: Unknown) -> None:
        layout, self.node, self.stats = unknown.layout, one.node, (one.stat, other.stat)
        entry = Tensor(np.zeros((), np.int64)) if layout.inner is None else other.codes[layout.inner]
        self.index = index_of([*one.codes, lag, entry], (*layout.shape, layout.lags + 1, layout.width))
        self._cells = index_of(one.codes, layout.shape)
        self._are_one = [] if layout.inner is None else [_where_zero(gap(one.codes[layout.inner], entry))]

    def read(self, belief: Belief) -> list[Tensor]:
        if isinstance(belief, GaussianBelief):
            return [self.index.read(belief.covariances)]
        return [self._cells.read(belief.covariance(*self.stats)), *self._are_one]

    def tell(self, messages: Messages, slopes: Tensor) -> None:
        add_to(messages.bends, self.stats, self.index.spread(slopes))


class _Raw(Tensor):
    """A mask, or data with blanks. It becomes numbers, with 0 for a blank, each time that it is read."""

    def numbers(self) -> Tensor:
        array = self.array
        return Tensor(array.astype(float) if array.dtype == bool else np.where(np.isnan(array), 0, array), self.axes)


def as_data(tensor: Tensor) -> Tensor:
    return _Raw(*tensor) if tensor.array.dtype == bool or np.isnan(tensor.array.min()) else tensor


def _where_zero(tensor: Tensor) -> Tensor:
    return tensor._replace(array=np.asarray(tensor.array == 0, float))


@dataclass(frozen=True, eq=False)
class Monomial:
    """A product of data and of independent `slots`, summed over `axes`, and over the sides of any `links`."""

    scale: float
    data: tuple[Tensor, ...]
    slots: tuple[Mean | Covariance, ...]
    axes: tuple[Axis, ...]
    fixed: int = 0
    links: Links | None = None

    def __mul__(self, other: Monomial) -> Monomial:
        assert not (self.links or other.links)
        axes = tuple(dict.fromkeys(self.axes + other.axes))
        return Monomial(self.scale * other.scale, self.data + other.data, self.slots + other.slots, axes)

    def tensors(self, beliefs: Beliefs, without: object = None) -> list[Tensor]:
        read = (tensor for slot in self.slots if slot is not without for tensor in slot.read(beliefs[slot.node]))
        return [*(each.numbers() if isinstance(each, _Raw) else each for each in self.data), *read]

    def value(self, beliefs: Beliefs, *extra: Tensor) -> float:
        return float(self._summed([*self.tensors(beliefs), *extra]).array)

    def _summed(self, tensors: Sequence[Tensor], kept: Sequence[Axis] = ()) -> Tensor:
        return (self.links.contract if self.links else contract)(self.scale, tensors, self.axes, kept)

    def reads(self, name: str, only_pairs: bool = False) -> bool:
        return any(slot.node == name and (slot.is_of_pairs or not only_pairs) for slot in self.slots[self.fixed :])

    def tell(self, name: str, messages: Messages, beliefs: Beliefs, *extra: Tensor) -> None:
        """The slopes by the slots of a node that come after its `fixed` ones."""
        for slot in (slot for slot in self.slots[self.fixed :] if slot.node == name):
            slot.tell(messages, self._summed([*self.tensors(beliefs, slot), *extra], slot.index.axes))


def mean_of(term: Product, axes: Sequence[Axis], unknowns: Unknowns) -> Monomial:
    slots = tuple(Mean(atom, unknowns[atom.node]) for atom in _with_pairs(term.atoms, unknowns))
    return Monomial(term.scale, tuple(map(as_data, term.data)), slots, (*axes, *term.own))


def _with_pairs(atoms: Sequence[Atom], unknowns: Unknowns) -> list[Atom]:
    """Two successive steps of a chain are not independent, and become one atom."""
    found = list(atoms)
    for one, other in combinations(atoms, 2):
        if one.node == other.node and (unknown := unknowns[one.node]).family is Markov:
            step = unknown.layout.time or 0
            later, earlier = (one, other) if gap(one.codes[step], other.codes[step]).array > 0 else (other, one)
            found = [atom for atom in found if atom not in (one, other)]
            found.append(replace(later, stat=PAIRS, states=earlier.states + later.states))
    return found


def variance_of(terms: Sum, axes: Sequence[Axis], unknowns: Unknowns) -> Iterator[Monomial]:
    """A product of two terms has a monomial for each set of the nodes that they share."""
    for both, pairs in meetings(terms):
        for chosen in (each for count in range(len(pairs)) for each in combinations(pairs, count + 1)):
            merged = both
            for places in chosen:
                merged = _merged(merged, places, unknowns)
            others = tuple(atom for at, atom in enumerate(merged.atoms) if not any(at in pair for pair in chosen))
            rest = mean_of(replace(merged, atoms=others), axes, unknowns)
            for ways in product(*(_covariances(merged.atoms[a], merged.atoms[b], unknowns) for a, b in chosen)):
                data = tuple(mask for masks, _ in ways for mask in masks)
                yield rest * Monomial(1, data, tuple(slot for _, slot in ways), ())


def _merged(term: Product, places: tuple[int, int], unknowns: Unknowns) -> Product:
    """A sum over independent cells has only one that varies with the other atom's, so the two share an axis."""
    layout = unknowns[term.atoms[places[0]].node].layout
    for axis in (axis for axis in range(len(layout.shape)) if axis not in layout.own_axes):
        one, other = (term.atoms[at].codes[axis] for at in places)
        is_alike = len(one.axes) == len(other.axes) == 1 and np.array_equal(one.array, other.array)
        if is_alike and one.axes != other.axes and (np.diff(one.array) > 0).all():
            kept, dropped = (one, other) if other.axes[0] in term.own else (other, one)
            if dropped.axes[0] in term.own:
                term = term.renamed({dropped.axes[0]: kept.axes[0]}, merging=True)
    return term


def _covariances(one: Atom, other: Atom, unknowns: Unknowns) -> Iterator[tuple[list[Tensor], Covariance]]:
    """With masks of where the two lie in one unit; once for each that may be the later."""
    unknown = unknowns[one.node]
    layout, lag = unknown.layout, Tensor(np.zeros((), np.int64))
    apart = (axis for axis in range(len(layout.shape)) if axis not in layout.own_axes)
    masks = [_where_zero(gap(one.codes[axis], other.codes[axis])) for axis in apart]
    if layout.time is not None:
        lag = gap(one.codes[layout.time], other.codes[layout.time])
    for later, earlier, steps, least in ((one, other, lag.array, 0), (other, one, -lag.array, 1)):
        own = [*masks, lag._replace(array=np.asarray((steps >= least) & (steps <= layout.lags), float))]
        if all(mask.array.any() for mask in own):
            within = lag._replace(array=np.asarray(steps.clip(0, layout.lags)))
            yield own, Covariance(later, earlier, within, unknown)


def total_of(terms: Sequence[Monomial], beliefs: Beliefs, axes: Sequence[Axis]) -> Tensor:
    """Their sum in each cell. It is added up in place, since a residual is as large as the data."""
    total, is_own = np.zeros([1] * len(axes)), False
    for count, term in enumerate(terms):
        tensors = term.tensors(beliefs)
        part = contract(term.scale, tensors, term.axes, axes).along(axes)
        is_fresh = is_new(part, (tensor.array for tensor in tensors))
        if not count:
            total, is_own = part, is_fresh
            continue
        shape = np.broadcast_shapes(total.shape, part.shape)
        room = total if is_own and total.shape == shape else part if is_fresh and part.shape == shape else None
        total, is_own = np.add(total, part, out=np.empty(shape) if room is None else room), True
    return Tensor.of(total, axes)
