"""Finds the values that a law rules out whatever its latent parents hold, as that a dead bird is seen."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from hydedsl.evaluate.chances import log_chances
from hydedsl.evaluate.expressions import Evaluator
from hydedsl.evaluate.forward import fill
from hydedsl.evaluate.laws import Branch, Distribution
from hydedsl.evaluate.order import in_order
from hydedsl.evaluate.pieces import Site
from hydedsl.network.distributions import Shape
from hydedsl.plan.planner import Plan


def with_zeros(plan: Plan, hidden: Collection[str]) -> Evaluator:
    """It knows the entries of computed nodes that no latent one changes, except those computed from the `hidden`."""
    known, behind = replace(plan.known.given({}), zero_absorbs=True), plan.computed_from(hidden)
    certain = [piece for piece in plan.computed if piece.node.name not in behind]
    with np.errstate(all="ignore"):
        fill(known, [block for block in in_order(certain, known) if not block.recursive])
    return known


def may_occur(site: Site, branches: list[Branch], value: np.ndarray) -> np.ndarray:
    """False only in the cells whose value is certainly impossible."""
    if site.cells.event:
        return np.ones(site.shape, bool)
    found = np.zeros(site.shape, bool)
    for branch in branches:
        found |= (True if branch.taken is None else branch.taken != 0) & ~_rules_out(site, branch.outcome, value)
    return found


def _rules_out(site: Site, law: Distribution | np.ndarray, value: np.ndarray) -> np.ndarray:
    if not isinstance(law, Distribution):
        return ~np.isclose(value, law) & ~np.isnan(value + law)
    if not law.family.discrete or law.censoring:
        return np.array(False)
    if law.family.shape is Shape.CATEGORY and "p" in law.parameters:
        chances = law.parameters["p"]
        return ((chances == 0) & (value[..., None] == np.arange(chances.shape[-1]))).any(axis=-1)
    lower, upper = law.bounds()
    return (value < lower) | (value > upper) | (log_chances(site, [Branch(law)], value) == -np.inf)
