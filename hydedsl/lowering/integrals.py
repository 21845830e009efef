"""What a filter makes of a chain."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from hydedsl.network.arrays import Array


class Integral(NamedTuple):
    """`values` has the chain's nodes as whole arrays, drawn back from their joint conditional.

    They depend on the inputs in `noise`, each with the method of NumPy's generator that fills it.
    """

    density: Array
    values: Mapping[str, Array]
    noise: Mapping[Any, str]
