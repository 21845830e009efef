"""`method="vb"`: chooses the kind of fit, and makes its result."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from hydedsl.errors import listing
from hydedsl.inference.mcmc.outputs import REMEDY, Outputs
from hydedsl.inference.memory import fits, require_room
from hydedsl.inference.options import Options
from hydedsl.inference.variational.approximation import Approximation, Moments
from hydedsl.inference.variational.bound import Bound
from hydedsl.inference.variational.passing import by_messages, describe
from hydedsl.inference.variational.sampled import completed
from hydedsl.inference.variational.statistics import NotBlocks
from hydedsl.inference.variational.structure import structure_of
from hydedsl.plan import Plan
from hydedsl.plan.forms import check_forms
from hydedsl.plan.passes import Passes
from hydedsl.progress import progress_bar
from hydedsl.results.convergence import warn_unconverged
from hydedsl.results.tree import Groups, posterior_tree


@contextmanager
def arithmetic() -> Iterator[None]:
    """Trial steps may overflow, and are then dropped. On matrices this narrow, threads only wait for each other."""
    with np.errstate(all="ignore"), threadpool_limits(1, "blas"):
        yield


def explained(plan: Plan) -> tuple[Passes, str]:
    """What would be done to the plan, and the method in words."""
    try:
        with arithmetic():
            return Passes(plan), f"Variational message passing. {describe(Bound(structure_of(plan)).structure)}"
    except NotBlocks as reason:
        from hydedsl.inference.variational.gradients import passes_for_gradients

        return passes_for_gradients(plan), f"A variational fit by gradients, since {reason}"


def sample(
    plan: Plan,
    options: Options,
    keep: Sequence[str] | None,
    init: Mapping[str, np.ndarray],
    rng: np.random.Generator,
    source: str,
) -> xr.DataTree:
    kept, left_out = _to_store(plan, options, keep)
    check_forms(plan, rng.spawn(1)[0])
    began = time.perf_counter()
    with arithmetic():
        fit, why = _fitted(plan, init, rng, options.progress)
    attrs = {"method": "vb", "engine": fit.engine, "source": source, "sampling_time": time.perf_counter() - began}
    words = [f"Approximate, by {fit.engine}{why}. {fit.description} The spread may be understated."]
    words.append(f"The ELBO is {fit.elbo:.2f}" + f" ± {fit.elbo_error:.1g}" * bool(fit.elbo_error) + ".")
    words += [f"There is no room for draws of {listing(left_out)}: see `mean` and `sd`."] * bool(left_out)
    if not fit.has_settled:
        words.append(f"The bound was still rising after {len(fit.trace):,} steps. Try another `seed`, or `init`.")
        warn_unconverged(words[-1])
    attrs |= {"elbo": fit.elbo, "elbo_error": fit.elbo_error, "approximate": 1, "interrupted": 0}
    attrs |= {"converged": int(fit.has_settled), "verdict": " ".join(words)}
    draws = _draws(fit, kept, (options.chains, options.draws), rng)
    with arithmetic():
        closed = dict(fit.moments())
    moments = completed(fit, closed, draws, rng)
    bound = _bound(fit)
    del fit  # Its beliefs make room for the result's copy of the data.

    def groups(maker: Groups) -> dict[str, xr.Dataset]:
        arrays = {g: {name: getattr(moments[name], g) for name in plan.unsettled} for g in Moments._fields}
        return {**{group: maker.moments(own) for group, own in arrays.items()}, "elbo": bound}

    return posterior_tree(plan, draws, {}, attrs, groups)


def _to_store(plan: Plan, options: Options, keep: Sequence[str] | None) -> tuple[list[str], list[str]]:
    """And the nodes that are left out unasked, the largest first, for want of memory."""
    if keep is not None and not keep:
        return [], []
    outputs = Outputs(plan, plan.unsettled, keep)
    left_out = list[str]()
    while keep is None and outputs.kept and not fits(2 * outputs.numbers(options)):
        outputs.kept.remove(largest := max(outputs.kept, key=outputs.cells.__getitem__))
        left_out.append(largest)
    require_room(outputs.numbers(options), outputs.cells, REMEDY)
    return outputs.kept, left_out


def _fitted(
    plan: Plan, init: Mapping[str, np.ndarray], rng: np.random.Generator, progress: bool | None
) -> tuple[Approximation, str]:
    with progress_bar("Fitting", None, progress) as show:

        def tell(steps: int, elbo: float) -> None:
            show(steps, f"step {steps:,}, ELBO {elbo:,.2f}")

        try:
            bound = Bound(structure_of(plan))
        except NotBlocks as reason:
            from hydedsl.inference.variational.gradients import by_gradients

            return by_gradients(plan, init, rng, tell), f", since {reason}"
        return by_messages(bound, init, rng, tell), ""


def _draws(
    fit: Approximation, names: Sequence[str], layout: tuple[int, int], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    return Outputs(fit.plan, names, None).draws(fit, np.empty((*layout, 0)), rng) if names else {}


def _bound(fit: Approximation) -> xr.Dataset:
    bound = xr.Dataset({"trace": ("step", np.array(fit.trace))})
    if fit.shares:
        bound["share"] = xr.DataArray(list(fit.shares.values()), {"node": list(fit.shares)})
    return bound
