"""The steady state of a chain whose inputs stay as they are."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from hydedsl.data import Data
from hydedsl.data.one_step import StepReader
from hydedsl.errors import DataError, InferenceError
from hydedsl.evaluate.order import components
from hydedsl.inference.exact.graph import OutOfReach, refusal
from hydedsl.inference.question import Question
from hydedsl.inference.temporal.chains import by_chain_engine
from hydedsl.inference.temporal.engine import Engine
from hydedsl.inference.temporal.outset import Outset, first_label, inherited_labels
from hydedsl.inference.temporal.steps import without_time
from hydedsl.network.network import Network
from hydedsl.plan.reach import counts_steps
from hydedsl.results.answer import MOMENTS, Answer, Deferred, Intervals, Marginal, no_error

if TYPE_CHECKING:
    from hydedsl.inference.temporal.sweep import Sweep
    from hydedsl.results.intervals import States

_FEWER_STEPS, _MOST_STEPS = (1, 300), 10_000
_SETTLING_STEPS, _CLOSE = (16, 64, 256, 1024, 4096), 0.01


class _Restless(OutOfReach):
    pass


def stationary(
    network: Network, named: Sequence[str] | None, inputs: Data | None, posterior: Any, rng: np.random.Generator
) -> Answer:
    reader, fit = StepReader(network), None
    if posterior is not None:
        from hydedsl.results.stored import read_fit

        fit = read_fit(network, posterior)
    labels = inherited_labels(fit, reader.mentioned(inputs))
    outset = Outset(
        network, reader.read(inputs, labels, any_node=True), first_label(network, fit), fit, frozenset(labels)
    )
    steady, targets = _Steady(outset), outset.targets(named, "a steady state")[0]
    try:
        with suppress(OutOfReach):
            return steady.exactly(targets)
        return steady.one_by_one(targets, rng)
    except OutOfReach as reason:
        hint = "give the parameters numbers or a `posterior=`; for a nonlinear model, `forecast` far ahead"
        raise refusal(reason, "the steady state", hint) from None


class _Steady:
    def __init__(self, outset: Outset) -> None:
        self._outset, self._network = outset, outset.network
        self._delays = sum(outset.lags.values())  # They add up along a path.

    def exactly(self, names: Sequence[str]) -> Answer:
        for steps in _FEWER_STEPS:
            with suppress(_Restless):
                return self._solved(self._question(names, steps), _for_ever)
        return self._solved(self._question(names, _MOST_STEPS), _for_ever)

    def one_by_one(self, names: Sequence[str], rng: np.random.Generator) -> Answer:
        """Targets without an exact answer are drawn when one is asked for, if the chains behind them have one."""
        found: dict[str, Answer] = {}
        for name in names:
            with suppress(OutOfReach):
                found[name] = self.exactly([name])
        question = self._question([name for name in names if name not in found], 1)
        cycles = (name for group, is_cycle in components(self._network.graph) if is_cycle for name in group)
        chains = [name for name in cycles if name in question.ancestors(question.targets)]
        for name in set(chains) - found.keys():
            self.exactly([name])

        @cache
        def drawn() -> Answer:
            return self._drawn(names, chains, rng)

        if not found:
            return drawn()
        loosest = min(found.values(), key=lambda each: each.exact)
        errors = Deferred(list(found), lambda name: (found[name].error or {name: no_error(found[name][name])})[name])
        exact = replace(
            loosest,
            names=list(found),
            compute=lambda name: found[name][name],
            error=errors if loosest.error else None,
            note=" ".join(dict.fromkeys(filter(None, (each.note for each in found.values())))),
            interval=Intervals(list(found), lambda name: found[name].interval.get(name)),
        )
        if len(found) == len(names):
            return exact
        return replace(exact, note=exact.note or "It is exact.").completed_by(names, drawn, "")

    def _drawn(self, names: Sequence[str], chains: Sequence[str], rng: np.random.Generator) -> Answer:
        from hydedsl.inference.temporal import particles

        steps = max((self._steps_to_settle(name) for name in chains), default=0)
        question = self._question(names, 1 + 2 * steps)

        def run(sweep: "Sweep") -> int:
            *_, last = sweep.steps(first_shown=sweep.length - 1)
            sweep.finish()
            return last

        def again(few: Question, states: "States") -> particles.Weighed:
            last, sweep, _ = particles.swept(few, rng, run)
            return particles.by_group({name: particles.in_all(sweep, name, last) for name in states}, sweep, states)

        last, sweep, words = particles.swept(question, rng, run)
        answer = particles.at_one_step(question, sweep, last, names, f"{words} They ran for {last + 1:,} steps.", again)
        return replace(answer, log_evidence=None)

    def _steps_to_settle(self, name: str) -> int:
        for steps in _SETTLING_STEPS:
            with suppress(_Restless):
                question = self._question([name], steps)
                limit, reached = (self._solved(question, solve)[name] for solve in (_for_ever, _at_the_end))
                if _are_close(reached, limit):
                    return steps
        message = (
            f"`{name}` is still far from its steady state after {steps:,} steps, so what follows from it is not drawn"
        )
        raise InferenceError(message, self._network.nodes[name].span, f"ask for `{name}` alone, in `targets`")

    def _question(self, names: Sequence[str], steps: int) -> Question:
        outset = self._outset
        kept, fitted_inputs, fixed = outset.reused
        observations = outset.observations(outset.special_steps + self._delays + steps)
        observations = replace(observations, values={**fitted_inputs, **observations.values})
        question = Question(self._network, observations, names, {}, kept, fixed)
        _require_constancy(question, outset)
        return question

    def _solved(self, question: Question, by: Callable[[Engine], Answer]) -> Answer:
        def solve(asked: Question) -> Answer:
            _require_rest(asked, self._outset.time, self._delays)
            return by_chain_engine(asked, by)

        if not question.kept:
            return solve(question)
        from hydedsl.inference.averaged import averaging, by_copies

        nodes = {name: without_time(self._network, self._network.nodes[name]) for name in question.targets}
        return averaging.tallied_answer(question, by_copies.answered(question, solve, nodes))


def _for_ever(engine: Engine) -> Answer:
    return engine.stationary()


def _at_the_end(engine: Engine) -> Answer:
    return engine.resume(None)[0]


def _are_close(reached: Marginal, limit: Marginal) -> bool:
    gap = reached.sub(limit, fill_value=0).abs()
    if not limit.axes[-1].equals(MOMENTS):
        return bool((gap.to_numpy() <= _CLOSE).all())
    return bool(np.all(gap["mean"] + gap["sd"] <= _CLOSE * limit["sd"] + 1e-9 * (1 + abs(limit["mean"]))))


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
            if is_general and counts_steps(line.law, outset.time):
                message = f"there is no steady state, because the law of `{name}` changes with `{outset.time}`"
                raise InferenceError(message, line.span, "`forecast` some steps instead")
