"""A hierarchical node as standard noise about where its prior and its data together put it.

With no data that is the non-centred form, and with much the centred one. The mix is made anew for each value of the
scale, so the funnel is gone at both ends. It is a change of variables whatever the data is taken to say.
"""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import grad
from pytensor.graph.replace import graph_replace

from hydedsl.evaluate.cells import broadcast
from hydedsl.evaluate.densities import log_density
from hydedsl.evaluate.laws import Branch, Distribution
from hydedsl.lowering.variables import Free, Slot
from hydedsl.network.arrays import Array
from hydedsl.network.distributions import FAMILIES
from hydedsl.plan.hierarchy import LOCATION_AND_SCALE, Evidence, transport


class Level:
    """A piece's law as `location + scale * noise`, on the scale of logarithms for a LogNormal."""

    def __init__(self, law: Distribution, event: tuple[int, ...]) -> None:
        self.event, self._is_log = event, law.family.name == "LogNormal"
        given = {name: pt.as_tensor(value) for name, value in law.family.standard_form(law.parameters).items()}
        where, spread = LOCATION_AND_SCALE[law.family.name]
        if event and "chol" not in given:
            given["chol"] = pt.linalg.cholesky(given["cov"] if "cov" in given else pt.linalg.inv(given["tau"]))
        self.location, self.scale = given[where], given[spread]
        family = FAMILIES["Normal"] if self._is_log or event else law.family
        standard = {"mu": 0.0, "sigma": 1.0} if event else {**given, where: 0.0, spread: 1.0}
        self._noise = Distribution(
            family, {name: pt.as_tensor(value).astype("float64") for name, value in standard.items()}
        )

    def own_slope(self, value: Array) -> Array:
        """Of the piece's own log density, by the location's scale."""
        noise = self._noise_of(value)
        blank = noise.type()
        slope = graph_replace(grad(self._density(blank).sum(), blank), {blank: noise})
        return _solved(self.scale, slope, transposed=True) if self.event else slope / self.scale

    def declare(self, slot: Slot, evidence: Evidence) -> tuple[Free, Array]:
        """The free variable, and its log density."""
        free = slot.free(pm.Flat)
        scale, curvature = self.scale, evidence.curvature
        if self.event:
            root = pt.linalg.cholesky(np.eye(self.event[0]) + scale.mT @ curvature @ scale)
            pull = _solved(root, _times(scale.mT, evidence.slope - _times(curvature, self.location)))
            noise = _solved(root, pull + free.variable, transposed=True)
            value, stretch = self.location + _times(scale, noise), _diagonal(root)
        else:
            root, pull = transport(_applied, self.location, scale, evidence.slope, curvature)
            noise, stretch = (pull + free.variable) / root, root
            value = self.location + scale * noise

        def from_value(cells: Array) -> Array:
            return (_times(root.mT, self._noise_of(cells)) if self.event else root * self._noise_of(cells)) - pull

        shape = slot.piece.cells.full_shape
        density = self._density(broadcast(noise, shape)) - pt.log(stretch)
        density = pt.switch((_diagonal(scale) if self.event else scale) > 0, density, -np.inf)
        return replace(
            free, value=broadcast(pt.exp(value) if self._is_log else value, shape), from_value=from_value
        ), density

    def _noise_of(self, value: Array) -> Array:
        offset = (pt.log(value) if self._is_log else value) - self.location
        return _solved(self.scale, offset) if self.event else offset / self.scale

    def _density(self, noise: Array) -> Array:
        return log_density([Branch(self._noise)], noise, ())


def _applied(function: str, *arguments: Array) -> Array:
    return {"+": pt.add, "-": pt.sub, "*": pt.mul, "/": pt.true_div, "sqrt": pt.sqrt}[function](*arguments)


def _times(matrices: Array, vectors: Array) -> Array:
    return (matrices * vectors[..., None, :]).sum(axis=-1)


def _solved(lower: Array, vectors: Array, transposed: bool = False) -> Array:
    return pt.linalg.solve_triangular(lower.mT if transposed else lower, vectors, lower=not transposed, b_ndim=1)


def _diagonal(matrices: Array) -> Array:
    return pt.diagonal(matrices, axis1=-2, axis2=-1)
