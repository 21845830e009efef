"""Rows that are alike need to be summed over only once."""

from collections.abc import Iterable, Iterator

import numpy as np

from hydedsl.elimination.alike import Kinds, fingerprint
from hydedsl.evaluate.cells import ramp
from hydedsl.evaluate.pieces import Piece
from hydedsl.learning.em.factors import flat
from hydedsl.network.expressions import Anchor, Over, Position, Reduce, Ref, Term, children
from hydedsl.network.network import Network
from hydedsl.plan import Plan


class Repeats:
    """Along the longest dimension whose labels share no variable and are told apart by nothing but their data."""

    def __init__(self, plan: Plan) -> None:
        network, labels, self._frame = plan.network, plan.frame.labels, plan.frame
        shared = [name for name in labels if plan.needed and all(name in piece.node.axes for piece in plan.needed)]
        plain = [name for name in shared if _is_plain(network, name) and not plan.frame.is_ragged(list(labels))]
        self._dimension = max(plain, key=lambda name: len(labels[name]), default=None)
        if self._dimension:
            prints = np.zeros(len(labels[self._dimension]), np.uint64)
            for name, values in plan.observations.values.items():
                if self._dimension in (axes := network.nodes[name].axes):
                    rows = np.moveaxis(values, axes.index(self._dimension), 0).reshape(len(prints), -1)
                    own = fingerprint(np.nan_to_num(rows, nan=np.inf).astype(float), np.arange(rows.shape[1]))
                    prints = fingerprint(prints, own.sum(axis=1))
            kinds = Kinds.if_worthwhile(prints)
            self._counts = np.zeros(len(prints))
            self._counts[kinds.first] = kinds.counts

    def weights(self, piece: Piece) -> np.ndarray:
        """How many times each of its cells counts, if it reads a variable."""
        shape, counts = self._frame.shape(piece.node), np.ones(())
        if self._dimension in piece.node.axes:
            axis = piece.node.axes.index(self._dimension)
            counts = self._counts[ramp(shape[axis], axis, len(shape))]
        first_entries = (..., *[0] * len(piece.cells.event))
        return flat(piece.cells.read(np.broadcast_to(counts, shape))[first_entries], piece.site())


def _is_plain(network: Network, dimension: str) -> bool:
    """Whether each cell along it reads only those at its own label, by the same line as all others."""
    if network.dimensions[dimension].is_time or any(each.alias_of == dimension for each in network.dimensions.values()):
        return False
    for node in network.nodes.values():
        if node.axes.count(dimension) > 1 or node.labels == dimension:
            return False
        for line in node.lines:
            if any(node.axes[axis] == dimension for axis in line.vector_axes) or any(_uses(network, line, dimension)):
                return False
    return True


def _uses(network: Network, term: Term, dimension: str) -> Iterator[bool]:
    """For each part of a term, whether it uses the dimension for anything but to stay at the same label."""
    inner: Iterable[Term] = children(term)
    match term:
        case Ref(name, indices):
            pairs = list(zip(network.nodes[name].axes, indices, strict=True))
            yield any(axis == dimension and index != Position(axis) for axis, index in pairs)
            inner = (index for axis, index in pairs if axis != dimension and index)
        case Position(name) | Anchor(name) | Over(name):
            yield name == dimension
        case Reduce():
            yield dimension in term.over
    for child in inner:
        yield from _uses(network, child, dimension)
