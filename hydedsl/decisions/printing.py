"""Policies as text and as HTML. A long table is shortened to the distinctions that change the choice."""

from collections.abc import Iterator, Sequence
from math import isfinite
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hydedsl.decisions.rules import MARKS, Choices, Rule
from hydedsl.network.labels import label_text

_FEW_ROWS = 24
_ANY = "any"


def keys_of(table: pd.Series) -> list[tuple]:
    return [key if isinstance(key, tuple) else (key,) for key in table.index.tolist()]


def cell_text(key: Any) -> str:
    return ", ".join(map(label_text, key if isinstance(key, tuple) else (key,)))


class Listing(NamedTuple):
    """A table, whose first row is its heading and whose last column is the choice; and the lines below it."""

    rows: Sequence[Sequence[str]] = ()
    lines: Sequence[str] = ()


def policy_text(name: str, policy: Any, most_rows: int) -> str:
    def text(listing: Listing) -> str:
        rows = [[*row[:-1], f"{' ' if at else '→'} {row[-1]}"] for at, row in enumerate(listing.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join([*("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows), *listing.lines])

    return "\n\n".join(map(text, _listings(name, policy, most_rows)))


def policy_html(name: str, policy: Any, most_rows: int) -> list[str]:
    from hydedsl.display.tables import paragraph, text_table

    return [
        (text_table([*rows[0][:-1], f"→ {rows[0][-1]}"], rows[1:]) if rows else "") + paragraph("\n".join(lines))
        for rows, lines in _listings(name, policy, most_rows)
    ]


def _listings(name: str, policy: Any, most_rows: int) -> Iterator[Listing]:
    if not isinstance(policy, dict):
        yield _listing(name, policy, most_rows)
        return
    for key in (cells := list(policy)[: max(most_rows // 5, 1)]):
        yield from _listings(f"{name}[{cell_text(key)}]", policy[key], max(most_rows // 3, 1))
    if len(policy) > len(cells):
        yield Listing(lines=[f"... and {len(policy) - len(cells):,} more"])


def _listing(name: str, policy: Any, most_rows: int) -> Listing:
    rule = policy._rule if isinstance(policy, Choices) else None
    if rule and not rule.uses:
        policy = rule({})
    if not isinstance(policy, pd.Series):
        return Listing(lines=[f"{name}: {repr(policy) if isinstance(policy, Rule) else label_text(policy)}"])
    if rule and len(rule.uses) < policy.index.nlevels:
        policy = _only_by(policy, [clue.name for clue in rule.uses])
    places, depths, more = np.arange(len(policy)), np.full(len(policy), policy.index.nlevels), []
    if len(policy) > _FEW_ROWS:
        is_marked = policy.isin(MARKS).to_numpy()
        places, depths = _merged(policy, np.flatnonzero(~is_marked))
        if is_marked.any():
            more.append(f"{is_marked.sum():,} situations are left out {policy.iloc[is_marked.argmax()]}")
    shown, rows = policy.iloc[places[:most_rows]], [[*map(str, policy.index.names), name]]
    for key, depth, choice in zip(keys_of(shown), depths, shown.tolist(), strict=False):
        rows.append([*map(_situation, key[:depth]), *[_ANY] * (len(key) - depth), label_text(choice)])
    return Listing(rows, [f"... and {len(places) - len(shown):,} more rows"] * (len(places) > len(shown)) + more)


def _only_by(table: pd.Series, names: list[str]) -> pd.Series:
    short = pd.Series(table.array, table.index.droplevel([name for name in table.index.names if name not in names]))
    is_spare = short.isin(MARKS) & short.index.isin(short.index[~short.isin(MARKS)])
    return short[~is_spare][lambda rest: ~rest.index.duplicated()]


def _merged(table: pd.Series, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that stand for runs with one choice, and by how many of their first labels each run is known."""
    index, choices = table.index, pd.factorize(table.to_numpy()[places])[0]
    levels = index.codes if isinstance(index, pd.MultiIndex) else [np.arange(len(index))]
    starts = np.arange(len(places)) == 0
    depths, (is_shown, is_open) = np.full(len(places), len(levels)), np.ones((2, len(places)), bool)
    for depth, codes in enumerate(levels if len(places) else ()):
        firsts, runs = np.flatnonzero(starts), starts.cumsum() - 1
        is_even = np.minimum.reduceat(choices, firsts) == np.maximum.reduceat(choices, firsts)
        ends = is_open & (is_even & (np.diff(firsts, append=len(places)) > 1))[runs]
        depths[ends], is_shown[ends], is_open[ends] = depth, starts[ends], False
        starts[1:] |= np.diff(codes[places]) != 0
    return places[is_shown], depths[is_shown]


def _situation(label: Any) -> str:
    if not isinstance(label, pd.Interval):
        return label_text(label)
    ends = {"above": label.left, "up to": label.right}
    return ", ".join(f"{word} {end:.12g}" for word, end in ends.items() if isfinite(end)) or _ANY
