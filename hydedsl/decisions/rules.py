"""A policy as users see it: a rule that gives a choice for what is known, and a table of those choices."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hydedsl.errors import DataError, did_you_mean, listing
from hydedsl.network.labels import as_label, label_text

MARKS = CANNOT_ARISE, NEVER_DRAWN = "(cannot arise)", "(never drawn)"

type Chooser = Callable[[Sequence[np.ndarray]], np.ndarray]
"""The codes of the choices, from a code or number of each clue that is used. The arrays broadcast."""


class NoSuchSituation(DataError, KeyError):
    """pandas and dicts raise a KeyError for a label that they lack."""


@dataclass(frozen=True, eq=False)
class Clue:
    """A cell that a decision knows. A finite one has `labels`, for the codes or numbers in `states`.

    A continuous one has only `states`, which span its range. One that the evidence gives has one label.
    """

    name: str
    labels: pd.Index | None
    states: np.ndarray
    is_given: bool = False

    def values(self, labels: Any) -> np.ndarray:
        """The codes or numbers of labels that a user gave."""
        given = np.asarray(labels, dtype=object)
        if not all(map(pd.api.types.is_scalar, given.flat)):
            raise DataError(f"`{self.name}` takes a value, or an array of values", hint="pass a list or a column")
        if self.labels is None:
            numbers = pd.to_numeric(pd.Series(given.ravel()), errors="coerce").to_numpy(float)
            if not np.isfinite(numbers).all():
                raise NoSuchSituation(f"`{self.name}` is a number, not `{given.ravel()[~np.isfinite(numbers)][0]}`")
            return numbers.reshape(given.shape)
        states = dict(zip(self.labels.tolist(), self.states.tolist(), strict=True))
        found = np.array([states.get(label, states.get(as_label(label), np.nan)) for label in given.flat])
        if np.isnan(found).any():
            label, known = given.ravel()[np.isnan(found)][0], list(map(label_text, states))
            hint = did_you_mean(label, known) if isinstance(label, str) else None
            raise NoSuchSituation(f"`{self.name}` cannot be `{label}` here", hint=hint or f"it can be {listing(known)}")
        return found.reshape(given.shape)


@dataclass(frozen=True, eq=False, repr=False)
class Rule:
    """A decision's choice, for `rule[labels and numbers in declared order]` or `rule({"node": value})`.

    It `knows` all that the decision does, of which the model `lists` some, and `uses` what can matter.
    """

    name: str
    choices: pd.Index
    knows: Sequence[Clue]
    lists: Sequence[Clue]
    uses: Sequence[Clue]
    chooser: Chooser
    description: str = ""

    def __call__(self, known: Mapping[str, Any] | pd.DataFrame) -> Any:
        """A label; or an array of them, if arrays or a table are given."""
        if lacking := [f"`{clue.name}`" for clue in self.uses if clue.name not in known]:
            raise NoSuchSituation(f"the choice of `{self.name}` depends on {listing(lacking)}", hint="give that too")
        given = {clue.name: clue.values(known[clue.name]) for clue in self.knows if clue.name in known}
        try:
            shape = np.broadcast_shapes(*(values.shape for values in given.values()))
        except ValueError:
            raise DataError(f"the values of {listing(f'`{name}`' for name in given)} differ in number") from None
        codes = np.broadcast_to(self.chooser([given[clue.name] for clue in self.uses]), shape)
        return self.choices.to_numpy()[codes] if shape else self.choices.tolist()[codes]

    def __getitem__(self, key: Any) -> Any:
        return self(self.situation(key))

    def situation(self, key: Any, first: Sequence[Clue] = ()) -> dict[str, Any]:
        """The labels of a key by name. They are for the clues that are tried `first`, or known, listed or used."""
        labels = key if isinstance(key, tuple) else (key,)
        for clues in self._readings(first):
            if len(clues) == len(labels) and all(clue in clues for clue in self.uses):
                return {clue.name: label for clue, label in zip(clues, labels, strict=True)}
        names = listing(f"`{clue.name}`" for clue in self.knows)
        raise NoSuchSituation(f"`{self.name}` is looked up by {names}, and this key has {len(labels)} parts")

    def _readings(self, first: Sequence[Clue]) -> Iterator[Sequence[Clue]]:
        yield from (whole := (first, self.knows, self.lists))
        yield from ([clue for clue in clues if not clue.is_given] for clues in whole)
        yield self.uses

    def __repr__(self) -> str:
        return f"a rule in {listing((clue.name for clue in self.uses), 20)}" + self.description


class Choices(pd.Series):
    """A Series of choices by what is known. `[]` also takes the labels of what it leaves out, and plain numbers."""

    _metadata = [*pd.Series._metadata, "_rule", "_levels"]  # noqa: RUF012 (pandas declares it so)
    _rule: Rule | None = None
    _levels: Sequence[Clue] = ()

    @property
    def _constructor(self) -> type:
        return Choices

    def __finalize__(self, other: Any, method: str | None = None, **options: Any) -> "Choices":
        """What is computed from a policy is not that policy."""
        super().__finalize__(other, method, **options)
        self._rule, self._levels = None, ()
        return self

    def _repr_html_(self) -> str:
        from hydedsl.display.tables import block

        return block(self.to_frame().to_html(max_rows=pd.get_option("display.max_rows"), border=0))

    def __bool__(self) -> bool:
        """So that `policy == "yes"` can be tested where the evidence leaves one situation."""
        return bool(self.iloc[0]) if len(self) == 1 else super().__bool__()

    def __getitem__(self, key: Any) -> Any:
        labels, rule, levels = key if isinstance(key, tuple) else (key,), self._rule, self._levels
        if (
            rule is None
            or not labels
            or not all(map(pd.api.types.is_scalar, labels))
            or isinstance(labels[-1], pd.Interval)
        ):
            return super().__getitem__(key)
        is_finite = [clue.labels is not None for clue in levels]
        if len(labels) <= len(levels) and all(is_finite[: len(labels)]):
            try:
                return super().__getitem__(key if len(labels) > 1 else labels[0])
            except KeyError:
                pass
        situation = rule.situation(key, levels)
        choice, own = rule(situation), tuple(situation.get(clue.name) for clue in levels)
        # The table, unlike the rule, says if the situation cannot arise.
        return self.get(own, choice) if all(is_finite) and own != labels and own in self.index else choice
