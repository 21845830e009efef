"""The tests import the checkout, so they would not miss a package that the wheel lacks."""

import tomllib

from support import ROOT


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["setuptools"]["packages"]
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in (ROOT / "hydedsl").rglob("*.py")}
    assert set(listed) == found | {"hydedsl.grammar"}
