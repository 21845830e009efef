import pickle
import re

import numpy as np
import pandas as pd
import pytest
from display.reading import ODD, Page, arcs_in, graph_of, quoted, texts_in
from support import EXAMPLES

import hydedsl
from hydedsl.display.timelines import timelines
from hydedsl.results.answer import MOMENTS

BURGLARY, WEATHER, OIL = (hydedsl.load(EXAMPLES / f"{name}.hyde") for name in ("burglary", "weather", "oil"))
CALLS = {"JohnCalls": "yes", "MaryCalls": "yes"}
WALK = hydedsl.parse("time t\nx[first] ~ Normal(0, 1)\nx[t] ~ Normal(x[t - 1], 1)\ny[t] ~ Normal(x[t], 1)")
LABELS = ", ".join(map(quoted, ODD))
EVEN = f"[{', '.join([f'1 / {len(ODD)}'] * len(ODD))}]"


def shaded(picture):
    return {str(node) for node in graph_of(picture) if node.attr["fillcolor"] == "#cbd2d9"}


@pytest.mark.parametrize("evidence", [CALLS, [CALLS], pd.DataFrame([CALLS])], ids=["dict", "list", "table"])
def test_bars_are_as_long_as_the_chances(evidence):
    picture = BURGLARY.query("Burglary", evidence).plot()
    label = graph_of(picture).get_node("Burglary").attr["label"]
    assert re.findall(r'width="(\d+)" height="9" bgcolor="#0072b2"', label) == ["20", "52"]  # 0.284 of 72.
    assert ("28.4%" in label, shaded(picture), picture.dot.count("= yes")) == (True, set(CALLS), 2)


def test_an_answer_remembers_its_own_evidence():
    answer = BURGLARY.query("Burglary", evidence := dict(CALLS))
    evidence.clear()
    assert shaded(pickle.loads(pickle.dumps(answer)).plot()) == set(CALLS)


@pytest.mark.parametrize("method", ["exact", "loopy", "weighting"])
def test_a_forced_node_loses_its_parents(method):
    picture = BURGLARY.query(do={"Alarm": "rings"}, soft={"MaryCalls": {"yes": 1, "no": 2}}, method=method).plot()
    assert {arc[:2] for arc in arcs_in(picture)} == {("Alarm", "JohnCalls"), ("Alarm", "MaryCalls")}
    assert "set to rings" in picture.dot
    assert "soft evidence" in picture.dot


def test_continuous_nodes_show_their_range():
    model = hydedsl.parse("dim k = {a, b}\nx ~ Normal(10, 2)\nz[k] ~ Normal(x, 1.5)\nn ~ DiscreteUniform(1, 40)")
    assert {"10 ± 2", "6.08", "13.9", "10 ± 2.5", "28 others", "70%"} <= set(texts_in(model.query().plot().svg))


def test_odd_labels_stay_text():
    model = hydedsl.parse(f"time `$t$` = 2\n`{ODD[2]}`[`$t$`] in {{{LABELS}}} ~ {EVEN}\n`<a>` in {{{LABELS}}} ~ {EVEN}")
    answer = model.query()
    for kind in ("network", "time"):
        assert set(ODD) <= set(texts_in(answer.plot(kind=kind).svg))
    page = Page(answer._repr_html_())
    assert page.row("$t$") == ODD
    assert [page.row(label)[0] for label in ODD] == ["0.166667"] * len(ODD)
    assert not page.having("script")


def test_a_band_holds_the_quantiles_and_dots_the_data():
    data = {"y": [1, 2, np.nan, 4]}
    past, future = WALK.smooth(data), WALK.forecast(data, 3)
    x, y = future.plot(past=past).figure.axes
    both = pd.concat([past["x"], future["x"]])
    assert x.lines[0].get_xydata() == pytest.approx(np.column_stack([range(1, 8), both["50%"]]))
    outline = x.collections[0].get_paths()[0].vertices[:, 1]
    assert (outline.min(), outline.max()) == pytest.approx((both["2.5%"].min(), both["97.5%"].max()))
    [seen] = (line for line in y.lines if line.get_marker() == "o")
    assert seen.get_xydata().tolist() == [[1, 1], [2, 2], [4, 4]]


def test_states_are_stacked(tmp_path):
    [axes] = WEATHER.smooth().plot(tmp_path / "weather.pdf").figure.axes
    sunny = axes.collections[0].get_paths()[0]
    assert sunny.contains_points([(2, 0.89), (2, 0.91), (14, 0.82), (14, 0.84)]).tolist() == [True, False, True, False]
    assert (tmp_path / "weather.pdf").read_bytes().startswith(b"%PDF")


def test_a_long_series_keeps_its_peaks_in_few_points():
    table = pd.DataFrame(0.0, pd.RangeIndex(50_000, name="t"), MOMENTS)
    table.loc[1234, "97.5%"] = 51.96
    [axes] = timelines({"x": table}, {}, "t", ()).figure.axes
    outline = axes.collections[0].get_paths()[0].vertices
    assert (len(outline) < 2100, outline[:, 1].max()) == (True, pytest.approx(51.96, abs=0.01))


def test_a_panel_shows_some_series_or_those_chosen():
    source = 'dim unit = 20\ntime day = {"2020-01-01", "2020-01-02"}\nn[unit, day] ~ DiscreteUniform(0, 11)'
    answer = hydedsl.parse(source).query()
    chosen = answer.plot(cells={"unit": [3, "7"]})
    assert [axes.get_title("left") for axes in chosen.figure.axes] == ["n (unit 3)", "n (unit 7)"]
    assert "probability" in texts_in(chosen.svg)
    assert "8 more series" in answer.plot().figure.axes[-1].get_xlabel()


def test_the_priors_of_learned_nodes_are_drawn_only_if_asked_for():
    model = hydedsl.parse("a in {no, yes} ~ learn()\nb in {no, yes} ~ learn(a)")
    fit = model.sample(pd.DataFrame({"a": ["no", "yes"], "b": "no"}), draws=20, seed=1)
    for targets, drawn in [("b", {"a", "b"}), (None, {"a", "b"}), (["b", "a.table"], {"a", "b", "a.table"})]:
        assert set(graph_of(model.query(targets, posterior=fit).plot())) == drawn


def test_every_kind_of_answer_draws():
    assert "83.3%" in WEATHER.stationary().plot().dot
    assert shaded(WALK.tracker().update({"y": 1}).plot()) == {"y"}
    assert not shaded(WALK.tracker().update({"y": None}).plot())
    assert len(WALK.filter({"y": [1]}).plot().figure.axes) == 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"kind": "bars"}, "`auto`, `network` or `time`"),
        ({"targets": "weather"}, "did you mean `Weather`"),
        ({"cells": {"day": 99}}, "has no label `99`"),
        ({"cells": {"days": 1}}, "did you mean `day`"),
        ({"cells": [1]}, "maps dimensions"),
        ({"cells": {"day": []}}, "no cells"),
        ({"past": "earlier"}, "is an Answer"),
        ({"kind": "time", "colors": {"random": "red"}}, "are for networks"),
        ({"path": "a.dot"}, "use .svg, .png, .pdf$"),
    ],
)
def test_mistakes(options, words):
    with pytest.raises(hydedsl.HydeError, match=words):
        WEATHER.smooth().plot(**options)


def test_an_answer_as_html():
    page = Page(BURGLARY.query("Burglary", CALLS)._repr_html_())
    assert (page.row("yes")[0], "Exact, by elimination" in page.text) == ("0.284172", True)
    sampled = Page(BURGLARY.query("Alarm", method="weighting", seed=1)._repr_html_())
    assert sampled.row("Alarm")[:2] == ["probability", "± error"]
    long = Page(hydedsl.parse("dim i = 25\nx[i] ~ Normal(i, 1)").query()._repr_html_())
    assert (len(long.rows), long.row("25")[:2]) == (22, ["25", "1"])


def test_a_plan_and_policies_as_html():
    plan = Page(hydedsl.parse("`<m>` ~ Gumbel(0, 1)\ny ~ Normal(`<m>`, 1)").explain({"y": 1})._repr_html_())
    assert plan.row("<m>") == ["1 cell, Gumbel"]
    best = OIL.decide()
    page = Page(best._repr_html_())
    assert ("expected utility: 22.5" in page.text, "Test: yes" in page.text) == (True, True)
    assert page.rows[:2] == [["Test", "Result", "→ Drill"], ["yes", "closed", "yes"]]
    assert ["diffuse", "no"] in Page(best.policy["Drill"]._repr_html_()).rows
