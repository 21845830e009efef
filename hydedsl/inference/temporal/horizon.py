"""A question carried on into future steps, with the inputs that a scenario gives them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hydedsl import limits
from hydedsl.data import Data, Observations, bind, observations_on
from hydedsl.data.dimensions import refuse_too_many_cells
from hydedsl.data.entries import By
from hydedsl.data.labels import union
from hydedsl.data.needs import Needs
from hydedsl.data.sources import gather
from hydedsl.data.steps import later_labels
from hydedsl.errors import DataError, InferenceError
from hydedsl.evaluate.expressions import Fixed
from hydedsl.inference.question import Question
from hydedsl.inference.temporal.steps import steps_of, time_axis
from hydedsl.network.expressions import Anchor, End, walk
from hydedsl.network.frame import Frame
from hydedsl.network.labels import label_text
from hydedsl.network.laws import Censored
from hydedsl.network.network import Dimension, Line, Network, Node
from hydedsl.network.rewriting import with_children


@dataclass(frozen=True)
class Horizon:
    """`past` is the question on the data's own steps. In a ragged panel, each series goes on from its own last."""

    past: Question
    steps: int
    inputs: Data | None

    @cached_property
    def time(self) -> Dimension:
        assert self.past.network.time
        return self.past.network.time

    @cached_property
    def length(self) -> int:
        """Of the past."""
        return len(self.past.observations.frame.labels[self.time.name])

    @cached_property
    def first(self) -> int:
        """The earliest step that is any series' future."""
        series = self.past.observations.frame.series
        return int(series.last.min()) + 1 if series else self.length

    @cached_property
    def _times(self) -> list[str]:
        """The time and its aliases."""
        dimensions = self.past.network.dimensions
        return [name for name, each in dimensions.items() if self.time.name in (name, each.alias_of)]

    @cached_property
    def frame(self) -> Frame:
        old = self.past.observations.frame
        if self.length + self.steps > limits.LABELS:
            raise InferenceError(f"`{self.time.name}` may have at most {limits.LABELS:,} steps, with those forecast")
        labels = np.concatenate([old.labels[self.time.name], self._later_labels()])
        series = old.series and replace(old.series, last=old.series.last + self.steps)
        frame = Frame({**old.labels, **dict.fromkeys(self._times, labels)}, old.counted, series)
        refuse_too_many_cells(self.past.network, frame.labels)
        return frame

    @cached_property
    def future_frame(self) -> Frame:
        """The future steps alone."""
        frame, series = self.frame, self.frame.series
        if series:
            series = replace(series, first=series.last - self.steps + 1 - self.first, last=series.last - self.first)
        return Frame(
            {**frame.labels, self.time.name: frame.labels[self.time.name][self.first :]}, frame.counted, series
        )

    def frame_for(self, node: Node) -> Frame:
        """That of a node's forecast. What all series share goes on from the last step of any."""
        future, name = self.future_frame, self.time.name
        if future.is_ragged(node.axes):
            return future
        return Frame({**future.labels, name: self.frame.labels[name][self.length :]}, future.counted)

    def is_future(self, node: Node) -> np.ndarray:
        """A mask of the cells of a node with time."""
        shape = self.frame.shape(node)
        if self.frame.is_ragged(node.axes):
            return self.frame.exists(node) & ~self.padded(node.axes, self.past.observations.frame.exists(node), False)
        return np.broadcast_to(steps_of(self.past.network, node, self.length + self.steps) >= self.length, shape)

    def future_rows(self, node: Node, table: Any) -> Any:
        """Of a node's table on all the steps."""
        return table[self.is_future(node)[self.frame.exists(node)]] if self.time.name in node.axes else table

    def padded(self, axes: tuple[str, ...], array: np.ndarray, blank: Any = np.nan) -> np.ndarray:
        """An array of the past with blank future steps."""
        if not set(axes) & set(self._times):
            return array
        widths = [(0, self.steps * (axis in self._times)) for axis in axes]
        return np.pad(array, [*widths, *[(0, 0)] * (array.ndim - len(axes))], constant_values=blank)

    def question(self, fixed: Fixed) -> Question:
        """On all the steps. `fixed` has the reductions of the data, which keep their values."""
        past, frame, network = self.past, self.frame, self._network()
        values = {name: self.padded(network.nodes[name].axes, a) for name, a in past.observations.values.items()}
        observations = observations_on(network, frame, values | self._with_scenario(values))
        nodes, lines = dict(network.nodes), dict(observations.lines)
        for name, node in network.nodes.items():
            # Whether a value will be recorded as a bound has no bearing on what it is.
            if self.time.name in node.axes and any(isinstance(term, Censored) for term in walk(node)):
                nodes[name] = replace(node, lines=(*node.lines, *map(_unflagged, node.lines)))
                lines[name] = lines[name] + len(node.lines) * self.is_future(node)
        network = Network(network.dimensions, nodes)
        observations = replace(past.observations, frame=frame, values=observations.values, lines=lines)
        fixed = {term: (axes, self.padded(axes, array)) for term, (axes, array) in fixed.items()}
        return Question(network, observations, past.targets, {}, None, fixed, True, self.masks(past.given))

    def masks(self, cells: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        nodes, frame = self.past.network.nodes, self.past.observations.frame
        return {
            name: self.padded(nodes[name].axes, np.broadcast_to(mask, frame.shape(nodes[name])), False)
            for name, mask in cells.items()
        }

    @cached_property
    def _named_steps(self) -> np.ndarray | None:
        """The time's labels that the inputs mention, if they do."""
        needs = Needs(with_open_time(self.past.network), None, True)
        keys = [key for key in gather(needs, self.inputs).keys() if key.dimension == self.time.name]  # noqa: SIM118
        named = [key.coded.labels for key in keys if key.by in (By.COLUMN, By.LABEL)]
        return union(named) if named else None

    def _later_labels(self) -> np.ndarray:
        time, named = self.time, self._named_steps
        labels = self.past.observations.frame.labels[time.name]
        is_free = time.by_row or (labels.dtype.kind == "M" and len(labels) == 1)
        kinds = {labels.dtype.kind, "O" if named is None else named.dtype.kind}
        is_usable = is_free and (kinds == {"M"} or kinds <= {"i", "f"})
        if named is not None and is_usable and len(own := named[named > labels[-1]]) >= self.steps:
            return own[: self.steps]
        if (later := later_labels(labels, self.steps, time.by_row or time.labels is not None)) is None:
            message = f"nothing says which steps of `{time.name}` follow `{label_text(labels[-1:].tolist()[0])}`"
            hint = "declare the future steps too, and use `smooth`; or label the steps by numbers, or by several dates"
            raise InferenceError(message, time.span, hint)
        return later

    def _with_scenario(self, values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The inputs, with their future values."""
        network, frame, name = self.past.network, self.frame, self.time.name
        is_named = self._named_steps is not None
        own = frame if is_named else Frame({**frame.labels, **dict.fromkeys(self._times, np.arange(1, self.steps + 1))})
        scenario, found = (
            bind(_without_ranges(network), self.inputs, frame=replace(own, series=None), any_node=True),
            {},
        )
        for input_name, given in scenario.values.items():
            node = network.nodes[input_name]
            if node.lines or name not in node.axes:
                what = "is not an input" if node.lines else f"does not run over `{name}`"
                hint = "`inputs` gives the future steps of inputs; all else goes in the data"
                raise DataError(f"`{input_name}` {what}", scenario.sources[input_name], hint)
            found[input_name] = self._merged(node, values.get(input_name), given, scenario, is_named)
        return found

    def _merged(
        self, node: Node, past: np.ndarray | None, given: np.ndarray, scenario: Observations, is_named: bool
    ) -> np.ndarray:
        array = np.full(self.frame.shape(node), np.nan) if past is None else past.copy()
        is_future, axis = self.is_future(node), time_axis(self.past.network, node) or 0
        if not is_named:
            np.moveaxis(array, axis, -1)[np.moveaxis(is_future, axis, -1)] = np.moveaxis(given, axis, -1).ravel()
            return array
        if (differs := abs(array - given) > 0).any():
            cell = tuple(np.argwhere(differs)[0].tolist())
            message = f"`inputs` gives {self.frame.cell_name(node, cell)} another value than the data does"
            raise DataError(message, scenario.place(node.name, cell), "a scenario starts after the data's last step")
        return np.where(np.isnan(array) & self.frame.exists(node), given, array)

    def _network(self) -> Network:
        """One in which `last` is still the data's last step, except as the end of a range."""
        network, frame = self.past.network, self.past.observations.frame
        last = frame.labels[self.time.name][-1:].tolist()[0]

        def is_last(term: Any) -> bool:
            return isinstance(term, Anchor) and term.dimension in self._times and term.base is End.LAST

        def pinned(term: Any) -> Any:
            if is_last(term) and frame.series:
                message = "`last` would move on with the forecast, and so change what the model says of the data"
                raise InferenceError(message, term.span, "take this line out with `replace`, or name other `targets`")
            return replace(term, base=last) if is_last(term) else with_children(term, pinned)

        def line_with_last(line: Line) -> Line:
            # Only a range that runs up to `last` itself goes on into the future.
            ranges = tuple(
                tuple(map(pinned, ends)) if ends and (is_last(ends[0]) or ends[1].offset) else ends
                for ends in line.ranges
            )
            return replace(line, ranges=ranges, law=pinned(line.law))

        nodes = dict(network.nodes)
        for name, node in self.past.plan.network.nodes.items():
            if node.lines and node.labels in self._times:
                message = f"`{name}` takes the labels of `{self.time.name}`, to which a forecast adds"
                raise InferenceError(message, node.span, "draw it from a DiscreteUniform over the steps' numbers")
            if any(map(is_last, walk(node))):
                nodes[name] = replace(node, lines=tuple(map(line_with_last, node.lines)))
        return Network(network.dimensions, nodes)


def _unflagged(term: Any) -> Any:
    if not isinstance(term, Censored):
        return with_children(term, _unflagged)
    return term.base if term.lower is None and term.upper is None else replace(term, left=None, right=None)


def with_open_time(network: Network) -> Network:
    """One whose time takes whatever labels data gives it."""
    assert network.time
    time = replace(network.time, labels=None, by_row=True, per=None)
    return Network({**network.dimensions, time.name: time}, network.nodes)


def _without_ranges(network: Network) -> Network:
    """For binding values on other labels than those at which lines may be fixed."""
    nodes = {
        name: replace(node, lines=tuple(replace(line, ranges=(None,) * len(line.ranges)) for line in node.lines[:1]))
        for name, node in network.nodes.items()
    }
    return Network(network.dimensions, nodes)
