"""A sketch in Graphviz's language. Users' text goes only into labels, by `markup`."""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import groupby, pairwise
from typing import Any

from hydedsl.display.effort import Effort
from hydedsl.display.sketch import Arc, Key, Sketch, Vertex
from hydedsl.display.styles import FAINT, INK, KINDS, LAG, RULE, Style
from hydedsl.display.text import escaped

_FONT = "Helvetica"
_PLAIN_NAME = re.compile(r"[\w.]{1,200}")
_PLATE = {"labelloc": "b", "labeljust": "r", "style": "rounded", "color": RULE}
_ARCS: dict[str, dict[str, Any]] = {
    "plain": {},
    "shared": {"color": "#b8c2cc"},
    "known": {"style": "dotted", "penwidth": 1.4},
    "lag": {"style": "dashed", "color": LAG, "fontcolor": LAG},
}


def markup(text: str) -> str:
    """Graphviz would read `\\N` as the node's name, and it refuses an element with nothing in it."""
    return escaped(text).replace("\\", "\\\\") or " "


def small(text: str) -> str:
    return f'<font point-size="9">{markup(text)}</font>'


def dot_source(sketch: Sketch, style: Style, effort: Effort, direction: str, legend: bool) -> str:
    ids = {key: _identifier(key, place) for place, key in enumerate(sketch.vertices)}
    layout = {"rankdir": {"down": "TB", "right": "LR"}[direction], "ranksep": 0.4, "nodesep": 0.3, "pad": 0.15}
    text = {
        "fontname": _FONT,
        "fontsize": 10,
        "fontcolor": FAINT,
        "label": f"<{markup(sketch.note)}>" * bool(sketch.note),
    }
    node = {"fontname": _FONT, "fontsize": 12, "fontcolor": INK, "color": INK, "style": "filled", "height": 0.4}
    lines = [
        f"graph {_listed({**layout, **text, **effort.settings})}",
        f"node {_listed(node | {'margin': '0.09,0.04'})}",
        f"edge {_listed({'fontname': _FONT, 'fontsize': 9, 'color': FAINT, 'arrowsize': 0.7})}",
        *_plate(sketch, list(sketch.vertices), (), ids, style, effort),
        *(f"{ids[arc.tail]} -> {ids[arc.head]} {_listed(_looks(arc, effort))}".rstrip() for arc in sketch.arcs),
        *(_legend({vertex.kind for vertex in sketch.vertices.values()}, style) if legend else ()),
    ]
    return "digraph network {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _identifier(key: Key, place: int) -> str:
    name, step = key
    return f'"{name if _PLAIN_NAME.fullmatch(name) else f"node {place}"}{"" if step is None else f" at {step}"}"'


def _listed(attributes: Mapping[str, Any]) -> str:
    items = (
        f"{key}={value}" if key == "label" else f'{key}="{value}"' for key, value in attributes.items() if value != ""
    )
    return f"[{', '.join(items)}]" if attributes else ""


def _plate(
    sketch: Sketch, keys: list[Key], path: tuple[int, ...], ids: Mapping[Key, str], style: Style, effort: Effort
) -> Iterator[str]:
    """The vertices inside the plate that `path` numbers."""
    inner: dict[tuple[str, ...], list[Key]] = {}
    for key in keys:
        inner.setdefault(sketch.vertices[key].plates[len(path) : len(path) + 1], []).append(key)
    for name, group in groupby(inner.pop((), []), lambda key: key[0]):
        steps = list(group)
        for key in steps:
            vertex = sketch.vertices[key]
            looks = style.attributes(name, vertex.kind, bool(vertex.body))
            column = {} if key[1] is None else {"group": f"step {key[1]}"}
            yield f"{ids[key]} {_listed({'label': _label(vertex)} | looks | column)}"
        if len(steps) > 1 and effort.has_rows:
            yield f"{{rank=same; {'; '.join(ids[key] for key in steps)}}}"
            yield from (
                f'{ids[a]} -> {ids[b]} [style="invis"]' for a, b in pairwise(steps) if (a, b) not in effort.joined
            )
    for number, ((dimension,), members) in enumerate(inner.items()):
        label = f"<{markup(sketch.plate_titles[dimension])}>"
        yield f"subgraph cluster_{'_'.join(map(str, (*path, number)))} {{"
        yield f"  graph {_listed({'label': label} | _PLATE)}"
        yield from (f"  {line}" for line in _plate(sketch, members, (*path, number), ids, style, effort))
        yield "}"


def _label(vertex: Vertex) -> str:
    if not vertex.body:
        return f"<{markup(vertex.title)}{f'<br/>{small(vertex.caption)}' * bool(vertex.caption)}>"
    rows = [f"<b>{markup(vertex.title)}</b>", *[small(vertex.caption)] * bool(vertex.caption), vertex.body]
    cells = "".join(f"<tr><td>{row}</td></tr>" for row in rows)
    return f'<<table border="0" cellspacing="0" cellpadding="1">{cells}</table>>'


def _looks(arc: Arc, effort: Effort) -> dict[str, Any]:
    looks = _ARCS[arc.kind] | ({"label": f"<{markup(f' {arc.label} ')}>"} if arc.label else {})
    if arc in effort.late:
        return _ARCS[arc.kind] | {"key": f"late {arc.kind}"}
    return looks | ({"constraint": "false"} if arc in effort.loose else {})


def _legend(kinds: Collection[str], style: Style) -> Iterator[str]:
    yield "subgraph cluster_legend {"
    yield f"  graph {_listed({'label': '<Key>', 'color': '#e4e7eb', 'labelloc': 't'})}"
    shown = [kind for kind in KINDS if kind in kinds]
    for kind in shown:
        looks = {"label": f"<{kind}>", "fontsize": 9, "height": 0.25} | style.attributes(None, kind)
        yield f'  "key: {kind}" {_listed(looks)}'
    yield from (f'  "key: {a}" -> "key: {b}" [style="invis"]' for a, b in pairwise(shown))
    yield "}"
