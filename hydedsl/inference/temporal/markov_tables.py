"""The log weights of a piece in each combination of the members of a trellis that it reads."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from hydedsl.evaluate.chances import RowDensity, interpreted, log_chances, write_log_chances
from hydedsl.evaluate.laws import Branch, Distribution
from hydedsl.evaluate.pieces import Piece, Site
from hydedsl.plan.trellis import Trellis
from hydedsl.plan.windows import Window
from hydedsl.plan.wiring import Rows

_LEAST_CELLS_A_ROW, _LEAST_CELLS, _SAMPLED = 4, 256, 16


@dataclass(frozen=True, eq=False)
class Table:
    """`logs` are by combination and row. Without them, each cell's `value` has a row, written straight into place."""

    site: Site
    branches: list[Branch]
    value: np.ndarray
    rows: Rows
    logs: np.ndarray | None = None

    @property
    def size(self) -> int:
        return self.site.shape[0] * self.rows.length

    def cut(self, first: int, count: int) -> "Table":
        """With room for only some cells along the first axis, on which the law must not vary. All keep their rows."""
        cells = self.site.cells
        indices = tuple(index[first : first + count] if len(index) > 1 else index for index in cells.indices)
        site = replace(self.site, cells=replace(cells, indices=indices, shape=(count, *cells.shape[1:])))
        rows = self.rows._replace(length=prod(site.cells.shape))
        return Table(site, self.branches, self.value[:, first : first + count], rows)

    def write(self, out: np.ndarray, density: RowDensity = interpreted) -> bool:
        """Says whether all its entries are defined."""
        if self.logs is None:
            return write_log_chances(self.site, self.branches, self.value, out.reshape(self.site.shape), density)
        out.reshape(self.site.shape[0], *self.logs.shape[1:])[...] = self.logs
        return bool(self.logs.max(initial=0) < np.inf)


def table_of(
    trellis: Trellis, piece: Piece, unknown: Collection[Piece], by_value: bool, density: RowDensity = interpreted
) -> Table:
    """`by_value`, data that repeats a few whole numbers gets a row for each of those."""
    window = Window(trellis.links.known, trellis, piece)
    site, branches, value = window.site, window.branches(), window.own_value()
    if piece.node.name in trellis.states:
        # Only its table shows along which axes a hidden node's law varies.
        logs = log_chances(site, branches, value, 0 if piece in unknown else 1e-9, density)
        return Table(site, branches, value, Rows.along(piece, logs.shape[1:]), logs)
    if by_value and (found := _by_value(trellis, site, branches, value[0])):
        return Table(site, branches, value, *found)
    return Table(site, branches, value, Rows.along(piece, piece.cells.shape))


def _by_value(
    trellis: Trellis, site: Site, branches: list[Branch], values: np.ndarray
) -> tuple[Rows, np.ndarray] | None:
    """A row for each value under each of the laws that the cells have, if that makes far fewer."""
    piece, cells = site.piece, site.cells
    if cells.event or values.size < _LEAST_CELLS or (values.flat[:_SAMPLED] % 1).any():
        return None
    shape = varying(branches, len(cells.shape))
    least, laws = values.min(), prod(shape)
    count = values.max() - least + 1
    if count * laws * _LEAST_CELLS_A_ROW > values.size or not abs(least) + count < 2**31:
        return None
    if ((rows := values.astype(np.int32, order="C")) != values).any():
        return None
    if least:
        rows -= int(least)
    if laws > 1:
        rows *= laws
        rows += np.arange(laws, dtype=np.int32).reshape(shape)
    one_of_each = cells.at(np.ravel_multi_index(np.indices(shape), cells.shape).ravel())
    each = Window(trellis.links.known, trellis, piece, one_of_each, repeats=int(count))
    tried = np.tile(least + np.arange(count), site.shape[0])[:, None]
    logs = np.broadcast_to(log_chances(each.site, each.branches(), tried), each.site.shape)
    return Rows(piece, rows, int(count) * laws), logs.reshape(site.shape[0], -1)


def varying(branches: list[Branch], ndim: int) -> tuple[int, ...]:
    """The shape of the cells, with length 1 along the axes on which the law is the same."""
    arrays = [branch.taken for branch in branches if branch.taken is not None]
    for branch in branches:
        arrays += branch.outcome.arrays() if isinstance(branch.outcome, Distribution) else [branch.outcome]
    return np.broadcast_shapes((1,) * ndim, *(array.shape[1 : 1 + ndim] for array in arrays))
