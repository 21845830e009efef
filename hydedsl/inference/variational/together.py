"""Moves the means of several Gaussian nodes at once. In turn, an intercept and a slope only creep along their ridge."""

from collections.abc import Callable, Collection
from math import prod

import numpy as np

from hydedsl.inference.variational.beliefs import Belief
from hydedsl.inference.variational.bound import Bound
from hydedsl.inference.variational.gaussian import Gaussian, GaussianBelief
from hydedsl.inference.variational.monomials import Beliefs
from hydedsl.inference.variational.products import nodes_in
from hydedsl.inference.variational.statistics import VALUE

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
        """It works in place: the slopes, the way and the points are each as large as the nodes."""

        def at_points() -> dict[str, Belief]:
            return {**beliefs, **{name: beliefs[name].moved(point) for name, point in points.items()}}

        points = {name: np.array(beliefs[name].point) for name in self.names}
        steppers = {name: self._stepper(name, beliefs) for name in self.names}
        slopes, way, last, probe = self._slopes(beliefs), dict[str, np.ndarray](), np.inf, _PROBE
        for _ in range(min(self._most, 4 * sum(point.size for point in points.values()))):
            steps = {name: np.asarray(steppers[name](own)) for name, own in slopes.items()}
            if not (steepness := _dot(slopes, steps)) > _LEVEL:
                break
            probe = max(probe, _PROBE * steepness**0.5)
            way, last, reach = self._add(steps, steepness / last, way), steepness, probe / steepness**0.5
            self._add(points, reach, way)
            rise = self._add(self._slopes(at_points()), -1, slopes)
            # With `Flat` priors there may be a way along which the bound does not bend.
            if not (bend := -_dot(way, rise) / reach) > 1e-14 * steepness:
                self._add(points, -reach, way)
                break
            self._add(slopes, steepness / bend / reach, rise)
            del rise
            self._add(points, steepness / bend - reach, way)
        return at_points()

    def _stepper(self, name: str, beliefs: Beliefs) -> Callable[[np.ndarray], np.ndarray]:
        belief = beliefs[name]
        assert isinstance(belief, GaussianBelief)
        return belief.stepper(self._bound.told(name, beliefs))

    def _slopes(self, beliefs: Beliefs) -> Vectors:
        found = {name: np.zeros(beliefs[name].point.shape) for name in self.names}
        for name, slopes in found.items():
            for window, messages in self._bound.told(name, beliefs):
                window.cut(slopes)[...] = messages.slopes.get(VALUE, 0)
            if (latent := beliefs[name].unknown.layout.latent) is not None:
                slopes *= latent
        return found

    def _add(self, totals: Vectors, times: float, others: Vectors) -> Vectors:
        for name, other in others.items():
            for window in self._bound.unknowns[name].windows:
                window.cut(totals[name])[...] += times * window.cut(other)
        return totals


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


def _dot(one: Vectors, other: Vectors) -> float:
    return sum(float(np.vdot(one[name], other[name])) for name in one)
