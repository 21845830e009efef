"""Hierarchies as written, and several modes. Any warning fails a test."""

import numpy as np
import pytest
from hybrid.brute import Passed
from scipy import stats
from support import assert_moments, on_grid

import hydedsl
from hydedsl.inference.mcmc.geometry import carried_over
from hydedsl.inference.mcmc.target import Target
from hydedsl.lowering.centring import Evidence
from hydedsl.lowering.lower import lower

GROUPS = """
    dim i
    dim g
    input g[i]
    tau ~ HalfCauchy(1)
    a[g] ~ Normal(0, tau)
    y[i] ~ Normal(a[g[i]], 1)
"""


@pytest.mark.parametrize(
    ("sizes", "spread", "moved"),
    [([1] * 8, 0.5, "a"), ([1000] * 8, 1, ""), ([1000] * 8, 0, "a"), ([1, 1000, 2, 300] * 4, 0.1, "a")],
)
def test_a_hierarchy_with_any_amount_of_data(sizes, spread, moved):
    rng, g = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    y = rng.normal(spread * np.linspace(-1.5, 1.5, len(sizes))[g])
    idata = hydedsl.compile_and_sample(GROUPS, {"g": g + 1, "y": y}, seed=1)
    logs = np.linspace(-14, 5, 4001)
    means, spreads = np.bincount(g, y) / sizes, np.sqrt(np.exp(2 * logs)[:, None] + 1 / np.array(sizes))
    density = stats.halfcauchy.logpdf(np.exp(logs)) + logs + stats.norm.logpdf(means, 0, spreads).sum(axis=1)
    assert_moments(np.log(idata.posterior["tau"]), *on_grid(logs, density), slack=0.15)
    assert idata.attrs["non_centred"] == moved


@pytest.mark.parametrize(
    "line",
    [
        "x[g, k] ~ Normal(m, tau=s)",
        "x[g, :k] ~ LogNormal([m, 2 * m], s)",
        "x[g, k] ~ StudentT(1 + s, m * k, s)",
        "x[g, k] ~ Cauchy(m, s)",
        "x[g, k] ~ Laplace(m, s)",
        "x[g, k] ~ Logistic(m, s)",
        "x[g, k] ~ Gumbel(m, s)",
        "x[g, :k] ~ MvNormal([m, g], [[s, 0.1], [0.1, 2]])",
        "x[g, :k] ~ MvNormal(m, tau=[[s * g, 0.1], [0.1, 2]])",
    ],
)
def test_standardising_is_a_change_of_variables(line):
    source = f"dim g = 3\ndim k = 2\nm ~ Normal(0, 1)\ns ~ Uniform(1, 2)\n{line}\ny[g, k] ~ Normal(x[g, k], 1)"
    model, rng = Passed(source, {"y": np.ones((3, 2))}), np.random.default_rng(0)
    [piece] = model.passes.hierarchical
    roots = rng.normal(size=(3, 2, 2))
    evidence = Evidence(rng.normal(size=(3, 2)), roots @ roots.mT if piece.event_axes else rng.random((3, 2)))
    old, new = model.target, Target(lower(model.passes, {piece: evidence}))
    point = rng.normal(size=old.size)
    moved = carried_over(old, new, point)
    jacobian = [(carried_over(old, new, point + step) - moved) / 1e-6 for step in 1e-6 * np.eye(old.size)]
    assert new.height(moved) + np.linalg.slogdet(jacobian)[1] == pytest.approx(old.height(point), abs=1e-4)


def test_nested_levels_with_little_between_them():
    source = """
        dim school = 8
        dim class = 3
        dim pupil = 4
        outer ~ HalfNormal(1)
        inner ~ HalfNormal(1)
        u[school] ~ Normal(0, outer)
        v[school, class] ~ Normal(u[school], inner)
        y[school, class, pupil] ~ Normal(v[school, class], 1)
    """
    y = np.random.default_rng(0).normal(size=(8, 3, 4))
    idata = hydedsl.compile_and_sample(source, {"y": y}, seed=1)
    outer, inner = np.meshgrid(*[np.linspace(0.001, 2, 300)] * 2)
    means, within = y.mean(axis=2), inner**2 + 1 / 4
    between = outer**2 + within / 3
    density = -(outer**2 + inner**2) / 2 - 8 * np.log(within) - 4 * np.log(between)
    density -= 3 * means.var(axis=1).sum() / (2 * within) + (means.mean(axis=1) ** 2).sum() / (2 * between)
    assert_moments(idata.posterior["outer"], *on_grid(outer.ravel(), density.ravel()))
    assert_moments(idata.posterior["inner"], *on_grid(inner.ravel(), density.ravel()))
    assert idata.attrs["non_centred"] == "u, v"


def test_the_step_size_is_cautious_only_where_the_density_bends_unevenly():
    source = "dim i\ninput x[i]\na ~ Normal(0, 10)\nb ~ Normal(0, 10)\ny[i] ~ Bernoulli(logit_p=a + b * x[i])"
    x = np.linspace(-2, 2, 400)
    mixed, separated = {"x": x, "y": np.arange(400) % 2}, {"x": x[::20], "y": x[::20] > 0}
    assert hydedsl.compile_and_sample(source, mixed, seed=1).attrs["target_accept"] == 0.8
    assert hydedsl.compile_and_sample(source, separated, seed=1).attrs["target_accept"] >= 0.95
    assert hydedsl.compile_and_sample(source, mixed, target_accept=0.7, seed=1).attrs["target_accept"] == 0.7


def test_a_chain_in_a_mode_of_negligible_mass_is_started_again():
    source = "x ~ Normal(0, 10)\ny ~ Normal(x^2, 0.5)\nsign ~ Normal(x, 1.5)"
    assert (hydedsl.compile_and_sample(source, {"y": 25, "sign": 5}, chains=8, seed=1).posterior["x"] > 0).all()


MIXTURE = """
    dim i
    dim k = 4
    w[:k] ~ Dirichlet(1)
    mu[:k] ~ {}
    s[k] ~ HalfNormal(2)
    z[i] in k ~ Categorical(w)
    y[i] ~ Normal(mu[z[i]], s[z[i]])
"""
CENTRES = np.array([0.1, 0.2, 0.3, 0.5])
CLUSTERED = {"y": np.random.default_rng(0).normal(np.tile(CENTRES, 50), 0.012)}


def test_a_mixture_finds_clusters_far_narrower_than_its_priors():
    draws = hydedsl.compile_and_sample(MIXTURE.format("Ordered(Normal(0, 10))"), CLUSTERED, seed=1).posterior
    assert draws["mu"].mean(("chain", "draw")).values == pytest.approx(CENTRES, abs=0.01)
    assert (draws["z"] == np.tile([1, 2, 3, 4], 50)).mean() > 0.99


def test_labels_that_can_swap_are_rival_modes():
    with pytest.warns(hydedsl.ConvergenceWarning, match="several modes.*Ordered"):
        hydedsl.compile_and_sample(MIXTURE.format("Normal(0, 10)"), CLUSTERED, draws=200, seed=1)
