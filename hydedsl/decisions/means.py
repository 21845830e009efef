"""Where the utilities are affine in a continuous node that nobody sees, its mean serves as well as the node."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import networkx as nx
import numpy as np

from hydedsl.decisions.problem import Problem
from hydedsl.evaluate.order import components
from hydedsl.network.degree import degree
from hydedsl.network.distributions import FAMILIES, POSITIVE
from hydedsl.network.expressions import Cases, Constant, Expr, Ref, references
from hydedsl.network.laws import Choice, Draw, Law, Point, leaves, value_of
from hydedsl.network.network import Network, Node, Role, reachable
from hydedsl.plan.terms import applied, with_sigma

_ONE, _TWO = Constant(1.0), Constant(2.0)
_WITH_MEAN_MU = {"Normal", "Laplace", "Logistic", "Poisson", "NegativeBinomial", "Gamma", "Beta", "MvNormal"}


_MEANS: Mapping[str, Callable[..., Expr | None]] = {
    "LogNormal": lambda mu, sigma: applied("exp", applied("+", mu, applied("*", 0.5, sigma, sigma))),
    "HalfNormal": lambda sigma: applied("*", sigma, np.sqrt(2 / np.pi)),
    "StudentT": lambda nu, mu, **_: mu if isinstance(nu, Constant) and np.all(nu.value > 1) else None,
    "Uniform": lambda lower, upper: applied("/", applied("+", lower, upper), _TWO),
    "Triangular": lambda lower, c, upper: applied("/", applied("+", lower, c, upper), Constant(3.0)),
    "Exponential": lambda lam: applied("/", _ONE, lam),
    "Geometric": lambda p: applied("/", _ONE, p),
    "Gamma": lambda alpha, beta: applied("/", alpha, beta),
    "Beta": lambda alpha, beta: applied("/", alpha, applied("+", alpha, beta)),
    "Weibull": lambda alpha, beta: applied(
        "*", beta, applied("exp", applied("lgamma", applied("+", _ONE, applied("/", _ONE, alpha))))
    ),
}


def with_means(problem: Problem, keeping: Collection[str] = ()) -> Problem:
    """Every policy keeps its expected utility. Later nodes go first, which may free their parents."""
    network = problem.network
    if all(node.finite or node.role is not Role.RANDOM for node in network.nodes.values()):
        return problem
    question = problem.question
    fixed = {*keeping, *problem.listed, *problem.observations.values, *question.given}
    graph, nodes = nx.DiGraph(question.plan.network.graph), dict(network.nodes)
    for [name, *_], is_cycle in reversed(list(components(graph))):
        if name not in fixed and name not in problem.utilities and not graph.out_degree(name):
            graph.remove_node(name)
        elif not is_cycle and (mean := _mean_node(network, nodes[name])):
            later = reachable(graph, [name])
            if fixed.isdisjoint(later) and all(_is_affine(nodes[each], later) for each in later - {name}):
                nodes[name], read = mean, {ref.node for ref in references(mean)}
                graph.remove_edges_from([(parent, name) for parent in graph.pred[name] if parent not in read])
    return problem if nodes == network.nodes else replace(problem, network=Network(network.dimensions, nodes))


def _is_affine(node: Node, names: Collection[str]) -> bool:
    laws = [line.law for line in node.lines]
    return all(isinstance(leaf, Point) for law in laws for leaf in leaves(law)) and all(
        degree(value_of(law), lambda term: isinstance(term, Ref) and term.node in names) <= 1 for law in laws
    )


def _mean_node(network: Network, node: Node) -> Node | None:
    if node.role is not Role.RANDOM or node.finite:
        return None
    finite = {name for name in network.graph.pred[node.name] if network.nodes[name].finite}
    laws = [_mean_law(line.law, () if line.vector_axes else finite) for line in node.lines]
    lines = [replace(line, law=law) for line, law in zip(node.lines, laws, strict=True) if law]
    return replace(node, role=Role.DETERMINISTIC, lines=tuple(lines)) if len(lines) == len(node.lines) else None


def _mean_law(law: Law, finite: Collection[str]) -> Law | None:
    match law:
        case Choice(_, branches):
            means = tuple(filter(None, (_mean_law(branch, finite) for branch in branches)))
            return replace(law, branches=means) if len(means) == len(branches) else None
        case Draw(family, parameters) if family in _WITH_MEAN_MU and "mu" in dict(parameters):
            return _if_valid(law, dict(parameters)["mu"], finite)
        case Draw(family, parameters) if family in _MEANS and (mean := _MEANS[family](**with_sigma(parameters))):
            return _if_valid(law, mean, finite)
    return law if isinstance(law, Point) else None


def _if_valid(draw: Draw, mean: Expr, finite: Collection[str]) -> Point:
    """It is undefined where `finite` nodes make a scale or a rate invalid, so that the mistake is not hidden."""
    for name, value in draw.parameters:
        read = {ref.node for ref in references(value)}
        if read and read.issubset(finite) and FAMILIES[draw.family].parameter(name).constraint is POSITIVE:
            mean = Cases((applied(">", value, Constant(0.0)),), (mean, Constant(np.nan)))
    return Point(mean, span=draw.span)
