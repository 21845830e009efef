"""Questions that have no exact answer, or have one only in part."""

import pickle

import numpy as np
import pytest
from scipy import stats

from hydedsl import DataError, InferenceError, parse


@pytest.mark.parametrize(("prior", "method"), [("Normal(0, 1)", "auto"), ("Normal(0, 1)", "mcmc"), ("Flat()", "auto")])
def test_impossible_evidence_names_the_findings_that_clash(prior, method):
    model = parse(f"x ~ {prior}\na = x > 1\nb = x < 0\nc ~ Normal(x, 1)")
    with pytest.raises(DataError, match=r"impossible or very rare: a = 1, b = 1\n"):
        model.query("x", {"a": 1, "b": 1, "c": 0.5}, method=method, seed=1)


@pytest.mark.parametrize("form", ["cov", "tau", "chol"])
def test_weighting_takes_vectors_that_are_partly_seen(form):
    covariance = np.array([[2, 1, 0.5], [1, 3, -1], [0.5, -1, 2]])
    matrix = {"cov": covariance, "tau": np.linalg.inv(covariance), "chol": np.linalg.cholesky(covariance)}[form]
    model = parse(f"""
        dim i
        dim d = 3
        m ~ Normal(0, 1)
        x[i, :d] ~ MvNormal([m, m, m], {form}={matrix.round(12).tolist()})
    """)
    x = np.array([[1, np.nan, 2], [np.nan, -1, np.nan], [np.nan] * 3, [0.5, 0, 1]])
    whole, seen = 1 + np.kron(np.eye(4), covariance), ~np.isnan(x.ravel())
    gain = whole[:, seen] @ np.linalg.inv(whole[seen][:, seen])
    answer = model.query("x", {"x": x}, method="weighting", seed=1)
    assert answer["x"]["mean"].to_numpy() == pytest.approx(gain @ x.ravel()[seen], abs=0.06)
    assert answer["x"]["sd"].to_numpy() == pytest.approx(np.diag(whole - gain @ whole[seen]).clip(0) ** 0.5, abs=0.05)
    density = stats.multivariate_normal(cov=whole[seen][:, seen]).logpdf(x.ravel()[seen])
    assert answer.log_evidence == pytest.approx(density, abs=0.03)


def test_weighting_says_what_it_cannot_draw():
    model = parse("dim d = 2\nx[:d] ~ MvStudentT(4, [0, 0], [[1, 0.5], [0.5, 1]])")
    with pytest.raises(InferenceError, match="only some entries of its MvStudentT"):
        model.query("x", {"x": [1, None]}, method="weighting")


def test_a_censored_count_is_finite():
    model = parse("busy ~ Bernoulli(0.25)\nn ~ Censored(Poisson(1 + 2 * busy), lower=1, upper=3)")
    calm, busy = ([law.cdf(1), law.pmf(2), law.sf(2)] for law in map(stats.poisson, (1, 3)))
    answer = model.query("n", method="exact")
    assert answer["n"].index.tolist() == [1, 2, 3]
    assert answer["n"].to_numpy() == pytest.approx(np.dot([0.75, 0.25], [calm, busy]))


def test_a_leaf_without_a_closed_form_leaves_the_other_targets_exact():
    model = parse(
        "ill ~ Bernoulli(0.3)\nlevel ~ Normal(ill, 1)\ntest ~ Bernoulli(0.1 + 0.8 * ill)\nstay ~ Gamma(2, 1 + ill)"
    )
    answer, chance = model.query(None, {"test": 1}, seed=1), 0.27 / 0.34
    assert [answer["ill"][1], answer["level"]["mean"], answer.log_evidence] == pytest.approx(
        [chance, chance, np.log(0.34)]
    )
    assert answer["stay"]["mean"] == pytest.approx(2 - chance, abs=4 * answer.error["stay"]["mean"])
    assert (answer.exact, answer.error["ill"].max(), answer.error["level"]["mean"]) == (False, 0, 0)
    assert "exact for `ill`, `level`, `test`" in str(pickle.loads(pickle.dumps(answer)))
