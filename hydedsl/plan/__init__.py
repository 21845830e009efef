"""What happens to each cell of a network, given its data."""

from hydedsl.plan.planner import Plan, make_plan
from hydedsl.plan.undecided import before_decisions

__all__ = ["Plan", "before_decisions", "make_plan"]
