"""What the compiler does to a plan before it is sampled. Each pass keeps the posterior."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from math import prod

import numpy as np

from hydedsl.elimination.alike import Kinds, fingerprint
from hydedsl.evaluate.pieces import Piece
from hydedsl.plan.chains import Chain
from hydedsl.plan.conjugacy import with_conjugates_apart
from hydedsl.plan.hierarchy import Evidence, hierarchical
from hydedsl.plan.likeness import Likeness, folded
from hydedsl.plan.linear import Linear
from hydedsl.plan.markov import markov_chains
from hydedsl.plan.noise import in_noise_form
from hydedsl.plan.planner import Plan
from hydedsl.plan.regression import Regression, regression_of
from hydedsl.plan.slabs import with_slabs_apart
from hydedsl.plan.state_space import state_spaces
from hydedsl.plan.summing import Sums, plan_sums, summable

_ROWS_WORTH_SHRINKING = 50
_CHEAP_ENTRIES = 20_000
_MOST_GIBBS_CELLS_BESIDE_A_SUM = 64


@dataclass(frozen=True, eq=False)
class Passes:
    """`plan` is what is left for the sampler. With nothing else given, that is sampled as it is written.

    `conjugate` nodes have moved to its `afterwards`. `tallies` says which rows of an observed piece are alike.
    """

    plan: Plan
    conjugate: list[str] = field(default_factory=list)
    sums: Sums | None = None
    regressions: Mapping[Piece, Regression] = field(default_factory=dict)
    tallies: Mapping[Piece, Kinds] = field(default_factory=dict)
    hierarchical: list[Piece] = field(default_factory=list)
    entangled: list[Piece] = field(default_factory=list)
    chains: Sequence[Chain] = ()

    @property
    def filtered(self) -> list[str]:
        return [name for chain in self.chains for name in chain.names]

    @cached_property
    def taken(self) -> frozenset[Piece]:
        """The pieces whose densities are part of a sum or a filter."""
        return frozenset(self.sums.pieces if self.sums else ()).union(*(chain.pieces for chain in self.chains))

    @property
    def summed(self) -> list[str]:
        return list(self.sums.states) if self.sums else []

    @property
    def stepped(self) -> list[str]:
        """The discrete nodes that are left for Gibbs steps."""
        return [name for name in self.plan.discrete if name not in (*self.summed, *self.filtered)]

    @property
    def sampled(self) -> list[Piece]:
        """The latent pieces that a sampler moves."""
        fixed = {*self.summed, *self.filtered} - set(self.sums.moving if self.sums else ())
        return [piece for piece in self.plan.latent if piece.node.name not in fixed]


def run_passes(plan: Plan, sum_out: bool = True, conjugacy: bool = True) -> Passes:
    # Slabs go first, so that their choices can be summed out and they can be conjugate or hierarchical. Conjugacy can
    # take observed pieces away. A sum takes whole pieces, and counts their like rows itself.
    plan = with_slabs_apart(plan)
    plan, conjugate = with_conjugates_apart(plan) if conjugacy else (plan, [])
    return _for_the_sampler(plan, conjugate, sum_out)


def with_noise_forms(passes: Passes, evidence: Mapping[Piece, Evidence]) -> Passes:
    """Unless that would make the sums much more costly, since a cell's children then depend on its discrete parents."""
    if not evidence:
        return passes
    changed = _for_the_sampler(in_noise_form(passes.plan, evidence), passes.conjugate, sum_out=True)
    before, after = (each.sums.entries if each.sums else 0 for each in (passes, changed))
    return changed if not changed.stepped and after <= 4 * before + _CHEAP_ENTRIES else passes


def _for_the_sampler(plan: Plan, conjugate: list[str], sum_out: bool) -> Passes:
    plan, levels, entangled = hierarchical(plan)
    passes = Passes(plan, conjugate, chains=[*(markov_chains(plan) if sum_out else ()), *state_spaces(plan)])
    passes = replace(passes, sums=_sums(plan, passes.filtered) if sum_out else None)
    long = [p for p in plan.observed if prod(p.cells.shape) >= _ROWS_WORTH_SHRINKING and p not in passes.taken]
    likeness, linear = cache(lambda: Likeness(plan)), cache(lambda: Linear(plan))
    regressions = {piece: found for piece in long if (found := regression_of(plan, piece, linear(), likeness()))}
    tallies = {
        piece: kinds
        for piece in long
        if piece not in regressions and _repeats(_values(plan, piece))
        if (kinds := _repeats(likeness().of_cells(piece)))
    }
    levels = [piece for piece in levels if piece not in passes.taken]
    entangled = [piece for piece in entangled if piece.node.name not in passes.filtered]
    return replace(passes, regressions=regressions, tallies=tallies, hierarchical=levels, entangled=entangled)


def _sums(plan: Plan, filtered: Sequence[str]) -> Sums | None:
    """Beside a sum, Gibbs steps take the whole density for each cell, which is too slow for many."""
    if not (sums := plan_sums(plan, {name: each for name, each in summable(plan).items() if name not in filtered})):
        return None
    left = [p for p in plan.latent if p.node.name in plan.discrete and p.node.name not in (*sums.states, *filtered)]
    carriers = plan.computed_from([piece.node.name for piece in left])
    meet = any(piece.node.name in carriers or piece.parents & carriers for piece in sums.pieces)
    return None if meet and sum(prod(piece.cells.shape) for piece in left) > _MOST_GIBBS_CELLS_BESIDE_A_SUM else sums


def _values(plan: Plan, piece: Piece) -> np.ndarray:
    return folded(fingerprint(piece.cells.read(plan.known.values[piece.node.name])), len(piece.cells.shape)).ravel()


def _repeats(prints: np.ndarray) -> Kinds | None:
    kinds = Kinds.if_worthwhile(prints)
    return kinds if len(kinds.first) < len(prints) else None
