"""Posteriors against closed forms and sums, and what a run promises besides."""

import pickle
import signal
import warnings
from contextlib import nullcontext
from unittest.mock import Mock

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats
from support import EXAMPLES, REFERENCE_MODE, assert_moments, on_grid

import hydedsl
from hydedsl import compile_and_sample
from hydedsl.inference import memory
from hydedsl.inference.mcmc import outputs, run
from hydedsl.native import matrices
from hydedsl.native.ir import Unsupported
from hydedsl.results.statistics import rhat_and_ess

MEAN = "dim i\nmu ~ Normal(0, 10)\ny[i] ~ Normal(mu, 2)\n"
WEIGHTS = {"y": [1.0, 2.0, 6.0]}
CENTRE, SPREAD = 2.25 / 0.76, 0.76**-0.5


def posterior(source, data=None, **options):
    return compile_and_sample(source, data, seed=1, **options).posterior


@pytest.mark.parametrize("method", ["nuts", "compound"])
def test_a_normal_mean(method):
    idata = compile_and_sample(MEAN, WEIGHTS, seed=1, method=method, chains=2, tune=200)
    assert_moments(idata.posterior["mu"], CENTRE, SPREAD)
    assert (idata.attrs["method"], idata.attrs["converged"]) == (method, 1)
    assert str(hydedsl.parse(idata.attrs["source"])) == str(hydedsl.parse(MEAN))


def test_a_chain_with_gaps_and_a_future_is_the_dense_gaussian():
    source = "time t = 12\nx[first] ~ Normal(0, 2)\nx[t] ~ Normal(x[t - 1], 1)\ny[t] ~ Normal(x[t], 1)"
    y, steps = np.array([1, 2, np.nan, np.nan, 4, 3, np.nan, 5, 6, *[np.nan] * 3]), np.arange(12)
    seen, prior = ~np.isnan(y), 4 + np.minimum.outer(steps, steps)
    gain = prior[:, seen] @ np.linalg.inv(prior[seen][:, seen] + np.eye(seen.sum()))
    mean, variance = gain @ y[seen], np.diag(prior - gain @ prior[seen])
    draws = posterior(source, {"y": y})
    for step in (0, 3, 8, 11):
        assert_moments(draws["x"][..., step], mean[step], variance[step] ** 0.5)
    assert_moments(draws["y"][..., 11], mean[11], (variance[11] + 1) ** 0.5)
    assert (draws["y"].values[..., seen] == y[seen]).all()


def test_a_dirichlet_with_text_labels():
    source = "dim i\ndim k = {red, green, blue}\nw[:k] ~ Dirichlet(1)\nc[i] in k ~ Categorical(w)"
    idata = compile_and_sample(source, {"c": ["red", "red", "blue", None]}, seed=1)
    assert idata.attrs["method"] == "direct"
    assert_moments(idata.posterior["w"].sel(k="red"), 0.5, stats.beta(3, 3).std())
    assert (hydedsl.with_labels(idata).posterior["c"].sel(i=4) == "blue").mean() == pytest.approx(1 / 3, abs=0.03)
    assert "w[green]" in az.summary(idata).index


@pytest.mark.parametrize(
    ("prior", "law"),
    [
        ("Truncated(Gamma(2, 1), upper=3)", stats.make_distribution(stats.gamma)(a=2)),
        ("Truncated(Normal(0, 1), lower=0, upper=3)", stats.Normal()),
    ],
)
def test_a_truncated_prior(prior, law):
    grid = np.linspace(0.001, 3, 3000)
    expected = on_grid(grid, law.logpdf(grid) + stats.norm.logpdf(2.5, grid))
    assert_moments(posterior(f"x ~ {prior}\ny ~ Normal(x, 1)", {"y": 2.5})["x"], *expected)


@pytest.mark.parametrize("prior", ["Uniform(0, 1)", "Beta(1, 1)", "Uniform([0, 0, 0], 1)"])
def test_an_ordered_prior(prior):
    draws = posterior(f"dim k = 3\nx[:k] ~ Ordered({prior})\ny ~ Normal(x[1], 1000)", {"y": 0})["x"]
    for place in range(3):
        assert_moments(draws[..., place], (1 + place) / 4, stats.beta(1 + place, 3 - place).std())


def test_what_machine_code_lacks_goes_through_numba(monkeypatch):
    monkeypatch.setattr(matrices, "cholesky", Mock(side_effect=Unsupported("Cholesky")))
    model = hydedsl.parse("dim k = 2\nx[:k] ~ MvNormal(0, [[1, r], [r, 1]])\nr ~ Uniform(-0.9, 0.9)")
    assert "numba" in model.explain({"x": [1.5, None]})
    grid = np.linspace(-0.9, 0.9, 1001)
    second = (1.5**2 * grid**2 + 1 - grid**2).mean()
    assert_moments(model.sample({"x": [1.5, None]}, seed=1).posterior["x"][..., 1], 0, second**0.5)


def test_discrete_latent_nodes_of_each_kind():
    source = """
        on ~ Bernoulli(0.3)
        size in {1, 2, 4} ~ [0.5, 0.3, 0.2]
        n ~ Poisson(2)
        slope ~ if on then Normal(0, 2) else 0
        y ~ Normal(size + n + slope, 1)
    """
    on, size, n = np.meshgrid([0, 1], [1, 2, 4], np.arange(30), indexing="ij")
    prior = np.log(np.where(on, 0.3, 0.7) * np.array([0, 0.5, 0.3, 0, 0.2])[size]) + stats.poisson.logpmf(n, 2)
    joint = (prior + stats.norm.logpdf(7, size + n, np.sqrt(1 + 4 * on))).ravel()
    draws = posterior(source, {"y": 7}, draws=3000, chains=2, tune=500)
    for name, grid in {"on": on, "size": size, "n": n}.items():
        assert_moments(draws[name], *on_grid(grid.ravel(), joint))
    assert (draws["slope"].values[draws["on"].values == 0] == 0).all()


def test_a_discrete_chain_finds_a_path_that_the_data_allows():
    source = """
        time t
        state[first] in {well, ill, dead} = "well"
        state[t] ~ match state[t - 1] {
            well: [0.8, 0.2, 0]
            ill: [0.3, 0.5, 0.2]
            dead: [0, 0, 1]
        }
        gone[t] = state[t] == "dead"
    """
    draws = posterior(source, {"gone": [0, 0, 0, 1]}, draws=2000, tune=100)["state"]
    assert (draws[..., 1] == 1).mean() == pytest.approx(0.1 / 0.26, abs=0.03)
    assert (draws[..., 2] == 1).all()


def test_cells_that_a_rule_ties_move_together():
    source = """
        a ~ Bernoulli(0.1)
        b ~ Bernoulli(0.2)
        either ~ Bernoulli(a or b)
        only in {1} ~ [1]
        test ~ Bernoulli(if either then 0.9 * only else 0.05)
    """
    either = posterior(source, {"test": 1}, chains=2, tune=10)["either"]
    assert float(either.mean()) == pytest.approx(0.252 / (0.252 + 0.036), abs=0.03)


def test_counts_that_a_sum_ties_move_together():
    a = np.arange(8)
    expected = on_grid(a, stats.binom.logpmf(a, 10, 0.3) + stats.binom.logpmf(7 - a, 10, 0.5))
    draws = posterior("a ~ Binomial(10, 0.3)\nb ~ Binomial(10, 0.5)\ny = a + b", {"y": 7}, draws=2000, tune=10)
    assert_moments(draws["a"], *expected)


def test_chains_caught_in_different_labels_warn():
    source = "z ~ Bernoulli(0.5)\nx ~ Normal(100 * z, 1)\ny ~ Normal(x, 100)"
    with pytest.warns(hydedsl.ConvergenceWarning, match="disagree"):
        posterior(source, {"y": 50}, chains=2, draws=100)


def test_latent_counts_keep_their_sum():
    draws = posterior("dim k = 3\nc[:k] ~ Multinomial(6, [0.2, 0.3, 0.5])\ny ~ Normal(c[3], 1)", {"y": 1}, draws=3000)
    counts = np.arange(7)
    assert_moments(
        draws["c"][..., 2], *on_grid(counts, stats.binom.logpmf(counts, 6, 0.5) + stats.norm.logpdf(1, counts))
    )
    assert (draws["c"].sum("k") == 6).all()


@pytest.mark.parametrize("unit", [1e-9, 1e-4, 1e5, 1e12])
def test_any_units(unit):
    rng = np.random.default_rng(1)
    x = rng.uniform(1, 2, 60) / unit
    y = unit * (40 + 3 * unit * x + rng.normal(size=60))
    source = "dim i\ninput x[i]\na ~ Flat()\nb ~ Flat()\ns ~ HalfFlat()\ny[i] ~ Normal(a + b * x[i], s)"
    line = stats.linregress(x * unit, y / unit)
    assert_moments(posterior(source, {"x": x, "y": y})["b"] / unit**2, line.slope, line.stderr * 1.03)


@pytest.mark.filterwarnings("ignore::hydedsl.ConvergenceWarning")
def test_a_start_where_the_prior_looks_least():
    draws = posterior("dim i\ntop ~ Pareto(3, 1)\ny[i] ~ Uniform(0, top)", {"y": [2e6, 7e6]})
    assert (draws["top"] >= 7e6).all()


def test_a_large_predictor_under_a_log_link():
    x = np.linspace(1e4, 3e4, 50)
    y, grid = np.random.default_rng(1).poisson(np.exp(1e-4 * x)), np.linspace(8e-5, 1.2e-4, 2001)
    expected = on_grid(grid, stats.poisson.logpmf(y, np.exp(grid[:, None] * x)).sum(1))
    source = "dim i\ninput x[i]\nb ~ Normal(1, 10)\ny[i] ~ Poisson(exp(b * x[i]))"
    assert_moments(posterior(source, {"x": x, "y": y})["b"], *expected)


def test_many_strongly_correlated_parameters():
    rng = np.random.default_rng(1)
    group, year = rng.integers(60, size=1200), rng.normal(2000, 10, 1200)
    source = """
        dim i
        dim g
        input g[i]
        input year[i]
        c ~ Flat()
        b ~ Flat()
        a[g] ~ Normal(0, 1)
        y[i] ~ Normal(c + a[g[i]] + b * year[i], 1)
    """
    y = rng.normal(size=60)[group] + 0.02 * year + rng.normal(size=1200)
    design = np.column_stack([year, np.ones(1200), np.eye(60)[group]])
    covariance = np.linalg.inv(design.T @ design + np.diag([0, 0, *[1] * 60]))
    draws = posterior(source, {"g": group, "year": year, "y": y})["b"]
    assert_moments(draws, (covariance @ design.T @ y)[0], covariance[0, 0] ** 0.5)


@pytest.mark.parametrize(
    ("source", "data", "words"),
    [
        ("dim i\np ~ Beta(1, 1)\ny[i] ~ Uniform(0, p)", {"y": [0.5, 3.0]}, ["no starting point", "y[2]", "at most"]),
        (
            "dim i\ninput x[i]\ns ~ HalfNormal(1)\ny[i] ~ Normal(0, s * x[i])",
            {"x": [1, -1], "y": [0, 0]},
            ["y[2]", "sigma"],
        ),
        (
            "dim i\ninput x[i]\nm ~ Normal(0, 1)\ny[i] ~ Normal(m + log(x[i]), 1)",
            {"x": [1, -1], "y": [0, 0]},
            ["y[2]", "nan"],
        ),
        (
            "dim i\ninput x[i]\np ~ Beta(1, 1)\ny[i] ~ Bernoulli(p * x[i])",
            {"x": [1, 0], "y": [0, 1]},
            ["y[2]", "no chance"],
        ),
        ("cut ~ Flat()\ny ~ Normal(cut > 0, 1)", {"y": 1}, ["`cut`", "proper prior"]),
        ("m ~ Normal(0, 1)\ny ~ Normal(m, 1)\nz ~ Flat()", {"y": 1}, ["z cannot be drawn", "Flat"]),
        ("m ~ Normal(0, 1)\ny ~ Normal(m, 1)\nz ~ Normal(0, m)", {"y": 0}, ["z cannot be drawn", "sigma"]),
        ('decision d in {a, b}\ny ~ Normal(d == "a", 1)', {"y": 0}, ["`d`", "do="]),
    ],
)
def test_what_cannot_be_sampled_is_named(source, data, words):
    with pytest.raises(hydedsl.InferenceError) as error:
        compile_and_sample(source, data, seed=1)
    assert [word for word in words if word not in str(error.value)] == []


@pytest.mark.parametrize(
    "options",
    [{"draws": 0}, {"chains": 1.5}, {"seed": -1}, {"method": "nust"}, {"keep": "nu"}, {"keep": "y"}, {"drwas": 3},
     {"target_accept": 1}, {"init": {"mu": "high"}}, {"tune": "9"}, {"seed": np.random.RandomState(1)}],
    ids=lambda options: next(iter(options)),
)  # fmt: skip
def test_a_wrong_option_is_named(options):
    with pytest.raises(hydedsl.HydeError):
        compile_and_sample(MEAN, WEIGHTS, **options)


def test_init_picks_the_mode_and_rival_modes_warn():
    source, data = "x ~ Normal(0, 10)\ny ~ Normal(x^2, 0.5)", {"y": 25}
    assert (posterior(source, data, init={"x": -4})["x"] < 0).all()
    with pytest.warns(hydedsl.ConvergenceWarning, match="disagree about x"):
        posterior(source, data, chains=12)
    with pytest.raises(hydedsl.InferenceError, match=r"`init` is impossible.*s"):
        posterior("s ~ HalfNormal(1)\ny ~ Normal(0, s)", data, init={"s": -1})


def test_divergences_warn():
    with pytest.warns(hydedsl.ConvergenceWarning, match="diverged"):
        idata = compile_and_sample("x ~ Normal(0, 1)\ny ~ Uniform(x - 0.1, x + 0.1)", {"y": 0}, seed=1)
    assert (idata.attrs["converged"], "diverged" in idata.attrs["verdict"]) == (0, True)


def test_many_well_mixed_cells_do_not_warn_by_chance():
    assert posterior("dim i\nx[i] ~ Normal(0, 1)\ny[i] ~ Normal(x[i], 1)", {"y": np.zeros(1500)}).sizes["i"] == 1500


@pytest.mark.parametrize("length", [9, 100, 1001])
def test_the_statistics_are_those_of_arviz(length):
    noise = np.random.default_rng(1).normal(size=(3, length + 4, 4))
    draws = noise[:, 4:] + noise[:, 3:-1] * [0, 0.9, -0.9, 0.9] + np.arange(3)[:, None, None] * [0, 0, 0, 1]
    draws = np.concatenate([draws, draws[..., :2].round()], axis=2)
    rhat, ess = rhat_and_ess(draws)
    assert rhat == pytest.approx([float(az.rhat(draws[..., cell])) for cell in range(6)])
    assert ess == pytest.approx([float(az.ess(draws[..., cell])) for cell in range(6)], rel=0.02)


@pytest.mark.parametrize("method", ["nuts", "compound"])
def test_ctrl_c_keeps_the_draws_so_far(method, monkeypatch):
    def interrupt(done, divergences):
        if done > 600:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(run, "progress_bar", lambda title, total, shown: nullcontext(interrupt))
    with pytest.warns(hydedsl.ConvergenceWarning, match="interrupted"):
        idata = compile_and_sample(MEAN, WEIGHTS, draws=5_000_000, tune=100, seed=1, method=method)
    assert idata.attrs["interrupted"] == 1
    assert 0 < idata.posterior.sizes["draw"] == idata.sample_stats.sizes["draw"] < 5_000_000
    assert_moments(idata.posterior["mu"], CENTRE, SPREAD, slack=0.3)


def test_a_run_too_large_for_memory_is_refused_and_keep_makes_it_fit(monkeypatch):
    source = (
        "dim i\nmu ~ Normal(0, 1)\nx[i] ~ Normal(0, 1)\ny[i] ~ Normal(x[i], 1)\nz ~ Normal(mu, 1)\nw[i] = x[i] + mu"
    )
    data = {"y": np.zeros(300), "z": 2}
    monkeypatch.setattr(memory, "free_bytes", lambda: 5_000_000)
    with pytest.raises(hydedsl.InferenceError, match=r"(?s)GB.*keep.*`x` \(300 cells\)"):
        compile_and_sample(source, data)
    draws = posterior(source, data, keep=["mu"])
    assert list(draws.data_vars) == ["mu"]
    assert_moments(draws["mu"], 1, 0.5**0.5)


def test_keep_computes_what_it_needs_a_few_draws_at_a_time(monkeypatch):
    monkeypatch.setattr(outputs, "_NUMBERS_AT_ONCE", 1000)
    draws = posterior(MEAN + "new[i] ~ Normal(mu, 2)\ntotal = sum(new)", WEIGHTS, keep="total")
    assert_moments(draws["total"], 3 * CENTRE, (9 * SPREAD**2 + 12) ** 0.5)


def test_the_progress_bar_goes_to_standard_error(capsys):
    posterior(MEAN, WEIGHTS)
    assert capsys.readouterr() == ("", "")
    posterior(MEAN, WEIGHTS, progress=True, tune=500)
    assert "6,000 of 6,000" in capsys.readouterr().err


def test_the_seed_fixes_the_draws_on_any_number_of_cores():
    one, two = (
        compile_and_sample(EXAMPLES / "albacore.hyde", EXAMPLES / "albacore.csv", seed=3, cores=n) for n in (1, 2)
    )
    xr.testing.assert_equal(one.posterior.dataset, two.posterior.dataset)


def test_awkward_names_and_labels_survive_a_file(tmp_path):
    model = hydedsl.parse("""
        dim chain
        time day
        input chain[day]
        draw ~ Normal(0, 1)
        `kg/ha`[chain] ~ Normal(draw, 1)
        C[chain, :chain] = [if chain == "a" then 1 else 2 for chain] * draw
        mood in {calm, "so/so"} ~ [0.5, 0.5]
        y[day] ~ Normal(`kg/ha`[chain[day]], 1)
    """)
    data = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=3), "chain": ["a", 2, "a"], "y": [1, None, 3]})
    idata = pickle.loads(pickle.dumps(model)).sample(data, seed=1)
    assert idata.posterior["C"].dims == ("chain", "draw", "chain_", "chain_2")
    assert {"draw_", "kg_ha"} <= set(idata.posterior.data_vars)
    idata.to_netcdf(tmp_path / "fit.nc")
    stored = xr.load_datatree(tmp_path / "fit.nc")
    xr.testing.assert_equal(model.simulate(posterior=stored, seed=1), model.simulate(data, posterior=idata, seed=1))
    assert set(np.unique(hydedsl.with_labels(stored).posterior["mood"])) == {"calm", "so/so"}
    assert set(model.to_pymc(data).coords["chain_"]) == {2, "a"}


def test_to_pymc_has_every_node_under_its_name():
    model = hydedsl.load(EXAMPLES / "albacore.hyde")
    lowered = model.to_pymc(EXAMPLES / "albacore.csv")
    assert set(model.graph) - {"catch"} <= set(lowered.named_vars)
    assert (lowered.named_vars_to_dims["P"], lowered.coords["year"][0]) == (("year",), 1967)
    assert [variable.name for variable in lowered.observed_RVs] == ["cpue"]


def test_to_pymc_draws_and_starts_like_any_other():
    lowered = hydedsl.parse(MEAN + "twice[i] = 2 * y[i]").to_pymc(WEIGHTS)
    with warnings.catch_warnings(action="ignore"):
        assert_moments(pm.draw(lowered["y"], 2000, random_seed=1, mode=REFERENCE_MODE)[:, 0], 0, 104**0.5)
    ordered = hydedsl.parse("dim k = 3\nx[:k] ~ Ordered(Normal(0, 1))").to_pymc()
    assert (np.diff(ordered.rvs_to_initial_values[ordered["x"]]) > 0).all()
