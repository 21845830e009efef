import io
import subprocess
import sys
from itertools import pairwise

import pytest
from display.reading import ODD, arcs_in, graph_of, texts_in
from hypothesis import given, settings
from hypothesis import strategies as st
from IPython.lib.pretty import pretty
from PIL import Image
from support import EXAMPLES

import hydedsl
from hydedsl.cli import main
from hydedsl.display import effort, networks

ALBACORE, CATCHES = hydedsl.load(EXAMPLES / "albacore.hyde"), EXAMPLES / "albacore.csv"
ROLES = hydedsl.parse("""
input x
c = 2
a ~ Normal(x, c)
y ~ Normal(a, 1)
d = 2 * a
decision go in {0, 1} | y
utility u = go * d
""")


def test_each_kind_of_node_has_its_own_shape():
    graph = graph_of(ROLES.plot(data={"x": 1, "y": 2}))
    assert (
        len({tuple(node.attr[key] for key in ("shape", "style", "peripheries")) for node in graph}) == len(graph) == 7
    )
    assert ("y", "go", "dotted") in arcs_in(ROLES.plot())


def test_a_node_wins_over_its_kind():
    graph = graph_of(ROLES.plot(colors={"random": "gold", "a": (0, 0, 0.5)}, shapes={"utility": "hexagon"}))
    y, a, u = (graph.get_node(name).attr for name in "yau")
    assert (y["fillcolor"], a["fillcolor"], a["fontcolor"], u["shape"]) == ("#ffd700", "#000080", "#ffffff", "hexagon")


def test_plates_nest_and_a_vector_has_none():
    def plates(graph):
        return {each.graph_attr["label"].strip("<>"): (set(each), plates(each)) for each in graph.subgraphs()}

    assert plates(graph_of(hydedsl.load(EXAMPLES / "slopes.hyde").plot())) == {
        "term (2)": ({"average", "spread"}, {}),
        "pupil": ({"line", "score"}, {"week": ({"score"}, {})}),
    }


def test_lags_are_dashed_and_say_how_far():
    model = hydedsl.parse("""
    time t
    dim k = 3
    input x[t]
    y[first .. first + 3] ~ Normal(0, 1)
    y[t] ~ Normal(x[t] + x[t - 2] + sum(y[t - (k + 1)] for k), 1)
    """)
    assert arcs_in(model.plot()) == {("x", "y", ""), ("x", "y", "dashed"), ("y", "y", "dashed")}
    assert {"t − 2", "t − 2..4"} <= {text.strip() for text in texts_in(model.plot().svg)}
    into = {tail for tail, head, _ in arcs_in(model.plot(steps=5)) if head == "y at 4"}
    assert into == {"x at 4", "x at 2", "y at 2", "y at 1", "y at 0"}
    assert {head for _, head, _ in arcs_in(model.plot(steps=5))} == {"y at 4"}


def test_steps_take_their_names_from_the_data():
    texts = texts_in(ALBACORE.plot(data=CATCHES, steps=2).svg)
    assert {"P[1967]", "P[1968]", "K"} <= set(texts)
    assert "P[1969]" not in texts


def test_a_sum_over_time_reads_every_step_and_an_index_one():
    model = hydedsl.parse("time t = 9\nx[t] ~ Normal(0, 1)\ny[t] = sum(x[t] for t)\nz = x[2]\nw = x[last]")
    arcs = {arc[:2] for arc in arcs_in(model.plot(steps=3))}
    everything = {(f"x at {a}", f"y at {b}") for a in range(3) for b in range(3)}
    assert arcs == {*everything, ("x at 1", "z"), ("x at 2", "w")}
    assert "a later step" in model.plot(steps=3).dot


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.sets(st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(0, 2))), st.integers(1, 5))
def test_unrolling_gives_the_arcs_that_were_written(triples, steps):
    reads = [(parent, child, lag) for parent, child, lag in triples if lag or parent < child]
    lines = ["time t"]
    for node in range(4):
        terms = [f"x{parent}[t - {lag}]" for parent, child, lag in reads if child == node]
        lines += [f"x{node}[first .. first + 1] ~ Normal(0, 1)", f"x{node}[t] ~ Normal({' + '.join(['0', *terms])}, 1)"]
    expected = {(f"x{a} at {now - lag}", f"x{b} at {now}") for a, b, lag in reads for now in range(2, steps)}
    assert {arc[:2] for arc in arcs_in(hydedsl.parse("\n".join(lines)).plot(steps=steps))} == expected


def test_around_keeps_the_neighbours():
    assert set(graph_of(ALBACORE.plot(around="q"))) == {"q", "log_q", "cpue", "E_MSP"}
    assert "r" in graph_of(ALBACORE.plot(around="q", reach=2))


def test_odd_names_stay_text():
    names = [*ODD, "node", "node 0", "a\x07b"]
    lines = [f"`{b}`[`<i>`] ~ Normal(`{a}`[`<i>`], 1)" for a, b in pairwise(names)]
    picture = hydedsl.parse("\n".join(["dim `<i>`", f"input `{names[0]}`[`<i>`]", *lines])).plot()
    assert {"<i>", *(f"{name}[<i>]".replace("\x07", "\ufffd") for name in names)} <= set(texts_in(picture.svg))
    assert len(arcs_in(picture)) == len(names) - 1


def test_the_command_writes_each_format_with_no_graphviz_on_the_path(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("PATH", "")
    call = ["plot", str(EXAMPLES / "oil.hyde"), "--color", "decision=red", "--legend"]
    for suffix, start in {"svg": b"<?xml", "PNG": b"\x89PNG", "pdf": b"%PDF", "dot": b"digraph"}.items():
        assert main([*call, "--out", str(path := tmp_path / f"oil.{suffix}")]) == 0
        assert path.read_bytes().startswith(start)
    assert (255, 0, 0) in {color for _, color in Image.open(tmp_path / "oil.PNG").convert("RGB").getcolors(2**24)}
    assert main(call) == 0
    assert tuple(capfd.readouterr()) == (path.read_text(), "")


def test_a_tangled_network_keeps_all_its_arcs(monkeypatch):
    monkeypatch.setattr(effort, "_HASTY", 0)
    assert 'key="late' in (picture := ALBACORE.plot()).dot
    assert picture.svg.count('class="edge') == len(arcs_in(picture)) == ALBACORE.graph.number_of_edges()
    assert picture.svg.count("stroke-dasharray") == 3


def test_a_large_picture_has_fewer_pixels_an_inch(monkeypatch):
    monkeypatch.setattr(networks, "MOST_PIXELS", 10_000)
    width, height = Image.open(io.BytesIO(ALBACORE.plot().render("png"))).size
    assert 5000 < width * height <= 10_000


def test_a_notebook_does_not_lay_out_a_huge_network(monkeypatch):
    assert "cpue[year]" in texts_in(ALBACORE._repr_svg_())
    huge = hydedsl.parse("\n".join(f"x{i} ~ Normal(0, 1)" for i in range(300)))
    monkeypatch.setattr(networks, "MOST_NODES", 299)
    assert huge._repr_svg_() is huge.plot()._repr_svg_() is None
    assert "around" in repr(huge.plot())
    assert ("around" in pretty(huge), pretty(ALBACORE)) == (True, repr(ALBACORE))
    assert len(graph_of(huge.plot())) == 300
    with pytest.raises(hydedsl.HydeError, match="too large to draw"):
        huge.plot().render("svg")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"path": "a.jpg"}, "use .svg, .png, .pdf, .dot"),
        ({"path": "no/such/a.svg"}, "no folder"),
        ({"path": 3}, "by its path"),
        ({"steps": 2}, "has none"),
        ({"around": "aa"}, "did you mean `a`"),
        ({"reach": 1.5}, "whole number"),
        ({"observed": "yy"}, "did you mean `y`"),
        ({"direction": "up"}, "`down` or `right`"),
        ({"colors": "red"}, "is a dict"),
        ({"colors": {"observd": "red"}}, "did you mean `observed`"),
        ({"colors": {"a": 'red", image="x'}}, "is not a colour"),
        ({"shapes": {"a": "hexagn"}}, "did you mean `hexagon`"),
    ],
)
def test_mistakes(options, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(hydedsl.HydeError, match=words):
        ROLES.plot(**options)
    assert not list(tmp_path.iterdir())


def test_checking_a_model_loads_nothing_that_draws():
    code = "import sys; from hydedsl.cli import main; main(); print(*sys.modules)"
    command = [sys.executable, "-c", code, "check", EXAMPLES / "oil.hyde"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert {"pandas", "matplotlib", "pygraphviz", "pygments", "IPython", "hydedsl.display"}.isdisjoint(loaded)


def test_a_time_that_no_node_uses_needs_no_steps_from_the_data():
    model = hydedsl.parse("time t\nx ~ Normal(0, 1)")
    assert model.plot(data={"x": 1}).dot == model.plot(observed="x").dot
