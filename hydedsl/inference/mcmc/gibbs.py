"""Gibbs steps for discrete cells. Cells that share no child are drawn at once, so a sweep is linear in the rows."""

from collections.abc import Callable
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hydedsl.evaluate.choosers import drawn_by_logs
from hydedsl.inference.mcmc.target import Target
from hydedsl.lowering.conditionals import local_terms
from hydedsl.lowering.variables import Free
from hydedsl.native.compiled import Compiled
from hydedsl.native.stability import stabilised

_WINDOW, _BLOCK_WINDOW, _BLOCK_STATES = 6, 3, 81
_MOST_LINKS = 10**7
_FEW_CELLS = 100
_LEARNING_RATE = 0.1


class _Colour(NamedTuple):
    """Entries of the vector that share no term. `sums` picks each one's terms, unless it has all.

    `places` counts through each entry's states, and `excluded` is minus infinity past its last.
    """

    entries: np.ndarray
    sums: sparse.csr_array | None
    places: np.ndarray
    excluded: np.ndarray


class Gibbs:
    """A label ranges over all its states. A count ranges over a few at even strides, placed at random around it."""

    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        self._density, self._rng, self._strides, first = target.density, rng, np.ones(target.size), target.smooth_size
        self._states = np.repeat([_states(free) for free in target.free], list(map(prod, target.shapes)))
        self._entries = first + np.flatnonzero(self._states[first:] != 1)
        self._terms: Callable[[np.ndarray], np.ndarray] = lambda points: self._density(points)[1]
        self._colours = [self._colour(entry, None) for entry in self._entries[:, None]]
        discrete = [free for free in target.free if free.is_discrete]
        if len(self._entries) > 2 and (local := local_terms(target.lowered, discrete)):
            terms, links = local
            if (np.diff(links.indptr) ** 2.0).sum() <= _MOST_LINKS:
                compiled = Compiled(target.inputs, [[stabilised(term) for term in terms]])
                self._terms = lambda points: compiled(points)[0]
                by_entry = links.T.tocsr().astype(float)
                self._colours = [self._colour(first + cells, by_entry[cells]) for cells in _colours(links)]

    @property
    def colours(self) -> int:
        """How many steps a sweep has."""
        return len(self._colours)

    def sweep(self, points: np.ndarray, is_tuning: bool) -> None:
        """Changes each chain's point in place. While tuning, each count's stride follows the size of its moves."""
        rng, before, is_count = self._rng, points.copy(), self._states == 0
        strides = np.ceil(self._strides * rng.uniform(0.3, 1.5, points.shape))
        # Strides of 1 keep every count within reach.
        strides = np.where(is_count & (rng.random(points.shape) > 0.25), strides, 1)
        lowest = is_count * (points - strides * rng.integers(_WINDOW, size=points.shape))
        for entries, sums, places, excluded in self._colours:
            tried = np.repeat(points[None], len(places), axis=0)
            tried[..., entries] = lowest[:, entries] + strides[:, entries] * places
            heights = self._terms(tried)
            if sums is not None:
                heights = (sums @ heights.reshape(-1, sums.shape[1]).T).T.reshape(*tried.shape[:2], -1)
            points[:, entries] = lowest[:, entries] + strides[:, entries] * drawn_by_logs(heights + excluded, rng)
        if is_tuning:
            self._strides += _LEARNING_RATE * (abs(points - before).mean(axis=0) - self._strides)
            np.maximum(self._strides, 0.5, out=self._strides)
        self._move_block(points)

    def _colour(self, entries: np.ndarray, sums: sparse.csr_array | None) -> _Colour:
        states = np.where(self._states[entries], self._states[entries], _WINDOW)
        places = np.arange(states.max())[:, None, None]
        return _Colour(entries, sums, np.minimum(places, states - 1), np.where(places < states, 0, -np.inf))

    def _move_block(self, points: np.ndarray) -> None:
        """Draws a few cells together. One at a time, those that `a or b` or `a + b` ties could never move."""
        entries = self._rng.choice(self._entries, min(len(self._entries), _BLOCK_STATES.bit_length()), replace=False)
        states = np.where(self._states[entries], self._states[entries], _BLOCK_WINDOW)
        most = _BLOCK_STATES if len(self._entries) <= _FEW_CELLS else _BLOCK_WINDOW**2
        if (count := np.count_nonzero(np.cumprod(states, dtype=float) <= most)) < 2:
            return
        entries, codes = entries[:count], np.indices(tuple(states[:count])).reshape(count, -1).T[:, None]
        lowest = points[:, entries] - self._rng.integers(_BLOCK_WINDOW, size=(len(points), count))
        tried = np.repeat(points[None], len(codes), axis=0)
        tried[..., entries] = codes + (self._states[entries] == 0) * lowest
        points[:] = tried[drawn_by_logs(self._density(tried)[1][..., 0], self._rng), np.arange(len(points))]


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
