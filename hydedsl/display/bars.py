"""A node's distribution as a small chart, in the tables that Graphviz takes as labels."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from hydedsl.display.dot import small
from hydedsl.display.marginals import has_moments, percent
from hydedsl.display.styles import PALETTE
from hydedsl.display.text import cell_words, short
from hydedsl.errors import counted

_WIDTH, _HEIGHT = 72, 9
_MOST_STATES, _MOST_CELLS = 12, 8
_TRACK, _LIGHT = "#e9edf1", "#9cc8e3"


def bars(found: pd.Series | pd.DataFrame) -> str:
    if isinstance(found, pd.Series):
        rows = _one_range(found) if has_moments(found) else _chances(found)
    else:
        rows = (_ranges if has_moments(found) else _shares)(found.iloc[:_MOST_CELLS])
        rows += [_note(f"and {counted(len(found) - _MOST_CELLS, 'more cell')}")] * (len(found) > _MOST_CELLS)
    return f'<table border="0" cellspacing="0" cellpadding="1">{"".join(rows) or _note("no cells")}</table>'


def _chances(found: pd.Series) -> list[str]:
    """Of many states, the likeliest in their order."""
    is_shown = (found.rank(method="first", ascending=False) <= _MOST_STATES).to_numpy()
    if len(found) <= _MOST_STATES + 1:
        is_shown = np.ones(len(found), bool)
    rows = [(short(label), chance, PALETTE[0]) for label, chance in found[is_shown].items()]
    if not is_shown.all():
        rows.append((f"{(~is_shown).sum():,} others", found[~is_shown].sum(), PALETTE[-1]))
    return [_row(words, _strip([chance], [color]), percent(chance)) for words, chance, color in rows]


def _one_range(found: pd.Series) -> list[str]:
    if not _varies(found):
        return [_note(f"{found['mean']:.4g}")]
    low, high = found["2.5%"], found["97.5%"]
    return [_note(_moments(found)), _row(f"{low:.3g}", _range(found, low, high), f"{high:.3g}")]


def _ranges(found: pd.DataFrame) -> list[str]:
    """On one scale."""
    low, high = found["2.5%"].min(), found["97.5%"].max()
    return [_row(cell_words(cell), _range(row, low, high), _moments(row)) for cell, row in found.iterrows()]


def _varies(found: pd.Series) -> bool:
    """By more than rounding. A distribution may have quantiles, and no mean."""
    return bool(found["sd"] > 1e-11 * abs(found["mean"]) or found["97.5%"] - found["2.5%"] > 1e-11 * abs(found["50%"]))


def _moments(found: pd.Series) -> str:
    if np.isnan(found["mean"]):
        return "unknown"
    return f"{found['mean']:.4g}" + f" ± {found['sd']:.3g}" * _varies(found)


def _range(found: pd.Series, low: float, high: float) -> str:
    """Light over the central 95%, and dark over the central half."""
    with np.errstate(all="ignore"):
        ends = (found[["2.5%", "25%", "75%", "97.5%"]].to_numpy(float) - low) / (high - low)
    if not np.isfinite(ends).all():
        return _strip([], [])
    # However narrow, the middle stays in sight.
    ends[:2] = np.minimum(ends[:2], 1 - 2 / _WIDTH)
    ends[2:] = np.maximum(ends[2:], ends[1] + 2 / _WIDTH)
    return _strip(np.diff(ends, prepend=0), [_TRACK, _LIGHT, PALETTE[0], _LIGHT])


def _shares(found: pd.DataFrame) -> list[str]:
    """A stacked bar for each cell, with its likeliest label; and the key to the colours, unless they repeat."""
    colors = [PALETTE[place % len(PALETTE)] for place in range(found.shape[1])]
    rows = []
    for cell, row in found.iterrows():
        words = f"{short(row.idxmax())} {percent(row.max())}" if row.notna().any() else "unknown"
        rows.append(_row(cell_words(cell), _strip(row.tolist(), colors), words))
    if len(colors) <= len(PALETTE):
        pairs = zip(found.columns, colors, strict=True)
        key = " ".join(f'<font point-size="9" color="{color}">■</font>{small(short(label))}' for label, color in pairs)
        rows.append(f'<tr><td colspan="3">{key}</td></tr>')
    return rows


def _strip(shares: Iterable[float], colors: Sequence[str]) -> str:
    ends = np.rint(_WIDTH * np.nan_to_num(np.array(list(shares), float)).cumsum().clip(0, 1))
    widths = np.diff(ends, prepend=0, append=_WIDTH).astype(int)
    cells = "".join(
        f'<td fixedsize="true" width="{width}" height="{_HEIGHT}" bgcolor="{color}"></td>'
        for width, color in zip(widths, [*colors, _TRACK], strict=True)
        if width > 0
    )
    size = f'fixedsize="true" width="{_WIDTH}" height="{_HEIGHT}"'
    return f'<table border="0" cellspacing="0" cellpadding="0" {size}><tr>{cells}</tr></table>'


def _row(before: str, strip: str, after: str) -> str:
    return f'<tr><td align="right">{small(before)}</td><td>{strip}</td><td align="left">{small(after)}</td></tr>'


def _note(words: str) -> str:
    return f'<tr><td colspan="3">{small(words)}</td></tr>'
