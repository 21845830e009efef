"""Moves the means of several Gaussian nodes at once. In turn, an intercept and a slope only creep along their ridge."""

from collections.abc import Collection
from math import prod

import numpy as np

from hydedsl.inference.variational.beliefs import Belief
from hydedsl.inference.variational.bound import Bound
from hydedsl.inference.variational.gaussian import Gaussian
from hydedsl.inference.variational.monomials import Beliefs
from hydedsl.inference.variational.products import nodes_in
from hydedsl.inference.variational.statistics import VALUE
from hydedsl.inference.variational.windows import joined

_FEWEST_STEPS, _MOST_STEPS, _CELLS_FOR_STEPS = 10, 60, 2_000_000
_CELLS_FOR_PRODUCTS = 100_000
_LEVEL = 1e-20  # Twice what updates in turn would gain. Along a ridge, far more may be left.
_PROBE = 1e3  # In sds, or in the longest step. Any length gives the same bend, and a long one keeps its digits.

type Vectors = dict[str, np.ndarray]


class Together:
    """The bound is a quadratic in the means of its `names`, so conjugate gradients find their joint peak."""

    def __init__(self, bound: Bound, names: Collection[str]) -> None:
        self._bound, self.names = bound, sorted(names)
        self._most = int(np.clip(_CELLS_FOR_STEPS // bound.cells, _FEWEST_STEPS, _MOST_STEPS))

    def __call__(self, beliefs: Beliefs) -> dict[str, Belief]:
        def at(points: Vectors) -> dict[str, Belief]:
            return {**beliefs, **{name: beliefs[name].moved(point) for name, point in points.items()}}

        points = way = {name: beliefs[name].point for name in self.names}
        slopes, last, probe = self._slopes(beliefs), np.inf, _PROBE
        for _ in range(min(self._most, 4 * sum(point.size for point in points.values()))):
            steps = {name: _step(beliefs[name], own) for name, own in slopes.items()}
            if not (steepness := _dot(slopes, steps)) > _LEVEL:
                break
            probe = max(probe, _PROBE * steepness**0.5)
            way, last, reach = _plus(steps, steepness / last, way), steepness, probe / steepness**0.5
            del steps
            fall = _plus(slopes, -1, self._slopes(at(_plus(points, reach, way))))
            # With `Flat` priors there may be a way along which the bound does not bend.
            if not (bend := _dot(way, fall) / reach) > 1e-14 * steepness:
                break
            slopes = _plus(slopes, -steepness / bend / reach, fall)
            del fall
            points = _plus(points, steepness / bend, way)
        return at(points)

    def _slopes(self, beliefs: Beliefs) -> Vectors:
        found = {}
        for name in self.names:
            layout, told = (
                (unknown := beliefs[name].unknown).layout,
                self._bound.told(name, beliefs, self._bound.around[name]),
            )
            slopes = joined(unknown.whole, ((window, own.slopes.get(VALUE, np.zeros(()))) for window, own in told))
            found[name] = np.broadcast_to(slopes if layout.latent is None else slopes * layout.latent, layout.shape)
        return found


def creeping(bound: Bound) -> set[str]:
    """The nodes that gain by moving together."""
    barred = nodes_in(term for each in bound.structure.densities for term in (*each.plain, *each.precision))
    # Large products are left to the rotations, which cost less.
    free = added_up(bound, barred.union(*_products(bound) if bound.cells > _CELLS_FOR_PRODUCTS else ()))
    met = (own for factor in bound.factors if len(own := free.intersection(factor.nodes)) > 1)
    return {name for name in free if bound.unknowns[name].is_coupled}.union(*met)


def added_up(bound: Bound, barred: Collection[str] = (), first: Collection[str] = ()) -> set[str]:
    """Gaussian nodes of which none multiplies another. Of each product, the `first` or else the smallest."""
    unknowns, products, free, left_out = bound.unknowns, _products(bound), set[str](), set(barred)
    for name in sorted(unknowns, key=lambda name: (name not in first, prod(unknowns[name].layout.shape))):
        if unknowns[name].family is Gaussian and name not in left_out:
            free.add(name)
            left_out.update(*(own for own in products if name in own))
    return free


def _products(bound: Bound) -> list[set[str]]:
    return [nodes_in([term]) for each in bound.structure.densities for term in each.residual if len(term.atoms) > 1]


def _step(belief: Belief, slopes: np.ndarray) -> np.ndarray:
    """That which it would take alone."""
    assert isinstance(belief, Gaussian)
    is_cut = belief.unknown.is_cut  # Its bends are then made anew.
    return belief.unknown.layout.solve(belief.bends, slopes.copy() if is_cut else slopes, in_place=is_cut)[0]


def _dot(one: Vectors, other: Vectors) -> float:
    return sum(float(np.vdot(one[name], other[name])) for name in one)


def _plus(one: Vectors, times: float, other: Vectors) -> Vectors:
    return {name: np.asarray(one[name] + times * other[name]) for name in one}
