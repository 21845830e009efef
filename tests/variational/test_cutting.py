"""Large fits, which are worked on a few rows at a time, against whole ones and dense algebra."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.signal import lfilter
from scipy.special import logsumexp
from variational.models import CASES
from variational.test_blocks import assert_climbs_to_a_peak, bound_of
from variational.test_fits import fit

from hydedsl.inference.variational import bound as bounds
from hydedsl.inference.variational import budget, climbing, factors, structure
from hydedsl.inference.variational.climbing import Climber

QUICK = ("factors_with_blanks", "drifting_variances", "hidden_markov", "lags_with_blanks")
generated = settings(max_examples=10, deadline=None, derandomize=True, database=None)


def in_small_parts(monkeypatch, held=0):
    monkeypatch.setattr(factors, "_WORTH_SHORT_CUTS", 0)
    monkeypatch.setattr(bounds, "_SHARE_KEPT", np.inf)
    for limit, value in {"_LEAST_ROOM": held, "_MOST_FOR_ROWS": 0, "_MULTIPLE": 0, "_LEAST_OF_LASTING": 0}.items():
        monkeypatch.setattr(budget, limit, value)


@pytest.mark.parametrize("name", [pytest.param(n, marks=[pytest.mark.thorough] * (n not in QUICK)) for n in CASES])
@np.errstate(all="ignore")
def test_a_few_rows_at_a_time_give_the_same(name, monkeypatch):
    source, data, _ = CASES[name]
    whole = fit(source, data)
    in_small_parts(monkeypatch)
    assert_climbs_to_a_peak(bound_of(source, data))
    cut = fit(source, data, keep=None, chains=1, draws=4000)
    assert cut.attrs["elbo"] == pytest.approx(whole.attrs["elbo"], abs=2e-3)
    for node, sds in whole["sd"].items():
        assert cut["sd"][node].values == pytest.approx(sds.values, rel=0.03, abs=0.01)
        if "labels" not in cut.posterior[node].attrs:
            assert cut.posterior[node].std(("chain", "draw")).values == pytest.approx(sds.values, rel=0.15, abs=0.04)


@generated
@given(st.integers(1, 3), st.integers(1, 2), st.sampled_from([(2, 14), (9, 5)]), st.booleans(), st.integers(0, 99))
def test_chains_with_known_cells_and_blanks_are_exact_in_any_windows(lags, width, shape, holds, seed):
    rng, (series, steps) = np.random.default_rng(seed), shape
    weights = rng.normal(0, 0.4, (lags, width, width))
    source = f"""dim i\ntime t\ndim k = {width}\ndim j = k\ndim lag = {lags}\ninput F[lag, k, j]
    s[i, first .. first + {lags - 1}, k] ~ Normal(0, 1)
    s[i, t, k] ~ Normal(sum(F[lag, k, j] * s[i, t - lag, j] for lag, j), 1)
    y[i, t, k] ~ Normal(s[i, t, k], 0.5)"""
    y, s = (np.where(rng.random(own := (*shape, width)) < p, rng.normal(size=own), np.nan) for p in (0.7, 0.15))
    y[:, -1] = 1
    with pytest.MonkeyPatch.context() as patch:
        in_small_parts(patch, 40 * holds)
        tree = fit(source, {"F": weights, "y": y, "s": s}, keep="s", chains=1, draws=3000)
    late = np.diag(np.arange(steps) >= lags)
    pulls = sum(np.kron(late @ np.eye(steps, k=-1 - lag), weights[lag]) for lag in range(lags))
    prior, evidence = np.linalg.inv((root := np.eye(steps * width) - pulls).T @ root), 0
    for member in range(series):
        values = np.concatenate([s[member].ravel(), y[member].ravel()])
        reads, seen = np.vstack([np.eye(len(prior))] * 2), ~np.isnan(values)
        spread = (reads @ prior @ reads.T + np.diag(np.repeat([0, 0.25], len(prior))))[seen][:, seen]
        gain = np.linalg.solve(spread, reads[seen] @ prior).T
        covariances = prior - gain @ reads[seen] @ prior
        evidence += stats.multivariate_normal.logpdf(values[seen], cov=spread)
        assert tree["mean"]["s"].values[member].ravel() == pytest.approx(gain @ values[seen], abs=1e-7)
        assert tree["sd"]["s"].values[member].ravel() ** 2 == pytest.approx(covariances.diagonal(), abs=1e-7)
        draws = tree.posterior["s"].values[0, :, member].reshape(3000, -1)
        assert np.cov(draws.T) == pytest.approx(covariances, abs=0.12 * covariances.max())
    assert tree.attrs["elbo"] == pytest.approx(evidence)


@generated
@given(st.integers(2, 3), st.sampled_from([(1, 7), (2, 6), (7, 3)]), st.booleans(), st.integers(0, 99))
def test_chains_of_labels_are_exact_in_any_windows(states, shape, holds, seed):
    rng, steps = np.random.default_rng(seed), shape[1]
    moves, y = rng.dirichlet(np.ones(states), (steps, states)), rng.normal(2, 1, shape)
    y[0, 1] = np.nan
    source = f"""dim i\ntime t\ndim k = {states}\ndim j = k\ninput A[t, k, j]\nmu[k] = k
    z[i, first] in k ~ Categorical(A[first, 1, :])
    z[i, t] ~ Categorical(A[t, z[i, t - 1], :])
    y[i, t] ~ Normal(mu[z[i, t]], 1)"""
    with pytest.MonkeyPatch.context() as patch:
        in_small_parts(patch, 40 * holds)
        tree = fit(source, {"A": moves, "y": y}, keep="z", chains=1, draws=3000)
    paths = np.indices([states] * steps).reshape(steps, -1).T
    lasts = np.pad(paths[:, :-1], ((0, 0), (1, 0)))
    logs = np.nansum(stats.norm.logpdf(y[:, None], paths + 1), -1) + np.log(moves[range(steps), lasts, paths]).sum(-1)
    chances = np.exp(logs - (evidence := logsumexp(logs, 1, keepdims=True)))
    assert tree.attrs["elbo"] == pytest.approx(evidence.sum())
    assert tree["mean"]["z"].values == pytest.approx(np.tensordot(chances, paths[..., None] == range(states), 1))
    blank = stats.rv_discrete(values=(range(1, states + 1), np.bincount(paths[:, 1], chances[0])))
    assert [tree[g]["y"].values[0, 1] for g in ("mean", "sd")] == pytest.approx(
        [blank.mean(), (1 + blank.var()) ** 0.5]
    )
    stays = (np.diff(tree.posterior["z"].values[0]) == 0).mean(axis=0)
    assert stays == pytest.approx(chances @ (np.diff(paths) == 0), abs=0.04)


def test_many_vectors_with_blanks_are_exact_in_the_kernel(monkeypatch):
    monkeypatch.setattr(structure, "_WORTH_A_KERNEL", 0)
    A, y = (rng := np.random.default_rng(0)).normal(size=(4, 3)), _holed(rng, rng.normal(size=(70, 4)))
    source = "dim i\ndim d\ndim k\ninput A[d, k]\ns[i, k] ~ Normal(0, 1)\ny[i, d] ~ Normal(A[d, :] @ s[i, :], 1)"
    tree, evidence = fit(source, {"A": A, "y": y}), 0
    for row, values in enumerate(y):
        seen, values = A[~np.isnan(values)], values[~np.isnan(values)]
        covariances = np.linalg.inv(np.eye(3) + seen.T @ seen)
        evidence += stats.multivariate_normal.logpdf(values, cov=seen @ seen.T + np.eye(len(seen)))
        assert tree["mean"]["s"].values[row] == pytest.approx(covariances @ seen.T @ values)
        assert tree["sd"]["s"].values[row] ** 2 == pytest.approx(covariances.diagonal())
    assert tree.attrs["elbo"] == pytest.approx(evidence)


def test_a_failed_leap_loses_nothing_although_a_large_node_was_dropped(monkeypatch):
    in_small_parts(monkeypatch)
    climber = Climber(bound := bound_of(*CASES["factors_with_blanks"][:2]))
    climb = climber.go_on(climber.start(rng := np.random.default_rng(0), {}), 5)
    assert bound.unknowns["s"].is_recalled
    before, climb.run = climb.height, 10
    climb.way = {node: rng.normal(0, 30, way.shape).astype(way.dtype) for node, way in climb.way.items()}
    climber.sweep(climb)
    assert climb.run == 0
    assert before == climb.height == pytest.approx(bound(climb.beliefs), abs=1e-9)


@pytest.mark.parametrize(
    ("lines", "shape"),
    [
        ("v[first, k] ~ Normal(0, 3)\nv[t, k] ~ Normal(v[t - 1, k], 3)\ny[t, k] ~ Poisson(exp(v[t, k]))", (9, 2)),
        ("v[t, 1] ~ Normal(0, 3)\nv[t, 2] ~ Normal(0, 3)\nn[t] ~ Normal(sum(v[t, :]), 1)\n{}", (9, 2)),
        pytest.param(
            "v[first .. first + 1, k] ~ Normal(0, 1)\nv[t, k] ~ Normal(v[t - 1, k] - 0.4 * sum(v[t - 2, :]), 1)\n"
            "y[t, k] ~ Normal(0, log_tau=v[t, k])",
            (8, 2),
            marks=pytest.mark.thorough,
        ),
    ],
)
def test_a_large_node_that_steps_on_trust_reaches_the_same_peak(lines, shape, monkeypatch):
    y, v = np.resize([0.0, 0, 0, 0, 0, 1, 0, 0, 40, 2, 1], shape) + 0.01 * ("log_tau" in lines), np.full(shape, np.nan)
    v[3, 1] = 1
    source = f"time t\ndim k = 2\n{lines}".format("y[t, k] ~ Poisson(exp(v[t, k]))")
    data = {"y": y, "v": v} | ({"n": np.zeros(len(y))} if "n[t]" in lines else {})
    whole = fit(source, data, keep="v", chains=1, draws=4000)
    in_small_parts(monkeypatch)
    cut = fit(source, data, keep="v", chains=1, draws=4000)
    assert cut.attrs["elbo"] == pytest.approx(whole.attrs["elbo"], abs=0.01)
    steps = [np.diff(tree.posterior["v"].values[0], axis=1).std(axis=0) for tree in (cut, whole)]
    assert steps[0] == pytest.approx(steps[1], rel=0.1)


def test_a_long_chain_settles_into_one_covariance_and_stays_exact(monkeypatch):
    in_small_parts(monkeypatch, 1500)
    y, steps = np.random.default_rng(0).normal(size=600), np.arange(600)
    source = """time t\nm ~ Normal(0, 2)\ns[first] ~ Normal(0, 1)
    s[t] ~ Normal(0.6 * s[t - 1], 0.8)
    y[t] ~ Normal(m + s[t], 1)"""
    tree, prior = fit(source, {"y": y}), 0.6 ** abs(steps - steps[:, None])
    assert tree["mean"]["s"].values == pytest.approx(prior @ np.linalg.solve(prior + 4 + np.eye(600), y), abs=1e-6)
    assert tree["sd"]["s"].values ** 2 == pytest.approx(np.linalg.inv(np.linalg.inv(prior) + np.eye(600)).diagonal())


def test_a_blank_last_step_leaves_the_others_their_closed_forms():
    source = "time t\ns[first] ~ Normal(0, 1)\ns[t] ~ Normal(s[t - 1], 1)\ny[t] ~ Normal(s[t], 1)"
    short, long = (fit(source, {"y": [1, 2, 0, *[None] * more]}) for more in (0, 2))
    for group in ("mean", "sd"):
        assert long[group]["s"].values[:3] == pytest.approx(short[group]["s"].values)
    assert long["sd"]["s"].values[3:] ** 2 == pytest.approx(short["sd"]["s"].values[2] ** 2 + [1, 2], rel=0.1)


def test_an_earlier_and_longer_fit_does_not_change_the_windows():
    source = "dim i\nu[i] ~ Normal(0, 1)\ny[i] ~ Normal(0, log_tau=u[i])"
    bounds_in_turn = [bound_of(source, {"y": np.ones(rows)}) for rows in (200_000, 3_000_000, 200_000)]
    first, _, again = (bound.unknowns["u"].windows for bound in bounds_in_turn)
    assert len(first) > 1
    assert first == again


def _series(rng, *shape):
    return lfilter([0.3], [1, -0.95], rng.normal(size=shape), axis=0)


def _holed(rng, y):
    return np.vstack([np.where(rng.random(y.shape) < 0.1, np.nan, y)[:-1], y[-1:]])


WALK = "time t\nv[first] ~ Normal(0, 1)\nv[t] ~ Normal(0.9 * v[t - 1], 0.3)\n"
SOURCES = "dim d\ndim k = 8\nA[d, k] ~ Normal(0, 1)\ny[t, d] ~ Normal(sum(A[d, k] * s[t, k] for k), 0.5)\ntime t\n"
LARGE = {
    "variances": ("dim i\nu[i] ~ Normal(0, 1)\nv[i] ~ Normal(u[i], 1)\ny[i] ~ Normal(0, log_tau=v[i])", ()),
    "rectified": ("dim i\nr ~ Gamma(1, 1)\ns[i] ~ HalfNormal(1)\ny[i] ~ Normal(s[i], tau=r)", ()),
    "mixture": ("dim i\ndim k = 3\nm[k] ~ Normal(0, 9)\nz[i] in k ~ [0.2, 0.4, 0.4]\ny[i] ~ Normal(m[z[i]], 0.5)", ()),
    "chain of variances": (f"{WALK}y[t] ~ Normal(0, log_tau=v[t])", ()),
    "chain and intercept": (f"{WALK}m ~ Flat()\ny[t] ~ Normal(m + v[t], 1)", ()),
    "twelve lags": (
        "time t\nv[first .. first + 11] ~ Normal(0, 1)\nv[t] ~ Normal(v[t - 12] / 2, 1)\ny[t] ~ Normal(v[t], 1)",
        (),
    ),
    "nonlinear chain": (
        "time t\nv[first] ~ Normal(0, 1)\nv[t] ~ Normal(exp(-v[t - 1]^2), 1)\ny[t] ~ Normal(v[t], 1)",
        (),
    ),
    "chain of eight labels": (
        "time t\ndim k = 8\nA[k, :k] ~ Dirichlet(1)\nm[k] = k / 4\nz[first] in k ~ Categorical(A[1, :])\n"
        "z[t] ~ Categorical(A[z[t - 1], :])\ny[t] ~ Normal(m[z[t]], 1)",
        (),
    ),
    "switching chain": (
        "time t\ndim d\ndim k = 2\ndim j = k\ndim c = 2\nA[c, :c] ~ Dirichlet(1)\nF[c, k, j] ~ Normal(0, 1)\n"
        "z[first] in c ~ Categorical(A[1, :])\nz[t] ~ Categorical(A[z[t - 1], :])\nB[d, k] ~ Normal(0, 1)\n"
        "s[first, k] ~ Normal(0, 1)\ns[t, k] ~ Normal(sum(F[z[t], k, j] * s[t - 1, j] for j), 1)\n"
        "y[t, d] ~ Normal(sum(B[d, k] * s[t, k] for k), 0.5)",
        (4,),
    ),
    "sources with blanks": (f"{SOURCES}s[t, k] ~ Normal(0, 1)", (8,)),
    "chain of sources with blanks": (f"{SOURCES}s[first, k] ~ Normal(0, 1)\ns[t, k] ~ Normal(s[t - 1, k], 1)", (8,)),
}


def assert_takes_little_room(source, data, monkeypatch):
    monkeypatch.setattr(climbing, "_SETTLED", ((1, np.inf, 0),))
    fit(source, {name: column[-15_000:] for name, column in data.items()})
    tracemalloc.start()
    tree = fit(source, data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * 8 * sum(array.size for array in (dict(tree["mean"].items()) | data).values())


@pytest.mark.thorough
@pytest.mark.parametrize("name", LARGE)
def test_memory_stays_within_five_times_the_data_and_the_latent_values(name, monkeypatch):
    (source, columns), rng = LARGE[name], np.random.default_rng(0)
    y = _holed(rng, _series(rng, 40_000, *columns)) if columns else _series(rng, 150_000)
    assert_takes_little_room(source, {"y": y}, monkeypatch)
