"""Backward induction on draws. Each turn tries all its choices in every draw, and later turns follow their rules."""

from functools import cached_property
from math import prod

import numpy as np

from hydedsl.decisions.simulated.layout import Layout
from hydedsl.decisions.simulated.learning import Learned, always, learned
from hydedsl.decisions.simulated.plans import MOST_LISTED, Plan, best_plan, plans_tried
from hydedsl.decisions.simulated.relevance import Relevance
from hydedsl.decisions.simulated.world import World

_TURNS_THAT_STRAY = 4  # With as many, random choices seldom lead where good ones do.
_SHARE_AT_RANDOM = 0.25
_CELLS_A_RULE = 3  # What a rule costs for each of its clues.


class Backward:
    """`seen` has the values of what the decisions know, in draws where all choices were made at random."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._turns = layout, range(len(layout.sizes))
        self.relevance = Relevance(layout)
        self.seen: dict[int, np.ndarray] = {}

    @cached_property
    def _planned(self) -> int:
        """How many of the first turns are settled together: they learn nothing, and are too many for a table."""
        layout, clues, made = self._layout, self.relevance.clues, set(self._layout.agenda.decisions)
        is_blind = (made.issuperset(self.relevance.unfolded(clues[turn], turn)[0]) for turn in self._turns)
        count = [*is_blind, False].index(False)
        is_long = any(cell.codes for cell in layout.problem.open_cells[:count])
        return count if any(clues[:count]) and (is_long or prod(layout.sizes[: count - 1]) > MOST_LISTED) else 0

    @cached_property
    def _rounds(self) -> int:
        return 2 if len(self._turns) >= _TURNS_THAT_STRAY and any(self.relevance.clues[self._planned :]) else 1

    def effort(self) -> tuple[int, int]:
        """How many stages are played, and how many cells are worked out for each draw."""
        sizes, planned = self._layout.sizes, self._planned
        plays = np.full(len(sizes), 2 + plans_tried(sizes[:planned]))
        for turn in self._turns[planned:]:
            plays[[turn, *self.relevance.changed_by(turn)]] += sizes[turn] + 1
        pairs = zip(self._layout.stages[1:], self.relevance.clues, strict=True)
        costs = [1 + stage.size + _CELLS_A_RULE * len(clues) for stage, clues in pairs]
        return self._rounds * int(plays.sum()), self._rounds * int(plays @ costs) + self._layout.stages[0].size

    def rules(self, world: World, rng: np.random.Generator) -> list[Learned]:
        """A second round learns again, mostly in the situations to which the first round's rules lead."""
        rules, count = [always(0)] * len(self._turns), world.count
        for is_first in (True, False)[: self._rounds]:
            straying = 1 if is_first else np.where(rng.random(count) < _SHARE_AT_RANDOM, 1, 1 / len(rules))
            for turn, size in enumerate(self._layout.sizes):
                strays = rng.random(count) < straying
                world.choose(turn, np.where(strays, rng.integers(size, size=count), world.choices(rules[turn])))
            if is_first:
                self.seen = {variable: world.column(variable).copy() for variable in self._layout.agenda.known_at}
            for turn in reversed(self._turns[self._planned :]):
                rules[turn] = self._rule(world, turn, rules, rng)
                world.follow(rules, [turn, *self.relevance.changed_by(turn)] if turn else ())
            if self._planned:
                rules[: self._planned] = map(always, self._plan(world, rules, rng))
        return rules

    def _rule(self, world: World, turn: int, rules: list[Learned], rng: np.random.Generator) -> Learned:
        layout, later = self._layout, self.relevance.changed_by(turn)
        utilities = np.empty((layout.sizes[turn], world.count))
        for code, row in enumerate(utilities):
            world.choose(turn, code)
            world.follow(rules, later)
            row[:] = sum(world.parts[each + 1] for each in (turn, *later))
        clues = {clue: world.column(clue) for clue in self.relevance.clues[turn]}
        return learned(clues, set(filter(layout.holds_text, clues)), utilities, rng)

    def _plan(self, world: World, rules: list[Learned], rng: np.random.Generator) -> Plan:
        played: list[int] = []

        def value(plan: Plan) -> float:
            same = [*map(int.__eq__, played, plan), False].index(False)
            world.follow([*map(always, plan), *rules[len(plan) :]], self._turns[same:])
            played[:] = plan
            return float(world.utilities().mean())

        return best_plan(self._layout.sizes[: self._planned], value, rng)
