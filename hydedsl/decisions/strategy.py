"""What `decide` gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import isfinite
from typing import Any

import pandas as pd

from hydedsl.decisions.rules import Choices, Rule
from hydedsl.errors import InferenceError, did_you_mean, listing
from hydedsl.network.labels import label_text

MARKS = CANNOT_ARISE, NEVER_DRAWN = "(cannot arise)", "(never drawn)"
_MOST_ROWS = 60


@dataclass(frozen=True, eq=False, repr=False)
class Strategy:
    """The best `policy` for each decision, and their `expected_utility`.

    Where that is not `exact`, it is the mean of fresh `draws` under the policies, with a `standard_error`, and `note`
    says why.
    """

    expected_utility: float
    policy: dict[str, Any]
    _rules: Mapping[str, Rule] = field(default_factory=dict)
    standard_error: float = 0.0
    draws: int = 0
    note: str = ""

    @property
    def exact(self) -> bool:
        return not self.draws

    @property
    def method(self) -> str:
        return "exact" if self.exact else "simulation"

    def choose(self, decision: str, known: Mapping[str, Any] | pd.DataFrame | None = None) -> Any:
        """The choice for what is known, by name; or an array of them, for arrays or the rows of a table."""
        if not isinstance(decision, str) or decision not in self._rules:
            hint = did_you_mean(decision, self._rules) or f"those are {listing(f'`{name}`' for name in self._rules)}"
            raise InferenceError(f"`{decision}` is not among the decisions that were open", hint=hint)
        if not isinstance(known, Mapping | pd.DataFrame | pd.Series | None):
            raise InferenceError("what is known is a dict or a DataFrame", hint='write it as `{"node": value}`')
        return self._rules[decision]({} if known is None else known)

    def to_dict(self) -> dict[str, Any]:
        """What JSON can hold. A table is a list of rows, each with what is `known` and the `choice`."""
        return {
            "expected_utility": plain(self.expected_utility),
            "standard_error": plain(self.standard_error),
            "method": self.method,
            "exact": self.exact,
            "draws": self.draws,
            "note": self.note,
            "policy": {name: _records(policy) for name, policy in self.policy.items()},
        }

    def to_text(self, most_rows: int = _MOST_ROWS) -> str:
        how = "(exact)" if self.exact else f"± {self.standard_error:.2g} (from {self.draws:,} fresh draws)"
        parts = [_text(name, policy, most_rows) for name, policy in self.policy.items()]
        return "\n\n".join(filter(None, [f"expected utility: {self.expected_utility:.6g} {how}", *parts, self.note]))

    def __repr__(self) -> str:
        return self.to_text()


def plain(value: Any) -> Any:
    """A label, number or interval for JSON, which has no infinity."""
    if isinstance(value, pd.Interval):
        return {"above": plain(value.left), "up_to": plain(value.right)}
    if isinstance(value, float):
        return float(value) if isfinite(value) else None
    return value if isinstance(value, int | str) else label_text(value)


def _keys(table: pd.Series) -> list[tuple]:
    return [key if isinstance(key, tuple) else (key,) for key in table.index.tolist()]


def _records(policy: Any) -> Any:
    if isinstance(policy, dict):
        return {_cell_text(key): _records(part) for key, part in policy.items()}
    if isinstance(policy, Rule):
        return {"rule": repr(policy), "uses": [clue.name for clue in policy.uses]}
    if not isinstance(policy, pd.Series):
        return plain(policy)
    names = list(policy.index.names)
    return [
        {"known": dict(zip(names, map(plain, key), strict=True)), "choice": None if choice in MARKS else plain(choice)}
        for key, choice in zip(_keys(policy), policy.tolist(), strict=True)
    ]


def _cell_text(key: Any) -> str:
    return ", ".join(map(label_text, key if isinstance(key, tuple) else (key,)))


def _text(name: str, policy: Any, most_rows: int) -> str:
    if isinstance(policy, dict):
        cells = list(policy)[: most_rows // 5]
        parts = [_text(f"{name}[{_cell_text(key)}]", policy[key], most_rows // 3) for key in cells]
        return "\n\n".join(parts) + f"\n\n... and {len(policy) - len(cells):,} more" * (len(policy) > len(cells))
    if isinstance(policy, Choices):
        policy = _without_what_cannot_matter(policy)
    if not isinstance(policy, pd.Series):
        return f"{name}: {policy!r}" if isinstance(policy, Rule) else f"{name}: {label_text(policy)}"
    shown = policy.iloc[:most_rows]
    rows = [(*map(str, policy.index.names), f"→ {name}")]
    for key, choice in zip(_keys(shown), shown.tolist(), strict=True):
        rows.append((*map(_situation, key), f"  {label_text(choice)}"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join(lines) + f"\n... and {len(policy) - len(shown):,} more rows" * (len(policy) > len(shown))


def _without_what_cannot_matter(table: Choices) -> Any:
    if not (rule := table._rule) or len(rule.uses) == len(table._levels):
        return table
    if not rule.uses:
        return rule({})
    short = pd.Series(table.array, table.index.droplevel([c.name for c in table._levels if c not in rule.uses]))
    is_spare = short.isin(MARKS) & short.index.isin(short.index[~short.isin(MARKS)])
    return short[~is_spare][lambda rest: ~rest.index.duplicated()]


def _situation(label: Any) -> str:
    if not isinstance(label, pd.Interval):
        return label_text(label)
    low, high = (f"{end:.12g}" if isfinite(end) else "" for end in (label.left, label.right))
    return f"{low} to {high}" if low and high else f"above {low}" if low else f"up to {high}" if high else "any"
