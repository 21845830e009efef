"""Answers from the engines for plain questions, given a copy of the question for each draw of a posterior."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from math import prod

import numpy as np

from hydedsl.inference import weighting
from hydedsl.inference.averaged.by_chains import Outcomes, outcomes
from hydedsl.inference.averaged.runs import FEWEST_DRAWS, Run, spread, tallies_for, target_sizes
from hydedsl.inference.exact.case import case_of
from hydedsl.inference.exact.graph import OutOfReach
from hydedsl.inference.exact.system import system_for
from hydedsl.inference.options import Options
from hydedsl.inference.question import Question
from hydedsl.inference.temporal.chains import by_chain_engine
from hydedsl.inference.widening import in_each_draw
from hydedsl.network.network import Node
from hydedsl.results.answer import Answer
from hydedsl.results.intervals import States, Weights, shares
from hydedsl.results.tally import Chances, Points

# In cells, over all copies. Beyond these, fewer of the posterior's draws are used.
_MOST_ELIMINATED, _CHAINED_CELLS = 4_000_000, 5000
_ELIMINATED_AT_ONCE, _MOST_CHAINED_CELLS = 100_000, 50_000
_ENTRIES_A_CELL = 50  # So many entries of a table take as long as one more cell does.
_MOST_CHAINED_DRAWS, _DRAWS_A_CHAIN = 1000, 500


def eliminated(question: Question, is_detailed: bool, most_work: float = np.inf) -> Run:
    """By an engine for chains; or by the general one, unless all the draws would be more than `most_work` cells."""
    work = _work(question)
    if is_detailed:
        with suppress(OutOfReach):
            return answered(question, lambda copies: by_chain_engine(copies, lambda engine: engine.smooth()))
    if work * question.draws <= most_work:
        system = system_for(in_each_draw(question, spread(question, 1)))
        entries = system.graph.cost + len(system.graph.factors.values) + sum(rows.weights.size for rows in system.rows)
        work += entries / _ENTRIES_A_CELL
    if work * question.draws > most_work:
        raise OutOfReach("drawing is much quicker")
    return _added_up(question, work, is_detailed, partial(_in_draws, question))


def answered(question: Question, solve: Callable[[Question], Answer], nodes: Mapping[str, Node] | None = None) -> Run:
    """By an engine that gives whole answers. `nodes` are the targets, where it gives them other axes."""
    nodes = nodes or {name: question.network.nodes[name] for name in question.targets}

    def in_draws(which: np.ndarray) -> Outcomes:
        return outcomes(solve(in_each_draw(question, which)), nodes, question.plan.frame, len(which))

    list(in_draws(spread(question, 2)))  # An engine that declines does so before memory is taken.
    return _added_up(question, _work(question), True, in_draws, nodes)


def _work(question: Question) -> float:
    return 1.0 + sum(piece.mask.size for piece in (*question.unknown, *question.informative))


def _added_up(
    question: Question,
    work: float,
    is_detailed: bool,
    in_draws: Callable[[np.ndarray], Outcomes],
    nodes: Mapping[str, Node] | None = None,
) -> Run:
    which = spread(question, max(FEWEST_DRAWS, _MOST_ELIMINATED // work))
    tallies = tallies_for(question, len(which), 3, is_detailed, nodes)
    start, size = 0, max(1, int(_ELIMINATED_AT_ONCE // work))
    while start < len(which):
        try:
            found = list(in_draws(which[start : start + size]))
        except OutOfReach:
            # A node's values are listed for all the copies together, so fewer copies may have a short enough list.
            if size == 1:
                raise
            size = max(1, size // 8)
            continue
        for name, weights, each in found:
            draws = np.arange(start, min(start + size, len(which)))
            tallies[name].add(draws.repeat(len(weights) // len(draws)) / len(which), weights, each)
        start += size
    return Run("exact", len(which), tallies=tallies)


def _in_draws(question: Question, which: np.ndarray) -> Outcomes:
    marginals = case_of(system_for(in_each_draw(question, which))).marginals(question.targets)
    for name, size in target_sizes(question).items():
        if marginals.is_discrete(name):
            states, table = marginals.by_state(name)
            tables = np.moveaxis(table.reshape(len(which), size, -1), -1, 0)
            yield name, np.ones((len(which), 1)), Chances(states, tables)
        else:
            # Each part of a mixture is a trial.
            by_draw = marginals.mixture(name).reshape(3, len(which), size, -1)
            weights, means, sds = by_draw.swapaxes(2, 3).reshape(3, -1, size)
            yield name, weights, Points(means, sds)


def chained(question: Question, rng: np.random.Generator) -> Run:
    """By MCMC, on the copies for some of the draws all at once."""
    cells = 1 + sum(prod(piece.cells.full_shape) for piece in question.plan.needed if piece.is_random)
    which = spread(question, np.clip(_CHAINED_CELLS // cells, FEWEST_DRAWS, _MOST_CHAINED_DRAWS))
    if cells * len(which) > _MOST_CHAINED_CELLS:
        raise OutOfReach(
            f"MCMC would have {cells * len(which):,} latent cells, and the limit is {_MOST_CHAINED_CELLS:,}"
        )
    options = Options(_DRAWS_A_CHAIN, None, weighting.CHAINS, None, "auto", None, None)
    values, fit = weighting.chains_for(in_each_draw(question, which), options, rng)
    (chains, each), step = fit.layout, max(1, prod(fit.layout) * len(which) // weighting.DRAWS)
    finite = {name: array for name, array in values.items() if question.network.nodes[name].finite}

    def repeated(states: States) -> list[Weights]:
        return [
            {name: shares(_by_draw(finite[name][start : start + each]), len(which), states[name]) for name in states}
            for start in range(0, chains * each, each)
        ]

    draws = {name: _by_draw(array[::step]) for name, array in values.items()}
    return Run("mcmc", len(which), fit.tree.attrs["verdict"], draws=draws, repeated=repeated)


def _by_draw(array: np.ndarray) -> np.ndarray:
    """Draw by draw of the posterior, so that their scatter shows in the Monte Carlo error."""
    return array.swapaxes(0, 1).reshape(-1, *array.shape[2:])
