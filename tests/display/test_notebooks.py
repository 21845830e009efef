"""The example notebooks run, in one kernel; and the cell magic."""

from types import SimpleNamespace

import nbclient
import nbformat
import pytest
from display.reading import Page, texts_in
from IPython.core.error import UsageError
from support import EXAMPLES

import hydedsl
from hydedsl.notebook.magic import HydeMagics

NOTEBOOKS = sorted(EXAMPLES.glob("*.ipynb"))


def outputs_of(cells):
    return [output for cell in cells for output in cell.get("outputs", [])]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_stored_without_outputs(path):
    assert not outputs_of(nbformat.read(path, as_version=4).cells)


def test_the_notebooks_run():
    books = {path.stem: nbformat.read(path, as_version=4).cells for path in NOTEBOOKS}
    whole = nbformat.v4.new_notebook()
    for cells in books.values():
        whole.cells += [nbformat.v4.new_code_cell("%reset -f"), *cells]
    nbclient.execute(whole, cwd=str(EXAMPLES), timeout=240)

    def shown(name, kind):
        return [output["data"][kind] for output in outputs_of(books[name]) if kind in output.get("data", {})]

    def printed(name):
        return "".join(output.get("text", "") for output in outputs_of(books[name]))

    assert {name: len(shown(name, "image/svg+xml")) for name in books} == {"albacore": 3, "diagnosis": 3, "learning": 2}
    assert len(shown("albacore", "image/png")) == 7
    assert "ConvergenceWarning" not in printed("albacore")
    # By Bayes' rule: 0.12 * 0.8 / (0.55 * 0.15 + 0.33 * 0.3 + 0.12 * 0.8).
    assert "34.6%" in texts_in(shown("diagnosis", "image/svg+xml")[1])
    tables = [each for each in shown("diagnosis", "text/html") if "<table" in each]
    assert sum("max-width:100%" in each and "<img" in each for each in shown("albacore", "text/html")) == 2
    assert Page(tables[1]).rows[:3] == [["Fever", "→ Xray"], ["no", "no"], ["yes", "yes"]]
    assert "Fitted to 400 rows" in printed("learning")
    assert "did you mean `sand`?" in printed("learning")


@pytest.fixture
def magics():
    """A real shell would take over this process's `__main__`. The notebooks use one."""
    magics = HydeMagics()
    magics.shell = SimpleNamespace(user_ns={})
    return magics


def test_the_magic_keeps_a_model_and_draws_it(magics):
    source = "time t\nx[t] ~ Normal(0, 1)\n"
    assert magics.hyde("", source) is magics.shell.user_ns["model"]
    assert str(magics.shell.user_ns["model"]) == source
    assert magics.hyde("wide --base model -q", "x[t] ~ Normal(0, 2)") is None
    assert str(magics.shell.user_ns["wide"]) == source.replace("1", "2")
    magics.shell.user_ns["table"] = {"t": [7, 8, 9], "x": [0.1, 0.2, 0.3]}
    assert "x[8]" in magics.hyde("--steps 2 --data table", source).dot


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", r":3:12: `mu` is not defined"),
        ("2b", "cannot name"),
        ("--base print", "holds a Model"),
        ("--stepz", "stepz"),
    ],
)
def test_a_mistake_in_a_cell_has_no_traceback(magics, line, words):
    with pytest.raises(UsageError, match=words):
        magics.hyde(line, "m = 1\nx ~ Normal(mu, 1)")


def test_a_mistake_in_a_call_shows_only_the_callers_line():
    with pytest.raises(hydedsl.ModelError) as caught:
        hydedsl.parse("x = y")
    call, message = caught.value._render_traceback_()
    assert (call.endswith('hydedsl.parse("x = y")'), message) == (True, f"ModelError: {caught.value}")
