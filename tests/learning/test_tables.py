"""Tables on whole data, what the data says of types, and the fitted text."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from learning.peaks import fit, numbers

import hydedsl
from hydedsl import cli
from hydedsl.data import delimited, table

PAIR = "a ~ learn()\nb ~ learn(a)"
ROWS = pd.DataFrame({"a": list("xxxxxyyy"), "b": list("uuuvvuvv")})


def test_counts_pseudocounts_and_scores():
    fitted = fit(PAIR, ROWS, pseudocount=0.5)
    assert numbers(fitted) == pytest.approx([5.5 / 9, 3.5 / 9, 3.5 / 6, 2.5 / 6, 1.5 / 4, 2.5 / 4])
    summary = pickle.loads(pickle.dumps(fit(PAIR, ROWS))).fit_summary
    log_likelihood = sum(count * np.log(count / 8) for count in (3, 2, 1, 2))
    assert (summary.rows, summary.parameters) == (8, 3)
    assert [summary.log_likelihood, summary.bic] == pytest.approx([log_likelihood, 3 * np.log(8) - 2 * log_likelihood])


def test_a_combination_without_rows_is_even_and_named():
    fitted = fit("a in {x, y, z} ~ learn()\nb ~ learn(a)", ROWS)
    assert "# No rows have a = z" in str(fitted)
    assert fitted.query("b", do={"a": "z"})["b"].tolist() == [0.5, 0.5]


def test_an_experts_table_is_worth_its_rows():
    expert = hydedsl.parse("a in {x, y} ~ [0.5, 0.5]\nb in {u, v} ~ match a {\n x: [0.1, 0.9]\n y: [0.8, 0.2]\n}")
    fitted = expert.to_learn("b", worth=10).fit(ROWS)
    assert numbers(fitted) == pytest.approx([0.5, 0.5, 4 / 15, 11 / 15, 9 / 13, 4 / 13])


@pytest.mark.parametrize(
    ("column", "labels"),
    [
        ([True, False, True], [False, True]),
        (["TRUE", "FALSE", None], [False, True]),
        ([3.0, np.nan, -1.0], [-1, 3]),
        (["Male", "male ", "female", "Male"], ["Male", "female"]),
        (["(0, 5]", "5+", 'say "if"'], ["(0, 5]", "5+", 'say "if"']),
        (pd.Categorical(["low", "high"], ["low", "mid", "high"]), ["low", "mid", "high"]),
        (range(8), list(range(8))),
        (range(9), ["mean", "sd"]),
        ([0.5, 1.5, 0.5], ["mean", "sd"]),
    ],
)
def test_a_column_gives_its_type(column, labels):
    rows = pd.DataFrame({"v": column, "y": np.sin(np.arange(len(column)))})
    fitted = hydedsl.parse(str(fit("v ~ learn()\ny ~ learn(v)", rows)))
    found = fitted.query("v")["v"].index.tolist()[: max(2, len(labels))]
    assert list(map(repr, found)) == list(map(repr, labels))
    assert len(fitted.predict(rows, "y")) == len(rows)


def test_tables_with_the_same_columns_are_more_cases():
    whole = str(fit(PAIR, ROWS))
    assert str(fit(PAIR, [ROWS[:3], ROWS[3:]])) == whole
    assert str(fit(PAIR, [ROWS[["a"]], ROWS[["b"]]])) == whole
    assert fit(PAIR, [ROWS, ROWS]).fit_summary.rows == 16


def test_a_constant_input_beside_the_cases():
    fitted = fit(
        "input scale\ninput x\ny ~ learn(x / scale)",
        [pd.DataFrame({"x": [1, 2, 3], "y": [2.1, 4.6, 6.1]}), {"scale": 4}],
    )
    assert fitted.query("y", {"x": 2.5, "scale": 4})["y"]["mean"] == pytest.approx(12.8 / 3 + 1)


def test_long_columns_of_words_are_read_like_short_ones(monkeypatch, tmp_path):
    rows = pd.DataFrame({"a": ["x", "NA", " y", "x"] * 30, "b": ["yes", "no", None] * 40})
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    path.write_text(path.read_text() + "\na,b\nx\nx,no\n")
    source = "a ~ learn()\nb ~ learn(a, family=Bernoulli)"
    path.write_text(path.read_text().replace("\nx\n", "\nx,,\n"))
    plain = [str(fit(source, each)) for each in (rows, path)]
    for module in (table, delimited):
        monkeypatch.setattr(module, "WORTH_PACKING", 100)
    assert table.cells_of(rows.a, "").dtype == "category"
    assert [str(fit(source, each)) for each in (rows, path)] == plain


@pytest.mark.parametrize(
    ("source", "data", "words"),
    [
        (PAIR, None, "no data"),
        (PAIR, ROWS[["a"]], "no column `b`"),
        (PAIR, ROWS.assign(b=None), "blank in every row"),
        (PAIR, ROWS.assign(b=[*"1234567", "<5"]), "mixes numbers and text"),
        ("a ~ learn()\nbeta in {u, v} ~ learn(a)", ROWS.rename(columns={"b": "btea"}), "rename it"),
        ("a in {x, y} ~ [0.5, 0.5]", ROWS, "no `learn` line"),
        ("a in {x, y} ~ [1, 0]\nb ~ learn(a)", ROWS, "`a`"),
        ("y ~ learn(family=Poisson)", {"y": [1, 2.5]}, "2.5"),
        ("y ~ learn(family=Gamma)", {"y": [1, 0]}, "entry 2"),
        ("input x\ny ~ learn(log(x))", {"x": [1, 0], "y": [0.5, 1]}, "not a finite number"),
        ("input x\ny ~ learn(x)", {"x": [1, None], "y": [0.5, 1]}, "`x"),
        ("y ~ learn(family=OrderedLogistic)", {"y": ["low", "high"]}, "order"),
    ],
)
def test_mistakes(source, data, words):
    with pytest.raises(hydedsl.HydeError, match=words):
        fit(source, data)


def test_a_model_that_is_yet_to_be_learned_says_so():
    with pytest.raises(hydedsl.InferenceError, match="yet to be learned"):
        hydedsl.parse(PAIR).query("a")


def test_the_command(tmp_path, capsys):
    (model := tmp_path / "pair.hyde").write_text(PAIR)
    ROWS.mask(np.eye(8, 2) > 0).to_csv(rows := tmp_path / "rows.csv", index=False, sep=";")
    call = ["fit", str(model), "--data", str(rows)]
    assert cli.main([*call, "--progress"]) == 0
    printed = capsys.readouterr()
    assert printed.out == str(hydedsl.load(model).fit(rows))
    assert "Fitting" in printed.err
    assert cli.main([*call, "--json", "--out", str(tmp_path / "pair.bif")]) == 0
    assert json.loads(capsys.readouterr().out)["rows"] == 8
    assert hydedsl.load(tmp_path / "pair.bif").query("b")["b"].sum() == pytest.approx(1)


@pytest.mark.parametrize(
    "reader",
    [
        'c = if a == "y" then 1 else 0',
        "c = match a {\n x: 0\n y: 1\n}",
        "dim k = {y, x}\nw[:k] = [1, 0]\nc = w[a]",
    ],
)
def test_the_model_may_name_labels_that_the_data_will_give(reader):
    model = hydedsl.parse(f"a ~ learn()\n{reader}\nb ~ learn(c)")
    assert model.fit(ROWS, pseudocount=0).query("b", {"a": "y"})["b"]["u"] == pytest.approx(1 / 3)
    with pytest.raises(hydedsl.DataError, match="its column holds numbers"):
        model.fit(ROWS.assign(a=np.arange(8) / 2))
    with pytest.raises(hydedsl.ModelError, match="label"):
        model.fit(ROWS.assign(a=ROWS.b))


@pytest.mark.parametrize("groups", ["dim a\ninput a[i]", "dim k\ndim j = k\ninput a[i] in j"])
def test_the_fitted_text_serves_data_that_lacks_some_groups(groups):
    fitted = hydedsl.parse(str(fit(f"dim i\n{groups}\nb[i] ~ learn(a[i])", ROWS)))
    assert fitted.predict(pd.DataFrame({"a": ["y"]}), "b")["b", "u"][0] == pytest.approx(1 / 3)
    with pytest.raises(hydedsl.DataError, match="z"):
        fitted.predict(pd.DataFrame({"a": ["z"]}), "b")
