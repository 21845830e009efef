"""A linear-Gaussian chain's density and draws, as calls of its kernels."""

from math import prod

import pytensor.tensor as pt

from hydedsl.evaluate.cells import with_shape
from hydedsl.evaluate.expressions import Evaluator
from hydedsl.kernels.kalman_scalar import scalar_density
from hydedsl.kernels.kalman_slopes import density
from hydedsl.kernels.kalman_smoother import look_back
from hydedsl.lowering.integrals import Integral
from hydedsl.native.foreign import KernelCall
from hydedsl.network.arrays import shape_of
from hydedsl.plan.state_space import StateSpace


def integral(evaluator: Evaluator, chain: StateSpace) -> Integral:
    recurrence = chain.recurrence
    layout, tables = recurrence.layout, recurrence.tables(evaluator)
    slopes = sum(prod(shape_of(array)) for array in tables.inputs[: tables.smooth])
    kernel = scalar_density if recurrence.is_scalar else density
    found = KernelCall(kernel, tables.asking(slopes).tolist(), 1 + slopes + tables.room, tables.smooth)(*tables.inputs)
    noise = pt.tensor("normals", shape=(recurrence.normals,))
    settings, begin = (
        tables.asking(1, recurrence.cells, prod(layout.series), recurrence.shocks),
        recurrence.first_result,
    )
    drawn = KernelCall(look_back, settings.tolist(), begin + recurrence.cells + tables.room)(*tables.inputs, noise)
    values = {}
    for name, place in recurrence.places.items():
        shape = evaluator.frame.shape(evaluator.network.nodes[name])
        cells = with_shape(drawn[begin + place.start : begin + place.stop].reshape(shape), shape)
        values[name] = pt.exp(cells) if name in layout.logged else cells
    return Integral(found[0] + recurrence.log_slope(), values, {noise: "standard_normal"})
