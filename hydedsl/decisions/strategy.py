"""What `decide` gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import isfinite
from typing import Any

import pandas as pd

from hydedsl.decisions.printing import cell_text, keys_of, policy_html, policy_text
from hydedsl.decisions.rules import MARKS, Rule
from hydedsl.errors import InferenceError, did_you_mean, listing
from hydedsl.network.labels import label_text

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

    @property
    def _headline(self) -> str:
        how = "(exact)" if self.exact else f"± {self.standard_error:.2g} (from {self.draws:,} fresh draws)"
        return f"expected utility: {self.expected_utility:.6g} {how}"

    def to_text(self, most_rows: int = _MOST_ROWS) -> str:
        parts = [policy_text(name, policy, most_rows) for name, policy in self.policy.items()]
        return "\n\n".join(filter(None, [self._headline, *parts, self.note]))

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        from hydedsl.display.tables import block, paragraph, side_by_side

        tables = (table for name, policy in self.policy.items() for table in policy_html(name, policy, _MOST_ROWS))
        return block(paragraph(self._headline), side_by_side(tables), paragraph(self.note))


class Worth(float):
    """The value of information, which is never below 0. It has a `standard_error` where it comes from draws."""

    standard_error: float

    def __new__(cls, value: float, standard_error: float = 0.0) -> "Worth":
        worth = super().__new__(cls, max(value, 0.0))
        worth.standard_error = standard_error
        return worth

    def to_dict(self) -> dict[str, float | None]:
        return {"value_of_information": plain(self), "standard_error": plain(self.standard_error)}


def plain(value: Any) -> Any:
    """A label, number or interval for JSON, which has no infinity."""
    if isinstance(value, pd.Interval):
        return {"above": plain(value.left), "up_to": plain(value.right)}
    if isinstance(value, float):
        return float(value) if isfinite(value) else None
    return value if isinstance(value, int | str) else label_text(value)


def _records(policy: Any) -> Any:
    if isinstance(policy, dict):
        return {cell_text(key): _records(part) for key, part in policy.items()}
    if isinstance(policy, Rule):
        return {"rule": repr(policy), "uses": [clue.name for clue in policy.uses]}
    if not isinstance(policy, pd.Series):
        return plain(policy)
    names = list(policy.index.names)
    return [
        {"known": dict(zip(names, map(plain, key), strict=True)), "choice": None if choice in MARKS else plain(choice)}
        for key, choice in zip(keys_of(policy), policy.tolist(), strict=True)
    ]
