"""About how many numbers a node or a density takes."""

from math import prod

from hydedsl.inference.variational.beliefs import Unknown
from hydedsl.inference.variational.cellwise import Categorical, Dirichlet
from hydedsl.inference.variational.densities import Density
from hydedsl.inference.variational.gaussian import Gaussian
from hydedsl.inference.variational.markov import Markov
from hydedsl.inference.variational.tensors import axes_of, is_a_slice


def values_of(unknown: Unknown) -> int:
    """A label has one for each of its states."""
    return prod(unknown.layout.shape) * (unknown.size if issubclass(unknown.family, Categorical) else 1)


def for_pairs(unknown: Unknown) -> int:
    """Its covariances or its moves, if they differ in each row."""
    layout = unknown.layout
    if unknown.family is Gaussian:
        return (layout.lags + 1) * layout.width * values_of(unknown)
    return unknown.size * values_of(unknown) if unknown.family is Markov else 0


def in_point(unknown: Unknown) -> int:
    return values_of(unknown) * (1 if issubclass(unknown.family, Gaussian | Categorical | Dirichlet) else 2)


def in_belief(unknown: Unknown) -> int:
    return in_point(unknown) + for_pairs(unknown)


def for_update(unknown: Unknown, is_uneven: bool) -> int:
    """A Gaussian's rows share their covariances unless the precisions about it are uneven."""
    layout, values = unknown.layout, values_of(unknown)
    if layout.time is not None or (layout.own_axes and (is_uneven or unknown.family is not Gaussian)):
        squares = max(for_pairs(unknown), layout.width * values)
        return 8 * squares + (8 if unknown.family is Gaussian or layout.time is not None else 24) * values
    is_plain = issubclass(unknown.family, Gaussian | Categorical) and not unknown.has_curves
    return (6 if is_plain else 32) * values


def for_density(density: Density) -> int:
    """A vector that is picked by an index is copied for each cell, with its covariances."""
    widths = [1]
    for term in density.terms:
        for atom in (atom for atom in term.atoms if not all(is_a_slice(code) for code in atom.codes)):
            width = prod(axis.length for axis in axes_of(atom.codes) if axis in term.own)
            widths.append(4 * width * (width if term in density.residual else 1))
    return density.size * max(widths)
