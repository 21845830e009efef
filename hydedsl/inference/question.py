"""A question to a network, with its evidence bound and its interventions made."""

import numbers
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hydedsl.data import Data, Observations, bind
from hydedsl.errors import DataError, did_you_mean
from hydedsl.evaluate.cells import both, compact
from hydedsl.evaluate.expressions import Fixed
from hydedsl.evaluate.pieces import Piece, by_node, carriers, cells_in, line_pieces, sources_of
from hydedsl.inference.options import node_names
from hydedsl.network.frame import Frame
from hydedsl.network.labels import label_text
from hydedsl.network.network import Network, Node, Role, reachable
from hydedsl.plan import Plan, make_plan

if TYPE_CHECKING:
    from hydedsl.inference.reuse import Kept


@dataclass(frozen=True)
class Held:
    """Draws of whole nodes that stand in for a posterior, and masks of the `cells` that they fill."""

    cells: Mapping[str, np.ndarray]
    arrays: Mapping[str, np.ndarray]
    count: int

    def whole_draws(self, name: str, which: np.ndarray) -> np.ndarray:
        return self.arrays[name][which]


@dataclass(frozen=True)
class Question:
    """Cells that were set by force have a value among the observations, but no line.

    `soft` has for some nodes the codes or numbers that are weighted, and their weights. Any other has weight 0.
    `kept` and `fixed` are what a posterior brings. If `may_lack_inputs`, a cell of a target that lacks one is NaN.
    `brought` masks further cells whose values the engine has from elsewhere, as from a belief about earlier steps.
    """

    network: Network
    observations: Observations
    targets: Sequence[str]
    soft: Mapping[str, tuple[np.ndarray, np.ndarray]]
    kept: "Kept | Held | None" = None
    fixed: Fixed = field(default_factory=dict)
    may_lack_inputs: bool = False
    brought: Mapping[str, np.ndarray] = field(default_factory=dict)

    @cached_property
    def findings(self) -> list[str]:
        """The nodes that have evidence, hard or soft."""
        values, lines = self.observations.values, self.observations.lines
        hard = [name for name in values if name in lines and _has_finding(values[name], np.asarray(lines[name]))]
        return list(dict.fromkeys([*hard, *self.soft]))

    @cached_property
    def plan(self) -> Plan:
        """For the part of the network that bears on the question."""
        values = self.observations.values
        bearing = self.ancestors([*self.targets, *self.findings])
        nodes = {name: node for name, node in self.network.nodes.items() if name in bearing or name in values}
        # A node that is wholly set by force no longer has parents; one that only `observed` may read needs none.
        cut = [name for name in nodes if self._is_cut(name) or name not in bearing]
        nodes |= {name: replace(nodes[name], lines=(), informed_by=()) for name in cut}
        is_whole = len(nodes) == len(self.network.nodes) and all(nodes[n] == self.network.nodes[n] for n in cut)
        network = self.network if is_whole else Network(self.network.dimensions, nodes)  # It has its graph already.
        requested = () if self.may_lack_inputs else self.targets
        return make_plan(network, self.observations, requested=requested, given=self.filled, fixed=self.fixed)

    @property
    def given(self) -> Mapping[str, np.ndarray]:
        """Masks of the cells that keep a posterior's draws."""
        return self.kept.cells if self.kept else {}

    @cached_property
    def filled(self) -> dict[str, np.ndarray]:
        """Masks of those, and of the cells that are brought."""
        return {**self.given, **{name: mask | self.given.get(name, False) for name, mask in self.brought.items()}}

    def _is_cut(self, name: str) -> bool:
        lines = self.observations.lines
        if name in self.filled:
            return False
        return name not in lines or (
            name in self.observations.values and name not in self.findings and bool((lines[name] < 0).all())
        )

    def ancestors(self, names: Collection[str]) -> set[str]:
        graph = self.network.graph.reverse(copy=False)
        found, pending = set(names), list(names)
        while pending:
            if not self._is_cut(name := pending.pop()):
                pending += (parents := set(graph[name]) - found)
                found |= parents
        return found

    @cached_property
    def unknown(self) -> list[Piece]:
        """The unknown cells on which the evidence or a target depends."""
        plan = self.plan
        wanted = sources_of([*self.targets, *self.soft], plan.afterwards)
        return [*plan.needed, *(piece for piece in plan.afterwards if piece.node.name in wanted)]

    @cached_property
    def uncertain(self) -> set[str]:
        """The nodes with cells that are still unknown once a draw of the posterior is given."""
        return carriers({piece.node.name for piece in self.unknown if piece.is_random}, self.unknown)

    @cached_property
    def informative(self) -> list[Piece]:
        """The observed pieces that may tell something of such cells."""
        return [
            piece
            for piece in self.plan.observed
            if piece.parents & self.uncertain or (piece.event_axes and piece.node.name in self.uncertain)
        ]

    @cached_property
    def read(self) -> set[str]:
        """The targets, and the parents of the pieces that matter."""
        return {*self.targets, *(name for piece in (*self.unknown, *self.plan.observed) for name in piece.parents)}

    def open_lines(self) -> dict[str, np.ndarray]:
        """The lines of the unknown and the informative cells, and -1 in all others of their nodes."""
        pieces = by_node([*self.unknown, *self.informative])
        return {name: np.where(cells_in(own), self.observations.lines[name], -1) for name, own in pieces.items()}

    @property
    def draws(self) -> int:
        """How many the posterior has; 1 if there is none."""
        return self.kept.count if self.kept else 1

    def kept_draws(self, which: np.ndarray) -> dict[str, np.ndarray]:
        """Some of the draws of the nodes that are read."""
        kept = self.kept
        return {name: kept.whole_draws(name, which) for name in kept.cells if name in self.read} if kept else {}

    def with_nodes(self, nodes: Mapping[str, Node], values: Mapping[str, np.ndarray]) -> "Question":
        """With more nodes, of one cell each, and the data of some of them."""
        old, lines = self.observations, dict.fromkeys(nodes, np.zeros((), np.int64))
        observations = replace(old, values={**old.values, **values}, lines={**old.lines, **lines})
        network = Network(self.network.dimensions, {**self.network.nodes, **nodes})
        return replace(self, network=network, observations=observations)

    def with_findings(self, names: Collection[str]) -> "Question":
        dropped = set(self.findings) - set(names)
        values = {name: array for name, array in self.observations.values.items() if name not in dropped}
        soft = {name: weights for name, weights in self.soft.items() if name in names}
        return replace(self, observations=replace(self.observations, values=values), targets=(), soft=soft)

    def finding_in_words(self, name: str) -> str:
        node = self.network.nodes[name]
        if name in self.soft:
            return f"the weights on {name}"
        return (
            f"the data of {name}"
            if node.axes
            else f"{name} = {value_text(node, self.observations.frame, self.observations.values[name])}"
        )


def _has_finding(values: np.ndarray, lines: np.ndarray) -> bool:
    """Most often the first cell tells."""
    is_first = values.size and not np.isnan(values.flat[0]) and lines.flat[0] >= 0
    return bool(is_first or both(~np.isnan(values), compact(lines) >= 0).any())


def value_text(node: Node, frame: Frame, value: Any) -> str:
    return f"{float(value):g}" if node.labels is None else label_text(frame.labels_of(node.labels).tolist()[int(value)])


def ask(network: Network, targets: Any, evidence: Data | None, do: Data | None = None, soft: Any = None) -> Question:
    names = default_targets(network) if targets is None else node_names(network, targets, "targets")
    observations = bind(network, evidence, do=do)
    observations = intervened(observations, forced_values(network, do, observations))
    return Question(network, observations, names, soft_evidence(network, observations.frame, soft))


def intervened(observations: Observations, forced: Mapping[str, np.ndarray]) -> Observations:
    """With the cells that `do` sets cut from their lines."""
    lines = dict(observations.lines)
    for name in forced.keys() & lines.keys():
        if (abs(observations.values.get(name, np.nan) - forced[name]) > 0).any():
            raise DataError(f"the evidence gives `{name}` another value than `do` sets it to")
        lines[name] = np.where(np.isnan(forced[name]), lines[name], -1)
    return (
        replace(observations, values=overridden(observations.values, forced), lines=lines) if forced else observations
    )


def overridden(values: Mapping[str, np.ndarray], others: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The values, with the others in their place wherever those are not NaN."""
    return {**values, **{name: np.where(np.isnan(a), values.get(name, np.nan), a) for name, a in others.items()}}


def forced_values(network: Network, do: Data | None, observations: Observations) -> dict[str, np.ndarray]:
    """What `do` sets, with NaN elsewhere. Entries that are drawn together can only be set together."""
    values = {} if do is None else dict(bind(network, do, frame=observations.frame, any_node=True).values)
    for name, forced in values.items():
        is_free = np.isnan(forced)
        for piece in line_pieces(network.nodes[name], observations.lines[name]) if name in observations.lines else ():
            if (touched := piece.within(~is_free)) and (touched.mask & is_free).any():
                message = f"`do` sets only some entries of `{name}` that are drawn together"
                raise DataError(message, hint="set them all, or give those as evidence")
    return values


def default_targets(network: Network) -> list[str]:
    """The nodes that are not inputs or constants."""
    varying = reachable(
        network.graph, (n for n, node in network.nodes.items() if node.role in (Role.RANDOM, Role.DECISION))
    )
    return [name for name, node in network.nodes.items() if name in varying and node.lines]


def soft_evidence(network: Network, frame: Frame, soft: Any) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    if soft is None:
        return {}
    example = 'write it as `{"node": {"yes": 0.8, "no": 0.2}}`'
    if not isinstance(soft, Mapping):
        raise DataError("`soft` maps nodes to weights by label", hint=example)
    weighted = {}
    for name, weights in soft.items():
        if not (node := network.nodes.get(name)):
            raise DataError(f"`soft` names `{name}`, which is not a node", hint=did_you_mean(name, network.nodes))
        if node.axes or not node.finite or not hasattr(weights, "items"):
            raise DataError(
                f"`{name}` can only have weights by label, if it is finite and has no dimensions", hint=example
            )
        labels, sizes = [label for label, _ in weights.items()], [size for _, size in weights.items()]
        if not all(isinstance(size, numbers.Real) and 0 <= float(size) < np.inf for size in sizes) or not any(sizes):
            raise DataError(f"the weights on `{name}` must be numbers, none below 0 and one at least above")
        states = [bind(network, {name: label}, frame=frame, any_node=True).values.get(name, np.nan) for label in labels]
        if node.labels is not None and len(set(map(float, states))) < len(frame.labels_of(node.labels)):
            raise DataError(
                f"the weights on `{name}` leave out some of its labels", hint="give those a weight of 0 or 1"
            )
        weighted[name] = np.array(states, float), np.array(sizes, float)
    return weighted


def weights_at(weighted: tuple[np.ndarray, np.ndarray], values: np.ndarray) -> np.ndarray:
    states, weights = weighted
    return (np.asarray(values)[..., None] == states) @ weights
