"""The only ancestral sampler: it gives cells their values, parents first."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from math import prod

import numpy as np

from hydedsl.evaluate.cells import Cells
from hydedsl.evaluate.expressions import Evaluator
from hydedsl.evaluate.laws import Distribution, combined, resolve
from hydedsl.evaluate.order import Block
from hydedsl.evaluate.pieces import Piece, Site
from hydedsl.network.expressions import Over, Reduce, Ref, walk

_ENTRIES_AT_ONCE = 2**22

type Chooser = Callable[[Site, Distribution, np.ndarray], np.ndarray]
"""Gives values to the cells of a site that a mask picks."""


def fill(
    evaluator: Evaluator, blocks: Sequence[Block], draws: int | None = None, choose: Chooser | None = None
) -> None:
    """Sets the blocks' cells among the evaluator's values, once or for each of `draws`. Random cells need `choose`."""
    for name in dict.fromkeys(piece.node.name for block in blocks for piece in block.pieces):
        shape = evaluator.frame.shape(evaluator.network.nodes[name])
        array = np.broadcast_to(evaluator.values[name], (draws, *shape) if draws else shape)
        evaluator.values[name] = np.array(array, order="C")
    for block in blocks:
        for part, count in batches(evaluator, block.pieces, draws, block.recursive):
            for site in sites_in(part, block, count):
                target = part.values[site.piece.node.name]
                target[(slice(None), *site.cells.key) if count else site.cells.key] = values_at(part, site, choose)


def batches(
    evaluator: Evaluator, pieces: Sequence[Piece], draws: int | None, stepwise: bool = False
) -> Iterator[tuple[Evaluator, int | None]]:
    """Views of a few draws at a time, so that what is computed on the way stays small."""
    if draws is None:
        yield evaluator, None
        return
    nodes, time = evaluator.network.nodes, evaluator.network.time
    steps = len(evaluator.frame.labels[time.name]) if stepwise and time else 1
    size = max(1, _ENTRIES_AT_ONCE * steps // max(entries_of(evaluator, piece) for piece in pieces))
    names = {name for piece in pieces for name in (piece.node.name, *piece.parents)}
    arrays = {name: evaluator.values[name] for name in names}
    for start in range(0, draws, size):
        part = {name: a[start : start + size] if a.ndim > len(nodes[name].axes) else a for name, a in arrays.items()}
        yield replace(evaluator, values=part), min(size, draws - start)


def entries_of(evaluator: Evaluator, piece: Piece) -> int:
    """Roughly the size of the largest array that one draw of a piece goes through."""
    extra = 1
    for term in () if piece.table else walk(piece.law):
        match term:
            case Reduce(over=names) if names:
                pass
            case Over(dimension):
                names = (dimension,)
            case Ref(node, indices):
                names = tuple(
                    a for a, index in zip(evaluator.network.nodes[node].axes, indices, strict=True) if not index
                )
            case _:
                continue
        extra = max(extra, prod(len(evaluator.frame.labels[name]) for name in names))
    return prod(piece.cells.full_shape) * min(extra, 256)


def sites_in(evaluator: Evaluator, block: Block, draws: int | None) -> Iterable[Site]:
    return sites_by_step(evaluator, block, draws) if block.recursive else [block.pieces[0].site(draws)]


def sites_by_step(evaluator: Evaluator, block: Block, draws: int | None) -> Iterator[Site]:
    assert evaluator.network.time
    axes = [piece.node.axes.index(evaluator.network.time.name) for piece in block.pieces]
    masks = [np.moveaxis(piece.mask, axis, 0) for piece, axis in zip(block.pieces, axes, strict=True)]
    active = np.stack([mask.reshape(len(mask), -1).any(axis=1) for mask in masks], axis=1)
    layouts: dict[tuple[int, bytes], Cells] = {}
    for step, place in np.argwhere(active).tolist():
        piece, axis, mask = block.pieces[place], axes[place], masks[place][step]
        if (key := (place, mask.tobytes())) not in layouts:
            layouts[key] = Cells.of(np.expand_dims(mask, axis), piece.event_axes)
        indices = list(layouts[key].indices)
        indices[axis] = indices[axis] + step
        yield piece.site(draws, replace(layouts[key], indices=tuple(indices)))


def values_at(evaluator: Evaluator, site: Site, choose: Chooser | None) -> np.ndarray:
    branches = resolve(evaluator, site)
    values = []
    for branch in branches:
        value = branch.outcome
        if isinstance(branch.outcome, Distribution):
            assert choose
            taken = np.broadcast_to(True if branch.taken is None else branch.taken > 0, site.shape)
            value = choose(site, branch.outcome, taken)
        values.append(value)
    return combined(branches, values)
