"""Results as HTML. Styles are inline, since notebooks strip style sheets, and take their colours from the page."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from hydedsl.display.marginals import has_moments
from hydedsl.display.styles import PALETTE
from hydedsl.display.text import escaped
from hydedsl.errors import counted
from hydedsl.network.labels import label_text

MOST_TABLES, _MOST_ROWS, _MOST_COLUMNS = 60, 20, 20
_MOST_PLAN_ROWS = 50
_LEFT = ' style="text-align:left"'


def block(*parts: str) -> str:
    """The classes keep a notebook from reading what lies between two dollar signs as a formula."""
    return f'<div class="hydedsl tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def paragraph(text: str) -> str:
    return f'<p style="white-space:pre-line">{escaped(text)}</p>' if text else ""


def side_by_side(tables: Iterable[str]) -> str:
    cards = "".join(f'<div style="max-width:100%;overflow-x:auto">{each}</div>' for each in tables)
    return f'<div style="display:flex;flex-wrap:wrap;gap:0.5em 2em;align-items:flex-start">{cards}</div>'


def text_table(head: Sequence[str], rows: Iterable[Sequence[str]], words: int | None = None, title: str = "") -> str:
    """The first `words` columns, or all, are words. The others are numbers."""
    return _table(title, head, ([escaped(cell) for cell in row] for row in rows), len(head) if words is None else words)


def _table(title: str, head: Sequence[str], rows: Iterable[Sequence[str]], words: int) -> str:
    """The rows are markup already."""

    def row(tag: str, cells: Iterable[str]) -> str:
        return f"<tr>{''.join(f'<{tag}{_LEFT * (at < words)}>{cell}</{tag}>' for at, cell in enumerate(cells))}</tr>"

    caption = f'<caption style="caption-side:top;text-align:left"><b>{escaped(title)}</b></caption>' * bool(title)
    heading = f"<thead>{row('th', map(escaped, head))}</thead>" * any(head)
    return f"<table>{caption}{heading}<tbody>{''.join(row('td', cells) for cells in rows)}</tbody></table>"


def _number(value: float, digits: int = 4) -> str:
    return "" if value != value else f"{value:.{digits}g}"


def _ends(count: int, most: int) -> list[int | None]:
    """The places to show, with None where some are left out."""
    return [*range(count)] if count <= most else [*range(most // 2), None, *range(count - most // 2, count)]


def marginal_table(name: str, found: pd.Series | pd.DataFrame, error: Any = None, interval: Any = None) -> str:
    if isinstance(found, pd.DataFrame):
        return _by_cell(name, found)
    is_finite, head = not has_moments(found), [name, "value" if has_moments(found) else "probability"]
    head += ["± error"] * (error is not None) + ["95% range"] * (interval is not None) + [""] * is_finite
    bounds = None if interval is None else interval.reindex(found.index, fill_value=0).to_numpy()
    errors = None if error is None else error.reindex(found.index).to_numpy()

    def row(at: int) -> list[str]:
        cells = [escaped(label_text(found.index[at])), _number(found.iloc[at], 6)]
        cells += [] if errors is None else [_number(errors[at], 1)]
        cells += [] if bounds is None else [" to ".join(_number(end, 3) for end in bounds[at])]
        bar = f"width:{6 * found.fillna(0).iloc[at]:.2f}em;height:0.8em;background:{PALETTE[0]}"
        return cells + [f'<div style="width:6em"><div style="{bar}"></div></div>'] * is_finite

    return _table(
        "", head, (["…"] * len(head) if at is None else row(at) for at in _ends(len(found), 3 * _MOST_ROWS)), 1
    )


def _by_cell(name: str, found: pd.DataFrame) -> str:
    columns, levels = _ends(found.shape[1], _MOST_COLUMNS), found.index.nlevels
    head = [*map(str, found.index.names), *("…" if at is None else label_text(found.columns[at]) for at in columns)]

    def row(at: int) -> list[str]:
        cell, values = found.index[at], found.iloc[at].tolist()
        labels = map(label_text, cell if levels > 1 else (cell,))
        return [*labels, *("…" if column is None else _number(values[column]) for column in columns)]

    rows = (["…"] * len(head) if at is None else row(at) for at in _ends(len(found), _MOST_ROWS))
    return text_table(head, rows, levels, name + f" ({counted(len(found), 'cell')})" * (len(found) > _MOST_ROWS))


def plan_table(sections: Mapping[str, Mapping[str, str]]) -> str:
    rows = []
    for heading, entries in sections.items():
        shown = list(entries.items())[:_MOST_PLAN_ROWS]
        shown += [(f"and {len(entries) - len(shown):,} more", "")] * (len(entries) > len(shown))
        rows.append(f'<tr><th colspan="2"{_LEFT}>{escaped(heading)}</th></tr>')
        for name, words in shown:
            first = f'<td style="text-align:left;padding-left:2em"{' colspan="2"' * (not words)}>{escaped(name)}</td>'
            rows.append(f"<tr>{first}{f'<td{_LEFT}>{escaped(words)}</td>' * bool(words)}</tr>")
    return block(f"<table><tbody>{''.join(rows)}</tbody></table>")
