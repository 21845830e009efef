"""The unknown cells that a piece reads, as columns, and its expressions evaluated at chosen values of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np

from hydedsl.evaluate.cells import ramp
from hydedsl.evaluate.expressions import Evaluator, Scope
from hydedsl.evaluate.pieces import Piece
from hydedsl.evaluate.reads import reads
from hydedsl.inference.exact.graph import OutOfReach
from hydedsl.network.expressions import Ref, Term, references

MOST_TABULATED = 30_000_000


@dataclass
class Variables:
    """`ids` numbers the unknown cells of nodes, with -1 elsewhere. A node with `states` is discrete, others continuous.

    The two kinds are numbered apart.
    """

    ids: dict[str, np.ndarray] = field(default_factory=dict)
    states: dict[str, np.ndarray] = field(default_factory=dict)
    discrete: int = 0
    continuous: int = 0

    def add(self, name: str, mask: np.ndarray, is_discrete: bool) -> None:
        start, count = self.discrete if is_discrete else self.continuous, int(np.count_nonzero(mask))
        self.ids[name] = np.where(mask, start - 1 + mask.cumsum().reshape(mask.shape), -1)
        if is_discrete:
            self.discrete, self.states[name] = start + count, np.zeros(0)
        else:
            self.continuous = start + count

    def sizes(self) -> np.ndarray:
        """How many states each discrete variable has."""
        sizes = np.zeros(self.discrete, np.int64)
        for name, states in self.states.items():
            sizes[self.ids[name][self.ids[name] >= 0]] = len(states)
        return sizes


@dataclass(frozen=True)
class Column:
    """One parent of each of a piece's cells: its node, and its id in each cell or -1."""

    node: str
    ids: np.ndarray


class Columns:
    """The columns that a term reads in the cells of a piece."""

    def __init__(self, known: Evaluator, variables: Variables, piece: Piece, term: Term) -> None:
        self._known, self._variables, self._site = known, variables, piece.site(draws=1)
        self.cells = prod(self._site.shape)
        ids: dict[tuple, np.ndarray] = {}
        self._refs: dict[tuple, tuple[Ref, Scope]] = {}
        for read in reads(known, term, self._site.scope):
            if read.ref.node in variables.ids and not read.ref.data:
                key, ref = _key(read.ref, read.scope), self._without_unknown_indices(read.ref)
                ndim = read.scope.ndim + ref.indices.count(None)
                found = known.take(variables.ids[ref.node], known.axis_codes(ref, read.scope), ndim)
                taken = read.taken[(..., *[None] * (ndim - read.taken.ndim))]
                ids[key] = np.maximum(ids.get(key, -1), np.where(taken & (found >= 0), found, -1).astype(np.int64))
                self._refs[key] = ref, read.scope
        places: dict[tuple[str, bytes], int] = {}
        self.all: list[Column] = []
        self._layout: dict[tuple, tuple[np.ndarray, list[int]]] = {}
        for key, array in ids.items():
            node, extra = key[0].node, array.shape[len(self._site.shape) :]
            if self.cells * prod(extra) > MOST_TABULATED:
                raise OutOfReach(f"each cell of `{piece.node.name}` reads {prod(extra):,} of `{node}`")
            table = np.broadcast_to(array, (*self._site.shape, *extra)).reshape(self.cells, -1)
            for column in table.T:
                if column.max() >= 0 and places.setdefault((node, column.tobytes()), len(self.all)) == len(self.all):
                    self.all.append(Column(node, column))
            self._layout[key] = array, [places.get((node, column.tobytes()), -1) for column in table.T]
        self.discrete = [place for place, column in enumerate(self.all) if column.node in variables.states]
        self.continuous = [place for place, column in enumerate(self.all) if column.node not in variables.states]

    def _without_unknown_indices(self, ref: Ref) -> Ref:
        """An index that depends on unknown cells may read its whole axis."""
        unknown = [i is not None and any(r.node in self._variables.ids for r in references(i)) for i in ref.indices]
        return replace(ref, indices=tuple(None if flag else i for flag, i in zip(unknown, ref.indices, strict=True)))

    @property
    def states(self) -> list[np.ndarray]:
        return [self._variables.states[self.all[place].node] for place in self.discrete]

    @property
    def combinations(self) -> int:
        return prod(map(len, self.states))

    def ids(self, places: Sequence[int]) -> np.ndarray:
        """By cell and column."""
        return np.array([self.all[place].ids for place in places], np.int64).reshape(len(places), self.cells).T

    def evaluator(self, values: Mapping[int, np.ndarray], draws: int) -> Evaluator:
        """One for `draws` trials, in each of which every column has the one of its `values`."""
        return _Trials(self._known, self, values, draws)

    def trial_values(self, ref: Ref, scope: Scope, values: Mapping[int, np.ndarray], draws: int) -> tuple | None:
        if (key := _key(ref, scope)) not in self._layout:
            return None
        (ids, places), (whole, _) = self._layout[key], self._refs[key]
        entries = np.stack([values[place] if place >= 0 else np.zeros(draws) for place in places], axis=1)
        entries = entries.reshape((draws, *[1] * (len(self._site.shape) - 1), *ids.shape[len(self._site.shape) :]))
        return whole, entries if ids.min() >= 0 else np.where(ids >= 0, entries, self._known.read(whole, scope))


def _key(ref: Ref, scope: Scope) -> tuple:
    return ref, scope.ndim, tuple((name, codes.shape) for name, codes in scope.positions.items())


class _Trials(Evaluator):
    def __init__(self, known: Evaluator, columns: Columns, values: Mapping[int, np.ndarray], draws: int) -> None:
        super().__init__(**vars(known))
        self._columns, self._trial = columns, (values, draws)

    def read(self, ref: Ref, scope: Scope) -> np.ndarray:
        if not (found := self._columns.trial_values(ref, scope, *self._trial)):
            return super().read(ref, scope)
        whole, array = found
        if whole == ref:
            return array
        ndim = scope.ndim + ref.indices.count(None)
        own = [ramp(length, axis, ndim) for axis, length in enumerate(array.shape[: scope.ndim])]
        codes = [code for code, index in zip(self.axis_codes(ref, scope), whole.indices, strict=True) if index is None]
        return self.take(array, [*own, *codes], ndim)


def grid(axes: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each axis's value in every combination of them all, the last changing fastest."""
    total, values = prod(map(len, axes)), []
    for place, axis in enumerate(axes):
        values.append(np.resize(np.repeat(axis, prod(map(len, axes[place + 1 :]))), total))
    return values
