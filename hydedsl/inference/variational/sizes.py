"""About how many numbers a node or a density takes."""

from collections.abc import Iterator, Mapping
from math import prod

from hydedsl.inference.variational.beliefs import Unknown
from hydedsl.inference.variational.cellwise import Categorical, Dirichlet
from hydedsl.inference.variational.densities import Density
from hydedsl.inference.variational.gaussian import Gaussian
from hydedsl.inference.variational.indexes import is_a_slice, is_sorted
from hydedsl.inference.variational.markov import Markov
from hydedsl.inference.variational.tensors import Axis, axes_of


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


def when_kept(unknown: Unknown) -> int:
    """A chain of labels has two chances for each state. Its moves are mostly the same at each step."""
    return 2 * values_of(unknown) if unknown.family is Markov else in_belief(unknown)


def for_update(unknown: Unknown, is_uneven: bool) -> int:
    """Its rows share their bends unless it `is_uneven`."""
    layout, values = unknown.layout, values_of(unknown)
    is_plain = issubclass(unknown.family, Gaussian | Categorical) and (bool(layout.own_axes) or not unknown.has_curves)
    has_squares = layout.time is not None or (layout.own_axes and is_uneven)
    squares = max(for_pairs(unknown), layout.width * values) if has_squares else 0
    return 6 * squares + (6 if is_plain else 8 + 24 // layout.width) * values


def long_axis(density: Density) -> Axis:
    states = {axis for term in density.terms for atom in term.atoms for axis in atom.states}
    return max((axis for axis in density.axes if axis not in states), key=lambda axis: axis.length, default=Axis(1))


def uneven_nodes(density: Density) -> Iterator[str]:
    """Those whose bends it may make differ from row to row."""
    rows = long_axis(density)
    for term in density.residual:
        for atom in term.atoms:
            data = (each for other in (term, *density.precision) for each in other.data)
            atoms = (each for other in (term, *density.precision) for each in other.atoms if each is not atom)
            is_picked = not all(map(is_a_slice, atom.codes))
            if is_picked or rows in axes_of([*data, *(code for each in atoms for code in each.codes)]):
                yield atom.node


def picked_in_no_order(density: Density) -> Iterator[str]:
    """The nodes of which any few rows may read any vector."""
    rows = long_axis(density)
    for atom in (atom for term in density.residual if term.own for atom in term.atoms):
        if any(codes.axes == (rows,) and not is_sorted(codes) for codes in atom.codes):
            yield atom.node


def has_a_dear_residual(density: Density, unknowns: Mapping[str, Unknown]) -> bool:
    """One that is worth keeping: it takes a sum to work it out, and neither covariances nor states need the room."""
    has_chains = any(unknowns[name].layout.lags for name in density.nodes)
    has_states = any(atom.states for term in density.terms for atom in term.atoms)
    return density.is_level and not (has_chains or has_states) and any(term.own for term in density.residual)


def for_density(density: Density) -> int:
    """A vector that is picked by an index is copied for each cell; and its covariances, unless they are linked."""
    widths = [3]
    for term in density.terms:
        for atom in (atom for atom in term.atoms if not all(is_a_slice(code) for code in atom.codes)):
            width = prod(axis.length for axis in axes_of(atom.codes) if axis in term.own)
            widths.append(4 * width * (width if term in density.residual and not density.is_linked else 1))
    return density.size * max(widths)
