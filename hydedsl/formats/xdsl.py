"""GeNIe's and SMILE's XDSL."""

import graphlib
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from hydedsl.errors import ModelError, shown
from hydedsl.formats.assembly import Assembly, Family, distributions
from hydedsl.formats.elements import DECLARATION, Element, escaped, parse_xml
from hydedsl.formats.numbers import parse_numbers, row_texts
from hydedsl.formats.problems import unsupported
from hydedsl.formats.writing import held_states, positions, stand_ins, xdsl_holds
from hydedsl.network.network import Role
from hydedsl.network.tables import Table

# Display names and states' labels are the true names only in a file that says this application wrote it.
_APPLICATION = "hydedsl"
_NEWEST_KNOWN_AGRUM = (3, 3, 1)
_IDENTIFIER = re.compile(r"[A-Za-z]\w*", re.ASCII)
_LOOKS = '<interior color="e5f6f7" /><outline color="000080" /><font color="000000" name="Arial" size="8" />'


def read(content: bytes, file: str) -> list[Table]:
    root = parse_xml(content, file)
    if root.tag != "smile":
        raise ModelError(f"this is not XDSL: it starts with {shown(root.tag)}, not `smile`", root.place)
    return tables_of(root)


def tables_of(root: Element) -> list[Table]:
    """Submodels only group nodes on the screen: all of them are listed in `nodes`."""
    nodes, assembly = root.only("nodes").children, Assembly(root.file)
    if dynamic := root.all("dynamic") + [
        node for node in nodes if node.attributes.get("dynamic", "normal") != "normal"
    ]:
        raise unsupported("a dynamic network", dynamic[0].place, "unroll it in GeNIe, or write it with `time`")
    views = [view for extensions in root.all("extensions") for view in extensions.all("genie")]
    application = views[0].attributes.get("app", "") if views else ""
    true_names = _display_names(views[0]) if application == _APPLICATION else {}
    weights, nodes = _weights(nodes), [node for node in nodes if node.tag != "mau"]
    for node in nodes:
        if node.tag not in _FILLERS:
            raise unsupported(f"a node of type {shown(node.tag)}", node.place)
        name, states = node.attribute("id"), node.all("state")
        ids = [state.attribute("id") for state in states]
        labels = [state.attributes.get("label", state.attribute("id")) for state in states if name in true_names]
        assembly.declare(name, ids, node.place, true_names.get(name, ""), labels, _ROLES.get(node.tag, Role.RANDOM))
    for node in nodes:
        listed = node.optional("parents")
        parents = _slowest_first(listed, application) if listed else []
        _FILLERS[node.tag](node, family := assembly.family(node.attribute("id"), parents, (listed or node).place))
        if family.probabilities is not None and family.name in weights:
            family.fill(family.probabilities * weights[family.name], node.place)
    return assembly.tables()


def _weights(nodes: Sequence[Element]) -> dict[str, float]:
    """A `mau` node is a weighted sum of utilities, or of such sums. This is how much each counts in all."""
    sums = {node.attribute("id"): node for node in nodes if node.tag == "mau"}
    utilities = {node.attribute("id") for node in nodes if node.tag == "utility"} | sums.keys()
    parts = {name: node.only("parents").text.split() for name, node in sums.items()}
    for name, node in sums.items():
        if not (node.optional("weights") and utilities.issuperset(parts[name])):
            raise unsupported(f"{shown(name)}, which is no weighted sum of utilities,", node.place, "give it weights")
    try:
        order = list(graphlib.TopologicalSorter(parts).static_order())
    except graphlib.CycleError as error:
        raise ModelError(f"{shown(error.args[1][0])} is a part of itself", sums[error.args[1][0]].place) from None
    weights: dict[str, float] = {}
    for name in filter(sums.__contains__, reversed(order)):
        written = sums[name].only("weights")
        shares = parse_numbers(written.text, len(parts[name]), name, written.place) if parts[name] else ()
        for part, share in zip(parts[name], shares, strict=True):
            weights[part] = weights.get(part, 0.0) + weights.get(name, 1.0) * float(share)
    return weights


def _display_names(view: Element) -> dict[str, str]:
    return {shape.attribute("id"): shape.only("name").text for shape in view.descendants() if shape.tag == "node"}


def _slowest_first(listed: Element, application: str) -> list[str]:
    """GeNIe lists the parents in this order. aGrUM lists them backwards, and signs its files."""
    parents = listed.text.split()
    if len(parents) < 2 or not application.startswith("aGrUM"):
        return parents
    if tuple(map(int, re.findall("[0-9]{1,9}", application))) > _NEWEST_KNOWN_AGRUM:
        hint = "earlier versions list a node's parents backwards, and this one may not: have it write .bifxml"
        raise unsupported(f"XDSL from {shown(application)}", listed.place, hint)
    return parents[::-1]


def _fill_table(node: Element, family: Family) -> None:
    written = node.only("utilities" if node.tag == "utility" else "probabilities")
    family.fill(family.numbers(written.text, written.place), written.place)


def _fill_deterministic(node: Element, family: Family) -> None:
    written = node.only("resultingstates")
    states, place = written.text.split(), written.place
    if len(states) != family.row_count:
        raise ModelError(f"{shown(family.name)} needs {family.row_count:,} states here, but has {len(states):,}", place)
    codes = [family.child.code(state, place) for state in states]
    family.fill(np.equal.outer(codes, np.arange(family.width)).astype(float), place)


def _fill_noisy_max(node: Element, family: Family) -> None:
    """Each parent, and a leak, brings about a state by itself. The node takes the strongest, which is the first."""
    written, sizes = node.only("parameters"), family.shape[:-1]
    numbers = parse_numbers(written.text, (sum(sizes) + 1) * family.width, family.name, written.place)
    rows = numbers.reshape(-1, family.width)
    rows = distributions(rows, lambda row: f"{shown(family.name)} in its distribution {row + 1}", written.place)
    *by_parent, leak = np.split(rows, np.cumsum(sizes, dtype=int))
    table = leak[0]
    for effects, order in zip(by_parent, _strengths(node, family), strict=True):
        table = _stronger(table[..., None, :], effects[np.argsort(order)])
    family.fill(table, written.place)


def _strengths(node: Element, family: Family) -> list[np.ndarray]:
    """For each parent, its states in the order in which `parameters` lists their effects."""
    sizes, written = family.shape[:-1], node.optional("strengths")
    if not (written and sizes):
        return [np.arange(size) for size in sizes]
    numbers = parse_numbers(written.text, sum(sizes), family.name, written.place)
    orders = np.split(numbers, np.cumsum(sizes, dtype=int))[:-1]
    for parent, order in zip(family.parents, orders, strict=True):
        if sorted(order) != list(range(len(order))):
            message = f"the strengths for {shown(parent.name)} must list each of 0 to {len(order) - 1} once"
            raise ModelError(message, written.place)
    return orders


def _stronger(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The distribution of the earlier of two states. Differences of cumulative products would lose tiny chances."""

    def later(chances: np.ndarray) -> np.ndarray:
        beyond = np.zeros_like(chances)
        beyond[..., :-1] = np.cumsum(chances[..., :0:-1], -1)[..., ::-1]
        return beyond

    return one * (other + later(other)) + later(one) * other


_FILLERS: dict[str, Callable[[Element, Family], None]] = {
    "cpt": _fill_table,
    "deterministic": _fill_deterministic,
    "noisymax": _fill_noisy_max,
    "utility": _fill_table,
    "decision": lambda *_: None,
}
_ROLES = {"cpt": Role.RANDOM, "decision": Role.DECISION, "utility": Role.UTILITY}
_TAGS = {role: tag for tag, role in _ROLES.items()}


def write(tables: Sequence[Table], file: str) -> Iterator[str]:
    states = held_states(tables, "XDSL", file, xdsl_holds, xdsl_holds)
    names, places = stand_ins(list(states), _IDENTIFIER.fullmatch), positions(tables)
    yield f'{DECLARATION}\n<smile version="1.0" id="Network" numsamples="10000">\n  <nodes>'
    for table in _parents_first(tables, places):
        yield f'    <{_TAGS[table.role]} id="{names[table.name]}">'
        ids = stand_ins(states[table.name], _IDENTIFIER.fullmatch)
        for text in states[table.name]:
            label = "" if ids[text] == text else f' label="{escaped(text)}"'
            yield f'      <state id="{ids[text]}"{label} />'
        if table.parents:
            yield f"      <parents>{' '.join(names[parent] for parent in table.parents)}</parents>"
        if table.role is not Role.DECISION:
            tag = "utilities" if table.role is Role.UTILITY else "probabilities"
            yield f"      <{tag}>{' '.join(row_texts(table.probabilities))}</{tag}>"
        yield f"    </{_TAGS[table.role]}>"
    yield f'  </nodes>\n  <extensions>\n    <genie version="1.0" app="{_APPLICATION}" name="Network">'
    for name, (x, y) in places.items():
        yield f'      <node id="{names[name]}">\n        <name>{escaped(name)}</name>\n        {_LOOKS}'
        yield f"        <position>{x} {y} {x + 100} {y + 40}</position>\n      </node>"
    yield "    </genie>\n  </extensions>\n</smile>"


def _parents_first(tables: Sequence[Table], places: dict[str, tuple[int, int]]) -> Sequence[Table]:
    """SMILE needs such an order. The tables keep their own if it is one."""
    turns = {table.name: turn for turn, table in enumerate(tables)}
    if all(turns[parent] < turns[table.name] for table in tables for parent in table.parents):
        return tables
    return sorted(tables, key=lambda table: places[table.name][1])
