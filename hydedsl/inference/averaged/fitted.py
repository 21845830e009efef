"""A question that has a posterior. What the evidence says nothing of is taken from the fitted data."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hydedsl.data import Data, Observations, bind, observations_on
from hydedsl.data.entries import By, Supply
from hydedsl.data.labels import union
from hydedsl.data.needs import Needs, is_near_miss
from hydedsl.data.sources import gather
from hydedsl.inference.question import Question, forced_values, intervened, soft_evidence
from hydedsl.inference.reuse import Kept, Reuse, pooled_dimensions, with_reduced_data
from hydedsl.inference.simulation import improper_cells
from hydedsl.network.expressions import Anchor, walk
from hydedsl.network.network import Network, Role, reachable
from hydedsl.network.rewriting import CASES
from hydedsl.results.stored import Fit


def shared_by_cases(fit: Fit) -> set[str]:
    """The fit's parameters, and its data over dimensions that the data labelled."""
    network = fit.network
    roots = {name: network.dimensions[dimension.alias_of or name] for name, dimension in network.dimensions.items()}
    data = {name for name in fit.values if any(roots[axis].labels is None for axis in network.nodes[name].axes)}
    return (fit.sampled.keys() - fit.values.keys()) | data


def ask_with(
    fit: Fit,
    network: Network,
    targets: Sequence[str],
    evidence: Data | None,
    do: Data | None = None,
    soft: Any = None,
    ignored: Collection[str] = (),
    supply: Supply | None = None,
    afresh: Collection[str] = (),
) -> Question:
    """`network` is the fit's, or that with cases. The data of `ignored` nodes is not evidence. `supply` is it, read.

    The nodes that start `afresh` keep no draws.
    """
    supply = supply or gather(Needs(network), evidence)
    mentioned = {key.dimension for key in supply.keys()}  # noqa: SIM118 (it is no dict)
    inputs = _inherited_inputs(fit, network, supply)
    observations, inherited = _bound(fit, network, evidence, do, supply, mentioned, inputs)
    values = {name: array for name, array in observations.values.items() if name not in ignored}
    reuse = Reuse(fit, _without_cases(network, replace(observations, values=values)), inherited)
    reuse.refuse_late_start(afresh)
    forced, fixed = forced_values(network, do, observations), reuse.fixed_reductions()
    # Blank cells of the fitted data were sampled given the rest of it, so they only keep their draws beside that.
    unseen = [name for name in fit.values if not (reuse.is_same_data and name in reuse.observations.values)]
    kept = Kept(reuse, reuse.kept_cells(reuse.affected_by(forced) | dict.fromkeys([*unseen, *afresh], np.array(True))))
    values |= {name: reuse.carried(fit.values[name], network.nodes[name].axes) for name in inputs}
    absent = {name for name in unseen if inherited.issuperset(network.nodes[name].axes) and network.nodes[name].lines}
    if absent := absent - values.keys() - set(ignored):
        values |= improper_cells(fit.network, observations_on(fit.network, fit.frame, fit.values), absent)
    observations = replace(observations, values=with_reduced_data(network, replace(observations, values=values), fixed))
    may_lack_inputs = reuse.is_same_data and CASES not in network.dimensions
    soft = soft_evidence(network, observations.frame, soft)
    return Question(network, intervened(observations, forced), targets, soft, kept, fixed, may_lack_inputs)


def _inherited_inputs(fit: Fit, network: Network, supply: Supply) -> list[str]:
    """Those beside which the evidence gives nothing over the same dimensions, and no column that may mean them."""
    given = {frozenset(entry.node.axes) for entry in supply.entries}
    return [
        name
        for name, node in network.nodes.items()
        if node.role is Role.INPUT
        and name in fit.values
        and CASES not in node.axes
        and frozenset(node.axes) not in given
        if not any(is_near_miss(heading, name) for heading, _ in supply.unused)
    ]


def _bound(
    fit: Fit,
    network: Network,
    evidence: Data | None,
    do: Data | None,
    supply: Supply,
    mentioned: Collection[str],
    inputs: Collection[str],
) -> tuple[Observations, frozenset[str]]:
    """The evidence, with the fit's labels where it has none; and the dimensions of which that is so."""
    needs, old, dimensions = Needs(network), fit.frame, dict(network.dimensions)
    inherited = frozenset(name for name in old.labels if needs.root(name) not in mentioned)
    whole = set(map(needs.root, _needed_whole(fit))) - old.counted
    for name, dimension in network.dimensions.items():
        if name in old.labels and dimension.labels is None and not dimension.alias_of:
            keys = [key for key in supply.keys() if key.dimension == name]  # noqa: SIM118
            is_named = not dimension.is_time and all(key.by in (By.COLUMN, By.LABEL, By.STATE) for key in keys)
            if name in inherited or (name in whole and is_named):
                labels = union([old.labels[name], *(key.coded.labels for key in keys)]) if keys else old.labels[name]
                dimensions[name] = replace(dimension, labels=tuple(labels.tolist()))
    # Only an input must be given.
    nodes = {
        name: replace(node, role=Role.DECISION) if name in inputs else node for name, node in network.nodes.items()
    }
    observations = bind(Network(dimensions, nodes), evidence, do=do)
    frame = replace(observations.frame, counted=observations.frame.counted | (old.counted & inherited))
    if old.series and inherited.issuperset((old.series.time, old.series.per)):
        frame = replace(frame, series=old.series)
        observations = replace(observations, lines=observations_on(network, frame, {}).lines)
    return replace(observations, frame=frame), inherited


def _needed_whole(fit: Fit) -> Iterator[str]:
    """The dimensions whose fitted labels any new row may need: those that are pooled, named, or a node's states."""
    yield from pooled_dimensions(fit)
    for node in map(fit.network.nodes.__getitem__, reachable(fit.network.graph.reverse(copy=False), fit.values)):
        if node.role is Role.RANDOM and isinstance(node.labels, str):
            yield node.labels
        yield from (term.dimension for term in walk(node) if isinstance(term, Anchor))


def _without_cases(network: Network, observations: Observations) -> Observations:
    """What the data says of the nodes that all cases share."""
    frame = observations.frame
    labels = {name: each for name, each in frame.labels.items() if name != CASES}
    values = {name: array for name, array in observations.values.items() if CASES not in network.nodes[name].axes}
    return replace(observations, frame=replace(frame, labels=labels, counted=frame.counted - {CASES}), values=values)
