"""The choice of an engine: those for chains, the general exact one, and then one that samples."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache

import networkx as nx
import numpy as np

from hydedsl.inference.exact.case import case_of
from hydedsl.inference.exact.graph import OutOfReach, refusal
from hydedsl.inference.question import Question
from hydedsl.inference.temporal.chains import by_chain_engine, steps_in
from hydedsl.network.network import reachable
from hydedsl.results.answer import Answer

type Exactly = Callable[[Question], Answer]
type Sampled = Callable[[Question, str], Answer]
"""It takes the note that says why there is no exact answer."""


def answered(question: Question, method: str, exactly: Exactly, sampled: Sampled) -> Answer:
    """Exact if the method allows that and it can be had: for all the targets, or else for some."""
    if method not in ("auto", "exact"):
        return sampled(question, "")
    try:
        return exactly(question)
    except OutOfReach as reason:
        if method == "exact":
            raise refusal(reason, "exact inference", "leave `method` out, to sample") from None
        note, obstacle = f"There is no exact answer within reach, because {reason}.", reason.node
    if (exact := _exact_part(question, obstacle, exactly)) is None:
        return sampled(question, note)
    if steps_in(question):
        return exact.completed_by(question.targets, cache(lambda: sampled(question, note)), note)
    return sampled(question, note).improved_by(exact)


def _exact_part(question: Question, obstacle: str | None, exactly: Exactly) -> Answer | None:
    """For the targets that no node in the way bears on; or for a chain's states."""
    part = question
    while obstacle and (fewer := _clear_of(part, obstacle)):
        try:
            answer = exactly(fewer)
            return answer if fewer.findings == question.findings else replace(answer, log_evidence=None)
        except OutOfReach as reason:
            part, obstacle = fewer, reason.node
    if steps_in(question):
        needed = {piece.node.name for piece in question.plan.needed}
        if 0 < len(rest := [name for name in question.targets if name in needed]) < len(question.targets):
            with suppress(OutOfReach):
                return exactly(replace(question, targets=rest))
    return None


def _clear_of(question: Question, obstacle: str) -> Question | None:
    """Without the targets that descend from it; or else without all that unknown cells link to it.

    The findings there tell nothing of the other targets, so they are set by force.
    """
    behind = reachable(question.network.graph, [obstacle])
    if 0 < len(rest := [name for name in question.targets if name not in behind]) < len(question.targets):
        return replace(question, targets=rest)
    if steps_in(question):
        return None
    pieces = (*question.unknown, *question.informative)
    links = nx.Graph((piece.node.name, parent) for piece in pieces for parent in piece.parents & question.uncertain)
    linked = nx.node_connected_component(links, obstacle) if obstacle in links else set()
    rest = [name for name in question.targets if name not in linked]
    if not rest or not (forced := linked.intersection(question.findings) - question.uncertain):
        return None
    lines = {
        name: np.full_like(own, -1) if name in forced else own for name, own in question.observations.lines.items()
    }
    return replace(question, targets=rest, observations=replace(question.observations, lines=lines))


def smoothed_exactly(question: Question, general: Exactly, chains_first: bool = True) -> Answer:
    """If all decline, the reason is the general engine's."""
    if chains_first:
        with suppress(OutOfReach):
            return by_chain_engine(question, lambda engine: engine.smooth())
    try:
        return general(question)
    except OutOfReach:
        if not chains_first:
            with suppress(OutOfReach):
                return by_chain_engine(question, lambda engine: engine.smooth())
        raise


def filtered_exactly(question: Question, insist: bool) -> Answer:
    from hydedsl.inference.exact.system import system_for
    from hydedsl.inference.temporal.prefixes import filtered_by_prefixes

    with suppress(OutOfReach):
        return by_chain_engine(question, lambda engine: engine.filter())
    if not question.informative:
        return case_of(system_for(question)).answer(question.targets)
    return filtered_by_prefixes(question, insist)
