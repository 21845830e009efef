"""From a plan to a posterior: chooses the method, runs it, and checks the run."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from hydedsl.errors import InferenceError, listing
from hydedsl.inference.mcmc import compound, nuts
from hydedsl.inference.mcmc.chains import Chains
from hydedsl.inference.mcmc.outputs import REMEDY, Outputs
from hydedsl.inference.mcmc.run import Run
from hydedsl.inference.mcmc.start import require_possible
from hydedsl.inference.mcmc.target import Target
from hydedsl.inference.memory import require_room
from hydedsl.inference.options import Options
from hydedsl.lowering.lower import lower
from hydedsl.native.tracing import untraced
from hydedsl.plan import Plan
from hydedsl.plan.forms import check_forms
from hydedsl.plan.passes import Passes, run_passes
from hydedsl.results.convergence import check_convergence
from hydedsl.results.tree import posterior_tree

_ENGINES: dict[str, Any] = {"nuts": nuts, "compound": compound}


def choose_method(passes: Passes, wish: str) -> str:
    if not passes.sampled:
        return "direct" if passes.conjugate or passes.taken else "forward"
    if wish == "nuts" and passes.stepped:
        names = listing(f"`{name}`" for name in passes.stepped)
        message = f"NUTS cannot sample discrete cells, and those of {names} cannot be summed out"
        raise InferenceError(message, hint='leave `method` out, or use "compound"')
    return "compound" if passes.stepped or wish == "compound" else "nuts"


def passes_for(plan: Plan, method: str) -> Passes:
    return run_passes(plan, sum_out=method != "compound", conjugacy=method == "auto")


def describe_method(passes: Passes, wish: str) -> str:
    """What `sample` would do, for `explain`."""
    if (method := choose_method(passes, wish)) == "forward":
        return "Independent draws, parents first, since no observed cell depends on a latent one"
    if method == "direct":
        return "Independent draws from the exact posterior"
    target = Target(lower(passes))
    obstacle = target.density.obstacle
    code = f"compiled by numba, which takes longer, because of {obstacle}" if obstacle else "compiled to machine code"
    steps = f"Gibbs steps for {listing(passes.stepped)}" if passes.stepped else ""
    parts = [f"NUTS over {target.smooth_size:,} numbers" * bool(target.smooth_size), steps]
    return f"{', in turn with '.join(filter(None, parts))}; the log density is {code}"


@untraced
def sample(
    plan: Plan,
    options: Options,
    keep: Sequence[str] | None,
    init: Mapping[str, np.ndarray],
    rng: np.random.Generator,
    source: str,
) -> xr.DataTree:
    passes = passes_for(plan, options.method)
    method, outputs = choose_method(passes, options.method), Outputs(passes.plan, plan.unsettled, keep)
    require_room(outputs.numbers(options), outputs.cells, REMEDY)
    sampler_rng, later_rng, check_rng = rng.spawn(3)
    check_forms(plan, check_rng)
    attrs: dict[str, Any] = {"method": method, "method_option": options.method, "source": source}
    target: Target | None
    if passes.sampled:
        run = Run(passes, _ENGINES[method], options, outputs, sampler_rng)
        chains = run.chains(init)
        target, watched = run.target, run.watched
        attrs |= run.attrs(chains)
    else:
        target, watched = require_possible(Target(lower(passes))) if passes.taken else None, list[str]()
        stats = {"diverging": np.zeros((options.chains, options.draws), bool)} if method == "direct" else {}
        chains = Chains(np.empty((options.chains, options.draws, 0)), stats, interrupted=False)
        attrs |= {"tuning_steps": 0, "sampling_time": 0.0} if method == "direct" else {}
    draws = outputs.draws(target, chains.points, later_rng)
    latent = outputs.latent_cells(target, chains.points, watched, draws, later_rng) if target else {}
    attrs |= check_convergence(passes, latent, chains.stats, chains.interrupted)
    return posterior_tree(plan, draws, chains.stats, attrs)
