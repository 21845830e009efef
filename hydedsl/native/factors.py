"""Cholesky factors that can be read off the way a matrix was made.

Factoring `L @ L.T` again squares its condition, and it and its gradient cost more than all else that is done with it.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from math import prod
from operator import mul
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph.basic import Constant

from hydedsl.native.patterns import parts


class _Root(NamedTuple):
    """A matrix as the product of `scales` and `F @ F.T`. F, the entrywise product of `factors`, is lower triangular."""

    scales: list[Any]
    factors: list[Any]


def known_factor(matrix: Any) -> Any:
    """The lower Cholesky factor of a stack of matrices, or None if nothing is better than factoring each."""
    if not isinstance(matrix, Constant) and (root := _root(matrix)):
        lower = reduce(mul, root.factors)
        if root.scales:
            lower = lower * pt.sqrt(reduce(mul, root.scales))
        # NaN where the diagonal is 0, as the matrix is then singular.
        diagonal = disconnected_grad(pt.diagonal(lower, axis1=-2, axis2=-1)[..., None, :])
        return lower * (diagonal / abs(diagonal))
    if picked := _picked(matrix):
        factor = known_factor(picked.table)
        return picked.pick(pt.linalg.cholesky(picked.table) if factor is None else factor)
    return None


def scaled_product(left: Any, right: Any) -> Any:
    """A product with a diagonal matrix as a scaling of rows or columns, or None if neither is diagonal."""
    if (column := _diagonal(left)) is not None:
        return column * right
    return None if (column := _diagonal(right)) is None else left * column.mT


def _diagonal(matrix: Any) -> Any:
    """As a column, if the matrix is the identity times a column."""
    factors = _factors(matrix)
    columns = [factor for factor in factors if factor.type.broadcastable[-1]]
    match [factor for factor in factors if factor not in columns]:
        case [Constant(data=mask)] if columns and mask.shape[-2] == mask.shape[-1] and prod(mask.shape[:-2]) == 1:
            return reduce(mul, columns) if (mask == np.eye(mask.shape[-1])).all() else None
    return None


def _root(matrix: Any) -> _Root | None:
    by_extent: dict[tuple[bool, bool], list[Any]] = {(a, b): [] for a in (False, True) for b in (False, True)}
    for factor in _factors(matrix):
        by_extent[factor.type.broadcastable[-2:]].append(factor)
    whole, by_row, by_column, scales = by_extent.values()
    if len(whole) != 1 or _identity(by_row) != _identity(by_column, transposed=True):
        return None
    root = _root_of_term(whole[0])
    return root and _Root(scales + root.scales, by_row + root.factors)


def _root_of_term(matrix: Any) -> _Root | None:
    if isinstance(matrix, Constant):
        return _root_of_constant(matrix.data)
    match parts(matrix):
        case "Dot", [left, right] if is_lower(left):
            if _identity(_factors(left)) == _identity(_factors(right), transposed=True):
                return _Root([], [left])
        case "Add", [first, second] if (root := _root(first)) and (other := _root(second)):
            # A symmetric matrix and its transpose.
            if list(map(_identity, root)) == list(map(_identity, other)):
                return _Root([*root.scales, pt.constant(np.full((1,) * matrix.ndim, 2.0))], root.factors)
        case "MatrixInverse", [inner] if (root := _root(inner)) and all(isinstance(f, Constant) for f in root.factors):
            undone = np.linalg.inv(reduce(mul, (factor.data for factor in root.factors)))
            inverse = _root_of_constant(undone.mT @ undone)
            return inverse and _Root([1 / scale for scale in root.scales], inverse.factors)
        case "DimShuffle", [inner] if (stack := _stack_order(matrix)) is not None and (root := _root(inner)):
            order = [*stack, inner.ndim - 2, inner.ndim - 1]
            return _Root(*([_shuffled(each, order) for each in group] for group in root))
    return None


def _root_of_constant(entries: np.ndarray) -> _Root | None:
    rounding = 1e-14 * abs(entries).max(initial=0)
    if entries.shape != entries.mT.shape or not (abs(entries - entries.mT) <= rounding).all():
        return None
    try:
        return _Root([], [pt.constant(np.linalg.cholesky((entries + entries.mT) / 2))])
    except np.linalg.LinAlgError:
        return None


def _factors(variable: Any) -> list[Any]:
    """Those of an entrywise product, each with all of its axes."""
    match parts(variable):
        case "Mul", inputs:
            return [factor for each in inputs for factor in _factors(each)]
        case "TrueDiv", [top, bottom] if all(bottom.type.broadcastable):
            return [*_factors(top), 1 / bottom]
        case "SpecifyShape" | "Identity", [inner, *_] if inner.type.broadcastable == variable.type.broadcastable:
            return _factors(inner)
        case "DimShuffle", [inner]:
            return [_shuffled(factor, variable.owner.op.new_order) for factor in _factors(inner)]
    return [variable]


def _shuffled(variable: Any, order: Sequence[int | str]) -> Any:
    if isinstance(variable, Constant):
        kept = [axis for axis in order if isinstance(axis, int)]
        entries = np.moveaxis(variable.data, kept, range(len(kept)))
        return pt.constant(entries.reshape([1 if axis == "x" else variable.data.shape[axis] for axis in order]))
    return variable.dimshuffle(*order)


def _identity(factors: Sequence[Any], transposed: bool = False) -> Counter[Hashable]:
    """Equal for two lists only if their products are."""

    def identity(variable: Any) -> Hashable:
        if isinstance(variable, Constant):
            entries = variable.data.mT if transposed else variable.data
            return entries.shape, entries.astype(np.float64).tobytes()
        axes: list[Any] = list(range(variable.ndim))
        axes[-2:] = axes[-2:][:: -1 if transposed else 1]
        while parts(variable)[0] == "DimShuffle":
            axes = [axis if axis == "x" else variable.owner.op.new_order[axis] for axis in axes]
            [variable] = variable.owner.inputs
        return variable, tuple("x" if axis == "x" or variable.type.broadcastable[axis] else axis for axis in axes)

    return Counter(map(identity, factors))


def _stack_order(shuffle: Any) -> list[int | str] | None:
    """The new order of the axes in front, if a shuffle leaves the matrices' own axes last."""
    order, rank = shuffle.owner.op.new_order, shuffle.owner.inputs[0].ndim
    return list(order[:-2]) if set(order[-2:]) == {rank - 2, rank - 1} else None


def is_lower(matrix: Any) -> bool:
    """Whether it is square, and 0 above the diagonal whatever the inputs are."""
    if isinstance(matrix, Constant):
        return matrix.data.shape[-1] == matrix.data.shape[-2] > 1 and not np.triu(matrix.data, 1).any()
    # PyMC says so of the factor of a Wishart variable.
    if getattr(matrix.tag, "lower_triangular", False):
        return True
    match parts(matrix):
        case "Cholesky", _:
            return getattr(matrix.owner.op, "core_op", matrix.owner.op).lower
        case "Mul", factors:
            return any(not factor.type.broadcastable[-1] and is_lower(factor) for factor in factors)
        case "TrueDiv", [top, _]:
            return not top.type.broadcastable[-1] and is_lower(top)
        case "Add" | "Dot", terms:
            return all(not term.type.broadcastable[-1] and is_lower(term) for term in terms)
        case "DimShuffle", [inner]:
            return matrix.owner.op.new_order[-2:] == (inner.ndim - 2, inner.ndim - 1) and is_lower(inner)
    return False


class _Picked(NamedTuple):
    """A stack whose matrices `pick` takes from a smaller `table`. Equal picks have equal keys."""

    table: Any
    pick: Callable[[Any], Any]
    key: tuple


def _picked(matrix: Any) -> _Picked | None:
    match parts(matrix):
        case "AdvancedSubtensor", [table, *indices] if len(matrix.owner.op.idx_list) <= table.ndim - 2:
            before, after = table.type.shape[:-2], matrix.type.shape[:-2]
            if None not in before + after and prod(before) < prod(after) and all(i.dtype != "bool" for i in indices):
                op = matrix.owner.op
                return _Picked(table, lambda factors: op(factors, *indices), (op, before, *indices))
        case "DimShuffle", [inner] if (stack := _stack_order(matrix)) is not None and (picked := _picked(inner)):
            table = picked.table.mT if matrix.owner.op.new_order[-1] < inner.ndim - 1 else picked.table
            order = (*stack, inner.ndim - 2, inner.ndim - 1)
            if order == tuple(range(inner.ndim)):
                return picked._replace(table=table)
            return _Picked(table, lambda factors: picked.pick(factors).dimshuffle(*order), (*picked.key, order))
        case "Add" | "Mul" | "TrueDiv" | "MatrixInverse", inputs:
            picks = {each: _picked(each) for each in inputs if not all(each.type.broadcastable)}
            found = {each: pick for each, pick in picks.items() if pick}
            if len(found) == len(picks) and len({pick.key for pick in found.values()}) == 1:
                tables = [found[each].table if each in found else each.squeeze() for each in inputs]
                return next(iter(found.values()))._replace(table=matrix.owner.op(*tables))
    return None
