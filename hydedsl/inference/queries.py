"""Questions about a network whose numbers are all given, and the choice of how to answer each."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from hydedsl.data import Data
from hydedsl.display.scene import Scene
from hydedsl.errors import InferenceError
from hydedsl.evaluate.cells import compact
from hydedsl.inference.blame import impossible_evidence, unmatched_evidence
from hydedsl.inference.choice import answered, smoothed_exactly
from hydedsl.inference.exact.case import Case, Impossible, case_of
from hydedsl.inference.exact.catalogue import Catalogue, catalogue_of
from hydedsl.inference.exact.graph import OutOfReach, refusal
from hydedsl.inference.exact.splitting import gates_of, with_gates_inlined
from hydedsl.inference.exact.system import system_for
from hydedsl.inference.options import check_method, generator, node_names
from hydedsl.inference.question import Question, ask, default_targets, soft_evidence, weights_at
from hydedsl.inference.temporal.chains import LONG, steps_in
from hydedsl.network.expressions import Lag, walk
from hydedsl.network.network import Network, Role
from hydedsl.results.answer import Answer

METHODS = ("auto", "exact", "weighting", "loopy", "particles", "mcmc")


class Queries:
    """It keeps what can be worked out once for a network."""

    def __init__(self, network: Network) -> None:
        self.network, self.as_written = with_gates_inlined(network), network

    @cached_property
    def catalogue(self) -> Catalogue | None:
        return catalogue_of(self.network)

    @cached_property
    def _everything(self) -> list[str]:
        return default_targets(self.network)

    def names(self, targets: Any) -> Sequence[str]:
        if isinstance(targets, str) and targets in self.network.nodes:
            return (targets,)
        return (
            self._everything if targets is None else list(dict.fromkeys(node_names(self.network, targets, "targets")))
        )

    def with_posterior(self, posterior: Any, names: Sequence[str], *given: Any) -> Question:
        from hydedsl.inference.averaged.fitted import ask_with
        from hydedsl.results.stored import read_fit

        return ask_with(read_fit(self.network, posterior), self.network, names, *given)

    def query(
        self, targets: Any, evidence: Data | None, do: Data | None, soft: Any, posterior: Any, method: str, seed: Any
    ) -> Answer:
        check_method(method, METHODS, "queries")
        names = self.names(targets)
        if posterior is not None:
            return self.answer(self.with_posterior(posterior, names, evidence, do, soft), method, seed)
        if method == "loopy" or (self.catalogue and method in ("auto", "exact")):
            roles = self.catalogue.all_wanted if targets is None and self.catalogue else None

            def solve(case: Case, scene: Scene) -> Answer:
                if method == "loopy":
                    return case.loopy(names).set_in(scene)
                is_whole = self.catalogue and case.system is self.catalogue.system
                return case.answer(names, roles if is_whole else None).set_in(scene)

            try:
                return self._on_case(solve, names, evidence, do, soft)
            except OutOfReach as reason:
                if method != "auto":
                    raise refusal(reason, f"{method} inference", "leave `method` out, to sample") from None
        return self.answer(ask(self.network, names, evidence, do, soft), method, seed)

    def answer(self, question: Question, method: str, seed: Any, long: int = LONG) -> Answer:
        """Each target given all the evidence. The engines for chains come first if there are `long` steps or more."""
        if question.kept and method != "particles":
            from hydedsl.inference.averaged.averaging import averaged

            return averaged(question, method, generator(seed)).set_in(self.scene_of(question))
        with self.blaming(question):
            return answered(
                question,
                method,
                partial(self.smoothed_exactly, long=long),
                lambda asked, note: _sampled(asked, method, generator(seed), note),
            ).set_in(self.scene_of(question))

    def scene_of(self, question: Question) -> Scene:
        values, lines, frame = question.observations.values, question.observations.lines, question.observations.frame

        def shown(name: str) -> Any:
            node = self.network.nodes[name]
            if node.axes or np.isnan(value := values[name].item()):
                return None
            return value if node.labels is None else frame.labels_of(node.labels)[int(value) :][:1].tolist()[0]

        findings = set(question.findings)
        seen = {name: shown(name) for name in values if name not in lines or name in findings}
        forced = [name for name in values if name in lines and name not in seen and (compact(lines[name]) < 0).any()]
        return Scene(self.as_written, seen, {name: shown(name) for name in forced}, list(question.soft))

    def smoothed_exactly(self, question: Question, long: int = 1) -> Answer:
        return smoothed_exactly(question, lambda q: self.case_for(q).answer(q.targets), steps_in(question) >= long)

    @contextmanager
    def blaming(self, question: Question) -> Iterator[None]:
        try:
            yield
        except Impossible:
            self.blame(replace(question, targets=()))

    def exactly[T](self, what: str, solve: Callable[[Case], T], names: Sequence[str], evidence: Data | None) -> T:
        try:
            return self._on_case(lambda case, _: solve(case), names, evidence, None, None)
        except OutOfReach as reason:
            raise refusal(reason, what, "`query` can give each node's own distribution by sampling") from None

    def _on_case[T](
        self, solve: Callable[[Case, Scene], T], names: Sequence[str], evidence: Any, do: Any, soft: Any
    ) -> T:
        try:
            if self.catalogue and (case := self.catalogue.case(evidence, do)):
                if soft is not None:
                    case = _weighted(case, soft_evidence(self.network, case.system.known.frame, soft))
                return solve(case, Scene(self.as_written, dict(evidence or ()), dict(do or ()), list(soft or ())))
            question = ask(self.network, names, evidence, do, soft)
            return solve(self.case_for(question), self.scene_of(question))
        except Impossible:
            self.blame(ask(self.network, (), evidence, do, soft))

    def case_for(self, question: Question) -> Case:
        values, lines = question.observations.values, question.observations.lines
        if self.catalogue and (found := self.catalogue.found({n: v[None] for n, v in values.items()}, 1)) is not None:
            case = case_of(self.catalogue.system, found).forced([name for name in values if lines[name] < 0])
        else:
            case = case_of(system_for(question))
        return _weighted(case, question.soft)

    def blame(self, question: Question, place: str | None = None) -> NoReturn:
        """Raises the error for impossible evidence, with as few of the findings as are impossible together."""

        def is_impossible(fewer: Question) -> bool:
            try:
                return not self.case_for(fewer).is_possible()
            except Impossible:
                return True
            except OutOfReach:
                return False

        raise impossible_evidence(question, is_impossible, place) from None

    def finite_names(self, targets: Any, scalars_only: bool) -> Sequence[str]:
        nodes = self.network.nodes
        for name in (names := self.names(targets)):
            if not nodes[name].finite or (scalars_only and nodes[name].axes):
                wanted = "finite and have no dimensions" if scalars_only else "finite"
                raise InferenceError(f"here the targets must be {wanted}, and `{name}` is not", nodes[name].span)
        return names

    def joint(self, targets: Any, evidence: Data | None, posterior: Any) -> pd.Series:
        if not (names := self.finite_names(targets, scalars_only=True)):
            raise InferenceError("a joint distribution needs one target at least")
        if posterior is not None:
            from hydedsl.inference.averaged import together

            return together.joint(self.with_posterior(posterior, names, evidence))
        return self.exactly("the joint distribution", lambda case: case.joint(names), names, evidence)

    def most_probable(self, evidence: Data | None, targets: Any, posterior: Any) -> dict[str, Any]:
        def best_of(names: Sequence[str], given: Any, is_everything: bool = False) -> dict[str, Any]:
            def solve(case: Case) -> dict[str, Any]:
                return case.most_probable(case.unknown(names) if is_everything else names, is_everything)

            return self.exactly("the most probable explanation", solve, names, given)

        if posterior is not None:
            from hydedsl.inference.averaged import together

            names = self._finite() if targets is None else self.finite_names(targets, scalars_only=False)
            question = self.with_posterior(posterior, names, evidence)
            unknown = [name for name in names if name not in question.plan.settled]
            question = replace(question, targets=unknown) if targets is None else question
            if steps_in(question) and not together.may_list(question):
                with suppress(OutOfReach):
                    return self._best_path_with(posterior, question.targets, evidence)
            return together.most_probable(question)
        if self.network.time:
            with suppress(OutOfReach):
                return self._best_path(evidence, targets)
        if targets is not None:
            return best_of(self.finite_names(targets, scalars_only=False), evidence)
        best = best_of([name for name in self._finite() if name not in self._gates], evidence, is_everything=True)
        return best | best_of(self._gates, [evidence, best]) if self._gates else best

    def _best_path(self, evidence: Data | None, targets: Any) -> dict[str, Any]:
        from hydedsl.inference.temporal.markov import MarkovEngine

        names = self._finite() if targets is None else self.finite_names(targets, scalars_only=False)
        # Only this engine leaves out a computed cell whose lag reaches before the first step.
        computed = (node for name in names if (node := self.network.nodes[name]).role is not Role.RANDOM)
        has_lags = any(isinstance(term, Lag) for node in computed for term in walk(node))
        if steps_in(question := ask(self.network, names, evidence)) < LONG and not has_lags:
            raise OutOfReach("the chain is short")
        unknown = [name for name in names if targets is not None or name not in question.plan.settled]
        with self.blaming(question):
            return MarkovEngine(question).most_probable(unknown)

    def _best_path_with(self, posterior: Any, names: Sequence[str], evidence: Data | None) -> dict[str, Any]:
        """The fitted draws of a long path are all different, so it is inferred again within each draw."""
        from hydedsl.inference.averaged.fitted import ask_with
        from hydedsl.inference.temporal.best_path import best_path, with_fitted_data
        from hydedsl.results.stored import read_fit

        assert self.network.time
        afresh = [name for name in self._finite() if self.network.time.name in self.network.nodes[name].axes]
        question = ask_with(fit := read_fit(self.network, posterior), self.network, names, evidence, afresh=afresh)
        return best_path(with_fitted_data(question, fit))

    @cached_property
    def _gates(self) -> list[str]:
        """The nodes that hold a noisy-OR's chance. It has too many values to list, but follows from the causes."""
        gates = gates_of(self.network)
        return [name for name in self._finite() if name in gates and not self.network.graph.out_degree(name)]

    def _finite(self) -> list[str]:
        return [name for name in self._everything if self.network.nodes[name].finite]

    def most_informative(self, target: str, evidence: Data | None, posterior: Any) -> pd.Series:
        [name] = self.finite_names([target], scalars_only=True)
        names = [other for other in self._finite() if other != name and not self.network.nodes[other].axes]
        if posterior is not None:
            from hydedsl.inference.averaged import together

            return together.information(self.with_posterior(posterior, [name, *names], evidence))
        return self.exactly(
            "mutual information", lambda case: _information(case, name, case.unknown(names)), [name, *names], evidence
        )


def _sampled(question: Question, method: str, rng: np.random.Generator, note: str) -> Answer:
    from hydedsl.inference import weighting
    from hydedsl.inference.temporal import particles

    if method == "particles":
        return particles.smoothed(question, rng, note)
    obstacle = None if method == "mcmc" else weighting.obstacle_to_weighting(question)
    try:
        if method == "weighting":
            if obstacle:
                raise obstacle
            return weighting.by_weighting(question, rng, note, insist=True)
        if method == "auto" and not obstacle:
            try:
                return weighting.by_weighting(question, rng, note, insist=False)
            except weighting.Collapsed:
                note += " The weights of independent draws collapsed."
        return weighting.by_mcmc(question, rng, note)
    except weighting.NoAgreement:
        raise unmatched_evidence(question, partial(weighting.seems_impossible, rng=rng)) from None


def _information(case: Case, target: str, names: Sequence[str]) -> pd.Series:
    """How far each node's distribution moves, on average, once the target is known: which is the same the other way."""
    before, bits = case.answer([target, *names]), pd.Series(0.0, list(names), name="bits")
    for state, chance in zip(case.system.variables.states.get(target, ()), before[target], strict=False):
        after = (
            case.weighted(target, partial(weights_at, (np.array([state]), np.ones(1)))).answer(names) if chance else {}
        )
        for name, marginal in after.items():
            p, q = marginal.to_numpy(), before[name].to_numpy()
            bits[name] += chance * p[p > 0] @ np.log2(p[p > 0] / q[p > 0])
    return bits.clip(lower=0).sort_values(ascending=False, kind="stable")


def _weighted(case: Case, soft: Any) -> Case:
    for name, weighted in soft.items():
        case = case.weighted(name, partial(weights_at, weighted))
    return case
