"""PC against d-separation, trees against all spanning trees, and directions against all equivalent graphs."""

import math
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from structure import oracles

from hydedsl import learn_structure
from hydedsl.learning.structure import independence
from hydedsl.learning.structure.cases import cases_of
from hydedsl.learning.structure.directions import in_standard_form, reversible_arcs
from hydedsl.learning.structure.graphs import Rules, arcs_of, members, set_of
from hydedsl.learning.structure.pc import pc_stable
from hydedsl.learning.structure.ticks import silent

seeds = st.integers(0, 10**6)
quick = settings(max_examples=20, deadline=None, derandomize=True, database=None)


def as_sets(graph):
    return [set_of(graph.pred[node]) for node in range(len(graph))]


@quick
@given(seed=seeds)
def test_with_perfect_tests_pc_finds_an_equivalent_graph(seed):
    truth = oracles.random_graph(np.random.default_rng(seed), 8, 0.35)

    def test(a, b, given):
        return 0.0 if nx.is_d_separator(truth, a, b, set(members(given))) else -100.0

    found = nx.DiGraph(arcs_of(pc_stable(test, Rules.usual([2] * 8, 1000), 0.01, silent)))
    assert nx.is_directed_acyclic_graph(found)
    assert (oracles.links(found), oracles.colliders(found)) == (oracles.links(truth), oracles.colliders(truth))


def test_the_tests_have_the_usual_p_values():
    rng = np.random.default_rng(0)
    a, b, c = rng.integers(3, size=(3, 300))
    x, y = rng.normal(size=(2, 300)) + c
    test = independence.Tests(cases_of([a, b, c, x, y], [3, 3, 3, 0, 0]))
    strata = [pd.crosstab(a[c == label], b[c == label]) for label in range(3)]
    ratio = sum(stats.chi2_contingency(each, lambda_="log-likelihood").statistic for each in strata)
    assert test(0, 1, 0b100) == pytest.approx(stats.chi2.logsf(ratio, 12))
    assert test(3, 4, 0) == pytest.approx(math.log(stats.pearsonr(x, y).pvalue), rel=1e-6)
    assert test(0, 3, 0) == pytest.approx(math.log(stats.f_oneway(*(x[a == k] for k in range(3))).pvalue), rel=1e-5)
    rows = pd.DataFrame({"a": a, "b": b, "x": x})
    ratio = 2 * (oracles.best_fit(rows, "a", ["b", "x"])[0] - oracles.best_fit(rows, "a", ["x"])[0])
    assert test(0, 1, 0b1000) == pytest.approx(stats.chi2.logsf(ratio, 4), abs=1e-3)


@pytest.mark.parametrize("method", ["auto", "hill-climbing", "pc"])
def test_a_mixed_network_is_recovered(method):
    model = learn_structure(oracles.clinic(), method=method)
    assert set(model.graph.edges) == oracles.CLINIC
    assert not any(arc.reversible for arc in model.structure_summary.arcs)


@pytest.mark.parametrize("kind", ["other units", "recoded", "grouped", "total"])
def test_pc_keeps_the_effect_of_a_column_that_others_determine(kind):
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 500))
    level = rng.integers(4, size=500)
    columns = {
        "other units": {"a": a, "cause": (1.8 * a + 32).round(1)},
        "recoded": {"a": np.where(a > 0, "up", "down"), "cause": a > 0},
        "grouped": {"a": level, "cause": level > 1},
        "total": {"a": a, "b": b, "cause": a + b},
    }[kind]
    graph = learn_structure({**columns, "effect": columns["cause"] + noise}, method="pc").graph
    assert frozenset(("cause", "effect")) in oracles.links(graph)


@quick
@given(seed=seeds)
def test_an_arc_is_reversible_if_an_equivalent_graph_reverses_it(seed):
    rng = np.random.default_rng(seed)
    graph = oracles.random_graph(rng, 5, 0.55)
    required = [arc for arc in graph.edges if rng.random() < 0.15]
    fixed = nx.create_empty_copy(graph)
    fixed.add_edges_from(required)
    rules = Rules(as_sets(fixed), Rules.usual([2] * 5, 1000).allowed, 5)
    others = [each for each in oracles.equivalent_graphs(graph) if all(each.has_edge(*arc) for arc in required)]
    turned = {(a, b) for a, b in graph.edges if any(each.has_edge(b, a) for each in others)}
    assert reversible_arcs(as_sets(graph), rules) == turned
    standard = set(arcs_of(in_standard_form(as_sets(graph), rules)))
    assert standard in [set(each.edges) for each in others]


@pytest.mark.parametrize("share", [1, 0, 0.5])
@pytest.mark.parametrize("method", ["chow-liu", "tan"])
def test_a_tree_has_the_most_information(method, share):
    rows = oracles.random_rows(7, 6, 400, share)
    rows["x0"] = (rows.x0 > rows.x0.mean()).astype(int)
    given = ["x0"] * (method == "tan")

    def information(*pair):
        child, other = sorted(pair, key=lambda name: oracles.has_labels(rows[name]))
        return oracles.best_fit(rows, child, [*given, other])[0] - oracles.best_fit(rows, child, given)[0]

    pairs = nx.Graph((a, b, {"weight": information(a, b)}) for a, b in combinations(rows.columns[len(given) :], 2))
    graph = learn_structure(rows, method=method, target="x0").graph
    assert not graph.pred["x0"]
    if given:
        assert set(graph.succ["x0"]) == set(pairs)
        graph.remove_node("x0")
    assert nx.is_arborescence(graph)
    assert oracles.links(graph) == oracles.links(nx.maximum_spanning_tree(pairs))


def test_naive_bayes_classifies_by_its_formula():
    rows = oracles.clinic()[["smokes", "ill", "flag"]]
    model = learn_structure(rows, method="naive-bayes", target="ill").fit(rows, pseudocount=0)
    odds = rows.groupby("ill").apply(lambda own: len(own) * (own.smokes == "yes").mean() * own.flag.mean())
    answer = model.query("ill", {"smokes": "yes", "flag": True})["ill"]
    assert answer["sick"] == pytest.approx(odds["sick"] / odds.sum())


@pytest.mark.parametrize("method", ["auto", "hill-climbing", "pc", "chow-liu", "tan"])
@settings(quick, max_examples=5)
@given(seed=seeds)
def test_every_method_keeps_the_rules(method, seed):
    rng = np.random.default_rng(seed)
    rows = oracles.random_rows(seed, 6, 200, 1)
    pairs = [(f"x{a}", f"x{b}") for a, b in rng.permutation([(a, b) for a in range(5) for b in range(5) if a != b])]
    target = "x5" if method == "tan" else None
    graph = learn_structure(
        rows, method=method, require=pairs[:1], forbid=pairs[1:9], max_parents=2, target=target
    ).graph
    assert graph.has_edge(*pairs[0])
    assert set(graph.edges).isdisjoint(pairs[1:9])
    assert max(count for _, count in graph.in_degree) <= 2
