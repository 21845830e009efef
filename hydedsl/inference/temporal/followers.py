"""The ways to follow a chain step by step. A follower never changes: each step gives an answer and a new one."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Protocol

import numpy as np

from hydedsl.errors import DataError, HydeError, listing
from hydedsl.inference.exact.case import Impossible
from hydedsl.inference.exact.graph import OutOfReach, refusal
from hydedsl.inference.question import Question
from hydedsl.inference.temporal.chains import by_chain_engine
from hydedsl.inference.temporal.engine import Belief, Engine
from hydedsl.inference.temporal.outset import Outset
from hydedsl.inference.temporal.recent import Recent
from hydedsl.inference.temporal.steps import without_time
from hydedsl.inference.widening import DRAWS
from hydedsl.network.network import Node, Role, reachable
from hydedsl.results.answer import Answer, Deferred, Intervals

_MOST_COPIED, _FEWEST_DRAWS, _MOST_DRAWS = 50_000, 100, 1000
_MOST_PROBED = 16

type Values = Mapping[str, np.ndarray]


class Follower(Protocol):
    def after(self, label: np.ndarray, data: Values) -> "tuple[Answer, Follower]": ...


def follower_for(outset: Outset, named: Sequence[str] | None, method: str, rng: np.random.Generator) -> Follower:
    """An exact one if it gets through some trial steps. Where a blank might stop it, particles run beside it."""
    shown, followed = outset.targets(named, "a tracker")

    def particles(note: str) -> "ByParticles":
        from hydedsl.inference.temporal.particles import GROUPS

        return ByParticles(Recent.at(outset, followed, GROUPS), shown, rng, note)

    if method == "particles":
        return particles("")
    frame, nodes = outset.frame(1), outset.network.nodes
    cells = 1 + sum(prod(frame.shape(nodes[name])) for name in followed)
    recent = Recent.at(outset, followed, int(np.clip(_MOST_COPIED // cells, _FEWEST_DRAWS, _MOST_DRAWS)))
    exact = Exactly(recent.in_each_draw(), {name: without_time(outset.network, nodes[name]) for name in shown})
    try:
        is_safe = _survives_blanks(exact, outset)
    except OutOfReach as reason:
        if method == "exact":
            raise refusal(reason, "exact tracking", "leave `method` out, to use particles") from None
        return particles(f"There is no exact answer within reach, because {reason}.")
    return Guarded(exact, None if is_safe or method == "exact" else particles(""))


def joined(one: Follower, other: Follower, dimension: str) -> Follower | None:
    """One for the series of both, end to end along a dimension, if they are followed exactly and alike."""
    if not (isinstance(one, Guarded) and isinstance(other, Guarded)) or one.spare or other.spare:
        return None
    ours, theirs = one.exact, other.exact
    if ours.engine is not theirs.engine or not (recent := ours.recent.joined(theirs.recent, dimension)):
        return None
    if (belief := ours.engine.joined(ours.belief, theirs.belief, dimension)) is None:
        return None
    total = _sum(ours.log_evidence, theirs.log_evidence)
    return Guarded(replace(ours, recent=recent, belief=belief, log_evidence=total), None)


def _sum(log_evidence: float | None, other: float | None) -> float | None:
    return None if log_evidence is None or other is None else log_evidence + other


def _survives_blanks(exact: "Exactly", outset: Outset) -> bool:
    """It is tried on the first step's data again and again, and raises `OutOfReach` if it fails even there."""
    data, count = outset.step.values, min(outset.special_steps, _MOST_PROBED) + 1
    blank = {name: array for name, array in data.items() if not outset.network.nodes[name].lines}
    labels = outset.frame(count + 2).labels[outset.time][:, None]
    try:
        for label in labels[:count]:
            exact = exact.after(label, data)[1]
        with suppress(OutOfReach):
            exact.after(labels[-2], blank)[1].after(labels[-1], data)
            return outset.special_steps <= _MOST_PROBED
    except HydeError:
        pass  # Data that cannot be repeated tells nothing. If it is wrong, the real step says so.
    return False


@dataclass(frozen=True)
class Exactly:
    """`shown` has the targets without time."""

    recent: Recent
    shown: Mapping[str, Node]
    belief: Belief | None = None
    log_evidence: float | None = 0.0
    engine: Any = None

    def after(self, label: np.ndarray, data: Values, without: str | None = None) -> "tuple[Answer, Exactly]":
        """The target to go `without` is one that nothing reads."""
        question = self.recent.question(label, data)
        asked = replace(question, targets=[n for n in question.targets if n != without]) if without else question

        def resume(engine: Engine) -> tuple[Answer, Belief, Any]:
            return *engine.resume(self.belief), type(engine)

        try:
            answer, belief, engine = resume(self.engine(asked)) if self.engine else by_chain_engine(asked, resume)
        except Impossible:
            if self.recent.copied:
                raise OutOfReach("the evidence is impossible in some draws") from None
            findings = listing(f"`{name}`" for name in question.findings)
            hint = "check the data, or replace a probability of 0 in the model by a small one"
            raise DataError(f"after the steps before it, this data of {findings} is impossible", hint=hint) from None
        total = _sum(self.log_evidence, answer.log_evidence)
        names = [name for name in self.shown if name != without]
        if self.recent.copied:
            answer = self._averaged(answer, question, names)
        else:
            answer = replace(
                answer, names=names, compute=Deferred(names, answer.compute).__getitem__, log_evidence=total
            )
        return answer, Exactly(self.recent.after(question), self.shown, belief, total, engine)

    def _averaged(self, answer: Answer, question: Question, names: list[str]) -> Answer:
        from hydedsl.inference.averaged.by_chains import outcomes
        from hydedsl.inference.averaged.runs import BATCHES
        from hydedsl.results.tally import Tally

        frame, nodes = question.observations.frame, {name: self.shown[name] for name in names}
        count = len(frame.labels[DRAWS])
        tallies = {name: Tally(node, frame, min(count, BATCHES), True, count) for name, node in nodes.items()}
        for name, weights, found in outcomes(answer, nodes, frame, count):
            tallies[name].add(np.arange(count) / count, weights, found)
        marginals = Deferred(names, lambda name: tallies[name].marginal())
        errors = Deferred(names, lambda name: tallies[name].error()) if count > 1 else None
        note = f"It is exact within each of {count:,} of the posterior's draws."
        intervals = Intervals(names, lambda name: tallies[name].interval())
        return Answer(names, marginals.__getitem__, "exact", False, None, errors, note=note, interval=intervals)


@dataclass(frozen=True)
class ByParticles:
    recent: Recent
    shown: Sequence[str]
    rng: np.random.Generator
    note: str
    cloud: Any = None

    def after(self, label: np.ndarray, data: Values) -> "tuple[Answer, ByParticles]":
        from hydedsl.inference.temporal import particles
        from hydedsl.inference.temporal.sweep import Sweep

        recent, rng = self.recent, deepcopy(self.rng)
        question = recent.question(label, data, is_held=True)
        particles.require_drawable(question)
        cloud = self.cloud or replace(particles.first_cloud(question), ring=recent.depth + 1)
        given = recent.kept.arrays if recent.kept and not recent.count else {}
        sweep = Sweep(question, cloud.copy(recent.count - len(recent.labels)), given, rng, True, self._uncertain())
        [step] = sweep.steps(len(recent.labels))
        sweep.finish()
        note = f"{self.note} {particles.verdict(question, sweep)}".strip()
        answer = particles.at_one_step(question, sweep, step, self.shown, note)
        return answer, replace(self, recent=recent.after(question), rng=rng, cloud=sweep.cloud)

    def _uncertain(self) -> set[str]:
        """All that may ever differ within a draw of the posterior, since any cell with time may be blank."""
        recent, kept = self.recent, self.recent.kept.cells if self.recent.kept else {}
        drawn = (
            name
            for name, node in recent.network.nodes.items()
            if node.role is Role.RANDOM and name in recent.targets and not (name in kept and kept[name].all())
        )
        return reachable(recent.network.graph, drawn) & set(recent.targets)


@dataclass(frozen=True)
class Guarded:
    """An exact follower, and the particles that take over if a step is out of its reach."""

    exact: Exactly
    spare: ByParticles | None

    def after(self, label: np.ndarray, data: Values) -> tuple[Answer, Follower]:
        try:
            answer, exact = self.exact.after(label, data)
        except OutOfReach as reason:
            return self._instead(label, data, reason)
        spare = None
        with suppress(HydeError), warnings.catch_warnings(action="ignore"):
            spare = self.spare and self.spare.after(label, data)[1]
        return answer, Guarded(exact, spare)

    def _instead(self, label: np.ndarray, data: Values, reason: OutOfReach) -> tuple[Answer, Follower]:
        if not self.spare:
            raise refusal(
                reason, "an exact answer for this step", 'start a tracker with `method="particles"`'
            ) from None
        note = f"There is no exact answer within reach, because {reason}."
        sampled, spare = self.spare.after(label, data)
        if reason.node in self.exact.recent.targets and not self.exact.recent.network.graph.out_degree(reason.node):
            with suppress(OutOfReach):
                answer, exact = self.exact.after(label, data, without=reason.node)
                whole = answer.completed_by(sampled.names, lambda: sampled, note) if reason.node in sampled else answer
                return whole, Guarded(exact, spare)
        return replace(sampled, note=f"{note} {sampled.note}"), replace(spare, note=note)
