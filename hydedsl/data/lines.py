"""Which of a node's lines covers each of its cells."""

import math

import numpy as np

from hydedsl.data.table import first_true
from hydedsl.errors import DataError
from hydedsl.evaluate.cells import ramp
from hydedsl.network.expressions import Anchor, End
from hydedsl.network.frame import Frame
from hydedsl.network.network import Line, Node

NO_CELL = -1

_FAR = 2**40

type _Box = list[tuple[int, int]]


def line_mask(frame: Frame, node: Node) -> np.ndarray:
    """The index of the line for each cell, or `NO_CELL` outside its series. It may be a read-only view."""
    shape = frame.shape(node)
    dtype = np.min_scalar_type(-len(node.lines))
    if len(node.lines) == 1 and not any(node.lines[0].ranges) and not frame.is_ragged(node.axes):
        return np.broadcast_to(np.zeros((), dtype), shape)

    exists = _existing(frame, node)
    masks = [_covered(frame, node, line, exists) if any(line.ranges) else exists for line in node.lines]
    sizes = list(map(np.count_nonzero, masks))
    boxes = [_box(frame, line) for line in node.lines]
    volumes = [math.prod(high - low + 1 for low, high in box) for box in boxes]
    owners = np.full(exists.shape, NO_CELL, dtype)
    # Painting the largest first, a line that is allowed lies wholly on one earlier line, or on none.
    for index in sorted(range(len(sizes)), key=lambda index: (-sizes[index], -volumes[index])):
        covered = masks[index]
        beneath = owners if sizes[index] == owners.size else owners[covered]
        if (other := int(beneath.max(initial=NO_CELL))) != NO_CELL:
            is_smaller = sizes[index] < sizes[other] or _is_inside(boxes[index], boxes[other])
            if not is_smaller or (beneath != other).any():
                other = min(set(np.unique(beneath).tolist()) - {NO_CELL}, key=sizes.__getitem__)
                raise _overlap(frame, node, node.lines[index], node.lines[other], covered & (owners == other))
        owners[... if sizes[index] == owners.size else covered] = index
    if (bare := exists & (owners == NO_CELL)).any():
        hint = f"add a line for it, or a general one for `{node.name}[{', '.join(node.axes)}]`"
        raise DataError(f"no line covers `{_first_cell(frame, node, bare)}`", node.span, hint)
    return np.broadcast_to(owners, shape)


def _existing(frame: Frame, node: Node) -> np.ndarray:
    """The cells that exist, cut to length 1 along each axis where all are alike."""
    varying = {axis for line in node.lines for axis, bounds in enumerate(line.ranges) if bounds}
    if frame.series is not None and frame.is_ragged(node.axes):
        varying |= {node.axes.index(frame.series.time), node.axes.index(frame.series.per)}
    cuts = tuple(slice(None) if axis in varying else slice(1) for axis in range(len(node.axes)))
    return np.array(frame.exists(node)[cuts])  # NumPy is slow on masks that are only broadcast.


def _covered(frame: Frame, node: Node, line: Line, exists: np.ndarray) -> np.ndarray:
    codes = [ramp(length, axis, exists.ndim) for axis, length in enumerate(exists.shape)]
    member = codes[node.axes.index(frame.series.per)] if frame.series and frame.is_ragged(node.axes) else None
    covered = exists
    for axis, bounds in enumerate(line.ranges):
        if bounds is not None:
            low, high = (frame.code(anchor, member) for anchor in bounds)
            if low.ndim or high.ndim:
                inside = (low <= codes[axis]) & (codes[axis] <= high)
            else:
                inside = np.zeros(codes[axis].shape, bool)
                inside.reshape(-1)[max(0, low.item()) : max(0, high.item() + 1)] = True
            covered = covered & inside
    return covered


def _box(frame: Frame, line: Line) -> _Box:
    """What a line would cover if every dimension were long. This decides between lines that a short one makes equal."""

    def position(anchor: Anchor) -> int:
        if isinstance(anchor.base, End):
            return anchor.offset + (_FAR if anchor.base is End.LAST else -_FAR)
        return int(frame.code(anchor))

    return [(position(bounds[0]), position(bounds[1])) if bounds else (-_FAR, _FAR) for bounds in line.ranges]


def _is_inside(inner: _Box, outer: _Box) -> bool:
    return inner != outer and all(a <= low and high <= b for (low, high), (a, b) in zip(inner, outer, strict=True))


def _first_cell(frame: Frame, node: Node, mask: np.ndarray) -> str:
    return frame.cell_name(node, [int(code) for code in np.unravel_index(first_true(mask), mask.shape)])


def _overlap(frame: Frame, node: Node, line: Line, other: Line, shared: np.ndarray) -> DataError:
    rival = f"line {other.span.line}" if other.span else "another"
    message = f"with this data, both this line and {rival} cover `{_first_cell(frame, node, shared)}`"
    return DataError(message, line.span, "where two lines overlap, one must lie strictly inside the other")
