"""Lays out the rows of a density that picks cells by indexes, so that they can be read a few at a time."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hydedsl.inference.variational.beliefs import Unknown
from hydedsl.inference.variational.densities import Density
from hydedsl.inference.variational.indexes import is_a_slice, is_sorted
from hydedsl.inference.variational.links import Links
from hydedsl.inference.variational.sizes import for_pairs, long_axis
from hydedsl.inference.variational.tensors import Axis, Tensor


def arranged(density: Density, unknowns: Mapping[str, Unknown]) -> Density:
    """With the same sum, but perhaps in another order, and marked if it is to be summed through links."""
    rows = long_axis(density)
    order, picks = _order(density, rows, unknowns), list[tuple[Tensor, Tensor]]()

    def in_order(tensor: Tensor) -> Tensor:
        if order is None or rows not in tensor.axes:
            return tensor
        return tensor._replace(array=tensor.array.take(order, tensor.axes.index(rows)))

    def shared(codes: Tensor) -> Tensor:
        """Nodes that one index picks from need only one copy of it, in short integers."""
        if codes.axes != (rows,) or is_a_slice(codes):
            return in_order(codes)
        if (found := next((new for old, new in picks if old.equals(codes)), None)) is None:
            picks.append((codes, found := in_order(codes._replace(array=codes.array.astype(np.int32)))))
        return found

    density = density.with_each(lambda term: term.changed(in_order, shared))
    links = Links.of(rows, density.precision, density.residual)
    return replace(density, is_linked=links is not None and links.is_worth_it)


def _order(density: Density, rows: Axis, unknowns: Mapping[str, Unknown]) -> np.ndarray | None:
    """By the index of the node with the most covariances, if they outweigh a copy of the data.

    The order of a node with as many rows is not given up for that.
    """
    atoms = (atom for term in density.terms for atom in term.atoms)
    picks = [
        (for_pairs(unknowns[atom.node]), length, codes)
        for atom in atoms
        for length, codes in zip(unknowns[atom.node].layout.shape, atom.codes, strict=True)
        if rows in codes.axes
    ]
    if not picks or any(codes.axes != (rows,) or is_a_slice(codes) for *_, codes in picks):
        return None
    pairs, length, codes = max(picks, key=lambda pick: pick[:2])
    if any(longer >= length and is_sorted(own) for _, longer, own in picks):
        return None
    is_worth_it = pairs > sum(each.array.size for each in density.data if rows in each.axes)
    return codes.array.argsort(kind="stable") if is_worth_it else None
