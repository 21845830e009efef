"""What a drawing of a network holds, apart from its looks."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

import networkx as nx

from hydedsl.display.reads import Read, reads_of
from hydedsl.display.text import short
from hydedsl.network.laws import Learn, base_draw, leaves
from hydedsl.network.network import Line, Network, Node, Role, reachable

type Key = tuple[str, int | None]
"""A node's name, and its step where time is unrolled."""


@dataclass(frozen=True)
class Vertex:
    """`kind` is among `styles.KINDS`. `plates` go from the outermost in. `body` is markup to show under the title."""

    title: str
    kind: str
    plates: tuple[str, ...] = ()
    caption: str = ""
    body: str = ""


@dataclass(frozen=True)
class Arc:
    """`kind` is "plain", "lag", "known" for what a decision knows, or "shared" from outside time into a step."""

    tail: Key
    head: Key
    kind: str = "plain"
    label: str = ""


@dataclass(frozen=True)
class Sketch:
    vertices: dict[Key, Vertex]
    arcs: list[Arc]
    plate_titles: dict[str, str] = field(default_factory=dict)
    note: str = ""


def folded(network: Network, names: Collection[str], observed: Collection[str]) -> Sketch:
    """A vertex for each of these nodes, in a plate for each of its dimensions."""
    nodes = [node for name, node in network.nodes.items() if name in names]
    kinds, plates = kinds_of(network, observed), plates_of(network, nodes)
    vertices: dict[Key, Vertex] = {
        (node.name, None): Vertex(title_of(node), kinds[node.name], plates[node.name], families_of(node))
        for node in nodes
    }
    arcs = [arc for node in nodes for arc in _arcs_into(network, node) if arc.tail in vertices]
    return Sketch(vertices, arcs, plate_titles(network), left_out(network, names))


def _arcs_into(network: Network, node: Node) -> Iterator[Arc]:
    head, lagged = (node.name, None), dict[str, list[Read]]()
    yield from (Arc((name, None), head, "known") for name in node.informed_by)
    reads = [read for line in node.lines for read in reads_of(network, line)]
    now = dict.fromkeys(read.node for read in reads if not read.is_lagged or 0 in read.lags)
    yield from (Arc((name, None), head) for name in now)
    for read in reads:
        if read.is_lagged:
            lagged.setdefault(read.node, []).append(read)
    for name, own in lagged.items():
        assert network.time
        yield Arc((name, None), head, "lag", f"{short(network.time.name)} − {_lags_text(own)}")


def _lags_text(reads: list[Read]) -> str:
    lags = sorted({lag for read in reads for lag in read.lags if lag})
    if not lags or not all(read.lags for read in reads):
        return "n"
    is_run = len(lags) > 2 and lags[-1] - lags[0] == len(lags) - 1
    return f"{lags[0]}..{lags[-1]}" if is_run else short(", ".join(map(str, lags)))


def kinds_of(network: Network, observed: Collection[str]) -> dict[str, str]:
    nodes = network.nodes
    varying = reachable(network.graph, (name for name, node in nodes.items() if node.role is not Role.DETERMINISTIC))

    def kind(node: Node) -> str:
        if node.name in observed and node.role in (Role.RANDOM, Role.DETERMINISTIC):
            return "observed"
        return node.role.value if node.name in varying else "constant"

    return {name: kind(node) for name, node in nodes.items()}


def _vector_axes(node: Node) -> set[int]:
    return {axis for line in node.lines for axis in line.vector_axes}


def plates_of(network: Network, nodes: Iterable[Node], without: str | None = None) -> dict[str, tuple[str, ...]]:
    """Plates can nest but not cross. The commonest dimension is outermost, and one that crosses it is drawn twice."""
    own = {
        node.name: [axis for at, axis in enumerate(node.axes) if at not in _vector_axes(node) and axis != without]
        for node in nodes
    }
    counts, declared = Counter(axis for axes in own.values() for axis in axes), list(network.dimensions)
    return {name: tuple(sorted(axes, key=lambda a: (-counts[a], declared.index(a)))) for name, axes in own.items()}


def plate_titles(network: Network) -> dict[str, str]:
    return {
        name: short(name) + (f" ({len(dimension.labels):,})" if dimension.labels else "")
        for name, dimension in network.dimensions.items()
    }


def title_of(node: Node, time: str | None = None, step: str = "") -> str:
    vectors = _vector_axes(node)
    axes = [step if axis == time else ":" * (at in vectors) + short(axis) for at, axis in enumerate(node.axes)]
    return short(node.name) + f"[{', '.join(axes)}]" * bool(axes)


def families_of(node: Node, lines: Iterable[Line] | None = None) -> str:
    """A labelled node's table is plain from its lack of a caption."""
    laws = [leaf for line in (node.lines if lines is None else lines) for leaf in leaves(line.law)]
    names = ["learn" if isinstance(law, Learn) else draw.family if (draw := base_draw(law)) else "" for law in laws]
    return short(", ".join(name for name in dict.fromkeys(names) if name not in ("", "Categorical")))


def neighbourhood(network: Network, centres: Iterable[str], reach: int) -> set[str]:
    layers = nx.bfs_layers(network.graph.to_undirected(as_view=True), list(centres))
    return {name for _, layer in zip(range(reach + 1), layers, strict=False) for name in layer}


def left_out(network: Network, names: Collection[str]) -> str:
    return f"{len(names):,} of {len(network.nodes):,} nodes" * (len(names) < len(network.nodes))
