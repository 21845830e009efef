"""PyMC's NUTS for the continuous variables of one chain, given its discrete ones."""

from typing import Any

import numpy as np
import pymc as pm
from pymc.blocking import RaveledVars
from pymc.step_methods.hmc.quadpotential import QuadPotentialDiag

from hydedsl.inference.mcmc.target import Target
from hydedsl.inference.mcmc.units import unusual_scales
from hydedsl.native.program import unpack

_STATS = {"diverging": "diverging", "energy": "energy", "depth": "tree_depth", "step_size": "step_size"}
_PROBE, _LEAST_WEIGHT = 1e-3, 10


class Conditional:
    """It moves `point` in place. With `follows_states`, its scales are measured anew for each discrete state.

    A coefficient may be ten times narrower while its switch is on. The curvature is taken at a fixed place, the mean of
    the warm-up, since scales that depended on the continuous variables themselves would bias the chain.
    """

    # PyMC's NUTS takes this object for its compiled density.
    dtype, _raveled_inputs = "float64", True

    def __init__(
        self, target: Target, point: np.ndarray, accept: float, follows_states: bool, rng: np.random.Generator
    ) -> None:
        self._density, self._size, self._point, self._follows_states = (
            target.density,
            target.smooth_size,
            point,
            follows_states,
        )
        self._extra_vars_shared: dict = {}
        self._mean, self._variance, self._seen = (
            point[: self._size].copy(),
            unusual_scales(target, point)[: self._size] ** 2,
            0,
        )
        parts = zip(target.variables, unpack(point, target.shapes), strict=True)
        self._nuts = pm.NUTS(
            [variable for variable in target.variables if variable.dtype.startswith("float")],
            model=target.model,
            initial_point={variable.name: part.astype(variable.dtype) for variable, part in parts},
            logp_dlogp_func=self,
            potential=QuadPotentialDiag(self._variance, "float64"),
            target_accept=accept,
        )
        self._nuts.setup_chain(rng, 0, 0)

    def step(self, is_tuning: bool) -> dict[str, Any]:
        potential, self._nuts.tune = self._nuts.potential, is_tuning
        potential.v = 1 / (1 / self._variance + self._curvature()) if self._follows_states else self._variance
        potential.s = np.sqrt(potential.v)
        potential.inv_s = 1 / potential.s
        position, [stats] = self._nuts.astep(RaveledVars(self._point[: self._size].copy(), ()))
        self._point[: self._size] = position.data
        if is_tuning:
            # The weights forget the start.
            self._seen += 1
            weight, shift = 1 / (_LEAST_WEIGHT + self._seen / 4), position.data - self._mean
            self._mean += weight * shift
            self._variance = (1 - weight) * (self._variance + weight * shift**2)
        return {ours: stats[theirs] for theirs, ours in _STATS.items()}

    def _curvature(self) -> np.ndarray:
        steps, each = _PROBE * np.sqrt(self._variance), np.arange(self._size)
        points = np.tile(np.concatenate([self._mean, self._point[self._size :]]), (self._size + 1, 1))
        points[each, each] += steps
        slopes = self._density(points)[0]
        curvature = (slopes[-1] - slopes[each, each]) / steps
        return np.where((curvature > 0) & (curvature < np.inf), curvature, 0)

    def _pytensor_function(self, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gradient, value = self._density(np.concatenate([position, self._point[self._size :]]))
        return np.fmax(value[0], -np.inf), gradient
