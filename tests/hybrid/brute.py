"""A model's density after the passes, and a way to sum over states that knows nothing of them."""

from itertools import product

import numpy as np
from scipy.special import logsumexp

import hydedsl
from hydedsl.data import bind
from hydedsl.evaluate.choosers import ForStart
from hydedsl.inference.mcmc.target import Target
from hydedsl.lowering.guess import guess, variable_values
from hydedsl.lowering.lower import lower
from hydedsl.native.compiled import Compiled
from hydedsl.native.stability import stabilised
from hydedsl.plan import make_plan
from hydedsl.plan.passes import run_passes


class Passed:
    def __init__(self, source, data, **switches):
        self.network = hydedsl.parse(source).network
        self.passes = run_passes(make_plan(self.network, bind(self.network, data)), **switches)
        self.target = Target(lower(self.passes))

    def point(self, values):
        given = bind(self.network, values, frame=self.passes.plan.frame, any_node=True).values
        start = guess(self.passes.plan, ForStart(np.random.default_rng(0)), given)
        return self.target.flatten(variable_values(self.target.lowered, start))

    def log_density(self, values):
        """Of the nodes that are left, at these values, with no Jacobian."""
        compiled = Compiled(self.target.inputs, [[stabilised(self.target.model.logp(jacobian=False))]])
        assert compiled.obstacle is None
        return compiled(self.point(values))[0][0]

    def drawn_back(self, values, names, draws):
        return self.target.reader(names)(np.tile(self.point(values), (draws, 1)), np.random.default_rng(0))


def every_state(*sizes):
    return np.array(list(product(*map(range, sizes))))


def summed(log_joint, *sizes):
    with np.errstate(divide="ignore"):
        return logsumexp([log_joint(state) for state in every_state(*sizes)])
