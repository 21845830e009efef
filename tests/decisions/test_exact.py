"""Finite problems against calculation by hand, and loops in plain Python."""

import pickle
from functools import cache
from itertools import product
from math import inf, sqrt

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import EXAMPLES

from hydedsl import DataError, InferenceError, ModelError, load, parse

OIL = load(EXAMPLES / "oil.hyde")
CANNOT_ARISE = "(cannot arise)"


def test_the_wildcatter_tests_and_drills_unless_it_is_diffuse():
    best = OIL.decide()
    assert (best.expected_utility, best.exact, best.standard_error) == (pytest.approx(22.5), True, 0)
    assert best.policy["Test"] == "yes"
    assert best.policy["Drill"].index.names == ["Test", "Result"]
    assert best.policy["Drill"].tolist() == ["yes", "yes", "no", *[CANNOT_ARISE] * 4, "yes"]
    assert "yes   diffuse    no" in repr(pickle.loads(pickle.dumps(best)))
    cases = pd.DataFrame({"Test": ["yes", "yes"], "Result": ["open", "diffuse"]})
    assert best.choose("Drill", cases).tolist() == ["yes", "no"]


@pytest.mark.parametrize(
    ("evidence", "value", "drill"),
    [
        ({"Test": "yes", "Result": "diffuse"}, -10, "no"),
        ({"Result": "closed"}, (-70 * 0.05 + 50 * 0.09 + 200 * 0.1) / 0.24 - 10, "yes"),
        ({"Test": "no", "Oil": "dry", "Result": "none"}, 0, "no"),
        ({"Drill": "yes"}, 20, "yes"),
    ],
)
def test_evidence_and_choices_that_were_made(evidence, value, drill):
    best = OIL.decide(evidence)
    assert best.expected_utility == pytest.approx(value)
    assert best.policy["Drill"] == drill


def test_a_rule_replaces_a_decision():
    cautious = OIL.replace('Drill in {yes, no} = if Result == "closed" then "yes" else "no"')
    assert cautious.decide().expected_utility == pytest.approx(11)
    assert cautious.compare_policies()["expected_utility"].to_dict() == pytest.approx({"yes": 11, "no": 0})


def test_listed_policies_keep_their_order(tmp_path):
    (path := tmp_path / "policies.csv").write_text("Policies\n\ndrill;TEST\nYes;no\n\nno;yes\n")
    for policies in (path, [{"Test": "no", "Drill": "yes"}, {"Test": "yes", "Drill": "no"}]):
        table = OIL.compare_policies(policies)
        assert table[["expected_utility", "sd"]].to_numpy() == pytest.approx(np.array([[20, sqrt(10800)], [-10, 0]]))
        assert table.reset_index()["Test"].tolist() == ["no", "yes"]


def test_policies_may_have_a_single_choice_or_a_blank_row():
    blank = pd.DataFrame({"Test": ["no", None, "no"], "Drill": ["yes", None, "no"]})
    for policies in ({"Test": "no", "Drill": ["yes", "no"]}, blank):
        assert OIL.compare_policies(policies)["expected_utility"].tolist() == pytest.approx([20, 0])
    assert OIL.compare_policies(blank.iloc[0])["expected_utility"].tolist() == pytest.approx([20])


def test_the_value_of_information():
    assert OIL.value_of_information("Oil", "Drill") == pytest.approx(32.5)
    assert OIL.value_of_information("Result", "Drill") == 0


def test_what_cannot_matter_adds_no_rows():
    noise = [f"n{number}" for number in range(40)]
    lines = "".join(f"{name} ~ Bernoulli(0.5)\n" for name in ["x", *noise])
    best = parse(f"{lines}decision d in {{0, 1}} | {', '.join(noise)}, x\nutility u = d == x").decide()
    assert best.policy["d"].to_dict() == {0: 0, 1: 1}
    assert best.policy["d"][(*[0] * 40, 1)] == 1


def test_what_changes_the_utility_but_not_the_choice_adds_no_rows():
    source = "a ~ DiscreteUniform(1, 99)\nx ~ Bernoulli(0.5)\ndecision d in {0, 1} | a, x\nutility u = a * (d == x)"
    assert parse(source).decide().policy["d"].to_dict() == {0: 0, 1: 1}


def test_a_long_table_prints_only_what_changes_the_choice():
    source = "a ~ DiscreteUniform(1, 3)\nb ~ DiscreteUniform(a, 12)\ndecision d in {no, yes} | a, b\n"
    best = parse(source + 'utility u = if d == "no" then 0 else if a == 1 then 1 else if a == 2 then -1 else b - 11.5')
    rows = [line.split() for line in repr(best.decide()).splitlines()[3:]]
    assert rows[:3] == [["1", "any", "yes"], ["2", "any", "no"], ["3", "3", "no"]]
    assert rows[-2:] == [["3", "12", "yes"], ["3", "situations", "are", "left", "out", "(cannot", "arise)"]]


@pytest.mark.parametrize(
    ("text", "utility"),
    [
        ("sum(i * x[i] * d[i] for i) - sum(d)", lambda x, d: (np.arange(1, 5) * x * d).sum() - d.sum()),
        ("-(2 * mean(g) - 1) / 4", lambda x, d: -(2 * (x - d).mean() - 1) / 4),
        ("x[1] * sum(g[i] for i if i > 1)", lambda x, d: x[0] * (x - d)[1:].sum()),
        ("if x[2] then sum(g) else -sum(d)", lambda x, d: (x - d).sum() if x[1] else -d.sum()),
        ("sum(g[i] for i if x[i]) - abs(sum(d) - 2)", lambda x, d: ((x - d) * x).sum() - abs(d.sum() - 2)),
        ("max(g) * sum(x) / (1 + d[1])", lambda x, d: (x - d).max() * x.sum() / (1 + d[0])),
        ("sum(sum(g[i] * d[j] for j) for i)", lambda x, d: (x - d).sum() * d.sum()),
    ],
)
def test_a_sum_is_taken_apart_without_changing_it(text, utility):
    lines = "dim i = 4\ndim j = i\nx[i] ~ Bernoulli(i / 5)\ndecision d[i] in {0, 1}\ng[i] = x[i] - d[i]\n"
    model, states = parse(f"{lines}utility u = {text}"), np.array(list(product((0, 1), repeat=4)))
    chances = stats.bernoulli.pmf(states, np.arange(1, 5) / 5).prod(axis=1)
    values = [chances @ [utility(x, d) for x in states] for d in states]
    best = model.decide()
    assert model.compare_policies()["expected_utility"].tolist() == pytest.approx(values)
    assert best.expected_utility == pytest.approx(max(values))
    assert values[states.tolist().index(best.policy["d"].tolist())] == pytest.approx(max(values))


def test_branches_that_read_the_same_cards_are_not_split_into_a_larger_table():
    def dealt(a, b, c, d):
        return a + b if a + b >= 17 else a + b + c if a + b + c >= 17 else a + b + c + d

    best = parse("""dim n = 4
        x[n] ~ DiscreteUniform(1, 10)
        held = if x[1] + x[2] >= 17 then x[1] + x[2] else
            if x[1] + x[2] + x[3] >= 17 then x[1] + x[2] + x[3] else sum(x)
        decision d in {0, 1} | held
        utility u = d * (held - 18)""").decide(method="exact")
    hands = product(range(1, 11), repeat=4)
    assert best.expected_utility == pytest.approx(np.mean([max(dealt(*hand) - 18, 0) for hand in hands]))


def test_a_decision_at_each_step_matches_dynamic_programming():
    @cache
    def ahead(step, stock):
        def value(order, demand):
            left = min(6, max(0, stock + order - demand))
            return 5 * min(stock + order, demand) - 2 * order - stock / 2 + ahead(step + 1, left)

        chances = list(enumerate(stats.binom.pmf(range(5), 4, 0.4)))
        return max(sum(p * value(order, d) for d, p in chances) for order in range(4)) if step < 30 else 0

    best = parse("""time t = 30
        demand[t] ~ Binomial(4, 0.4)
        decision order[t] in {0..3} | stock
        stock[first] = 0
        stock[t] = min(6, max(0, stock[t - 1] + order[t - 1] - demand[t - 1]))
        utility profit = sum(5 * min(stock[t] + order[t], demand[t]) - 2 * order[t] - stock[t] / 2 for t)""").decide()
    assert (best.exact, best.expected_utility) == (True, pytest.approx(ahead(0, 0)))
    assert best.policy["order"].index.names == ["t", "stock"]


def test_blackjack_matches_a_recursion():
    shoe = [(card, (4 if card == 10 else 1) / 13) for card in range(1, 11)]

    def total(hard, ace):
        return hard + 10 * (ace and hard <= 11)

    @cache
    def standing(player, hard, ace):
        if (dealer := total(hard, ace)) >= 17:
            return 1 if dealer > 21 else np.sign(player - dealer)
        return sum(p * standing(player, hard + card, ace or card == 1) for card, p in shoe)

    @cache
    def playing(hard, ace, up, hits):
        if hard > 21:
            return -1
        hit = sum(p * playing(hard + card, ace or card == 1, up, hits - 1) for card, p in shoe) if hits else -inf
        return max(standing(total(hard, ace), up, up == 1), hit)

    deals = product(shoe, repeat=3)
    expected = sum(p * q * r * playing(a + b, 1 in (a, b), up, 3) for (a, p), (b, q), (up, r) in deals)
    best = load(EXAMPLES / "blackjack.hyde").decide(method="exact")
    assert best.expected_utility == pytest.approx(expected)
    assert [best.policy["hit1"][16, 0, upcard] for upcard in (6, 7)] == ["no", "yes"]


@pytest.mark.parametrize(
    ("law", "mean"),
    [
        ("LogNormal(d, tau=4)", stats.lognorm.mean(0.5, scale=np.exp(2))),
        ("HalfNormal(d)", stats.halfnorm.mean(scale=2)),
        ("Weibull(3, d)", stats.weibull_min.mean(3, scale=2)),
        ("Gamma(d, 4)", 0.5),
        ("Beta(d, 3)", 0.4),
        ("Geometric(1 / d)", 2),
        ("Exponential(1 / d)", 2),
        ("Triangular(lower=0, c=1, upper=d + 3)", 2),
        ("Uniform(s, s + d)", 1),
    ],
)
def test_an_unseen_number_that_counts_in_proportion_needs_no_draws(law, mean):
    best = parse(f"s ~ Normal(0, 1)\ndecision d in {{1, 2}}\ny ~ {law}\nutility u = 3 * y - 1").decide()
    assert (best.exact, best.expected_utility) == (True, pytest.approx(3 * mean - 1))


def test_a_forbidden_choice_has_an_infinite_cost():
    model = parse("x ~ Bernoulli(0.5)\ndecision d in {0, 1} | x\nutility u = if d > x then -inf else d")
    assert model.decide().expected_utility == 0.5
    assert model.compare_policies()[["expected_utility", "sd"]].to_numpy().tolist() == [[0, 0], [-inf, inf]]


@pytest.mark.parametrize("method", ["exact", "simulation"])
@pytest.mark.parametrize("call", ["decide", "compare_policies"])
def test_an_undefined_utility_is_a_mistake(call, method):
    model = parse("x in {-1, 1} ~ [0.5, 0.5]\ndecision d in {1, 2}\nutility u = log(x * d)")
    with pytest.raises(InferenceError, match="`u` is undefined"):
        getattr(model, call)(method=method, draws=100)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: OIL.decide({"Test": "no", "Result": "open"}), DataError, "impossible together: .*Test = no"),
        (lambda: OIL.decide({"Revenue": 3}), DataError, "impossible"),
        (lambda: OIL.decide(method="nuts"), InferenceError, "no method `nuts`"),
        (lambda: OIL.decide(draws=2.5), InferenceError, "whole number"),
        (lambda: OIL.decide().policy["Drill"]["yes", "clsed"], DataError, "did you mean `closed`"),
        (lambda: OIL.decide().choose("Drill", {"Test": "yes"}), DataError, "depends on `Result`"),
        (lambda: OIL.value_of_information("Drill", "Oil"), InferenceError, "`Oil` is not a decision"),
        (lambda: OIL.value_of_information("Result", "Test"), InferenceError, "`Test` cannot know `Result`"),
        (lambda: OIL.value_of_information("oil", "Test"), InferenceError, "did you mean `Oil`"),
        (lambda: OIL.compare_policies({"Test": ["yes"]}), DataError, "no column `Drill`"),
        (lambda: OIL.compare_policies({"Test": ["no"], "Drill": [None]}), DataError, "no choice for `Drill`"),
        (lambda: parse("decision d in {a, b}").decide(), InferenceError, "no utility"),
        (
            lambda: parse("decision d in {0, 1}\ny ~ Normal(0, d - 0.5)\nutility u = y").decide(),
            InferenceError,
            "y is undefined for some values",
        ),
        (
            lambda: parse("dim i = 20\ndecision d[i] in {0, 1}\nutility u = sum(d)").compare_policies(),
            InferenceError,
            "more than 10,000 combinations",
        ),
        (
            lambda: parse("time t = 3\ndecision d[t] in {0, 1} | y\ny[t] ~ Normal(d[t], 1)"),
            ModelError,
            r"list a node that reads `y\[t - 1\]`",
        ),
    ],
)
def test_a_mistake_is_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_node_that_is_known_too_early_is_the_only_mistake_reported():
    with pytest.raises(ModelError, match="`d` cannot know `y`") as caught:
        parse("decision d in {0, 1} | y\ndecision e in {0, 1} | d\ny ~ Normal(e, 1)")
    assert "`e` cannot know" not in str(caught.value)


def test_what_is_no_value_is_refused():
    model = parse("s in {a, b} ~ [0.5, 0.5]\ndecision d in {a, b} | s\nutility u = d == s")
    for value in ({"a"}, {}, [["a"], ["a", "b"]]):
        with pytest.raises(DataError, match="takes a value"):
            model.decide().choose("d", {"s": value})
    with pytest.raises(DataError):
        model.compare_policies({"d": iter("ab")})
