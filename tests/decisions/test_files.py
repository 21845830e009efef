"""Diagrams in other tools' files, and on the command line."""

import json

import pytest
from support import EXAMPLES

from hydedsl import ModelError, load, parse
from hydedsl.cli import main

OIL = str(EXAMPLES / "oil.hyde")
NET = """net { }
node Rain { states = ("no" "yes"); }
decision Coat { states = ("leave" "take"); }
utility Comfort { }
utility Unset { }
potential (Rain) { data = (3 1); }
potential (Coat | Rain) { data = ((1 0) (1 0)); }
potential (Comfort | Rain Coat) { data = ((100 -20) (0 70)); }
potential (Unset | Coat) { }
"""
XDSL = """<smile><nodes>
<decision id="Go"><state id="no" /><state id="yes" /></decision>
<decision id="Stay"><state id="no" /><state id="yes" /><parents>Go</parents></decision>
<utility id="Fun"><parents>Go</parents><utilities>0 10</utilities></utility>
<utility id="Cost"><parents>Go Stay</parents><utilities>1 1 2 3</utilities></utility>
<mau id="Net"><parents>Fun Cost</parents><weights>1 -2</weights></mau>
<mau id="All"><parents>Net Fun</parents><weights>0.5 1</weights></mau>
</nodes></smile>"""


def loaded(folder, suffix, text):
    (path := folder / f"diagram.{suffix}").write_text(text)
    return load(path)


def test_hugin_s_stored_policy_is_ignored_and_a_utility_without_data_is_0(tmp_path):
    assert loaded(tmp_path, "net", NET).decide().expected_utility == pytest.approx(0.75 * 100 + 0.25 * 70)


def test_genie_s_weights_scale_its_utilities(tmp_path):
    assert loaded(tmp_path, "xdsl", XDSL).decide().expected_utility == pytest.approx(0.5 * (10 - 2 * 2) + 10)


@pytest.mark.parametrize(
    ("suffix", "old", "new", "words"),
    [
        ("net", "(0 70)", "(0 nan)", r"net:8:\d+: the utility of `Comfort` given `Rain` = `yes`, `Coat` = `take`"),
        ("net", "(Unset | Coat)", "(Unset | Comfort)", "the utility `Comfort` cannot be a parent"),
        ("net", "potential (Unset | Coat) { }", "", "`Unset` has no table of utilities"),
        ("xdsl", "<parents>Go</parents></decision>", "</decision>", "xdsl:3: nothing says which of `Go` and `Stay`"),
        ("xdsl", "<weights>1 -2</weights>", "<expressions>Fun*Cost</expressions>", "no weighted sum"),
        ("xdsl", "Fun Cost", "Fun All", "a part of itself"),
        ("xdsl", "1 -2", "1", "needs 2 numbers"),
    ],
)
def test_a_mistake_in_a_file(tmp_path, suffix, old, new, words):
    with pytest.raises(ModelError, match=words):
        loaded(tmp_path, suffix, {"net": NET, "xdsl": XDSL}[suffix].replace(old, new))


@pytest.mark.parametrize("suffix", ["bifxml", "xdsl", "net"])
def test_expressions_and_awkward_names_are_written_as_tables(tmp_path, suffix):
    model = parse("""price = 3
        n ~ Binomial(2, 0.5)
        many = n > 0
        decision `Buy <it>` in {0, 2} | many, price
        utility `Gain & loss` = `Buy <it>` * (3 * n - price)
        utility fee = -1""")
    model.save(path := tmp_path / f"diagram.{suffix}")
    best = load(path).decide()
    assert (best.expected_utility, best.policy["Buy <it>"].to_dict()) == (pytest.approx(0.5), {0: 0, 1: 2})


def test_agrum_solves_the_wildcatter_as_it_is_written(tmp_path):
    import pyagrum

    load(OIL).save(path := tmp_path / "oil.bifxml")
    engine = pyagrum.ShaferShenoyLIMIDInference(pyagrum.loadID(str(path)))
    engine.makeInference()
    assert engine.MEU()["mean"] == pytest.approx(22.5)


@pytest.mark.parametrize(
    ("lines", "suffix", "words"),
    [
        ("utility u = d", "bif", "BIF cannot hold the decision `d`"),
        ("utility u = log(d)", "net", "not always a finite number"),
        ("x ~ Normal(0, 1)\nutility u = d * x", "xdsl", "`x` is not finite"),
        ("utility u = d\nutility v = 2 * u", "xdsl", "`u` is a utility that another node reads"),
    ],
)
def test_what_a_format_cannot_hold(tmp_path, lines, suffix, words):
    with pytest.raises(ModelError, match=words):
        parse(f"decision d in {{0, 1}}\n{lines}").save(tmp_path / f"diagram.{suffix}")
    assert not list(tmp_path.iterdir())


def printed(capsys, *words):
    assert main(["decide", *words, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_command_prints_json(capsys):
    best = printed(capsys, OIL)
    assert (best["expected_utility"], best["policy"]["Test"]) == (pytest.approx(22.5), "yes")
    assert [row["choice"] for row in best["policy"]["Drill"]][:4] == ["yes", "yes", "no", None]
    assert [row["expected_utility"] for row in printed(capsys, OIL, "--compare")] == pytest.approx([10, -10, 20, 0])
    assert printed(capsys, OIL, "--information", "Oil", "Drill")["value_of_information"] == pytest.approx(32.5)
    hybrid = printed(capsys, str(EXAMPLES / "treatment.hyde"), "--given", "Test=yes", "--draws", "5000")
    assert hybrid["policy"]["Treat"][0]["known"]["Marker"] == {"above": None, "up_to": pytest.approx(286, rel=0.1)}


def test_the_command_reports_a_mistake(capsys):
    assert main(["decide", OIL, "--information", "Result", "Test"]) == 1
    assert "cannot know" in capsys.readouterr().err
