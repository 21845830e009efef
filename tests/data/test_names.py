"""Which column or key binds to what, and what must not be left out."""

import pandas as pd
import pytest
from data.support import MEAN, STOCK, assert_refused, assert_values, bound, labels
from hypothesis import given, settings
from hypothesis import strategies as st

from hydedsl.data.needs import Headings, is_near_miss


def table(**columns):
    return pd.DataFrame(columns)


def test_case_and_outer_spaces_are_ignored():
    assert_values(bound(MEAN, {" WEIGHT ": [1]}), weight=[1])


def test_an_exact_name_wins():
    observations = bound(MEAN, table(Weight=[1], weight=[2]))
    assert_values(observations, weight=[2])
    assert observations.unused == ("column Weight of the DataFrame",)


def test_short_names_keep_their_case():
    source = "dim i\nN ~ Poisson(9)\ny[i] ~ Binomial(N, 0.5)"
    assert set(bound(source, table(n=[3], y=[1])).values) == {"y"}


def test_a_column_never_binds_twice():
    source = "rate ~ Normal(0, 1)\nRate ~ Normal(rate, 1)\ny ~ Normal(Rate, 1)"
    assert set(bound(source, {"rate": 1}).values) == {"rate"}
    assert_refused(source, {"RATE": 1}, "could be")
    assert_refused(MEAN, table(Weight=[1], WEIGHT=[2]), "2 columns")


def test_an_unknown_dict_key():
    assert_refused(MEAN, {"wieght": [1]}, "`wieght`", "did you mean `weight`")


def test_a_near_miss_for_an_unobserved_childless_node():
    assert_refused(STOCK, table(catch=[1], cpeu=[2]), "column cpeu", "`cpue`")
    assert len(bound(STOCK, table(catch=[1], cpue=[2], cpeu=[2], Q=[3])).unused) == 2


@pytest.mark.parametrize("heading", ["cpeu", "cpu", "cpuee", "cque", "CPUE (kg)", "c.p.u.e."])
def test_near_misses(heading):
    assert is_near_miss(heading, "cpue")


@pytest.mark.parametrize(("heading", "name"), [("cpue_se", "cpue"), ("dose1", "dose2"), ("x", "y"), ("", "_")])
def test_other_names(heading, name):
    assert not is_near_miss(heading, name)


def test_an_input_is_needed_only_if_something_reads_it():
    assert_refused(STOCK, table(cpue=[1], cacth=[2]), "`catch[year]`", "rename it `catch`")
    assert set(bound(MEAN + "\ninput age[i]", {"weight": [1]}).values) == {"weight"}


def test_a_continuous_deterministic_node_takes_no_value():
    assert_refused(MEAN + "\ntwice = 2 * mu", table(weight=[1, 2], twice=[None, 3]), "row 1, column twice", "computed")
    assert_values(bound("a ~ Bernoulli(0.5)\nb = not a", {"b": True}), b=1)


def test_a_dimension_needs_labels_only_if_something_uses_it():
    assert_refused(MEAN, None, "`i`", "dim i = 10")
    assert_refused(MEAN, table(i=[None], weight=[1]), "column i of the DataFrame is empty")
    assert_refused("dim k\ny = sum(k for k)", None, "`k`")
    observations = bound("dim unused\ndim k = {0..2}\ndim j = k\nx[j] ~ Normal(0, 1)", None)
    assert labels(observations, "j") == labels(observations, "k") == [0, 1, 2]


def test_what_is_not_data():
    assert_refused(MEAN, [1.0, 2.0], "not float", '{"y": values}')


def test_values_that_are_set():
    source = STOCK + "\ntwice[year] = 2 * cpue[year]"
    frame = bound(source, table(year=[2001, 2003], catch=[1, 2])).frame
    options = {"frame": frame, "any_node": True}
    assert_values(bound(source, {"twice": 4, "q": 1, "cpue": [1, 2, 3]}, **options), twice=[4, 4, 4], cpue=[1, 2, 3])
    assert bound(source, table(cpeu=[1]), **options).frame is frame
    assert_refused(source, {"cpue": {2004: 1}}, "`2004` is not a label", **options)
    assert_refused(source, {"catch": 1}, "single value", frame=frame)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.sampled_from(["", "a" * 37, "b" * 45]), st.text("abA_1", max_size=5), st.lists(st.text("abA_1(", max_size=5)))
def test_the_index_of_headings_finds_every_near_miss(common, name, headings):
    for join in (lambda word: common + word, lambda word: word + common):
        joined = list(map(join, headings))
        expected = [at for at, heading in enumerate(joined) if is_near_miss(heading, join(name))]
        assert Headings(joined).near(join(name)) == expected
