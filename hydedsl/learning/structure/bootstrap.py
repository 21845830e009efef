"""How often each link is found again, in tables drawn from the rows with replacement."""

from collections import Counter
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hydedsl.inference.many.batch import Batch, is_failure, report, workers_for
from hydedsl.inference.options import available_cores
from hydedsl.learning.structure.directions import reversible_arcs
from hydedsl.learning.structure.graphs import Arc, Graph, arcs_of
from hydedsl.learning.structure.search import Search
from hydedsl.learning.structure.ticks import Tick

_LEAST_RIVAL = 0.25
_SECONDS_WORTH_WORKERS = 3


@dataclass(frozen=True)
class Votes:
    """How many of the resamples have each arc. One that could point either way counts half for each."""

    resamples: int
    arcs: Counter[Arc]

    def count(self, a: int, b: int) -> float:
        return (self.arcs[a, b] + self.arcs[b, a]) / 2

    def confidence(self, a: int, b: int) -> float:
        return self.count(a, b) / self.resamples

    def direction(self, parent: int, child: int) -> float:
        return self.arcs[parent, child] / 2 / count if (count := self.count(parent, child)) else 0.5

    def beyond(self, graph: Graph) -> list[Arc]:
        """The links that the graph lacks and many resamples have, in their usual direction and the surest first."""
        usual = [(a, b) for a, b in sorted(self.arcs) if (self.arcs[a, b], b) > (self.arcs[b, a], a)]
        absent = [(a, b) for a, b in usual if not (graph[a] >> b | graph[b] >> a) & 1]
        return sorted(
            (arc for arc in absent if self.confidence(*arc) >= _LEAST_RIVAL), key=lambda arc: -self.count(*arc)
        )


def votes_of(
    search: Search, count: int, seconds: float, rng: np.random.Generator, executor: Executor | None, tick: Tick
) -> Votes:
    """Each resample has a generator of its own, so it does not matter where or when it runs. One takes `seconds`."""
    job, outcomes = partial(_half_votes, replace(search, cases=search.cases.in_own_order())), {}
    workers = workers_for(count, available_cores()) if count * seconds > _SECONDS_WORTH_WORKERS else 1
    with closing(Batch(job, executor, workers).outcomes(rng.spawn(count))) as finished:
        for position, outcome in finished:
            outcomes[position] = outcome
            tick(len(outcomes) / count, f"resample {len(outcomes):,} of {count:,}")
    in_order = [outcomes[position] for position in range(count)]
    report(in_order, [f"resample {position + 1}" for position in range(count)], "and is not counted")
    found = [outcome.value for outcome in in_order if not is_failure(outcome)]
    return Votes(len(found), Counter(arc for arcs in found for arc in arcs))


def _half_votes(search: Search, rng: np.random.Generator) -> list[Arc]:
    rows = rng.integers(len(search.cases), size=len(search.cases))
    graph, _ = replace(search, cases=search.cases.take(rows)).run(rng)
    arcs, reversible = arcs_of(graph), reversible_arcs(graph, search.rules)
    return [*arcs, *(arc[::-1] if arc in reversible else arc for arc in arcs)]
