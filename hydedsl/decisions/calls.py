"""What `Model`'s questions about decisions do: pose the problem, and hand it to an engine."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd

from hydedsl.data import Data
from hydedsl.decisions.agenda import Affected
from hydedsl.decisions.comparison import comparison_of, policies_in
from hydedsl.decisions.diagram import Diagram, diagram_of, diagram_of_tables
from hydedsl.decisions.exact import Solved, outcomes_of
from hydedsl.decisions.means import with_means
from hydedsl.decisions.problem import Problem, pose
from hydedsl.decisions.strategy import Strategy
from hydedsl.decisions.tabling import policies_of
from hydedsl.errors import InferenceError, listing
from hydedsl.inference.exact.case import Impossible
from hydedsl.inference.exact.graph import OutOfReach, refusal
from hydedsl.inference.exact.splitting import with_gates_inlined
from hydedsl.inference.options import check_method, node_names
from hydedsl.inference.queries import Queries
from hydedsl.network.network import Network
from hydedsl.network.tables import tables_of


class Decisions:
    def __init__(self, network: Network) -> None:
        self._tables = tables_of(network, with_decisions=True)
        self._network = network if self._tables else with_gates_inlined(network)

    def decide(self, evidence: Data | None, posterior: Any, method: str, draws: int | None, seed: Any) -> Strategy:
        problem, found = self._best(self._pose(evidence, posterior, method))
        return Strategy(found.expected_utility, *policies_of(problem, found))

    def value_of_information(
        self, node: Any, decision: Any, evidence: Data | None, posterior: Any, method: str, draws: int | None, seed: Any
    ) -> float:
        problem, before = self._best(self._pose(evidence, posterior, method))
        names = (*self._network.nodes[decision].informed_by, *node_names(self._network, node, "node"))
        return self._best(problem.knowing(decision, names))[1].expected_utility - before.expected_utility

    def compare_policies(
        self, policies: Any, evidence: Data | None, posterior: Any, method: str, draws: int | None, seed: Any
    ) -> pd.DataFrame:
        problem = self._pose(evidence, posterior, method).unseeing()
        codes, labels = policies_in(problem, policies)
        with _exactly(problem):
            outcomes = outcomes_of(problem, self._diagram(problem), codes)
        kept = [place for place, outcome in enumerate(outcomes) if outcome]
        return comparison_of(labels[kept], list(filter(None, outcomes)))

    def _pose(self, evidence: Data | None, posterior: Any, method: str) -> Problem:
        check_method(method, ("auto", "exact"), "decisions")
        return pose(self._network, evidence, posterior)

    def _diagram(self, problem: Problem) -> Diagram:
        return diagram_of_tables(self._tables, problem.observations.values) if self._tables else diagram_of(problem)

    def _best(self, problem: Problem) -> tuple[Problem, Solved]:
        with _exactly(problem):
            return problem, Solved(problem, self._diagram(problem if self._tables else with_means(problem)))


@contextmanager
def _exactly(problem: Problem) -> Iterator[None]:
    try:
        yield
    except Impossible:
        Queries(problem.question.network).blame(problem.question)
    except OutOfReach as reason:
        raise refusal(reason, "an exact solution", "`simulate` can try out choices with `do=`") from None
    except Affected as affected:
        names = listing(f"`{problem.name_of(cell)}`" for cell in affected.cells)
        raise InferenceError(f"the evidence rests on {names}", hint="give the choices that were made, too") from None
