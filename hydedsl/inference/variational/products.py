"""Sums of products of data and statistics, which is what every block's log density is made of."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hydedsl.inference.variational.statistics import NotBlocks, Stat
from hydedsl.inference.variational.tensors import Axis, Tensor

_MOST_PRODUCTS = 1000


@dataclass(frozen=True, eq=False)
class Atom:
    """A statistic of a latent node's cells. That of a discrete node has the axes of its `states` too."""

    node: str
    stat: Stat
    codes: tuple[Tensor, ...]
    states: tuple[Axis, ...] = ()

    def has_cells_of(self, other: Atom) -> bool:
        return self.node == other.node and all(map(Tensor.equals, self.codes, other.codes))


@dataclass(frozen=True, eq=False)
class Product:
    """In each cell of a line, it is summed over its `own` axes."""

    scale: float = 1.0
    data: tuple[Tensor, ...] = ()
    atoms: tuple[Atom, ...] = ()
    own: tuple[Axis, ...] = ()

    @classmethod
    def of(cls, tensor: Tensor) -> Product:
        """A mask stays one, and becomes numbers a few rows at a time."""
        array = tensor.array if tensor.array.dtype == bool else np.asarray(tensor.array, float)
        return cls(data=(tensor._replace(array=array),)) if tensor.axes else cls(float(array))

    def __mul__(self, other: Product) -> Product:
        other = other.renamed({axis: Axis(axis.length) for axis in other.own if axis in self.own})
        return Product(self.scale * other.scale, self.data + other.data, self.atoms + other.atoms, self.own + other.own)

    def changed(self, of_data: Callable[[Tensor], Tensor], of_codes: Callable[[Tensor], Tensor]) -> Product:
        atoms = tuple(replace(atom, codes=tuple(map(of_codes, atom.codes))) for atom in self.atoms)
        return replace(self, data=tuple(map(of_data, self.data)), atoms=atoms)

    def with_new_axes(self) -> Product:
        return self.renamed({axis: Axis(axis.length) for axis in self.own})

    def renamed(self, names: Mapping[Axis, Axis], merging: bool = False) -> Product:
        """When `merging`, the new names are those of other axes, so the old ones are no longer summed over."""
        own = (axis for axis in self.own if axis not in names) if merging else (names.get(a, a) for a in self.own)
        rename = partial(Tensor.renamed, names=names)
        return replace(self.changed(rename, rename), own=tuple(own))


type Sum = list[Product]


def times(*sums: Sum) -> Sum:
    result = [Product()]
    for terms in sums:
        if len(result) * len(terms) > _MOST_PRODUCTS:
            raise NotBlocks(f"a line multiplies out to over {_MOST_PRODUCTS:,} terms")
        result = [product for one in result for other in terms if (product := one * other).scale]
    return result


def scaled(scale: float, terms: Sum) -> Sum:
    return times([Product(scale)], terms)


def nodes_in(terms: Iterable[Product]) -> set[str]:
    return {atom.node for term in terms for atom in term.atoms}
