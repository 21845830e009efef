"""Finds the cells in which an expression is undefined. A density needs no such care: the planner has checked it."""

from collections.abc import Sequence

import numpy as np

from hydedsl.evaluate.cells import compact, pad
from hydedsl.evaluate.pieces import Piece, by_node, cells_in
from hydedsl.inference.variational.expansion import Expander
from hydedsl.inference.variational.places import InEachState, Place
from hydedsl.inference.variational.products import Atom, Product, Sum
from hydedsl.inference.variational.statistics import VALUE, NotBlocks, Stat
from hydedsl.inference.variational.tensors import Axis, axes_of, contract
from hydedsl.network.expressions import Expr
from hydedsl.plan import Plan

_UNDEFINED = Atom("", VALUE, ())


class WaryExpander(Expander):
    """It adds a marked term where data is not finite or a cell does not exist. Branches then mask that as any other."""

    def __init__(self, plan: Plan, computed: Sequence[Piece]) -> None:
        super().__init__(plan, computed)
        self._pieces = by_node([*plan.latent, *computed])

    def evaluator(self, place: Place) -> InEachState:
        evaluator = _InEachState(self.plan.known, self.counts, self._computed)
        evaluator.place, evaluator.expander = place, self
        return evaluator

    def holds(self, condition: Expr, place: Place) -> np.ndarray:
        if np.isnan(self.data(condition, place)).any():
            raise NotBlocks
        return super().holds(condition, place)

    def of_data(self, values: np.ndarray, place: Place, form: Stat) -> Sum:
        return super().of_data(values, place, form) + _marked(~np.isfinite(form.as_it_is(compact(values))), place)

    def cells(self, name: str, codes: Sequence[np.ndarray], place: Place, form: Stat) -> Sum:
        return super().cells(name, codes, place, form) + _marked(self.lacks(name, codes, place.scope.ndim), place)

    def lacks(self, name: str, codes: Sequence[np.ndarray], ndim: int) -> np.ndarray:
        given = self.plan.known.values[name]
        exists = np.broadcast_to(cells_in(self._pieces.get(name, ())) | ~np.isnan(compact(given)), given.shape)
        return ~(compact(self.plan.known.take(exists, [pad(own, ndim) for own in codes], ndim)) > 0)


class _InEachState(InEachState):
    expander: WaryExpander

    def supposed(self, name: str, codes: Sequence[np.ndarray], ndim: int) -> np.ndarray:
        if self.expander.lacks(name, codes, ndim).any():
            raise NotBlocks
        return super().supposed(name, codes, ndim)


def _marked(mask: np.ndarray, place: Place) -> Sum:
    return [Product.of(place.tensor(mask)) * Product(atoms=(_UNDEFINED,))] if mask.any() else []


def unmarked(terms: Sum) -> Sum:
    return [term for term in terms if all(atom.node for atom in term.atoms)]


def undefined_in(terms: Sum, axes: Sequence[Axis]) -> np.ndarray:
    """A mask along the axes. Raises `NotBlocks` if it depends on the states of labels."""
    mask = np.zeros([1] * len(axes), bool)
    for term in set(terms) - set(unmarked(terms)):
        if not set(axes_of(term.data)) <= {*axes, *term.own}:
            raise NotBlocks
        taken = [each._replace(array=1.0 * (each.array != 0)) for each in term.data]
        mask = mask | (contract(1, taken, term.own, axes).along(axes) > 0)
    return mask
