"""Draws from the model itself: from its priors, or from a posterior onwards."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from math import prod

import numpy as np
import xarray as xr

from hydedsl.data import Observations
from hydedsl.evaluate.choosers import AtRandom
from hydedsl.evaluate.expressions import Evaluator
from hydedsl.evaluate.forward import fill
from hydedsl.evaluate.order import in_order
from hydedsl.inference.averaged.scoring import given_seen_entries
from hydedsl.inference.memory import require_room
from hydedsl.inference.question import overridden
from hydedsl.inference.reuse import Reuse, with_reduced_data
from hydedsl.network.distributions import FAMILIES
from hydedsl.network.laws import base_draw
from hydedsl.network.network import Network, reachable
from hydedsl.plan import Plan, make_plan
from hydedsl.results.convergence import warn_of_lost_draws
from hydedsl.results.stored import Fit
from hydedsl.results.tree import Groups, tree_of


def simulate(
    network: Network,
    observations: Observations,
    draws: int,
    fit: Fit | None,
    do: Mapping[str, np.ndarray],
    rng: np.random.Generator,
    source: str,
) -> xr.DataTree:
    observed = {name for name in observations.values if network.nodes[name].lines}
    reuse = Reuse(fit, observations) if fit else None
    given, affected = improper_cells(network, observations, observed), {}
    if reuse:
        reuse.refuse_partial_pools()
        affected = reuse.affected_by(do)
        given |= reuse.kept_draws(redrawn=affected | dict.fromkeys(reuse.fit.values, np.array(True)))
    fixed = reuse.fixed_reductions() if reuse else {}
    forced_inputs = {name: array for name, array in do.items() if not network.nodes[name].lines}
    inputs = overridden(with_reduced_data(network, observations, fixed), forced_inputs)
    given = overridden(given, {name: array for name, array in do.items() if name not in forced_inputs})
    # As in `sample`, a blank row, or a step that the data skips, may lack its inputs too.
    with_blanks = {name for name in observed if 0 < np.isnan(observations.values[name]).mean() < 1}
    plan = make_plan(
        network,
        replace(observations, values=inputs),
        requested=() if reuse and reuse.is_same_data else network.nodes.keys() - with_blanks,
        given={name: known_cells(network, name, array) for name, array in given.items()},
        hidden=observed,
        fixed=fixed,
    )
    layout = fit.layout if fit else (1, draws)
    evaluator = draw_the_rest(plan, plan.afterwards, given, prod(layout), rng)
    names = _changed(plan, reuse, affected, source) if reuse else plan.unsettled
    nodes = {name: _by_chain(plan, evaluator, name, layout) for name in names}
    maker, attrs = Groups(plan), {"method": "forward", "source": source}
    groups = {"posterior_predictive" if fit else "prior": maker.nodes(nodes)} | maker.data()
    if fit:
        coords = {dim: fit.tree["posterior"].coords[dim].values for dim in ("chain", "draw")}
        groups["posterior_predictive"] = groups["posterior_predictive"].assign_coords(coords)
    elif observed:
        groups["prior_predictive"] = groups["prior"][[maker.names.nodes[name] for name in nodes if name in observed]]
    return tree_of(groups, attrs)


def known_cells(network: Network, name: str, array: np.ndarray) -> np.ndarray:
    """The cells that have a value, in every draw if the array has draws."""
    return ~np.isnan(array).any(axis=tuple(range(array.ndim - len(network.nodes[name].axes))))


def draw_the_rest(
    plan: Plan, pieces: list, given: Mapping[str, np.ndarray], draws: int, rng: np.random.Generator
) -> Evaluator:
    """All that is known or given, with these pieces drawn or computed from it."""
    cells = {piece.node.name: piece.mask.size for piece in pieces}
    require_room(1.25 * draws * sum(cells.values()), cells, "ask for fewer draws, or select some of the posterior's")
    known = plan.known.values
    evaluator = plan.known.given(overridden(given, {name: known[name] for name in given}))
    choose = AtRandom(plan.frame, rng, plan.lacks_inputs)
    fill(evaluator, in_order(pieces, plan.known), draws, given_seen_entries(choose, plan))
    warn_of_lost_draws(choose.lost)
    return evaluator


def improper_cells(network: Network, observations: Observations, observed: Collection[str]) -> dict[str, np.ndarray]:
    """The data of cells that cannot be drawn."""
    cells = {}
    for name in observed:
        draws = [base_draw(line.law) for line in network.nodes[name].lines]
        if flat := [number for number, draw in enumerate(draws) if draw and not FAMILIES[draw.family].proper]:
            cells[name] = np.where(np.isin(observations.lines[name], flat), observations.values[name], np.nan)
    return cells


def _changed(plan: Plan, reuse: Reuse, affected: Collection[str], source: str) -> list[str]:
    """The nodes that the posterior does not hold already, as they are here."""
    nodes, names = plan.network.nodes, Groups(plan).names
    sources = {piece.node.name for piece in plan.afterwards if piece.is_random}
    if not reuse.is_same_data:
        sources |= {name for name, node in nodes.items() if not node.lines}
        sources |= {piece.node.name for piece in plan.afterwards if piece.node.axes}
    # In a variant of the fitted model, the same name may stand for something else.
    stored = reuse.fit.tree["posterior"].data_vars if reuse.fit.tree.attrs.get("source") == source else {}
    computed = {piece.node.name for piece in plan.afterwards}
    changed = (reachable(plan.network.graph, sources) & computed) | set(affected)
    return [
        name for name in plan.unsettled if name in changed or (name in computed and names.nodes[name] not in stored)
    ]


def _by_chain(plan: Plan, evaluator: Evaluator, name: str, layout: tuple[int, int]) -> np.ndarray:
    shape = plan.frame.shape(plan.network.nodes[name])
    array = evaluator.values[name]
    return (array if array.ndim > len(shape) else np.repeat(array[None], prod(layout), 0)).reshape((*layout, *shape))
