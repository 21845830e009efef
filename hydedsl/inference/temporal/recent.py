"""The few steps that a tracker keeps, as a question about the next one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hydedsl.data import Observations
from hydedsl.errors import DataError
from hydedsl.evaluate.expressions import Fixed
from hydedsl.inference.question import Held, Question
from hydedsl.inference.temporal.inputs import require_inputs
from hydedsl.inference.temporal.outset import Outset
from hydedsl.inference.temporal.positions import STEPS_BEFORE
from hydedsl.inference.temporal.routine import Routines, StepQuestion
from hydedsl.inference.temporal.steps import at_step, time_axis
from hydedsl.inference.widening import DRAWS, with_draws
from hydedsl.network.frame import Frame
from hydedsl.network.network import Network, reachable


@dataclass(frozen=True)
class Recent:
    """`lines` are those of the first steps, of which the last stands for all later ones.

    `values` has what is known of the nodes without time, and of the others at the `labels` that lags can reach.
    The `settled` nodes without time need no lines any more. `copied` nodes have a first axis over a posterior's draws.
    """

    network: Network
    frame: Frame
    targets: Sequence[str]
    lines: Mapping[str, np.ndarray]
    lags: Mapping[str, int]
    fixed: Fixed
    values: Mapping[str, np.ndarray]
    labels: np.ndarray
    routines: Routines
    kept: Held | None = None
    count: int = 0
    settled: frozenset[str] = frozenset()
    copied: frozenset[str] = field(default_factory=frozenset)

    @classmethod
    def at(cls, outset: Outset, targets: Sequence[str], draws: int) -> "Recent":
        """Before the first step, with up to so many of the posterior's draws."""
        (kept, inputs, fixed), observations = outset.reused, outset.observations(outset.special_steps + 1)
        values = inputs | {name: array for name, array in outset.step.values.items() if name not in outset.timed}
        held = None
        if kept:
            which = np.arange(count := min(draws, kept.count)) * kept.count // count
            held = Held(kept.cells, {name: kept.whole_draws(name, which) for name in kept.cells}, count)
        network, frame, lines = outset.counted, observations.frame, observations.lines
        return cls(network, frame, targets, lines, outset.lags, fixed, values, outset.label[:0], Routines(), held)

    @property
    def depth(self) -> int:
        """One step at least, since a belief about nodes without time needs an earlier step to stand on."""
        return max([1, *self.lags.values()])

    def in_each_draw(self) -> "Recent":
        """One that needs no posterior, since it has a series for each draw."""
        if not (kept := self.kept):
            return self
        copied = frozenset(reachable(self.network.graph, [*self.targets, *kept.cells]))
        network, fixed = with_draws(self.network, copied, self.fixed)
        lines, values = dict(self.lines), dict(self.values)
        for name, mask in kept.cells.items():
            lines[name] = np.where(mask, -1, lines[name])
            values[name] = np.where(mask, kept.arrays[name], values.get(name, np.nan))
        frame = replace(self.frame, labels={**self.frame.labels, DRAWS: np.arange(kept.count)})
        for name in copied & lines.keys():
            lines[name] = np.broadcast_to(lines[name], (kept.count, *lines[name].shape))
        for name in copied & values.keys():
            values[name] = np.broadcast_to(values[name], frame.shape(network.nodes[name]))
        return replace(
            self,
            network=network,
            frame=frame,
            lines=lines,
            fixed=fixed,
            values=values,
            routines=Routines(),
            kept=None,
            copied=copied,
        )

    def question(self, label: np.ndarray, data: Mapping[str, np.ndarray], is_held: bool = False) -> Question:
        """Only its last step has lines. If the nodes without time are `is_held`, they have none after the first."""
        network = self.network
        assert network.time
        frame = replace(self.frame, labels={**self.frame.labels, network.time.name: np.append(self.labels, label)})
        values, lines, brought = dict(self.values), dict(self.lines), {}
        data = {**data, STEPS_BEFORE: np.array(self.count)}
        for name, node in network.nodes.items():
            if (axis := time_axis(network, node)) is not None:
                values[name], now = np.full(frame.shape(node), np.nan), at_step(axis, -1)
                values[name][at_step(axis, slice(-1))] = self.values.get(name, np.nan)
                if node.lines:
                    brought[name], lines[name] = np.isnan(values[name]), np.full(frame.shape(node), -1)
                    lines[name][now] = self.lines[name].take(min(self.count, self.lines[name].shape[axis] - 1), axis)
                    brought[name][now] = False
                values[name][now] = data.get(name, np.nan)
                continue
            values.setdefault(name, np.full(frame.shape(node), np.nan))
            if name in data and (~(values[name] == data[name]) & ~np.isnan(data[name])).any():
                message = f"`{name}` has no time, and is not what it was at the first step"
                raise DataError(message, hint=f"give it with the first step; or write `{name}[{network.time.name}]`")
            if node.lines and self.count and (is_held or name in self.settled):
                brought[name], lines[name] = np.isnan(values[name]), np.full(frame.shape(node), -1)
        brought = {name: mask for name, mask in brought.items() if mask.any()}
        kept = None if self.count else self.kept
        question = StepQuestion(
            network, Observations(frame, values, lines), self.targets, {}, kept, self.fixed, True, brought
        )
        may_repeat = self._is_under_way and not is_held
        if not (may_repeat and self.routines.recall(question)):
            self._require_inputs(question)
            if may_repeat:
                self.routines.remember(question)
        return question

    def joined(self, other: "Recent", dimension: str) -> "Recent | None":
        """One for the series of both, once neither is at steps that have lines of their own."""
        if (
            not (self._is_under_way and other._is_under_way)
            or self.settled != other.settled
            or STEPS_BEFORE in self.network.nodes
        ):
            return None
        if self.values.keys() != other.values.keys() or self.fixed.keys() != other.fixed.keys():
            return None
        nodes = self.network.nodes

        def both(axes: Sequence[str], ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
            return np.concatenate([ours, theirs], axes.index(dimension)) if dimension in axes else ours

        def latest(recent: Recent, name: str) -> np.ndarray:
            return recent.lines[name][at_step(time_axis(self.network, nodes[name]), slice(-1, None))]

        labels = both([dimension], self.frame.labels[dimension], other.frame.labels[dimension])
        return replace(
            self,
            frame=replace(self.frame, labels={**self.frame.labels, dimension: labels}),
            routines=Routines(),
            lines={name: both(nodes[name].axes, latest(self, name), latest(other, name)) for name in self.lines},
            fixed={term: (axes, both(axes, a, other.fixed[term][1])) for term, (axes, a) in self.fixed.items()},
            values={name: both(nodes[name].axes, array, other.values[name]) for name, array in self.values.items()},
        )

    @property
    def _is_under_way(self) -> bool:
        axes = ((lines, time_axis(self.network, self.network.nodes[name])) for name, lines in self.lines.items())
        return self.count >= max(self.depth, *(0 if axis is None else lines.shape[axis] - 1 for lines, axis in axes))

    def _require_inputs(self, question: Question) -> None:
        """What later steps read must be defined now, since this step will not come again."""
        hint, frame = "give it with this step", question.observations.frame
        require_inputs(question, lambda piece: piece if piece.node.name in self.lags else None, hint)
        for node in map(self.network.nodes.__getitem__, question.ancestors(question.targets) & self.lags.keys()):
            if not node.lines and (is_blank := np.isnan(question.observations.values[node.name])).any():
                cell = frame.cell_name(node, np.argwhere(is_blank)[0])
                raise DataError(f"{cell} is missing, but later steps depend on it", hint=hint)

    def after(self, question: Question) -> "Recent":
        network, plan, values = self.network, question.plan, dict(self.values)
        assert network.time
        labels = plan.frame.labels[network.time.name]
        kept = slice(max(0, len(labels) - self.depth), None)
        for name, node in plan.network.nodes.items():
            if (axis := time_axis(network, node)) is not None:
                values[name] = np.array(plan.known.values[name][at_step(axis, kept)])
            elif name in plan.settled:
                values[name] = np.array(plan.known.values[name])
        settled = frozenset(name for name in plan.settled if time_axis(network, network.nodes[name]) is None)
        return replace(self, values=values, labels=labels[kept], count=self.count + 1, settled=settled)
