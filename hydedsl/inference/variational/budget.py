"""Shares out the memory of a fit: what its beliefs leave goes to the work on a window, and to held covariances."""

from collections.abc import Collection, Iterable
from math import prod

import numpy as np

from hydedsl.inference.variational.beliefs import Unknown
from hydedsl.inference.variational.gaussian import Gaussian
from hydedsl.inference.variational.products import nodes_in
from hydedsl.inference.variational.sizes import for_pairs, has_a_dear_residual, in_point, uneven_nodes, values_of
from hydedsl.inference.variational.structure import Structure

_MULTIPLE, _LEAST_SPARE = 4.4, 0.5  # Of the data and the latent values.
_MOST_ROOM = 2**22  # What the cache holds.
# With less, Python's own time would be most of a step.
_LEAST_ROOM, _FEWEST_ROWS, _MOST_FOR_ROWS = 2**16, 512, 2**19
_MANY_ROWS = 2**13  # With fewer, cutting would cost much time to save a few megabytes.
_FOR_MASKS = 0.3  # The plan's, for each cell.


class Budget:
    """In numbers. The `uneven` nodes are those whose bends differ from row to row."""

    def __init__(self, structure: Structure) -> None:
        plan, unknowns, densities = structure.plan, structure.unknowns.values(), structure.densities
        self.uneven = {name for density in densities for name in uneven_nodes(density)}
        self.uneven |= {each.name for each in unknowns if each.layout.latent is not None or each.has_curves}
        given, cells = plan.observations.values, {name: array.size for name, array in plan.known.values.items()}
        data, results = sum(cells[name] for name in given), {name: cells[name] for name in plan.unsettled}
        results |= {each.name: values_of(each) for each in unknowns}
        summands = (nodes_in(term for term in each.residual if len(term.atoms) == 1) for each in densities)
        added = {name for names in summands if len(names) > 1 for name in names}
        fitting = sum(self._lasting(each, added) for each in unknowns)
        fitting += sum(each.size for each in densities if has_a_dear_residual(each, structure.unknowns))
        ending = 2 * sum(results.values()) + sum(map(in_point, unknowns))
        masks = _FOR_MASKS * sum(cells[name] for name in {*given, *results})
        lasting = _in_arrays([*given.values(), *(own.array for each in densities for own in (*each.data, *each.codes))])
        lasting += masks + max(fitting, ending)
        numbers = data + sum(size for name, size in results.items() if name not in given)
        spare = max(_MULTIPLE * numbers - lasting, _LEAST_SPARE * numbers)
        varying = (each for each in unknowns if each.name in self.uneven or each.layout.time is not None)
        pairs = sum(for_pairs(each) for each in varying if each.layout.own_axes)
        held = min(pairs, spare / 2) if pairs < 2 * spare else 0  # A small share would not pay for smaller windows.
        self._room = min(spare - held, _MOST_ROOM)
        self.share_held = max(spare - self._room, _LEAST_ROOM) / max(pairs, 1)

    def room(self, rows: int, need: float) -> float:
        """For a step that would need so much if it took all its rows at once."""
        least = _MOST_FOR_ROWS if rows < _MANY_ROWS else min(_FEWEST_ROWS * need / rows, _MOST_FOR_ROWS)
        return max(self._room, _LEAST_ROOM, least)

    def _lasting(self, unknown: Unknown, added: Collection[str]) -> float:
        """Its points before and after a sweep and the way between them; or those of conjugate gradients."""
        cells, is_gaussian = prod(unknown.layout.shape), unknown.family is Gaussian
        has_variances = unknown.has_curves if unknown.layout.own_axes else unknown.name in self.uneven
        variances = cells * (is_gaussian and has_variances)
        if is_gaussian and not unknown.has_curves and (unknown.name in added or unknown.is_coupled):
            return 5 * cells + variances
        return 3 * in_point(unknown) + 2 * variances


def _in_arrays(arrays: Iterable[np.ndarray]) -> float:
    """Views of one array count once."""
    owners = (array.base if isinstance(array.base, np.ndarray) else array for array in arrays)
    return sum({id(owner): owner.nbytes for owner in owners}.values()) / 8
