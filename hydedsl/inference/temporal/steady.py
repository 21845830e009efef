"""The steady state of a chain whose inputs stay as they are."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from hydedsl.data import Data
from hydedsl.data.one_step import StepReader
from hydedsl.errors import DataError, InferenceError
from hydedsl.evaluate.order import components
from hydedsl.inference.exact.graph import OutOfReach, refusal
from hydedsl.inference.question import Question
from hydedsl.inference.temporal.chains import by_chain_engine
from hydedsl.inference.temporal.outset import Outset, first_label, inherited_labels
from hydedsl.inference.temporal.reach import without_time
from hydedsl.network.expressions import Lag, Position, Ref, Term, children
from hydedsl.network.network import Network
from hydedsl.results.answer import Answer

_FEWER_STEPS, _MOST_STEPS = (1, 300), 10_000


class _Restless(OutOfReach):
    pass


def stationary(network: Network, named: Sequence[str] | None, inputs: Data | None, posterior: Any) -> Answer:
    reader, fit = StepReader(network), None
    if posterior is not None:
        from hydedsl.results.stored import read_fit

        fit = read_fit(network, posterior)
    labels = inherited_labels(fit, reader.mentioned(inputs))
    outset = Outset(
        network, reader.read(inputs, labels, any_node=True), first_label(network, fit), fit, frozenset(labels)
    )
    (kept, fitted_inputs, fixed), (targets, _) = outset.reused, outset.targets(named, "a steady state")
    delays = sum(outset.lags.values())  # They add up along a path.

    def solve(asked: Question) -> Answer:
        _require_rest(asked, outset.time, delays)
        return by_chain_engine(asked, lambda engine: engine.stationary())

    def after(steps: int) -> Answer:
        observations = outset.observations(outset.special_steps + delays + steps)
        observations = replace(observations, values={**fitted_inputs, **observations.values})
        question = Question(network, observations, targets, {}, kept, fixed)
        _require_constancy(question, outset)
        if not kept:
            return solve(question)
        from hydedsl.inference.averaged import averaging, by_copies

        nodes = {name: without_time(network, network.nodes[name]) for name in targets}
        return averaging.tallied_answer(question, by_copies.answered(question, solve, nodes))

    try:
        for steps in _FEWER_STEPS:
            with suppress(_Restless):
                return after(steps)
        return after(_MOST_STEPS)
    except OutOfReach as reason:
        hint = "give the parameters numbers or a `posterior=`; for a nonlinear model, `forecast` far ahead"
        raise refusal(reason, "the steady state", hint) from None


def _require_rest(question: Question, time: str, delays: int) -> None:
    """A recursion in which nothing is drawn is an input to the engines, and must have come to rest."""
    plan = question.plan
    for name in (name for names, is_cycle in components(plan.network.graph) if is_cycle for name in names):
        if name in plan.settled:
            rows = np.moveaxis(plan.known.values[name], plan.network.nodes[name].axes.index(time), 0)
            if not np.isfinite(rows[-1]).all() or not np.allclose(rows[-1 - delays :], rows[-1], 1e-13, 1e-15):
                raise _Restless(f"the recursion of `{name}` does not come to rest within {_MOST_STEPS:,} steps", name)


def _require_constancy(question: Question, outset: Outset) -> None:
    network = question.network
    for name in (name for name in outset.step.values if network.nodes[name].lines):
        raise DataError(f"`{name}` is not an input", hint="a steady state takes no evidence; `replace` changes a node")
    for name in sorted(question.ancestors(question.targets), key=list(network.nodes).index):
        if not (node := network.nodes[name]).lines and name not in question.observations.values:
            hint = f'say at what value it stays: `stationary({{"{name}": ...}})`'
            raise DataError(f"the steady state depends on the input `{name}`", node.span, hint)
        axis = node.axes.index(outset.time) if name in outset.timed else None
        for line in node.lines if axis is not None else ():
            is_general = (question.observations.lines[name].take(-1, axis) == node.lines.index(line)).any()
            if is_general and _counts_steps(line.law, outset.time):
                message = f"there is no steady state, because the law of `{name}` changes with `{outset.time}`"
                raise InferenceError(message, line.span, "`forecast` some steps instead")


def _counts_steps(term: Term, time: str) -> bool:
    """Whether it uses the step other than to index a node."""
    if isinstance(term, Position | Lag):
        return term.dimension == time
    inner = (part for part in children(term) if not (isinstance(term, Ref) and isinstance(part, Position | Lag)))
    return any(_counts_steps(part, time) for part in inner)
