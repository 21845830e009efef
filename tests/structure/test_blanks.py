"""Tables with blanks: no arc comes from the blanks themselves, and none is lost to them."""

import numpy as np
import pandas as pd
import pytest
from structure import oracles

from hydedsl import learn_structure
from hydedsl.learning.structure import filling


@pytest.fixture(autouse=True)
def few_copies(monkeypatch):
    monkeypatch.setattr(filling, "_ROWS_WANTED", 4000)


def with_blanks(rows, share):
    return rows.astype(object).mask(np.random.default_rng(1).random(rows.shape) < share)


def chain(count, seed=0):
    rng = np.random.default_rng(seed)
    flips = rng.random((count, 3)) < [0.5, 0.15, 0.15]
    return pd.DataFrame(flips.cumsum(axis=1) % 2, columns=["a", "b", "c"])


@pytest.mark.parametrize("method", ["auto", "pc"])
def test_a_mixed_network_is_recovered(method):
    model = learn_structure(with_blanks(oracles.clinic(), 0.2), method=method)
    assert set(model.graph.edges) == oracles.CLINIC
    assert model.structure_summary.value is None


@pytest.mark.parametrize(
    "draw", [lambda rng, shape: rng.integers(3, size=shape), lambda rng, shape: rng.normal(size=shape)]
)
def test_unequal_counts_of_rows_make_no_arc(draw):
    rows = pd.DataFrame(draw(np.random.default_rng(2), (2000, 6)))
    assert not learn_structure(with_blanks(rows, np.array([0, 0.1, 0.3, 0.5, 0.8, 0.95]))).graph.edges


def test_a_column_that_is_nearly_all_blank_keeps_its_arc():
    graph = learn_structure(with_blanks(chain(2000), np.array([0, 0, 0.96]))).graph
    assert oracles.links(graph) == {frozenset("ab"), frozenset("bc")}


@pytest.mark.parametrize("seen", [2, 3])
def test_a_handful_of_cells_neither_make_an_arc_nor_break_one(seen):
    a, noise, rare = np.random.default_rng(seen).normal(size=(3, 300))
    rare[seen:] = np.nan
    graph = learn_structure({"a": a, "b": a + noise, "rare": rare}, method="pc").graph
    assert oracles.links(graph) == {frozenset("ab")}


def test_no_row_needs_to_be_complete():
    rows = chain(3000)
    graph = learn_structure(rows.mask(np.arange(3000)[:, None] % 3 == np.arange(3))).graph
    assert oracles.links(graph) == {frozenset("ab"), frozenset("bc")}


def test_blanks_that_depend_on_other_cells_make_no_arc():
    """Among the complete rows `a` and `b` are dependent, since those were chosen by their common effect."""
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 3000))
    rows = pd.DataFrame({"a": a, "b": b, "effect": a + b + noise})
    rows["a"] = rows.a.mask((rows.effect > 0) & (rng.random(3000) < 0.8))
    assert rows.a.corr(rows.b) < -0.09
    assert set(learn_structure(rows).graph.edges) == {("a", "effect"), ("b", "effect")}


def test_columns_that_are_never_seen_together_are_not_linked():
    rows = chain(1000)[["a", "b"]].mask(np.arange(1000)[:, None] % 2 == np.arange(2))
    assert not learn_structure(rows).graph.edges
