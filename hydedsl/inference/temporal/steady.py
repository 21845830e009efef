"""The steady state of a chain whose inputs stay as they are."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hydedsl.data import Data
from hydedsl.data.one_step import StepReader
from hydedsl.errors import DataError, InferenceError
from hydedsl.inference.exact.graph import OutOfReach, refusal
from hydedsl.inference.question import Question
from hydedsl.inference.temporal.chains import by_chain_engine
from hydedsl.inference.temporal.outset import Outset, first_label, inherited_labels
from hydedsl.inference.temporal.reach import without_time
from hydedsl.network.expressions import Lag, Position, Ref, Term, children
from hydedsl.network.network import Network
from hydedsl.results.answer import Answer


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
    observations = outset.observations(outset.special_steps + max(outset.lags.values(), default=0) + 1)
    observations = replace(observations, values={**fitted_inputs, **observations.values})
    question = Question(network, observations, targets, {}, kept, fixed)
    _require_constancy(question, outset)

    def solve(asked: Question) -> Answer:
        return by_chain_engine(asked, lambda engine: engine.stationary())

    try:
        if not kept:
            return solve(question)
        from hydedsl.inference.averaged import averaging, by_copies

        nodes = {name: without_time(network, network.nodes[name]) for name in targets}
        return averaging.tallied_answer(question, by_copies.answered(question, solve, nodes))
    except OutOfReach as reason:
        hint = "give the parameters numbers or a `posterior=`; for a nonlinear model, `forecast` far ahead"
        raise refusal(reason, "the steady state", hint) from None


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
