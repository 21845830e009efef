"""Rows that each pick two vectors, as sparse ratings do, seen as a sparse matrix between the two nodes.

A sum over the rows is then a product with that matrix, and no covariance is copied for each row that picks it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hydedsl.evaluate.counting import run
from hydedsl.inference.variational.indexes import is_a_slice
from hydedsl.inference.variational.products import Product, Sum, nodes_in
from hydedsl.inference.variational.tensors import Axis, Tensor, axes_of, contract

_ROWS_FOR_A_VECTOR = 2


@dataclass(frozen=True, eq=False)
class Links:
    """Each of the `rows` has a code along either of two `sides`, by which the `terms` of a residual pick vectors."""

    rows: Axis
    sides: dict[Axis, Tensor]
    terms: Sum

    @classmethod
    def of(cls, rows: Axis, precision: Sum, residual: Sum) -> Links | None:
        """None unless those terms and the precision read by row nothing but two indexes and numbers of the data."""
        terms = [term for term in residual if term.own and any(rows in axes_of(atom.codes) for atom in term.atoms)]
        read, in_residual = [*terms, *precision], Counter(atom.node for term in residual for atom in term.atoms)
        # A node that two terms read would make them vary together, and the rest are summed apart from these.
        if not terms or any(in_residual[name] > 1 for name in nodes_in(terms)):
            return None
        picks: list[Tensor] = []
        for term in read:
            picked = [(atom.node, code) for atom in term.atoms for code in atom.codes if rows in code.axes]
            if len(dict(picked)) < len(picked):  # Such a node's cells, or its pairs of steps, would span both sides.
                return None
            for _, code in picked:
                if not any(map(code.equals, picks)):
                    picks.append(code)
        data = (each for term in read for each in term.data if rows in each.axes)
        if len(picks) != 2 or any(map(is_a_slice, picks)) or axes_of([*picks, *data]) != (rows,):
            return None
        return cls(rows, {Axis(int(code.array.max()) + 1): code for code in picks}, terms)

    @property
    def is_worth_it(self) -> bool:
        """Each sum also takes work for every vector of the sides, whether picked or not."""
        return self.rows.length >= _ROWS_FOR_A_VECTOR * sum(side.length for side in self.sides)

    def along_sides(self, term: Product) -> Product:
        """It reads each vector once, where it lies."""

        def moved(code: Tensor) -> Tensor:
            side = next((axis for axis, own in self.sides.items() if own.equals(code)), None)
            return Tensor.of(run(0, side.length), [side]) if side else code

        return term.changed(lambda data: data, moved)

    def contract(
        self, scale: float, tensors: Sequence[Tensor], axes: Collection[Axis], kept: Collection[Axis] = ()
    ) -> Tensor:
        """As `contract`, over the rows and the other `axes`. One of the sides may be kept."""
        far, near = sorted(self.sides, key=lambda side: (side in kept, -side.length))
        of_rows, of_far = ([each for each in tensors if axis in each.axes] for axis in (self.rows, far))
        others = [each for each in tensors if self.rows not in each.axes and far not in each.axes]
        needed = {far, *kept, *axes_of(others)}
        table = contract(1, of_far, (), [axis for axis in axes_of(of_far) if axis in needed])
        # In the order in which they lie, so that the table need not be copied.
        carried = [table.axes[at] for at in np.argsort(table.array.strides)[::-1] if table.axes[at] is not far]
        lengths = [axis.length for axis in carried]
        columns = np.broadcast_to(table.along((far, *carried)), (far.length, *lengths)).reshape(far.length, -1)
        weights = np.broadcast_to(contract(scale, of_rows, (), [self.rows]).array, self.rows.length)
        matrix = sparse.coo_array((weights, (self.sides[near].array, self.sides[far].array)), (near.length, far.length))
        sums = Tensor.of((matrix @ columns).reshape(-1, *lengths), (near, *carried))
        left = [axis for axis in axes if axis is not self.rows and axis not in axes_of(of_far)]
        return contract(1, [sums, *others], left, kept)
