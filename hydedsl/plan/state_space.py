"""Recognises linear-Gaussian chains."""

from dataclasses import dataclass

from hydedsl.plan.chains import Chain
from hydedsl.plan.planner import Plan


@dataclass(frozen=True, eq=False)
class StateSpace(Chain):
    pass


def state_spaces(plan: Plan) -> list[StateSpace]:
    """Those whose pieces depend on no other discrete latent node. No two share a piece."""
    return []
