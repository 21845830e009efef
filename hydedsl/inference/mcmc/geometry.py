"""Measures how much the data says about each hierarchical cell, from a pilot run of the centred model."""

from dataclasses import dataclass
from math import prod

import numpy as np
import pytensor.tensor as pt

from hydedsl.evaluate.cells import broadcast
from hydedsl.evaluate.pieces import Piece
from hydedsl.inference.mcmc.target import Target
from hydedsl.lowering.centring import Evidence
from hydedsl.native.compiled import Compiled
from hydedsl.native.interpret import interpret
from hydedsl.network.network import reachable

_POINTS, _NUMBERS_AT_ONCE = 24, 2**22
_SHORT, _LONGEST_BLOCK, _ALIKE = 3, 8, 5
# A piece stays centred if the data's precision is this many times the prior's in every cell.
_DOMINANT = 25


@dataclass(frozen=True, eq=False)
class _Probed:
    """A piece's entries in the sampler's vector, as groups of `width`: a vector's length, or 1."""

    piece: Piece
    span: slice
    width: int

    def grouped(self, rows: np.ndarray) -> np.ndarray:
        return rows.reshape(len(rows), -1, self.width)


class Geometry:
    def __init__(self, target: Target) -> None:
        self._target, levels = target, target.lowered.levels
        self._probed, outputs = [], []
        for free, span in zip(target.free, target.spans, strict=True):
            if level := levels.get(free.piece):
                self._probed.append(_Probed(free.piece, span, prod(level.event)))
                outputs += [level.own_slope(free.value), level.scale]
        shapes = [shape for each in self._probed for shape in _shapes(each.piece)]
        outputs = [broadcast(pt.as_tensor(output), shape) for output, shape in zip(outputs, shapes, strict=True)]
        self._priors = Compiled(target.inputs, [[output] for output in target.model.replace_rvs_by_values(outputs)])

    def evidence(self, points: np.ndarray, rng: np.random.Generator) -> dict[Piece, Evidence]:
        """For the pieces that should not stay centred."""
        spread = points.std(axis=0)
        count = min(
            _POINTS, max(4, _NUMBERS_AT_ONCE // sum((p.span.stop - p.span.start) * p.width for p in self._probed))
        )
        points, order = rng.permutation(points)[:count], self._target.lowered.passes.hierarchical
        curvatures: dict[_Probed, np.ndarray] = {}
        found = {}
        with np.errstate(all="ignore"):
            for probed in sorted(self._probed, key=lambda each: -order.index(each.piece)):
                below = reachable(self._target.lowered.passes.plan.network.graph, [probed.piece.node.name])
                lower = {each: curvature for each, curvature in curvatures.items() if each.piece.node.name in below}
                slope, curvatures[probed] = self._measure(probed, points, spread, lower, rng)
                if not self._is_dominant(probed, points, curvatures[probed]):
                    shape, matrices = _shapes(probed.piece)
                    if len(curvatures[probed]) == 1:
                        matrices = (*[1] * len(probed.piece.cells.shape), *probed.piece.cells.event * 2)
                    found[probed.piece] = Evidence(slope.reshape(shape), curvatures[probed].reshape(matrices))
        return found

    def _measure(
        self,
        probed: _Probed,
        points: np.ndarray,
        spread: np.ndarray,
        lower: dict[_Probed, np.ndarray],
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """By differences of the children's slopes. All groups move at once, and random signs part their effects."""
        here, width = probed.grouped(points[:, probed.span]), probed.width
        slopes = self._childrens_slopes(probed, points, lower)
        steps = rng.choice([-0.5, 0.5], here.shape) * probed.grouped(spread[None, probed.span] + 1e-9)

        def response(entries: np.ndarray) -> np.ndarray:
            moved = points.copy()
            moved[:, probed.span] += (steps * entries).reshape(len(points), -1)
            return slopes - self._childrens_slopes(probed, moved, lower)

        if width <= _LONGEST_BLOCK:
            ratios = np.stack([response(entry) / steps[..., [at]] for at, entry in enumerate(np.eye(width))], axis=-1)
            curvature, own = _mean(ratios), np.diagonal(ratios, axis1=-2, axis2=-1)
        else:
            own = response(np.ones(width)) / steps
            curvature = _mean(own)[..., None] * np.eye(width)
        # Where groups share their children, the others' effects can hide a group's own.
        lacking = (np.sqrt(_mean(own**2)) / 4 - np.diagonal(curvature, axis1=-2, axis2=-1)).clip(0)
        sizes, axes = np.linalg.eigh((curvature + curvature.mT) / 2 + lacking[..., None] * np.eye(width))
        curvature = (axes * sizes.clip(0)[..., None, :]) @ axes.mT
        totals = np.trace(curvature, axis1=-2, axis2=-1)
        if width > _SHORT and totals.max() < _ALIKE * totals.min():
            curvature = curvature.mean(axis=0, keepdims=True)  # One matrix to factor, instead of one for each group.
        return _mean(slopes + np.matvec(curvature, here)), curvature

    def _childrens_slopes(self, probed: _Probed, points: np.ndarray, lower: dict[_Probed, np.ndarray]) -> np.ndarray:
        """The levels below first give way, as they will once they are standardised too."""
        points = points.copy()
        for each, curvature in lower.items():
            scale = self._scale(each, points)
            pull = np.matvec(scale.mT, each.grouped(self._target.density(points)[0][:, each.span]))
            noise = np.linalg.solve(np.eye(each.width) + scale.mT @ curvature @ scale, pull[..., None])[..., 0]
            points[:, each.span] += np.matvec(scale, noise).reshape(len(points), -1)
        own = self._priors(points)[2 * self._probed.index(probed)]
        return probed.grouped(self._target.density(points)[0][:, probed.span] - own)

    def _scale(self, probed: _Probed, points: np.ndarray) -> np.ndarray:
        rows = self._priors(points)[2 * self._probed.index(probed) + 1]
        return np.nan_to_num(rows.reshape(len(points), -1, probed.width, probed.width))

    def _is_dominant(self, probed: _Probed, points: np.ndarray, curvature: np.ndarray) -> bool:
        scale = self._scale(probed, points)
        return bool(np.linalg.eigvalsh(scale.mT @ curvature @ scale).min() >= _DOMINANT)


def carried_over(old: Target, new: Target, point: np.ndarray) -> np.ndarray:
    """The point of `new` at which the nodes are as they are at this one of `old`."""
    values: dict = {}
    for before, after, value in zip(old.lowered.free, new.lowered.free, old.variables_at(point), strict=True):
        is_same = before.variable.name == after.variable.name
        values[after.variable] = value if is_same else interpret([after.from_value(pt.as_tensor(value))], values)[0]
    return new.flatten(values)


def _shapes(piece: Piece) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Of a piece's values, and of their scales."""
    return piece.cells.full_shape, (*piece.cells.full_shape, *piece.cells.event)


def _mean(by_point: np.ndarray) -> np.ndarray:
    finite = np.isfinite(by_point)
    return np.where(finite, by_point, 0).sum(axis=0) / finite.sum(axis=0).clip(1)
