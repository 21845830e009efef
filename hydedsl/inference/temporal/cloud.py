"""Particles that hold only the steps which later ones can read, and the evaluator that reads them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hydedsl.evaluate.cells import ramp
from hydedsl.evaluate.expressions import Evaluator, Scope
from hydedsl.evaluate.pieces import Site
from hydedsl.inference.temporal.steps import at_step, time_axis
from hydedsl.network.arrays import Array
from hydedsl.network.expressions import Ref


@dataclass
class Cloud:
    """`groups` of `each` particles lie end to end. A group is weighed alone, as a posterior's draw is.

    In `values` the time is a ring: step `offset + code` lies at that place modulo its length, which `ring` may fix.
    `founders` has, by series, the first particle from which each one descends. `rows` is each group's given draw.
    """

    groups: int
    each: int
    values: dict[str, np.ndarray] = field(default_factory=dict)
    offset: int = 0
    founders: np.ndarray | None = None
    rows: np.ndarray | None = None
    ring: int | None = None
    log_evidence: np.ndarray | float = 0.0  # By group.

    @property
    def size(self) -> int:
        return self.groups * self.each

    def copy(self, offset: int) -> "Cloud":
        return replace(self, values={name: array.copy() for name, array in self.values.items()}, offset=offset)


class CloudEvaluator(Evaluator):
    """It reads what the data settles from there, and the rest from the particles."""

    def __init__(self, known: Evaluator, cloud: Cloud) -> None:
        super().__init__(**vars(known))
        self._cloud, self._label_numbers = cloud, dict[tuple, np.ndarray]()

    def read(self, ref: Ref, scope: Scope) -> Array:
        if ref.data or (array := self._cloud.values.get(ref.node)) is None:
            return super().read(ref, scope)
        ndim, codes = scope.ndim + ref.indices.count(None), self.axis_codes(ref, scope)
        known = self.take(self.values[ref.node], codes, ndim)
        if not (is_blank := np.isnan(known)).any():
            return known
        if (axis := time_axis(self.network, self.network.nodes[ref.node])) is not None:
            is_step = (codes[axis] >= 0) & (codes[axis] < self.values[ref.node].shape[axis])
            codes[axis] = np.where(is_step, self._slot(array, axis, codes[axis]), -1)
        drawn = self.take(array, [ramp(len(array), 0, ndim), *codes], ndim)
        return drawn if is_blank.all() else np.where(is_blank, drawn, known)

    def _numbers(self, labels: Any, dates: bool, expr: Any) -> np.ndarray:
        if (key := (labels, dates)) not in self._label_numbers:
            self._label_numbers[key] = super()._numbers(labels, dates, expr)
        return self._label_numbers[key]

    def _slot(self, array: np.ndarray, axis: int, step: Any) -> Any:
        return (step + self._cloud.offset) % array.shape[1 + axis]

    def write(self, site: Site, values: np.ndarray) -> None:
        array, indices = self._cloud.values[site.piece.node.name], list(site.cells.indices)
        if (axis := time_axis(self.network, site.piece.node)) is not None:
            indices[axis] = self._slot(array, axis, indices[axis])
        array[(slice(None), *replace(site.cells, indices=tuple(indices)).key)] = values

    def held(self, name: str, step: int) -> np.ndarray:
        """A view of the particles' cells at a step, without the time; or of all those of a node that has none."""
        array, axis = self._cloud.values[name], time_axis(self.network, self.network.nodes[name])
        return array if axis is None else array[at_step(1 + axis, self._slot(array, axis, step))]

    def at(self, name: str, step: int) -> np.ndarray:
        """The same with what is known filled in. If that is everything, there is one particle."""
        known = self.values[name][at_step(time_axis(self.network, self.network.nodes[name]), step)]
        is_blank = np.isnan(known)
        if name not in self._cloud.values or not is_blank.any():
            return np.asarray(known)[None]
        return np.where(is_blank, self.held(name, step), known)


def systematic_picks(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As many places in each row as it has weights, in order, so that a particle's copies lie side by side."""
    rows, count = weights.shape
    below = weights.cumsum(axis=1)
    below /= below[:, -1:]
    reached = (below * count + rng.uniform(size=(rows, 1))).astype(np.int64).clip(max=count)
    copies = np.diff(reached, axis=1, prepend=0)
    return np.repeat(np.tile(np.arange(count), rows), copies.ravel()).reshape(rows, count)


def picked(array: np.ndarray, axes: Sequence[str], series: Sequence[str], picks: np.ndarray) -> np.ndarray:
    """An array by particle and `axes`, in which each series has its own `picks`: by its `series` axes and particle."""
    if not series or not set(series) <= set(axes):
        return array.take(picks.reshape(-1, picks.shape[-1])[0], axis=0)
    order = sorted(range(len(series)), key=lambda place: axes.index(series[place]))
    spread = tuple(slice(None) if axis in series else None for axis in axes)
    return np.take_along_axis(array, picks.transpose(len(series), *order)[(slice(None), *spread)], axis=0)


def distinct(ancestors: np.ndarray) -> float:
    """How many independent particles those with these ancestors are worth, in the series that has the fewest."""
    rows = ancestors.reshape(-1, ancestors.shape[-1])
    return float(min(len(row) ** 2 / np.square(np.bincount(row), dtype=float).sum() for row in rows))
