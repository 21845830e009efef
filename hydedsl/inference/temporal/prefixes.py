"""Filtering by the general exact engine: a question for each step, from which the later ones are cut."""

from dataclasses import replace
from math import prod

import numpy as np

from hydedsl.inference.exact.case import case_of
from hydedsl.inference.exact.graph import OutOfReach
from hydedsl.inference.exact.system import system_for
from hydedsl.inference.question import Question
from hydedsl.inference.temporal.steps import at_step, steps_of, time_axis
from hydedsl.results.answer import MOMENTS, Answer, state_index
from hydedsl.results.mixtures import summary
from hydedsl.results.stepwise import Stepwise

# Beyond these, particles are much quicker.
_MOST_STEPS, _MOST_WORK = 500, 2 * 10**7


def filtered_by_prefixes(question: Question, insist: bool) -> Answer:
    network, frame = question.network, question.observations.frame
    assert network.time
    length = len(frame.labels[network.time.name])
    cells = sum(piece.mask.size for piece in (*question.unknown, *question.plan.observed))
    if not insist and (length > _MOST_STEPS or length * cells > _MOST_WORK):
        raise OutOfReach(f"it would take an elimination for each of {length:,} steps")
    whole = case_of(system_for(question)).answer(question.targets)
    axes = {name: axis for name in question.targets if (axis := time_axis(network, network.nodes[name])) is not None}
    tables = {name: Stepwise(network.nodes[name], frame, network.time) for name in axes}
    for step in range(length):
        found = case_of(system_for(_up_to(question, step, list(axes)))).marginals(list(axes))
        for name, axis in axes.items():
            node, shape = network.nodes[name], frame.shape(network.nodes[name])
            if whole[name].columns.equals(MOMENTS):
                rows = np.arange(prod(shape)).reshape(shape)[at_step(axis, step)].ravel()
                tables[name].add(MOMENTS, summary(*found.mixture(name)[:, rows]))
            else:
                states, table = found.by_state(name)
                tables[name].add(state_index(node, frame, states), table[at_step(axis, step)].reshape(-1, len(states)))
    marginals = {name: tables[name].marginal() if name in tables else whole[name] for name in question.targets}
    return replace(whole, compute=marginals.__getitem__)


def _up_to(question: Question, step: int, targets: list[str]) -> Question:
    network, observations = question.network, question.observations
    lines, random = dict(observations.lines), {*question.findings, *(piece.node.name for piece in question.unknown)}
    for name in lines.keys() & random:
        if (axis := time_axis(network, node := network.nodes[name])) is not None:
            lines[name] = np.where(steps_of(network, node, lines[name].shape[axis]) <= step, lines[name], -1)
    return replace(question, observations=replace(observations, lines=lines), targets=targets)
