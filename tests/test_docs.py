"""The manual's examples run, and its table of distributions is the code's. Running this file rewrites that table."""

import re
import shlex
import shutil

import pytest
from support import EXAMPLES, ROOT

import hydedsl
from hydedsl.cli import main
from hydedsl.network.distributions import FAMILIES, Shape

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
DISTRIBUTIONS = ROOT / "docs" / "distributions.md"
STAND_INS = {"tau", "var", "log_tau"}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    for source in blocks(page, "hyde"):
        assert hydedsl.parse(source).graph
    exec("\n".join(blocks(page, "python")), {})
    for line in "".join(blocks(page, "sh")).splitlines():
        if command := re.search(r"(?:^|uv run )hyde (.*)", line):
            assert main(shlex.split(command[1])) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_the_readme_shows_the_model_that_its_command_samples():
    lines = (EXAMPLES / "albacore.hyde").read_text(encoding="utf-8").splitlines()
    assert set(blocks(PAGES[0], "hyde")[0].splitlines()) <= {line.partition("#")[0].strip() for line in lines}


def row(family):
    forms = [form for form in family.forms if family.rank or STAND_INS.isdisjoint(each.name for each in form)]
    by_position = set() if family.keywords_only else set(forms[0])
    calls = [", ".join(each.name + "=" * (each not in by_position) for each in form) for form in forms]
    rules = dict.fromkeys(f"`{each.name}`: {each.constraint.words}" for form in forms for each in form)
    ends = [f"`{end}`" if isinstance(end, str) else f"{end:.3g}" for end in (family.lower, family.upper)]
    kind = "whole numbers" if family.discrete else "numbers"
    values = f"{kind} {'between' if family.is_open else 'from'} {ends[0]} {'and' if family.is_open else 'to'} {ends[1]}"
    cells = [
        "<br>".join(f"`{family.name}({call})`" for call in calls),
        "; ".join(rules),
        values if family.shape is Shape.SCALAR else family.shape.value,
        "yes" if family.has_cdf else "",
    ]
    return f"| {' | '.join(cells)} |\n"


def with_current_table(text):
    header = "| Distribution | Parameters | Values | Can be truncated or censored |\n| --- | --- | --- | --- |\n"
    table = header + "".join(map(row, FAMILIES.values()))
    return re.sub(r"(?s)(?<=<!-- table -->\n).*(?=<!-- end -->)", lambda _: table, text)


def test_the_table_of_distributions_is_current():
    text = DISTRIBUTIONS.read_text(encoding="utf-8")
    assert text == with_current_table(text)


if __name__ == "__main__":
    DISTRIBUTIONS.write_text(with_current_table(DISTRIBUTIONS.read_text(encoding="utf-8")), encoding="utf-8")
