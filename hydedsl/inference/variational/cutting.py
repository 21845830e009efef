"""Chooses how many rows are worked on at a time, and cuts nodes and densities accordingly."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from math import ceil, prod

import numpy as np

from hydedsl.evaluate.counting import as_run, moved_back
from hydedsl.inference.variational.beliefs import Unknown
from hydedsl.inference.variational.cellwise import Categorical, Dirichlet
from hydedsl.inference.variational.densities import Density
from hydedsl.inference.variational.gaussian import Gaussian
from hydedsl.inference.variational.products import Atom, Product
from hydedsl.inference.variational.tensors import Axis, Tensor
from hydedsl.inference.variational.windows import Window

# The numbers that a step may work with: a multiple of the data and the latent values, up to what the cache holds.
_MULTIPLE, _MOST_ROOM = 1.2, 2**22
_FEWEST_CELLS = 2**13  # With fewer in a part, Python's own time would be most of it.
_LEEWAY = 0.25  # Of a window, which is not worth one more.
_NO_ROWS = Window(-100, 0, 1)  # No array has this axis, so all are level along it.

type Part = tuple[int, Density, dict[str, Window]]
"""Its first row, its density, and the window from whose start that counts the cells of each node that is cut."""


class Cutter:
    """All that has about the same number of rows is cut at the same places, so that the parts line up."""

    def __init__(self, densities: Sequence[Density], unknowns: Mapping[str, Unknown], data: int) -> None:
        has_blanks = not all(density.is_level for density in densities)
        self._of_nodes = {(_rows_of(each).length, _needs(each, has_blanks)) for each in unknowns.values()}
        self._of_densities = {(_long_axis(each).length, each.size) for each in densities}
        self._room = min(_MULTIPLE * (1 + data + sum(map(_numbers, unknowns.values()))), _MOST_ROOM)
        self.unknowns = {name: replace(each, windows=self._windows(each)) for name, each in unknowns.items()}

    def _stretches(self, length: int) -> list[tuple[int, int]]:
        """None has a single row, which would pass for a level array."""
        alike = [
            [(rows, size) for rows, size in sizes if length / 2 <= rows <= 2 * length] or [(length, 0)]
            for sizes in (self._of_nodes, self._of_densities)
        ]
        of_a_node, cells = (max(size for _, size in own) for own in alike)
        count = min(ceil((of_a_node + cells) / self._room - _LEEWAY), cells // _FEWEST_CELLS)
        rows = ceil(max(rows for own in alike for rows, _ in own) / max(count, 1))
        return list(pairwise([0, *range(rows := max(rows, 2), length - 1, rows), length]))

    def _windows(self, unknown: Unknown) -> tuple[Window, ...]:
        whole = _rows_of(unknown)
        return tuple(Window(whole.axis, *ends) for ends in self._stretches(whole.length))

    def parts(self, density: Density) -> list[Part]:
        """It stays whole if each part would read most of a large node, as through an index in no order."""
        axis, nodes = _long_axis(density), self.unknowns
        parts = [self._part(density, axis, *ends) for ends in self._stretches(axis.length)]
        for name in density.nodes if len(parts) > 1 else ():
            rows = sum(windows.get(name, nodes[name].whole).length for _, _, windows in parts)
            if (rows / nodes[name].whole.length - 2) * _numbers(nodes[name]) > density.size:
                return [self._part(density, axis, 0, axis.length)]
        return parts

    def _part(self, density: Density, axis: Axis, start: int, stop: int) -> Part:
        short = Axis(stop - start)

        def cut(tensor: Tensor) -> Tensor:
            if axis not in tensor.axes:
                return tensor
            array = tensor.array[(*[slice(None)] * tensor.axes.index(axis), slice(start, stop))]
            return Tensor(array, tuple(short if each is axis else each for each in tensor.axes))

        def term(whole: Product) -> Product:
            atoms = tuple(replace(atom, codes=tuple(map(cut, atom.codes))) for atom in whole.atoms)
            return replace(whole, data=tuple(map(cut, whole.data)), atoms=atoms)

        if short.length < axis.length:
            density = replace(
                _each(density, term), axes=tuple(short if each is axis else each for each in density.axes)
            )
        windows = dict(self._read_by(density))
        shifted = _each(density, lambda term: replace(term, atoms=tuple(_shifted(a, windows) for a in term.atoms)))
        return start, shifted, windows

    def _read_by(self, density: Density) -> Iterator[tuple[str, Window]]:
        for name in (name for name in density.nodes if self.unknowns[name].is_cut):
            axis = self.unknowns[name].whole.axis
            codes = [atom.codes[axis].array for term in density.terms for atom in term.atoms if atom.node == name]
            spans = [as_run(own) or range(own.min(), own.max() + 1) for own in codes]
            yield name, Window(axis, min(span.start for span in spans), max(span.stop for span in spans))


def _each(density: Density, change: Callable[[Product], Product]) -> Density:
    sums = (density.plain, density.precision, density.residual)
    return Density(density.node, density.axes, *([change(term) for term in terms] for terms in sums))


def _shifted(atom: Atom, windows: Mapping[str, Window]) -> Atom:
    if not (window := windows.get(atom.node)) or not window.start:
        return atom
    rows = (codes := list(atom.codes))[window.axis]
    codes[window.axis] = rows._replace(array=np.asarray(moved_back(rows.array, np.array(window.start))))
    return replace(atom, codes=tuple(codes))


def _long_axis(density: Density) -> Axis:
    states = {axis for term in density.terms for atom in term.atoms for axis in atom.states}
    return max((axis for axis in density.axes if axis not in states), key=lambda axis: axis.length, default=Axis(1))


def _rows_of(unknown: Unknown) -> Window:
    """Along its longest axis that is not that of a vector."""
    shape, vectors = unknown.layout.shape, (unknown.layout.inner, unknown.size if unknown.family is Dirichlet else None)
    axis = max((axis for axis in range(len(shape)) if axis not in vectors), key=shape.__getitem__, default=None)
    return _NO_ROWS if axis is None else Window(axis - len(shape), 0, shape[axis])


def _needs(unknown: Unknown, has_blanks: bool) -> int:
    """About how many numbers its update works with. A chain's belief leaves so little room that it counts extra."""
    layout = unknown.layout
    if layout.lags:
        return 32 * (layout.lags + 1) * layout.width * _numbers(unknown)
    is_plain = unknown.family is Gaussian and not unknown.has_curves
    return ((6 * layout.width if has_blanks else 4) if is_plain else 24) * _numbers(unknown)


def _numbers(unknown: Unknown) -> int:
    return prod(unknown.layout.shape) * (unknown.size if issubclass(unknown.family, Categorical) else 1)
