"""PyMC's free variables for latent cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import CholeskyCovTransform, ordered

from hydedsl.errors import InferenceError
from hydedsl.evaluate.cells import broadcast
from hydedsl.evaluate.densities import as_pymc
from hydedsl.evaluate.laws import Distribution
from hydedsl.evaluate.pieces import Piece
from hydedsl.network.arrays import Array, is_symbolic, shape_of
from hydedsl.network.distributions import Shape
from hydedsl.plan.states import States

_WIDEST_COUNT = 2**40


@dataclass(frozen=True, eq=False)
class Free:
    """A free variable; the cells that it stands for; their values in terms of it; and it in terms of them."""

    variable: Any
    piece: Piece
    value: Array
    from_value: Callable[[Array], Array] = lambda value: value
    is_branch: bool = False  # The cells only have that value where they take its branch.

    @property
    def is_discrete(self) -> bool:
        return not self.variable.dtype.startswith("float")


@dataclass(frozen=True)
class Slot:
    """Where a new variable goes. If it is a whole node, it has the node's `dims`."""

    name: str
    piece: Piece
    dims: tuple[str, ...] | None = None

    def declare(self, kind: Any, **arguments: Any) -> Any:
        return kind(self.name, **{"dims": self.dims, "shape": self.piece.cells.full_shape, **arguments})

    def free(self, kind: Any, **arguments: Any) -> Free:
        variable = self.declare(kind, **arguments)
        return Free(variable, self.piece, variable)


def can_stand_alone(distribution: Distribution) -> bool:
    """Whether PyMC's variable of this distribution keeps a sampler within the support, and lets it move."""
    family = distribution.family
    if family.discrete:
        return family.shape is not Shape.COUNTS
    bounds = distribution.bounds()
    if distribution.ordered and any(shape_of(bound)[-1:] not in ((), (1,)) for bound in bounds):
        return False
    # PyMC keeps a truncated variable within the truncation's bounds alone.
    return not distribution.is_truncated or all(
        bound is cut or (not is_symbolic(bound) and np.all(np.isinf(bound) if cut is None else bound == cut))
        for bound, cut in zip(bounds, (distribution.lower, distribution.upper), strict=True)
    )


def own_variable(slot: Slot, distribution: Distribution) -> Free:
    kind, arguments = as_pymc(distribution, slot.piece.cells.event)
    if distribution.family.shape is Shape.COVARIANCE:
        # PyMC's own takes the size from the parameters, and so brings their random variables along.
        arguments["default_transform"] = CholeskyCovTransform(n=slot.piece.cells.event[0])
    free = slot.free(kind, **arguments, **({"transform": ordered} if distribution.ordered else {}))
    if distribution.family.shape is Shape.CORRELATION:
        return replace(free, value=free.variable @ free.variable.mT, from_value=pt.linalg.cholesky)
    return free


def stand_in(slot: Slot, distributions: Sequence[Distribution], lower: Array | None, upper: Array | None) -> Free:
    """A variable that is uniform between bounds, where None is no bound. The cells' density must be added apart."""
    first, shape = distributions[0], slot.piece.cells.full_shape
    if first.family.rank == 2:
        message = f"a chain or a mixture of latent {first.family.name} matrices cannot be sampled"
        raise InferenceError(message, slot.piece.law.span, "build the matrices from Normal nodes")
    if first.family.discrete:
        return _discrete(slot, distributions)
    if first.family.shape is Shape.SIMPLEX:
        return slot.free(pm.Dirichlet, a=np.ones(shape[-1]))
    if all(each.family.name == "VonMises" for each in distributions):
        return slot.free(pm.Flat, default_transform=pm.distributions.transforms.circular)
    order = {"transform": ordered} if first.ordered else {}
    if lower is not None and upper is not None:
        return slot.free(pm.Uniform, lower=lower, upper=upper, **order)
    if lower is None and (upper is None or first.ordered):
        return slot.free(pm.Flat, **order)
    if lower is not None and not is_symbolic(lower) and not lower.any():
        return slot.free(pm.HalfFlat, **order)
    bound, side = (lower, 1.0) if lower is not None else (upper, -1.0)
    free = slot.free(pm.HalfFlat, **order)
    return replace(free, value=bound + side * free.variable, from_value=lambda value: side * (value - bound))


def _discrete(slot: Slot, distributions: Sequence[Distribution]) -> Free:
    """Of the kind from which PyMC can tell how to step."""
    first, shape = distributions[0], slot.piece.cells.full_shape
    if first.family.shape is Shape.CATEGORY:
        last = list(first.parameters.values())[-1]
        size = shape_of(last)[-1] + ("cutpoints" in first.parameters)
        return slot.free(pm.Categorical, p=np.full(size, 1 / size))
    if all(each.family.name == "Bernoulli" for each in distributions):
        return slot.free(pm.Bernoulli, p=0.5)
    wide = {"lower": -_WIDEST_COUNT, "upper": _WIDEST_COUNT}
    if first.family.shape is not Shape.COUNTS:
        return slot.free(pm.DiscreteUniform, **wide)
    # The last count is what the others leave, so that they can move one at a time.
    leading = slot.declare(pm.DiscreteUniform, **wide, dims=None, shape=(*shape[:-1], shape[-1] - 1))
    rest = broadcast(first.parameters["n"], shape[:-1]) - leading.sum(-1)
    return Free(leading, slot.piece, pt.concatenate([leading, rest[..., None]], axis=-1), lambda value: value[..., :-1])


def window_position(slot: Slot, states: States) -> Free:
    """The middle of each count's window. It is on the scale of logarithms, where a bound does not make a wall."""
    free = slot.free(pm.HalfFlat)
    edge = np.float64(states.least - states.count / 2)
    return replace(free, value=edge + free.variable, from_value=lambda value: value - edge)


def own_density(free: Free) -> Array:
    """What a stand-in itself adds to the log density."""
    node = free.variable.owner
    return pm.logp(node.op.make_node(*node.inputs).default_output(), free.variable, warn_rvs=False).sum()
