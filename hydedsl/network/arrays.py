"""One vocabulary of array operations, spoken to NumPy or, where an argument is symbolic, to PyTensor."""

import importlib
import sys
from functools import reduce
from typing import Any

import numpy as np

type Array = Any
"""A NumPy array or a PyTensor variable."""

_SHORT_VECTOR = 8
_JOINS = {"sum": np.add, "min": np.minimum, "max": np.maximum}


class _Namespace:
    """Finds each name in the first of some modules that has it. Those that are slow to import come last."""

    def __init__(self, *modules: str) -> None:
        self._modules = modules

    def __getattr__(self, name: str) -> Any:
        for module in map(importlib.import_module, self._modules):
            if hasattr(module, name):
                setattr(self, name, getattr(module, name))
                return getattr(module, name)
        raise AttributeError(name)


NUMPY = _Namespace("numpy", "numpy.linalg", "scipy.special")
PYTENSOR = _Namespace("pytensor.tensor", "pytensor.tensor.special", "pytensor.tensor.linalg")


def is_symbolic(array: Array) -> bool:
    graph = None if type(array) is np.ndarray else sys.modules.get("pytensor.graph.basic")
    # Another thread may be halfway through importing it.
    return graph is not None and isinstance(array, getattr(graph, "Variable", ()))


def namespace(*arrays: Array) -> Any:
    return PYTENSOR if any(map(is_symbolic, arrays)) else NUMPY


def shape_of(array: Array) -> tuple[int, ...]:
    if type(array) is np.ndarray:
        return array.shape
    return array.type.shape if is_symbolic(array) else np.shape(array)


def over_entries(reduction: str, vectors: Array) -> Array:
    """The `sum`, `min` or `max` along the last axis. NumPy's own way is far slower on many short vectors."""
    if not is_symbolic(vectors) and 1 < vectors.shape[-1] <= _SHORT_VECTOR:
        return reduce(_JOINS[reduction], [vectors[..., entry] for entry in range(vectors.shape[-1])])
    return getattr(vectors, reduction)(axis=-1)


def as_float(array: Array) -> Array:
    if not is_symbolic(array):
        return np.asarray(array, dtype=np.float64)
    return array if array.dtype == "float64" else array.astype("float64")
