"""Works out all that the data determines by itself."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from hydedsl.data import Observations
from hydedsl.evaluate.cells import both, compact
from hydedsl.evaluate.expressions import Evaluator, Fixed
from hydedsl.evaluate.forward import fill
from hydedsl.evaluate.order import components, in_order
from hydedsl.evaluate.pieces import Piece, pieces_of
from hydedsl.network.laws import Draw
from hydedsl.network.network import Network


@dataclass
class Settled:
    """`known` has the observed and constant cells, and `nodes` names those that have no others.

    `groups` are the strongly connected nodes, parents first. `gaps`, which are also among the `unknown`, are the
    blank entries of vectors that are partly observed: the vectors' own density is all that they have.
    """

    known: Evaluator
    nodes: set[str]
    groups: list[list[str]]
    observed: list[Piece] = field(default_factory=list)
    constant: list[Piece] = field(default_factory=list)
    unknown: list[Piece] = field(default_factory=list)
    gaps: list[Piece] = field(default_factory=list)


def settle(
    network: Network,
    observations: Observations,
    given: Mapping[str, np.ndarray] | None = None,
    hidden: Collection[str] = (),
    fixed: Fixed | None = None,
) -> Settled:
    """Cells that `given` masks are in no piece. The data of `hidden` nodes is not observed."""
    frame, given = observations.frame, given or {}
    values = {name: np.broadcast_to(np.nan, frame.shape(node)) for name, node in network.nodes.items()}
    values |= {name: array for name, array in observations.values.items() if name not in hidden}
    found = Settled(
        Evaluator(network, frame, values, observations.values, fixed or {}),
        {name for name, node in network.nodes.items() if not node.lines},
        [names for names, _ in components(network.graph)],
    )
    for names in found.groups:
        blank = [
            part
            for name in names
            if name not in found.nodes
            for piece in pieces_of(network.nodes[name], observations.lines[name], found.known)
            for part in _unobserved(found, piece, given.get(name, np.array(False)))
        ]
        found.nodes.update(set(names) - {piece.node.name for piece in blank} - given.keys())
        is_closed = not any(piece.is_random for piece in blank) and given.keys().isdisjoint(names)
        if is_closed and all(parent in found.nodes or parent in names for piece in blank for parent in piece.parents):
            found.nodes.update(names)
        constant = [piece for piece in blank if not piece.is_random and piece.parents <= found.nodes]
        fill(found.known, in_order(constant, found.known))
        found.constant += constant
        found.unknown += [piece for piece in blank if piece not in constant]
    return found


def _unobserved(found: Settled, piece: Piece, given: np.ndarray) -> list[Piece]:
    """Notes the observed part of a piece, and gives the rest."""
    values = compact(found.known.values[piece.node.name])
    if not np.isnan(values.min(initial=0)):
        found.observed.append(piece)
        return []
    is_blank = np.isnan(values)
    if not (seen := piece.within(~is_blank)):
        return list(filter(None, [piece.within(~given)]))
    found.observed.append(seen)
    gap = Piece(piece.node, Draw("Flat", (), span=piece.law.span), (), seen.mask).within(both(is_blank, ~given))
    found.gaps += filter(None, [gap])
    return list(filter(None, [gap, piece.within(both(~compact(seen.mask), ~given))]))
