"""The order of a network's decisions, and what they cannot know."""

from collections.abc import Iterator
from itertools import pairwise

import networkx as nx

from hydedsl.network.network import Network, Node, Role, reachable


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


def _within_a_step(network: Network) -> nx.DiGraph:
    graph = network.graph
    return nx.subgraph_view(graph, filter_edge=lambda parent, child: not graph[parent][child]["lagged"])


def _ranks(graph: nx.DiGraph) -> dict[str, int]:
    """Ancestors first. The nodes of a cycle share a rank."""
    groups = nx.condensation(graph)
    rank = {group: place for place, group in enumerate(nx.lexicographical_topological_sort(groups))}
    return {name: rank[group] for name, group in groups.graph["mapping"].items()}
