"""The best of two graphs. Scores add up over the nodes, so the regions in which they differ can be judged apart."""

from hydedsl.learning.structure.graphs import Graph, ancestors_of, arcs_of, members, set_of
from hydedsl.learning.structure.scores import TOLERANCE, Scores


def merged(graph: Graph, other: Graph, scores: Scores) -> Graph:
    """It is no worse than either."""
    if scores.total(other) > scores.total(graph) + TOLERANCE:
        graph, other = other, graph
    for region in _regions(graph, other):
        if sum(scores.of(node, other[node]) - scores.of(node, graph[node]) for node in region) > TOLERANCE:
            trial = list(graph)
            for node in region:
                trial[node] = other[node]
            if not any(ancestors_of(trial, node) >> node & 1 for node in region):
                graph = trial
    return graph


def _regions(graph: Graph, other: Graph) -> list[list[int]]:
    """The nodes whose parents differ, joined where an arc between two of them does."""
    differences = [mine ^ theirs for mine, theirs in zip(graph, other, strict=True)]
    left = set_of(node for node, parents in enumerate(differences) if parents)
    joined = [0] * len(graph)
    for parent, child in arcs_of([parents & left for parents in differences]):
        joined[parent] |= 1 << child
        joined[child] |= 1 << parent
    regions = []
    while left:
        region = ancestors_of(joined, first := members(left)[0]) | 1 << first
        regions.append(members(region))
        left &= ~region
    return regions
