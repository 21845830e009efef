"""`explain`, `simulate` and their kin: bind the data, make the plan, and hand it to an engine."""

from dataclasses import replace
from typing import Any

import pymc as pm
import xarray as xr

from hydedsl.data import Data, Observations, bind, observations_on
from hydedsl.errors import DataError
from hydedsl.inference import likelihood, simulation
from hydedsl.inference.mcmc import sampling
from hydedsl.inference.options import check_count, check_method, generator
from hydedsl.inference.posterior import require_observed
from hydedsl.inference.question import forced_values
from hydedsl.inference.reuse import Reuse
from hydedsl.inference.variational import fitting
from hydedsl.lowering import export
from hydedsl.native.tracing import untraced
from hydedsl.network.network import Network
from hydedsl.plan import Plan, before_decisions, make_plan
from hydedsl.plan.explain import Explanation, explain_plan, explain_without_data
from hydedsl.results.stored import Fit, read_fit


@untraced
def explain(network: Network, data: Data | None, method: str = "auto") -> Explanation:
    check_method(method, ("auto", "vb"), "explain")
    try:
        plan = make_plan(*before_decisions(network, bind(network, data)))
    except DataError:
        if data is not None:
            raise
        return explain_without_data(network)
    return _explained(plan, method)


@untraced
def explain_fit(fit: Fit) -> Explanation:
    """What `sample` did, by the method that it was asked for."""
    observations = observations_on(fit.network, fit.frame, fit.values)
    observations = replace(observations, sources=dict.fromkeys(fit.values, "the data"))
    method = fit.tree.attrs.get("method_option", "vb" if fit.tree.attrs["method"] == "vb" else "auto")
    return _explained(make_plan(*before_decisions(fit.network, observations)), method)


def _explained(plan: Plan, method: str) -> Explanation:
    if method == "vb":
        return explain_plan(plan, *fitting.explained(plan))
    passes = sampling.passes_for(plan, method)
    return explain_plan(plan, passes, sampling.describe_method(passes, method))


def to_pymc(network: Network, data: Data | None) -> pm.Model:
    return export.to_pymc(make_plan(network, bind(network, data), everything=True))


@untraced
def simulate(
    network: Network, data: Data | None, draws: int, posterior: Any, do: Data | None, seed: Any, source: str
) -> xr.DataTree:
    check_count("draws", draws)
    fit = None if posterior is None else read_fit(network, posterior)
    observations = _observations(network, data, fit, do)
    forced = forced_values(network, do, observations)
    return simulation.simulate(network, observations, draws, fit, forced, generator(seed), source)


@untraced
def log_likelihood(network: Network, data: Data | None, posterior: Any) -> xr.DataTree:
    fit = read_fit(network, posterior)
    observations = _observations(network, data, fit)
    require_observed(network, observations)
    network, observations = before_decisions(network, observations)
    return likelihood.log_likelihood(network, observations, replace(fit, network=network))


def _observations(network: Network, data: Data | None, fit: Fit | None, do: Data | None = None) -> Observations:
    if fit and data is None:
        return observations_on(network, fit.frame, fit.values)
    observations = bind(network, data, do=do)
    if fit:
        Reuse(fit, observations).refuse_late_start()
    return observations
