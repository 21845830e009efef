"""EM, against likelihoods in which the blank and hidden cells are summed and integrated out by hand."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from learning.peaks import assert_is_peak, fit, numbers, shares, with_blanks
from scipy import stats
from scipy.special import expit

from hydedsl.learning.em.step import Step

normal = stats.norm.pdf


@st.composite
def networks(draw):
    sizes = draw(st.lists(st.integers(2, 3), min_size=2, max_size=4))
    parents = [
        sorted(draw(st.sets(st.integers(0, node - 1), max_size=2))) if node else [] for node in range(len(sizes))
    ]
    return sizes, parents, draw(st.integers(0, 99))


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(networks())
def test_tables_are_their_own_expected_counts(network):
    sizes, parents, seed = network
    rng, names = np.random.default_rng(seed), "abcd"[: len(sizes)]
    rows = with_blanks(pd.DataFrame(rng.integers(sizes, size=(25, len(sizes))), columns=list(names)), 0.3, rng)
    lines = zip(names, sizes, parents, strict=True)
    source = "\n".join(f"{n} in {{0..{k - 1}}} ~ learn({', '.join(names[p] for p in own)})" for n, k, own in lines)
    fitted = fit(source, rows, pseudocount=0.37)
    states = np.array(list(product(*map(range, sizes))))
    places = [tuple(states[:, [*own, node]].T) for node, own in enumerate(parents)]
    tables = []
    for node, own in enumerate(parents):
        given = [dict(zip((names[p] for p in own), each, strict=True)) for each in np.ndindex(*np.take(sizes, own))]
        table = [fitted.query(names[node], do=each)[names[node]] for each in given]
        tables.append(np.reshape(table, np.take(sizes, [*own, node])))
    joint = np.prod([table[at] for table, at in zip(tables, places, strict=True)], axis=0)
    weights = joint * ((rows.to_numpy()[:, None] == states) | rows.isna().to_numpy()[:, None]).all(axis=2)
    assert fitted.fit_summary.log_likelihood == pytest.approx(np.log(weights.sum(axis=1)).sum())
    for table, at in zip(tables, places, strict=True):
        counts = np.full(table.shape, 0.37)
        np.add.at(counts, at, (weights / weights.sum(axis=1, keepdims=True)).sum(axis=0))
        assert table == pytest.approx(counts / counts.sum(axis=-1, keepdims=True), abs=1e-4)


def test_plain_steps_never_lower_the_penalised_likelihood(monkeypatch):
    """The trace has only what was kept, so this looks at each step itself."""
    gains, step = [], Step.__call__

    def watched(self, estimates):
        log_likelihood, better = step(self, estimates)
        heights = [step(self, each)[0] + sum(a.penalty(b) for a, b in each.items()) for each in (estimates, better)]
        gains.append(heights[1] - heights[0])
        return log_likelihood, better

    monkeypatch.setattr(Step, "__call__", watched)
    rng = np.random.default_rng(0)
    a = rng.integers(3, size=40)
    rows = pd.DataFrame({"a": a, "b": (a + rng.normal(size=40) > 1) * 1, "y": a + rng.normal(size=40)})
    fit("a ~ learn()\nb ~ learn(a)\ny ~ learn(a, b)", with_blanks(rows, 0.3, rng), pseudocount=1)
    assert len(gains) > 5
    assert min(gains) > -1e-9


def test_gaussian_blanks():
    rng = np.random.default_rng(1)
    rows = with_blanks(pd.DataFrame(50 + rng.normal(size=(40, 3)).cumsum(axis=1), columns=list("xyz")), 0.25, rng)

    def log_likelihood(m, sx, a, b, sy, c, d, e, sz):
        spread = np.linalg.inv([[1, 0, 0], [-b, 1, 0], [-d, -e, 1]])
        mean, cov = spread @ [m, a, c], spread @ np.diag([sx, sy, sz]) ** 2 @ spread.T
        seen = [(row, np.flatnonzero(~np.isnan(row))) for row in rows.dropna(how="all").to_numpy()]
        return sum(stats.multivariate_normal.logpdf(row[at], mean[at], cov[np.ix_(at, at)]) for row, at in seen)

    assert_is_peak(fit("x ~ learn()\ny ~ learn(x)\nz ~ learn(x, y)", rows), log_likelihood)


@pytest.mark.parametrize("parent", ["x", "x^2"])
def test_blank_numbers_above_a_softmax_and_below_a_blank_label(parent):
    rng = np.random.default_rng(2)
    g = rng.integers(2, size=120)
    x, shaped = 1.5 * g + rng.normal(size=120), np.square if parent == "x^2" else np.array
    rows = pd.DataFrame({"g": g, "x": x, "y": (rng.uniform(size=120) < expit(shaped(x) - 1)) * 1})
    rows, grid = with_blanks(rows, 0.2, rng), np.linspace(-8, 9, 341)
    g, x, y = rows.to_numpy().T[:, :, None]
    points = np.where(np.isnan(x), grid, x)

    def log_likelihood(p0, p1, a, b, sd, c, d):
        chance = expit(c + d * shaped(points))
        below = np.where(np.isnan(y), 1, np.where(y == 1, chance, 1 - chance))
        above = sum(p * (g != 1 - k) * normal(points, a + b * k, sd) for k, p in enumerate(shares(p0, p1)))
        return np.log((above * below).mean(axis=1, keepdims=True) * np.where(np.isnan(x), 341 * 0.05, 1)).sum()

    fitted = fit(f"g ~ learn()\nx ~ learn(g)\ny ~ learn({parent})", rows)
    assert_is_peak(fitted, log_likelihood, tolerance=1e-4 if parent == "x" else 0.03)


def test_a_blank_count_and_a_blank_positive_number():
    rng = np.random.default_rng(3)
    n, w = rng.poisson(4, 60), rng.lognormal(0, 0.5, 60)
    rows = pd.DataFrame({"n": n, "w": w, "y": n + 2 * w + rng.normal(size=60)})
    rows[["n", "w"]] = with_blanks(rows[["n", "w"]], 0.15, rng)
    counts, logs = np.arange(30)[:, None], np.linspace(-4, 4, 161)

    def log_likelihood(rate, m, s, a, b, c, sd):
        total = 0
        for n, w, y in rows.to_numpy():
            ns, ws = counts if np.isnan(n) else n, np.exp(logs) if np.isnan(w) else w
            prior = stats.poisson.pmf(ns, np.exp(rate)) * normal(np.log(ws), m, s) * (0.05 if np.isnan(w) else 1 / w)
            total += np.log(np.sum(prior * normal(y, a + b * ns + c * ws, sd)))
        return total

    fitted = fit("n ~ learn(family=Poisson)\nw ~ learn(family=LogNormal)\ny ~ learn(n, w)", rows)
    assert log_likelihood(*numbers(fitted)) == pytest.approx(fitted.fit_summary.log_likelihood, abs=1e-4)
    assert numbers(fitted)[4:6] == pytest.approx([1, 2], abs=0.5)


def test_latent_classes_and_their_seed():
    rng = np.random.default_rng(4)
    z = rng.uniform(size=200) < 0.3
    rows = pd.DataFrame({"u": (rng.uniform(size=200) < 0.2 + 0.6 * z) * 1, "y": 4 * z + rng.normal(size=200)})

    def log_likelihood(p0, p1, a0, a1, b0, b1, m, d, sd):
        tables = shares(a0, a1), shares(b0, b1)
        return np.log(sum(p * tables[k][rows.u] * normal(rows.y, m + d * k, sd) for k, p in enumerate(shares(p0, p1))))

    source = "z in {a, b} ~ learn()\nu ~ learn(z)\ny ~ learn(z)"
    fitted = fit(source, rows, seed=1, restarts=3)
    assert_is_peak(fitted, lambda *point: log_likelihood(*point).sum())
    assert abs(numbers(fitted, "y")[1]) == pytest.approx(4, abs=0.4)
    assert "Hidden, with no data: z" in str(fitted)
    assert str(fit(source, rows, seed=1, restarts=3)) == str(fitted)


def test_baum_welch_on_a_ragged_panel():
    rng = np.random.default_rng(5)
    series = [3 * ((rng.uniform(size=n) < 0.15).cumsum() % 2) + rng.normal(size=n) for n in (60, 35, 1)]
    series[0][[7, 8, 59]] = np.nan
    rows = pd.concat(pd.DataFrame({"who": who, "t": who + np.arange(len(y)), "y": y}) for who, y in enumerate(series))

    def log_likelihood(a0, a1, b0, b1, m, d, sd):
        total = 0
        for y in series:
            belief = np.array([0.5, 0.5])
            for chances in np.nan_to_num(normal(y[:, None], [m, m + d], sd), nan=1):
                total += np.log(belief @ chances)
                belief = shares(*belief * chances) @ [shares(a0, a1), shares(b0, b1)]
        return total

    source = """dim who
    time t per who
    z[who, first] in {a, b} ~ [1/2, 1/2]
    z[who, t] ~ learn(z[who, t - 1])
    y[who, t] ~ learn(z[who, t])"""
    assert_is_peak(fit(source, rows, restarts=2), log_likelihood)


def test_a_hidden_gaussian_chain_beside_a_fixed_line():
    rng, level = np.random.default_rng(6), [0.0]
    for _ in range(59):
        level.append(0.8 * level[-1] + rng.normal())
    y = level + rng.normal(size=60)

    def log_likelihood(a, b, sd):
        mean, variance, total = 0, 4, 0
        for value in y:
            total += stats.norm.logpdf(value, mean, np.sqrt(variance + 1))
            gain = variance / (variance + 1)
            mean, variance = a + b * (mean + gain * (value - mean)), b**2 * gain + sd**2
        return total

    source = "time t\nx[first] ~ Normal(0, 2)\nx[t] ~ learn(x[t - 1], family=Normal)\ny[t] ~ Normal(x[t], 1)"
    assert_is_peak(fit(source, {"y": y}, restarts=1), log_likelihood)


def test_a_computed_parent_and_a_test_of_known_accuracy():
    rng = np.random.default_rng(7)
    a, b = rng.uniform(size=(2, 300)) < 0.35
    test = rng.uniform(size=300) < np.where(a, 0.9, 0.2)
    rows = pd.DataFrame({"test": test * 1, "b": b * 1, "y": 2 * (a | b) + rng.normal(size=300)})
    source = """a in {0, 1} ~ learn()
    b ~ Bernoulli(1/3)
    test ~ Bernoulli(if a == 1 then 9/10 else 2/10)
    either = a == 1 or b
    y ~ learn(either)"""

    def log_likelihood(p0, p1, m, d, sd):
        ways = zip((0, 1), shares(p0, p1), (0.2, 0.9), strict=True)
        total = sum(p * np.where(test, q, 1 - q) * normal(rows.y, m + d * (k | b), sd) for k, p, q in ways)
        return np.log(total * np.where(b, 1 / 3, 2 / 3)).sum()

    assert_is_peak(fit(source, rows), log_likelihood)


@pytest.mark.parametrize("source", ["a ~ learn()\nb ~ learn(a)", "a ~ learn()\nx ~ learn(a)\nb ~ learn(x)"])
def test_like_rows_count_as_often_as_they_occur(source):
    rows = pd.DataFrame({"a": [*"xy", None, None, *"xyxy"], "b": [*"uvuvv", None, *"uu"]})
    rows["x"] = [0.5, 1.5, None, 0.7, 0.2, None, None, 2.5]
    once, often = (fit(source, pd.concat([rows] * n), pseudocount=0.1 * n) for n in (1, 300))
    assert numbers(often) == pytest.approx(numbers(once), abs=1e-3)
    assert often.fit_summary.log_likelihood == pytest.approx(300 * once.fit_summary.log_likelihood, rel=1e-4)


def test_blank_counts_may_lie_far_above_those_seen():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 40)
    k = rng.poisson(np.exp(1 + 2 * x))
    y, is_seen, counts = rng.normal(k, 3), x < 0.3, np.arange(600)[:, None]
    fitted = fit(
        "input x\nk ~ learn(x, family=Poisson)\ny ~ Normal(k, 3)", {"x": x, "k": np.where(is_seen, k, np.nan), "y": y}
    )

    def log_likelihood(a, b):
        chances = stats.poisson.pmf(counts, np.exp(a + b * x)) * stats.norm.pdf(y, counts, 3)
        return np.log((chances * (~is_seen | (counts == k))).sum(axis=0)).sum()

    assert_is_peak(fitted, log_likelihood, "k")


def test_small_and_distant_classes_are_found():
    means, sizes = np.array([-20.0, -14, 0, 6, 30]), [6, 8, 120, 60, 6]
    y = np.random.default_rng(0).normal(means.repeat(sizes))
    at_truth = np.log(stats.norm.pdf(y[:, None], means) @ shares(*sizes)).sum()
    assert fit("z in {1..5} ~ learn()\ny ~ learn(z)", {"y": y}).fit_summary.log_likelihood > at_truth
