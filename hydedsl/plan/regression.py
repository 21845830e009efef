"""Sufficient statistics for Gaussian regressions.

Rows whose means weigh the same unknowns, with the same spread, shrink to the triangle of their QR factorisation. Sums
of squares and products would do too, but lose half the digits where a predictor is far from 0.
"""

from dataclasses import dataclass
from math import prod

import numpy as np

from hydedsl.elimination.alike import Kinds, fingerprint
from hydedsl.evaluate.cells import pad
from hydedsl.evaluate.pieces import Piece, Site
from hydedsl.network.distributions import FAMILIES
from hydedsl.network.expressions import Constant, Expr
from hydedsl.network.laws import Draw
from hydedsl.plan.likeness import Likeness, folded
from hydedsl.plan.linear import Linear, Part
from hydedsl.plan.planner import Plan

_LEAST_GAIN = 2


@dataclass(frozen=True, eq=False)
class Regression:
    """`site` has one cell of each group of rows, and `counts` the groups' sizes.

    `triangles` are by group, row and column: the entries of the `unknowns`, and then the response. A row's standard
    deviation is 1 times what `spread` gives as the parameter `form`. `offset` is the rest of the log density.
    """

    site: Site
    counts: np.ndarray
    unknowns: list[Part]
    triangles: np.ndarray
    form: str
    spread: Expr
    offset: float


def regression_of(plan: Plan, piece: Piece, linear: Linear, likeness: Likeness) -> Regression | None:
    law = piece.law
    if not isinstance(law, Draw) or law.family not in ("Normal", "LogNormal") or piece.vector_axes:
        return None
    (_, mean), (form, spread), site = *law.parameters, piece.site()
    shape, parts = site.shape, list(linear.parts(mean, site.scope))
    unknowns = [part for part in parts if part.unknown]
    scale, spread = _known_scale(linear, site, form, spread)
    prints = [folded(likeness(part.unknown, part.scope), len(shape)) for part in unknowns if part.unknown]
    kinds = Kinds.of(np.broadcast_to(fingerprint(likeness(spread, site.scope), *prints), shape).ravel())
    width = 1 + sum(prod(part.weight.shape[len(shape) :]) for part in unknowns)
    if _LEAST_GAIN * len(kinds.first) * width > prod(shape):
        return None
    response = np.broadcast_to(piece.cells.read(plan.known.values[piece.node.name]), shape)
    offset = -np.log(np.broadcast_to(scale, shape)).sum()
    if law.family == "LogNormal":
        response = np.log(response)
        offset -= response.sum()
    for part in (part for part in parts if not part.unknown):
        response = response - part.weight.sum(axis=tuple(range(len(shape), part.weight.ndim)))
    columns = [*(part.weight for part in unknowns), response]
    rows = np.concatenate([by_cell(column / pad(scale, column.ndim), shape) for column in columns], axis=1)
    if not np.isfinite(rows).all():
        return None
    chosen = piece.site(cells=piece.cells.at(kinds.first))
    unknowns = [part for part in linear.parts(mean, chosen.scope) if part.unknown]
    return Regression(chosen, kinds.counts, unknowns, _triangles(rows, kinds), form, spread, float(offset))


def by_cell(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.broadcast_to(array, (*shape, *array.shape[len(shape) :])).reshape(prod(shape), -1)


def _known_scale(linear: Linear, site: Site, form: str, spread: Expr) -> tuple[np.ndarray, Expr]:
    """A known factor of each row's standard deviation, as in weighted least squares, and the parameter without it."""
    part, *others = linear.parts(spread, site.scope)
    if others or form == "log_tau" or part.weight.ndim > site.scope.ndim or not (part.weight > 0).all():
        return site.scope.constant(1.0), spread
    return FAMILIES["Normal"].standard_form({form: part.weight})["sigma"], part.unknown or Constant(1.0)


def _triangles(rows: np.ndarray, kinds: Kinds) -> np.ndarray:
    """Groups of about the same size are filled up with rows of zeros, and factored together."""
    counts, width = kinds.counts, rows.shape[1]
    if len(counts) == 1:
        return np.linalg.qr(rows[None], mode="r")
    order, starts = np.argsort(kinds.of_row, kind="stable"), np.cumsum(counts) - counts
    heights = np.maximum(width, 2 ** np.ceil(np.log2(counts)).astype(np.int64))
    triangles = np.empty((len(counts), width, width))
    for height in np.unique(heights):
        groups, places = np.flatnonzero(heights == height), np.arange(height)
        filled = rows[order[(starts[groups, None] + places).clip(max=len(rows) - 1)]]
        triangles[groups] = np.linalg.qr(filled * (places < counts[groups, None])[..., None], mode="r")
    return triangles
