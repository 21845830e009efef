"""Moves the means of several Gaussian nodes at once. In turn, an intercept and a slope only creep along their ridge."""

from math import prod

import numpy as np

from hydedsl.inference.variational.beliefs import Belief
from hydedsl.inference.variational.bound import Bound
from hydedsl.inference.variational.gaussian import Gaussian
from hydedsl.inference.variational.monomials import Beliefs
from hydedsl.inference.variational.products import nodes_in
from hydedsl.inference.variational.statistics import VALUE

_FEWEST_STEPS, _MOST_STEPS, _CELLS_FOR_STEPS = 10, 60, 2_000_000
_CELLS_FOR_PRODUCTS = 100_000
_LEVEL = 1e-20  # Twice what updates in turn would gain. Along a ridge, far more may be left.
_PROBE = 1e3  # In sds. Any length gives the same bend, and a long one keeps its digits.

type Vectors = dict[str, np.ndarray]


class Together:
    """The bound is a quadratic in the means of its `names`, so conjugate gradients find their joint peak."""

    def __init__(self, bound: Bound) -> None:
        self._bound, unknowns, densities = bound, bound.unknowns, [factor.density for factor in bound.factors]
        self._most = int(np.clip(_CELLS_FOR_STEPS // bound.cells, _FEWEST_STEPS, _MOST_STEPS))
        products = [nodes_in([term]) for each in densities for term in each.residual if len(term.atoms) > 1]
        barred = nodes_in(term for each in densities for term in (*each.plain, *each.precision))
        # Large products are left to the rotations, which cost less.
        barred = barred.union(*products if bound.cells > _CELLS_FOR_PRODUCTS else ())
        free = set[str]()
        for name in sorted(unknowns, key=lambda name: prod(unknowns[name].layout.shape)):
            if unknowns[name].family is Gaussian and name not in barred:
                free.add(name)
                barred = barred.union(*(own for own in products if name in own))
        met = (own for factor in bound.factors if len(own := free.intersection(factor.nodes)) > 1)
        self.names = sorted({name for name in free if unknowns[name].is_coupled}.union(*met))

    def __call__(self, beliefs: Beliefs) -> dict[str, Belief]:
        origin = {name: beliefs[name].point for name in self.names}

        def at(points: Vectors) -> dict[str, Belief]:
            return {**beliefs, **{name: beliefs[name].moved(point) for name, point in points.items()}}

        points, way, last = origin, origin, np.inf
        slopes = first = self._slopes(beliefs)
        for _ in range(min(self._most, 4 * sum(point.size for point in origin.values()))):
            steps = {name: _step(beliefs[name], own) for name, own in slopes.items()}
            if not (steepness := _dot(slopes, steps)) > _LEVEL:
                break
            way, last, reach = _plus(steps, steepness / last, way), steepness, _PROBE / steepness**0.5
            fall = _plus(first, -1, self._slopes(at(_plus(origin, reach, way))))
            # With `Flat` priors there may be a way along which the bound does not bend.
            if not (bend := _dot(way, fall) / reach) > 1e-14 * steepness:
                break
            points, slopes = _plus(points, steepness / bend, way), _plus(slopes, -steepness / bend / reach, fall)
        return at(points)

    def _slopes(self, beliefs: Beliefs) -> Vectors:
        found = {}
        for name in self.names:
            layout = self._bound.unknowns[name].layout
            slopes = self._bound.messages(name, beliefs, self._bound.around[name]).slopes.get(VALUE, 0)
            found[name] = np.broadcast_to(slopes if layout.latent is None else slopes * layout.latent, layout.shape)
        return found


def _step(belief: Belief, slopes: np.ndarray) -> np.ndarray:
    """That which it would take alone."""
    assert isinstance(belief, Gaussian)
    return belief.unknown.layout.solve(belief.bends, slopes)[0]


def _dot(one: Vectors, other: Vectors) -> float:
    return sum(float(np.vdot(one[name], other[name])) for name in one)


def _plus(one: Vectors, times: float, other: Vectors) -> Vectors:
    return {name: np.asarray(one[name] + times * other[name]) for name in one}
