"""From a table to a graph, by any of the methods."""

from dataclasses import dataclass

import numpy as np

from hydedsl.learning.structure.blanks import filled_in
from hydedsl.learning.structure.cases import Cases
from hydedsl.learning.structure.graphs import Graph, Rules
from hydedsl.learning.structure.optimising import Optimiser
from hydedsl.learning.structure.options import Options
from hydedsl.learning.structure.scores import Scores
from hydedsl.learning.structure.ticks import Tick, silent, within
from hydedsl.learning.structure.trees import best_tree

_SHARE_FOR_BLANKS = 0.6


@dataclass(frozen=True)
class Search:
    """It holds all that another process needs. A classifier's arcs from its `target` are among the rules."""

    cases: Cases
    rules: Rules
    options: Options
    target: int | None = None

    def run(self, rng: np.random.Generator, tick: Tick = silent) -> tuple[Graph, Scores | None]:
        cases = self.cases
        if cases.has_blanks and self.options.method == "naive-bayes":
            return self.rules.required, None
        if cases.has_blanks:
            cases = filled_in(cases, rng, within(tick, 0, _SHARE_FOR_BLANKS))
            tick = within(tick, _SHARE_FOR_BLANKS, 1)
        scores = self.options.scores(cases)
        return self._graph(scores, rng, tick), scores

    def _graph(self, scores: Scores, rng: np.random.Generator, tick: Tick) -> Graph:
        rules, options = self.rules, self.options
        match options.method:
            case "naive-bayes":
                return list(rules.required)
            case "tan":
                return best_tree(scores.cases, rules, None, self.target)
            case "chow-liu":
                return best_tree(scores.cases, rules, self.target)
            case "pc":
                from hydedsl.learning.structure.independence import Tests
                from hydedsl.learning.structure.pc import pc_stable

                return pc_stable(Tests(scores.cases), rules, options.alpha, tick)
        optimiser = Optimiser(scores, rules, rng, tick)
        optimise = optimiser.by_orders if options.method == "auto" else optimiser.by_climbing
        return optimiser.polished(optimise(rules.required, options.restarts))
