"""Structural EM: learn a network from the table with its blanks filled in, draw them anew from it, and so on.

Every graph is then scored on the same rows. Leaving out each family's incomplete rows would instead favour any arc
that loses some, and go wrong wherever the chance of a blank depends on the other cells.

Drawn cells echo the network that drew them: they drown the arcs that it lacks, and uphold those that it has. So it is
first given every arc that the seen cells hint at, and in the end only those that they bear out.
"""

import math

import numpy as np

from hydedsl.learning.structure.candidates import Candidates
from hydedsl.learning.structure.cases import Cases
from hydedsl.learning.structure.filling import Filling
from hydedsl.learning.structure.graphs import Graph, Rules, ancestors_of, arcs_of, members, set_of, transposed
from hydedsl.learning.structure.optimising import Optimiser
from hydedsl.learning.structure.parents import Chooser
from hydedsl.learning.structure.scores import Likelihood
from hydedsl.learning.structure.ticks import Tick, silent

_LENIENT_ROUNDS, _STRICT_ROUNDS, _SWEEPS = 5, 2, 4
_LENIENCY = 0.25  # A share of BIC's penalty.
_SPARSE = 0.1  # A share of blanks.
_FEW = 0.02  # With no more than this share in any column, the draws hardly matter.


def filled_in(cases: Cases, rng: np.random.Generator, tick: Tick) -> Cases:
    filling, rules, graph = Filling(cases, rng), Rules.usual(cases.sizes.tolist(), cases.rows), [0] * cases.width
    has_few = max(map(len, filling.blanks)) <= _FEW * len(filling.cases)
    rounds, penalty = _STRICT_ROUNDS + _LENIENT_ROUNDS * (not has_few), math.log(cases.rows) / 2
    for done in range(rounds):
        tick(done / rounds, "filling in blanks")
        optimiser = Optimiser(Likelihood(filling.cases, penalty), rules, rng, silent)
        graph = (optimiser.by_climbing if done % 2 else optimiser.by_orders)(graph, restarts=0)
        is_strict = done >= rounds - _STRICT_ROUNDS
        drawing = _borne_out(graph, filling, penalty) if is_strict else _hinted(graph, filling, rules, penalty)
        gained = [child for child, parents in enumerate(drawing) if parents & ~graph[child] or not done]
        for sweep in range(1 + _SWEEPS):
            filling.redraw(drawing, afresh=0 if sweep else set_of(gained))
    return filling.cases


def _hinted(graph: Graph, filling: Filling, rules: Rules, penalty: float) -> Graph:
    """Each sparse column chooses its parents anew, on the rows that have it."""
    graph, rows = list(graph), len(filling.cases)
    for child, blanks in enumerate(filling.blanks):
        if _SPARSE * rows < len(blanks) < rows:
            scores = Likelihood(filling.cases.take(filling.rows_with(child)), _LENIENCY * penalty)
            chooser = Chooser(child, Candidates(scores, rules))
            chooser.remember(graph[child])
            graph[child] = chooser.among(~ancestors_of(transposed(graph), child)).parents
    return graph


def _borne_out(graph: Graph, filling: Filling, penalty: float) -> Graph:
    """Without the arcs that do not pay for themselves on the rows that have both their ends."""
    graph = list(graph)
    for parent, child in arcs_of(graph):
        if len(rows := filling.rows_with(parent, child)) < len(filling.cases):
            family = filling.cases.select([child, parent, *members(graph[child] ^ 1 << parent)]).take(rows)
            if not _pays(family, penalty):
                graph[child] ^= 1 << parent
    return graph


def _pays(family: Cases, penalty: float) -> bool:
    """Whether the first column needs the second as a parent, beside the others.

    A few rows fit any arc well, and the draws would then repeat that fluke in every row. So, much as in Bartlett's
    correction, the gain counts only for the rows that the parameters leave to spare.
    """
    parents = set_of(range(1, family.width))
    spare = family.rows - Likelihood(family).parameters(0, parents)
    return spare > 0 and Likelihood(family, penalty * family.rows / spare).change(0, parents, 1) < 0
