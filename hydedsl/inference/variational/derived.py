"""The means and variances of the cells that have no belief of their own, where those are closed forms too."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from hydedsl.evaluate.cells import Cells
from hydedsl.evaluate.pieces import Piece
from hydedsl.inference.variational.cellwise import Curved, Dirichlet, Gamma
from hydedsl.inference.variational.cutting import Cutter
from hydedsl.inference.variational.densities import Density, precision_of
from hydedsl.inference.variational.expansion import Expander
from hydedsl.inference.variational.gaussian import Gaussian
from hydedsl.inference.variational.markov import Markov
from hydedsl.inference.variational.monomials import Beliefs, mean_of, total_of, variance_of
from hydedsl.inference.variational.places import Place, in_each_state, place_of
from hydedsl.inference.variational.products import Product, Sum, nodes_in
from hydedsl.inference.variational.statistics import VALUE, NotBlocks, Stat
from hydedsl.inference.variational.structure import require_linear
from hydedsl.inference.variational.tensors import Axis
from hydedsl.inference.variational.undefined import WaryExpander, undefined_in, unmarked
from hydedsl.inference.variational.windows import Window
from hydedsl.network.laws import Draw, value_of
from hydedsl.network.network import reachable
from hydedsl.plan import Plan


class Derived:
    """For computed cells, and blank Normal ones, that read only beliefs."""

    def __init__(self, plan: Plan, cutter: Cutter, beliefs: Beliefs) -> None:
        self._plan, self._cutter, self._beliefs = plan, cutter, beliefs

    @cached_property
    def _expander(self) -> Expander:
        pieces = (*self._plan.needed, *self._plan.afterwards)
        return WaryExpander(self._plan, [piece for piece in pieces if not piece.is_random])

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
        place, codes, _ = place_of(piece)
        whole = in_each_state(place, self._expander.counts, partial(self._density, piece), piece.node.name)
        is_undefined = undefined_in(whole.terms, place.axes)
        whole = replace(whole, plain=unmarked(whole.plain), residual=unmarked(whole.residual))
        for start, density, windows in self._cutter.parts(whole):
            key = _key(codes, place.axes, axes := density.axes[: len(place.axes)], start)
            beliefs = {**self._beliefs, **{name: self._beliefs[name].part(own) for name, own in windows.items()}}
            for array, found in zip((means, variances), _moments(density, beliefs, len(axes)), strict=True):
                array[key] = np.where(piece.mask[key], found, array[key])
        if is_undefined.any():
            key = _key(codes, place.axes, place.axes, 0)
            for array in (means, variances):
                array[key] = np.where(is_undefined & piece.mask[key], np.nan, array[key])
        return means

    def _density(self, piece: Piece, place: Place) -> Density:
        """Its residual is the mean, its plain terms the noise's variance, and its precision the states' chance."""
        if isinstance(law := piece.law, Draw):
            spread, power = precision_of(given := dict(law.parameters))
            terms, noise = self._expander(given["mu"], place), self._expander(spread, place, Stat("power", -power))
        else:
            terms, noise = self._expander(value_of(law), place), []
        self._require_known(unmarked(terms), unmarked(noise))
        labels = [atom.node for atom in place.supposed]
        if len(set(labels) - nodes_in(terms)) < len(labels):
            raise NotBlocks  # Two cells of one node need not be independent.
        return Density(piece.node.name, place.axes, noise, [Product(atoms=place.supposed)], terms)

    def _require_known(self, terms: Sum, noise: Sum) -> None:
        curves: dict[str, set[str]] = {}
        for term in (*terms, *noise):
            require_linear(term)
            for atom in term.atoms:
                family, kind = self._beliefs[atom.node].unknown.family, atom.stat.kind
                curves.setdefault(atom.node, set()).update({kind} & {"bump", "ramp"})
                if term in noise:
                    is_known = kind == "exp" if family in (Gaussian, Curved) else issubclass(family, Gamma)
                else:
                    # The entries of a Dirichlet, and the steps of a chain of labels, have covariances of their own.
                    is_known = family is Curved or (atom.stat == VALUE and family not in (Dirichlet, Markov))
                if not is_known or len(curves[atom.node]) > 1:
                    raise NotBlocks


def _key(codes: Sequence[np.ndarray], whole: Sequence[Axis], axes: Sequence[Axis], start: int) -> tuple:
    """Of the cells of a part, which has one of the axes shorter."""
    for at, axis in enumerate(axes):
        if axis is not whole[at]:
            codes = [Window(at - len(axes), start, start + axis.length).cut(own) for own in codes]
    return Cells(tuple(codes), tuple(axis.length for axis in axes)).key


def _moments(density: Density, beliefs: Beliefs, ndim: int) -> tuple[np.ndarray, np.ndarray]:
    """Along the first axes, over the states of labels along the rest."""
    axes, unknowns = density.axes, {name: belief.unknown for name, belief in beliefs.items()}
    sums = [
        [mean_of(term, axes, unknowns) for term in own] for own in (density.precision, density.residual, density.plain)
    ]
    sums[-1] += variance_of(density.residual, axes, unknowns)
    chances, means, variances = (total_of(own, beliefs, axes).along(axes) for own in sums)
    if not (states := tuple(range(ndim, len(axes)))):
        return means, variances.clip(0)
    chances = np.broadcast_to(chances, (*chances.shape[:ndim], *(axis.length for axis in axes[ndim:])))
    mean = np.sum(chances * means, states, keepdims=True)
    spreads = np.where(chances > 0, chances * (variances.clip(0) + (means - mean) ** 2), 0)
    return mean.squeeze(states), spreads.sum(states)
