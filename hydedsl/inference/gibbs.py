"""Gibbs steps for discrete cells. Cells that share no child are drawn at once, so a sweep is linear in the rows."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod

import numpy as np
from scipy import sparse

from hydedsl.inference.target import Target
from hydedsl.lowering.conditionals import local_terms
from hydedsl.lowering.variables import Free
from hydedsl.native.compiled import Compiled
from hydedsl.native.stability import stabilised

_WINDOW, _BLOCK_WINDOW, _BLOCK_STATES = 6, 4, 64
_MOST_LINKS = 10**7
_MEMORY = 0.98


@dataclass(frozen=True)
class _Colour:
    """Entries of the vector that share no term. `sums` picks each one's terms, unless it has all."""

    entries: np.ndarray
    sums: sparse.csr_array | None


class Gibbs:
    """A label ranges over all its states. A count ranges over a few at even strides, placed at random around it."""

    def __init__(self, target: Target) -> None:
        self._density, self._first = target.density, target.smooth_size
        self._states = np.repeat([_states(free) for free in target.free], list(map(prod, target.shapes)))
        self._entries = self._first + np.flatnonzero(self._states[self._first :] != 1)
        self._terms: Callable[[np.ndarray], np.ndarray] = lambda points: self._density(points)[1]
        self._colours = [_Colour(entry, None) for entry in self._entries[:, None]]
        discrete = [free for free in target.free if free.is_discrete]
        if len(self._entries) > 2 and (local := local_terms(target.lowered, discrete)):
            terms, links = local
            if (np.diff(links.indptr) ** 2.0).sum() <= _MOST_LINKS:
                compiled = Compiled(target.inputs, [[stabilised(term) for term in terms]])
                self._terms = lambda points: compiled(points)[0]
                by_entry = links.T.tocsr().astype(float)
                self._colours = [_Colour(self._first + cells, by_entry[cells]) for cells in _colours(links)]

    def first_strides(self) -> np.ndarray:
        return np.ones(len(self._states))

    def sweep(self, point: np.ndarray, strides: np.ndarray, is_tuning: bool, rng: np.random.Generator) -> None:
        """Changes the point in place. While tuning, each count's stride follows the size of its moves."""
        before = point.copy()
        # Strides of 1 keep every count within reach.
        steps = np.where(rng.random(len(point)) < 0.25, 1, np.ceil(strides * rng.uniform(0.3, 1.5, len(point))))
        lowest = point - steps * rng.integers(_WINDOW, size=len(point))
        is_count = self._states == 0
        lowest, steps = lowest * is_count, np.where(is_count, steps, 1)
        for colour in self._colours:
            entries, states = colour.entries, self._states[colour.entries]
            states = np.where(states, states, _WINDOW)
            places = np.arange(states.max())[:, None]
            points = np.tile(point, (len(places), 1))
            points[:, entries] = tried = lowest[entries] + steps[entries] * np.minimum(places, states - 1)
            heights = self._terms(points) if colour.sums is None else (colour.sums @ self._terms(points).T).T
            point[entries] = tried[_drawn(np.where(places < states, heights, -np.inf), rng), np.arange(len(entries))]
        if is_tuning:
            strides += (1 - _MEMORY) * 5 * (abs(point - before) - strides).clip(max=10 * strides)
            np.maximum(strides, 0.5, out=strides)
        self._move_block(point, rng)

    def _move_block(self, point: np.ndarray, rng: np.random.Generator) -> None:
        """Draws a few cells together. One at a time, those that `a or b` or `a + b` ties could never move."""
        if len(self._entries) < 2:
            return
        entries = rng.choice(self._entries, min(len(self._entries), _BLOCK_STATES.bit_length()), replace=False)
        states = np.where(self._states[entries], self._states[entries], _BLOCK_WINDOW)
        count = np.count_nonzero(np.cumprod(states, dtype=float) <= _BLOCK_STATES)
        if count < 2:
            return
        entries, codes = entries[:count], np.indices(states[:count]).reshape(count, -1).T
        codes = codes + (self._states[entries] == 0) * (point[entries] - rng.integers(_BLOCK_WINDOW, size=count))
        points = np.tile(point, (len(codes), 1))
        points[:, entries] = codes
        point[entries] = codes[_drawn(self._density(points)[1], rng)[0]]


def _drawn(heights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A row for each column, by the columns' log weights."""
    return np.argmax(np.fmax(heights, -np.inf) + rng.gumbel(size=heights.shape), axis=0)


def _states(free: Free) -> int:
    """How many codes a variable's cells can hold, if it is a Bernoulli or a Categorical one; else 0."""
    node = free.variable.owner
    name = getattr(node.op, "name", "")
    return node.inputs[-1].type.shape[-1] if name == "categorical" else 2 * (name == "bernoulli")


def _colours(links: sparse.csr_array) -> list[np.ndarray]:
    """Groups of columns of which no two are in one row."""
    near = (links.T @ links).tocsr()
    colours = np.full(near.shape[0], -1)
    for cell in range(len(colours)):
        used = set(colours[near.indices[near.indptr[cell] : near.indptr[cell + 1]]].tolist())
        colours[cell] = next(colour for colour in range(len(used) + 1) if colour not in used)
    return [np.flatnonzero(colours == colour) for colour in range(colours.max() + 1)]
