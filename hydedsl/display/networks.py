"""A network as a picture."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

from hydedsl.display import graphviz
from hydedsl.display.dot import dot_source
from hydedsl.display.effort import effort_for
from hydedsl.display.picture import MOST_PIXELS, Picture
from hydedsl.display.sketch import Sketch, folded, neighbourhood
from hydedsl.display.styles import Style
from hydedsl.display.unrolling import unrolled
from hydedsl.errors import HydeError, counted, did_you_mean
from hydedsl.network.labels import Label
from hydedsl.network.network import Network

MOST_NODES, MOST_ARCS = 3000, 10_000
MOST_STEPS, _MOST_UNROLLED = 100, 50_000
_UNASKED_NODES, _UNASKED_ARCS = 250, 600

_PART = "draw a part of it with `around`, or save it as .dot"


class Diagram(Picture):
    formats = (*Picture.formats, "dot", "gv")

    def __init__(self, sketch: Sketch, style: Style, direction: Any = "down", legend: bool = False) -> None:
        if direction not in ("down", "right"):
            raise HydeError(f"`direction` is `down` or `right`, not `{direction}`")
        self._sketch, self._style, self._direction, self._legend = sketch, style, direction, legend
        self._size = f"{counted(len(sketch.vertices), 'node')} and {counted(len(sketch.arcs), 'arc')}"
        self._drawings: dict[str, bytes] = {}
        self._is_too_large = len(sketch.vertices) > MOST_NODES or len(sketch.arcs) > MOST_ARCS

    @cached_property
    def dot(self) -> str:
        """Its source for Graphviz."""
        return dot_source(self._sketch, self._style, effort_for(self._sketch), self._direction, self._legend)

    def _drawn(self, format: str) -> bytes:
        if format in ("dot", "gv"):
            return self.dot.encode()
        if self._is_too_large:
            limit = f"the limit is {MOST_NODES:,} and {MOST_ARCS:,}"
            raise HydeError(f"this network is too large to draw: it has {self._size}, and {limit}", hint=_PART)
        if format not in self._drawings:
            self._drawings[format] = graphviz.drawn(self.dot, format, MOST_PIXELS)
        return self._drawings[format]

    def _repr_svg_(self) -> str | None:
        return None if self._is_too_large else self.svg

    def _repr_html_(self) -> str | None:
        """JupyterLab would cut a wide SVG off."""
        return None if self._is_too_large else self.as_html(f"A network of {self._size}")

    def __repr__(self) -> str:
        return f"<hydedsl.Picture of {self._size}{f', too large to show: {_PART}' * self._is_too_large}>"


def network_picture(
    network: Network,
    observed: Collection[str] = (),
    time_labels: Sequence[Label] | None = None,
    *,
    steps: Any = None,
    around: Any = None,
    reach: Any = 1,
    direction: Any = "down",
    legend: bool = False,
    colors: Any = None,
    shapes: Any = None,
) -> Diagram:
    style, names = Style(network.nodes, colors, shapes), shown_nodes(network, around, reach)
    if steps is None:
        return Diagram(folded(network, names, observed), style, direction, legend)
    if not network.time:
        raise HydeError("`steps` unrolls a time, and this model has none", hint="leave `steps` out")
    _check_whole("steps", steps, 1, MOST_STEPS)
    if len(names) * steps > _MOST_UNROLLED:
        raise HydeError(
            f"{steps} steps of {len(names):,} nodes are too many to unroll", hint="choose some with `around`"
        )
    sketch = unrolled(network, names, observed, int(steps), time_labels or network.time.labels)
    return Diagram(sketch, style, direction, legend)


def is_drawn_unasked(network: Network) -> bool:
    """Whether a notebook shows a Model as a picture. A larger one would be slow to draw, and too small to read."""
    return len(network.nodes) <= _UNASKED_NODES and network.graph.number_of_edges() <= _UNASKED_ARCS


def shown_nodes(network: Network, around: Any, reach: Any) -> Collection[str]:
    _check_whole("reach", reach, 0, MOST_NODES)
    if around is None:
        return network.nodes
    return neighbourhood(network, named("around", around, network.nodes), reach)


def named(option: str, names: Any, known: Collection[str], what: str = "a node") -> list[str]:
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    for name in listed:
        if not isinstance(name, str) or name not in known:
            raise HydeError(f"`{option}` names `{name}`, which is not {what}", hint=did_you_mean(name, known))
    return listed


def _check_whole(option: str, value: Any, least: int, most: int) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or not least <= int(value) <= most:
        raise HydeError(f"`{option}` is a whole number from {least} to {most:,}, not {value!r}")
