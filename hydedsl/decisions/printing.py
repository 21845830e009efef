"""Policies as text. A long table is shortened to the distinctions that change the choice."""

from math import isfinite
from typing import Any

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


def policy_text(name: str, policy: Any, most_rows: int) -> str:
    if isinstance(policy, dict):
        cells = list(policy)[: max(most_rows // 5, 1)]
        parts = [policy_text(f"{name}[{cell_text(key)}]", policy[key], max(most_rows // 3, 1)) for key in cells]
        return "\n\n".join(parts) + f"\n\n... and {len(policy) - len(cells):,} more" * (len(policy) > len(cells))
    rule = policy._rule if isinstance(policy, Choices) else None
    if rule and not rule.uses:
        policy = rule({})
    if not isinstance(policy, pd.Series):
        return f"{name}: {policy!r}" if isinstance(policy, Rule) else f"{name}: {label_text(policy)}"
    if rule and len(rule.uses) < policy.index.nlevels:
        policy = _only_by(policy, [clue.name for clue in rule.uses])
    places, depths, more = np.arange(len(policy)), np.full(len(policy), policy.index.nlevels), []
    if len(policy) > _FEW_ROWS:
        is_marked = policy.isin(MARKS).to_numpy()
        places, depths = _merged(policy, np.flatnonzero(~is_marked))
        if is_marked.any():
            more.append(f"{is_marked.sum():,} situations are left out {policy.iloc[is_marked.argmax()]}")
    shown, rows = policy.iloc[places[:most_rows]], [[*map(str, policy.index.names), f"→ {name}"]]
    for key, depth, choice in zip(keys_of(shown), depths, shown.tolist(), strict=False):
        rows.append([*map(_situation, key[:depth]), *[_ANY] * (len(key) - depth), f"  {label_text(choice)}"])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join(lines + [f"... and {len(places) - len(shown):,} more rows"] * (len(places) > len(shown)) + more)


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
