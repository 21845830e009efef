"""Input that is too large is refused before its memory is taken."""

import gzip
import json
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

import hydedsl
from hydedsl import DataError, InferenceError, ModelError, limits, memory
from hydedsl.data import bind

MEAN = "dim i\nmu ~ Normal(0, 1)\ny[i] ~ Normal(mu, 1)"
NETWORK = hydedsl.parse(MEAN).network
WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "csv.gz": lambda table, path: table.to_csv(path, index=False),
    "parquet": pd.DataFrame.to_parquet,
    "json": lambda table, path: table.to_json(path, orient="records"),
    "xlsx": lambda table, path: table.to_excel(path, index=False),
}


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda: 10**8)


@pytest.mark.parametrize("suffix", WRITERS)
def test_the_limits_on_a_table_hold_in_every_format(suffix, tmp_path, monkeypatch):
    WRITERS[suffix](pd.DataFrame(np.ones((10, 3)), columns=["y", "a", "b"]), path := tmp_path / f"rows.{suffix}")
    assert bind(NETWORK, path).values["y"].tolist() == [1] * 10
    for name, limit, words in (("TABLE_CELLS", 29, "29 cells"), ("COLUMNS", 2, "3 columns")):
        monkeypatch.setattr(limits, name, limit)
        with pytest.raises(DataError, match=f"rows.{suffix}: .*{words}"):
            bind(NETWORK, path)


@pytest.mark.parametrize("suffix", ["csv.gz", "xlsx"])
def test_the_limit_on_a_data_file_is_on_its_unzipped_size(suffix, tmp_path, monkeypatch):
    table = pd.DataFrame({"y": 1, "note": [f"{row}" + "a" * 30_000 for row in range(40)]})
    WRITERS[suffix](table, path := tmp_path / f"rows.{suffix}")
    monkeypatch.setattr(limits, "DATA_BYTES", 2**20)
    assert path.stat().st_size < 2**16
    with pytest.raises(DataError, match="limit of 1 MB"):
        bind(NETWORK, path)


def test_a_stray_cell_far_below_keeps_the_numbers_of_the_rows(tmp_path):
    book = openpyxl.Workbook()
    book.active["B2"], book.active["B3"], book.active["B5000"] = "y", 1, "oops"
    book.save(path := tmp_path / "rows.xlsx")
    with pytest.raises(DataError, match="row 5000, column y"):
        bind(NETWORK, path)


def test_what_is_within_the_limits_must_also_fit_in_memory(tmp_path, little_memory):
    (records := tmp_path / "rows.json").write_text(json.dumps([{f"k{row}": 1} for row in range(5000)]))
    (packed := tmp_path / "rows.csv.gz").write_bytes(gzip.compress(b"1\n" * 2**20, 1) * 100)
    for path in (records, packed):
        with pytest.raises(DataError, match=f"{path.name}: .* 0.1 GB is free"):
            bind(NETWORK, path)
    with pytest.raises(DataError, match="the 100,000,000 cells of `x` would take"):
        hydedsl.parse("dim i = 10000\ndim j = 10000\nx[i, j] ~ Normal(0, 1)").query("x")
    with pytest.raises(ModelError, match="reading this model would take"):
        hydedsl.parse("x = " + "1 + " * 10**6 + "1")
    tables = "h in {1..20000} ~ learn()\n" + "".join(f"c{at} ~ learn(h)\n" for at in range(80))
    with pytest.raises(ModelError, match="learning these tables would take"):
        hydedsl.parse(tables).fit(pd.DataFrame(np.eye(80, dtype=int)).add_prefix("c"))


def test_too_many_signs_or_states_are_refused_unread(tmp_path):
    with pytest.raises(ModelError, match="the limit is 20,000,000"):
        hydedsl.parse("\n" * (limits.MODEL_SIGNS + 1))
    (path := tmp_path / "net.bif").write_text("variable a { type discrete [2] {" + "a," * 2_000_000 + "b}; }")
    with pytest.raises(ModelError, match="limit of 1,000,000 states"):
        hydedsl.load(path)


def test_a_failed_allocation_is_a_hyde_error():
    class Huge(dict):
        def __iter__(self):
            return iter(np.empty(2**58))

    with pytest.raises(InferenceError, match="not enough memory"):
        hydedsl.parse(MEAN).query("mu", Huge(y=1))


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_reading_and_threads_leave_most_of_a_2_gb_cap_free(tmp_path):
    (path := tmp_path / "rows.csv").write_text("y\n1\n")
    script = f"""
import os, resource, threading
os.environ["OPENBLAS_NUM_THREADS"] = "1"
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
import hydedsl.data, hydedsl.memory
hydedsl.data.bind(hydedsl.parse({MEAN!r}).network, {str(path)!r})
together = threading.Barrier(12)
threads = [threading.Thread(target=lambda: (bytearray(10_000), together.wait())) for _ in range(12)]
[each.start() for each in threads], [each.join() for each in threads]
print(hydedsl.memory.free_bytes())
"""
    assert int(subprocess.check_output([sys.executable, "-c", script], timeout=100)) > 1.3e9
