"""The means and variances of the cells that have no belief of their own, where those are closed forms too."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from hydedsl.evaluate.cells import Cells, ramp
from hydedsl.evaluate.pieces import Piece
from hydedsl.inference.variational.cellwise import Curved, Dirichlet, Gamma
from hydedsl.inference.variational.densities import precision_of
from hydedsl.inference.variational.expansion import Expander
from hydedsl.inference.variational.gaussian import Gaussian
from hydedsl.inference.variational.markov import Markov
from hydedsl.inference.variational.monomials import Beliefs, mean_of, total_of, variance_of
from hydedsl.inference.variational.places import Unsupposed, place_of
from hydedsl.inference.variational.products import Sum
from hydedsl.inference.variational.statistics import VALUE, NotBlocks, Stat
from hydedsl.inference.variational.structure import require_linear
from hydedsl.network.laws import Draw, value_of
from hydedsl.network.network import reachable
from hydedsl.plan import Plan

_CELLS_AT_ONCE, _MOST_PARTS = 2**15, 32


class Derived:
    """For computed cells, and blank Normal ones, that read only beliefs."""

    def __init__(self, plan: Plan, beliefs: Beliefs) -> None:
        self._plan, self._beliefs = plan, beliefs
        self._unknowns = {name: belief.unknown for name, belief in beliefs.items()}

    @cached_property
    def _expander(self) -> Expander:
        pieces = (*self._plan.needed, *self._plan.afterwards)
        return Expander(self._plan, [piece for piece in pieces if not piece.is_random])

    @cached_property
    def _drawn_later(self) -> set[str]:
        """The nodes that have such cells, or are computed from them."""
        graph, later = self._plan.network.graph.copy(), self._plan.afterwards
        computed = {piece.node.name for piece in later if not piece.is_random}
        graph.remove_edges_from([arc for arc in graph.edges if arc[1] not in computed])
        return reachable(graph, {piece.node.name for piece in later if piece.is_random})

    def written(self, piece: Piece, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """The node's means with those of this piece, whose variances are set in place. Raises `NotBlocks`."""
        is_normal = isinstance(piece.law, Draw) and piece.law.family == "Normal"
        is_read_early = piece in self._plan.afterwards and piece.parents & self._drawn_later
        if is_read_early or self._plan.lacks_inputs or (piece.is_random and not is_normal):
            raise NotBlocks
        means = np.array(means, copy=means is self._plan.known.values[piece.node.name] or None)
        for part in _parts(piece):
            self._write(part, means, variances)
        return means

    def _write(self, piece: Piece, means: np.ndarray, variances: np.ndarray) -> None:
        law, (place, codes, _) = piece.law, place_of(piece)
        try:
            if isinstance(law, Draw):
                spread, power = precision_of(given := dict(law.parameters))
                terms, noise = self._expander(given["mu"], place), self._expander(spread, place, Stat("power", -power))
            else:
                terms, noise = self._expander(value_of(law), place), []
        except Unsupposed:
            raise NotBlocks from None
        self._require_known(terms, noise)
        mean, added = ([mean_of(term, place.axes, self._unknowns) for term in own] for own in (terms, noise))
        added += variance_of(terms, place.axes, self._unknowns)
        key = Cells(tuple(codes), tuple(axis.length for axis in place.axes)).key
        for array, monomials, least in ((means, mean, -np.inf), (variances, added, 0)):
            own = array[(*key, ...)]
            np.maximum(
                total_of(monomials, self._beliefs, place.axes).along(place.axes), least, out=own, where=piece.mask[key]
            )
            array[key] = own

    def _require_known(self, terms: Sum, noise: Sum) -> None:
        curves: dict[str, set[str]] = {}
        for term in (*terms, *noise):
            require_linear(term)
            for atom in term.atoms:
                family, kind = self._unknowns[atom.node].family, atom.stat.kind
                curves.setdefault(atom.node, set()).update({kind} & {"bump", "ramp"})
                if term in noise:
                    is_known = kind == "exp" if family in (Gaussian, Curved) else issubclass(family, Gamma)
                else:
                    # The entries of a Dirichlet, and the steps of a chain of labels, have covariances of their own.
                    is_known = family is Curved or (atom.stat == VALUE and family not in (Dirichlet, Markov))
                if not is_known or len(curves[atom.node]) > 1:
                    raise NotBlocks


def _parts(piece: Piece) -> Iterator[Piece]:
    """A few rows at a time."""
    shape = piece.mask.shape
    if (count := min(piece.mask.size // _CELLS_AT_ONCE, _MOST_PARTS)) < 2:
        yield piece
        return
    rows = ramp(length := max(shape), shape.index(length), len(shape))
    for place in range(count):
        if part := piece.within((place * length // count <= rows) & (rows < (place + 1) * length // count)):
            yield part
