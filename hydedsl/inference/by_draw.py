"""The engines that answer a question within each draw of a posterior, and how much of each is worth running."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import ceil, prod

import numpy as np
from scipy.special import logsumexp

from hydedsl.errors import DataError
from hydedsl.evaluate.pieces import by_node
from hydedsl.inference import weighting
from hydedsl.inference.exact.case import case_of
from hydedsl.inference.exact.graph import OutOfReach
from hydedsl.inference.exact.system import system_for
from hydedsl.inference.islands import picker
from hydedsl.inference.leaves import outcome
from hydedsl.inference.memory import require_room
from hydedsl.inference.options import Options
from hydedsl.inference.question import Question
from hydedsl.inference.trials import Record, Trials
from hydedsl.inference.widening import in_each_draw
from hydedsl.results.tally import Chances, Points, Tally

_BATCHES = 20
_FEWEST_DRAWS = 100
# In cells, over all trials. Beyond these, fewer of the posterior's draws are used.
_MOST_ENUMERATED, _MOST_DRAWN, _MOST_ELIMINATED = 3 * 10**9, 2 * 10**8, 4 * 10**6
_ELIMINATED_AT_ONCE, _ENTRIES_A_CELL = 100_000, 50
# Weights that are normalised within a draw are biased by about 1 over the number of trials that count.
_ENOUGH_A_DRAW, _LEAST_A_DRAW, _FEWEST_A_DRAW, _FEWEST_TRIALS, _PILOT_DRAWS = 100, 20, 256, 2000, 16
_CHAINED_CELLS, _MOST_CHAINED_CELLS, _MOST_CHAINED_DRAWS, _DRAWS_A_CHAIN = 5000, 50_000, 1000, 500
_MOST_TRIALS, _MOST_WIDTH = 2_000_000, 2**24


@dataclass
class Run:
    """What an engine found from `used` of the posterior's draws: `tallies`, or `draws` in that many `chains`.

    `weak` masks the cells whose weights collapsed, and `unmatched` is the error if no trial agreed at all.
    """

    method: str
    used: int
    note: str = ""
    tallies: dict[str, Tally] = field(default_factory=dict)
    draws: dict[str, np.ndarray] = field(default_factory=dict)
    chains: int = 1
    log_evidence: float | None = None
    weak: dict[str, np.ndarray] = field(default_factory=dict)
    unmatched: DataError | None = None


def _spread(question: Question, count: float) -> np.ndarray:
    """Up to so many of the posterior's draws, evenly spaced."""
    used = int(min(question.draws, max(count, 1)))
    return np.arange(used) * question.draws // used


def _sizes(question: Question) -> dict[str, int]:
    return {name: prod(question.plan.frame.shape(question.network.nodes[name])) for name in question.targets}


def _tallies(question: Question, used: int, trials: int, is_detailed: bool) -> dict[str, Tally]:
    """If `is_detailed`, they give quantiles and errors."""
    nodes, batches = question.network.nodes, min(used, _BATCHES) if is_detailed else 1
    if is_detailed:
        sizes = {name: size for name, size in _sizes(question).items() if not nodes[name].finite}
        require_room(
            3 * used * trials * sum(sizes.values()), sizes, "`predict` gives means and sds without keeping them"
        )
    return {name: Tally(nodes[name], question.plan.frame, batches, is_detailed) for name in question.targets}


def _effort(trials: Trials, rng: np.random.Generator, least: int, is_whole: bool = False) -> tuple[np.ndarray, int]:
    """The draws to use, and the repeats of each combination in each; `least` in all, if anything is drawn."""
    question, work = trials.question, trials.cells * trials.combinations
    if not trials.is_weighted:
        which = _spread(question, max(_FEWEST_DRAWS, _MOST_ENUMERATED // work))
        return which, 1 if trials.is_exact else ceil(np.clip(_MOST_DRAWN // work, least, weighting.DRAWS) / len(which))
    fewest, budget = min(question.draws, _FEWEST_DRAWS), min(_MOST_DRAWN // work, _MOST_TRIALS)
    most = min(budget // fewest, _MOST_WIDTH // trials.width) if is_whole else budget // fewest
    most = max(most, _FEWEST_A_DRAW, least // fewest)
    repeats = min(most, max(_FEWEST_A_DRAW, weighting.DRAWS // question.draws))
    pilot, enough = _spread(question, _PILOT_DRAWS), max(_ENOUGH_A_DRAW, weighting.ENOUGH / question.draws)
    while repeats < most and repeats * work * len(pilot) <= _MOST_DRAWN // 10:
        record = trials.record(len(pilot))
        for _ in trials.run(pilot, repeats, rng, record):
            pass
        if (effective := record.effective.min()) >= enough:
            break
        repeats = min(most, ceil(repeats * np.clip(1.25 * enough / effective, 2, 16)))
    return _spread(question, max(fewest, budget // repeats)), repeats


def tallied(trials: Trials, rng: np.random.Generator, is_detailed: bool) -> Run:
    question, (which, repeats) = trials.question, _effort(trials, rng, _FEWEST_TRIALS)
    used, own = len(which), by_node(trials.closed)
    tallies, record = _tallies(question, used, repeats * trials.combinations, is_detailed), trials.record(used)
    pickers = {name: picker(trials.islands.of_node(name)) for name in tallies}
    for start, evaluator, weights in trials.run(which, repeats, rng, record):
        for name, tally in tallies.items():
            shares = weights.reshape(-1, weights.shape[-1])[:, pickers[name]]
            draws = np.arange(start, start + len(weights)).repeat(weights.shape[1])
            tally.add(draws / used, shares, outcome(evaluator, name, own.get(name, ()), shares))
    run = _judged(trials, record, repeats, "exact" if trials.is_exact else "weighting")
    run.tallies = tallies
    return run


def resampled(trials: Trials, rng: np.random.Generator) -> Run:
    """Equally weighted draws, as many from each of the posterior's."""
    question, (which, repeats) = trials.question, _effort(trials, rng, weighting.DRAWS, is_whole=True)
    each, sizes, record = ceil(weighting.DRAWS / len(which)), _sizes(question), trials.record(len(which))
    needed = 4 * len(which) * each * sum(sizes.values()) + 4 * repeats * trials.combinations * trials.width
    require_room(needed, sizes, "`predict` gives means and sds without keeping the draws")
    islands = {name: trials.islands.of_node(name) for name in sizes}
    found = {name: np.empty((len(which), each, size)) for name, size in sizes.items()}
    is_possible = {name: np.empty((len(which), 1, size), bool) for name, size in sizes.items()}
    for start, evaluator, weights in trials.run(which, repeats, rng, record, whole=True):
        picks, rows = _picks(weights, each, rng), slice(start, start + len(weights))
        for name, size in sizes.items():
            shape = (prod(weights.shape[:2]), *question.plan.frame.shape(question.network.nodes[name]))
            values = np.broadcast_to(evaluator.values[name], shape).reshape(*weights.shape[:2], size)
            found[name][rows] = np.take_along_axis(values, picks[..., islands[name]], axis=1)
            is_possible[name][rows] = weights.any(axis=1, keepdims=True)[..., islands[name]]
    run, luck = _judged(trials, record, repeats, "weighting"), rng.uniform(size=(len(which), 1, 1))
    for name, values in found.items():
        if not (possible := is_possible[name]).all():
            # A draw in which the evidence is impossible takes the values of another.
            stand_ins = np.take_along_axis(np.argsort(~possible, axis=0), (luck * possible.sum(axis=0)).astype(int), 0)
            values = np.where(possible, values, np.take_along_axis(values, stand_ins, axis=0))
        run.draws[name] = values.reshape(-1, *question.plan.frame.shape(question.network.nodes[name]))
    return run


def _picks(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """By draw, pick and island: a trial, by systematic resampling."""
    draws, trials, islands = weights.shape
    rows = np.arange(draws * islands)[:, None]
    below = np.nan_to_num(weights).transpose(0, 2, 1).reshape(-1, trials).cumsum(axis=1)
    # Shuffled, or the order of the picks would tie the islands to each other.
    marks = rng.permuted((np.arange(count) + rng.uniform(size=rows.shape)) / count, axis=1) * below[:, -1:]
    picks = np.searchsorted((below + 2 * rows).ravel(), marks + 2 * rows, side="right") - trials * rows
    return picks.clip(0, trials - 1).reshape(draws, islands, count).transpose(0, 2, 1)


def _judged(trials: Trials, record: Record, repeats: int, method: str) -> Run:
    question, used = trials.question, len(record.log_evidence)
    run, notes = Run(method, used), []
    if np.isfinite(log_evidence := logsumexp(record.log_evidence) - np.log(used)):
        run.log_evidence = float(log_evidence)
    if not record.possible.all():
        findings, place = trials.findings_in(int(record.possible.argmin()))
        if not trials.is_weighted:
            where = " in every draw of the posterior" * bool(question.kept)
            raise DataError(f"this evidence is impossible{where}: {findings}", place, "check the findings")
        message = f"no draw agrees with this evidence, which is impossible or very rare: {findings}"
        run.unmatched = DataError(message, place, "check the findings")
    elif left_out := int(used - record.possible.min()):
        notes.append(f"Some of the evidence was impossible in up to {left_out:,} draws, which were left out for it.")
    if trials.is_weighted:
        is_weak = (record.effective < max(_LEAST_A_DRAW, weighting.LEAST / used)) | (record.possible == 0)
        weak = trials.masks_of(is_weak)
        run.weak = weak if run.unmatched or any(weak[name].any() for name in question.targets) else {}
        run.log_evidence = None if is_weak.any() else run.log_evidence
        each = " in each" * bool(question.kept)
        notes.append(f"Of {repeats:,} trials{each}, at least {record.effective.min():,.0f} count.")
    run.note = " ".join(notes)
    return run


def eliminated(question: Question, is_detailed: bool, most_work: float = np.inf) -> Run:
    """By the exact engine. It is refused if all the draws together would be more than `most_work` cells."""
    work = 1.0 + sum(piece.mask.size for piece in (*question.unknown, *question.informative))
    if work * question.draws <= most_work:
        system = system_for(in_each_draw(question, _spread(question, 1)))
        entries = system.graph.cost + len(system.graph.factors.values) + sum(rows.weights.size for rows in system.rows)
        work += entries / _ENTRIES_A_CELL
    if work * question.draws > most_work:
        raise OutOfReach("drawing is much quicker")
    which = _spread(question, max(_FEWEST_DRAWS, _MOST_ELIMINATED // work))
    tallies = _tallies(question, len(which), 3, is_detailed)
    start, size = 0, max(1, int(_ELIMINATED_AT_ONCE // work))
    while start < len(which):
        try:
            found = list(_in_draws(question, which[start : start + size]))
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


def _in_draws(question: Question, which: np.ndarray) -> Iterator[tuple[str, np.ndarray, Points | Chances]]:
    marginals = case_of(system_for(in_each_draw(question, which))).marginals(question.targets)
    for name, size in _sizes(question).items():
        if marginals.is_discrete(name):
            states, table = marginals.by_state(name)
            yield (
                name,
                np.ones((len(which), 1)),
                Chances(states, np.moveaxis(table.reshape(len(which), size, -1), -1, 0)),
            )
        else:
            weights, *moments = (
                marginals.mixture(name).reshape(3, len(which), size, -1).swapaxes(2, 3).reshape(3, -1, size)
            )
            yield name, weights, Points(*moments)


def chained(question: Question, rng: np.random.Generator) -> Run:
    """By MCMC, on the copies for some of the draws all at once."""
    cells = 1 + sum(prod(piece.cells.full_shape) for piece in question.plan.needed if piece.is_random)
    which = _spread(question, np.clip(_CHAINED_CELLS // cells, _FEWEST_DRAWS, _MOST_CHAINED_DRAWS))
    if cells * len(which) > _MOST_CHAINED_CELLS:
        raise OutOfReach(
            f"MCMC would have {cells * len(which):,} latent cells, and the limit is {_MOST_CHAINED_CELLS:,}"
        )
    options = Options(_DRAWS_A_CHAIN, None, weighting.CHAINS, None, "auto", None, None)
    values, fit = weighting.chains_for(in_each_draw(question, which), options, rng)
    # Draw by draw of the posterior, so that their scatter shows in the Monte Carlo error.
    step = max(1, prod(fit.layout) * len(which) // weighting.DRAWS)
    draws = {name: array[::step].swapaxes(0, 1).reshape(-1, *array.shape[2:]) for name, array in values.items()}
    return Run("mcmc", len(which), fit.tree.attrs["verdict"], draws=draws, chains=1 if question.kept else fit.layout[0])
