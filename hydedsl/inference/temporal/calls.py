"""What `Model`'s questions about time do: bind the data, and hand it to the choice of an engine."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from hydedsl.data import Data
from hydedsl.display.scene import Scene
from hydedsl.errors import InferenceError
from hydedsl.inference.choice import answered, filtered_exactly
from hydedsl.inference.exact.case import Impossible
from hydedsl.inference.exact.graph import OutOfReach
from hydedsl.inference.options import check_count, check_method, generator
from hydedsl.inference.queries import Queries
from hydedsl.inference.question import Question, ask
from hydedsl.inference.temporal.reach import foresighted, refuse_foresight
from hydedsl.inference.temporal.steps import time_axis
from hydedsl.network.network import reachable
from hydedsl.results.answer import Answer

if TYPE_CHECKING:
    from hydedsl.inference.temporal.tracker import Tracker

_STEPWISE = ("auto", "exact", "particles")


class Temporal:
    def __init__(self, queries: Queries) -> None:
        self._queries, self._network = queries, queries.network
        self._timed = [name for name, node in self._network.nodes.items() if time_axis(self._network, node) is not None]
        if not self._timed:
            hint = "declare it, as in `time t`, and write nodes such as `x[t]`; or use `query`"
            raise InferenceError("this model has no nodes over a time", hint=hint)

    def _question(self, data: Data | None, targets: Any, posterior: Any, afresh: Sequence[str] = ()) -> Question:
        """Cells that no data bears on may lack their inputs, unless the caller named them."""
        names = self._queries.names(targets)
        if posterior is None:
            return replace(ask(self._network, names, data), may_lack_inputs=targets is None)
        from hydedsl.inference.averaged.fitted import ask_with
        from hydedsl.results.stored import read_fit

        fit = read_fit(self._network, posterior)
        # States that `keep` left out of the posterior are inferred again.
        afresh = [*afresh, *(name for name in self._timed if name in fit.sampled and not fit.holds(name))]
        question = ask_with(fit, self._network, names, data, afresh=afresh)
        return replace(question, may_lack_inputs=question.may_lack_inputs or targets is None)

    def _in_turn(self, question: Question, targets: Any, what: str, is_final: bool) -> Question:
        """Without the default targets that look ahead. Those that have no time may stay, if the data `is_final`."""
        late = foresighted(question)
        barred = reachable(question.plan.network.graph, late.intersection(self._timed)) if is_final else late
        asked = barred.intersection(question.targets) if targets is not None else ()
        refuse_foresight(self._network, {*late.intersection(question.findings), *asked}, what)
        if barred.isdisjoint(question.targets):
            return question
        return replace(question, targets=[name for name in question.targets if name not in barred])

    def smooth(self, data: Data | None, targets: Any, posterior: Any, method: str, seed: Any) -> Answer:
        check_method(method, (*_STEPWISE, "weighting", "mcmc"), "smoothing")
        return self._queries.answer(self._question(data, targets, posterior), method, seed, long=1)

    def filter(self, data: Data | None, targets: Any, posterior: Any, method: str, seed: Any) -> Answer:
        check_method(method, _STEPWISE, "filtering")
        rng = generator(seed)
        question = self._in_turn(self._question(data, targets, posterior, self._timed), targets, "a filter", True)
        if question.kept and not question.informative and method != "particles":
            return self._queries.answer(question, method, rng)  # No step tells anything about another.

        def by_particles(asked: Question, note: str) -> Answer:
            from hydedsl.inference.temporal.particles import filtered

            return filtered(asked, rng, note)

        def within_each_draw(asked: Question) -> Answer:
            from hydedsl.inference.averaged import averaging, by_copies

            try:
                run = by_copies.answered(asked, exactly)
            except Impossible:
                raise OutOfReach("the evidence is impossible in some draws") from None
            return replace(averaging.tallied_answer(asked, run), sample=lambda: by_particles(question, "").draws)

        exactly = partial(filtered_exactly, insist=method == "exact")
        with self._queries.blaming(question):
            answer = answered(question, method, within_each_draw if question.kept else exactly, by_particles)
        return answer.set_in(self._queries.scene_of(question))

    def forecast(
        self, data: Data | None, steps: int, inputs: Data | None, targets: Any, posterior: Any, method: str, seed: Any
    ) -> Answer:
        from hydedsl.inference.temporal.forecasts import forecast
        from hydedsl.inference.temporal.horizon import Horizon

        check_method(method, (*_STEPWISE, "mcmc"), "forecasts")
        check_count("steps", steps)
        rng, past = generator(seed), replace(self._question(data, targets, posterior), may_lack_inputs=True)
        past = self._in_turn(past, targets, "a forecast", False)
        with self._queries.blaming(past):
            horizon = Horizon(past, int(steps), inputs)
            answer = forecast(horizon, method, self._queries.smoothed_exactly, rng, targets is not None)
        return answer.set_in(self._queries.scene_of(past))

    def stationary(self, inputs: Data | None, targets: Any, posterior: Any, seed: Any) -> Answer:
        from hydedsl.inference.temporal.steady import stationary

        answer = stationary(self._network, self._named(targets), inputs, posterior, generator(seed))
        return answer.set_in(Scene(self._queries.as_written))

    def tracker(self, targets: Any, posterior: Any, method: str, seed: Any) -> "Tracker":
        from hydedsl.inference.temporal.tracker import Tracker

        check_method(method, _STEPWISE, "a tracker")
        return Tracker(self._network, self._named(targets), posterior, method, generator(seed))

    def _named(self, targets: Any) -> Sequence[str] | None:
        return None if targets is None else self._queries.names(targets)
