"""A discrete chain's density and draws, as calls of its kernels."""

from hydedsl.evaluate.expressions import Evaluator
from hydedsl.lowering.integrals import Integral
from hydedsl.plan.markov import MarkovChain


def integral(evaluator: Evaluator, chain: MarkovChain) -> Integral:
    raise NotImplementedError
