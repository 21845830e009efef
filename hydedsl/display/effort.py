"""How much work a layout may take.

Graphviz's `dot` puts a hidden node wherever an arc passes a rank, and its time grows faster than their number. So past
a budget it tries less hard, and past a second it places only a forest, to which the other arcs are added as lines.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import networkx as nx

from hydedsl.display.sketch import Arc, Key, Sketch

_CAREFUL, _HASTY = 1200, 12_000
_HASTE = {"nslimit": 1, "nslimit1": 5, "mclimit": 0.2, "splines": "line", "ranksep": 1.2}


@dataclass(frozen=True)
class Effort:
    """`loose` arcs have no say in the ranks, and `late` ones none in the layout.

    If it `has_rows`, a node's steps share a rank. `joined` are the ends of the arcs that there are.
    """

    settings: Mapping[str, Any]
    loose: Collection[Arc]
    late: Collection[Arc]
    has_rows: bool
    joined: Collection[tuple[Key, Key]]


def effort_for(sketch: Sketch) -> Effort:
    rank = _ranks(sketch)
    span = {arc: rank[arc.head[0]] - rank[arc.tail[0]] for arc in sketch.arcs}
    # A label takes a rank of its own between any two.
    work = (len(sketch.vertices) + sum(max(abs(each), 1) for each in span.values())) * (1 + any(a.label for a in span))
    loose = {arc for arc in sketch.arcs if span[arc] <= 0 and arc.tail[0] != arc.head[0]}
    joined = {(arc.tail, arc.head) for arc in sketch.arcs}
    if work <= _HASTY:
        return Effort({} if work <= _CAREFUL else _HASTE, loose, (), work <= _CAREFUL, joined)
    downward = sorted((arc for arc in sketch.arcs if span[arc] > 0), key=span.__getitem__, reverse=True)
    forest = {arc.head: arc for arc in downward}
    placed = {end for arc in forest.values() for end in (arc.tail, arc.head)}
    forest |= {arc.tail: arc for arc in downward if arc.tail not in placed}
    return Effort(_HASTE, (), set(sketch.arcs) - set(forest.values()), False, joined)


def _ranks(sketch: Sketch) -> dict[str, int]:
    """Each node's depth. An arc from an earlier step counts too, unless it closes a cycle."""
    graph, within = nx.DiGraph(), nx.DiGraph()
    graph.add_nodes_from(name for name, _ in sketch.vertices)
    for arc in sketch.arcs:
        (tail, before), (head, after) = arc.tail, arc.head
        graph.add_edge(tail, head)
        if arc.kind != "lag" and (before == after or before is None or after is None):
            within.add_edge(tail, head)
    loop, knot = _components(graph), _components(within)
    graph.remove_edges_from(
        [(a, b) for a, b in graph.edges if loop[a] == loop[b] and (not within.has_edge(a, b) or knot[a] == knot[b])]
    )
    return {name: depth for depth, layer in enumerate(nx.topological_generations(graph)) for name in layer}


def _components(graph: nx.DiGraph) -> dict[str, int]:
    return {name: number for number, part in enumerate(nx.strongly_connected_components(graph)) for name in part}
