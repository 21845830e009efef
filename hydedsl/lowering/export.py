"""The whole network as a PyMC model for people to use, with every node under its name."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from hydedsl.evaluate.choosers import ForStart
from hydedsl.evaluate.order import in_order
from hydedsl.lowering.guess import guess, variable_values
from hydedsl.lowering.lower import compute, lower
from hydedsl.network.laws import Ordered, leaves
from hydedsl.plan import Plan
from hydedsl.plan.passes import Passes


def to_pymc(plan: Plan) -> pm.Model:
    """`plan` must count all random cells as needed. Those that lack an input stay NaN."""
    lowered = lower(Passes(plan))
    model, names = lowered.model, lowered.names
    for (dimension, _), name in names.dimensions.items():
        if name in model.coords:
            model.coords[name] = tuple(plan.frame.labels[dimension].tolist())
    values = dict(plan.known.values)
    for name in {piece.node.name for piece in plan.needed}:
        is_needed = plan.is_needed(name)
        values[name] = (
            lowered.values[name] if is_needed.all() else pt.where(is_needed, lowered.values[name], values[name])
        )
    evaluator = replace(plan.known, values=values)
    for block in in_order([piece for piece in plan.afterwards if not piece.is_random], plan.known):
        compute(evaluator, plan.known, block)
    with model:
        for name in plan.unsettled:
            if names.nodes[name] not in model.named_vars:
                pm.Deterministic(
                    names.nodes[name], pt.as_tensor(values[name]), dims=names.dims(plan.network.nodes[name])
                )
    # PyMC would start an ordered vector with its entries equal, where the density is zero.
    if tied := [free for free in lowered.free if any(isinstance(leaf, Ordered) for leaf in leaves(free.piece.law))]:
        start = variable_values(lowered, guess(plan, ForStart(np.random.default_rng(0))))
        for free in tied:
            model.set_initval(free.variable, start[free.variable])
    return model
