"""Drops the sources or components without which the variational bound is higher."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hydedsl import language
from hydedsl.data import Data, bind
from hydedsl.data.needs import Needs
from hydedsl.data.sources import opened
from hydedsl.errors import HydeError, InferenceError, did_you_mean, listing
from hydedsl.inference.options import generator
from hydedsl.inference.variational.bound import Bound
from hydedsl.inference.variational.cellwise import Categorical
from hydedsl.inference.variational.climbing import Climb, Climber
from hydedsl.inference.variational.fitting import arithmetic
from hydedsl.inference.variational.starts import guess_from
from hydedsl.inference.variational.statistics import NotBlocks
from hydedsl.inference.variational.structure import structure_of
from hydedsl.language import syntax as s
from hydedsl.learning.fitted import comments
from hydedsl.learning.labelling import label_list
from hydedsl.network.learnable import learned_nodes, not_yet_learned
from hydedsl.network.network import Network
from hydedsl.plan import make_plan

_TRIAL_SWEEPS = 2
_ALIKE = 0.01  # A bound that is lower by less than this is no reason to keep a source.


@dataclass(frozen=True, eq=False)
class _Fit:
    program: s.Program
    network: Network
    climber: Climber
    climb: Climb


def pruned(program: s.Program, network: Network, data: Data, dimensions: Any, seed: Any) -> s.Program:
    if learned := learned_nodes(network):
        raise not_yet_learned(learned[0])
    rng, data = generator(0 if seed is None else seed), opened(Needs(network), data)
    with arithmetic():
        try:
            climber = _climber(network, data)
        except NotBlocks as reason:
            hint = 'fit each size with `method="vb"`, and compare `attrs["elbo"]`'
            raise InferenceError(f"this model cannot be pruned, because {reason}", hint=hint) from None
        names = _candidates(climber.bound, program, dimensions)
        fit = first = _Fit(program, network, climber, climber.best(rng, {}))
        for name in names:
            while (fewer := _with_one_fewer(fit, name, data, rng)) and fewer.climb.height > fit.climb.height - _ALIKE:
                fit = fewer
    sizes = [(name, *(len(each.network.dimensions[name].labels or ()) for each in (first, fit))) for name in names]
    changes = listing(f"{name} from {before} to {after}" for name, before, after in sizes if before != after)
    note = f"Pruned {changes}: the ELBO went from {first.climb.height:.2f} to {fit.climb.height:.2f}."
    return replace(fit.program, items=(*comments(note), s.Blank(), *fit.program.items)) if changes else program


def _climber(network: Network, data: Data) -> Climber:
    return Climber(Bound(structure_of(make_plan(network, bind(network, data)))))


def _root(network: Network, dimension: Any) -> Any:
    """What it is an alias of."""
    return (network.dimensions[dimension].alias_of or dimension) if isinstance(dimension, str) else None


def _candidates(bound: Bound, program: s.Program, wanted: Any) -> list[str]:
    """The dimensions with declared labels that only latent nodes have."""
    network, values = bound.structure.plan.network, bound.structure.plan.observations.values

    def along(names: Any) -> set[str]:
        return {
            _root(network, axis) for name in names for axis in (*network.nodes[name].axes, network.nodes[name].labels)
        }

    free = along(bound.unknowns) - along(values)
    found = [name for name, each in network.dimensions.items() if name in free and each.labels and not each.is_time]
    is_list = isinstance(wanted, Iterable) and not isinstance(wanted, str)
    for name in (listed := found if wanted is None else list(wanted) if is_list else [wanted]):
        if name not in found:
            hint = did_you_mean(name, found) or "it must have declared labels, and no data along it"
            raise InferenceError(f"`{name}` is not a dimension of sources or components", program.name, hint)
    if not listed:
        hint = "declare how many there are at most, as in `dim k = 8`"
        raise InferenceError("this model has no dimension of sources or components to prune", program.name, hint)
    return listed


def _with_one_fewer(fit: _Fit, name: str, data: Data, rng: np.random.Generator) -> _Fit | None:
    """Each label is tried for a few sweeps, from where the others are now."""
    best = max(_trials(fit, name, data, rng), key=lambda each: each.climb.height, default=None)
    return best and replace(best, climb=best.climber.go_on(best.climb))


def _trials(fit: _Fit, name: str, data: Data, rng: np.random.Generator) -> Iterator[_Fit]:
    count, made = len(fit.network.dimensions[name].labels or ()), dict[s.Program, tuple[Network, Climber]]()
    for code in range(count if count > 1 else 0):
        # A label that a line names, or that a literal has an entry for, must stay.
        with suppress(HydeError, NotBlocks):
            if (program := _without(fit, name, code)) not in made:
                made = {program: (network := language.check(program), _climber(network, data))}
            network, climber = made[program]
            start = climber.start(rng, _means_without(fit, name, code))
            yield _Fit(program, network, climber, climber.go_on(start, _TRIAL_SWEEPS))


def _without(fit: _Fit, name: str, code: int) -> s.Program:
    labels = fit.network.dimensions[name].labels or ()

    def shorter(item: s.Item) -> s.Item:
        if not isinstance(item, s.DimensionStatement) or item.name.name != name:
            return item
        if isinstance(item.extent, s.Number):
            return replace(item, extent=s.Number(str(len(labels) - 1)))
        return replace(item, extent=label_list(labels[:code] + labels[code + 1 :]))

    return replace(fit.program, items=tuple(map(shorter, fit.program.items)))


def _means_without(fit: _Fit, dimension: str, code: int) -> Mapping[str, np.ndarray]:
    means = {}
    for name, belief in fit.climb.beliefs.items():
        node, is_label = fit.network.nodes[name], isinstance(belief, Categorical)
        mean = guess_from(belief)
        for axis, own in enumerate((node.labels, *node.axes) if is_label else node.axes):
            mean = np.delete(mean, code, axis) if _root(fit.network, own) == dimension else mean
        means[name] = mean
    return means
