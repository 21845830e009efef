"""The best rules that draws can find, their value on fresh draws, and the utility under fixed policies."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from hydedsl.decisions.comparison import Outcome, sampled_distribution
from hydedsl.decisions.problem import Cell, Problem
from hydedsl.decisions.rules import NEVER_DRAWN, Chooser
from hydedsl.decisions.simulated.backward import Backward
from hydedsl.decisions.simulated.layout import Layout
from hydedsl.decisions.simulated.past import Past
from hydedsl.decisions.simulated.thresholds import by_normal_scores
from hydedsl.decisions.simulated.world import World, cells_held
from hydedsl.evaluate.expressions import Evaluator
from hydedsl.evaluate.forward import fill
from hydedsl.evaluate.order import Block
from hydedsl.inference.exact.graph import OutOfReach
from hydedsl.results.answer import known_states

_MOST_DRAWS, _FEWEST_DRAWS, _FEWEST_FRESH = 200_000, 5_000, 20_000
# In cells: those that are worked out by default, at most, and held at once; and what playing a stage costs besides.
_USUAL_WORK, _MOST_WORK, _MOST_HELD, _A_PLAY = 2 * 10**8, 5 * 10**10, 10**7, 20_000
_BATCHES = 50
_MOST_STATES, _PROBES = 64, 2001
_FOR_LEARNING, _FOR_VALUING, _FOR_EXPLORING = range(3)


class Simulation:
    """Raises `Affected` or `OutOfReach`."""

    def __init__(self, problem: Problem, draws: int | None, seed: int) -> None:
        self.layout, self._draws, self._seed = Layout(problem), draws, seed
        self._past = Past(problem.question, list(self.layout.past))

    def count_for(self, plays: int, cells: int, fewest: int) -> int:
        """As many draws as were asked for, or else as the work allows."""
        held = sum(cells_held(self.layout).values()) + 2 * max(self.layout.sizes, default=1)
        usual = min(max(min(_USUAL_WORK // (cells + 1), _MOST_DRAWS), fewest), max(_MOST_HELD // held, 1000))
        if not self._draws and cells * usual + plays * _A_PLAY > _MOST_WORK:
            raise OutOfReach(f"trying out the choices would take {plays:,} runs of {usual:,} draws")
        return self._draws or usual

    def world(self, count: int, purpose: int) -> World:
        return World(self.layout, self._past, count, [self._seed, purpose])

    def fresh_count(self, policies: int = 1) -> int:
        first, *later = (stage.size + 1 for stage in self.layout.stages)
        return self.count_for(policies * len(later), first + policies * (sum(later) + 5), _FEWEST_FRESH)

    def standard_error(self, values: np.ndarray) -> float:
        """Of their mean. Draws that share the past are not independent, but long runs of them nearly are."""
        if self.layout.past:
            values = np.array([batch.mean() for batch in np.array_split(values, _BATCHES)])
        return _sd(values) / (len(values) - 1) ** 0.5

    def outcomes(self, policies: np.ndarray) -> Iterator[Outcome]:
        world = self.world(self.fresh_count(len(policies)), _FOR_VALUING)
        for codes in policies:
            for turn, code in enumerate(codes):
                world.choose(turn, code)
            values = world.utilities()
            yield Outcome(float(values.mean()), _sd(values), self.standard_error(values), *sampled_distribution(values))


def _sd(values: np.ndarray) -> float:
    if not np.isfinite(peak := abs(values).max()):
        return np.inf
    return float((values / peak).std() * peak) if np.ptp(values) else 0.0


class Simulated(Simulation):
    """With the best rules that were found."""

    mark = NEVER_DRAWN

    def __init__(self, problem: Problem, draws: int | None, seed: int) -> None:
        super().__init__(problem, draws, seed)
        self._backward = Backward(self.layout)
        world = self.world(self.count_for(*self._backward.effort(), _FEWEST_DRAWS), _FOR_LEARNING)
        self._rules = self._backward.rules(world, np.random.default_rng([seed, _FOR_EXPLORING]))

    def utilities(self, count: int) -> np.ndarray:
        """In draws from which the rules did not learn."""
        world = self.world(count, _FOR_VALUING)
        world.follow(self._rules, range(len(self._rules)))
        return world.utilities()

    def rule_for(self, turn: int) -> tuple[list[Cell], Chooser, str]:
        layout, (clues, chooser) = self.layout, self._rules[turn]
        roots, between = self._backward.relevance.unfolded(clues, turn)
        cells = [layout.cells[root] for root in roots]
        if between:
            wanted = [layout.cells[clue] for clue in clues]
            chooser = _Deduced(layout.known, cells, layout.blocks_for(between), wanted, chooser)
        return cells, chooser, ""

    def states(self, cell: Cell) -> tuple[np.ndarray, bool]:
        if (variable := self.layout.variable(cell)) < 0:
            return self.layout.problem.settled(cell)
        node = self.layout.problem.network.nodes[cell.node]
        if (codes := known_states(node, self.layout.problem.frame)) is not None:
            return codes, True
        seen = np.sort(self._backward.seen[variable])
        distinct = np.unique(seen := seen[np.isfinite(seen)])
        if len(distinct) <= (_MOST_STATES if node.finite else 1):
            return distinct, True
        return np.unique([seen[0], *by_normal_scores(seen, _PROBES), seen[-1]]), False

    def arising(self, scopes: Sequence[Sequence[Cell]]) -> Iterable[np.ndarray]:
        for cells in scopes:
            states, seen = [self.states(cell)[0] for cell in cells], self._backward.seen
            mask = np.zeros(list(map(len, states)), bool)
            columns = [seen[self.layout.variable(cell)] for cell in cells]
            places = [own[:-1].searchsorted(column) for own, column in zip(states, columns, strict=True)]
            mask.flat[np.ravel_multi_index(places, mask.shape) if cells else 0] = True
            yield mask


@dataclass(frozen=True)
class _Deduced:
    """A chooser over the `roots`, from which the `blocks` work out the `clues` of another."""

    known: Evaluator
    roots: Sequence[Cell]
    blocks: Sequence[Block]
    clues: Sequence[Cell]
    chooser: Chooser

    def __call__(self, given: Sequence[np.ndarray]) -> np.ndarray:
        count = prod(shape := np.broadcast_shapes(*map(np.shape, given)))
        values = {node: np.repeat(self.known.values[node][None], count, axis=0) for node, _ in self.roots}
        for cell, column in zip(self.roots, given, strict=True):
            cell.in_each_draw(values)[:] = np.broadcast_to(column, shape).ravel()
        evaluator = self.known.given(values)
        with np.errstate(all="ignore"):
            fill(evaluator, self.blocks, count)
        return self.chooser([cell.in_each_draw(evaluator.values).reshape(shape) for cell in self.clues])
