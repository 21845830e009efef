"""What `Model`'s questions about decisions do: pose the problem, and hand it to an engine."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, partial
from math import isclose
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hydedsl.data import Data
from hydedsl.decisions.absorbing import in_some_form
from hydedsl.decisions.agenda import Affected
from hydedsl.decisions.comparison import Outcome, comparison_of, policies_in
from hydedsl.decisions.diagram import Diagram, diagram_of, diagram_of_tables
from hydedsl.decisions.exact import Solved, implied_choices, outcomes_of
from hydedsl.decisions.means import with_means
from hydedsl.decisions.problem import Cell, Problem, pose
from hydedsl.decisions.strategy import Strategy, Worth
from hydedsl.decisions.tabling import policies_of
from hydedsl.errors import InferenceError, listing
from hydedsl.inference.exact.case import Impossible
from hydedsl.inference.exact.graph import OutOfReach, refusal
from hydedsl.inference.exact.splitting import with_gates_inlined
from hydedsl.inference.options import check_count, check_method, generator, node_names
from hydedsl.inference.queries import Queries
from hydedsl.network.decisions import decisions_in_order, unknowable
from hydedsl.network.network import Network, Role
from hydedsl.network.tables import tables_of

if TYPE_CHECKING:
    from hydedsl.decisions.simulated.engine import Simulated

_FEWEST_DRAWS, _MOST_DRAWS = 100, 10**8


@dataclass(frozen=True)
class Options:
    method: str
    draws: int | None
    seed: Any

    def __post_init__(self) -> None:
        check_method(self.method, ("auto", "exact", "simulation"), "decisions")
        if self.draws is not None:
            check_count("draws", self.draws, _FEWEST_DRAWS, _MOST_DRAWS)
        generator(self.seed)

    @cached_property
    def key(self) -> int:
        """All the luck of one call follows from it."""
        return int(generator(self.seed).integers(2**63))


class Decisions:
    """It keeps what can be worked out once for a network."""

    def __init__(self, network: Network) -> None:
        if not any(node.role is Role.UTILITY for node in network.nodes.values()):
            hint = "add a line such as `utility Profit = ...`"
            raise InferenceError("this model has no utility to maximise", hint=hint)
        self._tables, self._order = tables_of(network, with_decisions=True), decisions_in_order(network)
        self._network = network if self._tables else with_gates_inlined(network)

    def decide(self, evidence: Data | None, posterior: Any, *choices: Any) -> Strategy:
        options = Options(*choices)

        def exactly(problem: Problem) -> Strategy:
            found = self._solved(problem)
            return Strategy(found.expected_utility, *policies_of(problem, found))

        def by_draws(problem: Problem, note: str) -> Strategy:
            found = _simulated(problem, options)
            values = found.utilities(found.fresh_count())
            policies = policies_of(problem, found)
            return Strategy(float(values.mean()), *policies, found.standard_error(values), len(values), note)

        return self._answered(self._pose(evidence, posterior), options, exactly, by_draws)

    def value_of_information(
        self, node: Any, decision: Any, evidence: Data | None, posterior: Any, *choices: Any
    ) -> Worth:
        options, known = Options(*choices), self._known_with(node, decision)

        def exactly(problem: Problem) -> Worth:
            after, before = (
                self._solved(each).expected_utility for each in (problem.knowing(decision, known), problem)
            )
            return Worth(0.0 if isclose(after, before, rel_tol=1e-13) else after - before)

        def by_draws(problem: Problem, _: str) -> Worth:
            after = _simulated(problem.knowing(decision, known), options)
            before = _simulated(problem, options, keeping=known)
            count = after.fresh_count()
            with np.errstate(invalid="ignore"):
                gains = np.nan_to_num(after.utilities(count) - before.utilities(count), posinf=np.inf, neginf=-np.inf)
            return Worth(float(gains.mean()), after.standard_error(gains))

        return self._answered(self._pose(evidence, posterior), options, exactly, by_draws)

    def compare_policies(self, policies: Any, evidence: Data | None, posterior: Any, *choices: Any) -> pd.DataFrame:
        options, problem = Options(*choices), self._pose(evidence, posterior).unseeing()
        codes, labels = policies_in(problem, policies)

        def drawn(problem: Problem) -> list[Outcome]:
            from hydedsl.decisions.simulated.engine import Simulation

            return list(Simulation(problem, options.draws, options.key).outcomes(codes))

        def exactly(problem: Problem) -> pd.DataFrame:
            outcomes = in_some_form(partial(outcomes_of, problem, policies=codes), self._diagram(problem), ())
            if not (possible := list(filter(None, outcomes))):
                raise Impossible
            if not all(len(outcome.totals) for outcome in possible):
                # The utility has too many values to list, so its quantiles come from draws.
                pairs = zip(possible, drawn(problem), strict=True)
                possible = [own._replace(totals=other.totals, shares=other.shares) for own, other in pairs]
            return comparison_of(labels[[outcome is not None for outcome in outcomes]], possible)

        return self._answered(problem, options, exactly, lambda asked, _: comparison_of(labels, drawn(asked)), False)

    def _pose(self, evidence: Data | None, posterior: Any) -> Problem:
        if evidence is None and posterior is None:
            return self._plain
        return pose(self._network, self._order, evidence, posterior)

    @cached_property
    def _plain(self) -> Problem:
        return pose(self._network, self._order, None, None)

    def _known_with(self, node: Any, decision: Any) -> list[str]:
        """What the decision would list."""
        network, names = self._network, node_names(self._network, node, "node")
        [own] = map(network.nodes.__getitem__, node_names(network, [decision], "decision"))
        if own.role is not Role.DECISION:
            decisions = listing(f"`{name}`" for name, each in network.nodes.items() if each.role is Role.DECISION)
            hint = f"the node to be known comes first, and then the decision: {decisions or 'this model has none'}"
            raise InferenceError(f"`{own.name}` is not a decision", own.span, hint)
        for name in unknowable(network, own).intersection(names):
            hint = "ask about its causes, or about a later decision"
            raise InferenceError(
                f"`{own.name}` cannot know `{name}`, which rests on it", network.nodes[name].span, hint
            )
        return [*own.informed_by, *names]

    def _diagram(self, problem: Problem) -> Diagram:
        if self._tables and not problem.fitted and problem.observations.values.keys().isdisjoint(problem.utilities):
            return diagram_of_tables(self._tables, problem.observations.values)
        return diagram_of(problem)

    def _solved(self, problem: Problem) -> Solved:
        return in_some_form(partial(Solved, problem), self._diagram(with_means(problem)), problem.listed)

    def _answered[T](
        self,
        problem: Problem,
        options: Options,
        exactly: Callable[[Problem], T],
        by_draws: Callable[[Problem, str], T],
        may_imply: bool = True,
    ) -> T:
        """Exact if the method allows that and it can be had."""
        try:
            note = ""
            if options.method != "simulation":
                try:
                    return exactly(problem)
                except OutOfReach as reason:
                    if options.method == "exact":
                        raise refusal(reason, "an exact solution", "leave `method` out, to simulate") from None
                    note = f"There is no exact solution within reach, because {reason}."
            return by_draws(problem, note)
        except Impossible:
            Queries(problem.question.network).blame(problem.as_findings())
        except OutOfReach as reason:
            raise refusal(reason, "a simulation", "decide fewer cells at once, or give `draws`") from None
        except Affected as affected:
            if may_imply and (implied := self._implied(problem, affected)):
                return self._answered(problem.with_choices(implied), options, exactly, by_draws)
            names = listing(f"`{problem.name_of(cell)}`" for cell in affected.cells)
            hint = "give the choices that were made as evidence too"
            raise InferenceError(f"the evidence rests on {names}, still to be decided", hint=hint) from None

    def _implied(self, problem: Problem, affected: Affected) -> dict[Cell, int]:
        try:
            return implied_choices(self._diagram(problem), affected.cells)
        except OutOfReach:
            return {}


def _simulated(problem: Problem, options: Options, keeping: Collection[str] = ()) -> "Simulated":
    from hydedsl.decisions.simulated.engine import Simulated

    return Simulated(with_means(problem, keeping), options.draws, options.key)
