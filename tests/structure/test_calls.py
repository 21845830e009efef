"""`learn_structure` and `hyde learn` as a user meets them: awkward tables, mistakes, repeatability and resamples."""

import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from structure import oracles
from support import ROOT

import hydedsl
from hydedsl import HydeError, learn_structure
from hydedsl.cli import main
from hydedsl.learning.structure import scores

ROWS = oracles.clinic(400)
PAIR = pd.DataFrame({"A": list("xy") * 50, "B": list("uv") * 50})


def test_the_source_marks_what_could_point_either_way():
    model = learn_structure(PAIR)
    assert str(model).endswith("\nA ~ learn()\nB ~ learn(A)  # A either way\n")
    assert str(hydedsl.parse(str(model))) == str(model)
    assert pickle.loads(pickle.dumps(model)).structure_summary == model.structure_summary
    assert str(learn_structure(PAIR, forbid=[("A", "B")])).endswith("\nB ~ learn()\nA ~ learn(B)\n")


@pytest.mark.parametrize("share", [1, 0.5])
def test_the_order_of_rows_and_columns_changes_nothing(share):
    rows = oracles.random_rows(1, 5, 60, share)
    if share < 1:
        rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.02)
    one, other = (
        learn_structure(each, seed=3, bootstrap=2, restarts=1).structure_summary
        for each in (rows, rows.sample(frac=1, random_state=1).iloc[:, ::-1])
    )
    assert set(one.arcs) == set(other.arcs) != set()


@pytest.mark.parametrize("score", ["bic", "bdeu"])
def test_a_long_table_is_sampled_evenly_whatever_its_order(score, monkeypatch):
    monkeypatch.setattr(scores, "_ROUGH_ROWS", 100)
    rows = oracles.random_rows(4, 5, 1000, 1)
    one, other = (learn_structure(each, score=score) for each in (rows, rows.sort_values(list(rows))))
    assert str(one) == str(other)
    value = one.structure_summary.value / (-2 if score == "bic" else 1)
    assert value == pytest.approx(oracles.best_score(rows, score))


def test_another_process_learns_the_same(tmp_path, capsys):
    oracles.random_rows(2, 8, 100, 1).to_csv(path := tmp_path / "rows.csv", index=False)
    words = ["learn", str(path), "--seed", "5", "--bootstrap", "2", "--json"]
    environment = {**os.environ, "PYTHONHASHSEED": "77"}
    theirs = subprocess.run([sys.executable, "-m", "hydedsl", *words], capture_output=True, env=environment, cwd=ROOT)
    assert main(words) == 0
    assert json.loads(theirs.stdout) == json.loads(capsys.readouterr().out)


def test_resamples_tell_sure_arcs_from_doubtful_ones():
    rng = np.random.default_rng(4)
    a, b, c, d = rng.normal(size=(4, 300))
    rows = pd.DataFrame({"a": a, "b": b, "sum": a + b + c, "faint": 0.15 * a + d})
    options = {"method": "hill-climbing", "restarts": 1, "bootstrap": 30}
    model = learn_structure(rows, **options)
    summary = model.structure_summary
    found = {frozenset(arc[:2]): arc for arc in (*summary.arcs, *summary.rivals)}
    assert found[frozenset(["b", "sum"])].confidence == 1
    assert found[frozenset(["b", "sum"])].direction > 0.8
    assert 0.2 < found[frozenset(["a", "faint"])].confidence < 0.9
    assert "learn(a, b)  # a 100%, b 100%" in str(model)
    with ThreadPoolExecutor(2) as pool:
        assert learn_structure(rows, executor=pool, **options).structure_summary == summary


def test_columns_that_measure_nothing_are_left_out_or_left_alone():
    count = len(ROWS)
    useless = {
        "patient_id": 1000 + np.arange(count) // 4,
        "counter": np.arange(count),
        "code": [f"P{row}" for row in range(count)],
        "notes": ["12", "OK", "ok", *(f"seen, {row} days\nlater" for row in range(count - 3))],
        "day": pd.date_range("2020-01-01", periods=40).repeat(10),
        "empty": None,
    }
    rows = ROWS.assign(**useless, site="north", dose=2.5)
    model = learn_structure(rows)
    assert list(model.structure_summary.left_out) == list(useless)
    assert "# Left out 'day': it holds dates." in str(model)
    assert model.graph.degree("site") == model.graph.degree("dose") == 0
    assert set(model.graph.edges) == set(learn_structure(ROWS).graph.edges)
    assert hydedsl.parse(str(model)).fit(rows).query("dose")["dose"].to_dict() == {2.5: 1}
    assert "counter" in learn_structure(rows, columns=["counter", "age"]).graph


def test_few_rows_allow_few_parents_and_chance_arcs_are_owned_up_to():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 16)))
    model = learn_structure(rows, method="hill-climbing", restarts=0)
    assert max(count for _, count in model.graph.in_degree) == 3
    assert "chance alone makes about 10 arcs" in str(model)


def test_odd_names_are_written_so_that_they_are_read_back():
    names = ["Catch (kt)", "in", "_", "pi", "learn", "größe", "a.b", "2", "time", "#", "family", "Age", "age", "*"]
    values = np.random.default_rng(0).normal(size=(200, len(names))).cumsum(axis=1)
    model = learn_structure(rows := pd.DataFrame(values, columns=names), method="chow-liu")
    fitted = hydedsl.parse(str(model)).fit(rows)
    assert oracles.links(fitted.graph) == {frozenset(names[at : at + 2]) for at in range(len(names) - 1)}


def test_a_categorical_keeps_its_labels():
    rows = PAIR.assign(A=pd.Categorical([12, 3] * 50, [12, 7, 3]))
    assert "A in {12, 7, 3} ~ learn()" in str(learn_structure(rows))


def test_codes_are_labels_if_the_call_says_so_or_they_are_the_class():
    digits = np.arange(300) % 10
    rows = pd.DataFrame({"digit": digits, "size": np.array(["1", "2", "3+"])[digits % 3]})
    model = learn_structure(rows, method="naive-bayes", target="digit", labels="size")
    assert model.fit(rows, pseudocount=0).query("digit", {"size": "3+"})["digit"][5] == pytest.approx(1 / 3)


def test_all_kinds_of_data_give_the_same_model(tmp_path):
    rows, path = ROWS[["ill", "marker", "flag"]].round(2), tmp_path / "messy.csv"
    path.write_text("Clinic records\n\n" + rows.to_csv(sep=";", decimal=",", index=False), encoding="utf-8-sig")
    parts = [rows[:150], rows[150:]], [rows[["ill"]], rows[["marker", "flag"]]]
    for data in (path, rows.to_dict("list"), xr.Dataset.from_dataframe(rows), *parts):
        assert str(learn_structure(data)) == str(learn_structure(rows))


cells = st.sampled_from([[0, 1], ["a", "b", "c", None], [0.5, 1e9, -2.25, np.nan], [7.5], [True, False, None], [None]])


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.data(), st.integers(1, 7), st.sampled_from(["hill-climbing", "pc", "chow-liu"]))
def test_any_tiny_table_gives_a_model_or_a_clear_error(data, count, method):
    column = cells.flatmap(lambda values: st.lists(st.sampled_from(values), min_size=count, max_size=count))
    rows = pd.DataFrame(dict(zip("abc", data.draw(st.lists(column, min_size=1, max_size=3)), strict=False)))
    if rows.isna().all(axis=None):
        with pytest.raises(HydeError, match="no column can be a node"):
            learn_structure(rows, method=method)
    else:
        model = learn_structure(rows, method=method, restarts=1)
        assert set(model.graph) == set(rows.dropna(axis=1, how="all"))
        json.dumps(model.structure_summary.to_dict(), allow_nan=False)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "chowliu"}, "did you mean `chow-liu`"),
        ({"score": "bdeu"}, "BDeu scores only columns of labels, and `age` holds numbers"),
        ({"score": "bge"}, "BGe scores only columns of numbers, and `flag` holds labels"),
        ({"require": [("age", "il")]}, "did you mean `ill`"),
        ({"require": ("age", "ill")}, "is no pair"),
        ({"require": [("age", "ill"), ("ill", "age")]}, "form a cycle"),
        ({"require": [("age", "age")]}, "form a cycle"),
        ({"require": [("age", "ill")], "forbid": [("age", "*")]}, "both required and forbidden"),
        ({"require": [(["age", "noise"], "ill")], "max_parents": 1}, "must have 2 parents"),
        ({"require": [("age", "ill")], "ignore": "age"}, "`age` is left out"),
        ({"method": "tan"}, "needs one `target`"),
        ({"method": "naive-bayes", "target": "age"}, "holds numbers"),
        ({"target": "ill"}, "takes no `target`"),
        ({"columns": []}, "no column"),
        ({"alpha": 5}, "`alpha` must lie between 0 and 1"),
        ({"bootstrap": True}, "`bootstrap` must be a whole number"),
        ({"executor": 2}, "`executor`"),
        ({"seed": -1}, "`seed`"),
        ({"data": None}, "no data"),
        ({"data": np.zeros((3, 3))}, "give the columns names"),
        ({"data": ROWS[:0]}, "no rows"),
        ({"data": {"a": [1, 2], "b": [1]}}, "of one length"),
        ({"data": ROWS[["age", "age"]]}, "2 columns are named `age`"),
        ({"data": {"a`b": [1, 2]}}, "backtick"),
        ({"data": {"x": [*map(str, range(40)), "?"]}}, "row 40, column x: `x` mixes numbers and text"),
        ({"data": pd.DataFrame(np.zeros((1, 2001)))}, "the limit is 2,000"),
        ({"data": pd.DataFrame(np.eye(18)), "require": [("*", "0")]}, "the limit is 100,000"),
    ],
)
def test_a_mistake_is_named(options, words):
    with pytest.raises(HydeError, match=words):
        learn_structure(**{"data": ROWS, **options})


@pytest.mark.parametrize("footer", ["Total,1", ",210.0"])
def test_a_row_of_totals_is_refused(footer, tmp_path):
    (path := tmp_path / "rows.csv").write_text("kind,x\n" + "".join(f"a,{row}\n" for row in range(21)) + footer)
    with pytest.raises(HydeError, match="totals"):
        learn_structure(path)


def test_the_command_saves_a_model_that_fits(tmp_path, capsys):
    ROWS.to_csv(table := str(tmp_path / "rows.csv"), index=False)
    out, rules = str(tmp_path / "net.hyde"), ["--forbid", "*", "age", "--require", "smokes", "ill", "--ignore", "noise"]
    assert main(["learn", "--data", table, "--out", out, "--progress", *rules]) == 0
    printed = capsys.readouterr()
    assert "smokes -> ill" in printed.out
    assert "Learning" in printed.err
    assert set(hydedsl.load(out).fit(table).graph.edges) == oracles.CLINIC
    assert main(["learn", table, "--out", out.replace(".hyde", ".bif")]) == 1
    assert main(["learn", table, "--out", table]) == 1


@pytest.mark.parametrize("name", ["net.hyde", "net.bif.gz"])
def test_a_model_is_not_taken_for_a_table(name, tmp_path):
    hydedsl.parse("rain in {yes, no} ~ [0.2, 0.8]").save(tmp_path / name)
    with pytest.raises(hydedsl.DataError, match="a model's file"):
        learn_structure(tmp_path / name)
