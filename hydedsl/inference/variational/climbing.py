"""Sweeps of updates until they gain no more, from the best of a few starts."""

from collections.abc import Callable, Mapping, Set
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from math import prod

import numpy as np

from hydedsl.inference.variational.beliefs import Belief
from hydedsl.inference.variational.bound import Bound
from hydedsl.inference.variational.rotation import rotations_of
from hydedsl.inference.variational.starts import Starter, regrouped
from hydedsl.inference.variational.together import Together, creeping

MOST_SWEEPS = 10_000
_MOST_STARTS, _CELLS_FOR_STARTS, _TRIAL_SWEEPS = 8, 1_000_000, 30
_WORTH_REGROUPING, _WORTH_A_SWEEP = 1.0, 0.01
_FARTHEST = 1e30  # Single precision holds a sum of these.
_SEARCH_EVERY, _SEARCH_LENGTHS = 10, 2.0 ** np.arange(-1, 8)
# It has settled once the last so many sweeps gained under so much, plus so much for each latent cell.
_SETTLED = ((2, 1e-8, 1e-8), (25, 0.005, 2.5e-4))

type Way = dict[str, np.ndarray]
"""How far each point has moved. Single precision is enough, and takes half the room."""


@dataclass
class Climb:
    """`trace` has the bound after each sweep that was kept. `way` is that which the last one took."""

    beliefs: dict[str, Belief]
    trace: list[float] = field(default_factory=list)
    is_stuck: bool = False
    way: Way = field(default_factory=dict)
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
        self._together = Together(bound, creeping(bound))

    def start(self, rng: np.random.Generator, init: Mapping[str, np.ndarray], is_rough: bool = False) -> Climb:
        """If `init` `is_rough`, it is only a guess."""
        return self._from(self._starter.guessed(rng, init), set() if is_rough else init.keys())

    def _from(self, beliefs: dict[str, Belief], given: Set[str] = frozenset()) -> Climb:
        self._starter.warm_up(beliefs, self._rotations, given)
        return Climb(beliefs)

    def best(self, rng: np.random.Generator, init: Mapping[str, np.ndarray]) -> Climb:
        """Sources that can be turned have no poor optimum to speak of, so one start does."""
        turned = {name for rotation in self._rotations for name in rotation.sides}
        count = np.clip(_CELLS_FOR_STARTS // self.bound.cells, 1, _MOST_STARTS)
        is_placed = self._starter.is_placed_by(init)
        count = 1 if is_placed or self._starter.scattered <= turned else count
        climb = self.go_on(self._highest(partial(self.start, init=init, is_rough=not is_placed), rng, count))
        while not is_placed and (better := self._regrouped(climb, rng)):
            climb = self.go_on(better)
        return climb

    def _highest(self, start: Callable[[np.random.Generator], Climb], rng: np.random.Generator, count: int) -> Climb:
        """Of a few short trials. A large one is not kept during the next, but is run again if it was the best."""
        is_large = any(unknown.is_cut for unknown in self.bound.unknowns.values())
        height, best, origin = -np.inf, None, None
        for left in reversed(range(count)):
            before, trial = deepcopy(rng), self.go_on(start(rng), _TRIAL_SWEEPS)
            if trial.height > height or not origin:
                height, best, origin = trial.height, None if is_large and left else trial, before
            del trial
        return best or self.go_on(start(origin or rng), _TRIAL_SWEEPS)

    def _regrouped(self, climb: Climb, rng: np.random.Generator) -> Climb | None:
        """A higher one, in which a component that was idle or a twin shares the cells of another."""
        climb.way = {}
        starts = map(self._from, map(partial(self._starter.guessed, rng), regrouped(climb.beliefs, rng)))
        trials = map(partial(self.go_on, most=_TRIAL_SWEEPS), starts)  # Unlike a loop, these keep no earlier trial.
        return next(filter(lambda trial: trial.height > climb.height + _WORTH_REGROUPING, trials), None)

    def go_on(self, climb: Climb, most: int = MOST_SWEEPS) -> Climb:
        sweeps, will_search, travelled = 0, False, dict[str, np.ndarray]()
        while not climb.has_settled and len(climb.trace) < most:
            self.sweep(climb)
            self._tell(len(climb.trace), climb.height)
            for name in climb.way if will_search else ():
                travelled[name] = travelled.pop(name, 0) + climb.way[name]
            is_due = (sweeps := sweeps + 1) % _SEARCH_EVERY == 0
            if self._together.names and climb.trace and (is_due or climb.has_settled):
                self._move_together(climb)
            if is_due:
                self._search(climb, travelled)
                will_search, travelled = climb.run < _SEARCH_EVERY, {}
        return climb

    def sweep(self, climb: Climb) -> None:
        """It sets out from further along the last sweep's way, the further the longer that has paid."""
        stride = max(0, climb.run - 1) / (climb.run + 2)
        way, climb.way = climb.way if stride else {}, {}
        beliefs = dict(origin := _beyond(climb.beliefs, way, stride))
        climb.beliefs = origin  # The way leads back, so there is no need to keep the points before the leap.
        for name in self._starter.order:
            beliefs[name] = self.bound.updated(name, beliefs)
        for rotation in self._rotations:
            beliefs |= rotation(beliefs)
        if (height := self.bound(beliefs)) >= climb.height:
            moving = (name for name in beliefs if beliefs[name].can_move)
            climb.way = {name: _longer(way.get(name), stride, origin[name], beliefs[name]) for name in moving}
            climb.beliefs, climb.run = beliefs, climb.run + 1
            climb.trace.append(height)
        else:
            del beliefs
            climb.beliefs, climb.is_stuck, climb.run = _beyond(origin, way, -stride), not stride, 0

    def _move_together(self, climb: Climb) -> None:
        if any(self.bound.unknowns[name].is_cut for name in self._together.names):
            climb.way = {}  # It makes room.
        if (gain := (height := self.bound(tried := self._together(climb.beliefs))) - climb.height) > 0:
            climb.beliefs, climb.trace[-1] = tried, height
            if gain > _WORTH_A_SWEEP:
                climb.is_stuck, climb.way = False, {}

    def _search(self, climb: Climb, way: Way) -> None:
        """Hooke and Jeeves's pattern search, along the way that several sweeps took. It helps where leaps fail."""
        for length in np.diff(_SEARCH_LENGTHS, prepend=0) if way else ():
            if not (height := self.bound(tried := _beyond(climb.beliefs, way, length))) > climb.height:
                return
            climb.beliefs, climb.trace[-1], climb.way = tried, height, {}


def _longer(way: np.ndarray | None, stride: float, origin: Belief, end: Belief) -> np.ndarray:
    """The way of a leap, and then on from this origin to the end. It takes over the array."""
    way = np.zeros(end.point.shape, np.float32) if way is None else way
    for window in end.unknown.windows:
        own = window.cut(way)
        own[...] = np.clip(stride * own + (window.cut(end.point) - window.cut(origin.point)), -_FARTHEST, _FARTHEST)
    return way


def _beyond(beliefs: Mapping[str, Belief], way: Way, length: float) -> dict[str, Belief]:
    """Moved on by this multiple of the way."""
    moved = dict(beliefs)
    for name, own in way.items():
        point = np.asarray(np.multiply(own, length, dtype=float))
        point += beliefs[name].point
        moved[name] = beliefs[name].moved(point)
    return moved
