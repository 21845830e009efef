"""Sums over discrete states, in logarithms, against SciPy and finite differences."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.gradient import disconnected_grad
from scipy import special, stats

from hydedsl.native.compiled import Compiled, Density
from hydedsl.native.stability import stabilised


def shifted(x, axis):
    top = disconnected_grad(x.max(axis))
    return top + pt.log(pt.exp(x - pt.expand_dims(top, axis)).sum(axis))


def evaluated(cost, x, value):
    density = Density(stabilised(cost), {x: value.shape})
    assert density.obstacle is None
    gradient, [height] = density(value.ravel())
    return height, gradient.reshape(value.shape)


@pytest.mark.parametrize("total", [shifted, pt.logsumexp])
@pytest.mark.parametrize(("shape", "axis"), [((2, 5), 0), ((3, 50), 0), ((12, 50), 0), ((11, 140), 1)], ids=str)
def test_impossible_states_add_exactly_nothing(total, shape, axis):
    rng = np.random.default_rng(1)
    value = np.where(rng.random(shape) < 0.3, 0, rng.random(shape))
    np.moveaxis(value, axis, 0)[:, 1] = 0
    x = pt.tensor(shape=shape)
    rows = total(pt.log(x), axis)
    height, gradient = evaluated(total(rows, 0), x, value)
    assert height == pytest.approx(np.log(value.sum()))
    assert gradient == pytest.approx(np.where(value > 0, 1 / value.sum(), 0), rel=1e-12, abs=0)
    height, gradient = evaluated(rows.sum(), x, value)
    assert height == -np.inf
    assert np.isfinite(gradient).all()
    assert not gradient[value == 0].any()


def assert_density(cost, x, reference):
    value = np.random.default_rng(2).normal(size=x.type.shape) / 3
    height, gradient = evaluated(cost, x, value)
    steps = 1e-6 * np.eye(value.size).reshape(-1, *value.shape)
    assert height == pytest.approx(reference(value), rel=1e-12)
    slopes = [(reference(value + step) - reference(value - step)) / 2e-6 for step in steps]
    assert gradient.ravel() == pytest.approx(slopes, rel=1e-5, abs=1e-5)


@pytest.mark.parametrize("parts", [3, 12])
def test_a_mixture(parts):
    y, x = np.random.default_rng(1).normal(size=300), pt.tensor(shape=(2, parts, 1))
    terms = pt.log(pt.special.softmax(x[0], axis=0)) + pm.logp(pm.Normal.dist(x[1], 1), y)

    def reference(v):
        return np.log((special.softmax(v[0]) * stats.norm.pdf(y, v[1])).sum(0)).sum()

    assert_density(shifted(terms, 0).sum(), x, reference)


@pytest.mark.parametrize("states", [2, 40])
def test_visits_added_into_their_sites(states):
    rng, x, count = np.random.default_rng(1), pt.tensor(shape=(2,)), np.arange(states)[:, None]
    site = rng.integers(0, 30, 100)
    seen = rng.integers(0, min(states, 6), 100)
    visits = pm.logp(pm.Binomial.dist(count, pt.sigmoid(x[1])), seen)
    terms = pm.logp(pm.Poisson.dist(pt.exp(x[0])), count) + pt.zeros((states, 30))[:, site].inc(visits)

    def reference(v):
        prior, chances = stats.poisson.pmf(count[:, 0], np.exp(v[0])), stats.binom.pmf(seen, count, special.expit(v[1]))
        return sum(np.log(prior @ chances[:, site == each].prod(1)) for each in range(30))

    assert_density(shifted(terms, 0).sum(), x, reference)


def test_a_change_point():
    y, x = np.random.default_rng(1).poisson(2, 60), pt.tensor(shape=(2,))
    early, late = (pm.logp(pm.Poisson.dist(pt.exp(x[side])), y) for side in (0, 1))

    def reference(v):
        return special.logsumexp(stats.poisson.logpmf(y, np.exp(np.where(np.tri(60), *v))).sum(1))

    assert_density(shifted(pt.cumsum(early - late) + late.sum(), 0), x, reference)


@pytest.mark.parametrize("shape", [(3, 4), (3, 50), (12, 50), (20, 20), (10, 2, 30)], ids=str)
def test_the_greatest_is_the_first_among_equals(shape):
    x, value = pt.tensor(shape=shape), np.random.default_rng(1).choice([-np.inf, -1, 0, 2], shape)
    value[..., 0], value[1, ..., 2] = -np.inf, np.nan
    axes = [None, *range(len(shape))]
    results = Compiled({x: shape}, [[pt.argmax(x, axis)] for axis in axes])
    assert results.obstacle is None
    assert [each.tolist() for each in results(value.ravel())] == [value.argmax(axis).ravel().tolist() for axis in axes]
