"""HydeNet's formula."""

import pickle

import pytest

import hydedsl


def test_a_node_named_only_as_a_parent_is_a_root():
    model = hydedsl.from_formula("~ wells + pe | wells + d.dimer | pregnant*pe")
    assert str(model) == "wells ~ learn()\npe ~ learn(wells)\npregnant ~ learn()\nd.dimer ~ learn(pregnant, pe)\n"
    assert pickle.loads(pickle.dumps(model)) == model == hydedsl.parse(str(model))


@pytest.mark.parametrize(
    "formula",
    ["~a+b+c|a*b", "c | a:b", "~ (c | a * b)", "~ c | (a*b)", "~ a +  # roots\r\n  b\n  + `c` | a *\n b\n"],
)
def test_ways_to_write_one_network(formula):
    assert str(hydedsl.from_formula(formula)) == "a ~ learn()\nb ~ learn()\nc ~ learn(a, b)\n"


@pytest.mark.parametrize("name", ["`Catch (kt)`", "`a|b + c`", "größe", ".x", "x.", "first", "time", "learn", "`1`"])
def test_any_name_survives_printing(name):
    model = hydedsl.from_formula(f"~ {name} | a + b | {name}")
    assert set(hydedsl.parse(str(model)).graph.edges) == {("a", name.strip("`")), (name.strip("`"), "b")}


@pytest.mark.parametrize(
    ("formula", "place", "words"),
    [
        ("~ b | a | c", "1:9", "second `|`.*with `\\+`"),
        ("~ a | c +\n b | a + c | b", "1:7", "cycle: `a` needs `c` needs `b` needs `a`"),
        ("~ a | a", "1:7", "cycle"),
        ("~ c | a + c | b", "1:11", "two terms.*`c \\| a\\*b`"),
        ("~ c | a*a", "1:9", "twice"),
        ("y ~ a + b", "1:3", "nothing goes before"),
        ("~ a\n b | a", "2:2", "expected `\\+`, found `b`"),
        ("~ c | a, b", "1:8", "with `\\*`"),
        ("~ c | (a + b)", "1:10", "with `\\*`"),
        ("~ a*b", "1:4", "before any"),
        ("~ a +", "1:6", "end of the formula"),
        ("", "1:1", "looks like"),
        ("~ x-ray | a", "1:4", "backticks"),
        ("~ x–ray | a", "1:3", "backticks"),
        ("~ `a | b", "1:3", "ends on its line"),
        ("~ 1 + a", "1:3", "a node's name"),
    ],
)
def test_mistakes_have_their_place(formula, place, words):
    with pytest.raises(hydedsl.ModelError, match=f"(?s)^<formula>:{place}: .*{words}"):
        hydedsl.from_formula(formula)


def test_a_formula_is_text():
    with pytest.raises(hydedsl.ModelError, match="not list"):
        hydedsl.from_formula(["a"])
