"""Panels of discrete chains that are cut where the state is certain, against sums over every path."""

from itertools import product

import numpy as np
import pytest
from hybrid.brute import Passed
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support import assert_gradient_is_the_slope

from hydedsl.inference.mcmc.nuts import _has_curved_ridge
from hydedsl.kernels.circuit import total
from hydedsl.plan.stretches import circuit_of


def circuit_for(source, data, values, expected):
    model = Passed(source, data, conjugacy=False)
    assert model.log_density(values) == pytest.approx(expected, rel=1e-10)
    assert_gradient_is_the_slope(model.target, model.point(values))
    return model.passes.chains[0].circuit


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 2**32 - 1))
def test_generated_trellises(seed):
    rng = np.random.default_rng(seed)
    labels, depth, steps = (int(rng.integers(*ends)) for ends in ((2, 4), (1, 3), (1, 5)))
    states, edges = labels**depth, np.arange(labels ** (depth + 1))
    sources, tables = (edges % states).reshape(states, labels), rng.normal(size=2 * edges.size + 3 * states)
    possible, start = rng.random(tables.size) < rng.choice([0.6, 1]), np.where(np.arange(states) < 2, 0, -np.inf)
    tables[~possible] = -np.inf
    moves, seen = rng.integers(0, 2, (200, steps)), rng.integers(-1, 3, (200, steps))
    own = 2 * edges.size + 3 * np.arange(states)
    chances = np.tile(np.exp(start), (200, 1))
    for move, row in zip(moves.T, seen.T, strict=True):
        weights = np.exp(tables[move[:, None] + 2 * edges]).reshape(-1, states, labels)
        emitted = np.where(row[:, None] < 0, 1, np.exp(tables[row[:, None] + own]))
        chances = (chances[:, sources] * weights).sum(axis=-1) * emitted
    kept = np.flatnonzero(chances.sum(axis=1) > 0).repeat(20)  # So that cutting pays.
    if len(kept) < 200:
        return
    counts = rng.integers(1, 4, len(kept))
    wiring = sources, 2 * edges[None], np.array([[0, 1]]), moves[kept], own[None], seen[None, kept]
    settings, fixed, room = circuit_of(wiring, start, counts, possible).packed(tables.size)
    total.function(np.array(settings), np.append(tables, fixed), results := np.full(room, np.nan))
    assert results[0] == pytest.approx(counts @ np.log(chances.sum(axis=1)[kept]))
    assert results[1 : 1 + 2 * edges.size].sum() == pytest.approx(counts.sum() * steps)


def test_capture_histories_come_to_a_few_sums_a_year():
    source = """
        dim bird
        time year
        input ringed[bird]
        survival[year] ~ Uniform(0, 1)
        detection ~ Uniform(0, 1)
        alive[bird, first] = 1
        alive[bird, year] ~ if year <= ringed[bird] then 1 else Bernoulli(survival[year] * alive[bird, year - 1])
        seen[bird, year] ~ if year <= ringed[bird] then 0 else Bernoulli(detection * alive[bird, year])
    """
    rng, years, expected = np.random.default_rng(0), 8, 0
    ringed, survival = rng.integers(1, years, 300), rng.uniform(0.5, 0.9, years)
    seen = (rng.random((300, years)) < 0.4) & (np.arange(years) >= ringed[:, None])
    for first, history in zip(ringed, seen, strict=True):
        lives = np.tri(years - first + 1)
        chances = stats.bernoulli.pmf(lives[:, 1:], survival[first:] * lives[:, :-1])
        expected += np.log((chances * stats.bernoulli.pmf(history[first:], 0.3 * lives[:, 1:])).prod(axis=1).sum())
    circuit = circuit_for(source, {"ringed": ringed, "seen": seen}, {"survival": survival, "detection": 0.3}, expected)
    assert len(circuit.leads) < 8 * years


def test_zeros_in_a_matrix_of_latent_chances_and_one_that_only_some_values_give():
    source = """
        dim s
        time t
        dim k = {well, ill, dead}
        p ~ Uniform(0, 1)
        A[:k, :k] = [[p, 1 - p, 0], [max(p - 0.5, 0), 0.5 - max(p - 0.5, 0), 0.5], [0, 0, 1]]
        z[s, first] in k ~ [0.6, 0.4, 0]
        z[s, t] in k ~ Categorical(A[z[s, t - 1], :])
        y[s, t] ~ Binomial(2, if z[s, t] == "dead" then 0 else if z[s, t] == "ill" then p else 0.2)
    """
    y, paths = np.random.default_rng(0).integers(0, 3, (200, 5)), np.array(list(product(range(3), repeat=5)))
    for p in (0.3, 0.8):
        back = max(p - 0.5, 0)
        moves = np.array([[p, 1 - p, 0], [back, 0.5 - back, 0.5], [0, 0, 1]])
        chances = np.array([0.6, 0.4, 0])[paths[:, 0]] * moves[paths[:, :-1], paths[:, 1:]].prod(axis=1)
        expected = np.log(stats.binom.pmf(y[:, None], 2, np.array([0.2, p, 0])[paths]).prod(axis=-1) @ chances).sum()
        assert circuit_for(source, {"y": y}, {"p": p}, expected)


@pytest.mark.parametrize(("mean", "is_curved"), [("a + b", False), ("a^2 + b", True)])
def test_a_ridge_like_that_of_the_last_survival_and_detection_is_told_from_a_straight_one(mean, is_curved):
    target = Passed(f"a ~ Normal(0, 1)\nb ~ Flat()\ny ~ Normal({mean}, 0.3)", {"y": 0}, conjugacy=False).target
    a, noise = np.random.default_rng(0).normal(size=(2, 600))
    assert _has_curved_ridge(target, np.column_stack([a, 0.3 * noise - a ** (1 + is_curved)])) == is_curved
