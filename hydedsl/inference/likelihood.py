"""The log likelihood of each observed cell, or each unit of them, in each draw of a posterior."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from math import prod

import numpy as np
import pytensor.tensor as pt
import xarray as xr
from scipy import sparse

from hydedsl.data import Observations
from hydedsl.evaluate.densities import log_density
from hydedsl.evaluate.expressions import Evaluator
from hydedsl.evaluate.laws import resolve
from hydedsl.evaluate.pieces import Piece, by_node
from hydedsl.inference.memory import require_room
from hydedsl.inference.reuse import Reuse
from hydedsl.inference.simulation import draw_the_rest, known_cells
from hydedsl.lowering.sums import Summation
from hydedsl.native.compiled import Compiled
from hydedsl.native.stability import stabilised
from hydedsl.network.arrays import Array
from hydedsl.network.distributions import FAMILIES
from hydedsl.network.laws import base_draw
from hydedsl.network.network import Network
from hydedsl.plan import Plan, make_plan
from hydedsl.plan.naming import Names
from hydedsl.plan.planner import is_discrete
from hydedsl.plan.summing import Sums
from hydedsl.plan.units import Units, at_places, find_units, first_entries
from hydedsl.results.pointwise import Pointwise, with_log_likelihood
from hydedsl.results.stored import Fit

_MOST_STATES, _TRIAL_DRAWS = 10_000, 100


def log_likelihood(network: Network, observations: Observations, fit: Fit) -> xr.DataTree:
    reuse = Reuse(fit, observations)
    reuse.refuse_partial_pools()
    fixed = reuse.fixed_reductions()
    plan = make_plan(network, observations, fixed=fixed)
    # What is summed out needs no draws, so it may have been left out by `keep`.
    names = Names(network).nodes
    absent = [
        name for name in plan.discrete if name in reuse.kept_cells({}) and names[name] not in fit.tree["posterior"]
    ]
    kept = reuse.kept_draws(redrawn=dict.fromkeys(absent, np.array(True)))
    given = {name: known_cells(network, name, array) for name, array in kept.items()}
    rest = make_plan(network, observations, given=given, fixed=fixed)
    scored = by_node(piece for piece in plan.observed if not _is_improper(piece))
    draws = prod(fit.layout)
    cells = {name: pieces[0].mask.size for name, pieces in scored.items()}
    require_room(2 * draws * sum(cells.values()), cells, "select some of the posterior's draws")
    # The same call gives the same answer, even where new labels have to be drawn.
    bearing = {piece.node.name for piece in plan.needed}
    computed = [piece for piece in rest.afterwards if not piece.is_random and piece.node.name in bearing]
    evaluator = draw_the_rest(rest, [*rest.needed, *computed], kept, draws, np.random.default_rng(0))
    scorer = _Scorer(plan, evaluator, draws)
    sums, groups = _wide_enough(plan, evaluator, draws, scored)
    for name in (name for name in absent if not sums or name not in sums.states):
        fit.draws(network.nodes[name], plan.frame)  # It says what is lacking.
    results = list(scorer.by_unit(sums, groups, scored)) if sums else []
    grouped = {name for units in groups for name in units.observed}
    results += [scorer.by_cell(pieces) for name, pieces in scored.items() if name not in grouped]
    return with_log_likelihood(plan, fit, results)


def _is_improper(piece: Piece) -> bool:
    draw = base_draw(piece.law)
    return draw is not None and not FAMILIES[draw.family].proper


def _wide_enough(
    plan: Plan, evaluator: Evaluator, draws: int, scored: Mapping[str, list[Piece]]
) -> tuple[Sums | None, list[Units]]:
    """Counts are summed up to ceilings that double until that changes nothing, in a sample of the draws."""
    ceilings, nodes, step = _first_ceilings(plan, evaluator), plan.network.nodes, 1 + draws // _TRIAL_DRAWS
    some = {name: array[::step] for name, array in evaluator.values.items() if array.ndim > len(nodes[name].axes)}
    scorer, before = _Scorer(plan, evaluator.given(some), len(range(0, draws, step))), None
    while True:
        sums, groups = find_units(
            plan, {name: top if top <= _MOST_STATES else np.inf for name, top in ceilings.items()}
        )
        if not sums or not any(s.least + s.count > ceilings[name] for name, s in sums.states.items() if s.count > 2):
            return sums, groups
        found = np.concatenate([each.values for each in scorer.by_unit(sums, groups, scored)], axis=None)
        if before is not None and before.shape == found.shape and np.allclose(found, before, 0, 1e-6):
            return sums, groups
        ceilings, before = {name: 2 * top for name, top in ceilings.items()}, found


def _first_ceilings(plan: Plan, evaluator: Evaluator) -> dict[str, float]:
    """For each latent count, a number beyond both its draws and the observed counts that depend on it."""
    ceilings: dict[str, float] = {}
    for name in plan.discrete:
        carriers = plan.computed_from([name])
        seen = [piece.node.name for piece in plan.observed if is_discrete(piece) and piece.parents & carriers]
        ceilings[name] = 10 + sum(np.nanmax(evaluator.values[each], initial=0) for each in {name, *seen})
    return ceilings


class _Scorer:
    def __init__(self, plan: Plan, evaluator: Evaluator, draws: int) -> None:
        self._plan, self._evaluator, self._draws = plan, evaluator, draws

    def by_cell(self, pieces: Sequence[Piece]) -> Pointwise:
        node, shape = pieces[0].node, pieces[0].mask.shape
        values, mask = np.zeros((self._draws, *shape)), np.zeros(shape, bool)
        for piece in pieces:
            mask[first_entries(piece.cells)] = True
            values[(slice(None), *first_entries(piece.cells))] = self._densities(piece).reshape(-1, *piece.cells.shape)
        vectors = tuple({axis for piece in pieces for axis in piece.event_axes})
        return Pointwise(node.name, (node.name,), node.axes, vectors, values, mask)

    def by_unit(self, sums: Sums, groups: Sequence[Units], scored: Mapping[str, list[Piece]]) -> Iterator[Pointwise]:
        computed = sums.coupling.computed
        read = {
            name for piece in (*sums.pieces, *computed) for name in (piece.node.name, *piece.parents)
        } - sums.states.keys()
        read &= {piece.node.name for piece in self._plan.needed if piece not in computed}
        roots = [place for place, plate in enumerate(sums.schedule.plates) if not plate.shape]
        totals = self._on_draws(read, lambda symbolic: [total for _, total in Summation(symbolic, sums, {}).totals()])
        for units in groups:
            values, count = np.zeros((self._draws, units.mask.size)), units.mask.size
            for place, total in zip(roots, totals, strict=True):
                kinds = sums.schedule.plates[place].kinds.of_row
                values += _gathered(total, kinds, self._units_of(sums, place, units), count)
            outside = [piece for name in units.observed for piece in scored.get(name, ()) if piece not in sums.pieces]
            for piece in outside:
                places = np.arange(prod(piece.cells.shape))
                own = at_places(units.observed[piece.node.name], piece, places)
                values += _gathered(self._densities(piece), places, own, count)
            name = "_".join([name for name in units.observed if name not in units.own] or units.observed)
            values = values.reshape(-1, *units.mask.shape)
            yield Pointwise(name, tuple(units.observed), units.axes, (), values, units.mask)

    def _units_of(self, sums: Sums, place: int, units: Units) -> np.ndarray:
        """Of each row of a plate without members, or -1 if it is not among these."""
        if place < len(sums.rows):
            piece, places = sums.rows[place].piece, sums.rows[place].places
            is_scored = piece in self._plan.observed and piece.node.name in units.observed
            return at_places(units.observed[piece.node.name], piece, places) if is_scored else np.full(len(places), -1)
        by_variable = np.full(sums.coupling.count, -1)
        for name, own in units.own.items():
            ids = sums.coupling.ids[name]
            by_variable[ids[ids >= 0]] = own[ids >= 0]
        return by_variable[sums.schedule.steps[place - len(sums.rows)].joined.members[:, 0]]

    def _densities(self, piece: Piece) -> np.ndarray:
        def density(symbolic: Evaluator) -> list[Array]:
            value = piece.cells.read(symbolic.values[piece.node.name])
            return [log_density(resolve(symbolic, piece.site()), value, piece.cells.event)]

        return self._on_draws({piece.node.name, *piece.parents}, density)[0]

    def _on_draws(self, names: Collection[str], build: Callable[[Evaluator], list[Array]]) -> list[np.ndarray]:
        """What `build` makes of these nodes, flat, in each draw."""
        values, nodes = self._evaluator.values, self._plan.network.nodes
        varying = {name: values[name] for name in sorted(names) if values[name].ndim > len(nodes[name].axes)}
        inputs = {name: pt.tensor(shape=array.shape[1:]) for name, array in varying.items()}
        outputs = build(self._plan.known.given({name: values[name] for name in names} | inputs))
        compiled = Compiled(
            {each: each.type.shape for each in inputs.values()}, [[stabilised(each)] for each in outputs]
        )
        rows = [array.reshape(self._draws, -1) for array in varying.values()]
        return compiled(np.concatenate([np.empty((self._draws, 0)), *rows], axis=1))


def _gathered(values: np.ndarray, columns: np.ndarray, units: np.ndarray, count: int) -> np.ndarray:
    """By draw and unit, the sum of the `columns` of the values that belong to it."""
    own = units >= 0
    return values @ sparse.csr_array((np.ones(own.sum()), (columns[own], units[own])), (values.shape[1], count))
