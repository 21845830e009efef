"""The log weights of a piece in each combination of the members of a trellis that it reads."""

from collections.abc import Collection
from math import prod
from typing import NamedTuple

import numpy as np

from hydedsl.evaluate.chances import RowDensity, interpreted, log_chances, write_log_chances
from hydedsl.evaluate.laws import Branch, Distribution
from hydedsl.evaluate.pieces import Piece
from hydedsl.plan.trellis import Trellis
from hydedsl.plan.windows import Window
from hydedsl.plan.wiring import Rows

_LEAST_CELLS_A_ROW, _LEAST_CELLS, _SAMPLED = 4, 256, 16


class Table(NamedTuple):
    """`logs` are by combination and row. Without them, each cell's data has a row, written straight into place."""

    window: Window
    branches: list[Branch]
    rows: Rows
    logs: np.ndarray | None = None

    @property
    def size(self) -> int:
        return self.window.site.shape[0] * self.rows.length

    def write(self, out: np.ndarray) -> bool:
        """Says whether all its entries are defined."""
        site = self.window.site
        if self.logs is None:
            return write_log_chances(site, self.branches, self.window.own_value(), out.reshape(site.shape))
        out.reshape(site.shape[0], *self.logs.shape[1:])[...] = self.logs
        return bool(self.logs.max(initial=0) < np.inf)


def table_of(
    trellis: Trellis, piece: Piece, unknown: Collection[Piece], by_value: bool, density: RowDensity = interpreted
) -> Table:
    """`by_value`, data that repeats a few whole numbers gets a row for each of those."""
    branches = (window := Window(trellis.links.known, trellis, piece)).branches()
    if piece.node.name in trellis.states:
        # Only its table shows along which axes a hidden node's law varies.
        logs = log_chances(window.site, branches, window.own_value(), 0 if piece in unknown else 1e-9, density)
        return Table(window, branches, Rows.along(piece, logs.shape[1:]), logs)
    if by_value and (found := _by_value(trellis, window, branches)):
        return Table(window, branches, *found)
    return Table(window, branches, Rows.along(piece, piece.cells.shape))


def _by_value(trellis: Trellis, window: Window, branches: list[Branch]) -> tuple[Rows, np.ndarray] | None:
    """A row for each value under each of the laws that the cells have, if that makes far fewer."""
    piece, cells, values = window.site.piece, window.site.cells, window.own_value()[0]
    if cells.event or values.size < _LEAST_CELLS or (values.flat[:_SAMPLED] % 1).any():
        return None
    shape = _varying(branches, len(cells.shape))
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
    tried = np.tile(least + np.arange(count), window.site.shape[0])[:, None]
    logs = np.broadcast_to(log_chances(each.site, each.branches(), tried), each.site.shape)
    return Rows(piece, rows, int(count) * laws), logs.reshape(window.site.shape[0], -1)


def _varying(branches: list[Branch], ndim: int) -> tuple[int, ...]:
    """The shape of the cells, with length 1 along the axes on which the law is the same."""
    arrays = [branch.taken for branch in branches if branch.taken is not None]
    for branch in branches:
        arrays += branch.outcome.arrays() if isinstance(branch.outcome, Distribution) else [branch.outcome]
    return np.broadcast_shapes((1,) * ndim, *(array.shape[1 : 1 + ndim] for array in arrays))
