"""`sample`: binds the data, makes the plan, and hands it to an engine. Message passing need not wait for PyMC."""

from typing import Any

import xarray as xr

from hydedsl.data import Data, Observations, bind
from hydedsl.errors import DataError, listing
from hydedsl.inference.options import Options, generator, node_names
from hydedsl.network.network import Network, Role
from hydedsl.plan import before_decisions, make_plan


def sample(
    network: Network, data: Data | None, options: Options, keep: Any, init: Data | None, seed: Any, source: str
) -> xr.DataTree:
    rng, kept = generator(seed), None if keep is None else node_names(network, keep, "keep")
    observations = bind(network, data)
    if data is not None:
        require_observed(network, observations)
    plan = make_plan(*before_decisions(network, observations, kept or ()), requested=kept or ())
    starts = {} if init is None else dict(bind(network, init, frame=plan.frame, any_node=True).values)
    if options.method == "vb":
        from hydedsl.inference.variational.fitting import sample as engine
    else:
        from hydedsl.inference.mcmc.sampling import sample as engine
    return engine(plan, options, kept, starts, rng, source)


def require_observed(network: Network, observations: Observations) -> None:
    if not observations.observed:
        graph = network.graph
        random = [name for name, node in network.nodes.items() if node.role is Role.RANDOM]
        likely = listing(f"`{name}`" for name in [name for name in random if not graph.out_degree(name)] or random)
        unused = f" (it has {listing(observations.unused)})" if observations.unused else ""
        hint = f"give values for {likely}; to draw from the priors, use `simulate`"
        raise DataError(f"the data observes no node{unused}", hint=hint)
