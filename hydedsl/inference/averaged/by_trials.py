"""Answers from the trials in each draw of a posterior, and how many of those are worth making."""

from dataclasses import replace
from functools import partial
from math import ceil, prod

import numpy as np
from scipy.special import logsumexp

from hydedsl.errors import DataError
from hydedsl.evaluate.pieces import by_node
from hydedsl.inference import weighting
from hydedsl.inference.averaged.islands import picker
from hydedsl.inference.averaged.leaves import closed_pieces, outcome
from hydedsl.inference.averaged.runs import FEWEST_DRAWS, Run, spread, tallies_for, target_sizes
from hydedsl.inference.averaged.trials import Record, Trials
from hydedsl.inference.memory import require_room
from hydedsl.inference.question import Question
from hydedsl.results.intervals import States, Weights

# In cells, over all trials. Beyond these, fewer of the posterior's draws are used.
_MOST_ENUMERATED, _MOST_DRAWN = 3 * 10**9, 2 * 10**8
_FEWEST_TRIALS, _MOST_TRIALS = 2000, 2_000_000
# Weights that are normalised within a draw are biased by about 1 over the number of trials that count.
_ENOUGH_A_DRAW, _LEAST_A_DRAW, _FEWEST_A_DRAW = 100, 20, 256
_DEEP_CELLS, _DEEP_DRAWS, _DEEP_TRIALS = 5 * 10**6, 400, 2000
_PILOT_DRAWS = 16
_MOST_WIDTH = 2**24


def _effort(trials: Trials, rng: np.random.Generator, least: int, is_whole: bool = False) -> tuple[np.ndarray, int]:
    """The draws to use, and the repeats of each combination in each; `least` in all, if anything is drawn."""
    question, work = trials.question, trials.cells * trials.combinations
    if not trials.is_weighted:
        which = spread(question, max(FEWEST_DRAWS, _MOST_ENUMERATED // work))
        return which, 1 if trials.is_exact else ceil(np.clip(_MOST_DRAWN // work, least, weighting.DRAWS) / len(which))
    fewest, budget = min(question.draws, FEWEST_DRAWS), min(_MOST_DRAWN // work, _MOST_TRIALS)
    most = min(budget // fewest, _MOST_WIDTH // trials.width) if is_whole else budget // fewest
    most = max(most, _FEWEST_A_DRAW, least // fewest)
    repeats = min(most, max(_FEWEST_A_DRAW, weighting.DRAWS // question.draws))
    pilot, enough = spread(question, _PILOT_DRAWS), max(_ENOUGH_A_DRAW, weighting.ENOUGH / question.draws)
    while repeats < most and repeats * work * len(pilot) <= _MOST_DRAWN // 10:
        record = trials.record(len(pilot))
        for _ in trials.run(pilot, repeats, rng, record):
            pass
        if (effective := record.effective.min()) >= enough:
            break
        repeats = min(most, ceil(repeats * np.clip(1.25 * enough / effective, 2, 16)))
    return spread(question, max(fewest, budget // repeats)), repeats


def tallied(trials: Trials, rng: np.random.Generator, is_detailed: bool) -> Run:
    return _tallied(trials, *_effort(trials, rng, _FEWEST_TRIALS), rng, is_detailed)


def _in_depth(question: Question, rng: np.random.Generator, states: States) -> list[Weights]:
    """Two runs, with so many trials in each of a few draws that its own chances are known."""
    finite = replace(question, targets=list(states))
    trials = Trials(finite, closed_pieces(finite, True), finite.informative)
    budget = _DEEP_CELLS // (trials.cells * trials.combinations)
    repeats = 1 if trials.is_exact else int(np.clip(budget // _DEEP_DRAWS, _FEWEST_A_DRAW, _DEEP_TRIALS))
    which, runs = spread(question, max(FEWEST_DRAWS, budget // repeats)), list[Weights]()
    for _ in range(2):
        tallies = _tallied(trials, which, repeats, rng, True).tallies
        runs.append({name: own for name in states if (own := tallies[name].by_draw(states[name])) is not None})
    return runs


def _tallied(trials: Trials, which: np.ndarray, repeats: int, rng: np.random.Generator, is_detailed: bool) -> Run:
    question, used, own = trials.question, len(which), by_node(trials.closed)
    tallies, record = tallies_for(question, used, repeats * trials.combinations, is_detailed), trials.record(used)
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
    each, sizes, record = ceil(weighting.DRAWS / len(which)), target_sizes(question), trials.record(len(which))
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
    run.repeated = partial(_in_depth, question, rng.spawn(1)[0])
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
