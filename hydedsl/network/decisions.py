"""The order of a network's decisions, and what they cannot know."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import networkx as nx

from hydedsl.network.expressions import Constant
from hydedsl.network.laws import Draw
from hydedsl.network.network import Line, Network, Node, Role, reachable


def is_stepwise(network: Network, node: Node) -> bool:
    return network.time is not None and network.time.name in node.axes


def decisions_in_order(network: Network) -> list[Node]:
    """Of those that are made at each step, and rest on each other's earlier steps, it is the order within a step."""
    decisions = [node for node in network.nodes.values() if node.role is Role.DECISION]
    if len(decisions) < 2:
        return decisions
    across, within = _ranks(network.graph), _ranks(_within_a_step(network)) if network.time else {}
    return sorted(decisions, key=lambda node: (across[node.name], within.get(node.name)))


def unordered_pairs(network: Network) -> Iterator[tuple[Node, Node]]:
    """Decisions of which no directed path says which comes first, in the order in which they were written."""
    graph, written = network.graph, list(network.nodes)
    for earlier, later in pairwise(decisions_in_order(network)):
        is_loop = network.time and nx.has_path(graph, later.name, earlier.name)
        if not nx.has_path(_within_a_step(network) if is_loop else graph, earlier.name, later.name):
            is_swapped = written.index(later.name) < written.index(earlier.name)
            yield (later, earlier) if is_swapped else (earlier, later)


def unknowable(network: Network, decision: Node) -> set[str]:
    """The nodes that rest on a decision. One that is made at each step may know what rests on its earlier steps."""
    later = reachable(network.graph, [decision.name])
    if not is_stepwise(network, decision):
        return later
    timeless = [name for name in later if not is_stepwise(network, network.nodes[name])]
    return reachable(_within_a_step(network), [decision.name]) | reachable(network.graph, timeless)


def at_random(network: Network) -> Network:
    """With each decision drawn blindly, so that the engines for chances can lay out what its choices lead to."""
    nodes = dict(network.nodes)
    for node in (node for node in network.nodes.values() if node.role is Role.DECISION):
        anything = Line((None,) * len(node.axes), Draw("Categorical", (("logit_p", Constant(0.0)),)))
        nodes[node.name] = replace(node, role=Role.RANDOM, lines=(anything,), informed_by=())
    return Network(network.dimensions, nodes)


def _within_a_step(network: Network) -> nx.DiGraph:
    graph = network.graph
    return nx.subgraph_view(graph, filter_edge=lambda parent, child: not graph[parent][child]["lagged"])


def _ranks(graph: nx.DiGraph) -> dict[str, int]:
    """Ancestors first. The nodes of a cycle share a rank."""
    groups = nx.condensation(graph)
    rank = {group: place for place, group in enumerate(nx.lexicographical_topological_sort(groups))}
    return {name: rank[group] for name, group in groups.graph["mapping"].items()}
