"""Scores, searches and equivalence classes by their definitions, and tables drawn from random networks."""

import math
from functools import cache
from itertools import combinations, permutations, product

import networkx as nx
import numpy as np
import pandas as pd
from scipy import optimize, special, stats


def has_labels(column):
    return column.dtype.kind != "f"


def _design(rows, parents):
    parts = [pd.get_dummies(rows[each], drop_first=True) if has_labels(rows[each]) else rows[each] for each in parents]
    return np.column_stack([np.ones(len(rows)), *parts]).astype(float)


def counts_of(rows, child, parents):
    """By combination of the parents' labels, and label."""
    codes = [np.unique(rows[name], return_inverse=True)[1] for name in (*parents, child)]
    counts = np.zeros([each.max() + 1 for each in codes])
    np.add.at(counts, tuple(codes), 1)
    return counts.reshape(-1, counts.shape[-1])


def best_fit(rows, child, parents):
    """The greatest log-likelihood, and the number of parameters."""
    if all(has_labels(rows[name]) for name in (child, *parents)):
        counts = counts_of(rows, child, parents)
        shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
        return special.xlogy(counts, shares).sum(), counts.size - len(counts)
    design = _design(rows, parents)
    if not has_labels(rows[child]):
        residuals = rows[child] - design @ np.linalg.lstsq(design, rows[child])[0]
        return stats.norm.logpdf(residuals, 0, np.sqrt(np.mean(residuals**2))).sum(), design.shape[1] + 1
    is_own = pd.get_dummies(rows[child]).to_numpy(float)

    def loss(weights):
        logs = special.log_softmax(np.pad(design @ weights.reshape(design.shape[1], -1), ((0, 0), (1, 0))), axis=1)
        return -(is_own * logs).sum(), (design.T @ (np.exp(logs) - is_own))[:, 1:].ravel()

    found = optimize.minimize(loss, np.zeros(design.shape[1] * (is_own.shape[1] - 1)), jac=True)
    return -found.fun, len(found.x)


def family_score(rows, child, parents, score, prior_rows=1):
    """Higher is better."""
    if score == "bge":
        return _normal_wishart(rows, [*parents, child], prior_rows) - _normal_wishart(rows, parents, prior_rows)
    if score in ("bdeu", "k2"):
        counts = counts_of(rows, child, parents)
        prior = np.full(counts.shape, prior_rows / counts.size if score == "bdeu" else 1)
        return _log_beta(prior + counts) - _log_beta(prior)
    height, parameters = best_fit(rows, child, parents)
    cost = parameters if score == "aic" else parameters * math.log(len(rows)) / 2
    return height - cost - (score == "ebic") * len(parents) * math.log(rows.shape[1])


def _log_beta(shapes):
    return special.gammaln(shapes).sum() - special.gammaln(shapes.sum(axis=1)).sum()


def _normal_wishart(rows, names, weight):
    """The product of each row's predictive density, given those before it."""
    if not names:
        return 0.0
    spread = rows[list(names)].std(ddof=0)
    values, count = ((rows[list(names)] - rows[list(names)].mean()) / spread).to_numpy(), len(names)
    mean, scatter, total = np.zeros(count), np.eye(count) * weight / (weight + 1), 0.0
    for seen, value in enumerate(values):
        freedom = 3 + seen
        total += stats.multivariate_t.logpdf(value, mean, scatter * (weight + 1) / weight / freedom, freedom)
        scatter = scatter + np.outer(value - mean, value - mean) * weight / (weight + 1)
        mean, weight = (weight * mean + value) / (weight + 1), weight + 1
    return total - len(rows) * np.log(spread).sum()


def graph_score(rows, graph, score="bic", prior_rows=1):
    return sum(family_score(rows, child, list(graph.pred[child]), score, prior_rows) for child in graph)


def best_score(rows, score="bic", is_allowed=lambda child, parents: True):
    """Of all graphs: each has a last node, which takes the best parents among the others."""

    @cache
    def own(child, parents):
        return family_score(rows, child, parents, score) if is_allowed(child, parents) else -math.inf

    @cache
    def best(names):
        def with_last(last):
            others = tuple(name for name in names if name != last)
            sets = (each for size in range(len(names)) for each in combinations(others, size))
            return best(others) + max(own(last, parents) for parents in sets)

        return max(map(with_last, names), default=0.0)

    return best(tuple(rows))


def links(graph):
    return {frozenset(arc) for arc in graph.edges}


def colliders(graph):
    pairs = ((child, *pair) for child in graph for pair in permutations(graph.pred[child], 2))
    return {(a, child, b) for child, a, b in pairs if not (graph.has_edge(a, b) or graph.has_edge(b, a))}


def equivalent_graphs(graph):
    for turned in product((1, -1), repeat=graph.number_of_edges()):
        other = nx.DiGraph([arc[::way] for arc, way in zip(graph.edges, turned, strict=True)])
        if colliders(other) == colliders(graph) and nx.is_directed_acyclic_graph(other):
            yield other


def random_graph(rng, nodes, density=0.45):
    graph = nx.empty_graph(nodes, nx.DiGraph)
    graph.add_edges_from(pair for pair in combinations(rng.permutation(nodes).tolist(), 2) if rng.random() < density)
    return graph


def drawn(rng, graph, count, share_of_labels):
    """Columns are named x0, x1 and so on. Labels are whole numbers."""
    columns, sizes = {}, {node: rng.integers(2, 4) if rng.random() < share_of_labels else 0 for node in graph}
    for node in nx.topological_sort(graph):
        predictors = np.zeros((max(1, sizes[node]), count))
        for parent in graph.pred[node]:
            weights = rng.normal(0, 1, (len(predictors), max(1, sizes[parent])))
            predictors += weights[:, columns[parent]] if sizes[parent] else weights * stats.zscore(columns[parent])
        noise = (rng.gumbel if sizes[node] else rng.normal)(size=predictors.shape)
        columns[node] = (predictors + noise).argmax(axis=0) if sizes[node] else (predictors + noise)[0]
    return pd.DataFrame({f"x{node}": columns[node] for node in graph})


def random_rows(seed, nodes, count, share_of_labels):
    rng = np.random.default_rng(seed)
    return drawn(rng, random_graph(rng, nodes), count, share_of_labels)


def clinic(count=1500, seed=0):
    """`age` -> `ill` <- `smokes`, and `ill` -> `marker` -> `flag`; `noise` stands alone."""
    rng = np.random.default_rng(seed)
    age, smokes = rng.normal(50, 10, count), rng.random(count) < 0.4
    ill = rng.random(count) < special.expit((age - 55) / 8 + 2 * smokes)
    marker = rng.normal(3 + 2 * ill, 1)
    flag = rng.random(count) < special.expit(2 * (marker - 4))
    words = {"smokes": np.where(smokes, "yes", "no"), "ill": np.where(ill, "sick", "well")}
    return pd.DataFrame({"age": age, **words, "marker": marker, "flag": flag, "noise": rng.normal(size=count)})


CLINIC = {("age", "ill"), ("smokes", "ill"), ("ill", "marker"), ("marker", "flag")}
