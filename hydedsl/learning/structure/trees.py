"""Chow and Liu's tree, in which each node may also have a class as its parent."""

import numpy as np

from hydedsl.learning.structure.cases import Cases
from hydedsl.learning.structure.directions import Pattern
from hydedsl.learning.structure.graphs import Graph, Rules, arcs_of, flags
from hydedsl.learning.structure.scores import Likelihood


def best_tree(cases: Cases, rules: Rules, root: int | None, label: int | None = None) -> Graph:
    """The spanning tree with the most mutual information, given the class `label`. Arcs lead away from the root."""
    weights, nodes = _information(cases, rules, label), [node for node in range(cases.width) if node != label]
    firsts, seconds = np.triu(np.isfinite(weights), 1).nonzero()
    best_first = np.argsort(-weights[firsts, seconds], kind="stable")
    required = [arc for arc in arcs_of(rules.required) if label not in arc]
    parts, links = list(range(cases.width)), []
    for a, b in (*required, *zip(firsts[best_first].tolist(), seconds[best_first].tolist(), strict=True)):
        if (one := parts[a]) != (other := parts[b]):
            parts = [one if part == other else part for part in parts]
            links.append((a, b))
    return Pattern(links, rules).completed(nodes if root is None else [root, *nodes])


def _information(cases: Cases, rules: Rules, label: int | None) -> np.ndarray:
    """Of each pair that may be linked, times the rows. Of a mixed pair, the column of numbers is the child."""
    scores, given = Likelihood(cases), 0 if label is None else 1 << label
    may_link = flags(rules.allowed, cases.width) | flags(rules.allowed, cases.width).T
    if label is not None:
        may_link[label] = may_link[:, label] = False
    weights, nodes, has_labels = np.full(may_link.shape, -np.inf), np.arange(cases.width), cases.sizes > 0
    for child in range(cases.width):
        is_later = np.where(has_labels == has_labels[child], nodes > child, has_labels)
        others = np.flatnonzero(may_link[child] & is_later)
        weights[child, others] = weights[others, child] = scores.gains(child, given, others)
    return weights
