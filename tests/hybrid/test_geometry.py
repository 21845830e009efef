"""Hierarchies as written, and several modes. Any warning fails a test."""

import numpy as np
import pytest
from hybrid.brute import Passed
from scipy import stats
from support import assert_moments, on_grid

import hydedsl
from hydedsl.inference.mcmc.geometry import carried_over
from hydedsl.inference.mcmc.target import Target
from hydedsl.lowering.lower import lower
from hydedsl.plan.hierarchy import Evidence
from hydedsl.plan.passes import Passes, with_noise_forms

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
    moved, *others = carried_over(old, new, point + 1e-6 * np.eye(1 + old.size, old.size, -1), rng)
    jacobian = (others - moved) / 1e-6
    assert new.height(moved) + np.linalg.slogdet(jacobian)[1] == pytest.approx(old.height(point), abs=1e-4)


@pytest.mark.parametrize(
    "lines",
    [
        "x[first] ~ Normal(m, s)\nx[t] ~ StudentT(4, m * sin(x[t - 1]), tau=s)",
        "x[first] ~ LogNormal(0, 1)\nhalf[t] = x[t] / 2\nx[t] ~ LogNormal(log(1 + half[t - 1]), var=s)",
        "z[t] ~ Bernoulli(0.3)\nx[t] ~ Laplace(m * z[t], s + z[t])",
    ],
)
def test_the_noise_form_is_a_change_of_variables(lines):
    source = f"time t\nm ~ Normal(0, 1)\ns ~ Uniform(1, 2)\n{lines}\ny[t] ~ Normal(x[t], 1)"
    rng, data = np.random.default_rng(0), {"y": np.ones(60)}
    passes = Passed(source, data).passes
    changed = with_noise_forms(passes, dict.fromkeys(passes.entangled, Evidence(rng.normal(size=60), rng.random(60))))
    assert changed is not passes
    # With nothing summed out, so that each state has its own change of variables.
    old, new = (Target(lower(Passes(each.plan))) for each in (passes, changed))
    point = np.r_[rng.normal(size=new.smooth_size), rng.integers(2, size=new.size - new.smooth_size)]
    moved, *others = carried_over(new, old, point + 1e-6 * np.eye(1 + new.smooth_size, new.size, -1), rng)
    stretch = np.linalg.slogdet((others - moved)[:, : old.smooth_size] / 1e-6)[1]
    assert old.height(moved) + stretch == pytest.approx(new.height(point), abs=1e-3)


def test_a_hierarchy_with_a_blank_switch():
    source = """
        dim i
        tau ~ HalfCauchy(1)
        on[i] ~ Bernoulli(0.5)
        a[i] ~ Normal(on[i], tau)
        y[i] ~ Normal(a[i], 1)
    """
    on, y = np.array([1, 0, 1, 0, 1, np.nan, np.nan]), np.array([1.5, -0.3, 0.2, 0.4, 1, 2, 0])
    idata = hydedsl.compile_and_sample(source, {"on": on, "y": y}, seed=1)
    logs = np.linspace(-14, 5, 4001)
    each = [(on != 1 - state) * stats.norm.pdf(y, state, np.hypot(1, np.exp(logs))[:, None]) for state in (0, 1)]
    density = stats.halfcauchy.logpdf(np.exp(logs)) + logs + np.log(sum(each)).sum(axis=1)
    assert_moments(np.log(idata.posterior["tau"]), *on_grid(logs, density), slack=0.15)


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


def test_a_mode_far_from_the_start_is_found_and_an_equal_one_warns():
    source, near = "dim i\nm ~ Normal(0, 100)\ny[i] ~ StudentT(3, m, 1)", np.linspace(-1, 1, 10)
    draws = hydedsl.compile_and_sample(source, {"y": np.r_[near, near + 30, near + 30]}, seed=1).posterior
    assert float(draws["m"].mean()) == pytest.approx(30, abs=0.2)
    with pytest.warns(hydedsl.ConvergenceWarning, match="several modes"):
        hydedsl.compile_and_sample(source, {"y": np.r_[near, near + 30]}, seed=1)


def test_a_chain_that_mixes_slowly_takes_several_steps_a_draw():
    source = "a ~ Normal(0, 1)\nb ~ Normal(0, 1)\ny ~ Normal(a^2 + b^2, 0.03)"
    idata = hydedsl.compile_and_sample(source, {"y": 4}, seed=1)
    assert idata.attrs["steps_a_draw"] > 1 and idata.posterior.sizes["draw"] == idata.sample_stats.sizes["draw"] == 1000
    assert_moments(idata.posterior["a"], 0, 2**0.5, slack=0.15)


@pytest.mark.parametrize(
    ("law", "hint"),
    [
        ("y[:k] ~ MvNormal(0, diag(s) @ R)", "both triangles"),
        ("y[:k] ~ MvNormal(0, chol=diag(s) @ R)", "cholesky"),
        ("y[:k] ~ Multinomial(3, s)", "sum"),
    ],
)
def test_a_latent_vector_or_matrix_that_never_has_its_form_is_a_mistake(law, hint):
    with pytest.raises(hydedsl.ModelError, match=hint):
        hydedsl.compile_and_sample(f"dim k = 2\ns[:k] ~ HalfNormal(1)\nR[:k, :k] ~ LKJCorr(1)\n{law}", {"y": [1, 2]})


def test_a_wishart_with_a_latent_scale():
    source = "dim k = 2\ns ~ Gamma(20, 20)\nT[:k, :k] ~ Wishart(5, s * [[1, 0], [0, 1]])\ny ~ Normal(0 * T[1, 1], 1)"
    assert_moments(hydedsl.compile_and_sample(source, {"y": 0}, seed=1).posterior["T"][..., 0, 0], 5, 11.75**0.5)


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


@pytest.mark.parametrize("keep", [None, pytest.param(["m"], marks=pytest.mark.thorough)])
def test_crossed_effects_mix_without_thinning(keep, monkeypatch):
    """The intercept can rise while either set of effects falls. With `keep`, only part of each point is recorded."""
    rng, rows, columns = np.random.default_rng(0), 60, 13
    y = 5 + rng.normal(size=(rows, 1)) + rng.normal(size=columns) + 0.2 * rng.normal(size=(rows, columns))
    source = """dim g
    dim h
    m ~ Normal(0, 10)
    u[g] ~ Normal(0, 1)
    v[h] ~ Normal(0, 1)
    y[g, h] ~ Normal(m + u[g] + v[h], 0.2)"""
    if keep:
        monkeypatch.setattr("hydedsl.inference.mcmc.run.fits", lambda numbers: False)
    tree = hydedsl.parse(source).sample({"y": y}, seed=1, draws=500, keep=keep)
    effects = np.kron(np.eye(rows), np.ones((columns, 1))), np.kron(np.ones((rows, 1)), np.eye(columns))
    design = np.column_stack([np.ones(y.size), *effects]) / 0.2
    covariance = np.linalg.inv(design.T @ design + np.diag([0.01, *np.ones(rows + columns)]))
    means, sds = covariance @ design.T @ y.ravel() / 0.2, np.sqrt(covariance.diagonal())
    assert tree.attrs["steps_a_draw"] == 1
    assert_moments(tree.posterior["m"], means[0], sds[0])
    if not keep:
        assert_moments(tree.posterior["v"][..., -1], means[-1], sds[-1])


def test_a_density_that_bends_in_one_direction_only():
    """Laplace priors have no curvature, so the search for directions runs out of new ones at once."""
    model = hydedsl.parse("dim i = 60\nx[i] ~ Laplace(0, 1)\ny ~ Normal(sum(x[i] for i), 0.1)")
    tree = model.sample({"y": 3}, seed=1, chains=2)
    assert tree.sample_stats["n_steps"].mean() < 200
    assert_moments(tree.posterior["x"].sum("i"), 3, 0.1)


@pytest.mark.thorough
def test_a_pilots_few_points_do_not_make_most_of_many_variables_seem_slow():
    rng = np.random.default_rng(0)
    y = 5 + rng.normal(size=(3000, 1)) + 0.2 * rng.normal(size=(3000, 3))
    source = "dim g\ndim h\nm ~ Normal(0, 10)\nu[g] ~ Normal(0, 1)\nv[h] ~ Normal(0, 1)\n"
    model = hydedsl.parse(f"{source}y[g, h] ~ Normal(m + u[g] + v[h], 0.2)")
    tree = model.sample({"y": y}, seed=1, chains=2, draws=500, keep=["m"])
    assert tree.sample_stats["n_steps"].mean() < 25
    variance = 1 / (0.01 + 1 / (1 / 3 + 1 / 3000 + 0.04 / y.size))
    assert_moments(tree.posterior["m"], y.mean() * (1 - 0.01 * variance), np.sqrt(variance))
