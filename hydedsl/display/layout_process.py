"""A script: DOT on standard input, a picture on standard output. Its arguments are the format and the most pixels."""

import math
import sys

from pygraphviz import AGraph

_DPI = 144
_LONGEST_SIDE = 30_000  # In pixels. Cairo draws nothing much larger.


def main(format: str, most_pixels: str) -> None:
    graph = AGraph(string=sys.stdin.buffer.read().decode())
    late = {(*arc, arc.name): dict(arc.attr) for arc in graph.edges() if (arc.name or "").startswith("late")}
    for arc in late:
        graph.remove_edge(*arc)
    graph.layout("dot")
    for arc, attributes in late.items():
        graph.add_edge(*arc, **attributes)
    if format == "png":
        width, height = (float(end) / 72 + 1 for end in graph.graph_attr["bb"].split(",")[2:])
        fitting = min(math.sqrt(float(most_pixels) / (width * height)), _LONGEST_SIDE / max(width, height))
        graph.graph_attr["dpi"] = min(_DPI, fitting)
    sys.stdout.buffer.write(graph.draw(format=format, prog="nop2"))


if __name__ == "__main__":
    main(*sys.argv[1:])
