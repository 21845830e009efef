"""Questions with a posterior, against sums and closed forms that are worked out by hand in each of its draws."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

from hydedsl import ConvergenceWarning, DataError, InferenceError, parse
from hydedsl.inference.averaged import by_trials, scoring, trials

GROUPS = """
    dim i
    dim site
    input site[i]
    input x[i]
    m ~ Normal(0, 5)
    tau ~ Gamma(8, 4)
    b ~ Normal(0, 5)
    s ~ Gamma(8, 8)
    a[site] ~ Normal(m, tau)
    y[i] ~ Normal(a[site[i]] + b * (x[i] - mean(x)), s)
"""
ROWS = pd.DataFrame({"site": list("aabbcc"), "x": [1, 3] * 3, "y": [2.0, 5, -1, 3, 4, 7]})
MIXTURE = """
    dim i
    dim k = {low, high}
    w[:k] ~ Dirichlet(3)
    mu[k] ~ Normal(if k == "low" then -2 else 2, 1)
    s ~ Gamma(8, 8)
    z[i] in k ~ Categorical(w)
    y[i] ~ Normal(mu[z[i]], s)
"""
COUNTS = "dim i\nm ~ Normal(1, 1)\nlevel[i] ~ Normal(m, 1)\nn[i] ~ Poisson(exp(level[i]))"
CLINIC = """
    p ~ Beta(2, 2)
    gap ~ Normal(2, 1)
    ill ~ Bernoulli(p)
    level ~ Normal(gap * ill, 1)
    cough ~ Bernoulli(0.1 + 0.7 * ill)
"""


class Fitted:
    """A model, a short run, and each node's draws in a row. An oracle does not need them to have converged."""

    def __init__(self, source, data, draws=100):
        self.model = parse(source)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.fit = self.model.sample(data, draws=draws, tune=150, chains=2, seed=1)

    def __getattr__(self, name):
        draws = self.fit.posterior[name].values
        return draws.reshape(-1, draws[0, 0].size)

    def query(self, *args, **options):
        return self.model.query(*args, posterior=self.fit, seed=1, **options)

    def predict(self, *args):
        return self.model.predict(*args, posterior=self.fit, seed=1)


@pytest.fixture(scope="module")
def groups():
    return Fitted(GROUPS, ROWS)


@pytest.fixture(scope="module")
def mixture():
    return Fitted(MIXTURE, {"y": [-2.5, -1.5, 2.0, 2.5, 0.3]})


@pytest.fixture(scope="module")
def counts():
    return Fitted(COUNTS, {"n": [2, 5, 1]})


@pytest.fixture(scope="module")
def clinic():
    return Fitted(CLINIC, {"ill": 1, "level": 2.5})


def mixed(means, variances):
    """By column, the mean and sd of an even mixture of the rows."""
    return np.column_stack([means.mean(axis=0), np.sqrt(np.mean(variances + 0 * means, axis=0) + means.var(axis=0))])


def responsibilities(mixture, y):
    """By draw, point and label; and each point's density."""
    joint = mixture.w[:, None] * stats.norm.pdf(np.array(y)[:, None], mixture.mu[:, None], mixture.s[:, None])
    return joint / joint.sum(axis=2, keepdims=True), joint.sum(axis=2)


def test_old_groups_keep_their_draws_and_new_ones_are_integrated_out(groups):
    rows = pd.DataFrame({"site": ["new", "b", "new"], "x": [2, 10, 0], "y": "?"}, index=[7, 3, 5])
    means = np.column_stack([groups.m, groups.a[:, 1], groups.m]) + groups.b * [0, 8, -2]
    predicted = groups.predict(rows, ["y", "a", "b"])
    assert (predicted.index.tolist(), predicted.attrs["exact"]) == ([7, 3, 5], False)
    assert predicted["y"].to_numpy() == pytest.approx(mixed(means, groups.s**2 + groups.tau**2 * [1, 0, 1]))
    assert predicted["a", "mean"].tolist() == pytest.approx([groups.m.mean(), groups.a[:, 1].mean(), groups.m.mean()])
    assert predicted["b", "sd"].tolist() == pytest.approx([groups.b.std()] * 3)


def test_many_rows_of_a_new_group_are_drawn(groups, monkeypatch):
    monkeypatch.setattr("hydedsl.inference.averaged.averaging._WORTH_ELIMINATING", 0)
    predicted = groups.predict({"site": ["new", "b"], "x": [2, 2]}, "y")
    expected = mixed(np.column_stack([groups.m, groups.a[:, 1]]), groups.s**2 + groups.tau**2 * [1, 0])
    assert predicted.attrs["method"] == "weighting"
    assert predicted["y"].iloc[0].tolist() == pytest.approx(expected[0], abs=0.06)
    assert predicted["y"].iloc[1].tolist() == pytest.approx(expected[1])


@pytest.mark.parametrize(("method", "slack"), [("auto", 1e-9), ("weighting", 0.04), ("mcmc", 0.04)])
def test_evidence_on_a_new_group_does_not_reweight_the_draws(groups, method, slack):
    answer = groups.query(["a", "m"], {"site": ["new", "new"], "x": [2, 3], "y": [6, 7]}, method=method)
    variance = 1 / (1 / groups.tau**2 + 2 / groups.s**2)
    means = variance * (groups.m / groups.tau**2 + (13 - groups.b) / groups.s**2)
    assert answer["a"].loc["new", ["mean", "sd"]].tolist() == pytest.approx(mixed(means, variance)[0], abs=slack)
    assert answer["m"]["mean"] == pytest.approx(groups.m.mean(), abs=1e-9)
    upper = optimize.brentq(lambda q: stats.norm.cdf(q, means, variance**0.5).mean() - 0.975, 0, 20)
    assert answer["a"].loc["new", "97.5%"] == pytest.approx(upper, abs=max(1e-3, 2 * slack))
    assert (answer.exact, answer.method) == (False, "exact" if method == "auto" else method)
    assert float(answer.draws["a"].mean()) == pytest.approx(means.mean(), abs=0.04)
    assert pickle.loads(pickle.dumps(answer)).to_dict() == answer.to_dict()


def test_without_evidence_the_inputs_are_the_fitted_ones(groups):
    answer = groups.query()
    means = groups.a.repeat(2, axis=1) + groups.b * np.tile([-1, 1], 3)
    assert answer["y"][["mean", "sd"]].to_numpy() == pytest.approx(mixed(means, groups.s**2))
    assert answer["b"]["25%"] == pytest.approx(np.quantile(groups.b, 0.25), abs=0.02)
    assert 0.3 < answer.error["b"]["mean"] / (groups.b.std() / np.sqrt(200)) < 4


def test_evidence_that_only_parameters_explain_gives_its_predictive_density(groups):
    answer = groups.query("b", {"site": ["a", "c"], "x": [1, 4], "y": [2, 9]})
    density = stats.norm.pdf([2, 9], groups.a[:, [0, 2]] + groups.b * [-1, 2], groups.s).prod(axis=1).mean()
    assert (answer.log_evidence, answer["b"]["mean"]) == pytest.approx((np.log(density), groups.b.mean()))
    assert "`y` does not reweight" in answer.note


def test_the_descendants_of_do_are_drawn_anew_and_evidence_holds_after_it(groups):
    assert groups.query("a", do={"m": 50})["a"].to_numpy()[:, :2] == pytest.approx(
        mixed(np.full((200, 3), 50.0), groups.tau**2)
    )
    answer = groups.query("a", {"site": ["a"], "x": [2], "y": [40]}, do={"m": 50})
    share = groups.tau**2 / (groups.tau**2 + groups.s**2)
    assert answer["a"].loc["a", "mean"] == pytest.approx(50 - 10 * share.mean())


def test_a_variant_asks_about_a_new_case_beside_the_fitted_rows(groups):
    source = GROUPS + 'input dose\nnext ~ Normal(a["b"] + b * (dose - mean(x)), s)'
    expected = mixed(groups.a[:, [1]] + groups.b * [3, -2], groups.s**2)
    answer = parse(source).query("next", {"dose": 5}, posterior=groups.fit)
    assert answer["next"][["mean", "sd"]].tolist() == pytest.approx(expected[0])
    predicted = parse(source).predict(pd.DataFrame({"dose": [5, 0]}), "next", posterior=groups.fit)
    assert predicted.to_numpy() == pytest.approx(expected)


def test_a_sum_over_groups_keeps_those_that_the_new_rows_lack():
    source = """
        dim i
        dim site
        input place[i] in site
        input size[site]
        raw[site] ~ Normal(size[site], 1)
        y[i] ~ Normal(raw[place[i]] - mean(raw), 1)
    """
    fitted = Fitted(source, {"place": list("abc"), "size": {"a": 0, "b": 1, "c": 2}, "y": [-2, 0, 3]})
    predicted = fitted.predict(pd.DataFrame({"place": ["c", "a", "c"]}), ["y", "raw"])
    centred = fitted.raw - fitted.raw.mean(axis=1, keepdims=True)
    assert predicted["y"].to_numpy() == pytest.approx(mixed(centred[:, [2, 0, 2]], 1))
    assert predicted["raw", "mean"].to_numpy() == pytest.approx(fitted.raw.mean(axis=0)[[2, 0, 2]])
    with pytest.raises(DataError, match=r"size\[d\] is missing"):
        fitted.predict({"place": ["d"]}, "y")
    with pytest.raises(DataError, match="lacks some that were fitted: a, b"):
        fitted.model.simulate({"place": ["c"], "size": {"c": 2}}, posterior=fitted.fit)


@pytest.mark.parametrize("tight", [False, True], ids=["at once", "in parts and compiled"])
def test_the_labels_of_new_points_are_exact_within_each_draw(mixture, monkeypatch, tight):
    if tight:
        monkeypatch.setattr(scoring, "_WORTH_COMPILING", 1)
        monkeypatch.setattr(trials, "_ENTRIES_AT_ONCE", 1)
        monkeypatch.setattr(trials, "_MOST_ENTRIES", 1)
    y = [0.1, -3, 7, 1]
    chances, densities = responsibilities(mixture, y)
    predicted = mixture.predict(pd.DataFrame({"y": [*y, None], "z": "low"}), "z")["z"]
    assert predicted[["low", "high"]].to_numpy() == pytest.approx(
        np.vstack([chances.mean(axis=0), mixture.w.mean(axis=0)])
    )
    answer = mixture.query("z", {"y": y}, method="exact")
    assert answer["z"].to_numpy() == pytest.approx(chances.mean(axis=0))
    assert answer.log_evidence == pytest.approx(np.log(densities.prod(axis=1).mean()))


def test_counted_rows_keep_their_draws_only_with_the_fitted_data(counts):
    same = counts.predict({"n": [2, 5, 1]}, "level")
    assert same["level", "mean"].to_numpy() == pytest.approx(counts.level.mean(axis=0))
    assert counts.predict({"n": [None] * 4}, "level")["level"].to_numpy() == pytest.approx(
        mixed(counts.m, 1).repeat(4, 0)
    )


def test_a_mixture_predicts_its_own_points(mixture):
    answer = mixture.query("y", {"y": [None, 4]})["y"]
    mean = (mixture.w * mixture.mu).sum(axis=1).mean()
    variance = (mixture.w * ((mixture.mu - mean) ** 2 + mixture.s**2)).sum(axis=1).mean()
    assert answer[["mean", "sd"]].to_numpy() == pytest.approx(np.array([[mean, variance**0.5], [4, 0]]))
    below = (mixture.w * stats.norm.cdf(answer.loc[1, "25%"], mixture.mu, mixture.s)).sum(axis=1).mean()
    assert (below, answer.loc[2, "25%"]) == pytest.approx((0.25, 4), abs=1e-4)


def level_given(n, centres):
    """By quadrature, for each count: the mean and sd of an even mixture over the centres."""
    grid = np.linspace(-6, 9, 3001)
    logs = stats.norm.logpdf(grid, centres)[:, None] + stats.poisson.logpmf(np.array(n)[:, None], np.exp(grid))
    weights = special.softmax(logs, axis=2)
    return mixed(weights @ grid, weights @ grid**2 - (weights @ grid) ** 2)


def test_a_continuous_latent_node_is_weighed_row_by_row(counts):
    n = [0, 3, 12] * 10
    assert counts.predict({"n": n}, "level").to_numpy() == pytest.approx(
        np.tile(level_given(n[:3], counts.m), (10, 1)), abs=0.03
    )
    answer = counts.query("level", {"n": [0, 12]})
    assert answer["level"][["mean", "sd"]].to_numpy() == pytest.approx(level_given([0, 12], counts.m), abs=0.02)
    assert abs(np.corrcoef(answer.draws["level"].values.reshape(-1, 2).T)[0, 1]) < 0.2


def test_where_the_weights_collapse_mcmc_takes_over(counts, monkeypatch):
    monkeypatch.setattr(by_trials, "_MOST_DRAWN", 10**5)
    answer = counts.query("level", {"n": [3000]})
    assert answer.method == "mcmc"
    assert answer["level"][["mean", "sd"]].to_numpy() == pytest.approx(level_given([3000], counts.m), abs=0.002)
    with pytest.warns(ConvergenceWarning, match="1 of `level`"):
        counts.query("level", {"n": [3000]}, method="weighting")
    with pytest.raises(InferenceError, match="not Normal"):
        counts.query("level", {"n": [3]}, method="exact")


def test_only_the_rows_that_collapsed_are_done_again(monkeypatch):
    monkeypatch.setattr(by_trials, "_MOST_DRAWN", 10**5)
    source = """
        dim id
        input x[id]
        b ~ Normal(0, 1)
        own[id] ~ Normal(0, 1)
        level[id] ~ Normal(1 + own[id] + b * (x[id] - mean(x)), 1)
        n[id] ~ Poisson(exp(level[id]))
        v[id] ~ Normal(own[id] + b, 0.3)
    """
    fitted = Fitted(source, pd.DataFrame({"id": list("abcde"), "x": range(5), "v": [0, 1, -1, 0.5, 0]}), draws=50)
    rows = pd.DataFrame({"id": list("ebdca"), "x": [2, 2, 3, 2, 2], "n": [3, 2, 3000, 1, 3]})
    predicted, centres = (
        fitted.predict(rows, ["level", "own"]),
        1 + fitted.own[:, [4, 1, 3, 2, 0]] + fitted.b * [0, 0, 1, 0, 0],
    )
    expected = np.vstack([level_given([n], centres[:, [row]]) for row, n in enumerate(rows.n)])
    assert "1 of 5 rows" in predicted.attrs["note"]
    assert predicted["level"].to_numpy() == pytest.approx(expected, abs=0.02)
    assert predicted["level"].iloc[2].tolist() == pytest.approx(expected[2], abs=0.001)
    assert predicted["own", "mean"].to_numpy() == pytest.approx(fitted.own.mean(axis=0)[[4, 1, 3, 2, 0]])


def test_rows_without_a_closed_form_or_a_posterior(monkeypatch):
    monkeypatch.setattr(by_trials, "_MOST_DRAWN", 10**6)
    monkeypatch.setattr(trials, "_ENTRIES_AT_ONCE", 2**17)
    monkeypatch.setattr(trials, "_MOST_ENTRIES", 2**17)
    model, n = parse("level ~ Normal(1, 1)\nn ~ Poisson(exp(level))\nhigh = level > 2"), [0, 3, 12, 3000, 1]
    predicted = model.predict(pd.DataFrame({"n": n}), ["level", "high"], seed=1)
    assert predicted["level"].to_numpy() == pytest.approx(level_given(n, np.ones((1, 1))), abs=0.02)
    assert predicted["high", 1].round().tolist() == [0, 0, 1, 1, 0]
    assert predicted.equals(model.predict(pd.DataFrame({"n": n}), ["level", "high"], seed=1))
    with pytest.raises(DataError, match=r"impossible or very rare: a\[3\] = 1, b\[3\] = 1"):
        parse("x ~ Normal(0, 1)\na = x > 1\nb = x < 0").predict(pd.DataFrame({"a": [1, 0, 1], "b": [0, 0, 1]}), "x")


def test_a_chain_of_labels_is_smoothed_within_each_draw():
    source = """
        time t
        stay ~ Beta(8, 2)
        gap ~ Normal(2, 0.5)
        z[first] ~ Bernoulli(0.5)
        z[t] ~ Bernoulli(if z[t - 1] then stay else 1 - stay)
        centre[t] = gap * z[t]
        y[t] ~ Normal(centre[t], 1)
    """
    fitted, y = Fitted(source, {"y": [0.1, 0.2, 2.5, 2]}, draws=30), np.array([1.5, -0.5, 1.0])
    paths = np.array(list(np.ndindex(2, 2, 2)))
    stays = (np.diff(paths) == 0).sum(axis=1)
    joint = (
        fitted.stay**stays
        * (1 - fitted.stay) ** (2 - stays)
        * stats.norm.pdf(y, fitted.gap[:, None] * paths).prod(axis=2)
    )
    joint /= joint.sum(axis=1, keepdims=True)
    answer = fitted.query(["z", "centre"], {"y": y})
    assert answer["z"][1].to_numpy() == pytest.approx(joint.mean(axis=0) @ paths)
    assert answer["centre"]["mean"].to_numpy() == pytest.approx((joint * fitted.gap).mean(axis=0) @ paths)
    best = fitted.model.most_probable({"y": y}, posterior=fitted.fit)
    assert best["z"].tolist() == paths[joint.mean(axis=0).argmax()].tolist()


def test_sites_with_several_visits():
    source = """
        dim site
        dim visit = 3
        psi ~ Beta(2, 2)
        p ~ Beta(2, 2)
        here[site] ~ Bernoulli(psi)
        seen[site, visit] ~ Bernoulli(here[site] * p)
    """
    fitted = Fitted(source, {"site": [1, 2], "seen": [[1, 0, 1], [0, 0, 0]]})
    rows = pd.DataFrame({"site": [8, 9, 8, 9], "visit": [1, 1, 2, 3], "seen": [0, 1, 0, None]})
    missed = fitted.psi * (1 - fitted.p) ** 2
    here = missed / (missed + 1 - fitted.psi)
    assert fitted.predict(rows, "here")["here", 1].tolist() == pytest.approx([here.mean(), 1] * 2)
    seen = fitted.query("seen", rows)["seen"][1]
    assert seen.tolist() == pytest.approx([0, 0, (here * fitted.p).mean(), 1, fitted.p.mean(), fitted.p.mean()])


def test_a_network_without_dimensions_shares_its_parameters_among_the_cases(clinic):
    level = np.array([0.5, 3.0])
    sick = clinic.p * stats.norm.pdf(level, clinic.gap) * [0.2, 0.8]
    ill = sick / (sick + (1 - clinic.p) * stats.norm.pdf(level) * [0.9, 0.1])
    predicted = clinic.predict(pd.DataFrame({"level": level, "cough": [0, 1]}), "ill")
    assert predicted["ill", 1].to_numpy() == pytest.approx(ill.mean(axis=0))
    with pytest.raises(InferenceError, match="same in every row"):
        clinic.predict({"level": 1}, "gap")


def test_soft_evidence_joint_and_most_probable(clinic):
    sick, well = clinic.p * (0.2 * 1 + 0.8 * 4), (1 - clinic.p) * (0.9 * 1 + 0.1 * 4)
    answer = clinic.query("ill", soft={"cough": {0: 1, 1: 4}})
    assert (answer["ill"][1], answer.log_evidence) == pytest.approx(
        ((sick / (sick + well)).mean(), np.log((sick + well).mean()))
    )
    sick = clinic.p * stats.norm.pdf(1.5, clinic.gap)
    ill = (sick / (sick + (1 - clinic.p) * stats.norm.pdf(1.5))).mean()
    expected = np.array([[0.9, 0.1], [0.2, 0.8]]) * [[1 - ill], [ill]]
    joint = clinic.model.joint(["ill", "cough"], {"level": 1.5}, posterior=clinic.fit)
    assert joint.unstack().to_numpy() == pytest.approx(expected)
    best = clinic.model.most_probable({"level": 1.5}, posterior=clinic.fit)
    assert expected[best["ill"], best["cough"]] == expected.max()
    apart = np.outer(expected.sum(axis=1), expected.sum(axis=0))
    bits = clinic.model.most_informative("ill", {"level": 1.5}, posterior=clinic.fit)
    assert bits.to_dict() == pytest.approx({"cough": (expected * np.log2(expected / apart)).sum()})


def test_draws_in_which_the_evidence_is_impossible_are_left_out():
    fitted = Fitted(
        "dim i\ntop ~ Uniform(1, 3)\nz[i] ~ Bernoulli(0.5)\ny[i] ~ Uniform(0, top * (1 + z[i]))", {"y": [0.5]}
    )
    top = fitted.top[fitted.top > 2]
    answer = fitted.query("z", {"y": [4, 0.5]})
    assert answer["z"][1].tolist() == pytest.approx([1, 1 / 3])
    assert f"up to {200 - len(top)} draws" in answer.note
    with pytest.raises(DataError, match=r"impossible in every draw of the posterior: y\[2\] = 7"):
        fitted.predict({"y": [1, 7]}, "z")


def test_leaves_of_other_distributions_and_parameters_that_turn_invalid():
    source = """
        dim i
        input x[i]
        p ~ Beta(4, 4)
        n[i] ~ Binomial(3, p * x[i])
        wait[i] ~ Weibull(1, p)
        hit[i] ~ Bernoulli(p * x[i])
    """
    fitted = Fitted(source, {"x": [1, 1], "n": [1, 2]})
    predicted = fitted.predict({"x": [0.5, 0.8, 1]}, ["n", "hit"])
    chances = stats.binom.pmf(np.arange(4), 3, (fitted.p * [0.5, 0.8, 1])[..., None])
    assert predicted["n"].to_numpy() == pytest.approx(chances.mean(axis=0))
    assert fitted.predict({"x": [0.5]}, "wait").to_numpy() == pytest.approx(mixed(fitted.p, fitted.p**2), abs=0.02)
    for target in ("n", "hit"):
        with pytest.raises(InferenceError, match="undefined in some draws"):
            fitted.predict({"x": [2]}, target)


@pytest.mark.parametrize(
    ("law", "oracle"),
    [
        ("Poisson(s)", stats.poisson),
        ("NegativeBinomial(s, 3)", lambda s: stats.nbinom(3, 3 / (3 + s))),
        ("Exponential(s)", lambda s: stats.expon(scale=1 / s)),
        ("Gamma(3, s)", lambda s: stats.gamma(3, scale=1 / s)),
        ("Gamma(mu=s, sigma=1)", lambda s: stats.gamma(s**2, scale=1 / s)),
        ("LogNormal(s, var=0.25)", lambda s: stats.lognorm(0.5, scale=np.exp(s))),
    ],
)
def test_the_moments_of_a_leaf_need_no_draws(groups, law, oracle):
    predicted = parse(f"{GROUPS}\nleaf[i] ~ {law}").predict({"site": "a", "x": 0}, "leaf", posterior=groups.fit)
    assert predicted.to_numpy() == pytest.approx(mixed(*oracle(groups.s).stats()))


def test_rows_follow_the_table_or_else_the_cells():
    model = parse(
        "dim plot\ndim d = {u, v}\ninput x[plot]\ny[plot] ~ Normal(x[plot], 2)\nw[plot, d] ~ Normal(x[plot], 1)"
    )
    table = pd.DataFrame({"plot": ["c", "a", "c"], "x": [3, 1, 3]})
    assert model.predict(table, "y")["y", "mean"].to_dict() == {0: 3, 1: 1, 2: 3}
    assert model.predict(table.set_index("plot")[:2], "y")["y", "mean"].to_dict() == {"c": 3, "a": 1}
    assert model.predict({"x": {"c": 3, "a": 1}}, "y")["y", "mean"].to_dict() == {"a": 1, "c": 3}
    assert model.predict(table, "w").index.tolist() == [("a", "u"), ("a", "v"), ("c", "u"), ("c", "v")]
    with pytest.raises(InferenceError, match="belong together"):
        model.predict(table, ["y", "w"])


def test_a_posterior_may_be_a_path_and_need_only_hold_what_is_read(groups, tmp_path):
    groups.fit.to_netcdf(path := tmp_path / "fit.nc", engine="h5netcdf")
    rows = {"site": ["a"], "x": [2]}
    assert groups.model.predict(rows, "y", posterior=path).equals(groups.predict(rows, "y"))
    with pytest.raises(InferenceError, match="not a readable netCDF"):
        groups.model.query(posterior=tmp_path / "other.nc")
    fewer = groups.fit.copy()
    fewer["posterior"] = fewer["posterior"].to_dataset().drop_vars("tau")
    assert groups.model.predict(rows, "y", posterior=fewer).equals(groups.predict(rows, "y"))
    with pytest.raises(InferenceError, match="no draws of `tau`"):
        groups.model.predict({"site": ["new"], "x": [2]}, "y", posterior=fewer)
