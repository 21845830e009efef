"""What `Model`'s methods do: bind the data, make the plan, and hand it to an engine."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import xarray as xr

from hydedsl.data import Data, Observations, bind, observations_on
from hydedsl.errors import DataError, listing
from hydedsl.inference import likelihood, simulation
from hydedsl.inference.mcmc import sampling
from hydedsl.inference.options import Options, check_count, check_method, generator, node_names
from hydedsl.inference.question import forced_values
from hydedsl.inference.reuse import Reuse
from hydedsl.inference.variational import fitting
from hydedsl.lowering import export
from hydedsl.network.frame import Frame
from hydedsl.network.network import Network, Role
from hydedsl.plan import before_decisions, make_plan
from hydedsl.plan.explain import Explanation, explain_plan, explain_without_data
from hydedsl.plan.passes import run_passes
from hydedsl.results.stored import Fit, read_fit

__all__ = ["Options", "explain", "log_likelihood", "sample", "simulate", "to_pymc"]


def _untraced[**P, R](call: Callable[P, R]) -> Callable[P, R]:
    """PyTensor notes where in the source each variable was made, which takes a tenth of the time to compile."""

    @wraps(call)
    def untraced(*args: P.args, **kwargs: P.kwargs) -> R:
        if pytensor.config.traceback__limit == 0:  # Another thread's call will put it back.
            return call(*args, **kwargs)
        with pytensor.config.change_flags(traceback__limit=0):
            return call(*args, **kwargs)

    return untraced


@_untraced
def explain(network: Network, data: Data | None, method: str = "auto") -> Explanation:
    check_method(method, ("auto", "vb"), "explain")
    try:
        plan = make_plan(*before_decisions(network, bind(network, data)))
    except DataError:
        if data is not None:
            raise
        return explain_without_data(network)
    if method == "vb":
        return explain_plan(plan, *fitting.explained(plan))
    passes = run_passes(plan)
    return explain_plan(plan, passes, sampling.describe_method(passes))


def to_pymc(network: Network, data: Data | None) -> pm.Model:
    return export.to_pymc(make_plan(network, bind(network, data), everything=True))


@_untraced
def sample(
    network: Network, data: Data | None, options: Options, keep: Any, init: Data | None, seed: Any, source: str
) -> xr.DataTree:
    rng, kept = generator(seed), None if keep is None else node_names(network, keep, "keep")
    observations = bind(network, data)
    if data is not None:
        _require_observed(network, observations)
    plan = make_plan(*before_decisions(network, observations, kept or ()), requested=kept or ())
    engine = fitting if options.method == "vb" else sampling
    return engine.sample(plan, options, kept, _settings(network, init, plan.frame), rng, source)


@_untraced
def simulate(
    network: Network, data: Data | None, draws: int, posterior: Any, do: Data | None, seed: Any, source: str
) -> xr.DataTree:
    check_count("draws", draws)
    fit = None if posterior is None else read_fit(network, posterior)
    observations = _observations(network, data, fit, do)
    forced = forced_values(network, do, observations)
    return simulation.simulate(network, observations, draws, fit, forced, generator(seed), source)


@_untraced
def log_likelihood(network: Network, data: Data | None, posterior: Any) -> xr.DataTree:
    fit = read_fit(network, posterior)
    observations = _observations(network, data, fit)
    _require_observed(network, observations)
    network, observations = before_decisions(network, observations)
    return likelihood.log_likelihood(network, observations, replace(fit, network=network))


def _observations(network: Network, data: Data | None, fit: Fit | None, do: Data | None = None) -> Observations:
    if fit and data is None:
        return observations_on(network, fit.frame, fit.values)
    observations = bind(network, data, do=do)
    if fit:
        Reuse(fit, observations).refuse_late_start()
    return observations


def _settings(network: Network, data: Data | None, frame: Frame) -> dict[str, np.ndarray]:
    return {} if data is None else dict(bind(network, data, frame=frame, any_node=True).values)


def _require_observed(network: Network, observations: Observations) -> None:
    if not any(network.nodes[name].lines and not np.isnan(array).all() for name, array in observations.values.items()):
        graph = network.graph
        random = [name for name, node in network.nodes.items() if node.role is Role.RANDOM]
        likely = listing(f"`{name}`" for name in [name for name in random if not graph.out_degree(name)] or random)
        unused = f" (it has {listing(observations.unused)})" if observations.unused else ""
        hint = f"give values for {likely}; to draw from the priors, use `simulate`"
        raise DataError(f"the data observes no node{unused}", hint=hint)
