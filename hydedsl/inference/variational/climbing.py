"""Sweeps of updates until they gain no more, from the best of a few starts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import prod

import numpy as np

from hydedsl.inference.variational.beliefs import Belief
from hydedsl.inference.variational.bound import Bound
from hydedsl.inference.variational.rotation import rotations_of
from hydedsl.inference.variational.starts import Starter

MOST_SWEEPS = 10_000
_MOST_STARTS, _CELLS_FOR_STARTS, _TRIAL_SWEEPS = 8, 1_000_000, 30
# It has settled once the last so many sweeps gained under so much, plus such a share of the bound.
_SETTLED = ((2, 1e-9, 1e-10), (25, 0.005, 2e-6))


@dataclass
class Climb:
    """`trace` has the bound after each sweep that was kept."""

    beliefs: dict[str, Belief]
    trace: list[float] = field(default_factory=list)
    is_stuck: bool = False
    _before: dict[str, np.ndarray] = field(default_factory=dict)
    _run: int = 0  # The sweeps since a leap last failed.

    @property
    def height(self) -> float:
        return self.trace[-1] if self.trace else -np.inf

    @property
    def has_settled(self) -> bool:
        return self.is_stuck or any(
            len(self.trace) > sweeps and self.height - self.trace[-1 - sweeps] < gain + share * abs(self.height)
            for sweeps, gain, share in _SETTLED
        )


class Climber:
    def __init__(self, bound: Bound, tell: Callable[[int, float], None] = lambda sweeps, height: None) -> None:
        self.bound, self._tell = bound, tell
        self._starter, self._rotations = Starter(bound), list(rotations_of(bound))

    def start(self, rng: np.random.Generator, init: Mapping[str, np.ndarray]) -> Climb:
        return Climb(self._starter(rng, self._rotations, init))

    def best(self, rng: np.random.Generator, init: Mapping[str, np.ndarray]) -> Climb:
        """Sources that can be turned have no poor optimum to speak of, so one start does."""
        turned = {name for rotation in self._rotations for name in rotation.sides}
        cells = sum(prod(axis.length for axis in factor.density.axes) for factor in self.bound.factors)
        count = 1 if init or self._starter.scattered <= turned else np.clip(_CELLS_FOR_STARTS // cells, 1, _MOST_STARTS)
        trials = (self.go_on(self.start(rng, init), _TRIAL_SWEEPS) for _ in range(count))
        return self.go_on(max(trials, key=lambda climb: climb.height))

    def go_on(self, climb: Climb, most: int = MOST_SWEEPS) -> Climb:
        while not climb.has_settled and len(climb.trace) < most:
            self.sweep(climb)
            self._tell(len(climb.trace), climb.height)
        return climb

    def sweep(self, climb: Climb) -> None:
        """It sets out from further along the last sweep's way, the further the longer that has paid."""
        beliefs, stride = dict(climb.beliefs), max(0, climb._run - 1) / (climb._run + 2)
        for name, before in climb._before.items() if stride else ():
            beliefs[name] = beliefs[name].moved(np.asarray((1 + stride) * beliefs[name].point - stride * before))
        climb._before = {}
        for name in self._starter.order:
            beliefs[name] = self.bound.updated(name, beliefs)
        for rotation in self._rotations:
            beliefs |= rotation(beliefs)
        if (height := self.bound(beliefs)) >= climb.height:
            climb._before = {name: belief.point for name, belief in climb.beliefs.items()}
            climb.beliefs, climb._run = beliefs, climb._run + 1
            climb.trace.append(height)
        else:
            climb.is_stuck, climb._run = not stride, 0
