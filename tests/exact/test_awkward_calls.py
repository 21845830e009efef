"""Outliers, partial interventions, and rows that are not a table."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from hydedsl import DataError, InferenceError, parse

CLASSIFIER = "z ~ Bernoulli(0.3)\ny ~ Normal(100 * z, 1)\nw ~ Normal(100 * z, 1)\n"
VECTORS = "dim i = 2\ndim d = {a, b}\nx[i, :d] ~ "


def test_outliers_that_disagree_are_weighed():
    logs = np.log([0.7, 0.3]) + stats.norm.logpdf([[0], [100.01]], [0, 100]).sum(axis=0)
    model = parse(CLASSIFIER + "alone ~ Normal(0, 1)")
    answer = model.query("z", {"y": 0, "w": 100.01, "alone": 1})
    assert np.allclose(answer["z"], special.softmax(logs))
    assert answer.log_evidence == pytest.approx(special.logsumexp(logs) + stats.norm.logpdf(1), abs=1e-8)
    rows = pd.DataFrame({"y": [0, 100, None], "w": [100.01, None, 0]})
    assert np.allclose(model.predict(rows, "z"), [special.softmax(logs), [0, 1], [1, 0]])


def test_outliers_in_a_plate_are_weighed():
    model = parse("dim i\nz ~ Bernoulli(0.3)\ny[i] ~ Normal(100 * z, 1)")
    assert np.allclose(model.query("z", {"y": [0, 100, 100, 0]})["z"], [0.7, 0.3])


@pytest.mark.parametrize("law", ["MvNormal([1, 2], [[2, 1], [1, 3]])", "Dirichlet(1)", "Ordered(Normal(0, 1))"])
@pytest.mark.parametrize("call", ["query", "simulate"])
def test_do_cannot_set_part_of_a_draw(law, call):
    with pytest.raises(DataError, match="drawn together"):
        getattr(parse(VECTORS + law), call)(do={"x": [[np.nan, 0.5], [np.nan, np.nan]]})


def test_do_sets_whole_draws_and_independent_entries():
    joint = parse(VECTORS + "MvNormal([1, 2], [[2, 1], [1, 3]])").query(do={"x": [[5, 6], [np.nan, np.nan]]})
    apart = parse(VECTORS + "Normal([1, 2], 1)").query(do={"x": [[np.nan, 6], [np.nan, np.nan]]})
    assert np.allclose(joint["x"]["mean"], [5, 6, 1, 2]) and np.allclose(apart["x"]["mean"], [1, 6, 1, 2])


def test_predict_takes_records():
    model = parse(CLASSIFIER)
    assert np.allclose(model.predict([{"y": 0}, {"w": 100, "y": None}, {}], "z"), [[1, 0], [0, 1], [0.7, 0.3]])
    assert np.allclose(model.predict({"y": 100}, "z"), [[0, 1]])


def test_a_file_name_is_not_a_single_value(tmp_path):
    (path := tmp_path / "readings.csv").write_text("reading\n0\n100\n")
    assert np.allclose(parse(CLASSIFIER).predict({"y": str(path)}, "z"), [[1, 0], [0, 1]])


def test_predict_needs_a_target_and_a_column():
    with pytest.raises(InferenceError, match="one target"):
        parse(CLASSIFIER).predict(pd.DataFrame({"y": [1]}), [])
    with pytest.raises(DataError, match="the rows give no node"):
        parse(CLASSIFIER).predict(pd.DataFrame({"height": [1]}), "z")


def test_a_chain_of_counts_from_a_known_start():
    model = parse("time t\nn[first] = 2\nn[t] ~ Binomial(n[t - 1], 0.5)\ny[t] ~ Bernoulli(n[t] / 2)")
    answer = model.query("n", {"y": [1, None, 1]})
    assert answer.exact and answer["n"].loc[2, 2] == pytest.approx(0.5)


def test_a_difference_has_no_value_at_the_first_step():
    answer = parse("time t = 3\nm[t] ~ Bernoulli(0.5)\nd[t] = m[t] - m[t - 1]").query("d", seed=1)
    assert answer["d"].loc[2, 0] == pytest.approx(0.5, abs=0.02)
