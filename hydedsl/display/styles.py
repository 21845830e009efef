"""The shape and colours of each kind of node, and a caller's changes to them."""

from collections.abc import Collection, Mapping
from typing import Any

from hydedsl.errors import HydeError, did_you_mean, listing

INK, FAINT, RULE, LAG = "#1f2933", "#616e7c", "#9aa5b1", "#b4530a"
# Okabe and Ito's, which readers who are colour-blind can tell apart.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#7f7f7f")

KINDS = {
    "random": ("ellipse", "#ffffff"),
    "observed": ("rounded", "#cbd2d9"),
    "deterministic": ("double", "#ffffff"),
    "constant": ("plaintext", "#f5f7fa"),
    "input": ("note", "#e4e7eb"),
    "decision": ("box", "#cfe8fa"),
    "utility": ("diamond", "#fdecb8"),
}
_GRAPHVIZ_SHAPES = (
    *("ellipse", "circle", "doublecircle", "egg", "box", "rectangle", "square", "diamond", "triangle", "invtriangle"),
    *("trapezium", "invtrapezium", "parallelogram", "house", "invhouse", "pentagon", "hexagon", "octagon"),
    *("doubleoctagon", "star", "cylinder", "note", "tab", "folder", "box3d", "component", "plaintext"),
)
_SHAPES: dict[str, dict[str, Any]] = {name: {"shape": name} for name in _GRAPHVIZ_SHAPES} | {
    "rounded": {"shape": "box", "style": "filled,rounded"},
    "double": {"shape": "ellipse", "peripheries": 2},
}
# Around a table of bars, a curved outline would take twice the room.
_AROUND_BARS: dict[str, dict[str, Any]] = {
    "random": _SHAPES["rounded"],
    "deterministic": _SHAPES["rounded"] | {"peripheries": 2},
    "utility": _SHAPES["octagon"],
}


class Style:
    """`colors` and `shapes` are by kind or by node. A node's own entry wins."""

    def __init__(self, nodes: Collection[str], colors: Any = None, shapes: Any = None) -> None:
        self._colors = {key: _color(value) for key, value in _entries("colors", colors, nodes).items()}
        self._shapes = {key: _shape(value) for key, value in _entries("shapes", shapes, nodes).items()}

    def attributes(self, name: str | None, kind: str, has_bars: bool = False) -> dict[str, Any]:
        shape, fill = KINDS[kind]
        usual = _AROUND_BARS[kind] if has_bars and kind in _AROUND_BARS else _SHAPES[shape]
        fill = self._colors.get(name) or self._colors.get(kind, fill)
        outline = self._shapes.get(name) or self._shapes.get(kind, usual)
        return {**outline, "fillcolor": fill} | ({"fontcolor": "#ffffff"} if _is_dark(fill) else {})


def _entries(option: str, given: Any, nodes: Collection[str]) -> Mapping[Any, Any]:
    if not isinstance(given, Mapping | None):
        example = '{"observed": "gold"}' if option == "colors" else '{"utility": "hexagon"}'
        raise HydeError(f"`{option}` is a dict, by node or kind of node", hint=f"write it as `{example}`")
    for key in given or ():
        if key not in KINDS and key not in nodes:
            hint = did_you_mean(key, [*KINDS, *nodes]) or f"the kinds are {listing(KINDS)}"
            raise HydeError(f"`{option}` names `{key}`, which is neither a node nor a kind of node", hint=hint)
    return given or {}


def _color(value: Any) -> str:
    from matplotlib import colors

    if not colors.is_color_like(value):
        hint = did_you_mean(value, colors.CSS4_COLORS) or "give a name such as `gold`, or a code such as `#ffd700`"
        raise HydeError(f"`{value}` is not a colour", hint=hint)
    *channels, opacity = colors.to_rgba(value)
    return colors.to_hex([1 - opacity * (1 - channel) for channel in channels])


def _shape(value: Any) -> dict[str, Any]:
    if not isinstance(value, str) or value not in _SHAPES:
        hint = did_you_mean(value, _SHAPES) or f"the shapes are {listing(_SHAPES, len(_SHAPES))}"
        raise HydeError(f"`{value}` is not a shape", hint=hint)
    return _SHAPES[value]


def _is_dark(color: str) -> bool:
    red, green, blue = bytes.fromhex(color[1:])
    return 0.299 * red + 0.587 * green + 0.114 * blue < 128
