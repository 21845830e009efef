"""Chooses how many rows are worked on at a time, and cuts nodes and densities accordingly."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from math import ceil

import numpy as np

from hydedsl.evaluate.counting import as_run, moved_back
from hydedsl.inference.variational.beliefs import Unknown
from hydedsl.inference.variational.budget import Budget
from hydedsl.inference.variational.cellwise import Dirichlet
from hydedsl.inference.variational.densities import Density
from hydedsl.inference.variational.indexes import is_sorted
from hydedsl.inference.variational.products import Atom
from hydedsl.inference.variational.sizes import for_density, for_pairs, for_update, in_belief, long_axis
from hydedsl.inference.variational.structure import Structure
from hydedsl.inference.variational.tensors import Axis, Tensor
from hydedsl.inference.variational.windows import Window

_MOST_READINGS = 3  # Of a node's rows by the parts of one density, beyond which it is read in no order.
_MOST_REREAD = 4  # The numbers that they then read, for each of the density's own.
_COPIES = 3  # Of a belief's rows, as they are joined and read.
_LEEWAY = 0.25  # Of a window, which is not worth one more.
_NO_ROWS = Window(-100, 0, 1)  # No array has this axis, so all are level along it.

type Part = tuple[int, Density, dict[str, Window]]
"""Its first row, its density, and the window from whose start that counts the cells of each node that is cut."""


class Cutter:
    """All that has about the same number of rows is cut at the same places, so that the parts line up."""

    def __init__(self, structure: Structure) -> None:
        self._budget = budget = Budget(structure)
        unknowns = structure.unknowns
        self._of_nodes = {
            (_rows_of(own).length, for_update(own, own.name in budget.uneven)) for own in unknowns.values()
        }
        self._of_densities = {(long_axis(each).length, for_density(each)) for each in structure.densities}
        self.unknowns = {name: each if each.windows else self._cut(each) for name, each in unknowns.items()}

    def _stretches(self, length: int, cells: float = 0) -> list[tuple[int, int]]:
        """None has a single row, which would pass for a level array."""
        alike = [
            [(rows, size) for rows, size in sizes if _are_alike(rows, length)] or [(length, 0)]
            for sizes in (self._of_nodes, {*self._of_densities, (length, cells)})
        ]
        need, longest = sum(max(size for _, size in own) for own in alike), max(n for own in alike for n, _ in own)
        rows = ceil(longest / max(ceil(need / self._budget.room(longest, need) - _LEEWAY), 1))
        return list(pairwise([0, *range(rows := max(rows, 2), length - 1, rows), length]))

    def _cut(self, unknown: Unknown) -> Unknown:
        whole = _rows_of(unknown)
        windows = tuple(Window(whole.axis, *ends) for ends in self._stretches(whole.length))
        return replace(unknown, windows=windows, held=ceil(self._budget.share_held * whole.length))

    def parts(self, density: Density) -> list[Part]:
        axis, nodes, cells = long_axis(density), self.unknowns, for_density(density)
        stretches = self._stretches(axis.length, max(cells, self._for_other_rows(density)))
        stretches = self._lined_up(density, axis, stretches) if density.is_linked else stretches
        parts = _cut_at(density, axis, stretches)
        strewn = {name: nodes[name].whole for name in self._strewn(parts)}
        # Each part reads all of such a node, so they are few if that is large.
        if (together := ceil(len(parts) * sum(in_belief(nodes[name]) for name in strewn) / (_MOST_REREAD * cells))) > 1:
            stretches = list(pairwise([*(start for start, _ in stretches[::together]), axis.length]))
            parts = _cut_at(density, axis, stretches)
        read = [dict(self._read_by(part)) | strewn for part in parts]
        return [(start, _within(part, own), own) for (start, _), part, own in zip(stretches, parts, read, strict=True)]

    def _lined_up(self, density: Density, rows: Axis, stretches: list[tuple[int, int]]) -> list[tuple[int, int]]:
        """With the windows of a node by whose index the rows are sorted, so that each part reads one of them."""
        for atom in (atom for term in density.residual for atom in term.atoms):
            node = self.unknowns[atom.node]
            codes = atom.codes[node.whole.axis] if node.is_cut and for_pairs(node) else None
            if codes is not None and codes.axes == (rows,) and is_sorted(codes):
                edges = [*codes.array.searchsorted([window.start for window in node.windows]), rows.length]
                return _evenly_between(edges, (1 + _LEEWAY) * stretches[0][1])
        return stretches

    def _for_other_rows(self, density: Density) -> float:
        """The numbers that it takes to read nodes whose rows are not its own, as a list of blanks does."""
        rows, read = long_axis(density).length, ((self.unknowns[name], own) for name, own in self._read_by(density))
        others = ((node, own) for node, own in read if not _are_alike(node.whole.length, rows))
        return _COPIES * max((in_belief(node) * own.length / node.whole.length for node, own in others), default=0)

    def _strewn(self, parts: Sequence[Density]) -> list[str]:
        """The nodes that are picked in no order."""
        rows = Counter[str]()
        for part in parts:
            rows.update({name: window.length for name, window in self._read_by(part)})
        return [name for name, count in rows.items() if count > _MOST_READINGS * self.unknowns[name].whole.length]

    def _read_by(self, density: Density) -> Iterator[tuple[str, Window]]:
        for name in (name for name in density.nodes if self.unknowns[name].is_cut):
            axis = self.unknowns[name].whole.axis
            codes = [atom.codes[axis].array for term in density.terms for atom in term.atoms if atom.node == name]
            spans = [as_run(own) or range(own.min(), own.max() + 1) for own in codes]
            yield name, Window(axis, min(span.start for span in spans), max(span.stop for span in spans))


def _are_alike(rows: int, others: int) -> bool:
    return others / 2 <= rows <= 2 * others


def _evenly_between(edges: Sequence[int], longest: float) -> list[tuple[int, int]]:
    """A single row joins its neighbours."""
    starts = [0]
    for start, stop in pairwise(edges):
        for row in np.linspace(start, stop, ceil((stop - start) / longest), endpoint=False, dtype=int).tolist():
            if starts[-1] + 1 < row < edges[-1] - 1:
                starts.append(row)
    return list(pairwise([*starts, edges[-1]]))


def _cut_at(density: Density, axis: Axis, stretches: Sequence[tuple[int, int]]) -> list[Density]:
    """Those of one length share their axis, and so what has been worked out about their sums."""
    if len(stretches) == 1:
        return [density]
    shorter = {stop - start: Axis(stop - start) for start, stop in stretches}
    return [_stretch(density, axis, shorter[stop - start], start) for start, stop in stretches]


def _stretch(density: Density, axis: Axis, short: Axis, start: int) -> Density:
    def cut(tensor: Tensor) -> Tensor:
        if axis not in tensor.axes:
            return tensor
        array = tensor.array[(*[slice(None)] * tensor.axes.index(axis), slice(start, start + short.length))]
        return Tensor(array, tuple(short if each is axis else each for each in tensor.axes))

    axes = tuple(short if each is axis else each for each in density.axes)
    return replace(density.with_each(lambda term: term.changed(cut, cut)), axes=axes)


def _within(density: Density, windows: Mapping[str, Window]) -> Density:
    """Codes that were views of one array, and so start at one address, are moved only once."""
    moved: dict[tuple, np.ndarray] = {}

    def shifted(atom: Atom) -> Atom:
        if not (window := windows.get(atom.node)) or not window.start:
            return atom
        rows = (codes := list(atom.codes))[window.axis]
        if (key := (rows.array.ctypes.data, rows.array.strides, rows.axes, window.start)) not in moved:
            moved[key] = np.asarray(moved_back(rows.array, np.array(window.start, rows.array.dtype)))
        codes[window.axis] = rows._replace(array=moved[key])
        return replace(atom, codes=tuple(codes))

    return density.with_each(lambda term: replace(term, atoms=tuple(map(shifted, term.atoms))))


def _rows_of(unknown: Unknown) -> Window:
    """Along its longest axis that is not that of a vector."""
    shape, vectors = unknown.layout.shape, (unknown.layout.inner, unknown.size if unknown.family is Dirichlet else None)
    axis = max((axis for axis in range(len(shape)) if axis not in vectors), key=shape.__getitem__, default=None)
    return _NO_ROWS if axis is None else Window(axis - len(shape), 0, shape[axis])
