"""Steps of a stream that differ from an earlier one only in plain numbers, and so need not be read by the rules."""

from collections.abc import Mapping
from datetime import datetime
from itertools import starmap
from typing import Any

import numpy as np
import pandas as pd

from hydedsl.data.files import SUFFIXES
from hydedsl.data.one_step import Step, StepReader
from hydedsl.network.network import Role

_MOST_FORMS, _LARGEST = 256, 2**53
_WHOLE, _PLAIN = (int, np.int64, np.int32), (str, bool, int, float, np.str_, np.bool_, np.int64, np.int32, np.float64)


class LikeSteps:
    """For a stream whose `labels` are settled. What it remembers is not pickled."""

    def __init__(self, reader: StepReader, labels: Mapping[str, np.ndarray]) -> None:
        self._reader, self._labels, self._met = reader, labels, dict[tuple, Step]()
        time, nodes = reader.network.time, reader.network.nodes.values()
        self._time = time.name if time and time.labels is None else None
        self._numeric = {
            node.name
            for node in nodes
            if node.role in (Role.RANDOM, Role.INPUT) and node.labels is None and not node.is_condition
        } - reader.network.dimensions.keys()

    def __reduce__(self) -> tuple:
        return LikeSteps, (self._reader, self._labels)

    def read(self, data: Any) -> Step:
        data = data.to_dict() if isinstance(data, pd.Series) else data
        form = tuple(filter(None, starmap(self._form, data.items()))) if type(data) is dict else ()
        if not form or len(form) < len(data):
            return self._reader.read(data, self._labels)
        numbers = {name: np.array(data[name], float) for name, kind, _ in form if kind == "numbers"}
        label = next((np.array([data[name]], dtype) for name, kind, dtype in form if kind == "step"), None)
        if step := self._met.get(form):
            return Step(step.frame, step.values | numbers, step.label if label is None else label)
        step = self._reader.read(data, self._labels)
        is_plain = all(name in step.values and step.values[name].shape == each.shape for name, each in numbers.items())
        if is_plain and len(self._met) < _MOST_FORMS:
            self._met[form] = step
        return step

    def _form(self, name: Any, value: Any) -> tuple | None:
        """What a step must share with this one, if that can be told."""
        is_whole = type(value) in _WHOLE and abs(value) < _LARGEST
        if self._time and name == self._time:
            is_date = type(value) in (datetime, pd.Timestamp) and value.tzinfo is None
            return (name, "step", "datetime64[us]" if is_date else "int64") if is_whole or is_date else None
        is_array = type(value) is np.ndarray and value.dtype.kind in "if"
        if name in self._numeric and (is_whole or is_array or isinstance(value, float)):
            return None if np.isinf(value).any() else (name, "numbers", np.shape(value))
        is_file = isinstance(value, str) and value.lower().endswith(SUFFIXES)
        return (name, type(value), value) if value is None or (type(value) in _PLAIN and not is_file) else None
