"""Sweeps of updates until they gain no more, from the best of a few starts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import prod

import numpy as np

from hydedsl.inference.variational.beliefs import Belief
from hydedsl.inference.variational.bound import Bound
from hydedsl.inference.variational.rotation import rotations_of
from hydedsl.inference.variational.starts import Starter, regrouped
from hydedsl.inference.variational.together import Together

MOST_SWEEPS = 10_000
_MOST_STARTS, _CELLS_FOR_STARTS, _TRIAL_SWEEPS = 8, 1_000_000, 30
_WORTH_REGROUPING, _WORTH_A_SWEEP = 1.0, 0.01
_SEARCH_EVERY, _SEARCH_LENGTHS = 10, 2.0 ** np.arange(-1, 8)
# It has settled once the last so many sweeps gained under so much, plus so much for each latent cell.
_SETTLED = ((2, 1e-8, 1e-8), (25, 0.005, 2.5e-4))

type Points = dict[str, np.ndarray]


@dataclass
class Climb:
    """`trace` has the bound after each sweep that was kept. `before` is where the last one set out from."""

    beliefs: dict[str, Belief]
    trace: list[float] = field(default_factory=list)
    is_stuck: bool = False
    before: Points = field(default_factory=dict)
    run: int = 0  # The sweeps since a leap last failed.

    @property
    def height(self) -> float:
        return self.trace[-1] if self.trace else -np.inf

    @property
    def has_settled(self) -> bool:
        cells = sum(prod(belief.unknown.layout.shape) for belief in self.beliefs.values())
        return self.is_stuck or any(
            len(self.trace) > sweeps and self.height - self.trace[-1 - sweeps] < gain + each * cells
            for sweeps, gain, each in _SETTLED
        )


class Climber:
    def __init__(self, bound: Bound, tell: Callable[[int, float], None] = lambda sweeps, height: None) -> None:
        self.bound, self._tell = bound, tell
        self._starter, self._rotations = Starter(bound), list(rotations_of(bound))
        self._together = Together(bound)

    def start(self, rng: np.random.Generator, init: Mapping[str, np.ndarray], is_rough: bool = False) -> Climb:
        return Climb(self._starter(rng, self._rotations, init, is_rough))

    def best(self, rng: np.random.Generator, init: Mapping[str, np.ndarray]) -> Climb:
        """Sources that can be turned have no poor optimum to speak of, so one start does."""
        turned = {name for rotation in self._rotations for name in rotation.sides}
        count = np.clip(_CELLS_FOR_STARTS // self.bound.cells, 1, _MOST_STARTS)
        is_placed = self._starter.is_placed_by(init)
        count = 1 if is_placed or self._starter.scattered <= turned else count
        trials = (self.go_on(self.start(rng, init, not is_placed), _TRIAL_SWEEPS) for _ in range(count))
        climb = self.go_on(max(trials, key=lambda climb: climb.height))
        while not is_placed and (better := self._regrouped(climb, rng)):
            climb = self.go_on(better)
        return climb

    def _regrouped(self, climb: Climb, rng: np.random.Generator) -> Climb | None:
        """A higher one, in which a component that was idle or a twin shares the cells of another."""
        for guesses in regrouped(climb.beliefs, rng):
            trial = self.go_on(self.start(rng, guesses, is_rough=True), _TRIAL_SWEEPS)
            if trial.height > climb.height + _WORTH_REGROUPING:
                return trial
        return None

    def go_on(self, climb: Climb, most: int = MOST_SWEEPS) -> Climb:
        sweeps, origin = 0, dict[str, np.ndarray]()
        while not climb.has_settled and len(climb.trace) < most:
            self.sweep(climb)
            self._tell(len(climb.trace), climb.height)
            is_due = (sweeps := sweeps + 1) % _SEARCH_EVERY == 0
            if self._together.names and climb.trace and (is_due or climb.has_settled):
                self._move_together(climb)
            if is_due:
                self._search(climb, origin)
                origin = _points(climb.beliefs) if climb.run < _SEARCH_EVERY else {}
        return climb

    def sweep(self, climb: Climb) -> None:
        """It sets out from further along the last sweep's way, the further the longer that has paid."""
        stride = max(0, climb.run - 1) / (climb.run + 2)
        beliefs, climb.before = _beyond(climb.beliefs, climb.before if stride else {}, stride), {}
        for belief in climb.beliefs.values() if stride else ():
            belief.forget()
        for name in self._starter.order:
            beliefs[name] = self.bound.updated(name, beliefs)
        for rotation in self._rotations:
            beliefs |= rotation(beliefs)
        if (height := self.bound(beliefs)) >= climb.height:
            climb.before, climb.beliefs, climb.run = _points(climb.beliefs), beliefs, climb.run + 1
            climb.trace.append(height)
        else:
            climb.is_stuck, climb.run = not stride, 0

    def _move_together(self, climb: Climb) -> None:
        if (gain := (height := self.bound(tried := self._together(climb.beliefs))) - climb.height) > 0:
            climb.beliefs, climb.trace[-1] = tried, height
            if gain > _WORTH_A_SWEEP:
                climb.is_stuck, climb.before = False, {}

    def _search(self, climb: Climb, origin: Points) -> None:
        """Hooke and Jeeves's pattern search, along the way that several sweeps took. It helps where leaps fail."""
        start = climb.beliefs
        for length in _SEARCH_LENGTHS if origin else ():
            if not (height := self.bound(tried := _beyond(start, origin, length))) > climb.height:
                return
            climb.beliefs, climb.trace[-1], climb.before = tried, height, {}


def _points(beliefs: Mapping[str, Belief]) -> Points:
    return {name: belief.point for name, belief in beliefs.items()}


def _beyond(beliefs: Mapping[str, Belief], origin: Points, length: float) -> dict[str, Belief]:
    """Moved on by this multiple of their way from the origin."""
    moved = dict(beliefs)
    for name, before in origin.items():
        point = np.asarray(beliefs[name].point - before)
        point *= length
        point += beliefs[name].point
        moved[name] = beliefs[name].moved(point)
    return moved
