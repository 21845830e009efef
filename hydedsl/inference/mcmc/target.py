"""A lowered model as samplers see it: a density over one flat vector."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.basic import transformed_conditional_logp
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.basic import SequentialGraphRewriter
from pytensor.graph.traversal import ancestors

from hydedsl.evaluate.cells import Cells
from hydedsl.lowering.lower import Lowered
from hydedsl.lowering.variables import Free
from hydedsl.native.compiled import Compiled, Density
from hydedsl.native.interpret import interpret
from hydedsl.native.program import unpack
from hydedsl.native.stability import stabilised
from hydedsl.network.arrays import is_symbolic, shape_of

type Reader = Callable[[np.ndarray, np.random.Generator], dict[str, np.ndarray]]

_NUMBERS_AT_ONCE, _LONG = 2**16, 2**22


class Target:
    """The vector holds the variables in the order of `free`: floats before others, and first those to be `stored`."""

    def __init__(self, lowered: Lowered, stored: Collection[Free] | None = None) -> None:
        self.lowered, self.model = lowered, lowered.model
        stored = lowered.free if stored is None else stored
        self.free = sorted(lowered.free, key=lambda free: (free.is_discrete, free not in stored))
        self.variables = [self.model.rvs_to_values[free.variable] for free in self.free]
        blanks = {free.variable: np.zeros(free.variable.type.shape) for free in self.free}
        self.shapes = [
            variable.type.shape if None not in variable.type.shape else self._unconstrained(free, blanks).shape
            for free, variable in zip(self.free, self.variables, strict=True)
        ]
        ends = np.cumsum([0, *map(prod, self.shapes)]).tolist()
        self.spans = [slice(start, stop) for start, stop in pairwise(ends)]
        self.size: int = ends[-1]
        self.smooth_size: int = ends[sum(not free.is_discrete for free in self.free)]
        self._stored = max((place + 1 for place, free in enumerate(self.free) if free in stored), default=1)
        self.stored_size: int = ends[min(self._stored, len(self.free))]

    @property
    def inputs(self) -> dict[Any, tuple[int, ...]]:
        return dict(zip(self.variables, self.shapes, strict=True))

    @cached_property
    def density(self) -> Density:
        return Density(self._log_density, self.inputs)

    @cached_property
    def _log_density(self) -> Any:
        # `model.logp()` would rewrite the variables' graph apart from the potentials', which doubles what they share.
        model = self.model
        terms = transformed_conditional_logp(
            model.basic_RVs,
            rvs_to_values=model.rvs_to_values,
            rvs_to_transforms=model.rvs_to_transforms,
            ir_rewriter=SequentialGraphRewriter(),
        )
        return stabilised(pt.add(0.0, *(term.sum() for term in terms + model.replace_rvs_by_values(model.potentials))))

    def density_in(self, units: np.ndarray) -> Density:
        """The density as a function of the vector divided by `units`."""
        if (units == 1).all():
            return self.density
        inputs = {variable.type(): shape for variable, shape in self.inputs.items()}
        triples = zip(self.variables, inputs, unpack(units, self.shapes), strict=True)
        scaled = {old: old.type.filter_variable(new * unit) for old, new, unit in triples}
        return Density(graph_replace(self._log_density, scaled, strict=False), inputs)

    def height(self, point: np.ndarray) -> float:
        """The log density, or -inf wherever a sampler could not go on."""
        gradient, [value] = self.density(point)
        return value if np.isfinite(value) and np.isfinite(gradient).all() else -np.inf

    def flatten(self, values: Mapping[Any, np.ndarray]) -> np.ndarray:
        """The point at which the variables have these values. It is not finite where one is outside its support."""
        return np.concatenate([self._unconstrained(free, values) for free in self.free], axis=None, dtype=np.float64)

    def _unconstrained(self, free: Free, values: Mapping[Any, np.ndarray]) -> np.ndarray:
        variable = free.variable
        if (transform := self.model.rvs_to_transforms[variable]) is None:
            return values[variable]
        return np.asarray(interpret([transform.forward(variable, *variable.owner.inputs)], values)[0])

    def variables_at(self, point: np.ndarray) -> list[np.ndarray]:
        """The value of each of the lowered model's free variables."""
        parts = zip(self.variables, unpack(point, self.shapes), strict=True)
        return interpret(self._constrained, {variable: part.astype(variable.dtype) for variable, part in parts})

    @cached_property
    def _constrained(self) -> list[Any]:
        return self.model.replace_rvs_by_values([free.variable for free in self.lowered.free])

    def reader(
        self, names: Sequence[str], whole: bool = False, masks: Mapping[str, np.ndarray] | None = None
    ) -> Reader:
        """A function that gives these nodes for rows of the stored part of the vector, or of the `whole`.

        It draws the nodes that were summed out. With `masks`, it gives only those cells, in a row.
        """
        arrays = [self.lowered.values[name] for name in names]
        if masks:
            arrays = [
                array if masks[n].all() else Cells.of(masks[n]).read(array)
                for n, array in zip(names, arrays, strict=True)
            ]
        outputs = self.model.replace_rvs_by_values(list(map(pt.as_tensor, arrays)))
        noise = {each: self.lowered.noise[each] for each in ancestors(outputs) if each in self.lowered.noise}
        inputs = dict(list(self.inputs.items())[: None if whole else self._stored]) | {n: n.type.shape for n in noise}
        compiled = Compiled(inputs, [[output] for output in outputs])

        def read(points: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
            values = {n: self._room(n, (len(points), *shape_of(array))) for n, array in zip(names, arrays, strict=True)}
            size = max(1, _NUMBERS_AT_ONCE // (1 + sum(map(prod, inputs.values()))))
            for start in range(0, len(points) * bool(names), size):
                rows = points[start : start + size]
                drawn = [getattr(rng, method)((len(rows), prod(each.type.shape))) for each, method in noise.items()]
                results = compiled(np.concatenate([rows, *drawn], axis=1))
                for array, result in zip(values.values(), results, strict=True):
                    array[start : start + size] = result.reshape((len(rows), *array.shape[1:]))
            return values

        return read

    def _room(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        """A label for each row and draw can be by far the largest thing in a result, and needs only half the bits."""
        node = self.lowered.passes.plan.network.nodes[name]
        is_narrow = (node.labels is not None or node.is_condition) and prod(shape) > _LONG
        return np.empty(shape, np.float32 if is_narrow else np.float64)


def variables_behind(lowered: Lowered, names: Collection[str]) -> list[Free]:
    """The free variables from which these nodes are computed."""
    arrays = [lowered.values[name] for name in names if is_symbolic(lowered.values[name])]
    unconstrained = set(ancestors(lowered.model.replace_rvs_by_values(arrays)))
    return [free for free in lowered.free if lowered.model.rvs_to_values[free.variable] in unconstrained]
