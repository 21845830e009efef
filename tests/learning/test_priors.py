"""`sample` on `learn` lines, against conjugate posteriors."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from support import assert_moments

import hydedsl

ROWS = pd.DataFrame({"a": ["x"] * 8 + ["y"] * 3, "b": list("uuuuuuvvuvv")})
PAIR = hydedsl.parse("a ~ learn()\nb ~ learn(a)")


@pytest.fixture(scope="module")
def tables():
    return PAIR.sample(ROWS, seed=1, pseudocount=2)


def test_each_probability_has_its_interval(tables, tmp_path):
    tables.to_netcdf(tmp_path / "saved.nc")
    answer = PAIR.query("b", {"a": "x"}, posterior=tmp_path / "saved.nc", seed=1)
    assert answer["b"]["u"] == pytest.approx(8 / 12, abs=0.01)
    assert answer.interval["b"].loc["u"].tolist() == pytest.approx(stats.beta(8, 4).interval(0.95), abs=0.02)
    assert " to 0.8" in str(answer)
    assert pickle.loads(pickle.dumps(answer)).to_dict()["interval"]["b"]["v"].keys() == {"2.5%", "97.5%"}


def test_evidence_moves_each_draw_on_its_own(tables):
    a, b = (tables.posterior[name].to_numpy().reshape(4000, -1) for name in ("a.table", "b.table"))
    chances = a[:, 0] * b[:, 0] / (a[:, 0] * b[:, 0] + a[:, 1] * b[:, 2])
    answer = PAIR.query("a", {"b": "u"}, posterior=tables)
    assert answer.interval["a"].loc["x"].tolist() == pytest.approx(np.quantile(chances, [0.025, 0.975]))
    assert PAIR.predict(pd.DataFrame({"b": ["u"]}), "a", posterior=tables)["a", "x"][0] == pytest.approx(chances.mean())


def test_new_cases_are_simulated_from_the_posterior(tables):
    drawn = PAIR.simulate(ROWS[:2], posterior=tables, do={"a": ["y", "x"]}, seed=1).posterior_predictive["b"]
    assert drawn.mean(("chain", "draw")).to_numpy() == pytest.approx([4 / 7, 4 / 12], abs=0.03)


def test_a_chain_with_an_experts_prior():
    source = """time t
    w[first] in {s, r} ~ [0.5, 0.5]
    w[t] ~ learn(w[t - 1], prior=if w[t - 1] == "s" then [0.9, 0.1] else [0.5, 0.5], worth=10)"""
    chain, data = hydedsl.parse(source), {"w": list("ssssrrrsss")}
    answer = chain.query("w", {"w": ["s", None]}, posterior=chain.sample(data, seed=1), seed=1)
    assert answer["w"]["s"].iloc[1] == pytest.approx(14 / 16, abs=0.01)
    assert answer.interval["w"]["s"].iloc[1].tolist() == pytest.approx(stats.beta(14, 2).interval(0.95), abs=0.02)


def test_regressions_have_weak_priors_on_the_scale_of_the_data():
    rng = np.random.default_rng(0)
    x = rng.normal(5000, 300, 150)
    rows = pd.DataFrame({"x": x, "y": 1e-6 * (x + rng.normal(0, 200, 150)), "z": x + rng.logistic(0, 200, 150) > 5200})
    model = hydedsl.parse("x ~ learn()\ny ~ learn(x)\nz ~ learn(x)")
    tree, line = model.sample(rows, seed=1, draws=500), stats.linregress(x, rows.y)
    assert_moments(tree.posterior["y.x"], line.slope, line.stderr)
    assert_moments(tree.posterior["y.intercept"], line.intercept, line.intercept_stderr)
    mu, sd, a, b = (
        tree.posterior[name].to_numpy().reshape(-1, 1) for name in ("x.intercept", "x.sigma", "z.intercept", "z.x")
    )
    chances = expit(a + b * stats.norm(mu, sd).ppf((np.arange(200) + 0.5) / 200)).mean(axis=1)
    interval = model.query("z", posterior=tree, seed=1).interval["z"]
    assert interval.iloc[1].tolist() == pytest.approx(np.quantile(chances, [0.025, 0.975]), abs=0.015)


def test_chains_agree_on_the_names_of_hidden_labels():
    y = np.random.default_rng(1).normal(np.repeat([0, 6], [40, 20]))
    tree = hydedsl.parse("z in {a, b} ~ learn()\ny ~ learn(z)").sample({"y": y}, seed=1, draws=500)
    assert abs(tree.posterior["y.z"][..., 1].mean("draw").sum()) == pytest.approx(4 * 6, rel=0.1)


def test_a_posterior_of_other_lines_is_refused(tables):
    with pytest.raises(hydedsl.InferenceError, match="not sampled with this line for `b`"):
        PAIR.replace("b ~ learn()").query("b", posterior=tables)


def test_explain_asks_for_the_data():
    with pytest.raises(hydedsl.DataError, match="`a` is learned from data"):
        hydedsl.parse("a ~ learn()").explain()
