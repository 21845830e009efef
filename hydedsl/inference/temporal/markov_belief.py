"""What a discrete chain hands on from one step to the next."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from hydedsl.evaluate.expressions import Evaluator
from hydedsl.inference.exact.graph import OutOfReach
from hydedsl.inference.question import default_targets
from hydedsl.network.expressions import Anchor, Lag, Position, references
from hydedsl.network.network import Network
from hydedsl.plan.reach import lags_in
from hydedsl.plan.trellis import Member, Trellis
from hydedsl.plan.windows import is_open_ended


def carried(network: Network, known: Evaluator) -> dict[str, int]:
    """The nodes that vary and that later steps can read, each with the number of its steps that they can."""
    assert network.time
    time, varying, found = network.time.name, set(default_targets(network)), dict[str, int]()
    lines = [(node, line) for node in network.nodes.values() if time in node.axes for line in node.lines]
    for node, line in lines:
        for ref in (ref for ref in references(line.law) if ref.node in varying):
            axes = network.nodes[ref.node].axes
            index = ref.indices[axes.index(time)] if time in axes else Position(time)
            if isinstance(index, Lag):
                found[ref.node] = max(found.get(ref.node, 1), next(lags_in(known, ref))[1])
            elif time not in axes:
                found[ref.node] = 1
            elif index != Position(time):
                ends = line.ranges[node.axes.index(time)]
                if not (isinstance(index, Anchor) and ends and ends[0].base == ends[1].base == index.base):
                    raise OutOfReach(
                        f"`{node.name}` reads `{ref.node}` at steps that are not just before its own", node.name
                    )
                if (longest := ends[1].offset - index.offset) > 0:
                    found[ref.node] = max(found.get(ref.node, 1), longest)
    return found


@dataclass(frozen=True)
class MarkovBelief:
    """`logs` has the axes of the `series`, and one for the combinations of the `members` as a trellis numbers them."""

    members: list[Member]
    states: Mapping[str, np.ndarray]
    series: tuple[str, ...]
    logs: np.ndarray
    seeds: Mapping[str, np.ndarray]  # The values that each open-ended node may have.

    @classmethod
    def of(cls, trellis: Trellis, held: Mapping[str, int], logs: np.ndarray) -> "MarkovBelief":
        """From log chances by series and state."""
        members = [(name, lag) for name, lag in trellis.held if lag < held.get(name, 0)]
        if members != trellis.held:
            order = np.argsort(trellis.codes(members, trellis.held), kind="stable")
            logs = np.logaddexp.reduce(logs[:, order].reshape(len(logs), trellis.size(members), -1), axis=2)
        possible = (logs > -np.inf).any(axis=0)
        seeds = {
            name: np.unique([trellis.values(member, members)[possible] for member in members if member[0] == name])
            for name in held
            if is_open_ended(trellis.links.known.network.nodes[name])
        }
        states = {name: trellis.states[name] for name in held}
        return cls(members, states, tuple(trellis.links.series), logs.reshape((*trellis.panel, -1)), seeds)

    def is_laid_out_as(self, other: "MarkovBelief") -> bool:
        """Whether it asks the same of a trellis."""
        is_alike = (self.members, self.series) == (other.members, other.series)
        return is_alike and all(np.array_equal(each, other.seeds[name]) for name, each in self.seeds.items())

    def joined(self, other: "MarkovBelief", dimension: str) -> "MarkovBelief | None":
        is_alike = (self.members, self.series) == (other.members, other.series) and dimension in self.series
        if not is_alike or not all(np.array_equal(each, other.states[name]) for name, each in self.states.items()):
            return None
        seeds = {name: np.union1d(each, other.seeds[name]) for name, each in self.seeds.items()}
        return replace(self, logs=np.concatenate([self.logs, other.logs], self.series.index(dimension)), seeds=seeds)

    def starts(self, trellis: Trellis) -> np.ndarray:
        """By series and state of a trellis, whose nodes may have other values, and whose states may join series."""
        known, count = trellis.links.known, len(trellis.sources)
        if self.members == trellis.held and list(self.series) == trellis.links.series and not self.seeds:
            return np.ascontiguousarray(self.logs).reshape(-1, count)
        starts = np.zeros((prod(trellis.panel), count))
        for member in (member for member in trellis.held if member not in self.members):
            starts[_differs_from_known(trellis, member)] = -np.inf
        if not self.members:
            return starts
        joined = [axis for axis in self.series if axis not in trellis.links.series]
        copies = prod(len(known.frame.labels[axis]) for axis in joined)
        codes = np.zeros((count, copies), np.int64)
        for name, lag in self.members:
            axes, states = (
                [known.network.nodes[name].axes[axis] for axis in trellis.entry_axes(name)],
                self.states[name],
            )
            values = trellis.values((name, lag), trellis.held)
            values = np.moveaxis(values, [1 + axes.index(axis) for axis in joined], range(1, 1 + len(joined)))
            for entry in np.moveaxis(values.reshape(count, copies, -1), -1, 0):
                code = np.searchsorted(states, entry).clip(max=len(states) - 1)
                starts[:, (states[code] != entry).any(axis=1)] = -np.inf
                codes = codes * len(states) + code
        order = [self.series.index(axis) for axis in (*trellis.links.series, *joined)]
        logs = self.logs.transpose([*order, len(order)]).reshape(prod(trellis.panel), copies, -1)
        return np.ascontiguousarray(starts + logs[:, np.arange(copies), codes].sum(axis=2))


def _differs_from_known(trellis: Trellis, member: Member) -> np.ndarray:
    """By series and state before the last step. What is not known is not read, and the first value will do."""
    (name, lag), series = member, prod(trellis.panel)
    values = trellis.values(member, trellis.held).reshape(len(trellis.sources), -1)
    known = np.full((series, values.shape[1]), np.nan)
    if trellis.links.is_timed(name) and (step := trellis.steps - 2 - lag) >= 0:
        known = (
            trellis.links.known.values[name].transpose(trellis.order(name)).reshape(series, trellis.steps, -1)[:, step]
        )
    return (np.nan_to_num(known, nan=trellis.states[name][0])[:, None] != values).any(axis=2)
