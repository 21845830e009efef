"""A network's first steps, side by side."""

from collections.abc import Collection, Iterator, Sequence

from hydedsl.display import sketch
from hydedsl.display.reads import Read, reads_of, time_axis
from hydedsl.display.sketch import Arc, Key, Sketch, Vertex
from hydedsl.display.text import short
from hydedsl.network.expressions import Anchor, End
from hydedsl.network.labels import Label
from hydedsl.network.laws import Point
from hydedsl.network.network import Line, Network, Node

_FAR = 2**62  # Stands for the last step, where only the data would say which that is.


def unrolled(
    network: Network, names: Collection[str], observed: Collection[str], steps: int, labels: Sequence[Label] | None
) -> Sketch:
    """`labels` are those of all the steps, if they are known."""
    assert network.time
    time, nodes = network.time.name, [node for name, node in network.nodes.items() if name in names]
    timeline = _Timeline(network, steps, labels)
    kinds, plates = sketch.kinds_of(network, observed), sketch.plates_of(network, nodes, without=time)
    vertices, arcs = dict[Key, Vertex](), list[Arc]()
    for node in nodes:
        reads = {id(line): reads_of(network, line) for line in node.lines}
        for step in timeline.steps_of(node.name):
            lines, kind, head = timeline.lines_at(node, step), kinds[node.name], (node.name, step)
            if kind == "random" and all(isinstance(line.law, Point) for line in lines):
                kind = "deterministic"
            title = sketch.title_of(node, time, "" if step is None else timeline.name(step))
            own = (time,) * (step is not None) + plates[node.name]
            vertices[head] = Vertex(title, kind, own, sketch.families_of(node, lines))
            arcs += (arc for line in lines for read in reads[id(line)] for arc in timeline.arcs(read, head))
            for name in node.informed_by:
                tails = timeline.arcs(Read(name, () if step is None else (0,)), head)
                arcs += (Arc(arc.tail, head, "known") for arc in tails)
    arcs = [arc for arc in dict.fromkeys(arcs) if arc.tail in vertices]
    return Sketch(vertices, arcs, sketch.plate_titles(network), sketch.left_out(network, names))


class _Timeline:
    def __init__(self, network: Network, steps: int, labels: Sequence[Label] | None) -> None:
        self._network, self._labels = network, labels
        self._count = min(steps, len(labels)) if labels else steps

    def steps_of(self, name: str) -> Sequence[int | None]:
        return [None] if time_axis(self._network, self._network.nodes[name]) is None else range(self._count)

    def name(self, step: int) -> str:
        return short(self._labels[step]) if self._labels else f"first + {step}" if step else "first"

    def _step(self, anchor: Anchor) -> int:
        if anchor.base is End.FIRST:
            return anchor.offset
        if self._labels and anchor.base is End.LAST:
            return len(self._labels) - 1 + anchor.offset
        return (
            self._labels.index(anchor.base) if self._labels and anchor.base in self._labels else _FAR
        ) + anchor.offset

    def lines_at(self, node: Node, step: int | None) -> Sequence[Line]:
        """Those that cover the step, but for any that a narrower line overrides in all its cells there."""
        if step is None or (axis := time_axis(self._network, node)) is None:
            return node.lines

        def ends(line: Line) -> tuple[int, int]:
            span = line.ranges[axis]
            return (self._step(span[0]), self._step(span[1])) if span else (-1, 2 * _FAR)

        def overrides(line: Line, other: Line) -> bool:
            (first, last), (other_first, other_last) = ends(line), ends(other)
            same = all(at == axis or a == b for at, (a, b) in enumerate(zip(line.ranges, other.ranges, strict=True)))
            return same and last - first < other_last - other_first

        covering = [line for line in node.lines if ends(line)[0] <= step <= ends(line)[1]]
        return [line for line in covering if not any(overrides(other, line) for other in covering)]

    def arcs(self, read: Read, head: Key) -> Iterator[Arc]:
        steps, now = self.steps_of(read.node), head[1]
        if read.anchor and self._step(read.anchor) >= self._count:
            yield Arc((read.node, self._count - 1), head, "lag", "a later step")
            return
        if read.anchor:
            steps = [self._step(read.anchor)]
        elif now is not None and steps[0] is not None and (read.lags or read.is_lagged):
            steps = [now - lag for lag in read.lags if lag <= now] if read.lags else range(now)
        for step in steps:
            kind = "plain" if now in (None, step) else "shared" if step is None else "lag"
            if (read.node, step) != head:
                yield Arc((read.node, step), head, kind)
