"""Expressions that a pass writes."""

from collections.abc import Iterable

from hydedsl.network.expressions import Apply, Constant, Expr


def applied(function: str, *arguments: Expr | float) -> Expr:
    return Apply(function, tuple(Constant(float(a)) if isinstance(a, int | float) else a for a in arguments))


_AS_SIGMA = {
    "var": lambda var: applied("sqrt", var),
    "tau": lambda tau: applied("/", 1, applied("sqrt", tau)),
    "log_tau": lambda log_tau: applied("exp", applied("*", -0.5, log_tau)),
}


def with_sigma(parameters: Iterable[tuple[str, Expr]]) -> dict[str, Expr]:
    """Of a univariate family, with `tau`, `var` or `log_tau` as `sigma`."""
    return dict(("sigma", _AS_SIGMA[name](expr)) if name in _AS_SIGMA else (name, expr) for name, expr in parameters)
