"""Posteriors of discrete latent nodes, summed out or stepped through, against sums over grids."""

import numpy as np
import pytest
from hybrid.brute import Passed, every_state
from scipy import stats
from scipy.special import logsumexp, softmax
from support import assert_moments, on_grid

import hydedsl
from hydedsl.inference.mcmc import target
from hydedsl.inference.mcmc.gibbs import Gibbs


@pytest.mark.parametrize(
    ("method", "options"),
    [("nuts", {}), pytest.param("compound", {"chains": 2, "draws": 1500, "tune": 200}, marks=pytest.mark.thorough)],
)
def test_counts_without_a_bound(method, options):
    source = "dim site\ndim visit\np ~ Beta(6, 4)\nN[site] ~ Poisson(5)\ncount[site, visit] ~ Binomial(N[site], p)"
    counts, p, n = np.array([[9, 6, 11], [0, 1, 0], [3, 4, 2]]), np.linspace(0.05, 0.995, 300), np.arange(50)
    draws = hydedsl.compile_and_sample(source, {"count": counts}, method=method, seed=1, **options).posterior
    joint = stats.poisson.logpmf(n, 5) + stats.binom.logpmf(counts[..., None, None], n, p[:, None]).sum(axis=1)
    prior, sites = stats.beta.logpdf(p, 6, 4), logsumexp(joint, axis=2)
    assert_moments(draws["p"], *on_grid(p, prior + sites.sum(axis=0)))
    assert_moments(draws["N"][..., 0], *on_grid(n, logsumexp(joint[0].T + prior + sites[1:].sum(axis=0), axis=1)))


@pytest.mark.parametrize("method", ["nuts", "compound"])
def test_a_count_far_above_its_prior_and_very_wide(method):
    n = np.arange(50_000, 200_000)
    expected = on_grid(n, stats.nbinom.logpmf(n, 2, 2 / 1002) + stats.binom.logpmf(50_000, n, 0.5))
    source = "n ~ NegativeBinomial(1000, 2)\ny ~ Binomial(n, 0.5)"
    assert_moments(hydedsl.compile_and_sample(source, {"y": 50_000}, method=method, seed=1).posterior["n"], *expected)


def test_a_window_leaves_each_count_its_own_mass():
    model = Passed("m ~ Normal(0, 1)\nn ~ Poisson(exp(m))\ny ~ Normal(n, 2)", {"y": 3})
    points = np.column_stack([np.full(4001, 0.5), np.linspace(-12, 4.5, 4001)])
    heights = model.target.density(points)[1][:, 0]
    elsewhere = model.target.density(points + [1, 0])[1][:, 0]  # noqa: RUF005

    def exact(m):
        n = np.arange(80)
        return stats.norm.logpdf(m) + logsumexp(stats.poisson.logpmf(n, np.exp(m)) + stats.norm.logpdf(3, n, 2))

    assert logsumexp(elsewhere) - logsumexp(heights) == pytest.approx(exact(1.5) - exact(0.5), abs=1e-8)


@pytest.mark.parametrize("method", ["auto", pytest.param("compound", marks=pytest.mark.thorough)])
def test_spike_and_slab(method):
    source = """
        dim i
        dim j
        input X[i, j]
        on[j] ~ Bernoulli(0.4)
        b[j] ~ if on[j] then Normal(0, 2) else 0
        y[i] ~ Normal(X[i, :] @ b, 1)
    """
    rng = np.random.default_rng(0)
    x = rng.normal(size=(12, 3))
    y, states = rng.normal(x @ [1, 0.4, 0]), every_state(2, 2, 2)
    logs = [stats.multivariate_normal.logpdf(y, cov=np.eye(12) + 4 * x * on @ x.T) for on in states]
    expected = softmax(logs + stats.bernoulli.logpmf(states, 0.4).sum(axis=1)) @ states
    draws = hydedsl.compile_and_sample(source, {"X": x, "y": y}, method=method, tune=300, seed=1).posterior
    assert draws["on"].mean(("chain", "draw")).values == pytest.approx(expected, abs=0.05)
    assert ((draws["b"] != 0) == draws["on"]).all()
    assert set(draws.data_vars) == {"on", "b"}


def test_gibbs_steps_take_cells_that_share_no_child_together():
    source = """
        time t
        z[first] ~ Bernoulli(0.5)
        z[t] ~ Bernoulli(if z[t - 1] then 0.7 else 0.2)
        y[t] ~ Normal(0, 1 + 2 * z[t] - (t == 3))
    """
    y, states = np.array([0.1, 3, 1, 0.5, -2, 0]), every_state(*[2] * 6)
    assert Gibbs(Passed(source, {"y": np.tile(y, 50)}, sum_out=False).target, None).colours == 2
    states = states[states[:, 2] == 1]
    steps = stats.bernoulli.logpmf(states[:, 1:], np.where(states[:, :-1], 0.7, 0.2)).sum(axis=1)
    expected = softmax(steps + stats.norm.logpdf(y, 0, 1 + 2 * states - (np.arange(6) == 2)).sum(axis=1)) @ states
    draws = hydedsl.compile_and_sample(source, {"y": y}, method="compound", tune=100, seed=1).posterior
    assert draws["z"].mean(("chain", "draw")).values == pytest.approx(expected, abs=0.035)


def test_a_sum_beside_gibbs_steps():
    source = """
        dim i
        n ~ Poisson(2)
        z[i] ~ Bernoulli(0.3)
        y[i] ~ Normal(z[i] * (n % 3) + n, 1)
    """
    y, n = np.array([2.5, 4, 1]), np.arange(30)[:, None]
    plan = hydedsl.parse(source).explain({"y": y})
    assert "Gibbs steps for n" in plan and "z" in plan.sections["Summed out, and drawn back afterwards"]
    on, off = 0.3 * stats.norm.pdf(y, n % 3 + n), 0.7 * stats.norm.pdf(y, n)
    logs = stats.poisson.logpmf(n[:, 0], 2) + np.log(on + off).sum(axis=1)
    draws = hydedsl.compile_and_sample(source, {"y": y}, tune=100, seed=1).posterior
    assert_moments(draws["n"], *on_grid(n[:, 0], logs))
    assert draws["z"].mean(("chain", "draw")).values == pytest.approx(softmax(logs) @ (on / (on + off)), abs=0.03)


def test_long_arrays_of_labels_are_stored_in_half_the_bits(monkeypatch):
    source = "dim i\nz[i] in {5, 6} ~ [0.5, 0.5]\non[i] = z[i] == 6\ny[i] ~ Normal(on[i], 1)"
    data = {"y": [0.0, 1.0, 2.0], "z": [None, 5, None]}
    wide = hydedsl.compile_and_sample(source, data, seed=1).posterior
    monkeypatch.setattr(target, "_LONG", 10)
    narrow = hydedsl.compile_and_sample(source, data, seed=1).posterior
    assert (narrow["z"].dtype, narrow["on"].dtype) == (np.int32, np.int32)
    assert narrow.to_dataset().equals(wide.to_dataset())


def test_data_that_no_states_can_give_is_an_error():
    with pytest.raises(hydedsl.HydeError, match="no states"):
        hydedsl.compile_and_sample("a ~ Bernoulli(0.5)\nb = a\nc = not a", {"b": 1, "c": 1})


def test_a_sum_of_counts_can_be_observed():
    draws = hydedsl.compile_and_sample("a ~ Poisson(30)\nb ~ Poisson(10)\nc = a + b", {"c": 60}, seed=1).posterior
    assert (draws["a"] + draws["b"] == 60).all()
    assert_moments(draws["a"], 45, (60 * 0.75 * 0.25) ** 0.5)


@pytest.mark.parametrize("law", ["Poisson(z * 100)", "if z then Poisson(100) else 0"])
def test_a_count_that_a_switch_turns_off(law):
    draws = hydedsl.compile_and_sample(
        f"z ~ Bernoulli(0.9)\nN ~ {law}\ny ~ Binomial(N, 0.02)", {"y": 0}, seed=1
    ).posterior
    assert float(draws["z"].mean()) == pytest.approx(0.9 / (0.9 + 0.1 * np.exp(2)), abs=0.03)
    assert ((draws["N"] > 0) == draws["z"]).all()


def test_a_wide_count_with_bounds_is_summed_in_full_if_that_is_cheap():
    idata = hydedsl.compile_and_sample("d ~ DiscreteUniform(1, 100)\ny ~ Normal(abs(d - 20), 0.1)", {"y": 10}, seed=1)
    assert idata.attrs["method"] == "direct"
    assert_moments(idata.posterior["d"], 20, 10)


def test_a_point_mass_between_the_counts():
    source = "z ~ Bernoulli(0.5)\nn ~ if z then Poisson(3) else 0.5\ny ~ Normal(n, 0.1)"
    assert (hydedsl.compile_and_sample(source, {"y": 0.5}, seed=1).posterior["n"] == 0.5).mean() > 0.99


def test_an_index_past_the_end_rules_its_state_out():
    source = "dim k = 3\nm[:k] = [5, 9, 20]\nz ~ DiscreteUniform(1, 3)\ny ~ Normal(m[z + 1], 1)"
    assert (hydedsl.compile_and_sample(source, {"y": 1}, seed=1).posterior["z"] == 1).all()


def test_counts_that_their_margins_tie_move_in_fours():
    source = "dim a = 2\ndim b = 2\nn[a, b] ~ Poisson(3)\nr[a] = sum(n[a, b] for b)\nc[b] = sum(n[a, b] for a)"
    draws = hydedsl.compile_and_sample(
        source, {"r": [6, 4], "c": [5, 5]}, method="compound", tune=100, seed=1
    ).posterior
    assert_moments(draws["n"][..., 0, 0], stats.hypergeom.mean(10, 6, 5), stats.hypergeom.std(10, 6, 5))


def test_counts_that_can_never_move_warn():
    source = "a ~ Poisson(30)\nb ~ Poisson(30)\nc = 17 * a + 19 * b"
    with pytest.warns(hydedsl.ConvergenceWarning, match="never moved"):
        hydedsl.compile_and_sample(source, {"c": 1080}, method="compound", draws=50, tune=50, seed=1)
