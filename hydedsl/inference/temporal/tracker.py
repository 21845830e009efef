"""An online filter."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hydedsl.data import Data
from hydedsl.data.labels import union
from hydedsl.data.like_steps import LikeSteps
from hydedsl.data.one_step import Step, StepReader
from hydedsl.display.scene import Scene
from hydedsl.errors import DataError, counted
from hydedsl.inference.question import default_targets
from hydedsl.inference.temporal.clock import Clock
from hydedsl.inference.temporal.followers import Follower, follower_for, joined
from hydedsl.inference.temporal.outset import Outset, first_label, inherited_labels
from hydedsl.network.frame import codes_in
from hydedsl.network.labels import label_text
from hydedsl.network.network import Network, Role, reachable
from hydedsl.plan.reach import far_reads
from hydedsl.results.answer import Answer, Deferred, Intervals, Marginal, no_error


class _Cohort(NamedTuple):
    """Series that are followed together. Without `per` there is one, and it has no `members`."""

    members: np.ndarray | None
    follower: Follower


class Tracker:
    """Make one with `Model.tracker`. It can be pickled, and an update that fails leaves it as it was."""

    def __init__(
        self, network: Network, targets: Sequence[str] | None, posterior: Any, method: str, rng: np.random.Generator
    ) -> None:
        assert network.time
        self._network, self._time, self._reader = network, network.time, StepReader(network)
        self._targets, self._method, self._rng, self._fit = targets, method, rng, None
        if posterior is not None:
            from hydedsl.results.stored import read_fit

            self._fit = read_fit(network, posterior)
        self._clock, self._cohorts = Clock(self._time, first_label(network, self._fit)), list[_Cohort]()
        self._labels: Mapping[str, np.ndarray] = {}
        self._inherited = frozenset[str]()
        self._like: LikeSteps | None = None
        self._shared: dict[str, np.ndarray] = {}  # The data without time that series which begin later need too.

    @property
    def steps(self) -> int:
        """How many it has taken, absent ones included."""
        return self._clock.count

    def __repr__(self) -> str:
        return f"<hydedsl.Tracker after {counted(self.steps, 'step')}>"

    def update(self, data: Data | pd.Series | None = None) -> Answer:
        """Takes one step's data, without the time dimension, and gives the nodes at that step given all so far."""
        per, mentioned = self._time.per, self._reader.mentioned(data) if self._time.per or not self.steps else {}
        labels = dict(self._labels) if self.steps else inherited_labels(self._fit, mentioned)
        inherited, present = self._inherited if self.steps else frozenset(labels), mentioned.get(per or "")
        if per in labels and present is not None and self._network.dimensions[per].labels is None:
            labels[per] = union([labels[per], present])
        step = self._like.read(data) if self._like else self._reader.read(data, labels)
        times, cohorts, rng = self._clock.up_to(step.label)[:, None], list(self._cohorts), self._rng
        answers: list[Answer] = []
        for place, label in enumerate(times, 1):
            is_present = place == len(times)
            own = step if is_present else step._replace(values=self._without_time(step.values))
            if (is_present or not (per or cohorts)) and (new := self._newcomers(step, present, cohorts)) is not False:
                first = self._part(own._replace(values=self._shared | own.values), new)
                outset = Outset(self._network, first, label, self._fit, inherited)
                rng = deepcopy(rng)
                cohorts.append(_Cohort(new, follower_for(outset, self._targets, self._method, rng.spawn(1)[0])))
            found = [follower.after(label, self._part(own, members).values) for members, follower in cohorts]
            answers = [answer for answer, _ in found]
            cohorts = [cohort._replace(follower=follower) for cohort, (_, follower) in zip(cohorts, found, strict=True)]
        if not self.steps:
            self._like = None if per else LikeSteps(self._reader, step.frame.labels)
            shared = self._without_time(step.values).items()
            self._shared = {name: array for name, array in shared if per not in self._network.nodes[name].axes}
        self._cohorts, self._clock, self._rng = self._merged(cohorts), self._clock.after(times[:, 0]), rng
        self._labels, self._inherited, self._fit = step.frame.labels, inherited, self._fit if per else None
        members = cohorts[0].members
        is_in_order = members is None or (np.diff(codes_in(members, step.frame.labels[per or ""])) > 0).all()
        answer = answers[0] if len(answers) == 1 and is_in_order else self._joined(answers, step)
        seen = {name: None for name, array in step.values.items() if not np.isnan(array).all()}
        return answer.set_in(Scene(self._network, seen))

    def _merged(self, cohorts: Sequence[_Cohort]) -> list[_Cohort]:
        """A step's time goes by the cohorts, and hardly by the series in them."""
        merged: list[_Cohort] = []
        for cohort in cohorts:
            for place, (members, follower) in enumerate(merged):
                if both := joined(follower, cohort.follower, self._time.per or ""):
                    merged[place] = _Cohort(np.concatenate([members, cohort.members]), both)
                    break
            else:
                merged.append(cohort)
        return merged

    def _without_time(self, values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: a for name, a in values.items() if self._time.name not in self._network.nodes[name].axes}

    def _newcomers(self, step: Step, present: np.ndarray | None, cohorts: Sequence[_Cohort]) -> Any:
        """The labels of the series that begin at this step: None without `per`, and False if there are none."""
        if (per := self._time.per) not in step.frame.labels or per is None:
            return False if cohorts else None
        labels = step.frame.labels[per]
        is_new = np.ones(len(labels), bool) if present is None else codes_in(labels, present) >= 0
        for members, _ in cohorts:
            is_new &= codes_in(labels, labels if members is None else members) < 0
        if not is_new.any() or (cohorts and present is None and self._network.dimensions[per].labels is not None):
            return False
        if cohorts and (name := self._link(per)):
            message = f"`{per}` {label_text(labels[is_new].tolist()[0])} cannot begin late, because `{name}` links all"
            raise DataError(message, hint="give each series a row from the first step on, or use `filter`")
        return labels[is_new]

    def _link(self, per: str) -> str | None:
        """A node that keeps the series from being followed apart."""
        network, kept = self._network, set(self._fit.sampled) if self._fit else set()
        timed = {name for name, node in network.nodes.items() if self._time.name in node.axes}
        drawn = (n for n in default_targets(network) if network.nodes[n].role is Role.RANDOM and n not in kept - timed)
        uncertain = reachable(network.graph, drawn)
        for name, node in network.nodes.items():
            has_start = name in timed and any(any(line.ranges) for line in node.lines)
            if any(far_reads(network, node, per)) or (per not in node.axes and (has_start or name in uncertain)):
                return name
        return None

    def _part(self, step: Step, members: np.ndarray | None) -> Step:
        """The data of some series."""
        if members is None or (per := self._time.per) is None:
            return step
        codes, values = codes_in(members, step.frame.labels[per]), {}
        for name, array in step.values.items():
            axes = [axis for axis in self._network.nodes[name].axes if axis != self._time.name]
            values[name] = array.take(codes, axes.index(per)) if per in axes else array
        return Step(replace(step.frame, labels={**step.frame.labels, per: members}), values, step.label)

    def _joined(self, answers: Sequence[Answer], step: Step) -> Answer:
        """One answer for all the cohorts, with the series in their order."""

        def in_one(name: str, parts: Sequence[Marginal]) -> Marginal:
            axes = [axis for axis in self._network.nodes[name].axes if axis != self._time.name]
            if self._time.per not in axes:
                return parts[0]
            columns = parts[0].columns
            for part in parts:
                columns = columns if part.columns.equals(columns) else columns.union(part.columns)
            table = pd.concat([part.reindex(columns=columns, fill_value=0.0) for part in parts])
            codes = [
                pd.Index(step.frame.labels[axis]).get_indexer(table.index.get_level_values(level))
                for level, axis in enumerate(axes)
            ]
            return table.iloc[np.lexsort(codes[::-1])]

        def error(name: str) -> Marginal:
            return in_one(name, [each.error[name] if each.error else no_error(each[name]) for each in answers])

        def interval(name: str) -> pd.DataFrame | None:
            parts = [each.interval[name] for each in answers if name in each.interval]
            return in_one(name, parts) if len(parts) == len(answers) else None

        loosest, logs = min(answers, key=lambda each: each.exact), [each.log_evidence for each in answers]
        marginals = Deferred(loosest.names, lambda name: in_one(name, [each[name] for each in answers]))
        # With a posterior, the cohorts' evidence is not independent.
        log_evidence = None if None in logs or self._fit else sum(filter(None, logs))
        errors = Deferred(loosest.names, error) if loosest.error else None
        whole = replace(loosest, compute=marginals.__getitem__, log_evidence=log_evidence, error=errors, sample=None)
        return replace(whole, interval=Intervals(loosest.names, interval))
