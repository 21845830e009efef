"""Parameters can be learned while decisions are still open, if the data rests on none of them."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from hydedsl.data import Observations
from hydedsl.network.network import Network, Role, reachable
from hydedsl.plan.needs import descendants


def before_decisions(
    network: Network, observations: Observations, wanted: Collection[str] = ()
) -> tuple[Network, Observations]:
    """Without the nodes that rest on an open decision, unless they are `wanted` or the data needs them.

    Where it needs only their other cells, such as a chain's past, the decision is blank, like a missing input.
    """
    values, lines = observations.values, observations.lines
    names = [name for name, node in network.nodes.items() if node.role is Role.DECISION and name not in values]
    if not names:
        return network, observations
    whole = Network(network.dimensions, {name: replace(node, informed_by=()) for name, node in network.nodes.items()})
    upwards = whole.graph.reverse(copy=False)
    needed = reachable(upwards, values)
    demanded = reachable(upwards, set(wanted) - needed)
    dropped = reachable(whole.graph, names) - needed - demanded
    network = Network(network.dimensions, {name: node for name, node in whole.nodes.items() if name not in dropped})
    observations = replace(observations, lines={name: lines[name] for name in lines if name not in dropped})
    cells = {name: observations.frame.exists(network.nodes[name]) for name in needed.intersection(names) - demanded}
    blanks = {name: np.full(mask.shape, np.nan) for name, mask in cells.items()}
    blank = replace(observations, values={**values, **blanks})
    later = descendants(network, blank, cells) if cells else {}
    is_too_late = any((later[name] & ~np.isnan(values[name])).any() for name in later.keys() & values.keys())
    return network, observations if is_too_late else blank
