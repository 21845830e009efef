"""A network as factors and Gaussian rows, with the names of what each variable is."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from hydedsl.data import bind
from hydedsl.evaluate.expressions import Evaluator
from hydedsl.inference.exact.columns import Variables
from hydedsl.inference.exact.graph import Block, FactorGraph, pack
from hydedsl.inference.exact.linear import Rows, rows_of
from hydedsl.inference.exact.tabulation import tabulate
from hydedsl.inference.question import Question
from hydedsl.network.frame import Frame
from hydedsl.network.laws import Draw, Law, leaves
from hydedsl.network.network import Network
from hydedsl.network.tables import Table
from hydedsl.results.answer import state_index


@dataclass(eq=False)
class System:
    """`known` has the cells that are no variables. `log_scale` is None if a latent Flat leaves the evidence unknown.

    `drawn` names the hidden nodes that are random.
    """

    known: Evaluator
    variables: Variables
    graph: FactorGraph
    log_scale: float | None = 0.0
    rows: Sequence[Rows] = ()
    drawn: frozenset[str] = frozenset()
    _indexes: dict[str, pd.Index] = field(default_factory=dict)

    def index(self, name: str) -> pd.Index:
        """The labels of a discrete node's states."""
        if name not in self._indexes:
            node = self.known.network.nodes[name]
            self._indexes[name] = state_index(node, self.known.frame, self.variables.states[name])
        return self._indexes[name]

    @cached_property
    def scalars(self) -> dict[str, int]:
        """The variable of each discrete node that has no dimensions."""
        ids = self.variables.ids
        return {name: int(ids[name]) for name in self.variables.states if not ids[name].ndim and "\n" not in name}


def system_for(question: Question) -> System:
    """With the question's evidence built in."""
    plan = question.plan
    tabulated = tabulate(plan, question.unknown)
    # The blank entries of a vector have a law of their own that only marks them: the vector's row covers them.
    pieces = [p for p in tabulated.gaussian if not _is_flat(p.law) or any(_is_flat(line.law) for line in p.node.lines)]
    rows = [rows_of(tabulated.known, tabulated.variables, piece) for piece in pieces]
    is_improper = any(_is_flat(piece.law) for piece in pieces if piece not in plan.observed)
    log_scale = None if is_improper else tabulated.log_scale
    return System(tabulated.known, tabulated.variables, tabulated.graph(), log_scale, rows, tabulated.drawn)


def _is_flat(law: Law) -> bool:
    return any(isinstance(leaf, Draw) and leaf.family == "Flat" for leaf in leaves(law))


def system_of_tables(network: Network, tables: Sequence[Table]) -> System:
    """The same, for a network that is tables already."""
    ids = {table.name: np.array(place) for place, table in enumerate(tables)}
    states = {table.name: np.arange(float(len(table.labels))) for table in tables}
    blocks = [
        Block(np.array([[ids[name] for name in (*table.parents, table.name)]]), table.probabilities[None], place)
        for place, table in enumerate(tables)
    ]
    graph = FactorGraph(np.array([len(table.labels) for table in tables]), pack(blocks))
    known = Evaluator(network, Frame({}), dict.fromkeys(ids, np.array(np.nan)), {})
    return System(known, Variables(ids, states, len(tables)), graph)


def whole_system(network: Network) -> System:
    """With no evidence, for all nodes."""
    return system_for(Question(network, bind(network, None), list(network.nodes), {}))
