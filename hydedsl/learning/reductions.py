"""A coefficient of `x[i] - mean(x)` holds for the mean that it was fitted with, so the fitted text has that number."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import networkx as nx
import numpy as np

from hydedsl.errors import Span
from hydedsl.inference.reuse import fitted_reductions
from hydedsl.language import syntax as s
from hydedsl.learning.lessons import Cause
from hydedsl.learning.problem import Problem
from hydedsl.learning.writing import by_labels, number, with_labels_declared, with_parts
from hydedsl.network.expressions import Reduce, references, walk
from hydedsl.network.labels import as_label
from hydedsl.network.network import Role, reachable
from hydedsl.network.rewriting import CASES

_DIGITS = 15


def with_reductions_as_fitted(program: s.Program, problem: Problem) -> s.Program:
    """Those in the learned lines' parents, and in the computed nodes that lead to them."""
    if not (found := list(_written(problem))):
        return program
    written, dimensions = {span: value for span, value, _ in found}, problem.plan.network.dimensions
    groups = [name for _, _, free in found for name in free if not dimensions[name].is_time]
    program = with_labels_declared(program, problem.plan, groups)

    def changed(part: s.Syntax) -> s.Syntax:
        return written[part.span] if isinstance(part, s.Call) and part.span in written else with_parts(part, changed)

    return replace(program, items=tuple(map(changed, program.items)))  # type: ignore[arg-type]


def _written(problem: Problem) -> Iterator[tuple[Span | None, s.Expression, Sequence[str]]]:
    """The place of each, its numbers, and the dimensions that those go by."""
    network, frame = problem.plan.network, problem.plan.frame
    if not (fitted := fitted_reductions(network, frame, problem.plan.observations.values)):
        return
    causes = [cause.value for learner in problem.learners for cause in learner.lesson.causes]
    computed = nx.subgraph_view(network.graph, filter_node=lambda name: network.nodes[name].role is Role.DETERMINISTIC)
    read = [ref.node for cause in causes for ref in references(cause) if ref.node in computed]
    feeding = [network.nodes[name] for name in reachable(computed.reverse(copy=False), read)]
    for term in (term for each in (*causes, *feeding) for term in walk(each) if isinstance(term, Reduce)):
        if term in fitted and CASES not in fitted[term][0]:
            free, values = fitted[term]
            if values.ndim == len(free) and np.isfinite(values).all():
                axes = [Cause(s.Name(name), term, tuple(map(as_label, frame.labels[name].tolist()))) for name in free]
                rows = ((codes, number(float(value), _DIGITS)) for codes, value in np.ndenumerate(values))
                yield term.span, by_labels([axis.syntax for axis in axes], axes, rows), free
