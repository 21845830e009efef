"""A system with its findings, and the exact answers that follow."""

from collections import ChainMap
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hydedsl.errors import InferenceError
from hydedsl.inference.exact.graph import NO_FACTORS, Block, OutOfReach, Solution, joined, pack
from hydedsl.inference.exact.marginals import Marginals
from hydedsl.inference.exact.system import System
from hydedsl.kernels.factors import Factors, relevant_factors
from hydedsl.kernels.junction import FORCED, MARGINALS, MAXIMISED, MAXIMUM, WANTED
from hydedsl.results.answer import Answer, Marginal

_MOST_JOINT_ENTRIES = 10_000_000


class Impossible(Exception):
    """The findings have probability 0."""


@dataclass(slots=True)
class Case:
    """`found` and `roles` are the kernel's. `extras` is the soft evidence, from which `log_scale` has been taken."""

    system: System
    found: np.ndarray
    roles: np.ndarray
    extras: Factors = NO_FACTORS
    log_scale: float = 0.0

    def weighted(self, name: str, weights: Callable[[np.ndarray], np.ndarray]) -> "Case":
        """With a likelihood for the values of a node that has no dimensions."""
        variables = self.system.variables
        is_variable = name in variables.states
        table = weights(variables.states[name] if is_variable else self.system.known.values[name])
        if not (peak := table.max()):
            raise Impossible
        block = Block(np.array([[variables.ids[name]]] if is_variable else [[]], np.int64), table[None] / peak)
        return Case(
            self.system, self.found, self.roles, joined(self.extras, pack([block])), self.log_scale + np.log(peak)
        )

    def forced(self, names: Collection[str]) -> "Case":
        return replace(self, roles=self._with_role(names, FORCED))

    def unknown(self, names: Sequence[str]) -> list[str]:
        """Those of the nodes that have a discrete cell without a finding."""
        ids, is_open = self.system.variables.ids, np.append(self.found[:, 0] < 0, False)
        return [name for name in names if name in self.system.variables.states and is_open[ids[name]].any()]

    def _with_role(self, names: Collection[str], role: int) -> np.ndarray:
        roles, variables, scalars = self.roles.copy(), self.system.variables, self.system.scalars
        for name in names:
            if name in scalars:
                roles[scalars[name]] |= role
            elif name in variables.states:
                roles[variables.ids[name][variables.ids[name] >= 0]] |= role
        return roles

    def _solve(
        self, roles: np.ndarray, names: Collection[str] = (), probe: Factors = NO_FACTORS, task: int = MARGINALS
    ) -> tuple[Solution, Any, float | None]:
        """The solution, whose beliefs start with those of `probe` or else of the Gaussians; those; the log evidence."""
        system, (extras, gaussians, log_scale) = self.system, self._with_gaussians(names)
        solution = system.graph.solve(self.found, roles, extras if probe is NO_FACTORS else joined(probe, extras), task)
        if not (log_evidence := solution.log_evidence.item()) > -np.inf:
            raise Impossible
        return (
            solution,
            gaussians,
            None if system.log_scale is None else float(log_evidence + log_scale + system.log_scale),
        )

    def _with_gaussians(self, names: Collection[str]) -> tuple[Factors, Any, float]:
        """The extra factors, those of the Gaussian part first; that part, solved for these nodes; the scale."""
        system, variables = self.system, self.system.variables
        if not system.rows:
            return self.extras, None, self.log_scale
        from hydedsl.inference.exact.gaussian import Gaussians

        ids = [variables.ids[name] for name in names if name in variables.ids and name not in variables.states]
        wanted = np.concatenate([np.zeros(0, np.int64), *ids], axis=None)
        gaussians = Gaussians(system.rows, variables.continuous, system.graph.sizes, wanted[wanted >= 0])
        return joined(gaussians.factors, self.extras), gaussians, self.log_scale + gaussians.log_scale

    def _relevant(self, factors: Factors, roles: np.ndarray) -> np.ndarray:
        is_wanted = (roles & (WANTED | MAXIMISED) > 0) | (self.found[:, 0] >= 0)
        return relevant_factors(factors, is_wanted, roles & FORCED > 0)

    def is_possible(self) -> bool:
        try:
            self._solve(self.roles)
        except Impossible:
            return False
        return True

    def answer(self, names: Sequence[str], roles: np.ndarray | None = None) -> Answer:
        """`roles` spares working them out from the names."""
        roles = self._with_role(names, WANTED) if roles is None else roles | self.roles
        try:
            solution, gaussians, log_evidence = self._solve(roles, names)
        except OutOfReach:
            if len(names) < 2:
                raise
            # Each half needs only its own ancestors. With no targets at all, the evidence alone is tried.
            parts = [self.answer(part) for part in ((), names[: len(names) // 2], names[len(names) // 2 :])]
            return Answer(names, ChainMap(*parts).__getitem__, "exact", True, parts[0].log_evidence)  # type: ignore[arg-type]
        marginals = Marginals(self.system, names, roles, solution.marginals[:, 0], gaussians, solution.beliefs)
        return Answer(names, marginals, "exact", True, log_evidence)

    def marginals(self, names: Sequence[str]) -> Marginals:
        roles = self._with_role(names, WANTED)
        solution, gaussians, _ = self._solve(roles, names)
        return Marginals(self.system, names, roles, solution.marginals[:, 0], gaussians, solution.beliefs)

    def loopy(self, names: Sequence[str]) -> Answer:
        from hydedsl.kernels.loopy import propagate

        graph, roles = self.system.graph, self._with_role(names, WANTED)
        if self.system.rows:
            raise OutOfReach("it has latent continuous nodes")
        factors = joined(graph.factors, self.extras)
        used = self._relevant(factors, roles)
        logs, change = propagate(50 * len(factors.values), graph.first, tuple(factors), used, self.found[:, 0].copy())
        if change == np.inf:
            raise Impossible
        starts = graph.first[:-1]
        beliefs = np.exp(logs - np.repeat(np.maximum.reduceat(logs, starts), graph.sizes)) if len(starts) else logs
        beliefs = beliefs / np.repeat(np.add.reduceat(beliefs, starts), graph.sizes) if len(starts) else logs
        marginals = Marginals(self.system, names, roles, beliefs[np.repeat(roles & WANTED > 0, graph.sizes)])
        note = f"Its messages had not settled: they still changed by {change:.1g}." if change > 1e-6 else ""
        return Answer(names, marginals, "loopy", False, note=note)

    def joint(self, names: Sequence[str]) -> pd.Series:
        system = self.system
        marginals = self.answer([name for name in names if name not in system.scalars])
        levels = [system.index(name) if name in system.scalars else marginals[name].index for name in names]
        free = [name for name in names if name in system.scalars]
        shape = [len(system.index(name)) for name in free]
        if (entries := np.prod([float(len(level)) for level in levels])) > _MOST_JOINT_ENTRIES:
            raise InferenceError(f"the joint table would have {entries:.2g} entries", hint="ask for fewer nodes")
        probe = pack([Block(np.array([[system.scalars[name] for name in free]], np.int64), np.ones((1, *shape)))])
        table = self._solve(self.roles, probe=probe)[0].beliefs[: len(probe.values)].reshape(shape)
        for axis, name in enumerate(names):
            if name not in system.scalars:
                table = np.moveaxis(np.multiply.outer(table, marginals[name].to_numpy()), -1, axis)
        index = pd.MultiIndex.from_product(levels, names=names) if len(names) > 1 else levels[0].rename(names[0])
        return pd.Series(table.ravel(), index, name="probability")

    def most_probable(self, names: Sequence[str], is_everything: bool) -> dict[str, Any]:
        roles = self._with_role(names, WANTED | MAXIMISED)
        if is_everything:
            # A node that follows from those maximised can be maximised too, which keeps a good order of elimination.
            hidden = [name for name in self.system.variables.states if "\n" in name and name not in self.system.drawn]
            roles |= self._with_role(hidden if not self.system.drawn else (), MAXIMISED)
        best = Marginals(self.system, names, roles, self._best(roles))
        return {name: _likeliest(best(name), name) for name in names}

    def _best(self, roles: np.ndarray) -> np.ndarray:
        try:
            return self._solve(roles, task=MAXIMUM)[0].marginals[:, 0]
        except OutOfReach:
            graph, found, maximised = self.system.graph, self.found[:, 0], roles & MAXIMISED > 0
            if (maximised | (found >= 0)).all():
                raise
        from hydedsl.inference.exact.search import as_marginals, best_states

        factors = joined(graph.factors, self._with_gaussians(())[0])
        if (best := best_states(graph, factors, self._relevant(factors, roles), found, maximised)) is None:
            raise Impossible
        return as_marginals(best, graph, found, roles & WANTED > 0)


def _likeliest(chances: Marginal, name: str) -> Any:
    """NaN for a cell that is undefined."""
    if isinstance(chances, pd.DataFrame):
        return chances.dropna(how="all").idxmax(axis=1).reindex(chances.index).rename(name)
    return np.nan if chances.isna().all() else chances.index.tolist()[chances.argmax()]


def case_of(system: System, found: np.ndarray | None = None) -> Case:
    return Case(
        system, system.graph.nothing_found() if found is None else found, np.zeros(len(system.graph.sizes), np.int8)
    )
