"""The check of every run, and its verdict in plain words."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import chdtri

from hydedsl.errors import ConvergenceWarning, counted, listing, warn
from hydedsl.plan import Plan
from hydedsl.plan.coupling import latent_masks
from hydedsl.plan.helpers import owner_name
from hydedsl.plan.passes import Passes
from hydedsl.results.statistics import FEWEST_DRAWS, rhat_and_ess

_RHAT_LIMIT = 1.01
_LEAST_ESS = 400
_MOST_DIVERGENT = 0.001
_FALSE_ALARMS = 0.01
_SWAPPING = " If they only swap a mixture's labels, give one of its parameters an `Ordered` prior."


def check_convergence(
    passes: Passes, draws: Mapping[str, np.ndarray], stats: Mapping[str, np.ndarray], interrupted: bool
) -> dict[str, Any]:
    """Warns if these latent cells, by chain, draw and cell, have not converged. Gives the result's attributes."""
    plan = passes.plan
    if not draws:
        return {
            "interrupted": int(interrupted),
            "converged": 1,
            "verdict": "No chain was checked." if passes.sampled else "The draws are independent.",
        }
    chains, length = next(iter(draws.values())).shape[:2]
    masks = latent_masks(plan, list(draws))
    owners = np.repeat(list(draws), [array.shape[2] for array in draws.values()])
    rhat, ess = rhat_and_ess(np.concatenate(list(draws.values()), axis=2, dtype=float))

    def cell(column: Any) -> str:
        name = str(owners[column])
        return plan.frame.cell_name(
            plan.network.nodes[owner_name(name)], np.argwhere(masks[name])[column - np.argmax(owners == name)]
        )

    problems = [f"The run was interrupted, and kept {length:,} draws of each of {chains} chains."] * interrupted
    if length < FEWEST_DRAWS:
        problems.append("There are too few draws to tell whether the chains have converged.")
    elif stuck := [name for name in masks if np.isnan(ess[owners == name]).all() and _should_move(passes, name)]:
        problems.append(f"The sampler never moved {listing(stuck)}.")
    if (apart := rhat > _chance_rhat(ess, chains, length)).any():
        worst = np.nanargmax(rhat)
        problems.append(
            f"The chains disagree about {_others(cell(worst), apart)}: R-hat is {rhat[worst]:.4g}, "
            f"and should be below {_RHAT_LIMIT}. Run longer, with more `tune` and `draws`; if they still disagree, "
            f"the posterior may have several modes.{_SWAPPING * _has_labels(plan)}"
        )
    if (scarce := ess < _LEAST_ESS).any():
        worst = np.nanargmin(ess)
        problems.append(
            f"The draws say too little about {_others(cell(worst), scarce)}: the effective sample size (ESS) is "
            f"{ess[worst]:.0f}, and should be at least {_LEAST_ESS}. Ask for more `draws`."
        )
    divergent = int(np.sum(stats.get("diverging", 0)))
    if divergent > _MOST_DIVERGENT * chains * length:
        problems.append(
            f"{divergent:,} of {chains * length:,} draws diverged, so part of the posterior may have been missed. "
            "Raise `target_accept` to 0.99; narrow any very vague priors, and avoid bounds that depend on latent nodes."
        )
    if problems:
        warn_unconverged("\n".join(problems))
    figures = f"R-hat is at most {np.fmax.reduce(rhat):.3f}, ESS at least {np.fmin.reduce(ess):,.0f}, and "
    good = f"The chains agree: {figures * bool(np.isfinite(ess).any())}{divergent or 'none'} of the draws diverged."
    return {"interrupted": int(interrupted), "converged": int(not problems), "verdict": "\n".join(problems) or good}


def _should_move(passes: Passes, name: str) -> bool:
    """A discrete node may be certain. But one that an observed rule ties up may only be stuck."""
    plan = passes.plan
    if name not in plan.discrete:
        return any(piece.cells.event != (1,) for piece in plan.latent if piece.node.name == name)
    carriers = plan.computed_from([name])
    return name in passes.stepped and any(not piece.is_random and piece.parents & carriers for piece in plan.observed)


def _has_labels(plan: Plan) -> bool:
    return any(plan.network.nodes[name].labels is not None for name in plan.discrete)


def _chance_rhat(ess: np.ndarray, chains: int, length: int) -> np.ndarray:
    """The R-hat that one of this many cells may reach by chance: the spread of half chains' means is chi-squared."""
    halves = 2 * chains
    excess = chdtri(halves - 1, _FALSE_ALARMS / (2 * len(ess))) / (halves - 1) - 1
    # R-hat also looks at the tails, which have fewer effective draws than the bulk.
    effective = np.fmax(np.fmin(ess, chains * length / 4), _LEAST_ESS)
    return np.maximum(_RHAT_LIMIT, np.sqrt(1 + excess * halves / effective))


def _others(worst: str, found: np.ndarray) -> str:
    others = int(found.sum()) - 1
    return f"{worst} (and {counted(others, 'other cell')})" if others else worst


def warn_unconverged(message: str) -> None:
    warn(message, ConvergenceWarning)


def warn_of_lost_draws(lost: Mapping[str, int]) -> None:
    if lost:
        counts = listing(f"{count:,} of `{name}`" for name, count in lost.items())
        message = f"Some draws are NaN, because parameters ran out of the range of floating point: {counts}."
        warn(f"{message} Narrower priors would avoid that.", RuntimeWarning)
