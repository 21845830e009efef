"""A page that needs no other file, and runs no script."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any, Self

from pygments import highlight
from pygments.formatters.html import HtmlFormatter

from hydedsl.display.highlighting import HydeLexer
from hydedsl.display.text import escaped, printable
from hydedsl.errors import HydeError
from hydedsl.files import write_whole

_MOST_LINES, _LONGEST_LINE = 1000, 500
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1f2933; background: #fff; max-width: 60rem; margin: 0 auto;
  padding: 1rem 1.2rem 4rem; overflow-wrap: break-word }
h1 { margin-bottom: 0.2em } h2 { margin-top: 1.8em; border-bottom: 1px solid #e4e7eb }
nav a { margin-right: 1em; color: #0072b2; white-space: nowrap }
section > div, details > div, pre { overflow: auto }
details { margin-top: 0.6em } summary { cursor: pointer }
pre { background: #f5f7fa; padding: 0.8em 1em; font-size: 13px; max-height: 44em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 14px }
th, td { text-align: right; padding: 0.15em 0.7em; vertical-align: top } thead th { border-bottom: 1px solid #9aa5b1 }
#summary tbody tr:nth-child(even) { background: #f5f7fa }
.verdict { border-left: 5px solid #009e73; background: #e9f7f2; padding: 0.1em 1em; margin-top: 1.2em }
.verdict.bad { border-color: #c00000; background: #fdeeee }
.verdict.approximate { border-color: #e69f00; background: #fdf6e3 }
@media print { nav { display: none } pre { max-height: none; white-space: pre-wrap } h2 { break-after: avoid } }
"""


@dataclass(frozen=True, repr=False)
class Report:
    """What `hydedsl.report` gives. A notebook shows it in a frame."""

    html: str

    def save(self, path: str | os.PathLike) -> Self:
        require_page(path)
        write_whole(path, lambda draft: draft.write_text(self.html, encoding="utf-8"))
        return self

    def __repr__(self) -> str:
        return "<hydedsl.Report>"

    def _repr_html_(self) -> str:
        return f'<iframe sandbox srcdoc="{escape(self.html)}" style="width:100%;height:44em;border:0"></iframe>'


def require_page(path: Any) -> None:
    if not isinstance(path, str | os.PathLike):
        raise HydeError(f"a report's file is given by its path, not by {type(path).__name__}")
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise HydeError("a report is a web page", str(path), "end its name in .html")


def page(title: str, top: str, sections: Mapping[str, str]) -> Report:
    """`top` and the sections are markup."""
    anchors = {heading: heading.lower().replace(" ", "-") for heading in sections}
    links = " ".join(f'<a href="#{anchor}">{heading}</a>' for heading, anchor in anchors.items())
    body = "\n".join(
        f'<section id="{anchors[name]}"><h2>{name}</h2>{part}</section>' for name, part in sections.items()
    )
    colours = "\n".join(HtmlFormatter(style="friendly").get_token_style_defs("pre"))
    return Report(
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">\n'
        f"<title>{escaped(title)}</title>\n<style>{_STYLE}{colours}</style></head>\n"
        f"<body><h1>{escaped(title)}</h1>\n<nav>{links}</nav>\n{top}\n{body}\n</body></html>\n"
    )


def folded_away(heading: str, content: str) -> str:
    return f"<details><summary>{escaped(heading)}</summary>{content}</details>"


def source_code(source: str) -> str:
    """A long source is cut short."""
    lines = printable(source).split("\n")
    shown = [line[:_LONGEST_LINE] + " …" * (len(line) > _LONGEST_LINE) for line in lines[:_MOST_LINES]]
    shown += [f"# ... and {len(lines) - len(shown):,} more lines"] * (len(lines) > len(shown))
    return f"<pre>{highlight('\n'.join(shown), HydeLexer(), HtmlFormatter(nowrap=True))}</pre>"
