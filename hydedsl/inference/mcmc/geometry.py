"""Measures how much the data says about each hierarchical cell, from a pilot run of the centred model."""

from dataclasses import astuple, dataclass
from functools import partial
from math import prod

import numpy as np
import pytensor.tensor as pt

from hydedsl.evaluate.cells import broadcast
from hydedsl.evaluate.pieces import Piece
from hydedsl.inference.mcmc.evidence import POINTS, is_dominant, measured
from hydedsl.inference.mcmc.target import Target
from hydedsl.lowering.guess import variable_values
from hydedsl.native.compiled import Compiled
from hydedsl.network.network import reachable
from hydedsl.plan.hierarchy import Evidence

_NUMBERS_AT_ONCE = 2**22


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
            POINTS, max(4, _NUMBERS_AT_ONCE // sum((p.span.stop - p.span.start) * p.width for p in self._probed))
        )
        points, order = rng.permutation(points)[:count], self._target.lowered.passes.hierarchical
        curvatures: dict[_Probed, np.ndarray] = {}
        found = {}
        with np.errstate(all="ignore"):
            for probed in sorted(self._probed, key=lambda each: -order.index(each.piece)):
                below = reachable(self._target.lowered.passes.plan.network.graph, [probed.piece.node.name])
                lower = {each: curvature for each, curvature in curvatures.items() if each.piece.node.name in below}
                here = probed.grouped(points[:, probed.span])
                slopes_at = partial(self._childrens_slopes, probed, points, lower)
                slope, curvature = astuple(measured(slopes_at, here, probed.grouped(spread[None, probed.span]), rng))
                curvatures[probed], cells = curvature, probed.piece.cells
                if not is_dominant(self._scale(probed, points), curvature):
                    groups = cells.shape if len(curvature) > 1 else (1,) * len(cells.shape)
                    found[probed.piece] = Evidence(
                        slope.reshape(cells.full_shape), curvature.reshape(groups + cells.event * 2)
                    )
        return found

    def _childrens_slopes(
        self, probed: _Probed, points: np.ndarray, lower: dict[_Probed, np.ndarray], values: np.ndarray
    ) -> np.ndarray:
        """With the piece at these values. The levels below first give way, as they will once standardised."""
        points = points.copy()
        points[:, probed.span] = values.reshape(len(points), -1)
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


def carried_over(old: Target, new: Target, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The points of `new` at which the nodes are as at these of `old`. Noise that only `new` has is drawn."""
    known, nodes = new.lowered.passes.plan.known, {free.piece.node.name: free.piece for free in new.free}
    values = old.reader([name for name in nodes if name in old.lowered.values], whole=True)(points, rng)
    values |= {n: rng.normal(size=(len(points), *piece.mask.shape)) for n, piece in nodes.items() if n not in values}
    cases = (known.given({name: rows[place] for name, rows in values.items()}) for place in range(len(points)))
    return np.array([new.flatten(variable_values(new.lowered, case)) for case in cases])


def _shapes(piece: Piece) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Of a piece's values, and of their scales."""
    return piece.cells.full_shape, (*piece.cells.full_shape, *piece.cells.event)
