"""What a call says about columns and arcs, checked."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import networkx as nx

from hydedsl.data.table import name_of
from hydedsl.errors import InferenceError, did_you_mean, listing
from hydedsl.learning.structure.columns import Variables
from hydedsl.learning.structure.graphs import Rules, arcs_of, set_of

_ANY = "*"

type Ends = tuple[list[str] | None, list[str] | None]
"""The parents and the children of some arcs. None is every other node."""


def column_names(given: Any, known: Collection[str], option: str) -> list[str]:
    """One name or several."""
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    names = list(map(name_of, listed))
    for name in names:
        if name not in known:
            hint = did_you_mean(name, known) or f"the columns are {listing(known)}"
            raise InferenceError(f"`{option}` names `{name}`, which is not a column", hint=hint)
    return names


def ends_of(arcs: Any, known: Collection[str], option: str) -> list[Ends]:
    def end(given: Any) -> list[str] | None:
        is_any = isinstance(given, str) and given == _ANY and _ANY not in known
        return None if is_any else column_names(given, known, option)

    found = []
    for pair in () if arcs is None else arcs if isinstance(arcs, Iterable) and not isinstance(arcs, str) else [arcs]:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            hint = f'write {option}=[("parent", "child")]'
            raise InferenceError(f"`{option}` is a list of pairs, and {pair!r} is no pair", hint=hint)
        found.append((end(pair[0]), end(pair[1])))
    return found


@dataclass(frozen=True)
class Constraints:
    require: Sequence[Ends]
    forbid: Sequence[Ends]
    most_parents: int | None

    @property
    def needed(self) -> set[str]:
        return {name for ends in self.require for end in ends for name in end or ()}

    def rules(self, variables: Variables) -> Rules:
        names, usual = variables.names, Rules.usual(variables.cases.sizes.tolist(), variables.cases.rows)
        numbers, width = {name: at for at, name in enumerate(names)}, len(names)

        def graph_of(arcs: Sequence[Ends]) -> list[int]:
            graph = [0] * width
            for ends in arcs:
                parents, children = (
                    [numbers[name] for name in (names if end is None else end) if name in numbers] for end in ends
                )
                them = set_of(parents)
                for child in children:
                    graph[child] |= them & ~(1 << child) if None in ends else them
            return graph

        required, forbidden = graph_of(self.require), graph_of(self.forbid)
        most = (
            max(usual.most_parents, *map(int.bit_count, required))
            if self.most_parents is None
            else int(self.most_parents)
        )
        _refuse_contradictions(names, required, forbidden, most)
        each_node = zip(usual.allowed, forbidden, required, strict=True)
        return Rules(required, [may & ~may_not | must for may, may_not, must in each_node], most)


def _refuse_contradictions(names: Sequence[str], required: list[int], forbidden: list[int], most: int) -> None:
    graph = nx.DiGraph(arcs_of(required))
    for parent, child in graph.edges:
        if forbidden[child] >> parent & 1:
            raise InferenceError(f"the arc from `{names[parent]}` to `{names[child]}` is both required and forbidden")
    if not nx.is_directed_acyclic_graph(graph):
        cycle = [f"`{names[parent]}`" for parent, _ in nx.find_cycle(graph)]
        raise InferenceError(f"the required arcs form a cycle: {' -> '.join([*cycle, cycle[0]])}", hint="drop one")
    for child, count in graph.in_degree:
        if count > most:
            raise InferenceError(f"`{names[child]}` must have {count} parents, but `max_parents` is {most}")
