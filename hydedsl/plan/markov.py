"""Recognises discrete chains."""

from dataclasses import dataclass

from hydedsl.plan.chains import Chain
from hydedsl.plan.planner import Plan


@dataclass(frozen=True, eq=False)
class MarkovChain(Chain):
    pass


def markov_chains(plan: Plan) -> list[MarkovChain]:
    """Those whose pieces depend on no other discrete latent node. No two share a piece."""
    return []
