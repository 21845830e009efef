"""The answer to a query."""

from collections import ChainMap
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import isfinite
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pandas.core.internals import SingleBlockManager

from hydedsl.display import marginals
from hydedsl.display.marginals import cell_texts
from hydedsl.display.scene import Scene
from hydedsl.errors import InferenceError, did_you_mean, listing
from hydedsl.evaluate.counting import as_run
from hydedsl.network.frame import Frame
from hydedsl.network.labels import label_text
from hydedsl.network.network import Node

if TYPE_CHECKING:
    from hydedsl.display.picture import Picture

QUANTILES = marginals.QUANTILES
MOMENTS = pd.Index(["mean", "sd", *marginals.QUANTILE_NAMES])
BOUNDS = {"2.5%": 0.025, "97.5%": 0.975}
MOST_STATES = 1000
"""A sampled node that takes more values than this is summed up by its moments."""
_MOST_ROWS = 20

type Marginal = pd.Series | pd.DataFrame


def known_states(node: Node, frame: Frame) -> np.ndarray | None:
    """The codes of a node with labels, or 0 and 1 for a condition."""
    if node.labels is None:
        return np.arange(2.0) if node.is_condition else None
    return np.arange(float(len(frame.labels_of(node.labels))))


def state_index(node: Node, frame: Frame, states: np.ndarray) -> pd.Index:
    """The labels of a finite node that has these codes or numbers as its states."""
    if node.labels is None:
        return pd.Index(states.astype(np.int64) if (abs(states) < 2**53).all() and not (states % 1).any() else states)
    is_truths = not isinstance(node.labels, str) and any(isinstance(label, bool) for label in node.labels)
    return pd.Index(
        list(node.labels) if is_truths else frame.labels_of(node.labels), dtype=object if is_truths else None
    )


def cell_index(node: Node, frame: Frame) -> pd.Index:
    """The cells that exist, by the node's dimensions."""
    levels = [pd.Index(as_run(frame.labels[axis]) or frame.labels[axis], name=axis) for axis in node.axes]
    index = levels[0] if len(levels) == 1 else pd.MultiIndex.from_product(levels)
    return index[frame.exists(node).ravel()] if frame.is_ragged(node.axes) else index


def series(values: np.ndarray, index: pd.Index, name: str) -> pd.Series:
    """pandas' own constructor takes longer than exact inference does, for each node of a small network."""
    result = pd.Series._from_mgr(SingleBlockManager.from_array(values, index), [index])
    object.__setattr__(result, "_name", name)
    return result


def marginal(node: Node, frame: Frame, columns: pd.Index, values: np.ndarray) -> Marginal:
    """`values` has the node's axes, and then the columns."""
    if not node.axes:
        return series(values, columns, node.name)
    rows = values[frame.exists(node)] if frame.is_ragged(node.axes) else values.reshape(-1, values.shape[-1]).copy()
    return pd.DataFrame(rows, cell_index(node, frame), columns, copy=False)


@dataclass(frozen=True, eq=False, repr=False)
class Answer(Mapping[str, Marginal]):
    """Maps each target to its probabilities by label, or its mean, sd and quantiles; with a row for each cell.

    An answer that was sampled has the Monte Carlo `error` of each probability and mean, and its `draws`.
    `log_evidence` is None where it is not known. `note` says why a method was chosen, if not for being exact.
    With a posterior, `interval` has for each finite target the central 95% of its probabilities, over the draws.
    """

    names: Sequence[str]
    compute: Callable[[str], Marginal]
    method: str
    exact: bool
    log_evidence: float | None = None
    error: Mapping[str, Marginal] | None = None
    sample: Any = None  # The draws, or a function that makes them.
    note: str = ""
    interval: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    scene: Scene | None = None

    @cached_property
    def draws(self) -> Any:
        return self.sample() if callable(self.sample) else self.sample

    def __getitem__(self, name: str) -> Marginal:
        try:
            return self.compute(name)
        except KeyError:
            raise _NotATarget(
                f"`{name}` is not among the answer's targets", hint=did_you_mean(name, self.names)
            ) from None

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def set_in(self, scene: Scene) -> "Answer":
        """For a new answer, on its way to the caller. A copy would add a tenth to the time of a small query."""
        object.__setattr__(self, "scene", scene)
        return self

    def improved_by(self, exact: "Answer") -> "Answer":
        """A sampled answer with the exact one in its place for some of the targets, whose error is then 0."""
        if len(exact) == len(self):
            note = "The probability of the evidence was sampled." * (self.log_evidence is not None)
            return replace(exact, log_evidence=self.log_evidence, sample=self.sample, note=note)
        found = {name: exact[name] for name in exact}
        errors = {name: no_error(each) for name, each in found.items()}
        return replace(
            self,
            compute=ChainMap(found, self).__getitem__,  # type: ignore[arg-type]
            log_evidence=self.log_evidence if exact.log_evidence is None else exact.log_evidence,
            error={**(self.error or {}), **errors},
            interval=Intervals(self.names, lambda name: (exact if name in found else self).interval.get(name)),
            note=f"{self.note} All the same, it is exact for {listing(f'`{name}`' for name in exact)}.",
        )

    def completed_by(self, names: Sequence[str], sampled: Callable[[], "Answer"], note: str) -> "Answer":
        """For all these targets. Those that this answer lacks are only sampled once one of them is asked for."""
        own = listing(f"`{name}`" for name in self.names)

        def error(name: str) -> Marginal:
            if name not in self.names:
                return (sampled().error or {})[name]
            return self.error[name] if self.error else no_error(self[name])

        def interval(name: str) -> pd.DataFrame | None:
            return (self if name in self.names else sampled()).interval.get(name)

        return replace(
            self,
            names=names,
            compute=Deferred(names, lambda name: self[name] if name in self.names else sampled()[name]).__getitem__,
            exact=False,
            error=Deferred(names, error),
            interval=Intervals(names, interval),
            sample=lambda: sampled().draws,
            note=" ".join(filter(None, [self.note, f"That is for {own}; the other targets are sampled.", note])),
        )

    def __reduce__(self) -> tuple:
        draws = vars(self).get("draws") if callable(self.sample) else self.sample
        rest = self.method, self.exact, self.log_evidence, self.error and dict(self.error), draws, self.note
        return Answer, (list(self.names), dict(self).__getitem__, *rest, dict(self.interval), self.scene)

    def __repr__(self) -> str:
        return self.to_text(_MOST_ROWS)

    def _repr_html_(self) -> str:
        from hydedsl.display import tables

        def table(name: str) -> str:
            return tables.marginal_table(name, self[name], self.error and self.error[name], self._shown_interval(name))

        shown = self.names[: tables.MOST_TABLES]
        more = f"These are {len(shown)} of {len(self):,} targets. " * (len(shown) < len(self))
        return tables.block(tables.side_by_side(map(table, shown)), tables.paragraph(more + self._caption()))

    def plot(
        self,
        path: str | PathLike | None = None,
        *,
        kind: str = "auto",
        targets: str | Sequence[str] | None = None,
        cells: Mapping[str, Any] | None = None,
        past: "Answer | None" = None,
        around: str | Sequence[str] | None = None,
        reach: int = 1,
        direction: str = "down",
        colors: Mapping[str, Any] | None = None,
        shapes: Mapping[str, str] | None = None,
    ) -> "Picture":
        """Charts over `time`, or else the `network` with a bar chart in each target; saved if there is a `path`.

        `cells` picks labels by dimension. `past` is an answer to draw before a forecast. The rest is as for a Model.
        """
        from hydedsl.display.answers import answer_picture

        assert self.scene
        if not isinstance(past, Answer | None):
            raise InferenceError("`past` is an Answer", hint="pass that of `smooth` or `filter`")
        earlier, looks = past and (past, past.scene), {"direction": direction, "colors": colors, "shapes": shapes}
        return answer_picture(self, self.scene, kind, targets, cells, earlier, around, reach, **looks).saved_to(path)

    def to_text(self, most_rows: int | None = None) -> str:
        """The tables, and how they were found. One that has more rows shows those at its ends."""
        return "\n\n".join([*(self._table(name, most_rows) for name in self.names), self._caption()])

    def _table(self, name: str, most_rows: int | None) -> str:
        found = self[name]
        if isinstance(found, pd.DataFrame):
            text = found.rename(columns=label_text).to_string(float_format="{:.4g}".format, max_rows=most_rows)
            return f"{name}\n{text}"
        errors = self.error[name] if self.error else {}
        width = max(len(label_text(label)) for label in found.index)
        rows = [
            f"  {label_text(label):<{width}}  {value:.6g}" + (f" ± {errors[label]:.1g}" if label in errors else "")
            for label, value in found.items()
        ]
        if (interval := self._shown_interval(name)) is not None:
            bounds, width = interval.reindex(found.index, fill_value=0).to_numpy(), max(map(len, rows))
            rows = [f"{row:<{width}}  ({a:.3g} to {b:.3g})" for row, (a, b) in zip(rows, bounds, strict=True)]
        return "\n".join([name, *rows])

    def _shown_interval(self, name: str) -> pd.DataFrame | None:
        return self.interval.get(name) if isinstance(self[name], pd.Series) else None

    def _caption(self) -> str:
        words = [f"{'Exact' if self.exact else 'Approximate'}, by {_METHODS.get(self.method, self.method)}.", self.note]
        if self.error:
            worst = max(float(np.fmax.reduce(error.to_numpy(), axis=None, initial=0)) for error in self.error.values())
            words.append(f"The Monte Carlo error is at most {worst:.2g}.")
        if not self.exact and any(self._shown_interval(name) is not None for name in self.names):
            words.append("The ranges hold 95% of the posterior.")
        if abs(self.log_evidence or 0) > 1e-11:
            words.append(f"The log probability of the evidence is {self.log_evidence:.6g}.")
        return " ".join(filter(None, words))

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as JSON can hold them."""

        def entries(labels: list[str], values: list[float]) -> dict:
            return {label: v if isfinite(v) else None for label, v in zip(labels, values, strict=True)}

        def plain(found: Marginal) -> dict:
            labels = cell_texts(found.axes[-1])
            if isinstance(found, pd.Series):
                return entries(labels, found.tolist())
            rows = zip(cell_texts(found.index), found.to_numpy().tolist(), strict=True)
            return {cell: entries(labels, row) for cell, row in rows}

        about: dict[str, Any] = {
            "method": self.method,
            "exact": self.exact,
            "log_evidence": self.log_evidence,
            "note": self.note,
        }
        errors = {"error": {name: plain(error) for name, error in self.error.items()}} if self.error else {}
        if self.interval:
            tables = {n: each.stack(0) if each.columns.nlevels > 1 else each for n, each in self.interval.items()}
            about["interval"] = {name: plain(table) for name, table in tables.items()}
        return {**about, "marginals": {name: plain(found) for name, found in self.items()}, **errors}


def no_error(found: Marginal) -> Marginal:
    return 0 * (found[["mean"]] if found.axes[-1].equals(MOMENTS) else found)


@dataclass(frozen=True, eq=False)
class Deferred(Mapping[str, Marginal]):
    """Each table is made when it is asked for."""

    names: Sequence[str]
    compute: Callable[[str], Marginal]

    def __getitem__(self, name: str) -> Marginal:
        if name not in self.names:
            raise KeyError(name)
        return self.compute(name)

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


@dataclass(frozen=True, eq=False)
class Intervals(Mapping[str, pd.DataFrame]):
    """Each is made when it is asked for. Of the `candidates`, some may turn out to have none."""

    candidates: Collection[str]
    compute: Callable[[str], pd.DataFrame | None]

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self.candidates or (found := self.compute(name)) is None:
            hint = "only a finite target has one, of up to 10,000 cells, and if further draws can match the evidence"
            raise _NotATarget(f"`{name}` has no interval", hint=hint)
        return found

    def __iter__(self) -> Iterator[str]:
        return (name for name in self.candidates if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class _NotATarget(InferenceError, KeyError):
    """Also a KeyError, as a mapping's `in` and `get` expect."""


_METHODS = {
    "exact": "elimination",
    "weighting": "likelihood weighting",
    "loopy": "loopy belief propagation",
    "mcmc": "MCMC",
    "kalman": "a Kalman filter",
    "particles": "a particle filter",
    "forward": "drawing forward",
}
