"""Where the updates begin. From the priors, all sources would be alike, and would die before they found the data."""

from collections.abc import Iterator, Mapping, Set
from functools import cached_property
from math import prod

import numpy as np

from hydedsl.errors import InferenceError
from hydedsl.evaluate.cells import ramp
from hydedsl.inference.variational import cellwise
from hydedsl.inference.variational.beliefs import Belief, Unknown
from hydedsl.inference.variational.bound import Bound
from hydedsl.inference.variational.cut_gaussian import CutGaussian
from hydedsl.inference.variational.factors import Factor
from hydedsl.inference.variational.gaussian import Gaussian
from hydedsl.inference.variational.products import Atom, nodes_in
from hydedsl.inference.variational.rotation import Rotation
from hydedsl.inference.variational.statistics import STATES, VALUE

# While the sources find their places, the data counts as if its noise were so much smaller.
_ON_DATA, _ON_PRODUCTS = 100.0, 10.0
_ON_MIXED_PRIORS = 1e4  # For their labels alone, which then part the cells outright.
_ROUNDS_FOR_NOISE, _ROUNDS_FOR_SOURCES = 2, 4
_OFF_THE_END = 0.01
_ALIKE, _IDLE, _MOST_SPLITS = 0.25, 0.1, 3


class Starter:
    """`scattered` are the nodes that start at random: labels, and all but the smallest side of each product."""

    def __init__(self, bound: Bound) -> None:
        self._bound, unknowns = bound, bound.unknowns
        densities = [factor.density for factor in bound.factors]
        products = [term for each in densities for term in each.residual if len(term.atoms) > 1]
        sides = (sorted(nodes_in([term]), key=lambda n: (prod(unknowns[n].layout.shape), n)) for term in products)
        sources = {name for names in sides for name in names[1:] or names}
        labels = {name for name, each in unknowns.items() if issubclass(each.family, cellwise.Categorical)}
        self.scattered = sources | labels | {name for name, each in unknowns.items() if each.family is cellwise.Curved}
        self._scales: dict[str, Atom] = {
            atom.node: atom
            for each in densities
            for term in each.precision
            for atom in term.atoms
            if atom.stat != STATES
        }
        of_data = [each for each in densities if each.node in bound.structure.plan.observations.values]
        self._noise = nodes_in(term for each in of_data for term in each.precision) - labels
        self._emphasis: dict[Factor, float] = {
            factor: _ON_DATA if factor.density in of_data else _ON_PRODUCTS
            for factor in bound.factors
            if factor.density.residual
            and (factor.density in of_data or any(len(term.atoms) > 1 for term in factor.density.residual))
        }
        mixed = (f for f in bound.factors if f.density not in of_data and labels & nodes_in(f.density.precision))
        for_labels = self._emphasis | dict.fromkeys(mixed, _ON_MIXED_PRIORS)
        self._emphases = {name: for_labels if name in labels else self._emphasis for name in unknowns}
        self.order = sorted(unknowns, key=lambda name: (name in self._scales, name in self.scattered))

    @cached_property
    def _variance(self) -> float:
        """Of the data, as a first guess at any spread."""
        plan = self._bound.structure.plan
        names = {factor.density.node for factor in self._emphasis} & plan.observations.values.keys()
        samples = (plan.observations.values[name].ravel() for name in sorted(names))
        variances = [np.nanvar(values[:: 1 + len(values) // 100_003]) for values in samples]
        return float(max((each for each in variances if each > 0), default=1))

    def is_placed_by(self, init: Mapping[str, np.ndarray]) -> bool:
        """Whether it gives a whole node that tells the sources or the components apart."""
        products = (term for factor in self._emphasis for term in factor.density.residual if len(term.atoms) > 1)
        mixed = (factor.density for factor in self._emphasis if self.scattered & nodes_in(factor.density.precision))
        telling = self.scattered | nodes_in(products) | nodes_in(term for each in mixed for term in each.residual)
        of_data = (f.density for f in self._bound.factors if f.density.node not in self.scattered)
        plain = (term for each in of_data for term in each.plain if self.scattered & nodes_in([term]))
        telling |= nodes_in(plain) - self._scales.keys()
        whole = (name for name in init.keys() & telling if not self._lacks_cells(name, init[name]))
        return any(whole) or not self.scattered

    def _lacks_cells(self, name: str, given: np.ndarray) -> bool:
        latent = self._bound.unknowns[name].layout.latent
        return bool((np.isnan(given) & (True if latent is None else latent)).any())

    def guessed(self, rng: np.random.Generator, init: Mapping[str, np.ndarray]) -> dict[str, Belief]:
        """The nodes of `init` are at its values."""
        return {name: _started(self._bound.unknowns[name], self._guess(name, rng, init)) for name in self.order}

    def warm_up(self, beliefs: dict[str, Belief], rotations: list[Rotation], init: Set[str]) -> None:
        """The others follow the nodes that are given outright, or else those that are scattered."""
        bound, order = self._bound, self.order
        held = init or self.scattered
        followers = [name for name in order if name not in held and name not in self._scales]
        for _ in range(_ROUNDS_FOR_NOISE):
            for name in followers:
                beliefs[name] = bound.updated(name, beliefs, self._emphasis)
            for name in (name for name in order if name in self._noise and name not in init):
                beliefs[name] = bound.updated(name, beliefs)
        for _ in range(0 if init or not self.scattered else _ROUNDS_FOR_SOURCES):
            for name in (*(name for name in order if name in self.scattered), *followers):
                beliefs[name] = bound.updated(name, beliefs, self._emphases[name])
            for rotation in rotations:
                beliefs |= rotation(beliefs)

    def _guess(self, name: str, rng: np.random.Generator, init: Mapping[str, np.ndarray]) -> np.ndarray:
        unknown = self._bound.unknowns[name]
        if (given := init.get(name)) is None:
            return self._unaided(unknown, rng)
        if issubclass(unknown.family, cellwise.Categorical) and given.ndim == len(unknown.layout.shape):
            given = np.where(np.isnan(given), np.nan, given == ramp(unknown.size, 0, given.ndim + 1))
        if issubclass(unknown.family, cellwise.Gamma | cellwise.Dirichlet):
            given = self._inside(unknown, given)
        return np.where(blank, self._unaided(unknown, rng), given) if (blank := np.isnan(given)).any() else given

    def _inside(self, unknown: Unknown, given: np.ndarray) -> np.ndarray:
        """Positive values, or chances, just off the ends of their range."""
        top = 1 if issubclass(unknown.family, cellwise.Dirichlet) else np.inf
        if ((given < 0) | (given > top)).any():
            span = self._bound.structure.plan.network.nodes[unknown.name].span
            raise InferenceError(f"`init` gives `{unknown.name}` a value that it cannot have", span)
        return np.where(given == 0, _OFF_THE_END, np.where(given == top, 1 - _OFF_THE_END, given))

    def _unaided(self, unknown: Unknown, rng: np.random.Generator) -> np.ndarray:
        family, shape = unknown.family, unknown.layout.shape
        if issubclass(family, cellwise.Categorical):
            return rng.standard_exponential((unknown.size, *shape))
        if atom := self._scales.get(unknown.name):
            precision = self._variance ** (-1 / atom.stat.order)
            return np.array(np.log(precision) if atom.stat.kind == "exp" else precision)
        if unknown.name in self.scattered:
            return rng.standard_normal(shape)
        return np.array(0.5 if issubclass(family, cellwise.Gamma | cellwise.Dirichlet) else 0.0)


def _started(unknown: Unknown, guess: np.ndarray) -> Belief:
    return (CutGaussian if unknown.family is Gaussian and unknown.is_cut else unknown.family).start(unknown, guess)


def regrouped(beliefs: Mapping[str, Belief], rng: np.random.Generator) -> Iterator[dict[str, np.ndarray]]:
    """Guesses in which a label that is idle, or much like another, takes part of a large one, or nothing."""

    def guesses(name: str, spare: int, heir: int, large: int | None) -> dict[str, np.ndarray]:
        chances = (found := {other: guess_from(own) for other, own in beliefs.items()})[name]
        chances[heir] += chances[spare]
        chances[spare] = 0
        if large is not None:
            chances[spare] = chances[large] * rng.random(chances.shape[1:])
            chances[large] -= chances[spare]
        for belief in beliefs.values():
            belief.lighten()
        return found

    for name, belief in beliefs.items():
        if isinstance(belief, cellwise.Categorical) and belief.unknown.size > 2:
            for move in _moves(guess_from(belief).reshape(belief.unknown.size, -1)):
                yield guesses(name, *move)


def _moves(chances: np.ndarray) -> list[tuple[int, int, int | None]]:
    """A spare label, the one that inherits its cells, and any of which it then takes a part."""
    masses, overlaps = chances.sum(axis=1), chances @ chances.T
    alike = np.triu(overlaps / np.sqrt(np.outer(*[overlaps.diagonal().clip(1e-100)] * 2)), 1)
    if not (has_twins := bool(alike.max() > _ALIKE)) and masses.min() >= _IDLE * masses.mean():
        return []
    spare, heir = np.unravel_index(alike.argmax(), alike.shape) if has_twins else (masses.argmin(), masses.argmax())
    larger = [int(code) for code in np.argsort(-masses) if code != spare][:_MOST_SPLITS]
    return [(int(spare), int(heir), large) for large in (*larger, *[None] * has_twins)]


def guess_from(belief: Belief) -> np.ndarray:
    """As a start takes it."""
    is_label = isinstance(belief, cellwise.Categorical)
    least = 1e-12 if is_label or isinstance(belief, cellwise.Dirichlet) else -np.inf
    return belief.by_parts(lambda part: part.moment(STATES if is_label else VALUE).clip(least))
