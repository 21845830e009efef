"""Users' names and labels, made fit to show."""

import html
import re
from typing import Any

from hydedsl.network.labels import label_text

_LONGEST = 48
# XML has no way to write most of these, and the marks of direction would turn the text around them.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text)


def escaped(text: str) -> str:
    return html.escape(printable(text))


def short(label: Any) -> str:
    """On one line. A long one keeps both its ends, since labels often differ only in the last."""
    text = printable(" ".join(label_text(label).split()))
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 13]}…{text[-12:]}"


def cell_words(cell: Any) -> str:
    return ", ".join(map(short, cell if isinstance(cell, tuple) else (cell,)))
