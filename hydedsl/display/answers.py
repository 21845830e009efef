"""An answer as a picture: its network with a chart in each node, or charts over time."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from hydedsl.display.bars import bars
from hydedsl.display.networks import Diagram, named, shown_nodes
from hydedsl.display.picture import Picture
from hydedsl.display.scene import Scene
from hydedsl.display.sketch import Vertex, folded
from hydedsl.display.styles import Style
from hydedsl.display.text import short
from hydedsl.errors import HydeError, did_you_mean
from hydedsl.network.labels import as_label
from hydedsl.network.network import Role

type Tables = Mapping[str, pd.Series | pd.DataFrame]

_MOST_CHARTS = 1200


def answer_picture(
    tables: Tables, scene: Scene, kind: Any, targets: Any, cells: Any, past: Any, around: Any, reach: Any, **looks: Any
) -> Picture:
    """`past` is an earlier answer's tables and scene."""
    names = list(tables) if targets is None else named("targets", targets, list(tables), "among the answer's targets")
    time = scene.network.time.name if scene.network.time else None
    timed = [name for name in names if time in scene.network.nodes[name].axes and time in tables[name].index.names]
    if kind not in ("auto", "network", "time"):
        raise HydeError(f"`kind` is `auto`, `network` or `time`, not `{kind}`")
    is_for_network = around is not None or looks["colors"] or looks["shapes"] or looks["direction"] != "down"
    if kind == "network" or (kind == "auto" and (is_for_network or not timed)):
        if past is not None:
            raise HydeError("`past` is for charts over time, and this is a network")
        shown = set(shown_nodes(scene.network, around, reach))
        shown -= _unasked_priors(scene, names) if around is None else set()
        return _network(tables, scene, names, _choice(cells, scene), shown, **looks)
    if not timed:
        raise HydeError("none of these targets is over a time", hint='use `kind="network"`')
    if is_for_network:
        raise HydeError("`around`, `direction`, `colors` and `shapes` are for networks, not for charts over time")
    from hydedsl.display.timelines import timelines

    assert time
    choice, before = _choice(cells, scene), past[0] if past else {}
    earlier = {name: _chosen(before[name], choice) for name in timed if name in before}
    seen = {*scene.seen, *(past[1].seen if past else ())}
    return timelines({name: _chosen(tables[name], choice) for name in timed}, earlier, time, seen)


def _unasked_priors(scene: Scene, names: list[str]) -> set[str]:
    """They would crowd out the network that was written. A query for all the nodes does not ask for them."""
    asked = set(names)
    is_everything = all(name in asked for name, node in scene.network.nodes.items() if node.role is Role.RANDOM)
    return set(scene.priors) - (set() if is_everything else asked)


def _network(
    tables: Tables, scene: Scene, names: list[str], choice: Mapping, shown: Any, direction: Any, **looks: Any
) -> Diagram:
    style, charted = Style(scene.network.nodes, **looks), {name for name in names if name in shown}
    sketch = folded(scene.network, shown, {*scene.seen, *scene.forced})
    if len(charted) > _MOST_CHARTS:
        message = f"{len(charted):,} bar charts are more than the limit of {_MOST_CHARTS:,}"
        raise HydeError(message, hint="choose some with `targets` or `around`")

    def shown_as(name: str, vertex: Vertex) -> Vertex:
        body = bars(_chosen(tables[name], choice)) if name in charted else ""
        return replace(vertex, caption=_finding(scene, name, has_bars=bool(body)), body=body)

    vertices = {key: shown_as(key[0], vertex) for key, vertex in sketch.vertices.items()}
    # A node that is set by force has no parents. With dimensions, only some of its cells may be.
    arcs = [arc for arc in sketch.arcs if scene.forced.get(arc.head[0]) is None]
    return Diagram(replace(sketch, vertices=vertices, arcs=arcs), style, direction)


def _finding(scene: Scene, name: str, has_bars: bool) -> str:
    def words(value: Any) -> str:
        return f"{value:.6g}" if isinstance(value, float) else short(value)

    if name in scene.forced:
        return "set by force" if scene.forced[name] is None else f"set to {words(scene.forced[name])}"
    if scene.seen.get(name) is not None and not has_bars:
        return f"= {words(scene.seen[name])}"
    return "soft evidence" * (name in scene.weighed)


def _choice(cells: Any, scene: Scene) -> dict[str, list[Any]]:
    if not isinstance(cells, Mapping | None):
        raise HydeError("`cells` maps dimensions to labels", hint='write it as `{"patient": [3, 7]}`')
    named("cells", cells or (), scene.network.dimensions, "a dimension")
    return {name: list(each) if pd.api.types.is_list_like(each) else [each] for name, each in (cells or {}).items()}


def _chosen(found: Any, choice: Mapping[str, list[Any]]) -> Any:
    for name, labels in choice.items():
        if isinstance(found, pd.DataFrame) and name in found.index.names:
            level, wanted = found.index.get_level_values(name), [as_label(label) for label in labels]
            known = level.unique()
            if lacking := [label for label in wanted if label not in known]:
                hint = did_you_mean(lacking[0], known[:1000]) if isinstance(lacking[0], str) else None
                raise HydeError(f"in this answer, `{name}` has no label `{short(lacking[0])}`", hint=hint)
            found = found[level.isin(wanted)]
    return found
