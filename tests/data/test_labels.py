"""Labels, missing cells and truth values."""

import pandas as pd
import pytest
from data.support import MEAN, assert_refused, assert_values, bound, labels, nan

import hydedsl

GAMES = "dim game\ndim team\ninput winner[game] in team\ninput loser[game] in team\nskill[team] ~ Normal(0, 1)"
COINS = "dim i\nheads[i] ~ Bernoulli(0.5)"


def states(declared, values):
    return bound(f"dim i\ninput x[i] in {{{declared}}}", {"x": values}).values["x"].tolist()


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (["10", 9, 2.0, "2"], [2, 9, 10]),
        (["0,5", "1,5"], [0.5, 1.5]),
        ([" b", "a ", "B", "b"], ["B", "a", "b"]),
        (["3a", "10", 2], [2, 10, "3a"]),
        (["Zu\u0308rich", "Zürich", "St\xa0Gall", "St Gall"], ["St Gall", "Zürich"]),
        (["9007199254740993", "9007199254740992"], [9007199254740992, 9007199254740993]),
        ([10**12, 5, 10**12], [5, 10**12]),
        (["None", "Mild"], ["Mild", "None"]),
        (["TRUE", "FALSE"], [0, 1]),
        (["2020-01-02", "2020-01-01"], ["2020-01-01", "2020-01-02"]),
        (["1-2-10", "2010-11"], ["1-2-10", "2010-11"]),
    ],
)
def test_labels_from_a_column_are_sorted(column, expected):
    assert labels(bound(MEAN, pd.DataFrame({"i": column})), "i") == expected


def test_labels_from_the_nodes_in_a_dimension():
    observations = bound(GAMES, {"winner": ["c", "a"], "loser": ["b", None]})
    assert labels(observations, "team") == ["a", "b", "c"]
    assert_values(observations, winner=[2, 0], loser=[1, nan])


def test_a_dimensions_own_column_comes_first():
    assert_values(bound(GAMES, {"team": ["a", "b", "c"], "winner": ["c"]}), winner=[2])
    assert_refused(GAMES, {"team": ["ants", "bees"], "winner": ["bee"]}, "key winner", "did you mean `bees`")


def test_one_label_has_several_spellings():
    assert states("4, 2", [2, "2", 2.0, " 4.0"]) == [1, 1, 1, 0]
    assert states("none, 2", [2, "2.0"]) == [1, 1]
    assert states("low, high", [" HIGH ", "Low"]) == [1, 0]
    assert states("true, false", ["TRUE", "no"]) == states("true, false", [True, False]) == [0, 1]
    assert states("yes, no", [False, True]) == [1, 0]


def test_case_is_not_guessed_between_two_labels():
    assert states("Aa, aa, AA", ["aa", " AA"]) == [1, 2]
    assert_refused("dim i\ninput x[i] in {Aa, aa}", {"x": ["AA"]}, "`AA` is not a label of `x`")


def test_an_unknown_label_is_named(saved):
    source = "dim i\ninput sex[i] in {female, male}"
    assert_refused(source, saved("sex\nmale\nfemal\n"), "data.csv, row 3, column sex", "female, male", "`female`?")
    assert_refused(source, {"sex": [0, 1]}, "`0` is not a label")


def test_missing_words_are_missing_unless_they_are_labels(saved):
    assert pd.isna(states("a, b", ["", "NA", "NaN", None, nan])).all()
    observations = bound("dim i\ninput x[i] in {None, NA}", saved("i,x\n1,NA\n2,None\n3,\n4,NaN\n"))
    assert_values(observations, x=[1, 0, nan, nan])


def test_conditions_accept_words():
    assert_values(bound(COINS, {"heads": ["Yes", "no", "TRUE", "false", "1", 0, None]}), heads=[1, 0, 1, 0, 1, 0, nan])
    assert_values(bound(COINS, {"heads": [True, None]}), heads=[1, nan])
    assert_values(bound("dim i\ninput x[i]", {"x": ["yes", "no"]}), x=[1, 0])
    assert_refused(COINS, {"heads": [1, 2]}, "entry 2", "`2` is none of")
    assert_refused(COINS, {"heads": ["yes", "maybe"]}, "`maybe` is none of")


@pytest.mark.parametrize(
    "statement",
    [
        "w[:k] = [1, 2]",
        "w[:k] ~ Normal([1, 2], 1)",
        "w[:k] ~ Ordered(Normal(0, 1))",
        "z in k ~ [0.5, 0.5]",
        "z in k ~ OrderedLogistic(0, [0])",
        "w = x[first]",
        "w = sum(x * [1, 2])",
        "w = x @ [1, 2]",
        "w[:k] = cumsum(x)",
    ],
)
def test_where_order_matters_text_labels_must_be_declared(statement):
    source = f"dim k\ninput x[k]\n{statement}"
    assert_refused(source, {"x": {"low": 1, "high": 2}}, "order", "dim k = {high, low}")
    assert_values(bound(source, {"x": {20: 1, 10: 2}}), x=[2, 1])


def test_where_it_does_not_they_need_not_be():
    source = 'dim k\ninput x[k]\nw[:k] ~ Dirichlet(1)\nz in k ~ Categorical(w)\nc ~ [0.5, 0.5]\nv = x["low"]'
    assert_values(bound(source, {"x": {"low": 1, "high": 2}}), x=[2, 1])


def test_a_literal_must_be_as_long_as_its_dimension():
    assert_refused("dim k\ninput x[k]\nw = x @ [1, 2]", {"x": [1, 2, 3]}, "2 entries", "3 labels")


SLIPS = ["negative.", "negative ,", "ｎｅｇａｔｉｖｅ", "nega\u200btive", "**negative**", "<b>negative</b>&nbsp;"]


@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_makes_no_new_label(slip):
    tests = ["negative", slip, "positive"]
    assert labels(bound("dim k\nz[k] ~ Normal(0, 1)", {"k": tests, "z": [1, 1, 2]}), "k") == ["negative", "positive"]
    assert_values(bound("dim i\nz[i] in {negative, positive} ~ [0.5, 0.5]", {"z": tests}), z=[0, 0, 1])
    fitted = hydedsl.parse("z ~ learn()").fit(pd.DataFrame({"z": [*tests, "Negative."]}), pseudocount=0)
    assert fitted.query("z")["z"].to_dict() == {"negative": 0.75, "positive": 0.25}


def test_signs_that_carry_meaning_keep_labels_apart():
    names = ["A", "A.", "B+", "B-", "Inc.", "good", "good?", "v1", "v1."]
    assert labels(bound("dim k\nz[k] ~ Normal(0, 1)", {"k": names, "z": range(9)}), "k") == names
    assert_values(bound('dim i\nz[i] in {etc, "etc."} ~ [0.5, 0.5]', {"z": ["etc.", "etc"]}), z=[1, 0])


def test_full_width_digits_in_a_fenced_file(saved):
    assert_values(bound("dim i\ny[i] ~ Normal(0, 1)", saved("```csv\ny,z\n－６．５,a\n2,b\n```\n")), y=[-6.5, 2])
