"""Hybrid problems against closed forms and quadrature."""

import pickle
from itertools import product
from math import log, pi, sqrt

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import EXAMPLES

from hydedsl import InferenceError, load, parse

TREATMENT = load(EXAMPLES / "treatment.hyde")
DRAWS = 20_000
MEAN = """dim i
mu ~ Normal(0, 1)
y[i] ~ Normal(mu, 1)
z ~ Normal(mu, 1)
decision d in {0, 1} | z
utility u = d * (mu - 1)"""
ROWS = {"y": [1, 2, 0.5]}


def assert_earns(best, value, loss=0.0):
    assert not best.exact
    assert value - loss - 4 * best.standard_error < best.expected_utility < value + 4 * best.standard_error


def above_zero(mean, sd):
    return mean * stats.norm.cdf(mean / sd) + sd * stats.norm.pdf(mean / sd)


def test_the_threshold_of_a_test_is_bayes_s():
    cut = 5.7 + 0.2 * log(4 / 5)
    treated = stats.norm.sf(cut, [5.3, 6.1], 0.4)
    value = 18.4 - 0.1 + treated @ [-0.8, 0.2 * 5]
    best = pickle.loads(pickle.dumps(TREATMENT.decide()))
    assert_earns(best, value)
    assert best.policy["Test"] == "yes"
    below, _ = (table := best.policy["Treat"])["yes"].index
    assert log(below.right) == pytest.approx(cut, abs=0.03)
    assert [table["yes", 250], table["yes", 330], table["no", 0]] == ["no", "yes", "yes"]
    worth = TREATMENT.value_of_information("Disease", "Treat", draws=DRAWS)
    assert worth == pytest.approx(19.4 - value, abs=4 * worth.standard_error + 0.002)


def test_a_seed_repeats_the_answer_and_the_error_is_its_spread():
    model = parse(
        "demand ~ Uniform(0, 100)\ndecision order in {20, 60}\nutility u = 5 * min(order, demand) - 2 * order"
    )
    runs = [model.decide(draws=1000, seed=seed) for seed in [0, *range(40)]]
    values = [run.expected_utility for run in runs]
    assert values[0] == values[1]
    assert np.mean(values) == pytest.approx(90, abs=2)
    assert np.std(values) == pytest.approx(runs[0].standard_error, rel=0.35)


def test_the_value_comes_from_draws_that_the_rule_did_not_learn_from():
    """With ten draws for each situation, a rule could seem to gain about 0.1 on those."""
    model = parse("""dim k = 200
        x in k ~ Categorical(logit_p=0)
        y ~ Normal(0, 1 + x / 1e9)
        decision d in {0, 1} | x
        utility u = d * tanh(9 * y)""")
    runs = [model.decide(draws=2000, seed=seed).expected_utility for seed in range(3)]
    assert np.mean(runs) == pytest.approx(0, abs=0.04)


@pytest.mark.parametrize(
    "law",
    [
        "Normal(d, 100)",
        "match d { 0: Normal(0, 100)\n 0.01: Normal(0.01, 100) }",
        "Poisson(100 + d)",
        "Binomial(100, 0.5 + d / 100)",
        "Gamma(3, 1 / (10 + d))",
    ],
)
def test_common_random_numbers_show_a_gain_far_below_the_noise(law):
    table = parse(f"decision d in {{0, 0.01}}\ny ~ {law}\nutility u = y").compare_policies(
        method="simulation", draws=5000
    )
    assert 0 < table["expected_utility"].diff().iloc[1] < table["standard_error"].iloc[0] / 3


@pytest.mark.parametrize(
    ("law", "reference"),
    [
        ("Poisson(0.3)", stats.poisson(0.3)),
        ("Poisson(40)", stats.poisson(40)),
        ("Binomial(7, 0.9)", stats.binom(7, 0.9)),
        ("Binomial(300, logit_p=0)", stats.binom(300, 0.5)),
        ("Bernoulli(0.2)", stats.bernoulli(0.2)),
        ("Exponential(4)", stats.expon(scale=0.25)),
        ("LogNormal(1, var=0.25)", stats.lognorm(0.5, scale=np.e)),
        ("Truncated(Normal(0, 1), lower=0)", stats.halfnorm()),
    ],
)
def test_a_policy_s_distribution_is_that_of_its_draws(law, reference):
    table = parse(f"decision d in {{1, 2}}\ny ~ {law}\nutility u = d * y").compare_policies(
        {"d": 2}, method="simulation", draws=DRAWS
    )
    shares, [row] = table.distributions[2], table.to_dict("records")
    assert shares.cumsum().to_numpy() == pytest.approx(reference.cdf(shares.index / 2), abs=0.015)
    assert row["expected_utility"] == pytest.approx(2 * reference.mean(), abs=4 * row["standard_error"])
    assert row["sd"] == pytest.approx(2 * reference.std(), rel=0.04)


def test_a_jump_is_found_where_it_is():
    model = parse("x ~ Normal(0, 1)\ndecision d in {0, 1} | x\nutility u = d * (if x > 0.7 and x < 1.5 then 9 else -1)")
    table = model.decide(draws=DRAWS).policy["d"]
    assert (table.tolist(), table.index.right[:2].tolist()) == ([0, 1, 0], pytest.approx([0.7, 1.5], abs=0.003))


def test_a_count_s_thresholds_are_whole():
    best = parse("n ~ Poisson(3)\ndecision d in {0, 1} | n\nutility u = d * (n - 4.2)").decide(draws=2000)
    assert best.policy["d"].index.right.tolist() == [4, np.inf]
    assert [best.policy["d"][4], best.policy["d"][5]] == [0, 1]


@pytest.mark.parametrize(
    ("lines", "value"),
    [
        ("x ~ Normal(0, 1)\na ~ Normal(x, 1)\nb ~ Normal(x, 1)\nutility u = d * x", sqrt(1 / 3 / pi)),
        ("a ~ Normal(0, 1)\nb ~ Normal(0, 1)\nutility u = d * a * b", 1 / pi),
        ("a ~ Normal(0, 1)\nb ~ Normal(0, 1)\ns = a + b\nutility u = d * s", sqrt(1 / pi)),
    ],
)
def test_a_rule_in_two_numbers(lines, value):
    best = parse(f"{lines}\ndecision d in {{0, 1}} | a, b").decide(draws=DRAWS)
    assert_earns(best, value, loss=0.003)
    assert best.policy["d"][1, 1] == 1
    assert best.choose("d", {"a": [2, -2], "b": 0.5}).tolist() == [1, 0]


def test_a_number_that_cannot_matter_is_left_out():
    best = parse("a ~ Normal(0, 1)\nb ~ Normal(0, 1)\ndecision d in {0, 1} | a, b\nutility u = d * b").decide(
        draws=2000
    )
    assert best.policy["d"].index.names == ["b"]
    assert best.policy["d"][-5, 1] == 1


def test_when_to_accept_an_offer():
    best = parse("""time t = 5
        offer[t] ~ Uniform(0, 1)
        decision take[t] in {0, 1} | offer, free
        free[first] = 1
        free[t] = free[t - 1] and take[t - 1] == 0
        utility gain[t] = free[t] * take[t] * offer[t]""").decide(draws=DRAWS)
    values = [0.5]
    for _ in range(4):
        values.append((1 + values[-1] ** 2) / 2)
    assert_earns(best, values[-1])
    assert best.policy["take"][1].index[0][0].right == pytest.approx(values[-2], abs=0.02)


@pytest.mark.parametrize("steps", [3, 5])
def test_a_plan_under_a_budget(steps):
    best = parse(f"""time t = {steps}
        gain[t] ~ Uniform(t, 1.01 * t)
        decision spend[t] in {{0..3}}
        utility returns[t] = sqrt(spend[t] * gain[t] ^ 2)
        utility debt = if sum(spend) > 6 then -100 else 0""").decide(draws=100)
    plans = (plan for plan in product(range(4), repeat=steps) if sum(plan) <= 6)
    assert tuple(best.policy["spend"]) == max(plans, key=lambda plan: np.sqrt(plan) @ np.arange(1, steps + 1))


def test_evidence_weighs_the_draws():
    assert_earns(parse(MEAN).decide(ROWS, draws=DRAWS), above_zero(3.5 / 4 - 1, sqrt(1 / 4 - 1 / 5)))


def test_evidence_that_weights_cannot_reach_goes_to_chains():
    best = parse(MEAN.replace("Normal(0, 1)", "Flat()")).decide(ROWS, draws=DRAWS)
    assert_earns(best, above_zero(3.5 / 3 - 1, sqrt(1 / 3 - 1 / 4)))


def test_a_model_is_sampled_before_its_decisions_and_its_posterior_informs_them():
    posterior = (model := parse(MEAN)).sample(ROWS, seed=1)
    assert set(posterior.posterior) == {"mu", "z"}
    assert_earns(model.decide(posterior=posterior, draws=DRAWS), above_zero(3.5 / 4 - 1, sqrt(1 / 4 - 1 / 5)))
    table = model.compare_policies(posterior=posterior, draws=DRAWS)
    assert table["expected_utility"][1] == pytest.approx(float(posterior.posterior["mu"].mean()) - 1)
    assert list(model.log_likelihood(ROWS, posterior).log_likelihood) == ["y"]


def test_past_choices_are_data_to_learn_from():
    rng = np.random.default_rng(1)
    age, treat = rng.normal(50, 10, 2000), rng.integers(2, size=2000)
    rows = pd.DataFrame({"age": age, "treat": treat, "y": treat * (age - 55) + rng.normal(size=2000)})
    model = parse("age ~ learn()\ndecision treat in {0, 1} | age\ny ~ learn(age * treat, treat)\nutility u = y")
    assert model.fit(rows).decide(draws=2000).policy["treat"].index[0].right == pytest.approx(55, abs=0.3)


def test_a_model_is_fitted_while_its_decision_is_open():
    model = parse("x in {a, b} ~ learn()\ndecision d in {a, b}\nutility u = d == x")
    assert model.fit({"x": ["a", "b", "b"]}).decide().expected_utility == pytest.approx(0.6)


def test_the_albacore_catch_matches_a_projection_by_hand():
    posterior = load(EXAMPLES / "albacore.hyde").sample(EXAMPLES / "albacore.csv", seed=1)
    draws, rng = posterior.posterior.to_dataset().stack(sample=("chain", "draw")), np.random.default_rng(0)
    size, rate, noise = (np.tile(draws[name].values, 5) for name in ("K", "r", "process_var"))

    def utility(quota):
        share, landed, total = (
            np.tile(draws["P"].values[-1], 5),
            25.3,
            0,
        )
        for year in range(1990, 2001):
            share = rng.lognormal(
                np.log(np.maximum(share + rate * share * (1 - share) - landed / size, 0.001)), noise**0.5
            )
            landed = np.minimum(quota, size * share / 2)
            total += landed * (year < 2000)
        return (total - 100 * (share < 0.2)).mean()

    model = load(EXAMPLES / "albacore_catch.hyde")
    table = model.compare_policies(posterior=posterior, draws=DRAWS)["expected_utility"]
    assert table.tolist() == pytest.approx(list(map(utility, table.index)), abs=1.5)
    assert model.decide(posterior=posterior, draws=DRAWS).policy["quota"] == 15


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: TREATMENT.decide(method="exact"), "out of reach, because `Marker` is continuous"),
        (lambda: TREATMENT.decide({"Marker": 300}), "rests on `Test`, still to be decided"),
        (lambda: parse(MEAN).sample(ROWS, keep="u"), "`d` has not been made"),
        (lambda: parse("decision d in {0, 1}\ny ~ Normal(0, d - 1)\nutility u = y ^ 2").decide(), "`sigma` of Normal"),
    ],
)
def test_a_mistake_is_named(call, words):
    with pytest.raises(InferenceError, match=words):
        call()
