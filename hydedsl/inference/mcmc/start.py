"""Finds points of positive density at which chains can start."""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain

import numpy as np
import pytensor.tensor as pt

from hydedsl.errors import InferenceError
from hydedsl.evaluate.choosers import ForStart
from hydedsl.inference.mcmc.postmortem import why_impossible
from hydedsl.inference.mcmc.target import Target
from hydedsl.lowering.guess import guess, variable_values
from hydedsl.native.compiled import Compiled
from hydedsl.native.stability import stabilised

_LADDER = np.array([sign * 2.0**power for power in range(-2, 50) for sign in (1, -1)])
_SEARCH_ROUNDS = 12
_PRIOR_DRAWS = 20
_SCATTERINGS = 5
_SHRINKINGS = 32
_MOST_SINGLE_MOVES = 5000


class NoStart(InferenceError):
    """The data seems to be impossible."""


def require_possible(target: Target) -> Target:
    """For a target with no variables."""
    if target.height(np.zeros(0)) == -np.inf:
        words, place = why_impossible(target, np.zeros(0))
        raise NoStart(f"no states of the latent nodes can give this data: {words}", place)
    return target


class Start:
    """`centre` is a point of positive density. Called, it gives another nearby, or with other discrete cells."""

    def __init__(self, target: Target, init: Mapping[str, np.ndarray], rng: np.random.Generator) -> None:
        self._plan, self._target, self._init, self._rng = target.lowered.passes.plan, target, init, rng
        first = self._point(ForStart(rng), init)
        if init and not self._is_possible(first):
            raise self._failure(first, "`init` is impossible", "leave it out, or give values that the data allows")
        self.centre = first if self._is_possible(first) else self._search(first)
        shaped = self._plan.computed_from(self._plan.discrete)
        self._is_scattered = any(free.piece.node.name in shaped or free.piece.parents & shaped for free in target.free)
        self._scales = np.zeros(target.size)
        for free, span in zip(target.free, target.spans, strict=True):
            if not free.is_discrete:
                # NUTS cannot start where a slope is exactly 0, so even given values move a little.
                self._scales[span] = self._safe_step(span) * (1e-6 if free.piece.node.name in init else 1)

    def __call__(self, rng: np.random.Generator) -> np.ndarray:
        # Chains that began with the same discrete cells could all be caught there, and would seem to agree.
        tries = _SCATTERINGS if self._is_scattered else 0
        scattered = (self._point(ForStart(rng, scattered=True), self._init) for _ in range(tries))
        centre = next(filter(self._is_possible, scattered), self.centre)
        jitter = rng.uniform(-1, 1, self._target.size) * self._scales
        nearer = (centre + jitter / 2**halvings for halvings in range(_SHRINKINGS))
        return next(filter(self._is_possible, nearer), centre)

    def given(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        return self._point(ForStart(self._rng), values)

    def _point(self, choose: ForStart, init: Mapping[str, np.ndarray] | None = None) -> np.ndarray:
        point = self._target.flatten(variable_values(self._target.lowered, guess(self._plan, choose, init)))
        for free, span in zip(self._target.free, self._target.spans, strict=True):
            if free.piece.node.name not in (init or ()):
                point[span] = np.where(abs(point[span]) < (2.0**62 if free.is_discrete else np.inf), point[span], 0)
        return point

    def _is_possible(self, point: np.ndarray) -> bool:
        return self._target.height(point) > -np.inf

    def _safe_step(self, span: slice) -> float:
        """How far a variable can move either way before the density collapses: that depends on its units."""
        height = self._target.height(self.centre)
        floor = height - abs(height) - 10 * (span.stop - span.start)
        direction = np.zeros(self._target.size)
        direction[span] = self._rng.uniform(-1, 1, span.stop - span.start)
        steps = (4.0**-power for power in range(_SHRINKINGS))
        safe = (
            s for s in steps if min(self._target.height(self.centre + sign * s * direction) for sign in (1, -1)) > floor
        )
        return next(safe, 4.0**-_SHRINKINGS)

    def _search(self, first: np.ndarray) -> np.ndarray:
        """Moves one variable at a time so that fewer and fewer cells are impossible."""
        target = self._target
        count = pt.add(0, *((~(abs(term) < np.inf)).sum() for term in target.model.logp(sum=False)))
        counter = Compiled(target.inputs, [[stabilised(count)]])

        def failures(point: np.ndarray) -> float:
            return counter(point)[0][0] or (0 if self._is_possible(point) else 0.5)

        drawn = (self._point(ForStart(self._rng, at_random=True)) for _ in range(_PRIOR_DRAWS))
        best = first
        for point in chain([first, np.zeros(target.size)], drawn):
            point = self._descend(point, failures, rounds=_SEARCH_ROUNDS if point is first else 2)
            if not failures(point):
                return point
            best = min(best, point, key=failures)
        hint = "check that the priors and the data can agree, or pass starting values as `init=`"
        raise NoStart(self._failure(best, "no starting point was found", hint).diagnostics)

    def _descend(self, point: np.ndarray, failures: Callable[[np.ndarray], float], rounds: int) -> np.ndarray:
        least = failures(point)
        for _ in range(rounds):
            for span, moves in self._moves():
                for values in moves(point[span]):
                    if not least:
                        return point
                    tried = point.copy()
                    tried[span] = values
                    # A label may change for nothing, which can clear the way for its neighbours.
                    is_free = span.start >= self._target.smooth_size and abs(tried - point).sum() == 1
                    if (count := failures(tried)) < least or (count == least and is_free and self._rng.random() < 0.5):
                        point, least = tried, count
        return point

    def _moves(self) -> Iterator[tuple[slice, Callable[[np.ndarray], Iterator[np.ndarray]]]]:
        target, whole = self._target, _LADDER[(abs(_LADDER) >= 1) & (abs(_LADDER) < 2**32)]
        for free, span in zip(target.free, target.spans, strict=True):
            if free.is_discrete:
                yield span, lambda now: chain((np.full_like(now, n) for n in range(8)), (now + step for step in whole))
            else:
                yield span, lambda now: chain((now + step for step in _LADDER), (now * 10.0**-n for n in range(1, 13)))
        for entry in self._rng.permutation(target.size)[:_MOST_SINGLE_MOVES]:
            steps = np.array([1, -1, 2, -2, 3, -3, 4, -4, 16, -16])
            yield slice(entry, entry + 1), lambda now, steps=steps: iter(now + steps[:, None])  # type: ignore[misc]

    def _failure(self, point: np.ndarray, what: str, hint: str) -> InferenceError:
        words, place = why_impossible(self._target, point)
        return InferenceError(f"{what}: {words}", place, hint)
