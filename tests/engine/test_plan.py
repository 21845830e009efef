"""What is found out from the data before anything is sampled."""

import numpy as np
import pandas as pd
import pytest

import hydedsl

LINE = "dim i\ninput x[i]\nb ~ Normal(0, 1)\ny[i] ~ Normal(b * x[i], 1)\n"
STOCK = """
    time t
    input c[t]
    next[t] = x[t] - c[t]
    x[first] ~ Normal(0, 1)
    x[t] ~ Normal(next[t - 1], 1)
    y[t] ~ Normal(x[t], 1)
"""


@pytest.mark.parametrize(
    ("source", "data", "words"),
    [
        (LINE, {"x": [1, None], "y": [1, 2]}, ["x[2] is missing", "`y`"]),
        (LINE.replace("x[i], 1", "mean(x), 1"), {"x": [1, None], "y": [1, None]}, ["x[2] is missing"]),
        (STOCK, {"c": [1, None, 1, 1], "y": [1, None, None, 1]}, ["c[2] is missing"]),
        ("dim i\nm ~ Gamma(1, 1)\ny[i] ~ Poisson(m)", {"y": [1, 2.5]}, ["y[2]", "2.5", "whole"]),
        ("dim i\nm ~ Gamma(1, 1)\ny[i] ~ Gamma(2, m)", {"y": [1, 0]}, ["y[2]", "above 0"]),
        (
            "dim i\ninput n[i]\np ~ Beta(1, 1)\ny[i] ~ Binomial(n[i], p)",
            {"n": [5, 3], "y": [4, 4]},
            ["y[2]", "at most 3"],
        ),
        ("dim i\ninput s[i]\nm ~ Flat()\ny[i] ~ Normal(m, s[i])", {"s": [1, -2], "y": [0, 0]}, ["y[2]", "sigma", "-2"]),
        ("dim i\nm ~ Flat()\ny[i] ~ Truncated(Normal(m, 1), upper=2)", {"y": [1, 3]}, ["y[2]", "at most 2"]),
        ("dim i\nm ~ Flat()\ny[i] ~ Censored(Normal(m, 1), upper=2)", {"y": [1, None]}, ["y[2]", "blank", "Censored"]),
        ("dim i\nz[i] ~ Bernoulli(0.5)\ny[i] ~ if z[i] then Poisson(1) else 0", {"y": [0, -1]}, ["y[2]", "at least 0"]),
        ("dim k = 3\na ~ Gamma(1, 1)\nw[:k] ~ Dirichlet(a)", {"w": [0.2, 0.2, 0.2]}, ["sums to 1"]),
        ("dim k = 3\na ~ Gamma(1, 1)\nw[:k] ~ Dirichlet(a)", {"w": [0.2, None, 0.2]}, ["w[2]", "blank"]),
        ("time t\ny[first] = 0\ny[t] ~ Normal(y[t - 1], s)\ns ~ HalfFlat()", {"y": [1, 2]}, ["y[1]", "its line"]),
        (
            "dim i\ndim k = 2\ninput g[i]\nm[k] ~ Flat()\ny[i] ~ Normal(m[g[i]], 1)",
            {"g": [1, 0], "y": [0, 0]},
            ["y[2]", "label"],
        ),
        ("time t\nm[t] ~ Normal(0, 1)\ny ~ Normal(m[1990], 1)\nz[t] ~ Normal(m[t], 1)", {"z": [1], "y": 1}, ["1990"]),
        ("dim g\nm ~ Flat()\ny[g] ~ Normal(m * g, 1)", {"y": {"a": 1, "b": 2}}, ["`g`", "numbers", "`a`"]),
        (
            "dim i\ninput g[i]\nm ~ Flat()\ny[i] ~ match g[i] {\n0: Normal(m, 1)\n1: Cauchy(m, 1)\n}",
            {"g": [0, 2], "y": [0, 0]},
            ["y[2]", "no row"],
        ),
        (LINE, {"x": [1, 2]}, ["observes no node", "`y`"]),
    ],
)
def test_a_mistake_in_the_data_is_named(source, data, words):
    with pytest.raises(hydedsl.DataError) as error:
        hydedsl.compile_and_sample(source, data)
    assert [word for word in words if word not in str(error.value)] == []


def test_a_value_outside_the_support_has_its_place_in_the_file(tmp_path):
    (tmp_path / "counts.csv").write_text("Counts\n\nn\n3\n-1\n")
    with pytest.raises(hydedsl.DataError, match=r"counts.csv, row 5, column n"):
        hydedsl.compile_and_sample("dim i\nm ~ Gamma(1, 1)\nn[i] ~ Poisson(m)", tmp_path / "counts.csv")


def test_a_lag_that_only_the_data_shows_to_be_too_long():
    source = "time t\nm ~ Flat()\ny[1990] ~ Normal(m, 1)\ny[t] ~ Normal(y[t - 1], 1)"
    with pytest.raises(hydedsl.ModelError, match=r"y\[1989\] reaches before"):
        hydedsl.compile_and_sample(source, pd.DataFrame({"t": [1989, 1990], "y": [1, 2]}))


def test_a_missing_input_that_nothing_observed_needs_gives_nan():
    line = hydedsl.compile_and_sample(LINE, {"x": [1, None, 2], "y": [1, None, None]}, seed=1).posterior["y"]
    assert list(np.isnan(line).mean(("chain", "draw"))) == [0, 1, 0]
    stock = hydedsl.compile_and_sample(STOCK, {"c": [1, 1, None], "y": [1, None, 1]}, seed=1).posterior["next"]
    assert list(np.isnan(stock).mean(("chain", "draw"))) == [0, 0, 1]
    with pytest.raises(hydedsl.DataError, match=r"x\[2\] is missing"):
        hydedsl.compile_and_sample(LINE, {"x": [1, None], "y": [1, None]}, keep="y")


def test_a_lag_before_the_start_is_nan_where_nothing_needs_it():
    source = "time t\nx[t] ~ Normal(0, 1)\nchange[t] = x[t] - x[t - 1]\ny[t] ~ Normal(x[t], 1)"
    draws = hydedsl.compile_and_sample(source, {"y": [1, 2]}, seed=1).posterior
    assert np.isnan(draws["change"][..., 0]).all()
    assert np.array_equal(draws["change"][..., 1], np.diff(draws["x"])[..., 0])


def test_explain():
    model = hydedsl.parse(STOCK.replace("Normal(x[t]", "Laplace(x[t]") + "\nn[t] ~ Poisson(exp(x[t]))\ntotal = sum(c)")
    sections = model.explain(pd.DataFrame({"c": [1, 1, 1, 1], "y": [1, None, 1, None], "note": list("abcd")})).sections
    assert sections["Observed"]["y"].startswith("2 of 4 cells, from column y")
    assert sections["Sampled"] == {"x": "3 of 4 cells, Normal, a chain, as one density over all its steps"}
    assert list(sections["Drawn afterwards, since nothing observed depends on them"]) == ["x", "y", "n"]
    assert (list(sections["Constant"]), "note" in str(sections["Not used"])) == (["total"], True)
    assert list(sections["Method"]) == ["NUTS over 3 numbers; the log density is compiled to machine code"]


def test_explain_without_data():
    assert hydedsl.parse(STOCK).explain().sections["Inputs, which the data must give"] == {"c": "for each t"}


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("y", -1, "y[9000] is impossible"),
        ("s", -1, "y[9000] is undefined"),
        ("s", None, "s[9000] is missing, like s[30000]"),
    ],
)
def test_faults_far_apart_among_many_scattered_cells_are_told_together(column, value, words):
    data = {"y": np.where(np.arange(30_000) % 7 == 2, np.nan, 1.0), "s": np.ones(30_000)}
    data[column][[8_999, 29_999]] = value
    with pytest.raises(hydedsl.DataError) as caught:
        hydedsl.parse("dim i\ninput s[i]\nm ~ Normal(0, 1)\ny[i] ~ LogNormal(m, s[i])").explain(data)
    [diagnostic] = caught.value.diagnostics
    assert words in diagnostic.message
