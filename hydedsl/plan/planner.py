"""Sorts a network's cells into those that are known, those that the data bears on, and those that can wait."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hydedsl.data import Observations
from hydedsl.errors import InferenceError
from hydedsl.evaluate.expressions import Evaluator, Fixed
from hydedsl.evaluate.pieces import Piece, by_node, carriers, cells_in
from hydedsl.network.distributions import FAMILIES
from hydedsl.network.expressions import Term, references
from hydedsl.network.frame import Frame
from hydedsl.network.laws import base_draw, leaves
from hydedsl.network.network import Network, Role
from hydedsl.plan.needs import Needs, descendants
from hydedsl.plan.settling import settle
from hydedsl.plan.validation import validate


@dataclass(frozen=True, eq=False)
class Plan:
    """`known` has the data and what follows from it alone, with NaN elsewhere; `settled` names the nodes it completes.

    The cells that are not known lie in the pieces of `needed`, if an observed cell depends on them, or of `afterwards`.
    `bearing` masks all cells, constant ones too, on which an observed cell depends.
    """

    network: Network
    observations: Observations
    known: Evaluator
    settled: frozenset[str]
    constant: list[Piece]
    observed: list[Piece]
    needed: list[Piece]
    afterwards: list[Piece]
    bearing: Mapping[str, np.ndarray]
    lacks_inputs: bool  # Some cells of `afterwards` depend on a missing input.

    @property
    def frame(self) -> Frame:
        return self.observations.frame

    def is_needed(self, name: str) -> np.ndarray:
        """Which of a node's cells lie in the pieces of `needed`."""
        return cells_in(self._needed_by_node.get(name, ()))

    @cached_property
    def _needed_by_node(self) -> Mapping[str, list[Piece]]:
        return by_node(self.needed)

    @cached_property
    def latent(self) -> list[Piece]:
        """What a sampler explores."""
        return [piece for piece in self.needed if piece.is_random]

    @cached_property
    def computed(self) -> list[Piece]:
        """The other needed pieces."""
        return [piece for piece in self.needed if not piece.is_random]

    @cached_property
    def discrete(self) -> list[str]:
        """The nodes with latent cells that have no gradient."""
        return list(dict.fromkeys(piece.node.name for piece in self.latent if is_discrete(piece)))

    def is_known(self, term: Term) -> bool:
        return all(ref.node in self.settled for ref in references(term))

    def computed_from(self, names: Collection[str]) -> set[str]:
        """These nodes, and those with needed deterministic cells that read them, however indirectly."""
        return carriers(names, self.computed)

    @cached_property
    def unsettled(self) -> list[str]:
        """The nodes that differ from draw to draw, in the order in which they were written."""
        return [name for name in self.network.nodes if name not in self.settled]


def is_discrete(piece: Piece) -> bool:
    return any(FAMILIES[draw.family].discrete for leaf in leaves(piece.law) if (draw := base_draw(leaf)))


def make_plan(
    network: Network,
    observations: Observations,
    *,
    requested: Collection[str] = (),
    everything: bool = False,
    given: Mapping[str, np.ndarray] | None = None,
    hidden: Collection[str] = (),
    fixed: Fixed | None = None,
) -> Plan:
    """`requested` nodes must be defined in every cell. With `everything`, all random cells count as needed,
    but for those that depend on a missing input.

    `given` masks the cells that the caller will fill in itself. The data of `hidden` nodes is not observed.
    """
    _require_decisions(network, observations)
    found = settle(network, observations, given or {}, hidden, fixed)
    needs = Needs(found.known, observations, found.groups, found.constant + found.unknown)
    needs.require(
        [*found.observed, *found.gaps, *(_defined(network, observations, found.unknown) if everything else ())]
    )
    bearing = defaultdict(lambda: np.array(False), needs.reached)
    needed = [part for piece in found.unknown if (part := piece.within(bearing[piece.node.name]))]
    afterwards = [part for piece in found.unknown if (part := piece.within(~bearing[piece.node.name]))]
    needs.check_the_rest(requested)
    settled = frozenset(found.nodes)
    plan = Plan(
        network,
        observations,
        found.known,
        settled,
        found.constant,
        found.observed,
        needed,
        afterwards,
        bearing,
        needs.lacks_inputs,
    )
    continuous = plan.computed_from([piece.node.name for piece in plan.latent if not is_discrete(piece)])
    validate(found.known, observations, found.observed, needed, afterwards, continuous)
    return plan


def _defined(network: Network, observations: Observations, pieces: list[Piece]) -> list[Piece]:
    """The random cells that no missing input leaves undefined."""
    inputs = {name: array for name, array in observations.values.items() if not network.nodes[name].lines}
    blanks = {name: np.isnan(array) & observations.frame.exists(network.nodes[name]) for name, array in inputs.items()}
    blanks = {name: mask for name, mask in blanks.items() if mask.any()}
    undefined = descendants(network, observations, blanks) if blanks else {}
    random = (piece for piece in pieces if piece.is_random)
    return [part for piece in random if (part := piece.within(~undefined.get(piece.node.name, np.array(False))))]


def _require_decisions(network: Network, observations: Observations) -> None:
    for name, node in network.nodes.items():
        if node.role is Role.DECISION and name not in observations.values and network.graph.out_degree(name):
            hint = f"fix it in the data or with `do=`, or give it a rule: `model.replace('{name} in {{...}} = ...')`"
            raise InferenceError(f"the decision `{name}` has not been made", node.span, hint)
