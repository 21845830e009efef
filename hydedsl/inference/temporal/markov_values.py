"""Data that repeats a few whole numbers needs a row of densities for each of those, and not for each step."""

from math import prod

import numpy as np

from hydedsl.evaluate.chances import log_chances
from hydedsl.evaluate.laws import Branch, Distribution
from hydedsl.plan.trellis import Trellis
from hydedsl.plan.windows import Window
from hydedsl.plan.wiring import Rows

_LEAST_CELLS_A_ROW, _LEAST_CELLS, _SAMPLED = 4, 256, 16


def table_by_value(trellis: Trellis, window: Window, branches: list[Branch]) -> tuple[Rows, np.ndarray] | None:
    """The rows of an observed piece and its table, with a row for each value under each of the laws of its cells."""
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
