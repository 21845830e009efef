"""What a model asks of its data: the names that it answers to, and the labels that are settled beforehand."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import networkx as nx
import numpy as np

from hydedsl.data.table import plain_text
from hydedsl.errors import DataError, listing
from hydedsl.network.distributions import FAMILIES
from hydedsl.network.frame import Frame, label_array
from hydedsl.network.laws import base_draw, leaves
from hydedsl.network.network import Network, Node, Role

SHORTEST_CASELESS = 3
_LONGEST_STEM = 40


def axis_names(node: Node) -> list[str]:
    """What data calls a node's axes: a dimension that occurs twice is `k` and `k_2`."""
    repeats = [node.axes[: position + 1].count(axis) for position, axis in enumerate(node.axes)]
    return [axis if repeat == 1 else f"{axis}_{repeat}" for axis, repeat in zip(node.axes, repeats, strict=True)]


def signature(node: Node) -> str:
    return f"`{node.name}[{', '.join(node.axes)}]`" if node.axes else f"`{node.name}`"


@dataclass(frozen=True)
class Needs:
    network: Network
    frame: Frame | None = None
    any_node: bool = False
    reads_values: bool = True  # If not, a supply only says which columns go to which nodes.
    code_type: type = np.float64
    _declared: dict[str, np.ndarray] = field(default_factory=dict, repr=False)

    def root(self, dimension: str) -> str:
        """The dimension whose labels this one has: itself, unless it is an alias."""
        return self.network.dimensions[dimension].alias_of or dimension

    def is_time(self, dimension: str) -> bool:
        return self.network.dimensions[self.root(dimension)].is_time

    def known(self, dimension: str) -> np.ndarray | None:
        """A dimension's labels, unless they are for the data to give."""
        root = self.root(dimension)
        if self.frame is not None and root in self.frame.labels:
            return self.frame.labels[root]
        if root not in self._declared and (declared := self.network.dimensions[root].labels) is not None:
            self._declared[root] = label_array(declared)
        return self._declared.get(root)

    @cached_property
    def axes(self) -> dict[str, str]:
        """The dimension for each name that can label rows."""
        repeated = (
            pair for node in self.network.nodes.values() for pair in zip(axis_names(node), node.axes, strict=True)
        )
        return dict(repeated) | {name: name for name in self.network.dimensions}

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.network.nodes, *self.axes]))

    @cached_property
    def folded_names(self) -> frozenset[str]:
        return frozenset(plain_text(name).casefold() for name in self.names)

    def is_computed_from_counts(self, node: Node) -> bool:
        """Whether a deterministic node depends on discrete random nodes, and on no others."""
        nodes, graph = self.network.nodes, self.network.graph
        computed = nx.subgraph_view(graph, filter_edge=lambda _, child: nodes[child].role is not Role.RANDOM)
        sources = [nodes[name] for name in nx.ancestors(computed, node.name) if nodes[name].role is Role.RANDOM]
        draws = [base_draw(leaf) for source in sources for line in source.lines for leaf in leaves(line.law)]
        return any(draws) and all(FAMILIES[draw.family].discrete for draw in draws if draw)

    def is_childless_random(self, node: Node) -> bool:
        """Such a node is there to be observed. Its own later steps do not count as its children."""
        return node.role is Role.RANDOM and set(self.network.graph.successors(node.name)) <= {node.name}


def match_names(headings: Sequence[str], names: Iterable[str], source: str, noun: str = "column") -> dict[str, int]:
    """For each name that has one, the position of its heading."""
    exact: dict[str, list[int]] = defaultdict(list)
    loose: dict[str, list[int]] = defaultdict(list)
    spelled = {plain_text(name): name for name in names}
    for position, heading in enumerate(headings):
        (exact[heading] if heading in spelled else loose[heading.casefold()]).append(position)
    matches: dict[int, str] = {}
    for spelling, name in spelled.items():
        positions = exact[spelling] or (loose[spelling.casefold()] if len(spelling) >= SHORTEST_CASELESS else [])
        if len(positions) > 1:
            found = listing(f"`{headings[position]}`" for position in positions)
            raise DataError(f"{len(positions)} {noun}s are named for `{name}`: {found}", source, "keep one of them")
        for position in positions:
            if position in matches:
                message = f"the {noun} `{headings[position]}` could be `{matches[position]}` or `{name}`"
                raise DataError(message, source, "spell it exactly as the model does")
            matches[position] = name
    return {matches[position]: position for position in sorted(matches)}


class Headings:
    """Finds a name's near misses among many headings: the two are alike once each has dropped a letter or none."""

    def __init__(self, headings: Sequence[str]) -> None:
        self._headings, self._by_stem = headings, defaultdict[str, list[int]](list)
        for position, heading in enumerate(headings):
            for stem in _stems(_letters(_without_unit(heading))):
                self._by_stem[stem].append(position)

    def near(self, name: str) -> list[int]:
        found = {position for stem in _stems(_letters(name)) for position in self._by_stem.get(stem, ())}
        return [position for position in sorted(found) if is_near_miss(self._headings[position], name)]


def _stems(word: str) -> set[str]:
    word = word[:_LONGEST_STEM]
    return {(word[:at] + word[at + 1 :])[: _LONGEST_STEM - 1] for at in range(len(word) + 1)}


def _without_unit(heading: str) -> str:
    return heading.partition("(")[0].partition("[")[0]


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def is_near_miss(heading: str, name: str) -> bool:
    """Whether a heading is a name but for case, punctuation, a unit in brackets, or one slip of the fingers."""
    one, other = _letters(_without_unit(heading)), _letters(name)
    longest = max(len(one), len(other))
    if one == other:
        return bool(one)
    while one and other and one[0] == other[0]:
        one, other = one[1:], other[1:]
    while one and other and one[-1] == other[-1]:
        one, other = one[:-1], other[:-1]
    if any(map(str.isdigit, one + other)):
        return False  # `dose1` and `dose2` are two things.
    is_swap = len(one) == 2 and one == other[::-1]
    return (is_swap and longest >= 3) or (max(len(one), len(other)) == 1 and longest >= 4)
