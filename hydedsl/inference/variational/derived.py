"""The means and variances of the cells that have no belief of their own, where those are closed forms too."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial, reduce

import numpy as np

from hydedsl.evaluate.cells import Cells, compact, either
from hydedsl.evaluate.pieces import Piece
from hydedsl.inference.variational.beliefs import Belief
from hydedsl.inference.variational.cellwise import Curved, Dirichlet, Gamma
from hydedsl.inference.variational.cutting import Cutter
from hydedsl.inference.variational.densities import Density, precision_of
from hydedsl.inference.variational.expansion import Expander
from hydedsl.inference.variational.gaussian import Gaussian
from hydedsl.inference.variational.markov import Markov
from hydedsl.inference.variational.monomials import Beliefs, mean_of, total_of, variance_of
from hydedsl.inference.variational.places import Place, in_each_state, place_of
from hydedsl.inference.variational.products import Atom, Product, Sum, nodes_in
from hydedsl.inference.variational.statistics import VALUE, NotBlocks, Stat
from hydedsl.inference.variational.structure import require_linear
from hydedsl.inference.variational.tensors import Axis
from hydedsl.inference.variational.undefined import WaryExpander, undefined_in, unmarked
from hydedsl.inference.variational.windows import Window
from hydedsl.network.distributions import PROBABILITY_SLACK
from hydedsl.network.expressions import Expr
from hydedsl.network.laws import Draw, value_of
from hydedsl.network.network import reachable
from hydedsl.plan import Plan

_MOST_STATES = 64

type Expand = Callable[[Place], tuple[Sum, Sum]]
"""The terms of a cell's mean; and those of its variance given all that it reads, or of its mean square."""


class Derived:
    """For computed cells, and blank ones of the usual laws, that read only beliefs."""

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

    def write(self, piece: Piece, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """Sets those of a piece's cells, and gives a mask of the cells that lack them."""
        match piece.law:
            case Draw("Normal", parameters):
                spread, power = precision_of(given := dict(parameters))
                return self._set(piece, partial(self._linear, given["mu"], spread, -power), means, variances)
            case Draw("Poisson", (("mu", rate),)):
                lacking = self._set(piece, partial(self._rates, rate), means, variances, has_spread=False)
                return lacking | (piece.mask & (means < 0))
            case Draw("Bernoulli", (("p", chance),)):
                lacking = self._set(piece, partial(self._chance, chance, ()), means)
                np.multiply(means, 1 - means, out=variances, where=piece.mask)
                return lacking | (piece.mask & (variances < 0))
            case law if not piece.is_random:
                return self._set(piece, partial(self._linear, value_of(law), None, 0), means, variances)
        return compact(piece.mask)

    def write_chances(self, piece: Piece, chances: np.ndarray) -> np.ndarray:
        """Likewise for labels, along a first axis."""
        match piece.law:
            case Draw("Categorical", (("p", table),)) if len(chances) <= _MOST_STATES:
                each = (partial(self._chance, table, (np.array(state),)) for state in range(len(chances)))
                masks = [self._set(piece, expand, chances[state, ...]) for state, expand in enumerate(each)]
                return reduce(either, masks, piece.mask & (abs(chances.sum(axis=0) - 1) > PROBABILITY_SLACK))
        return compact(piece.mask)

    def _linear(self, mean: Expr, spread: Expr | None, power: float, place: Place) -> tuple[Sum, Sum]:
        terms = self._expander(mean, place)
        noise = self._expander(spread, place, Stat("power", power)) if spread else []
        curves: dict[str, set[str]] = {}
        for atom in (atom for term in unmarked(terms) for atom in term.atoms):
            curves.setdefault(atom.node, set()).update({atom.stat.kind} - {"value"})
            # The entries of a Dirichlet, and the steps of a chain of labels, have covariances of their own.
            if len(curves[atom.node]) > 1 or self._family(atom) in (Dirichlet, Markov):
                raise NotBlocks
            if atom.stat != VALUE and self._family(atom) is not Curved:
                raise NotBlocks
        return terms, self._positive(noise)

    def _rates(self, rate: Expr, place: Place) -> tuple[Sum, Sum]:
        """A count's mean, and its mean square."""
        mean, square = (self._positive(self._expander(rate, place, Stat("power", power))) for power in (1.0, 2.0))
        return mean, mean + square

    def _chance(self, chances: Expr, entry: tuple[np.ndarray, ...], place: Place) -> tuple[Sum, Sum]:
        terms = self._expander(chances, place.at(*place.entry, *entry))
        if any(not issubclass(self._family(atom), Dirichlet) for term in unmarked(terms) for atom in term.atoms):
            raise NotBlocks
        return terms, []

    def _positive(self, terms: Sum) -> Sum:
        for atom in (atom for term in unmarked(terms) for atom in term.atoms):
            family = self._family(atom)
            if not (atom.stat.kind == "exp" if family in (Gaussian, Curved) else issubclass(family, Gamma)):
                raise NotBlocks
        return terms

    def _family(self, atom: Atom) -> type[Belief]:
        return self._beliefs[atom.node].unknown.family

    def _set(self, piece: Piece, expand: Expand, *arrays: np.ndarray, has_spread: bool = True) -> np.ndarray:
        """The means, and perhaps the variances. Unless the mean `has_spread`, the second sum is the mean square."""
        place, codes, _ = place_of(piece)
        try:
            whole = in_each_state(place, self._expander.counts, partial(self._density, piece, expand), piece.node.name)
            is_undefined = undefined_in(whole.terms, place.axes)
        except NotBlocks:
            return compact(piece.mask)
        whole = replace(whole, plain=unmarked(whole.plain), residual=unmarked(whole.residual))
        for start, density, windows in self._cutter.parts(whole):
            key = _key(codes, place.axes, density.axes[: len(place.axes)], start)
            beliefs = {**self._beliefs, **{name: self._beliefs[name].part(own) for name, own in windows.items()}}
            found = _moments(density, beliefs, len(place.axes), has_spread and len(arrays) > 1)
            for array, own in zip(arrays, found, strict=False):
                array[key] = np.where(piece.mask[key], own, array[key])
        if not is_undefined.any():
            return np.array(False)
        mask, key = np.zeros(piece.mask.shape, bool), _key(codes, place.axes, place.axes, 0)
        mask[key] = is_undefined & piece.mask[key]
        for array in arrays:
            array[mask] = np.nan
        # A cell that is drawn later looks like one that does not exist.
        return mask if piece in self._plan.afterwards and piece.parents & self._drawn_later else np.array(False)

    def _density(self, piece: Piece, expand: Expand, place: Place) -> Density:
        """Its residual and its plain terms are the two sums, and its precision is the chance of the states."""
        terms, second = expand(place)
        for term in unmarked([*terms, *second]):
            require_linear(term)
        labels = [atom.node for atom in place.supposed]
        # Two cells of one node's labels need not be independent.
        if self._plan.lacks_inputs or len(set(labels) - nodes_in(terms)) < len(labels):
            raise NotBlocks
        return Density(piece.node.name, place.axes, second, [Product(atoms=place.supposed)], terms)


def _key(codes: Sequence[np.ndarray], whole: Sequence[Axis], axes: Sequence[Axis], start: int) -> tuple:
    """Of the cells of a part, which has one of the axes shorter."""
    for at, axis in enumerate(axes):
        if axis is not whole[at]:
            codes = [Window(at - len(axes), start, start + axis.length).cut(own) for own in codes]
    return Cells(tuple(codes), tuple(axis.length for axis in axes)).key


def _moments(density: Density, beliefs: Beliefs, ndim: int, has_spread: bool) -> tuple[np.ndarray, np.ndarray]:
    """Along the first axes, over the states of labels along the rest."""
    axes, unknowns = density.axes, {name: belief.unknown for name, belief in beliefs.items()}
    terms = (density.precision, density.residual, density.plain)
    sums = [[mean_of(term, axes, unknowns) for term in own] for own in terms]
    sums[-1] += variance_of(density.residual, axes, unknowns) if has_spread else []
    chances, means, second = (total_of(own, beliefs, axes).along(axes) for own in sums)
    variances = (second if has_spread else second - means**2).clip(0)
    if not (states := tuple(range(ndim, len(axes)))):
        return means, variances
    chances = np.broadcast_to(chances, (*chances.shape[:ndim], *(axis.length for axis in axes[ndim:])))
    mean = np.sum(chances * means, states, keepdims=True)
    return mean.squeeze(states), np.where(chances > 0, chances * (variances + (means - mean) ** 2), 0).sum(states)
