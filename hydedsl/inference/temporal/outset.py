"""What a chain needs before any series of data is known: its lines step by step, and what a posterior brings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hydedsl.data import Observations, observations_on
from hydedsl.data.dimensions import refuse_too_many_cells
from hydedsl.data.one_step import Step
from hydedsl.data.steps import later_labels
from hydedsl.errors import InferenceError
from hydedsl.evaluate.expressions import Fixed
from hydedsl.inference.question import default_targets
from hydedsl.inference.temporal.positions import needs_all_steps, with_counted_steps
from hydedsl.inference.temporal.reach import longest_lags, refuse_foresight
from hydedsl.inference.temporal.steps import time_axis
from hydedsl.network.expressions import Anchor, End, Ref, walk
from hydedsl.network.frame import Frame, codes_in, label_array
from hydedsl.network.network import Line, Network, Node, Role, reachable
from hydedsl.plan.reach import far_reads
from hydedsl.plan.settling import settle

if TYPE_CHECKING:
    from hydedsl.inference.reuse import Kept
    from hydedsl.results.stored import Fit

_MOST_SPECIAL_STEPS = 100_000


def inherited_labels(fit: "Fit | None", mentioned: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Those of the fit's dimensions, other than the time, of which the data says nothing."""
    if fit is None:
        return {}
    dimensions = fit.network.dimensions
    roots = {name: dimensions[dimensions[name].alias_of or name] for name in fit.frame.labels}
    return {
        name: fit.frame.labels[name]
        for name, root in roots.items()
        if root.labels is None and not root.is_time and root.name not in mentioned
    }


def first_label(network: Network, fit: "Fit | None") -> np.ndarray:
    """Of a series that gives none: the declared one, the fit's, that of the line which starts the model, or 1."""
    time = network.time
    assert time
    if time.labels or (fit and time.name in fit.frame.labels):
        return fit.frame.labels[time.name][:1] if fit and not time.labels else label_array((time.labels or ())[:1])
    starts = [ends[0] for node in network.nodes.values() for line in node.lines for ends in filter(None, line.ranges)]
    bases = [start.base for start in starts if start.dimension == time.name]
    numbers = [] if End.FIRST in bases else [base for base in bases if isinstance(base, int)]
    return np.array([min(numbers, default=1)])


@dataclass(frozen=True)
class Outset:
    """`step` is the data of the first step, and `label` its label. `inherited` dimensions are the fit's own."""

    network: Network
    step: Step
    label: np.ndarray
    fit: "Fit | None"
    inherited: frozenset[str]

    @cached_property
    def time(self) -> str:
        assert self.network.time
        for name, dimension in self.network.dimensions.items():
            if dimension.alias_of == self.network.time.name:
                raise InferenceError(f"`{name}` needs all the steps at once", dimension.span, "use `filter`")
        return self.network.time.name

    @cached_property
    def timed(self) -> list[str]:
        return [name for name, node in self.network.nodes.items() if self.time in node.axes]

    @cached_property
    def _declared(self) -> np.ndarray | None:
        """The time's declared labels from the first step on, if that is among them."""
        labels = label_array(self.network.dimensions[self.time].labels or ())
        return labels[start:] if (start := codes_in(self.label, labels)[0]) >= 0 else None

    def frame(self, steps: int) -> Frame:
        """Of the first steps. Where nothing tells their labels, the later ones repeat the last that is known."""
        declared = self._declared
        labels = self.label if declared is None else declared[:steps]
        later = later_labels(labels, steps - len(labels), declared is not None)
        labels = np.concatenate([labels, labels[-1:].repeat(steps - len(labels)) if later is None else later])
        counted = self.step.frame.counted | ({self.time} if self.step.label is None and declared is None else set())
        frame = Frame({**self.step.frame.labels, self.time: labels}, frozenset(counted))
        refuse_too_many_cells(self.network, frame.labels)
        return frame

    def observations(self, steps: int) -> Observations:
        """With the first step's data in every one."""
        frame, nodes = self.frame(steps), self.network.nodes
        values = {
            name: np.stack([array] * steps, nodes[name].axes.index(self.time)) if name in self.timed else array
            for name, array in self.step.values.items()
        }
        return observations_on(self.network, frame, values)

    @cached_property
    def special_steps(self) -> int:
        """How many steps at the start have lines of their own. All later ones follow the same."""
        ranges = (
            ends
            for name in self.timed
            for line in self.network.nodes[name].lines
            for ends in line.ranges
            if ends and ends[0].dimension == self.time
        )
        steps = [self._step_of(end) for ends in ranges for end in ends if end is ends[0] or end != self._open_end]
        return 1 + max(steps, default=0)

    @property
    def _open_end(self) -> Anchor:
        return Anchor(self.time, End.LAST)

    def _step_of(self, anchor: Anchor) -> int:
        time, step = self.network.time, -1
        assert time
        if anchor.base is End.FIRST:
            step = 0
        elif anchor.base is not End.LAST:
            step = codes_in(label_array([anchor.base]), self.label if self._declared is None else self._declared)[0]
            if step < 0 and isinstance(anchor.base, int) and self.label.dtype.kind == "i" and not time.by_row:
                step = anchor.base - self.label[0]
        if not 0 <= step <= _MOST_SPECIAL_STEPS:
            message = "without the whole series, nothing says which step this is"
            raise InferenceError(message, anchor.span, "count it from the start, as in `first + 3`")
        return int(step) + anchor.offset

    @cached_property
    def lags(self) -> dict[str, int]:
        """The longest at which each node is read. The first steps may also read each other by name."""
        observations = self.observations(self.special_steps + 1)
        nodes = {name: replace(n, lines=()) if name in self._whole else n for name, n in self.counted.nodes.items()}
        blank = {name: np.full(observations.frame.shape(node), np.nan) for name, node in nodes.items()}
        lags = longest_lags(settle(Network(self.network.dimensions, nodes), replace(observations, values=blank)).known)
        for name in self.timed:
            for line in self.network.nodes[name].lines:
                for ref in far_reads(self.network, line, self.time):
                    if (last := self._reads_by_name(self.network.nodes[name], line, ref)) is not None:
                        lags[ref.node] = max(lags.get(ref.node, 0), last)
        return lags

    def _reads_by_name(self, node: Node, line: Line, ref: Ref) -> int | None:
        """The last step of a line that covers only early ones and names one before them, if this is such a read."""
        index = ref.indices[self.network.nodes[ref.node].axes.index(self.time)]
        if (axis := time_axis(self.network, node)) is None:
            return 0 if index == Anchor(self.time, End.FIRST) else None
        if not (ends := line.ranges[axis]) or ends[1].base is End.LAST or not isinstance(index, Anchor):
            return None
        is_earlier = index.base is not End.LAST and self._step_of(index) <= self._step_of(ends[0])
        return self._step_of(ends[1]) if is_earlier else None

    @cached_property
    def _whole(self) -> set[str]:
        """The nodes that rest on steps far from their own."""
        network, fixed = self.network, self.reused[2]
        inside = {id(part) for term in fixed for part in walk(term)}
        far = (
            name
            for name, node in network.nodes.items()
            for line in node.lines
            for ref in far_reads(network, line, self.time)
            if id(ref) not in inside and self._reads_by_name(node, line, ref) is None
        )
        others = (name for name, node in network.nodes.items() if needs_all_steps(node, self.time, fixed))
        return reachable(network.graph, {*far, *others})

    @cached_property
    def counted(self) -> Network:
        """The network for a window of steps, wherever that lies."""
        skipped = (
            0 if self._declared is None else len(self.network.dimensions[self.time].labels or ()) - len(self._declared)
        )
        return with_counted_steps(self.network, skipped, self.reused[2])

    def targets(self, named: Sequence[str] | None, what: str) -> tuple[list[str], list[str]]:
        """The nodes to show, and all that vary and can be followed step by step."""
        network, whole = self.network, self._whole
        drawn = {name for name in self.timed if network.nodes[name].role is Role.RANDOM}
        refuse_foresight(network, whole & {*drawn, *(named or ()), *self.step.values}, what, "steps far from its own")
        followed = [name for name in default_targets(network) if name not in whole]
        return list(followed if named is None else named), list(dict.fromkeys([*followed, *(named or ())]))

    @cached_property
    def reused(self) -> "tuple[Kept | None, dict[str, np.ndarray], Fixed]":
        """The draws of the fit's nodes without time, those of its inputs that the data lacks, and its reductions."""
        if (fit := self.fit) is None:
            return None, {}, {}
        from hydedsl.inference.reuse import Kept, Reuse

        nodes, reuse = self.network.nodes, Reuse(fit, self.observations(self.special_steps + 1), self.inherited)
        kept = Kept(reuse, reuse.kept_cells(dict.fromkeys([*self.timed, *fit.values], np.array(True))))
        inputs = {
            name: reuse.carried(array, nodes[name].axes)
            for name, array in fit.values.items()
            if not nodes[name].lines and name not in self.timed and name not in self.step.values
        }
        return kept, inputs, {term: kept for term, kept in reuse.fixed_reductions().items() if self.time not in kept[0]}
