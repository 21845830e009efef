"""Variational fits against closed forms, and what a user gets back."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import gammaln, logsumexp
from support import EXAMPLES, assert_moments, on_grid
from variational.models import CASES, X, Y

import hydedsl
from hydedsl import cli
from hydedsl.inference.variational import fitting, sampled


def fit(source, data, **options):
    return hydedsl.compile_and_sample(source, data, method="vb", **{"seed": 1, "keep": [], **options})


@st.composite
def linear_networks(draw):
    """Scalars and vectors, each a sum over the earlier ones; and for each cell, its weights on the noise."""
    lines, rows, rng = ["dim k = 3"], {}, np.random.default_rng(draw(st.integers(0, 99)))
    for number in range(draw(st.integers(2, 4))):
        name, is_vector = f"x{number}", draw(st.booleans())
        terms, own = ["0"], np.eye(12)[3 * number : 3 * number + (3 if is_vector else 1)]
        for parent, weights in rows.items():
            ways = (
                {parent: weights}
                if len(weights) == 1
                else {f"sum({parent})": weights.sum(0), f"{parent}[2]": weights[1]}
            )
            ways |= {f"k * {parent}[k]": weights * [[1], [2], [3]]} if is_vector and len(weights) > 1 else {}
            for way in draw(st.lists(st.sampled_from(sorted(ways)), max_size=2)):
                terms.append(f"{(weight := round(rng.normal(), 2))} * {way}")
                own = own + weight * ways[way]
        lines.append(f"{name}{'[k]' * is_vector} ~ Normal({' + '.join(terms)}, 1)")
        rows[name] = own
    return "\n".join(lines), rows, rng


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(linear_networks())
def test_gaussian_networks_get_their_means_and_a_bound_below_the_evidence(network):
    source, rows, rng = network
    *latent, last = rows
    y, seen = rng.normal(size=len(rows[last])), rows[last]
    tree = fit(source, {last: y if len(y) > 1 else y[0]})
    assert tree.attrs["elbo"] < stats.multivariate_normal.logpdf(y, cov=seen @ seen.T) + 1e-9
    for name in latent:
        means = rows[name] @ seen.T @ np.linalg.solve(seen @ seen.T, y)
        assert tree["mean"][name].values.ravel() == pytest.approx(means, abs=0.06 * float(tree["sd"][name].max()))


def test_a_chain_keeps_its_correlation_so_the_bound_is_the_evidence():
    source = """time t
    x[first .. first + 1] ~ Normal(1e6, 1)
    x[t] ~ Normal(2 * x[t - 1] - x[t - 2], 1)
    y[t] ~ Normal(x[t], 2)"""
    spread = np.linalg.inv(np.eye(6) + np.diag([0, -2, -2, -2, -2], -1) + np.eye(6, k=-2))
    tree, prior = fit(source, {"y": Y + 1e6}), spread @ spread.T
    assert tree.attrs["elbo"] == pytest.approx(stats.multivariate_normal.logpdf(Y, cov=prior + 4 * np.eye(6)))
    assert tree["sd"]["x"].values ** 2 == pytest.approx(np.linalg.inv(np.linalg.inv(prior) + np.eye(6) / 4).diagonal())


def test_a_ragged_panel_of_known_chains_is_exact():
    source = """dim who
    time t per who
    A[:k, :k] = [[0.9, 0.1], [0, 1]]
    dim k = 2
    z[who, first] in k ~ [0.7, 0.3]
    z[who, t] ~ Categorical(A[z[who, t - 1], :])
    y[who, t] ~ Normal(z[who, t], 1)"""
    data = xr.Dataset({"who": ("row", [1, 1, 2, 2, 2, 2]), "t": ("row", [1, 2, 2, 3, 4, 5]), "y": ("row", Y)})
    evidence = 0
    for y in (Y[:2], Y[2:]):
        paths = 1 + (np.arange(len(y)) >= np.arange(len(y) + 1)[:, None])
        chances = [0.3, *(0.7 * 0.9 ** np.arange(len(y) - 1) * 0.1), 0.7 * 0.9 ** (len(y) - 1)]
        evidence += logsumexp(stats.norm.logpdf(y, paths).sum(axis=1), b=chances)
    tree = fit(source, data.to_dataframe().reset_index(drop=True))
    assert tree.attrs["elbo"] == pytest.approx(evidence)
    assert tree["mean"]["z"].sel(who=1, t=3).isnull().all()


def test_the_bound_of_a_mixture_is_below_its_evidence():
    source = "dim i\ndim k = 2\nmu[k] ~ Normal(0, 2)\nz[i] in k ~ [0.5, 0.5]\ny[i] ~ Normal(mu[z[i]], 1)"
    labels = (np.arange(64)[:, None] >> np.arange(6)) % 2
    evidence = logsumexp([stats.multivariate_normal.logpdf(Y, cov=np.eye(6) + 4 * (z == z[:, None])) for z in labels])
    assert -2 < fit(source, {"y": Y}).attrs["elbo"] - (evidence - np.log(64)) < 0


def test_coefficients_that_stand_in_for_each_other_reach_least_squares():
    year = np.arange(2001.0, 2007)
    source = "dim i\ninput x[i]\na ~ Flat()\nb ~ Flat()\nc ~ Flat()\ny[i] ~ Normal(a * x[i]^2 + b * x[i] + c, 1)"
    means = fit(source, {"x": year, "y": Y})["mean"]
    assert [float(means[name]) for name in "abc"] == pytest.approx(np.polyfit(year, Y, 2), rel=1e-3)


@pytest.mark.parametrize(
    ("lines", "names"),
    [
        ("y[i] ~ Normal(a + b, 1)", "`a`, `b`"),
        ("y[i] ~ StudentT(4, a + 0.3 * b, 1)", "`a`, `b`"),
        ("y[i] ~ Normal(a + 0.3 * b * i + sum(c[k] for k), 1)\nz ~ Normal(a, 1)", "cells of `c`"),
        ("u[i] ~ Normal(0.7 * a, 2)\ny[i] ~ Normal(u[i] - b, 1)", "`a`, `b`"),
        ("y[i] ~ Normal(0, log_tau=a + 3 * b)", "`a`, `b`"),
        ("y[i] ~ Normal(a + c[1 + (i > 3)], 1)", "`a`, `c`"),
        ("y[i] ~ Normal(sum(c[k] * 0.1 * k * sqrt(i) for k), 1)", "cells of `c`"),
    ],
)
def test_flat_nodes_that_are_seen_only_as_a_sum_are_refused(lines, names):
    source = f"dim i\ndim k = 2\na ~ Flat()\nb ~ Flat()\nc[k] ~ Flat()\n{lines}"
    for unread in (name for name in "abc" if not re.search(rf"\b{name}\b", lines)):
        source = re.sub(rf"\n{unread}\S* ~ Flat\(\)", "", source)
    with pytest.raises(hydedsl.InferenceError, match=f"nothing determines .*{names}"):
        fit(source, {"y": Y, **({"z": 1} if "z ~" in lines else {})})


PRODUCT = "dim i\ndim d\ndim k = 2\na[i, k] ~ {}\nb[d, k] ~ {}\ny[i, d] ~ Normal(sum(a[i, k] * b[d, k] for k), 0.3)"


@pytest.mark.parametrize(
    "source",
    [
        PRODUCT.format("Flat()", "Flat()"),
        PRODUCT.format("Flat()", "Normal(0, 1)"),
        "dim i\ndim d\na ~ Flat()\nb ~ Flat()\ny[i, d] ~ Normal(a * b, 1)",
        "dim i\ndim d\na[i] ~ Flat()\nb[d] ~ Flat()\nc ~ Normal(1, 0.1)\ny[i, d] ~ Normal(a[i] * b[d] * c, 1)",
    ],
)
def test_a_flat_node_that_grows_as_its_multiplier_shrinks_is_refused(source):
    with pytest.raises(hydedsl.InferenceError, match="nothing determines `a`, `b`"):
        fit(source, {"y": X})


@pytest.mark.parametrize(
    "source",
    [
        PRODUCT.format("Normal(0, 1)", "Flat()"),
        "dim i\ndim d\na[i] ~ Flat()\nb ~ Normal(1, 0.1)\ny[i, d] ~ Normal(a[i] * b, 1)",
        "dim i\ndim d\na[i] ~ Flat()\nb[d] ~ Flat()\nb[1] = 1\ny[i, d] ~ Normal(a[i] * b[d], 0.3)",
    ],
)
def test_a_product_with_a_flat_node_stands_if_something_holds_its_scale(source):
    assert 0.1 < abs(fit(source, {"y": X})["mean"]["b"].values).max() < 20


def test_one_proper_prior_is_enough_however_wide():
    source = "dim i\na ~ Flat()\nb ~ Normal(5, 1e5)\nv ~ Flat()\ny[i] ~ Normal(a + b, log_tau=v)"
    means = fit(source, {"y": Y})["mean"]
    assert float(means["a"] + means["b"]) == pytest.approx(Y.mean())


def test_a_mixture_as_the_prior_of_sources_parts_them():
    source = """dim i\ndim d\ndim k = 2\ndim c = 2
    mu[k, c] ~ Normal(0, 2)
    p[k, c] ~ Gamma(1, 1)
    z[i, k] in c ~ [0.5, 0.5]
    s[i, k] ~ Normal(mu[k, z[i, k]], tau=p[k, z[i, k]])
    A[d, k] ~ Normal(0, 2)
    x[i, d] ~ Normal(sum(A[d, k] * s[i, k] for k), 0.2)"""
    rng = np.random.default_rng(0)
    sides = rng.choice([-1, 1], (150, 2))
    x = rng.normal(rng.normal(sides, 0.25) @ [[1, 1, 0.5], [1, -0.5, 2]], 0.2)
    chances = fit(source, {"x": x})["mean"]["z"].values[..., 0]
    assert abs(np.corrcoef(sides.T, chances.T)[:2, 2:]).max(axis=1).min() > 0.95


def test_a_product_of_three_nodes_does_not_die():
    source = "dim i\ndim j\ndim k\na[i] ~ Normal(0, 2)\nb[j] ~ Normal(0, 2)\nc[k] ~ Normal(0, 2)\n"
    y = np.einsum("i,j,k", Y, Y[:4], Y[3:])
    means = fit(f"{source}y[i, j, k] ~ Normal(a[i] * b[j] * c[k], 0.5)", {"y": y})["mean"]
    assert (means["a"] * means["b"] * means["c"]).values == pytest.approx(y, abs=0.2)


def test_a_mixture_follows_a_whole_init_and_survives_a_partial_one():
    source = "dim i\ndim k = 2\nmu[k] ~ Normal(0, 9)\ntau ~ Gamma(1, 1)\nz[i] in k ~ [0.5, 0.5]\n"
    source, data = f"{source}y[i] ~ Normal(mu[z[i]], tau=tau)", {"y": np.repeat([-4, 4], 30) + np.tile(Y - 1, 10) / 3}
    for mu in ([4, -4], [-4, 4]):
        assert fit(source, data, init={"mu": mu})["mean"]["mu"].values == pytest.approx(mu, abs=0.5)
    tree = fit(source, data, init={"z": [1] + [None] * 59})
    assert abs(tree["mean"]["mu"]).min() > 3
    with pytest.raises(hydedsl.InferenceError, match="`init` gives `tau`"):
        fit(source, data, init={"tau": -1})
    with pytest.raises(hydedsl.InferenceError, match="has no draws"):
        hydedsl.parse(source).query("mu", posterior=tree)


def test_twin_components_merge_if_no_cluster_needs_them():
    source = "dim i\ndim k = 4\nw[:k] ~ Dirichlet(0.1)\nmu[k] ~ Normal(0, 30)\nz[i] in k ~ Categorical(w)\n"
    y = np.random.default_rng(0).normal(np.repeat([5, 12], 600))
    weights = fit(f"{source}y[i] ~ Normal(mu[z[i]], 1)", {"y": y})["mean"]["w"]
    assert np.sort(weights) == pytest.approx([0, 0, 0.5, 0.5], abs=0.01)


def test_twin_components_part_to_take_the_clusters_that_were_merged():
    source = "dim i\ndim k = 6\nw[:k] ~ Dirichlet(1)\nmu[k] ~ Normal(0, 30)\nz[i] in k ~ Categorical(w)\n"
    y = np.random.default_rng(0).normal(np.repeat(6 * np.arange(6), 20))
    means = fit(f"{source}y[i] ~ Normal(mu[z[i]], 1)", {"y": y})["mean"]["mu"]
    assert np.sort(means) == pytest.approx(6 * np.arange(6), abs=1)


@pytest.mark.parametrize(
    ("line", "x", "words"),
    [
        ("y[i] ~ Poisson(a * x[i])", -1, r"y\[2\] is undefined"),
        ("y[i] ~ Poisson(a * x[i])", 0, r"y\[2\] has no chance"),
        ("y[i] ~ Normal(0, tau=a * x[i])", 0, r"y\[2\] is undefined"),
        ("y[i] ~ Bernoulli(x[i])", 0, r"y\[2\] has no chance"),
    ],
)
def test_data_that_no_latent_values_could_give_is_refused(line, x, words):
    with pytest.raises(hydedsl.InferenceError, match=words):
        fit(f"dim i\ninput x[i]\na ~ Gamma(1, 1)\n{line}", {"x": [1, x], "y": [1, 1]})


def test_a_dirichlet_that_is_read_across_its_draws_is_refused():
    source = "dim k = 2\ndim j = 2\nA[j, :k] ~ Dirichlet(1)\nz in j ~ Categorical(A[:, 1])"
    with pytest.raises(hydedsl.ModelError, match="sum to 1"):
        fit(source, {"z": 1})


@pytest.mark.parametrize(
    "line",
    [
        "s[who, t] - s[who, t - 1]",
        "sum(s[who, t - k] for k)",
        "if t > first then s[who, t - 1] else 7",
        "twice[who, t - 1] * m[1]",
        "max(s[who, t - 1], 0)",
        "m[1] + log(t - 1)",
        "m[z[who, t - 1]]",
        "y[who, t - 1] * m[z[who, t]]",
        "1 / (z[who, t] - 1)",
        "later[who, t - 1] + s[who, t]",
        "if later[who, t] > 0 then s[who, t] else 7",
        "sqrt(z[who, t] - 2) + m[1]",
    ],
)
def test_a_computed_cell_has_moments_only_where_its_draws_are_numbers(line):
    source = f"""dim who\ntime t per who\ndim k = 2\nm[k] ~ Normal(k, 1)\nz[who, t] in k ~ [0.5, 0.5]
    s[who, first] ~ Normal(0, 1)
    s[who, t] ~ Normal(s[who, t - 1], 1)
    twice[who, t] = 2 * s[who, t]
    later[who, t] ~ Normal(s[who, t], 1)
    y[who, t] ~ Normal(s[who, t] + m[z[who, t]], 3)
    d[who, t] = {line}"""
    data = pd.DataFrame({"who": [1, 1, 1, 2, 2, 2], "t": [1, 2, 3, 3, 4, 5], "y": Y})
    tree = fit(source, data, keep="d")
    draws = tree.posterior["d"].values.reshape(-1, 2, 5)
    assert (np.isfinite(tree["mean"]["d"].values) == (is_number := np.isfinite(draws).all(axis=0))).all()
    assert tree["mean"]["d"].values[is_number] == pytest.approx(draws[:, is_number].mean(axis=0), abs=0.4)


def test_blank_counts_and_labels_have_the_moments_of_their_draws(monkeypatch):
    source = """dim i\ndim k = 2\ndim v = {a, b, c}\nB[k, :v] ~ Dirichlet(2)\nr[k] ~ Gamma(2, 1)\nu ~ Normal(0, 1)
    p[k] ~ Beta(2, 2)
    z[i] in k ~ [0.4, 0.6]
    word[i] in v ~ Categorical(B[z[i], :])
    hit[i] ~ Bernoulli(1 - p[z[i]])
    n[i] ~ Poisson(i * r[z[i]] * exp(u))"""
    data = {"word": [None, "a", "c", "c"], "hit": [1, None, 0, 0], "n": [0, 1, None, 9]}
    draws = fit(source, data, keep=list(data), chains=1, draws=40_000).posterior
    monkeypatch.setattr(sampled, "Outputs", None)
    tree = fit(source, data)
    for node in data:
        values = draws[node].values[0, ..., None] == range(3) if node == "word" else draws[node].values[0]
        assert tree["mean"][node].values == pytest.approx(values.mean(axis=0), rel=0.02, abs=0.01)
        assert tree["sd"][node].values == pytest.approx(values.std(axis=0), rel=0.04)


def test_conjugate_counts_are_exact():
    source = "dim i\nr ~ Gamma(2, 3)\nn[i] ~ Poisson(r)\np ~ Beta(1, 1)\nhits ~ Binomial(7, p)\nother ~ Laplace(0, 1)"
    tree = fit(source, {"n": [1, 4], "hits": 2, "other": 1})
    counts = 2 * np.log(3) + gammaln(7) - 7 * np.log(5) - gammaln(5)
    assert tree.attrs["elbo"] == pytest.approx(counts - np.log(8) - np.log(2) - 1)
    assert tree["elbo"]["share"].sel(node="other") == pytest.approx(-np.log(2) - 1)


@pytest.mark.parametrize(
    ("lines", "why"),
    [
        ("y[i] ~ Normal(a * a, 1)", "cells of `a` multiply each other"),
        ("y[i] ~ Normal(a, log_tau=a)", "both the mean and the spread"),
        ("y[i] ~ Normal(sqrt(a^2), 1)", "no expectation in closed form"),
        ("y[i] ~ Normal(max(a, 0) + exp(-a^2), 1)", "two nonlinearities"),
        ("y[i] ~ StudentT(3, a, 1)", "`y` is StudentT"),
        ("s ~ HalfNormal(1)\ny[i] ~ Normal(a, s)", "`s` is not conjugate"),
        ("y[i] ~ Truncated(Normal(a, 1), lower=0)", "would have to be known"),
    ],
)
def test_what_has_no_closed_form_is_not_taken_as_blocks(lines, why):
    assert why in hydedsl.parse(f"dim i\na ~ Normal(0, 1)\n{lines}").explain({"y": abs(Y)}, method="vb")


def test_other_models_are_fitted_by_gradients():
    source = (
        "dim i\na ~ Normal(0, 3)\nb ~ Normal(a, 0.1)\nodd[i] ~ Bernoulli(0.1)\ny[i] ~ StudentT(8, a, 1.5 + 3 * odd[i])"
    )
    tree, grid = fit(source, {"y": Y}, keep=["a", "odd"]), np.linspace(-5, 7, 601)
    chances = sum(p * stats.t.pdf(Y, 8, grid[:, None], sd) for p, sd in ((0.9, 1.5), (0.1, 4.5)))
    logs = stats.norm.logpdf(grid, 0, 3) + np.log(chances).sum(axis=1)
    assert (tree.attrs["engine"], tree.attrs["converged"]) == ("gradients", 1)
    assert tree.attrs["elbo"] == pytest.approx(logsumexp(logs) + np.log(0.02), abs=0.03)
    assert_moments(tree.posterior["a"], *on_grid(grid, logs))
    assert float(tree["mean"]["b"]) == pytest.approx(on_grid(grid, logs)[0], abs=0.06)


@pytest.mark.parametrize(
    ("line", "y", "low", "high", "power"), [("Uniform(0, a)", 2, 2, 20, -5), ("Bernoulli(a)", 1, 1e-6, 1, 5)]
)
def test_a_density_may_end_at_a_wall(line, y, low, high, power):
    tree, grid = fit(f"dim i\na ~ Gamma(1, 1)\ny[i] ~ {line}", {"y": [y] * 5}), np.linspace(low, high, 5001)
    mean, sd = on_grid(grid, power * np.log(grid) - grid)
    assert [float(tree[group]["a"]) for group in ("mean", "sd")] == pytest.approx([mean, sd], abs=0.3 * sd)


def test_a_large_fit_stores_moments_in_place_of_draws(monkeypatch, tmp_path):
    monkeypatch.setattr(fitting, "fits", lambda numbers: numbers < 1e6)
    model = hydedsl.load(EXAMPLES / "factors.hyde")
    model.sample(EXAMPLES / "factors.csv", method="vb", seed=1).to_netcdf(tmp_path / "fit.nc")
    tree = xr.load_datatree(tmp_path / "fit.nc")
    assert set(tree.posterior) == {"loading", "precision"}
    assert tree["mean"]["source"].shape == tree["sd"]["source"].shape == (200, 5)
    assert "no room for draws of source" in tree.attrs["verdict"]
    assert (np.diff(tree["elbo"]["trace"]) >= 0).all()


def test_pruning_keeps_the_sources_and_components_that_pay():
    fewer = hydedsl.load(EXAMPLES / "factors.hyde").prune(EXAMPLES / "factors.csv")
    assert "dim k = 3" in str(fewer)
    source = "dim i\ndim k = {a, b, c}\nw[:k] ~ Dirichlet(1)\nmu[k] ~ Normal(0, 9)\nz[i] in k ~ Categorical(w)\n"
    mixture = hydedsl.parse(f"{source}y[i] ~ Normal(mu[z[i]], 1)")
    y = np.random.default_rng(0).normal(np.repeat([-4, 4], 30))
    assert len(mixture.prune({"y": y}, "k").network.dimensions["k"].labels) == 2
    with pytest.raises(hydedsl.InferenceError, match="`i` is not a dimension of sources"):
        mixture.prune({"y": y}, "i")
    with pytest.raises(hydedsl.InferenceError, match="`3` is not a dimension of sources"):
        mixture.prune({"y": y}, 3)


@pytest.mark.parametrize(
    ("name", "truths"),
    [
        ("variances", {"gain": np.linspace(0.5, 1.5, 4)}),
        ("spectra", {"v": np.log(100)}),
        ("kicks", {"memory": 0.6, "kick": 2}),
    ],
)
def test_the_examples_find_their_true_values(name, truths):
    tree = fit(EXAMPLES / f"{name}.hyde", EXAMPLES / f"{name}.csv")
    assert tree.attrs["engine"] == "message passing"
    for node, truth in truths.items():
        assert tree["mean"][node].values == pytest.approx(truth, abs=0.15)


def test_the_command_shows_no_r_hat(tmp_path, capsys):
    source, data, _ = CASES["gamma_precision"]
    (model := tmp_path / "model.hyde").write_text(source)
    (rows := tmp_path / "y.json").write_text(json.dumps({"y": data["y"].tolist()}))
    assert cli.main(["sample", str(model), "--data", str(rows), "--method", "vb", "--json", "--progress"]) == 0
    shown = json.loads((printed := capsys.readouterr()).out)
    assert "r_hat" not in shown["posterior"]["mu"]
    assert shown["elbo"] < 0
    assert "Approximate, by message passing" in printed.err


def test_the_command_and_the_report_show_moments_where_there_are_no_draws(tmp_path, capsys):
    source = "dim i\ndim k = {lo, hi}\nmu[k] ~ Normal(0, 9)\nz[i] in k ~ [0.5, 0.5]\ny[i] ~ Normal(mu[z[i]], 1)\n"
    (model := tmp_path / "model.hyde").write_text(f"{source}gap = abs(sum(mu))")
    (rows := tmp_path / "y.json").write_text(json.dumps({"y": [None, -4, -4, 4, 4]}))
    out = tmp_path / "fit.nc"
    call = ["sample", str(model), "--data", str(rows), "--method", "vb", "--no-draws", "--seed", "1"]
    assert cli.main([*call, "--json", "--out", str(out)]) == 0
    shown, tree = json.loads(capsys.readouterr().out)["posterior"], xr.load_datatree(out)
    assert list(shown)[:4] == ["gap", "mu[lo]", "mu[hi]", "P(z[1] = lo)"]
    assert [name for name in shown if name.startswith("y")] == ["y[1]"]
    assert shown["P(z[2] = hi)"] == pytest.approx({g: float(tree[g]["z"][1, 1]) for g in ("mean", "sd")})
    page = hydedsl.report(out)._repr_html_()
    assert "P(z[2] = hi)" in page
    assert "y: 1 blank cell" in page
