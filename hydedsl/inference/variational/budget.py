"""Shares out the memory of a fit: what its beliefs leave goes to the work on a window, and to held covariances."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from math import prod

import numpy as np
from numpy.lib.array_utils import byte_bounds

from hydedsl.evaluate.counting import is_counted
from hydedsl.inference.variational.beliefs import Unknown
from hydedsl.inference.variational.gaussian import Gaussian
from hydedsl.inference.variational.products import nodes_in
from hydedsl.inference.variational.sizes import (
    for_pairs,
    has_a_dear_residual,
    in_point,
    picked_in_no_order,
    uneven_nodes,
    values_of,
)
from hydedsl.inference.variational.structure import Structure

_MULTIPLE, _LEAST_SPARE = 4.4, 0.5  # Of the data and the latent values.
_LEAST_OF_LASTING = 0.1  # Beside beliefs that are far over, smaller windows would only cost time.
_MOST_ROOM = 2**22  # What the cache holds.
# With less, Python's own time would be most of a step.
_LEAST_ROOM, _FEWEST_ROWS, _MOST_FOR_ROWS = 2**16, 512, 2**19
_MANY_ROWS = 2**13  # With fewer, cutting would cost much time to save a few megabytes.
_WHOLE_COPIES = 4  # Of pairs that are read all at once: before and after a sweep, and two for the messages.
_FOR_MASKS = 0.3  # The plan's, for each cell.


class Budget:
    """In numbers. The `uneven` nodes are those whose bends differ from row to row."""

    def __init__(self, structure: Structure) -> None:
        unknowns, given = structure.unknowns.values(), structure.plan.observations.values
        self.uneven = {name for density in structure.densities for name in uneven_nodes(density)}
        self.uneven |= {each.name for each in unknowns if each.layout.latent is not None or each.has_curves}
        numbers = sum((_results(structure) | {name: array.size for name, array in given.items()}).values())
        unordered = {name for density in structure.densities for name in picked_in_no_order(density)}
        lasting = self._lasting(structure) + _WHOLE_COPIES * sum(for_pairs(structure.unknowns[n]) for n in unordered)
        spare = max(_MULTIPLE * numbers - lasting, _LEAST_SPARE * numbers, _LEAST_OF_LASTING * lasting)
        varying = [each for each in unknowns if each.name in self.uneven or each.layout.time is not None]
        varying = [each for each in varying if each.name not in unordered]
        pairs = sum(for_pairs(each) for each in varying if each.layout.own_axes)
        will_settle = all(each.layout.lags and each.name not in self.uneven for each in varying if each.layout.own_axes)
        # Room for work is worth more than a small share of the pairs, but less than the last of them.
        share = 1 if pairs >= 2 * spare else 1 / 2 if pairs > spare else 1 / 4
        least = min(spare if will_settle else spare / 2, 2 * _LEAST_ROOM)
        self._room = min(max(spare - pairs, share * spare, least), _MOST_ROOM)
        self.share_held = 1 if pairs <= spare else max(spare - self._room, _LEAST_ROOM) / max(pairs, 1)

    def room(self, rows: int, need: float) -> float:
        """For a step that would need so much if it took all its rows at once."""
        least = _MOST_FOR_ROWS if rows < _MANY_ROWS else min(_FEWEST_ROWS * need / rows, _MOST_FOR_ROWS)
        return max(self._room, _LEAST_ROOM, least)

    def _lasting(self, structure: Structure) -> float:
        """The data and the plan's masks; and the beliefs during the fit, or else the results after it."""
        plan, unknowns, densities = structure.plan, structure.unknowns.values(), structure.densities
        given, results = plan.observations.values, _results(structure)
        summands = (nodes_in(term for term in each.residual if len(term.atoms) == 1) for each in densities)
        added = {name for names in summands if len(names) > 1 for name in names}
        during = sum(self._during(each, added) for each in unknowns)
        during += sum(each.size for each in densities if has_a_dear_residual(each, structure.unknowns))
        after = 2 * sum(results.values()) + sum(map(in_point, unknowns))
        masks = _FOR_MASKS * sum(plan.known.values[name].size for name in {*given, *results})
        data = _in_arrays([*given.values(), *(own.array for each in densities for own in (*each.data, *each.codes))])
        return data + masks + max(during, after)

    def _during(self, unknown: Unknown, added: Collection[str]) -> float:
        """Its points before and after a sweep and the way between them; or those of conjugate gradients."""
        cells, is_gaussian = prod(unknown.layout.shape), unknown.family is Gaussian
        has_variances = unknown.has_curves if unknown.layout.own_axes else unknown.name in self.uneven
        variances = cells * (is_gaussian and has_variances)
        if is_gaussian and not unknown.has_curves and (unknown.name in added or unknown.is_coupled):
            return 5 * cells + variances
        return 3 * in_point(unknown) + (1 if unknown.layout.own_axes else 2) * variances


def _results(structure: Structure) -> dict[str, int]:
    """How many means each node has."""
    cells = {name: structure.plan.known.values[name].size for name in structure.plan.unsettled}
    return cells | {name: values_of(unknown) for name, unknown in structure.unknowns.items()}


def _in_arrays(arrays: Iterable[np.ndarray]) -> float:
    """Views of one array count once, as far as they reach. It may be longer for the sake of an earlier fit."""
    longest = defaultdict[int | None, int](int)
    for array in arrays:
        owner = None if is_counted(array) else id(array if array.base is None else array.base)
        start, stop = byte_bounds(array)
        longest[owner] = max(longest[owner], stop - start)
    return sum(longest.values()) / 8
