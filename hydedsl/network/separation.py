"""What the graph alone says about dependence. A node with dimensions counts as a whole."""

from collections.abc import Collection

from hydedsl.network.network import Network, Role, reachable


def _uncertain(network: Network, given: Collection[str] = ()) -> set[str]:
    """All but the given nodes, constants and inputs, and deterministic nodes that follow from these."""
    sources = (name for name, node in network.nodes.items() if node.role in (Role.RANDOM, Role.DECISION))
    pending = [name for name in sources if name not in given]
    found = set(pending)
    while pending:
        children = [
            child for child in network.graph.successors(pending.pop()) if child not in found and child not in given
        ]
        found.update(children)
        pending += children
    return found


def independent(network: Network, first: Collection[str], second: Collection[str], given: Collection[str]) -> bool:
    """d-separation, by way of the moral graph of the ancestors, which also holds for cycles through time."""
    graph, uncertain = network.graph, _uncertain(network, set(given))
    families = reachable(graph.reverse(copy=False), {*first, *second, *given})  # Each is known by its child.
    linked = uncertain & set(first)
    pending = list(linked)
    while pending:
        name = pending.pop()
        for child in families.intersection((name, *graph.successors(name))):
            families.remove(child)
            pending += (members := uncertain.intersection((child, *graph.predecessors(child))) - linked)
            linked |= members
    return linked.isdisjoint(second)


def markov_blanket(network: Network, name: str) -> set[str]:
    graph, uncertain = network.graph, _uncertain(network)
    family = [name, *graph.successors(name)] if name in uncertain else []
    return {member for child in family for member in (child, *graph.predecessors(child))} & uncertain - {name}
