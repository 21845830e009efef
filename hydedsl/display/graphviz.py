"""Runs the Graphviz that pygraphviz ships.

It has a process of its own: a layout cannot otherwise be interrupted, and its font library writes to standard error.
"""

import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from xml.sax.saxutils import escape

from hydedsl.errors import HydeError

_MOST_SECONDS = 120
_SCRIPT = Path(__file__).with_name("layout_process.py")


def drawn(source: str, format: str, most_pixels: float) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        (fonts := Path(folder, "fonts.conf")).write_text(_font_settings(), encoding="utf-8")
        command = [sys.executable, "-P", str(_SCRIPT), format, str(most_pixels)]
        environment = {**os.environ, "FONTCONFIG_FILE": str(fonts)}
        hint = "draw a part of it with `around`, or save it as .dot"
        try:
            run = subprocess.run(
                command, input=source.encode(), capture_output=True, env=environment, timeout=_MOST_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise HydeError(f"Graphviz did not lay this network out in {_MOST_SECONDS} seconds", hint=hint) from None
    if run.returncode:
        cause = run.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise HydeError(f"Graphviz could not draw this network: {cause}", hint=hint)
    return run.stdout


def _font_settings() -> str:
    """The system's fonts and Matplotlib's, since a server may have none."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    folder = escape(str(Path(spec.origin).with_name("mpl-data") / "fonts" / "ttf"))
    system = escape(os.environ.get("FONTCONFIG_FILE", "/etc/fonts/fonts.conf"))
    return (
        f'<fontconfig><include ignore_missing="yes">{system}</include><dir>{folder}</dir>'
        "<alias><family>Helvetica</family><default><family>DejaVu Sans</family></default></alias></fontconfig>"
    )
