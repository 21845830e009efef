"""Where the steps lie in a node's array."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hydedsl.evaluate.pieces import Piece
from hydedsl.network.network import Network, Node


def time_axis(network: Network, node: Node) -> int | None:
    time = network.time
    return node.axes.index(time.name) if time and time.name in node.axes else None


def without_time(network: Network, node: Node) -> Node:
    """The node at one step."""
    return replace(node, axes=tuple(axis for place, axis in enumerate(node.axes) if place != time_axis(network, node)))


def at_step(axis: int | None, step: int | slice) -> tuple:
    """What indexes a step of a node's array, or all of a node without time."""
    return (...,) if axis is None else (*[slice(None)] * axis, step)


def steps_of(network: Network, node: Node, length: int) -> np.ndarray:
    """The step of each cell of a node with time, in a shape that broadcasts to the node's."""
    return np.arange(length).reshape([-1 if axis == time_axis(network, node) else 1 for axis in range(len(node.axes))])


def at_last_step(pieces: Sequence[Piece], time: str) -> list[Piece]:
    parts = []
    for piece in (piece for piece in pieces if time in piece.node.axes):
        axis = piece.node.axes.index(time)
        parts.append(piece.within(np.indices(piece.mask.shape, sparse=True)[axis] == piece.mask.shape[axis] - 1))
    return list(filter(None, parts))
