"""A density's expectation in monomials. Parts that differ only in their data share the rest."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from hydedsl.inference.variational.densities import Density
from hydedsl.inference.variational.links import Links
from hydedsl.inference.variational.monomials import Monomial, Unknowns, as_data, mean_of, variance_of
from hydedsl.inference.variational.products import scaled
from hydedsl.inference.variational.sizes import long_axis
from hydedsl.inference.variational.tensors import Tensor


@dataclass(frozen=True, eq=False)
class Expectation:
    """It is its `weights` times the square of the sum of its `terms`, plus the `others`.

    A term's slope is its `pulls`: times the residual, or if they are `by_terms`, as they stand.
    """

    density: Density
    weights: list[Monomial]
    terms: list[Monomial]
    others: list[Monomial]
    pulls: list[Monomial]
    by_terms: bool

    @classmethod
    def of(cls, density: Density, unknowns: Unknowns, by_terms: bool) -> Expectation:
        axes = density.axes
        weights, terms, plain, pulling = (
            [mean_of(term, axes, unknowns) for term in own]
            for own in (scaled(-0.5, density.precision), density.residual, density.plain, scaled(-1, density.precision))
        )
        if by_terms:
            others = [mean_of(term.with_new_axes(), axes, unknowns) for term in density.residual]
            pulling = [weight * other for weight in pulling for other in others]
        pulls = [replace(each * term, fixed=len(each.slots)) for each in pulling for term in terms]
        return cls(density, weights, terms, plain + _variances(density, weights, unknowns), pulls, by_terms)

    def reading(self, name: str, only_pairs: bool) -> Iterator[tuple[Monomial, int]]:
        """Each with the power of the residual that multiplies it."""
        for monomials, power in ((self.others, 0), (self.pulls, int(not self.by_terms)), (self.weights, 2)):
            yield from ((each, power) for each in monomials if each.reads(name, only_pairs))

    def with_data_of(self, other: Density) -> Expectation | None:
        """Another part of the same density, over windows as long, if it reads the same cells of them."""
        codes = zip(self.density.codes, other.codes, strict=True)
        if self.density.axes != other.axes or not all(one is two or one.equals(two) for one, two in codes):
            return None
        pairs = zip(self.density.data, other.data, strict=True)
        arrays = {id(old.array): new.array for old, new in pairs if old.array is not new.array}
        if any(len(set(array.shape)) < array.ndim for array in arrays.values()):
            return None  # A monomial may have its diagonal.

        def changed(monomial: Monomial) -> Monomial:
            if arrays.keys().isdisjoint(id(each.array) for each in monomial.data):
                return monomial
            data = (as_data(Tensor(arrays.get(id(each.array), each.array), each.axes)) for each in monomial.data)
            return replace(monomial, data=tuple(data))

        weights, terms, others, pulls = (
            list(map(changed, own)) for own in (self.weights, self.terms, self.others, self.pulls)
        )
        return Expectation(other, weights, terms, others, pulls, self.by_terms) if arrays else self


def _variances(density: Density, weights: list[Monomial], unknowns: Unknowns) -> list[Monomial]:
    """What the residual's variance adds."""
    axes = density.axes
    links = Links.of(long_axis(density), density.precision, density.residual) if density.is_linked else None
    by_row = [term for term in density.residual if not (links and term in links.terms)]
    found = [weight * each for weight, each in product(weights, variance_of(by_row, axes, unknowns))]
    if links:
        linked = [mean_of(links.along_sides(term), axes, unknowns) for term in scaled(-0.5, density.precision)]
        variances = variance_of(list(map(links.along_sides, links.terms)), axes, unknowns)
        found += (replace(weight * each, links=links) for weight, each in product(linked, variances))
    return found
