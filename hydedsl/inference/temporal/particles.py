"""Answers from a particle filter, and how many particles it is given."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cache, partial
from math import ceil, prod
from typing import Any

import numpy as np

from hydedsl.errors import ConvergenceWarning, InferenceError
from hydedsl.inference import weighting
from hydedsl.inference.averaged.averaging import with_weights_as_findings
from hydedsl.inference.averaged.runs import BATCHES, narrowed, spread, target_sizes
from hydedsl.inference.memory import require_room
from hydedsl.inference.question import Question
from hydedsl.inference.simulation import draw_the_rest
from hydedsl.inference.temporal.cloud import Cloud, distinct, picked
from hydedsl.inference.temporal.reach import foresighted, refuse_foresight
from hydedsl.inference.temporal.steps import at_step, time_axis, without_time
from hydedsl.inference.temporal.sweep import Sweep
from hydedsl.network.frame import Frame
from hydedsl.network.labels import label_text
from hydedsl.plan import Plan
from hydedsl.results.answer import Answer, Deferred, Marginal, marginal
from hydedsl.results.estimates import estimate, summed_up
from hydedsl.results.intervals import States, Weights, shares, with_intervals
from hydedsl.results.stepwise import Stepwise
from hydedsl.results.tree import Groups

PARTICLES = weighting.DRAWS
GROUPS, _FEWEST_A_GROUP = 200, 250
_COLLAPSED = 100  # Particles that count.
_MOST_GROWTH, _MOST_WORK = 10, 10**8  # The work is in particles times cells.
_REPEATED_WORK, _MOST_REPEATS = 3 * 10**7, 10

type Weighed = tuple[Weights, Sweep]
type Again = Callable[[Question, States], Weighed]
"""A new sweep, for the question with fewer targets and draws."""


def first_cloud(question: Question, is_weighed: bool = True) -> Cloud:
    groups = min(question.draws, GROUPS if is_weighed else PARTICLES)
    return Cloud(groups, max(ceil(PARTICLES / groups), _FEWEST_A_GROUP if is_weighed else 1))


def require_drawable(question: Question) -> None:
    if obstacle := weighting.obstacle_to_weighting(question):
        [problem] = obstacle.diagnostics
        hint = "give it a proper prior; or, for a parameter, `sample` first and pass the result as `posterior=`"
        raise InferenceError(problem.message.replace("weighting", "a particle filter", 1), problem.place, hint)


def swept[T](
    question: Question, rng: np.random.Generator, run: Callable[[Sweep], T], copies: float = 0
) -> tuple[T, Sweep, str]:
    """What `run` makes of a sweep, again with more particles if too few count; and a note on that.

    `run` keeps so many numbers for each particle as `copies` says.
    """
    require_drawable(question)
    cloud, cells = first_cloud(question, bool(question.informative)), sum(p.mask.size for p in question.unknown) or 1
    given = question.kept_draws(spread(question, cloud.groups))
    require_room(cloud.size * copies, target_sizes(question), "ask for fewer targets, or fewer steps")
    found = run(sweep := Sweep(question, cloud, given, rng))
    growth = min(_MOST_GROWTH, _MOST_WORK // (cloud.size * max(cells, 2 * copies)))
    if min(sweep.fewest, sweep.founders) < weighting.LEAST and growth > 1:
        found = run(sweep := Sweep(question, Cloud(cloud.groups, int(cloud.each * growth)), given, rng))
    return found, sweep, verdict(question, sweep)


def verdict(question: Question, sweep: Sweep) -> str:
    """How well the particles did. It warns if they collapsed."""
    cloud, time, labels = sweep.cloud, question.network.time, question.observations.frame.labels
    words = [f"It rests on {cloud.size:,} particles{' for each series' * bool(sweep.series)}"]
    words[0] += f", shared among {cloud.groups:,} of the posterior's draws." if cloud.groups > 1 else "."
    if sweep.lost_groups:
        words.append(f"The evidence was impossible in {sweep.lost_groups:,} draws, which were left out from there on.")
    if (fewest := min(sweep.fewest, sweep.founders)) < np.inf:
        words.append(f"At least {fewest:,.0f} count.")
    if sweep.founders < _COLLAPSED:
        message = f"Of the values drawn for the latent nodes without time, only {sweep.founders:.0f} still count."
        warnings.warn(f"{message} Use `sample`, and pass its result as `posterior=`.", ConvergenceWarning, stacklevel=2)
    elif sweep.fewest < _COLLAPSED:
        step = labels[time.name][sweep.weakest_step :][:1].tolist() if time and time.name in labels else []
        where = f" at `{time.name}` {label_text(step[0])}" if time and step else ""
        message = f"The particles' weights collapsed{where}: only {sweep.fewest:.0f} of {cloud.size:,} count."
        advice = 'Look for an outlier or a very vague start there, or use `smooth` with `method="mcmc"`.'
        warnings.warn(f"{message} {advice}", ConvergenceWarning, stacklevel=2)
    return " ".join(words)


def repeated(question: Question, again: Again, states: States) -> list[Weights]:
    """Independent sweeps within the same few draws of the posterior, for intervals."""
    question, runs = narrowed(question, list(states), GROUPS), []
    work = first_cloud(question, bool(question.informative)).size * (1 + sum(p.mask.size for p in question.unknown))
    for _ in range(int(np.clip(_REPEATED_WORK // work, 2, _MOST_REPEATS))):
        with warnings.catch_warnings(action="ignore"):
            found, sweep = again(question, states)
        is_lost = np.broadcast_to(np.isneginf(sweep.cloud.log_evidence), sweep.cloud.groups)
        for weights in found.values():
            weights[is_lost] = 0
        runs.append(found)
    return runs


def by_group(draws: Mapping[str, np.ndarray], sweep: Sweep, states: States) -> Weighed:
    return {name: shares(draws[name], sweep.cloud.groups, own) for name, own in states.items()}, sweep


def _with_intervals(answer: Answer, question: Question, again: Again) -> Answer:
    if question.draws == 1:
        return answer
    runs = partial(repeated, question, again)
    return with_intervals(answer, question.network.nodes, lambda _: question.plan.frame, runs)


def _parted(question: Question) -> tuple[list[str], list[str]]:
    """The targets with time, and those without."""
    network = question.network
    timed = [name for name in question.targets if time_axis(network, network.nodes[name]) is not None]
    return timed, [name for name in question.targets if name not in timed]


def filtered(question: Question, rng: np.random.Generator, note: str) -> Answer:
    plan, (timed, static), again = question.plan, _parted(question), deepcopy(rng)

    def run(sweep: Sweep) -> dict[str, Stepwise]:
        tables = {name: Stepwise(plan.network.nodes[name], plan.frame, plan.network.time) for name in question.targets}
        for step in sweep.steps():
            for name in timed:
                tables[name].add_draws(sweep.evaluator.at(name, step), BATCHES)
        sweep.finish()
        for name in static:
            tables[name].add_draws(sweep.evaluator.at(name, 0), BATCHES)
        return tables

    def draws() -> Any:
        """The same run once more, since few callers want what takes so much memory."""
        with warnings.catch_warnings(action="ignore"):
            found, *_ = swept(question, again, lambda sweep: _step_by_step(question, sweep, lambda _, values: values))
        return Groups(plan).nodes({name: values[None] for name, values in existing(question, found).items()})

    def weighed(few: Question, states: States) -> Weighed:
        def run(sweep: Sweep) -> Weights:
            return _step_by_step(few, sweep, lambda name, values: shares(values, sweep.cloud.groups, states[name]))

        return swept(few, spare, run)[:2]

    tables, sweep, words = swept(question, rng, run)
    marginals: dict[str, Marginal] = {name: table.marginal() for name, table in tables.items()}
    errors = {name: table.error() for name, table in tables.items()}
    note = f"{note} {words}".strip()
    answer = Answer(
        question.targets, marginals.__getitem__, "particles", False, sweep.log_evidence, errors, draws, note
    )
    spare = rng.spawn(1)[0]
    return _with_intervals(answer, question, weighed)


def _step_by_step(
    question: Question, sweep: Sweep, keep: Callable[[str, np.ndarray], np.ndarray]
) -> dict[str, np.ndarray]:
    """What is kept of each target's particles, as they are at each step. Its second axes are the step's cells."""
    network, (timed, static), found = question.network, _parted(question), dict[str, np.ndarray]()
    for step in sweep.steps():
        for name in timed:
            kept, axis = keep(name, in_all(sweep, name, step)), 1 + (time_axis(network, network.nodes[name]) or 0)
            if name not in found:
                _require_room_for(len(kept), {name: kept[0].size * sweep.length})
                found[name] = np.empty((*kept.shape[:axis], sweep.length, *kept.shape[axis:]), kept.dtype)
            found[name][at_step(axis, step)] = kept
    sweep.finish()
    found |= {name: keep(name, in_all(sweep, name, 0)) for name in static}
    return {name: found[name] for name in question.targets}


def at_one_step(
    question: Question, sweep: Sweep, step: int, names: Sequence[str], note: str, again: Again | None = None
) -> Answer:
    """Without the time dimension. Its tables are made when they are asked for, and so is a sweep `again`."""
    plan, draws = question.plan, {name: in_all(sweep, name, step) for name in names}
    nodes = {name: without_time(plan.network, node) for name, node in plan.network.nodes.items()}
    plan = replace(plan, network=replace(plan.network, nodes=nodes))
    answer = equally_weighted(plan, draws, lambda name: plan.frame, "particles", sweep.log_evidence, note)
    if (groups := sweep.cloud.groups) == 1:
        return answer

    def halves(states: States) -> list[Weights]:
        """The steps cannot be taken again, but a particle's copies lie side by side, so a group's halves differ."""
        each = sweep.cloud.each // 2
        rows = (np.arange(groups)[:, None] * sweep.cloud.each + np.arange(each)).ravel()
        return [by_group({name: draws[name][rows + start] for name in states}, sweep, states)[0] for start in (0, each)]

    return with_intervals(answer, nodes, lambda _: plan.frame, partial(repeated, question, again) if again else halves)


def equally_weighted(
    plan: Plan,
    draws: Mapping[str, np.ndarray],
    frame_for: Callable[[str], Frame],
    method: str,
    log_evidence: float | None,
    note: str,
) -> Answer:
    """`draws` are on the plan's frame, and the tables on frames that may start later. Neighbours may be alike."""

    @cache
    def tables(name: str) -> tuple[Marginal, Marginal]:
        node, frame = plan.network.nodes[name], frame_for(name)
        values = draws[name][(slice(None), *(slice(-length, None) for length in frame.shape(node)))]
        weights, exists = np.full(len(values), 1 / len(values)), frame.exists(node)
        cells = values[:, exists] if frame.is_ragged(node.axes) else values.reshape(len(values), -1)
        columns, *found = summed_up(node, frame, cells, weights, None, BATCHES)
        table, error = (np.full((*exists.shape, rows.shape[1]), np.nan) for rows in found)
        table[exists], error[exists] = found
        return marginal(node, frame, columns, table), marginal(node, frame, columns[: error.shape[-1]], error)

    def dataset() -> Any:
        return Groups(plan).nodes({name: np.array(values[None]) for name, values in draws.items()})

    marginals, errors = Deferred(list(draws), lambda n: tables(n)[0]), Deferred(list(draws), lambda n: tables(n)[1])
    return Answer(list(draws), marginals.__getitem__, method, False, log_evidence, errors, dataset, note.strip())


def in_all(sweep: Sweep, name: str, step: int) -> np.ndarray:
    values = sweep.evaluator.at(name, step)
    return np.broadcast_to(values, (sweep.cloud.size, *values.shape[1:]))


def _blank_draws(question: Question, names: Iterable[str], count: int) -> dict[str, np.ndarray]:
    shapes = {name: question.observations.frame.shape(question.network.nodes[name]) for name in names}
    _require_room_for(count, {name: prod(shape) for name, shape in shapes.items()})
    return {name: np.full((count, *shape), np.nan) for name, shape in shapes.items()}


def _require_room_for(count: int, sizes: Mapping[str, int]) -> None:
    require_room(4 * count * sum(sizes.values()), sizes, "ask for fewer targets, or fewer steps")


def existing(question: Question, draws: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """With NaN in the cells outside their series."""
    frame, nodes = question.observations.frame, question.network.nodes
    for name in draws:
        if frame.is_ragged(nodes[name].axes):
            draws[name][:, ~frame.exists(nodes[name])] = np.nan
    return draws


def smoothed(question: Question, rng: np.random.Generator, note: str) -> Answer:
    question, log_scale = with_weights_as_findings(question)
    draws, sweep, words = _lines_of_ancestors(question, rng)
    note, log_evidence, logs = f"{note} {words}".strip(), sweep.log_evidence + log_scale, np.zeros(sweep.cloud.size)
    answer = estimate(question.plan, draws, logs, None, rng, "particles", log_evidence, note, BATCHES)
    spare = rng.spawn(1)[0]
    return _with_intervals(answer, question, lambda few, states: by_group(*_lines_of_ancestors(few, spare)[:2], states))


def _lines_of_ancestors(question: Question, rng: np.random.Generator) -> tuple[dict[str, np.ndarray], Sweep, str]:
    """Each last particle's is a path of the targets."""
    plan, network = question.plan, question.plan.network
    time = network.time.name if network.time else None
    late = {name for name in foresighted(question) if time_axis(network, network.nodes[name]) is not None}

    def run(sweep: Sweep) -> dict[str, np.ndarray]:
        held = sweep.cloud.values.keys() & {*sweep.lasting, *question.given}
        timed = [name for name in held if time in network.nodes[name].axes]
        paths, pending, parents = _blank_draws(question, timed, sweep.cloud.size), [], []
        sweep.on_resampling = lambda picks: pending.append(picks.astype(np.int32))
        for step in sweep.steps():
            for name in timed:
                paths[name][at_step(1 + network.nodes[name].axes.index(time or ""), step)] = sweep.evaluator.at(
                    name, step
                )
            parents.append(pending.pop() if pending else None)
        sweep.finish()
        line = pending.pop() if pending else None
        for step in reversed(range(sweep.length)):
            for name in timed if line is not None else ():
                assert line is not None
                node = network.nodes[name]
                place = at_step(1 + node.axes.index(time or ""), step)
                paths[name][place] = picked(paths[name][place], without_time(network, node).axes, sweep.series, line)
            if (picks := parents.pop()) is not None:
                line = picks if line is None else np.take_along_axis(picks, line, axis=-1)
                if (count := distinct(line)) < sweep.fewest:
                    sweep.fewest, sweep.weakest_step = count, step
        return existing(question, paths) | {name: in_all(sweep, name, 0) for name in held if name not in timed}

    copies = 2 * sum(piece.mask.size for piece in question.unknown)
    paths, sweep, words = swept(question, rng, run, copies)
    refuse_foresight(network, late.intersection(sweep.lasting), "a particle filter")
    rest = [piece for piece in question.unknown if piece.node.name not in sweep.lasting]
    values, size = draw_the_rest(plan, rest, paths, sweep.cloud.size, rng).values, sweep.cloud.size
    draws = {n: np.broadcast_to(values[n], (size, *plan.frame.shape(network.nodes[n]))) for n in question.targets}
    return draws, sweep, words
