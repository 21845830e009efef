"""Conditional linear Gaussians. Each connected part is solved once for each combination of its discrete parents.

All those copies make one sparse system. Its evidence becomes a factor over the discrete parents, and their posterior
mixes the copies' answers.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from hydedsl.inference.exact.graph import OutOfReach
from hydedsl.inference.exact.linear import Rows
from hydedsl.inference.exact.parts import Parts, ranges
from hydedsl.kernels.least_squares import condition

_MOST_ENTRIES = 10_000_000
_LOG_ROOT_2_PI = np.log(2 * np.pi) / 2


class Gaussians:
    """`factors` and `log_scale` are the evidence. `wanted` are the ids of the cells whose moments will be asked for."""

    def __init__(self, blocks: Sequence[Rows], count: int, sizes: np.ndarray, wanted: np.ndarray) -> None:
        self._parts = Parts(blocks, count, sizes)
        self._part, row_parts, copies = self._parts.of_cell, self._parts.of_rows, self._parts.copies
        widths = [block.continuous.shape[1] for block in blocks]
        if np.dot([copies[parts].sum() for parts in row_parts], widths) > _MOST_ENTRIES:
            raise OutOfReach(f"its Gaussian part has {copies.max():.2g} combinations of discrete parents")
        self._copies = copies.astype(np.int64)
        self._first_copy = np.cumsum(self._copies) - self._copies
        per_cell = self._copies[self._part]
        self._first_instance, total = np.cumsum(per_cell) - per_cell, int(per_cell.sum())
        matrices, sds, children, row_copies = zip(
            *(self._copied(*pair, total) for pair in zip(blocks, row_parts, strict=True)), strict=True
        )
        sd, child, copy = map(np.concatenate, (sds, children, row_copies))
        matrix = sparse.vstack(matrices, format="csr")
        substitute, free = _substitution(matrix, sd, child, total)
        proper = (sd > 0) & (sd < np.inf)
        owners, numbers = ranges(per_cell[wanted])
        self._wanted_start = dict(
            zip(wanted.tolist(), (np.cumsum(per_cell[wanted]) - per_cell[wanted]).tolist(), strict=True)
        )
        system = sparse.vstack(
            [
                sparse.diags_array(1 / sd[proper]) @ matrix[proper] @ substitute,
                substitute[self._first_instance[wanted[owners]] + numbers],
            ],
            format="csc",
        )
        constants, weights, rows = system[:, [total]].toarray().ravel(), system[:, free].tocsr(), int(proper.sum())
        arrays = weights.indptr.astype(np.int64), weights.indices.astype(np.int64), weights.data, -constants[:rows]
        pivots, left, means, self._variances = condition(100 * weights.nnz, len(free), *arrays, 10 * _MOST_ENTRIES)
        if len(pivots) < len(free) or not pivots.all():
            raise OutOfReach("its Gaussian part is too densely linked, or has a Flat cell that nothing determines")
        self._means = means + constants[rows:]
        cells, numbers = ranges(per_cell)
        logs = np.bincount(copy[proper], -np.log(sd[proper]) - _LOG_ROOT_2_PI - left**2 / 2, self._copies.sum())
        logs = logs + np.bincount(
            (self._first_copy[self._part[cells]] + numbers)[free], _LOG_ROOT_2_PI - np.log(pivots), len(logs)
        )
        peaks = np.maximum.reduceat(logs, self._first_copy)
        self.log_scale = float(peaks.sum())
        self.factors = self._parts.factors(np.exp(logs - np.repeat(peaks, self._copies)))

    def _copied(self, block: Rows, parts: np.ndarray, total: int) -> tuple:
        """A block's rows in each copy of their part: the matrix, with the constants last; the sds; children; copies."""
        rows, number = ranges(self._copies[parts])
        trial = np.zeros(len(rows), np.int64)
        for ids, size in zip(block.discrete[rows].T, block.sizes, strict=True):
            trial = trial * size + self._parts.states(parts[rows], number, ids)

        def instances(ids: np.ndarray, number: np.ndarray) -> np.ndarray:
            return np.where(ids >= 0, self._first_instance[ids] + number, -1)

        columns = np.column_stack([instances(block.continuous[rows], number[:, None]), np.full(len(rows), total)])
        entries = np.column_stack([block.weights[trial, rows], block.constant[trial, rows]])
        used = (columns >= 0) & (entries != 0)
        matrix = sparse.csr_array((entries[used], (np.nonzero(used)[0], columns[used])), (len(rows), total + 1))
        return (
            matrix,
            block.sd[trial, rows],
            instances(block.child[rows], number),
            self._first_copy[parts[rows]] + number,
        )

    def mixtures(self, ids: np.ndarray, beliefs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By cell and copy: the weight, given the `beliefs` of `factors`; the mean; and the standard deviation."""
        parts = self._part[ids]
        number = np.arange(self._copies[parts].max(initial=1))
        exists = number < self._copies[parts, None]
        places = np.array([self._wanted_start[cell] for cell in ids.tolist()], np.int64)[:, None] + number * exists
        weights = beliefs[self._first_copy[parts, None] + number * exists] * exists
        return weights, self._means[places], np.sqrt(self._variances[places].clip(0))


def _substitution(matrix: sparse.csr_array, sd: np.ndarray, child: np.ndarray, total: int) -> tuple:
    """The matrix that gives every cell, and the constant 1, from the cells that are not certain; and those cells."""
    certain = sd == 0
    if (child[certain] < 0).any():
        raise OutOfReach("an observed cell is a function of continuous ones")
    owners = sparse.csr_array(
        (np.ones(certain.sum()), (child[certain], np.arange(certain.sum()))), (total + 1, certain.sum())
    )
    step = (sparse.eye_array(total + 1) - owners @ matrix[certain]).tocsr()
    is_defined = np.isin(np.arange(total + 1), child[certain])
    step.eliminate_zeros()
    while is_defined[step.indices].any():
        if step.nnz > _MOST_ENTRIES:
            raise OutOfReach("its deterministic recursion is too long")
        step = step @ step
    return step, np.flatnonzero(~is_defined[:total])
