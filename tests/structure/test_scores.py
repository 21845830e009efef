"""Scores against their closed forms, and the searches against all graphs."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from structure import oracles

from hydedsl import learn_structure
from hydedsl.kernels.bitsets import cross_counts
from hydedsl.learning.structure.cases import cases_of
from hydedsl.learning.structure.counting import Counter
from hydedsl.learning.structure.graphs import members
from hydedsl.learning.structure.options import Options

seeds = st.integers(0, 10**6)
quick = settings(max_examples=4, deadline=None, derandomize=True, database=None)
KINDS = [("bic", 1), ("bic", 0), ("bic", 0.5), ("aic", 0.5), ("ebic", 1), ("bdeu", 1), ("k2", 1), ("bge", 0)]


def log_score(model):
    summary = model.structure_summary
    return summary.value / -2 if summary.score.endswith("ic") else summary.value


def cases(rows):
    coded = [np.unique(rows[name], return_inverse=True) if oracles.has_labels(rows[name]) else None for name in rows]
    columns = [each[1] if each else rows[name].to_numpy() for name, each in zip(rows, coded, strict=True)]
    return cases_of(columns, [len(each[0]) if each else 0 for each in coded])


@pytest.mark.parametrize(("score", "share"), KINDS)
def test_the_score_and_the_gains_are_those_of_the_definition(score, share):
    rows = oracles.random_rows(3, 4, 60 if score == "bge" else 400, share)
    model = learn_structure(rows, score=score, prior_rows=2.5, require=[("x0", "x1"), ("x2", "x1")], restarts=0)
    assert log_score(model) == pytest.approx(oracles.graph_score(rows, model.graph, score, 2.5), abs=0.01)
    arc = model.structure_summary.arcs[-1]
    without = nx.restricted_view(model.graph, [], [arc[:2]])
    assert arc.gain == pytest.approx(log_score(model) - oracles.graph_score(rows, without, score, 2.5), abs=0.01)


@pytest.mark.parametrize(("score", "share"), KINDS)
def test_the_gains_of_all_parents_at_once_are_those_of_each(score, share):
    table = cases(oracles.random_rows(5, 6, 300, share))
    scores = Options(score).scores(table)
    for child in range(6):
        parents = 0b11 & ~(1 << child)
        others = members(0b111111 & ~parents & ~(1 << child))
        for other, gain in zip(others, scores.gains(child, parents, np.array(others)), strict=True):
            exact, is_softmax = scores.change(child, parents, other), table.sizes[child] and table.is_mixed
            assert (gain > 0 or exact < 0) if is_softmax or gain == -np.inf else gain == pytest.approx(exact, abs=1e-4)


def test_bic_is_that_of_the_fitted_model():
    rows = oracles.clinic(500).assign(age=lambda rows: 1e6 + 1e3 * rows.age)
    model = learn_structure(rows)
    assert model.structure_summary.value == pytest.approx(model.fit(rows, pseudocount=0).fit_summary.bic, abs=0.02)


@pytest.mark.parametrize("count", [1, 70, 40_000])
def test_sets_of_rows_count_as_tallies_do(count, monkeypatch):
    rng, sizes = np.random.default_rng(count), [2, 1, 5, 3, 70]
    columns = [rng.integers(size, size=count) for size in sizes]
    in_python = np.errstate(over="ignore")(cross_counts.function)
    for kernel in (cross_counts.compiled or cross_counts.compile(), in_python)[: 1 + (count < 100)]:
        monkeypatch.setattr(cross_counts, "compiled", kernel)
        for batch, found in Counter(cases_of(columns, sizes)).tables([0, 2], others := np.array([1, 3, 4])):
            shapes = [(2, 5, sizes[other]) for other in others[batch]]
            expected = [np.zeros(shape) for shape in shapes]
            for table, other in zip(expected, others[batch], strict=True):
                np.add.at(table, (columns[0], columns[2], columns[other]), 1)
            assert np.array_equal(found, np.concatenate(expected, axis=2).reshape(10, -1))


@pytest.mark.parametrize(("score", "share", "nodes"), [("bic", 1, 6), ("bdeu", 1, 5), ("bic", 0, 6), ("bic", 0.5, 4)])
@quick
@given(seed=seeds)
def test_the_default_search_finds_the_best_of_all_graphs(score, share, nodes, seed):
    rows = oracles.random_rows(seed, nodes, 300, share)
    assert log_score(learn_structure(rows, score=score)) == pytest.approx(oracles.best_score(rows, score), abs=0.02)


@quick
@given(seed=seeds)
def test_it_finds_the_best_that_keeps_the_rules(seed):
    def is_allowed(child, parents):
        return len(parents) <= 2 and (child != "x1" or "x0" in parents) and (child != "x2" or not parents)

    rows = oracles.random_rows(seed, 5, 300, 1)
    model = learn_structure(rows, require=[("x0", "x1")], forbid=[("*", "x2")], max_parents=2)
    assert all(is_allowed(child, list(model.graph.pred[child])) for child in rows)
    assert log_score(model) == pytest.approx(oracles.best_score(rows, "bic", is_allowed), abs=1e-3)


@quick
@given(seed=seeds)
def test_no_single_move_improves_on_hill_climbing(seed):
    rows = oracles.random_rows(seed, 6, 300, 1)
    model = learn_structure(rows, method="hill-climbing", restarts=0)
    for a, b in ((a, b) for a in rows for b in rows if a != b):
        graph = model.graph
        graph.remove_edges_from([(a, b), (b, a)])
        if not model.graph.has_edge(a, b):
            graph.add_edge(a, b)
        if nx.is_directed_acyclic_graph(graph):
            old, new = (
                sum(oracles.family_score(rows, node, list(each.pred[node]), "bic") for node in (a, b))
                for each in (model.graph, graph)
            )
            assert new <= old + 1e-4


def test_parents_that_tell_nothing_alone_are_found():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame(rng.integers(2, size=(1000, 25))).add_prefix("x")
    rows["odd"] = rows.x3 ^ rows.x17 ^ (rng.random(1000) < 0.05)
    graph = learn_structure(rows, score="ebic").graph
    assert {node for arc in graph.edges for node in arc} == {"x3", "x17", "odd"}


def test_a_useless_number_is_not_taken_as_a_parent_to_spare_a_table():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(2, size=(3000, 4)), columns=list("abcd"))
    rows = rows.assign(ill=(1.5 * rows.sum(axis=1) + rng.logistic(size=3000) > 3) * 1, junk=rng.normal(size=3000))
    assert set(learn_structure(rows).graph.edges) == {(cause, "ill") for cause in "abcd"}
    forced = learn_structure(rows, require=[("*", "ill")], restarts=0)
    assert log_score(forced) == pytest.approx(oracles.graph_score(rows, forced.graph), abs=0.01)


def test_copies_and_sums_of_columns_have_a_finite_score():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])
    rows = rows.assign(copy=rows.a, total=rows.a + rows.b, sign=rows.b > 0)
    model = learn_structure(rows)
    assert np.isfinite(model.structure_summary.value)
    assert nx.is_weakly_connected(model.graph)
