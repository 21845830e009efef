"""Log densities that are needed again at each of many steps: each form of a distribution is compiled once."""

from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from hydedsl.evaluate.chances import interpreted
from hydedsl.evaluate.laws import Branch, Censoring, Distribution
from hydedsl.network.distributions import FAMILIES

if TYPE_CHECKING:
    from hydedsl.native.compiled import Compiled

_BOUNDS, _CENSORING = ("lower", "upper"), ("lower", "upper", "left", "right")


def compiled_density(row: Distribution, values: np.ndarray) -> np.ndarray:
    arrays = {("value", ""): values} | {("parameter", name): array for name, array in row.parameters.items()}
    arrays |= {("bound", name): getattr(row, name) for name in _BOUNDS}
    arrays |= {("censoring", name): getattr(row.censoring, name, None) for name in _CENSORING}
    arrays = {key: array for key, array in arrays.items() if array is not None}
    code = _compiled(row.family.name, row.ordered, tuple((key, array.shape[1:]) for key, array in arrays.items()))
    if code.obstacle:
        return interpreted(row, values)
    return code(np.concatenate([array.reshape(len(values), -1) for array in arrays.values()], axis=1))[0].ravel()


@lru_cache(maxsize=64)
def _compiled(family: str, is_ordered: bool, shapes: tuple[tuple[tuple[str, str], tuple[int, ...]], ...]) -> "Compiled":
    import pytensor.tensor as pt

    from hydedsl.evaluate.densities import log_density
    from hydedsl.native.compiled import Compiled
    from hydedsl.native.stability import stabilised

    inputs = {key: pt.tensor(shape=(1, *shape)) for key, shape in shapes}
    parameters = {name: variable for (kind, name), variable in inputs.items() if kind == "parameter"}
    lower, upper = (inputs.get(("bound", name)) for name in _BOUNDS)
    law = Distribution(FAMILIES[family], parameters, lower, upper, ordered=is_ordered)
    if any(kind == "censoring" for kind, _ in inputs):
        law = replace(law, censoring=Censoring(*(inputs.get(("censoring", name)) for name in _CENSORING)))
    value = inputs["value", ""]
    density = stabilised(log_density([Branch(law)], value, value.type.shape[1:]))
    return Compiled({variable: variable.type.shape for variable in inputs.values()}, [[density]])
