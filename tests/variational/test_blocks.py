"""Each block's bound against a Monte Carlo estimate, and its updates against the bound."""

import numpy as np
import pytest
from scipy import stats
from variational.models import CASES

import hydedsl
from hydedsl.data import bind
from hydedsl.inference.variational.bound import Bound
from hydedsl.inference.variational.climbing import Climber
from hydedsl.inference.variational.rotation import rotations_of
from hydedsl.inference.variational.structure import structure_of
from hydedsl.plan import make_plan

DRAWS = 20_000


def entropy(draws, line):
    """From the draws alone, by the kind of node."""
    cells = draws.reshape(DRAWS, -1)
    cells = cells[:, cells.std(axis=0) > 1e-9]
    if draws.dtype.kind == "i":
        return stats.entropy(np.unique(cells @ 2.0 ** np.arange(cells.shape[1]), return_counts=True)[1])
    if "Dirichlet" in line:
        mean, variance = draws.mean(axis=0), draws.var(axis=0)
        counts = mean * ((mean * (1 - mean)).sum(-1, keepdims=True) / variance.sum(-1, keepdims=True) - 1)
        return sum(stats.dirichlet.entropy(row) for row in np.atleast_2d(counts))
    if "~ Normal" in line:
        return np.linalg.slogdet(2 * np.pi * np.e * np.atleast_2d(np.cov(cells.T)))[1] / 2
    return stats.differential_entropy(cells, method="ebrahimi", window_length=70).sum()


@pytest.mark.parametrize("name", CASES)
def test_the_bound_and_the_moments_are_those_of_the_draws(name):
    source, data, terms = CASES[name]
    tree = hydedsl.compile_and_sample(source, data, method="vb", chains=1, draws=DRAWS, seed=1)
    assert tree.attrs["engine"] == "message passing"
    draws = {node: array.values[0] for node, array in tree.posterior.items()}
    if name == "factors_with_blanks":
        del draws["x"]
    logs = sum(np.reshape(term, (DRAWS, -1)).sum(axis=1) for term in terms(**draws))
    lines = {line.split("[")[0].split()[0]: line for line in reversed(source.splitlines()) if "~" in line}
    estimate = logs.mean() + sum(entropy(draws[node], lines[node]) for node in draws.keys() & lines.keys())
    assert tree.attrs["elbo"] == pytest.approx(estimate, abs=4 * logs.std() / DRAWS**0.5 + 0.1)
    assert float(tree["elbo"]["share"].sum()) == pytest.approx(tree.attrs["elbo"])
    for node, array in tree.posterior.items():
        values = array.values[0][..., None] == np.arange(2) if "labels" in array.attrs else array.values[0]
        assert tree["mean"][node].values == pytest.approx(values.mean(axis=0), abs=0.04 * values.std() + 1e-3)
        assert tree["sd"][node].values == pytest.approx(values.std(axis=0), rel=0.06, abs=0.02)


def bound_of(source, data):
    network = hydedsl.parse(source).network
    return Bound(structure_of(make_plan(network, bind(network, data))))


def assert_climbs_to_a_peak(bound):
    climber, rng = Climber(bound), np.random.default_rng(0)
    climb = climber.start(rng, {})
    beliefs = dict(climb.beliefs)
    heights = [bound(beliefs)]
    for _ in range(3):
        for name in bound.unknowns:
            beliefs[name] = bound.updated(name, beliefs)
            heights.append(bound(beliefs))
        for rotation in rotations_of(bound):
            beliefs |= rotation(beliefs)
            heights.append(bound(beliefs))
    assert np.diff(heights).min() > -1e-8
    top = climber.go_on(climb)
    for name, belief in top.beliefs.items():
        step = 0.02 * rng.normal(size=belief.point.shape)
        for sign in (1, -1):
            assert (
                bound({**top.beliefs, name: belief.moved(np.asarray(belief.point + sign * step))}) < top.height + 2e-4
            )


@pytest.mark.parametrize("name", ["factors_with_blanks", "state_space"])
@np.errstate(all="ignore")
def test_sources_are_turned_also_where_a_row_is_blank(name):
    source, data, _ = CASES[name]
    bound = bound_of(source, {"x": np.vstack([data["x"], np.full(3, np.nan)])})
    assert list(rotations_of(bound))
    assert_climbs_to_a_peak(bound)


@pytest.mark.parametrize("name", CASES)
@np.errstate(all="ignore")
def test_no_update_lowers_the_bound_and_they_end_at_a_peak(name):
    assert_climbs_to_a_peak(bound_of(*CASES[name][:2]))
