"""Each block's log density, in products. This is the only place that knows the distributions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import log, prod

import numpy as np
from scipy.special import gammaln, log_ndtr

from hydedsl.evaluate.cells import pad
from hydedsl.evaluate.pieces import Piece
from hydedsl.inference.variational.expansion import Expander, known, where
from hydedsl.inference.variational.places import Place, in_each_state, place_of
from hydedsl.inference.variational.products import Product, Sum, nodes_in, scaled, times
from hydedsl.inference.variational.statistics import LOG, LOG_2_PI, LOG_REST, VALUE, NotBlocks, Stat
from hydedsl.inference.variational.tensors import Axis, Tensor, contract
from hydedsl.network.distributions import FAMILIES
from hydedsl.network.expressions import Apply, Constant, Expr
from hydedsl.network.laws import Choice, Draw, Law, Truncated

_POWER_TO_PRECISION = {"sigma": -2.0, "var": -1.0, "tau": 1.0}
_PLAIN, _INVERSE = Stat("power"), Stat("power", -1.0)


@dataclass(frozen=True, eq=False)
class Density:
    """Summed over its `axes`, it is `plain - precision * residual^2 / 2`. It is that of cells of `node`.

    If it `is_linked`, its variances are summed through `Links`.
    """

    node: str
    axes: tuple[Axis, ...]
    plain: Sum
    precision: Sum = field(default_factory=list)
    residual: Sum = field(default_factory=list)
    is_linked: bool = False

    def with_each(self, change: Callable[[Product], Product]) -> Density:
        plain, precision, residual = (list(map(change, own)) for own in (self.plain, self.precision, self.residual))
        return replace(self, plain=plain, precision=precision, residual=residual)

    @property
    def terms(self) -> Sum:
        return [*self.plain, *self.precision, *self.residual]

    @property
    def data(self) -> list[Tensor]:
        return [tensor for term in self.terms for tensor in term.data]

    @property
    def codes(self) -> list[Tensor]:
        return [code for term in self.terms for atom in term.atoms for code in atom.codes]

    @property
    def nodes(self) -> list[str]:
        return sorted(nodes_in(self.terms))

    @property
    def size(self) -> int:
        return prod(axis.length for axis in self.axes)

    @property
    def is_level(self) -> bool:
        """Whether its precision is without data for each cell, such as a mask of blanks."""
        return all(own.array.size < self.size for term in self.precision for own in term.data)


def densities_of(expander: Expander, piece: Piece) -> list[Density]:
    place, codes, weight = place_of(piece)

    def find(place: Place) -> list[Density]:
        return list(_Line(expander, piece, place, codes).densities(piece.law, [weight * Product(atoms=place.supposed)]))

    return in_each_state(place, expander.counts, find, piece.node.name)


def precision_of(parameters: dict[str, Expr]) -> tuple[Expr, float]:
    """An expression, and the power of it that is a Normal's precision."""
    if "log_tau" in parameters:
        return Apply("exp", (parameters["log_tau"],), span=parameters["log_tau"].span), 1.0
    [name] = parameters.keys() & _POWER_TO_PRECISION.keys()
    return parameters[name], _POWER_TO_PRECISION[name]


class _Line:
    def __init__(self, expander: Expander, piece: Piece, place: Place, codes: Sequence[np.ndarray]) -> None:
        self._expand, self._piece, self._place = expander, piece, place
        self._name, self._codes = piece.node.name, [pad(own, place.scope.ndim) for own in codes]

    def densities(self, law: Law, weight: Sum) -> Iterator[Density]:
        if isinstance(law, Choice):
            for mask, branch in zip(self._expand.taken(law.conditions, self._place), law.branches, strict=False):
                if own := where(mask, self._place, lambda: weight):
                    yield from self.densities(branch, own)
            return
        if isinstance(law, Truncated) and law.base.family == "Normal" and (law.lower, law.upper) == (Constant(0), None):
            plain, *square = self._rectified(dict(law.base.parameters))
        elif isinstance(law, Draw) and law.family in ("Normal", "HalfNormal"):
            plain, *square = (self._normal if law.family == "Normal" else self._rectified)(dict(law.parameters))
        else:
            plain, square = self._without_square(law), [[], []]
        plain = [self._summed(term) for term in times(weight, plain)]
        yield Density(self._name, self._place.axes, plain, times(weight, square[0]), square[1])

    def _summed(self, term: Product) -> Product:
        """A term of data alone becomes its average, and its arrays can go."""
        if term.atoms or not term.data:
            return term
        data, axes = [each._replace(array=VALUE.of(each.array)) for each in term.data], self._place.axes
        return Product(float(contract(term.scale, data, (*axes, *term.own)).array) / prod(a.length for a in axes))

    def _of(self, expr: Expr, form: Stat = VALUE) -> Sum:
        return self._expand(expr, self._place, form)

    def _own(self, form: Stat = VALUE) -> Sum:
        return self._expand.cells(self._name, self._codes, self._place, form)

    def _data(self, expr: Expr) -> np.ndarray:
        return self._expand.data(expr, self._place)

    def _count(self) -> np.ndarray:
        """The value of a discrete node, which is data or is supposed."""
        return VALUE.of(self._expand.evaluator(self._place).at(self._name, self._codes, self._place.scope.ndim))

    def _known(self, values: np.ndarray) -> Sum:
        return known(
            values if (is_finite := np.isfinite(values)).all() else np.where(is_finite, values, 0), self._place
        )

    def _normal(self, given: dict[str, Expr]) -> tuple[Sum, Sum, Sum]:
        spread, power = precision_of(given)
        plain = [Product(-LOG_2_PI / 2), *scaled(power / 2, self._of(spread, LOG))]
        residual = scaled(-1, self._of(given.get("mu", Constant(0.0)))) + self._own()
        return plain, self._of(spread, Stat("power", power)), residual

    def _rectified(self, given: dict[str, Expr]) -> tuple[Sum, Sum, Sum]:
        plain, precision, residual = self._normal(given)
        if not (centre := self._data(given.get("mu", Constant(0.0)))).any():
            return [*plain, Product(log(2))], precision, residual
        spread, power = precision_of(given)
        return plain + self._known(-log_ndtr(centre * self._data(spread) ** (power / 2))), precision, residual

    def _without_square(self, law: Law) -> Sum:
        family, given = (law.family, dict(law.parameters)) if isinstance(law, Draw) else (type(law).__name__, {})
        if "logit_p" in given:
            logits = given.pop("logit_p")
            given["p"] = Apply("softmax" if family == "Categorical" else "invlogit", (logits,), span=logits.span)
        match family, given:
            case "Flat", _:
                return []
            case "Exponential", {"lam": rate}:
                return self._gamma(np.ones(()), rate, _PLAIN)
            case "Gamma" | "InverseGamma", {"alpha": shape, "beta": rate}:
                return self._gamma(self._data(shape), rate, _PLAIN if family == "Gamma" else _INVERSE)
            case "Beta", {"alpha": one, "beta": other}:
                a, b = self._data(one), self._data(other)
                logs = times(self._known(a - 1), self._own(LOG)) + times(self._known(b - 1), self._own(LOG_REST))
                return logs + self._known(gammaln(a + b) - gammaln(a) - gammaln(b))
            case "Dirichlet", {"a": weights}:
                axis, a = self._piece.event_axes[0], self._data(weights)
                length = self._piece.mask.shape[axis]
                total = a.mean(axis=axis, keepdims=True) * length
                return times(self._known(a - 1), self._own(LOG)) + self._known(gammaln(total) / length - gammaln(a))
            case "Categorical", {"p": chances}:
                return self._expand(chances, self._place.at(*self._place.entry, self._count()), LOG)
            case "Bernoulli" | "Binomial", {"p": chance}:
                trials, hits = self._data(given.get("n", Constant(1.0))), self._count()
                ways = gammaln(trials + 1) - gammaln(hits + 1) - gammaln(trials - hits + 1)
                miss = Apply("-", (Constant(1.0), chance), span=chance.span)
                logs = times(self._known(hits), self._of(chance, LOG)) + known(ways, self._place)
                return logs + times(self._known(trials - hits), self._of(miss, LOG))
            case "Poisson", {"mu": rate}:
                logs = times(self._known(counts := self._count()), self._of(rate, LOG))
                return [*logs, *scaled(-1, self._of(rate, _PLAIN)), *self._known(-gammaln(counts + 1))]
        kind = family if family in FAMILIES else family.lower().replace("point", "fixed")
        raise NotBlocks(f"`{self._name}` is {kind}")

    def _gamma(self, shape: np.ndarray, rate: Expr, form: Stat) -> Sum:
        terms = times(self._known(shape), self._of(rate, LOG)) + self._known(-gammaln(shape))
        terms += scaled(-1, times(self._of(rate, _PLAIN), self._own(form)))
        return terms + times(self._known(form.order * shape - 1), self._own(LOG))
