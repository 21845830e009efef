"""`log_likelihood` over the smallest independent units."""

import numpy as np
import pytest
from scipy import stats

import hydedsl

pytestmark = pytest.mark.filterwarnings("ignore::hydedsl.ConvergenceWarning")
SEEN = np.array([[0, 0, 0], [1, 0, 1], [0, 0, np.nan], [0, 1, 0]])


def scored(source, data, new=None):
    model = hydedsl.parse(source)
    fit = model.sample(data, draws=6, tune=10, chains=2, seed=1)
    return fit.posterior["p"].values[..., None], model.log_likelihood(new or data, fit).log_likelihood


def occupancy(p, seen):
    hits, visits = np.nansum(seen, axis=1), (seen >= 0).sum(axis=1)
    return np.log(0.6 * p**hits * (1 - p) ** (visits - hits) + 0.4 * (hits == 0))


WIDE = "dim site\ndim visit\np ~ Beta(2, 2)\nz[site] ~ Bernoulli(0.6)\ny[site, visit] ~ "


@pytest.mark.parametrize("law", ["Bernoulli(z[site] * p)", "if z[site] then Bernoulli(p) else 0"])
def test_a_site_is_one_unit(law):
    p, found = scored(WIDE + law, {"y": SEEN})
    assert found["y"].dims == ("chain", "draw", "site")
    assert found["y"].values == pytest.approx(occupancy(p, SEEN))


def test_one_held_out_site_is_still_summed():
    p, found = scored(WIDE + "Bernoulli(z[site] * p)", {"y": SEEN}, {"y": SEEN[:1]})
    assert found["y"].values == pytest.approx(occupancy(p, SEEN[:1]))


def test_sites_whose_state_was_seen():
    p, found = scored(WIDE + "if z[site] then Bernoulli(p) else 0", {"y": SEEN, "z": [None, 1, None, 1]})
    assert found["y"].values + np.log([1, 0.6, 1, 0.6]) == pytest.approx(occupancy(p, SEEN))
    assert found["z"].values == pytest.approx(np.full((2, 6, 2), np.log(0.6)))


def test_rows_that_name_their_site():
    source = (
        "dim i\ndim site\ninput site[i]\np ~ Beta(2, 2)\nz[site] ~ Bernoulli(0.6)\ny[i] ~ Bernoulli(z[site[i]] * p)"
    )
    p, found = scored(source, {"site": list("abcd") * 3, "y": SEEN.T.ravel()})
    assert found["site"].values.tolist() == list("abcd")
    assert found["y"].values == pytest.approx(occupancy(p, SEEN))


def test_several_observed_nodes_of_one_row_are_one_unit():
    source = "dim i\np ~ Beta(2, 2)\nz[i] ~ Bernoulli(p)\na[i] ~ Normal(z[i], 1)\nb[i] ~ Poisson(1 + z[i])"
    a, b = np.array([0.1, 2, np.nan]), np.array([0, 3, 1])
    p, found = scored(source, {"a": a, "b": b})
    on, off = (np.nan_to_num(stats.norm.pdf(a, z), nan=1) * stats.poisson.pmf(b, 1 + z) for z in (1, 0))
    assert list(found.data_vars) == ["a_b"]
    assert found["a_b"].values == pytest.approx(np.log(p * on + (1 - p) * off))


def test_counts_without_a_bound_are_summed():
    source = "dim site\ndim visit\np ~ Beta(2, 2)\nN[site] ~ Poisson(5)\ny[site, visit] ~ Binomial(N[site], p)"
    y, n = np.array([[3, 4], [0, 1], [60, 2]]), np.arange(300)[:, None, None, None]
    p, found = scored(source, {"y": y[:2]}, {"y": y})
    chances = stats.poisson.pmf(n, 5) * stats.binom.pmf(y[:, 0], n, p) * stats.binom.pmf(y[:, 1], n, p)
    assert found["y"].values == pytest.approx(np.log(chances.sum(axis=0)))


def test_each_series_of_a_panel_is_a_unit_and_one_long_series_is_conditioned_on():
    source = """
        dim bird
        time t
        p ~ Beta(2, 2)
        alive[bird, first] ~ Bernoulli(0.6)
        alive[bird, t] ~ Bernoulli(alive[bird, t - 1])
        y[bird, t] ~ Bernoulli(alive[bird, t] * p)
    """
    p, found = scored(source, {"y": SEEN})
    assert found["y"].values == pytest.approx(occupancy(p, SEEN))
    single = source.replace("dim bird", "").replace("bird, ", "")
    assert scored(single, {"y": SEEN[1]})[1]["y"].dims == ("chain", "draw", "t")


def test_families_are_numbered():
    source = """
        dim i
        dim j = i
        input kin[i] in j
        p ~ Beta(2, 2)
        z[i] ~ Bernoulli(p)
        y[i] ~ Normal(z[i] + z[kin[i]], 1)
    """
    y = np.array([0.0, 1, 2, 0.5])
    p, found = scored(source, {"i": [1, 2, 3, 4], "kin": [2, 1, 4, 3], "y": y})
    pairs = sum(stats.binom.pmf(n, 2, p) * stats.norm.pdf(y, n).reshape(2, 2).prod(axis=1) for n in range(3))
    assert found["y"].values == pytest.approx(np.log(pairs))


def test_a_prior_that_reads_a_computed_node_and_a_posterior_without_the_labels():
    model = hydedsl.parse(
        WIDE.replace("Bernoulli(0.6)", "Bernoulli(psi)\npsi = 0.6 + 0 * p") + "Bernoulli(z[site] * p)"
    )
    for keep in (None, "p"):
        fit = model.sample({"y": SEEN}, draws=6, tune=10, chains=2, seed=1, keep=keep)
        found = model.log_likelihood({"y": SEEN}, fit).log_likelihood["y"]
        assert found.values == pytest.approx(occupancy(fit.posterior["p"].values[..., None], SEEN))


def test_a_vector_with_a_blank_entry():
    source = "dim i\ndim d = 2\np ~ Beta(2, 2)\nz[i] ~ Bernoulli(p)\ny[i, :d] ~ MvNormal([z[i], 0], [[1, 0], [0, 1]])"
    assert np.isfinite(scored(source, {"y": [[1, 2], [0.5, None]]})[1]["y"]).all()


def test_a_ceiling_rises_as_far_as_a_new_reading_needs():
    source, n = "dim i\np ~ Beta(2, 2)\nN[i] ~ Poisson(5 * p)\ny[i] ~ Normal(N[i], 1)", np.arange(200)
    p, found = scored(source, {"y": [2, 3]}, {"y": [80]})
    assert found["y"].values[..., 0] == pytest.approx(np.log(stats.poisson.pmf(n, 5 * p) @ stats.norm.pdf(80, n)))


@pytest.mark.parametrize(
    "lines",
    [
        "z[first] = 1\nz[i] ~ Bernoulli(if z[i - 1] then p else 0.5)\ny[i] ~ Normal(z[i], 1)",
        "dim j = 1\non[j] ~ Bernoulli(p)\ny[i] ~ Normal(sum(on), 1)",
    ],
)
def test_what_all_rows_share_leaves_them_apart(lines):
    assert scored(f"time i\np ~ Beta(2, 2)\n{lines}", {"y": np.zeros(9)})[1]["y"].sizes["i"] == 9
