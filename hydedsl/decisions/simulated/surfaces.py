"""Rules in several clues at once: each choice's utility as a plane, or as a small neural network."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hydedsl.decisions.simulated.thresholds import by_normal_scores

_UNITS, _STEPS, _BATCH, _RATE = 40, 1200, 256, 0.02
_QUANTILES = 33
_MOST_LEVELS = 100
_MOST_SPREADS = 8


@dataclass(frozen=True)
class _Input:
    """A clue as numbers near 0: whether it has each of some `levels`; or its size, and its rank if that differs."""

    levels: np.ndarray
    centre: float = 0.0
    spread: float = 0.0
    quantiles: np.ndarray | None = None

    @classmethod
    def of(cls, column: np.ndarray, is_label: bool) -> "_Input":
        if is_label:
            levels, counts = np.unique(column, return_counts=True)
            return cls(levels[np.argsort(-counts)[:_MOST_LEVELS]][1:])
        quantiles = by_normal_scores(np.sort(column), _QUANTILES, len(column) / 1000)
        inner = column.clip(quantiles[0], quantiles[-1])
        spread = inner.std() or column.std() or 1.0
        is_skewed = abs(quantiles[0] + quantiles[-1] - 2 * quantiles[_QUANTILES // 2]) > 2 * spread
        return cls(np.zeros(0), inner.mean(), spread, quantiles if is_skewed else None)

    def rows(self, column: np.ndarray) -> Iterator[np.ndarray]:
        yield from (column == level for level in self.levels)
        if self.spread:
            yield ((column - self.centre) / self.spread).clip(-_MOST_SPREADS, _MOST_SPREADS)
        if self.quantiles is not None:
            yield np.interp(column, self.quantiles, np.linspace(-3, 3, _QUANTILES))


@dataclass(frozen=True)
class Surface:
    """The `outer` weights act on the inputs, and on the hidden units that the `inner` ones make of them."""

    inputs: Sequence[_Input]
    inner: np.ndarray
    outer: np.ndarray

    def __call__(self, clues: Sequence[np.ndarray]) -> np.ndarray:
        columns = np.broadcast_arrays(*clues)
        features = _features(self.inner, _encoded(self.inputs, [column.ravel() for column in columns]))
        return (features.T @ self.outer).argmax(axis=1).reshape(columns[0].shape)


def surfaces(
    columns: Sequence[np.ndarray], are_labels: Sequence[bool], gains: np.ndarray, rng: np.random.Generator
) -> Iterator[Surface]:
    """The simplest first. Each is fitted to all draws alike, and then mostly to those in which the choice is close."""
    inputs = list(map(_Input.of, columns, are_labels))
    encoded, gains = _encoded(inputs, columns), (gains / (gains.std() or 1)).astype(np.float32)
    for inner in (np.zeros((0, len(encoded)), np.float32), _trained(encoded, gains, rng)):
        features = _features(inner, encoded)
        yield Surface(inputs, inner, outer := _least_squares(features, gains))
        second, first = np.partition(features.T @ outer, -2, axis=1)[:, -2:].T
        closeness = 1 / (1 + ((first - second) / (np.quantile(first - second, 0.25) or 1)) ** 2)
        yield Surface(inputs, inner, _least_squares(features * closeness, gains * closeness))


def _encoded(inputs: Sequence[_Input], columns: Sequence[np.ndarray]) -> np.ndarray:
    rows = [row for each, column in zip(inputs, columns, strict=True) for row in each.rows(column)]
    return np.array([np.ones(len(columns[0])), *rows], np.float32)


def _features(inner: np.ndarray, encoded: np.ndarray) -> np.ndarray:
    return np.concatenate([encoded, np.tanh(inner @ encoded)])


def _least_squares(features: np.ndarray, gains: np.ndarray) -> np.ndarray:
    gram = (features @ features.T).astype(float)
    ridge = 1e-5 * np.trace(gram) / len(gram) * np.eye(len(gram))  # Above the rounding of single precision.
    return np.linalg.solve(gram + ridge, features @ gains.T).astype(np.float32)


def _trained(encoded: np.ndarray, gains: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The inner weights, by Adam on the squared error."""
    inputs, targets = np.ascontiguousarray(encoded.T), np.ascontiguousarray(gains.T)
    width, choices = len(encoded), len(gains)
    weights = np.zeros((_UNITS, width + choices), np.float32)
    inner, outer = weights[:, :width], weights[:, width:]
    inner[:] = rng.normal(size=inner.shape) / np.sqrt(width)
    inner[:, 0] = rng.normal(size=_UNITS)
    slope, pace, energy = np.zeros((3, *weights.shape), np.float32)
    for step, rows in enumerate(rng.integers(len(inputs), size=(_STEPS, _BATCH)), 1):
        batch = inputs.take(rows, axis=0)
        hidden = np.tanh(batch @ inner.T)
        errors = hidden @ outer - targets.take(rows, axis=0)
        slope[:, :width] = ((errors @ outer.T) * (1 - hidden * hidden)).T @ batch
        slope[:, width:] = hidden.T @ errors
        pace += 0.1 * (slope - pace)
        energy += 0.01 * (slope * slope - energy)
        weights -= _RATE * (1 - step / _STEPS) * pace / (np.sqrt(energy / (1 - 0.99**step)) + 1e-6)
    return inner.copy()
