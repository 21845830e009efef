"""The order in which pieces can be evaluated."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import networkx as nx

from hydedsl.errors import ModelError, listing
from hydedsl.evaluate.expressions import Evaluator
from hydedsl.evaluate.pieces import Piece, by_node
from hydedsl.evaluate.reads import reads
from hydedsl.network.expressions import Lag


@dataclass(frozen=True)
class Block:
    """One piece; or, if `recursive`, pieces that read each other's earlier steps, in their order within a step."""

    pieces: Sequence[Piece]
    recursive: bool = False


def in_order(pieces: Sequence[Piece], known: Evaluator) -> list[Block]:
    """Blocks, each after those whose cells it reads. Cells that are in none of the pieces count as given."""
    grouped = by_node(pieces)
    if not any(parent in grouped for piece in pieces for parent in piece.parents):
        return [Block([piece]) for members in grouped.values() for piece in members]
    nodes = nx.DiGraph()
    nodes.add_nodes_from(grouped)
    nodes.add_edges_from((parent, p.node.name) for p in pieces for parent in sorted(p.parents) if parent in grouped)
    blocks: list[Block] = []
    for names, is_cycle in components(nodes):
        members = [piece for name in names for piece in grouped[name]]
        blocks += _untangled(members, known) if is_cycle else [Block([piece]) for piece in members]
    return blocks


def components(graph: nx.DiGraph) -> Iterator[tuple[list, bool]]:
    """The strongly connected components in order, the same in every run, and whether each holds a cycle."""
    rank = {member: place for place, member in enumerate(graph)}
    if all(rank[source] <= rank[target] for source, target in graph.edges):
        yield from (([member], graph.has_edge(member, member)) for member in graph)
        return
    condensed = nx.condensation(graph)
    members = {part: sorted(condensed.nodes[part]["members"], key=rank.__getitem__) for part in condensed}
    for part in nx.lexicographical_topological_sort(condensed, key=lambda part: rank[members[part][0]]):
        first, *others = members[part]
        yield members[part], bool(others) or graph.has_edge(first, first)


def _untangled(pieces: Sequence[Piece], known: Evaluator) -> Iterator[Block]:
    """Nodes that form a cycle often have pieces that do not."""
    grouped = by_node(pieces)
    graph, same_step = nx.DiGraph(), nx.DiGraph()
    for each in (graph, same_step):
        each.add_nodes_from(pieces)
    for piece in pieces:
        for read in reads(known, piece.law, piece.site().scope):
            if read.ref.node in grouped and not read.ref.data:
                cells = read.cells(known)
                arcs = [(source, piece) for source in grouped[read.ref.node] if (cells & source.mask).any()]
                graph.add_edges_from(arcs)
                if not any(isinstance(index, Lag) for index in read.ref.indices):
                    same_step.add_edges_from(arcs)
    for members, is_cycle in components(graph):
        if is_cycle:
            within = same_step.subgraph(members)
            if not nx.is_directed_acyclic_graph(within):
                names = listing(dict.fromkeys(f"`{piece.node.name}`" for piece in members))
                raise ModelError(f"with this data, cells of {names} depend on themselves", members[0].law.span)
            members = list(nx.lexicographical_topological_sort(within, key=members.index))
        yield Block(members, is_cycle)
