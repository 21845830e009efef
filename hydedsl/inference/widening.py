"""Many copies of a question side by side, along a new first dimension: the rows of a table, or a posterior's draws."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np

from hydedsl.data import Observations
from hydedsl.evaluate.expressions import Fixed
from hydedsl.inference.question import Question, overridden
from hydedsl.network.expressions import Position, Ref, walk
from hydedsl.network.laws import Draw
from hydedsl.network.network import Dimension, Line, Network, Node, Role, reachable
from hydedsl.network.rewriting import CASES, with_children

DRAWS = "draw of the posterior"


def _in_own_copy(term: Any, dimension: str, varying: Collection[str]) -> Any:
    term = with_children(term, lambda child: _in_own_copy(child, dimension, varying))
    is_varying = isinstance(term, Ref) and term.node in varying
    return replace(term, indices=(Position(dimension), *term.indices)) if is_varying else term


def _widened(node: Node, dimension: str, varying: Collection[str]) -> Node:
    def widened(line: Line) -> Line:
        law, vector_axes = _in_own_copy(line.law, dimension, varying), tuple(axis + 1 for axis in line.vector_axes)
        return replace(line, ranges=(None, *line.ranges), law=law, vector_axes=vector_axes)

    return replace(node, axes=(dimension, *node.axes), lines=tuple(map(widened, node.lines)))


def with_cases(network: Network, shared: Collection[str] = ()) -> Network:
    """Every node that is not constant, or `shared` by all cases, gains `CASES` as its first dimension."""
    graph = nx.restricted_view(network.graph, shared, ()) if shared else network.graph
    sources = (name for name in graph if network.nodes[name].role is Role.RANDOM or not network.nodes[name].lines)
    varying = reachable(graph, sources)

    def for_all_cases(line: Line) -> Line:
        """A shared node's value comes from elsewhere, if its line reads what differs from case to case."""
        is_torn = any(isinstance(term, Ref) and term.node in varying for term in walk(line.law))
        return replace(line, law=Draw("Flat", (), span=line.law.span)) if is_torn else line

    nodes = {
        name: _widened(node, CASES, varying)
        if name in varying
        else replace(node, lines=tuple(map(for_all_cases, node.lines)))
        for name, node in network.nodes.items()
    }
    return Network({**network.dimensions, CASES: Dimension(CASES)}, nodes)


def with_draws(network: Network, varying: Collection[str], fixed: Fixed) -> tuple[Network, Fixed]:
    """The `varying` nodes gain `DRAWS` as their first dimension. No other may read them."""
    nodes = {name: _widened(node, DRAWS, varying) if name in varying else node for name, node in network.nodes.items()}
    fixed = {_in_own_copy(term, DRAWS, varying): value for term, value in fixed.items()}
    return Network({**network.dimensions, DRAWS: Dimension(DRAWS)}, nodes), fixed


def in_each_draw(question: Question, which: np.ndarray) -> Question:
    """A question that needs no posterior: it has a copy for each of these draws, whose kept cells are set by force.

    No copy reads another, so the evidence is weighed within each and cannot favour one of them.
    """
    plan, kept, lines = question.plan, question.kept_draws(which), question.open_lines()
    varying = {*lines, *kept, *question.targets}
    nodes, values = {}, overridden(kept, plan.known.values)
    for name, node in plan.network.nodes.items():
        nodes[name] = node if name in varying else replace(node, lines=(), informed_by=())
        if name in varying:
            values[name] = np.broadcast_to(values[name], (len(which), *plan.frame.shape(node)))
    lines = {name: np.broadcast_to(own, (len(which), *own.shape)) for name, own in lines.items()}
    network, fixed = with_draws(Network(plan.network.dimensions, nodes), varying, question.fixed)
    frame = replace(plan.frame, labels={**plan.frame.labels, DRAWS: np.arange(len(which))})
    observations = Observations(frame, values, lines)
    return Question(network, observations, question.targets, {}, None, fixed, question.may_lack_inputs)
