import contextlib
import csv
import gzip
import json
import os
import subprocess
import sys

import pytest
import xarray as xr
from support import EXAMPLES

import hydedsl
from hydedsl.cli import main

ALBACORE = [str(EXAMPLES / "albacore.hyde"), "--data", str(EXAMPLES / "albacore.csv")]


@pytest.fixture
def hyde(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*words):
        return main(words), *capsys.readouterr()

    return run


def test_sample_then_simulate_from_the_file(hyde):
    status, out, err = hyde("sample", *ALBACORE, "--seed", "1", "--out", "fit.nc", "--json")
    assert (status, err.startswith("The chains agree")) == (0, True)
    assert json.loads(out)["posterior"]["MSP"]["mean"] == pytest.approx(19.4, abs=0.3)
    assert xr.load_datatree("fit.nc").posterior["P"].shape == (4, 1000, 23)
    status, out, _ = hyde("simulate", ALBACORE[0], "--posterior", "fit.nc", "--seed", "1")
    assert (status, "cpue[1989]" in out) == (0, True)


def test_a_table_gives_the_chance_of_each_label(hyde, tmp_path):
    (tmp_path / "m.hyde").write_text(
        'a in {on, off} ~ [0.5, 0.5]\nb in {yes, no} ~ if a == "on" then [1, 0] else [0, 1]'
    )
    _, out, _ = hyde("simulate", "m.hyde", "--do", "a=off", "--json")
    assert json.loads(out)["prior"]["P(b = no)"]["mean"] == 1


def test_check_and_explain(hyde):
    assert hyde("check", *ALBACORE)[0] == 0
    assert "Observed\n  cpue" in hyde("explain", *ALBACORE)[1]
    assert "catch" in json.loads(hyde("explain", ALBACORE[0], "--json")[1])["Inputs, which the data must give"]


def test_fmt(hyde, tmp_path):
    (path := tmp_path / "m.hyde").write_text("x~Normal( 0,1 )  # kept\n")
    tidy = hyde("fmt", "m.hyde")[1]
    assert (tidy.startswith("x ~ Normal(0, 1)"), "# kept" in tidy) == (True, True)
    assert [hyde("fmt", flag, "m.hyde")[0] for flag in ("--check", "--write", "--check")] == [1, 0, 0]
    assert (path.read_text(), list(tmp_path.iterdir())) == (tidy, [path])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["check", "absent.hyde"], "absent.hyde"),
        (["check", "bad.hyde"], "bad.hyde:1:"),
        (["check", ALBACORE[0], "--data", "bad.csv"], "bad.csv, row 2, column cpue"),
        (["sample", *ALBACORE, "--out", "nowhere/fit.nc"], "no folder"),
        (["sample", ALBACORE[0], "--data", "bad.csv", "--out", "bad.csv"], "overwrite"),
        (["simulate", *ALBACORE, "--posterior", "bad.csv"], "netCDF"),
        (["check", ALBACORE[0], "--data", "bad.hyde"], "bad.hyde: this is a model's file"),
        (["query", ALBACORE[0], "--data", "net.BIF.gz"], "this is a model's file"),
        (["sample", ALBACORE[0], "--data", "fit.nc"], "passed as the posterior"),
        (["sample", "bad.csv", "--data", "bad.hyde"], "bad.csv: this is a file of data"),
        (["fmt", "net.bif"], "hyde convert"),
    ],
)
def test_a_mistake_gives_status_1(words, message, hyde, tmp_path):
    (tmp_path / "bad.hyde").write_text("x ~ Normal(0, 1")
    (tmp_path / "bad.csv").write_text("year,catch,cpue\n1990,1,-1\n")
    status, out, err = hyde(*words)
    assert (status, out, message in err) == (1, "", True)


@pytest.mark.parametrize(
    "words", [[], ["sample"], ["sample", "m.hyde", "--draws", "0"], ["simulate", "m", "--do", "x"]]
)
def test_a_wrong_call_gives_status_2(words, hyde):
    with pytest.raises(SystemExit, match="2"):
        hyde(*words)


def test_the_version(hyde, capsys):
    with pytest.raises(SystemExit, match="0"):
        hyde("--version")
    assert capsys.readouterr().out == f"hyde {hydedsl.__version__}\n"


def test_targets_may_follow_the_options(hyde):
    model, finding = str(EXAMPLES / "burglary.hyde"), ("--given", "JohnCalls=yes")
    assert hyde("query", model, *finding, "Burglary") == hyde("query", model, "Burglary", *finding)
    with pytest.raises(SystemExit, match="2"):
        hyde("query", model, "--gvien", "Burglary")


def test_a_gzipped_model_stays_so(hyde, tmp_path):
    (path := tmp_path / "m.hyde.gz").write_bytes(gzip.compress(b"x~Flat( )"))
    assert [hyde("fmt", flag, path.name)[0] for flag in ("--check", "--write", "--check")] == [1, 0, 0]
    assert gzip.decompress(path.read_bytes()) == b"x ~ Flat()\n"


def test_any_name_can_be_printed_under_a_code_page(tmp_path):
    (path := tmp_path / "μ.hyde").write_text("μ ~ Flat()", encoding="utf-8")
    command = [sys.executable, "-m", "hydedsl", "check", path]
    assert "μ".encode() in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="the device is Linux's")
def test_a_full_disk_is_no_traceback(capsys):
    with open("/dev/full", "w") as full, contextlib.redirect_stdout(full):
        status = main(["check", ALBACORE[0]])
    assert (status, "the disk is full" in capsys.readouterr().err) == (1, True)


def test_what_each_command_imports():
    script = f"""
import sys
import hydedsl
from hydedsl.cli import main
main(["check", {ALBACORE[0]!r}])
assert not {{"pandas", "scipy", "pytensor"}} & set(sys.modules)
main(["sample", *{ALBACORE!r}])
assert not {{"arviz", "matplotlib", "numba"}} & set(sys.modules)
import nutpie
assert nutpie._lib is sys.modules["nutpie._lib"]
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_query_gives_the_textbook_answer(hyde):
    calls = ["--given", "JohnCalls=yes", "--given", "MaryCalls=YES"]
    status, out, _ = hyde("query", str(EXAMPLES / "burglary.hyde"), "Burglary", *calls)
    assert (status, "yes  0.284172" in out, "Exact" in out) == (0, True, True)


def test_the_most_probable_labels_and_path(hyde):
    status, out, _ = hyde("most-probable", str(EXAMPLES / "burglary.hyde"), "Burglary", "--given", "JohnCalls=yes")
    assert (status, out) == (0, "Burglary = no\n")
    with open("days.csv", "w") as file:
        file.write("Weather\nsunny\nNA\nsunny\n")
    status, out, _ = hyde("most-probable", str(EXAMPLES / "weather.hyde"), "--data", "days.csv", "--json")
    assert (status, json.loads(out)["Weather"]["2"]) == (0, "sunny")


def test_a_finding_that_is_given_twice_must_agree(hyde):
    status, _, err = hyde("query", str(EXAMPLES / "burglary.hyde"), "--given", "Alarm=rings", "--given", "Alarm=silent")
    assert (status, "`Alarm` is given as both" in err) == (1, True)


def test_query_and_predict_with_a_saved_posterior(hyde):
    model, rows = str(EXAMPLES / "regression.hyde"), {"rain": [500, 700], "fertilised": [0, 1]}
    assert hyde("sample", model, "--data", str(EXAMPLES / "regression.csv"), "--seed", "1", "--out", "fit.nc")[0] == 0
    fit = xr.load_datatree("fit.nc")
    draws, centre = fit.posterior.to_dataset().mean(("chain", "draw")), float(fit.constant_data["rain"].mean())
    means = [
        float(draws.base + draws.per_mm * (r - centre) + draws.boost * f) for r, f in zip(*rows.values(), strict=True)
    ]
    status, out, _ = hyde("query", model, "boost", "--posterior", "fit.nc", "--json")
    assert (status, json.loads(out)["marginals"]["boost"]["mean"]) == (0, pytest.approx(float(draws.boost)))
    with open("new.csv", "w") as file:
        file.write("rain,fertilised\n500,no\n700,yes\n")
    status, out, err = hyde("predict", model, "harvest", "--data", "new.csv", "--posterior", "fit.nc", "--json")
    assert (status, "posterior's 4,000 draws" in err) == (0, True)
    assert [row["harvest=mean"] for row in json.loads(out)] == pytest.approx(means)
    with open("new.json", "w") as file:
        json.dump({name: dict(zip((101, 102), values, strict=True)) for name, values in rows.items()}, file)
    out = hyde("predict", model, "harvest", "--data", "new.json", "--posterior", "fit.nc", "--json")[1]
    assert {row["plot"]: row["harvest=mean"] for row in json.loads(out)} == pytest.approx(
        {101: means[0], 102: means[1]}
    )


def test_predict_from_a_converted_network(hyde):
    assert hyde("convert", str(EXAMPLES / "burglary.hyde"), "alarm.xdsl")[0] == 0
    with open("calls.csv", "w") as file:
        file.write("JohnCalls;MaryCalls\nyes;yes\nno;\n")
    assert hyde("predict", "alarm.xdsl", "Burglary", "--data", "calls.csv", "--out", "scored.csv")[0] == 0
    with open("scored.csv", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [float(row["Burglary=yes"]) for row in rows] == pytest.approx([0.284172, 0.000159], abs=1e-6)


@pytest.mark.parametrize("share", ["2", "high"])
def test_a_share_out_of_range_is_a_wrong_call(hyde, share):
    with pytest.raises(SystemExit) as stop:
        hyde("sample", *ALBACORE, "--target-accept", share)
    assert stop.value.code == 2


def test_questions_about_time(hyde, tmp_path):
    (tmp_path / "m.hyde").write_text(
        "time t\ninput u[t]\nx[first] ~ Normal(0, 1)\nx[t] ~ Normal(0.5 * x[t - 1] + u[t], 1)\ny[t] ~ Normal(x[t], 1)"
    )
    (tmp_path / "past.csv").write_text("t,u,y\n1,0,2\n2,0,\n")
    (tmp_path / "future.csv").write_text("t,u\n3,1\n4,2\n")

    def means(command, *words):
        table = json.loads(hyde(command, "m.hyde", "x", "--data", "past.csv", "--json", *words)[1])["marginals"]["x"]
        return {step: round(row["mean"], 9) for step, row in table.items()}

    assert means("filter") == means("smooth") == {"1": 1, "2": 0.5}
    assert means("forecast", "--steps", "2", "--inputs", "future.csv") == {"3": 1.25, "4": 2.625}
    assert means("forecast", "--input", "u=1") == {"3": 1.25}
    assert "mean   2\n" in hyde("stationary", "m.hyde", "x", "--input", "u=1")[1]
    status, _, err = hyde("forecast", "m.hyde", "--data", "past.csv")
    assert (status, "u[3] is missing" in err) == (1, True)
