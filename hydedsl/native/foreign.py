"""numba kernels as operations of a graph. Machine code calls them through their C pointers."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from hydedsl.jit import Kernel
from hydedsl.native.ir import Buffer, Kind, Routine, Window
from hydedsl.native.tensors import Operand, Tensor, Tensors, row_major


class KernelCall(Op):
    """The kernel takes three flat arrays of floats: some `settings`; the inputs, end to end; and room for its results.

    The room starts with anything in it. If some inputs are `smooth`, the first result is a value, and the next
    are its slopes by those inputs, which come first.
    """

    __props__ = ("kernel", "settings", "room", "smooth")

    def __init__(self, kernel: Kernel, settings: Sequence[float], room: int, smooth: int = 0) -> None:
        self.kernel, self.settings, self.room, self.smooth = kernel, tuple(settings), int(room), smooth

    def make_node(self, *arrays: Any) -> Apply:
        return Apply(self, [pt.as_tensor(array).astype("float64") for array in arrays], [pt.tensor(shape=(self.room,))])

    def perform(self, node: Apply, arrays: Sequence[np.ndarray], storage: list[list]) -> None:
        storage[0][0] = results = np.zeros(self.room)
        self.kernel(self.room, np.array(self.settings, float), np.concatenate(arrays, axis=None), results)

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[place < self.smooth] for place in range(len(node.inputs))]

    def pullback(self, inputs: Sequence[Any], outputs: Sequence[Any], adjoints: Sequence[Any]) -> list[Any]:
        from pytensor.gradient import disconnected_type

        slopes, start = [], 1
        for shape in (array.type.shape for array in inputs[: self.smooth]):
            slopes.append(adjoints[0][0] * outputs[0][start : (start := start + prod(shape))].reshape(shape))
        return slopes + [disconnected_type() for _ in inputs[self.smooth :]]


def call_kernel(tensors: Tensors, op: KernelCall, arrays: Sequence[Operand]) -> Tensor:
    math, parts = tensors.math, [np.array(op.settings, float), *arrays]
    *starts, end = np.cumsum([0, *(prod(part.shape) for part in parts)]).tolist()
    pairs = zip(parts, starts, strict=True)
    writes = [
        w for part, start in pairs for w in tensors.writes(part, row_major(part.shape), math.const(start, Kind.INT))
    ]
    buffers = Buffer(op.room, Kind.FLOAT), math.buffer(end, Kind.FLOAT, [writes])
    windows = tuple(Window(buffer, 0, (), 0, 0) for buffer in buffers)
    results = math.outcome(Routine(op.kernel.address, (len(op.settings), end, op.room), (), windows), ())
    return tensors.view(results, (op.room,), [1], math.const(0, Kind.INT))
