"""The log density of an observed piece, from less than all its rows."""

import numpy as np
import pytensor.tensor as pt

from hydedsl.elimination.alike import Kinds
from hydedsl.evaluate.cells import broadcast, pad, with_shape
from hydedsl.evaluate.densities import log_density
from hydedsl.evaluate.expressions import Evaluator
from hydedsl.evaluate.laws import Branch, Distribution, resolve
from hydedsl.evaluate.pieces import Piece
from hydedsl.network.arrays import Array, as_float
from hydedsl.network.distributions import FAMILIES
from hydedsl.plan.regression import Regression


def tallied_density(evaluator: Evaluator, piece: Piece, kinds: Kinds) -> Array:
    site = piece.site(cells=piece.cells.at(kinds.first))
    value = site.cells.read(evaluator.values[piece.node.name])
    return log_density(resolve(evaluator, site), value, site.cells.event) * as_float(kinds.counts)


def regression_density(evaluator: Evaluator, regression: Regression) -> Array:
    """A triangle's residuals have the same sum of squares as its rows'. Further rows count as fitted exactly."""
    triangles, (groups, height, _) = regression.triangles, regression.triangles.shape
    residuals, column = pt.as_tensor(triangles[:, :, -1]), 0
    for part in regression.unknowns:
        assert part.unknown
        shape = (groups, *part.weight.shape[1:])
        values = broadcast(pt.as_tensor(pad(as_float(evaluator(part.unknown, part.scope)), len(shape))), shape)
        width = int(np.prod(shape[1:]))
        values = (
            with_shape(values.reshape((groups, 1, width)), (groups, 1, width))
            if len(shape) > 2
            else pad(values, 2)[:, None]
        )
        residuals -= (triangles[:, :, column : (column := column + width)] * values).sum(axis=-1)
    spread = as_float(evaluator(regression.spread, regression.site.scope))[:, None]
    law = [Branch(Distribution(FAMILIES["Normal"], {"mu": np.zeros((1, 1)), regression.form: spread}))]
    exact = log_density(law, np.zeros((groups, 1)), ())[:, 0] * as_float(regression.counts - height)
    return log_density(law, residuals, ()).sum(axis=-1) + exact + regression.offset / groups
