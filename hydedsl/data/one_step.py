"""The data of a single step, which has no time dimension."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hydedsl.data.binding import bind
from hydedsl.data.dimensions import refuse_unordered
from hydedsl.data.entries import By
from hydedsl.data.labels import union
from hydedsl.data.needs import Needs
from hydedsl.data.sources import Data, gather
from hydedsl.errors import DataError
from hydedsl.network.frame import Frame
from hydedsl.network.network import Dimension, Network

_ONLY_ROW = "this step"


class Step(NamedTuple):
    """`frame` and `values` lack the time. `label` has the step's own, if the data gives that."""

    frame: Frame
    values: dict[str, np.ndarray]
    label: np.ndarray | None


@dataclass(frozen=True)
class StepReader:
    network: Network

    @cached_property
    def _time(self) -> Dimension:
        assert self.network.time
        return self.network.time

    @cached_property
    def _for_dicts(self) -> Network:
        return self._with_axes_for_time(())

    @cached_property
    def _for_tables(self) -> Network:
        """Columns that are named after labels only fill a node that has another dimension."""
        return self._with_axes_for_time((_ONLY_ROW,))

    def _with_axes_for_time(self, axes: tuple[str, ...]) -> Network:
        time, nodes = self._time, {}
        for name, node in self.network.nodes.items():
            own = tuple(new for axis in node.axes for new in (axes if axis == time.name else (axis,)))
            nodes[name] = replace(node, axes=own, lines=(), informed_by=())
        is_text = any(isinstance(label, str) for label in time.labels or ())
        dimensions = {time.name: Dimension(time.name, is_time=not is_text, by_row=True)}
        return Network({**self.network.dimensions, **dimensions, _ONLY_ROW: Dimension(_ONLY_ROW, (1,))}, nodes)

    def _prepared(self, data: Any) -> tuple[Network, Data | None]:
        data = data.to_dict() if isinstance(data, pd.Series) else data
        if isinstance(data, Mapping) and (spare := data.keys() - set(Needs(self.network).names)):
            labels = {label for dimension in self.network.dimensions.values() for label in dimension.labels or ()}
            data = pd.DataFrame([data]) if spare <= labels else data
        parts = data if isinstance(data, list | tuple) else [data]
        return self._for_dicts if all(p is None or isinstance(p, Mapping) for p in parts) else self._for_tables, data

    def mentioned(self, data: Any) -> dict[str, np.ndarray | None]:
        """The dimensions that the data runs over, and the labels by which it does, if any."""
        network, data = self._prepared(data)
        keys, found = gather(Needs(network, None, True), data).keys(), {}
        for name in {key.dimension for key in keys if key.by is not By.SPREAD}:
            named = [key for key in keys if key.dimension == name and key.by in (By.COLUMN, By.LABEL)]
            used = [key.coded.labels[np.unique(key.coded.codes[key.coded.codes >= 0])] for key in named]
            found[name] = union(used) if used else None
        return found

    def read(self, data: Any, labels: Mapping[str, np.ndarray], any_node: bool = False) -> Step:
        """The data must keep to those `labels` that are settled."""
        (network, data), time = self._prepared(data), self._time.name
        try:
            found = bind(network, data, settled=Frame(labels), any_node=any_node)
        except DataError as mistake:
            if f"no column `{_ONLY_ROW}`" not in (problem := mistake.diagnostics[0]).message:
                raise
            raise DataError("there are several rows for one cell", problem.place, "give one step at a time") from None
        label = found.frame.labels.get(time)
        if label is not None and len(label) > 1:
            raise DataError(f"this is data for {len(label):,} steps of `{time}`", hint="give one step at a time")
        own = {name: each for name, each in found.frame.labels.items() if name not in (time, _ONLY_ROW)}
        if own.keys() - labels.keys():
            refuse_unordered(Needs(self.network), {**own, time: np.arange(1)})
        values = {
            name: array.squeeze(axes.index(_ONLY_ROW)) if _ONLY_ROW in (axes := network.nodes[name].axes) else array
            for name, array in found.values.items()
        }
        return Step(Frame(own, found.frame.counted), values, label)
