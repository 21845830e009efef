"""A linear-Gaussian chain's density and draws, as calls of its kernels."""

from hydedsl.evaluate.expressions import Evaluator
from hydedsl.lowering.integrals import Integral
from hydedsl.plan.state_space import StateSpace


def integral(evaluator: Evaluator, chain: StateSpace) -> Integral:
    raise NotImplementedError
