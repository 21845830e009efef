import base64

import numpy as np
import pandas as pd
import pytest
from display.reading import ODD, Page, quoted, texts_in

import hydedsl
from hydedsl.cli import main
from hydedsl.display.predictive import Replicated, checks

MEAN = "dim i\nmu ~ Normal(0, 10)\ny[i] ~ Normal(mu, 1)"
Y = [1.5, 2.5, np.nan, 2.0]
MU = 6 / 3.01


def pictures_in(page):
    return {each["alt"]: base64.b64decode(each["src"].partition(",")[2]) for each in page.having("img")}


def test_the_command_samples_and_reports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mean.hyde").write_text(MEAN)
    pd.DataFrame({"i": [1, 2, 3, 4], "y": Y}).to_csv("y.csv", index=False)
    assert main(["report", "mean.hyde", "--data", "y.csv", "--method", "nuts", "--seed", "1", "--out", "r.html"]) == 0
    page = Page((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert ("Converged. 4 chains of 1,000 draws" in page.text, "y[i] ~ Normal(mu, 1)" in page.text) == (True, True)
    assert "NUTS over 1 numbers" in page.text  # Left to itself, `sample` would draw directly.
    mean, *_, rhat, _ = [row[1:] for row in page.rows if row[0] == "mu"][-1]
    assert (float(mean), float(rhat)) == (pytest.approx(MU, abs=0.06), pytest.approx(1, abs=0.01))
    assert [row[0] for row in page.rows if row[0].startswith("y[")] == ["y[3]"]
    graph, traces, check = map(texts_in, pictures_in(page).values())
    assert ("y[i]" in graph, {"mu", "chain 3"} < set(traces), "observed" in check) == (True, True, True)
    addresses = [value for _, each in page.tags for name, value in each.items() if name in ("src", "href")]
    assert all(address.startswith(("data:", "#")) for address in addresses)


def test_a_variational_fit_has_its_bound_and_no_rhat(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    hydedsl.parse(MEAN).sample({"y": Y}, method="vb", seed=1).to_netcdf("fit.nc", engine="h5netcdf")
    assert main(["report", "fit.nc", "--out", "r.html"]) == 0
    page = Page((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert page.row("") == ["mean", "sd", "2.5%", "50%", "97.5%"]
    assert all(words in page.text for words in ("to an approximation", "ELBO", "message passing"))
    assert "The bound at each step" in pictures_in(page)
    hydedsl.parse(MEAN.replace("10", "5")).save("other.hyde")
    for call, words in [
        (["other.hyde", "--posterior", "fit.nc", "--out", "s.html"], "from another model"),
        (["fit.nc", "--draws", "5", "--out", "s.html"], "is for sampling"),
        (["other.hyde", "--out", "s.pdf"], "end its name in .html"),
    ]:
        assert (main(["report", *call]), words in capsys.readouterr().err) == (1, True)
    assert not list(tmp_path.glob("s.*"))


def test_a_learned_table_with_odd_labels():
    model = hydedsl.parse(f"# {ODD[-1]}\n`{ODD[0]}` in {{{', '.join(map(quoted, ODD))}}} ~ learn()")
    report = hydedsl.report(model.sample(pd.DataFrame({ODD[0]: ODD * 2}), draws=200, seed=1), title=ODD[-1])
    page = Page(report.html)
    assert not page.having("script")
    assert page.text.count(ODD[-1]) >= 4
    assert sum(row[0].endswith(f"[{label}]") for row in page.rows for label in ODD) == len(ODD)
    assert set(ODD) <= set(texts_in(pictures_in(page)["The data beside draws of it"]))
    assert Page(report._repr_html_()).having("iframe")[0]["srcdoc"] == report.html


def test_a_failed_run_says_so_first_and_missing_draws_are_explained():
    model = hydedsl.parse(MEAN + "\ntwice = 2 * mu")
    with pytest.warns(hydedsl.ConvergenceWarning):
        fit = model.sample({"y": Y}, method="nuts", draws=10, tune=10, seed=1, keep="twice")
    text = Page(hydedsl.report(fit).html).text
    assert text.index("Not converged") < text.index("dim i")
    assert "no draws of `mu`" in text


def test_an_open_decision_a_label_and_censored_data():
    model = hydedsl.parse("""
    dim i
    input cut[i]
    z in {slow, fast} ~ [0.5, 0.5]
    y[i] ~ Censored(Exponential(if z == "fast" then 2 else 1), right=cut[i])
    decision d in {0, 1}
    utility u = d * (z == "fast")
    """)
    page = Page(hydedsl.report(model.sample({"y": [1.5, 2.0], "cut": [0, 1]}, draws=100, seed=1)).html)
    assert "The draws of y are not censored" in page.text
    assert "z = slow" in texts_in(pictures_in(page)["Histograms of the draws"])


def test_checks_count_what_was_drawn():
    rng = np.random.default_rng(1)
    numbers = Replicated("y", np.array([0.1, -0.2, 0.3, 9.5]), rng.normal(size=(400, 4)))
    labels = Replicated("z", np.array([0.0, 1, 1, 1]), np.tile([0.0, 0, 1, 1], (400, 1)), ["no", "yes"])
    _, cells, shares, calibration, one = checks(
        [numbers, labels, Replicated("w", np.array([0.5]), numbers.drawn[:, :1])]
    ).figure.axes
    assert cells.get_title("left").startswith("75% of the cells")
    assert ([bar.get_height() for bar in shares.patches], shares.lines[0].get_ydata().tolist()) == (
        [0.5, 0.5],
        [0.25, 0.75],
    )
    assert calibration.collections[0].get_offsets().tolist() == [[0, 0.5], [1, 1]]
    assert one.lines[0].get_xdata()[0] == 0.5
