"""The labels of a tracker's steps, as they come."""

from dataclasses import dataclass, replace

import numpy as np

from hydedsl.data.steps import grid_of, later_labels
from hydedsl.errors import DataError
from hydedsl.network.frame import codes_in, label_array
from hydedsl.network.labels import label_text
from hydedsl.network.network import Dimension

_REMEMBERED, _LONGEST_GAP = 12, 10_000


@dataclass(frozen=True)
class Clock:
    """`labels` are the latest, after `count` steps. Before any, they hold the label of a first step that gives none."""

    time: Dimension
    labels: np.ndarray
    count: int = 0

    def up_to(self, label: np.ndarray | None) -> np.ndarray:
        """The labels of the steps that are absent before this one, and then its own. By default it is the next."""
        if declared := (self.time.labels or ())[self.count : self.count + (1 if label is None else _LONGEST_GAP)]:
            ahead = label_array(declared)
        elif not self.count:
            return self.labels[:1] if label is None else label
        elif label is not None and not self._is_later(label):
            raise self._refusal(label)
        elif label is not None and self.time.by_row:
            return label
        else:
            ahead = self._ahead(label)
        if (code := 0 if label is None else codes_in(label, ahead)[0]) < 0:
            raise self._refusal(label)
        return ahead[: code + 1]

    def _is_later(self, label: np.ndarray) -> bool:
        kinds = {label.dtype.kind, self.labels.dtype.kind}
        return (kinds == {"M"} or kinds <= {"i", "f"}) and bool(label[0] > self.labels[-1])

    def _ahead(self, label: np.ndarray | None) -> np.ndarray:
        by_gaps = self.time.by_row or self.time.labels is not None
        ahead = later_labels(self.labels, 1, by_gaps)
        if ahead is None and label is not None and (grid := grid_of(np.append(self.labels, label))):
            return grid.labels()[1:] if grid.length <= _LONGEST_GAP else self.labels
        if ahead is None:
            hint = f"give the step's label as `{self.time.name}`"
            raise DataError(f"nothing says which step of `{self.time.name}` follows `{self._last}`", hint=hint)
        if label is None or ahead[0] == label[0]:
            return ahead
        return ahead if (further := later_labels(self.labels, _LONGEST_GAP, by_gaps)) is None else further

    @property
    def _last(self) -> str:
        return label_text(self.labels[-1:].tolist()[0])

    def _refusal(self, label: np.ndarray | None) -> DataError:
        text = "" if label is None else label_text(label.tolist()[0])
        after = f" after `{self._last}`" if self.count else ""
        hint = f"steps come in order, at most {_LONGEST_GAP:,} apart; if uneven, use `time {self.time.name} by row`"
        return DataError(f"`{text}` is not a step of `{self.time.name}`{after}", hint=hint)

    def after(self, labels: np.ndarray) -> "Clock":
        latest = np.append(self.labels, labels) if self.count else labels
        return replace(self, labels=latest[-_REMEMBERED:], count=self.count + len(labels))
