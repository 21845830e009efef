"""Vectors that are picked by two indexes, against the updates of matrix factorisation written out row by row."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from variational.test_blocks import assert_climbs_to_a_peak, bound_of
from variational.test_cutting import assert_takes_little_room, generated, in_small_parts

from hydedsl.inference.variational.climbing import Climber

HEAD = """dim i\ndim user = 12\ndim item = 5\ndim k = 2\ninput of[i] in user\ninput by[i] in item\ninput w[i]
b[user, k] ~ Normal(0, 1)\nc[item, k] ~ Normal(0, 1)\n"""
SCORE = "sum(b[of[i], k] * c[by[i], k] for k)"


def ratings(rng, rows=50, columns=()):
    """Some users rate nothing, some rate much, and some rate one item twice."""
    of = rng.choice(12, rows, p=rng.dirichlet(np.full(12, 0.6)))
    y = np.where(rng.random((rows, *columns)) < 0.15, np.nan, rng.normal(0, 2, (rows, *columns)))
    return {"of": of + 1, "by": rng.integers(5, size=rows) + 1, "w": rng.uniform(1, 3, rows), "y": y}


def stirred(bound, rng):
    """Beliefs that are far from their peak."""
    climber = Climber(bound)
    beliefs = climber.go_on(climber.start(rng, {}), 1).beliefs
    return beliefs | {name: beliefs[name].moved(rng.normal(size=beliefs[name].point.shape)) for name in "bc"}


@generated
@given(st.booleans(), st.sampled_from("bc"), st.integers(0, 99))
@np.errstate(all="ignore")
def test_an_update_and_the_bound_are_those_of_matrix_factorisation(is_cut, name, seed):
    data = ratings(rng := np.random.default_rng(seed))
    with pytest.MonkeyPatch.context() as patch:
        if is_cut:
            in_small_parts(patch)
        bound = bound_of(f"{HEAD}y[i] ~ Normal({SCORE}, tau=w[i])", data)
    assert bound.structure.densities[-1].is_linked
    beliefs = stirred(bound, rng)
    means = {node: beliefs[node].point for node in "bc"}
    covariances = {node: beliefs[node].covariances[:, :, 0] for node in "bc"}
    squares = {node: covariances[node] + means[node][:, :, None] * means[node][:, None] for node in "bc"}
    precisions, pulls = np.tile(np.eye(2), (len(means[name]), 1, 1)), np.zeros(means[name].shape)
    share, other = 0, "bc".replace(name, "")
    for user, item, weight, y in zip(*data.values(), strict=True):
        if not np.isnan(y):
            at = {"b": user - 1, "c": item - 1}
            score = means["b"][at["b"]] @ means["c"][at["c"]]
            variance = np.sum(squares["b"][at["b"]] * squares["c"][at["c"]]) - score**2
            share += stats.norm.logpdf(y, score, weight**-0.5) - weight * variance / 2
            precisions[at[name]] += weight * squares[other][at[other]]
            pulls[at[name]] += weight * y * means[other][at[other]]
    assert bound.shares(beliefs)["y"] == pytest.approx(share)
    new, latent = bound.updated(name, beliefs), np.unique(data["of" if name == "b" else "by"][~np.isnan(data["y"])]) - 1
    assert new.point[latent] == pytest.approx(np.linalg.solve(precisions, pulls[..., None])[latent, :, 0])
    assert new.covariances[latent, :, 0] == pytest.approx(np.linalg.inv(precisions)[latent])


@pytest.mark.parametrize(
    ("lines", "columns", "is_linked"),
    [
        (f"p[user] ~ Gamma(2, 2)\nu[item] ~ Normal(0, 1)\ny[i] ~ Normal(u[by[i]] + {SCORE}, tau=p[of[i]])", (), True),
        (f"z[item] in k ~ [0.5, 0.5]\np[k] ~ Gamma(2, 2)\ny[i] ~ Normal(w[i] * {SCORE}, tau=p[z[by[i]]])", (), True),
        (
            "dim d\nA[d, k] ~ Normal(0, 1)\ny[i, d] ~ Normal(sum(A[d, k] * b[of[i], k] * c[by[i], k] for k), 1)",
            (3,),
            True,
        ),
        (f"p[i] ~ Gamma(2, 2)\ny[i] ~ Normal({SCORE}, tau=p[i])", (), False),
        (f"y[i] ~ Normal(b[of[i], 1] + {SCORE}, 1)", (), False),
    ],
)
@np.errstate(all="ignore")
def test_linked_sums_are_those_taken_row_by_row(lines, columns, is_linked, monkeypatch):
    data = ratings(np.random.default_rng(0), columns=columns)
    data["y"] = np.nan_to_num(data["y"]) if columns else data["y"]
    in_small_parts(monkeypatch)
    linked = bound_of(HEAD + lines, data)
    assert linked.structure.densities[-1].is_linked == is_linked
    monkeypatch.setattr("hydedsl.inference.variational.structure.arranged", lambda density, unknowns: density)
    plain, beliefs = bound_of(HEAD + lines, data), []
    for bound in (linked, plain):
        beliefs.append(stirred(bound, np.random.default_rng(1)))
    assert linked.shares(beliefs[0]) == pytest.approx(plain.shares(beliefs[1]), rel=1e-5)


def test_two_successive_labels_that_one_index_picks_stay_a_pair():
    source = """dim i\ntime t = {1..4}\ndim k = 2\ndim j = k\ninput when[i] in t
    z[first] in k ~ [0.5, 0.5]\nA[k, :k] ~ Dirichlet(2)\nz[t] ~ Categorical(A[z[t - 1], :])
    p[k, j] ~ Gamma(2, 2)\nb[t, k] ~ Normal(0, 1)
    y[i] ~ Normal(sum(b[when[i], k] for k), tau=p[z[when[i]], z[when[i] - 1]])"""
    rng = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        assert_climbs_to_a_peak(bound_of(source, {"when": rng.integers(2, 5, 30), "y": rng.normal(size=30)}))


@pytest.mark.thorough
def test_memory_does_not_grow_with_the_covariances_of_all_users(monkeypatch):
    data = ratings(rng := np.random.default_rng(0), 200_000)
    data |= {"of": rng.integers(1, 6001, 200_000), "by": rng.integers(1, 501, 200_000)}
    head = HEAD.replace("user = 12", "user = 6000").replace("item = 5", "item = 500").replace("k = 2", "k = 16")
    assert_takes_little_room(
        f"{head}y[i] ~ Normal({SCORE}, tau=w[i])", data | {"y": np.nan_to_num(data["y"])}, monkeypatch
    )
