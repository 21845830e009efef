"""Matches the arguments of a distribution to its parameters, and checks those that are constant."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from hydedsl.errors import ModelError, Span, counted, did_you_mean, listing
from hydedsl.language import syntax as s
from hydedsl.language.scope import Scope, Value
from hydedsl.language.values import LARGEST_FOLDED, entries
from hydedsl.network import expressions as e
from hydedsl.network.distributions import SIMPLEX, Constraint, Family, Parameter, Shape

_OTHER_SPELLINGS = {
    "mean": "mu",
    "loc": "mu",
    "sd": "sigma",
    "std": "sigma",
    "scale": "sigma",
    "variance": "var",
    "precision": "tau",
    "rate": "lam",
    "lambda": "lam",
    "df": "nu",
    "prob": "p",
    "probs": "p",
    "logits": "logit_p",
    "low": "lower",
    "high": "upper",
}
ROUNDING = 1e-12


def named_arguments(
    call: s.Call, by_position: Sequence[str], by_keyword: Sequence[str], usage: str
) -> dict[str, s.Expression]:
    named: dict[str, s.Expression] = {}
    for position, argument in enumerate(call.arguments):
        if isinstance(argument, s.Keyword):
            name, value = argument.name, argument.value
            if name not in by_keyword:
                hint = did_you_mean(_OTHER_SPELLINGS.get(name, name), by_keyword) or usage
                raise ModelError(f"`{call.function}` has no parameter `{name}`", argument.span, hint)
        elif position and isinstance(call.arguments[position - 1], s.Keyword):
            raise ModelError("after a named argument, the others need names too", argument.span, usage)
        elif position >= len(by_position):
            takes = counted(len(by_position), "argument") if by_position else "no arguments"
            raise ModelError(f"`{call.function}` takes {takes} by position", argument.span, usage)
        else:
            name, value = by_position[position], argument
        if name in named:
            raise ModelError(f"`{name}` is given twice", argument.span, usage)
        named[name] = value
    return named


def match_form(call: s.Call, family: Family) -> list[tuple[Parameter, s.Expression]]:
    """The parameters of the form that a call uses, each with its argument."""
    forms = [[parameter.name for parameter in form] for form in family.forms]
    keywords = list(dict.fromkeys(name for form in forms for name in form))
    usage = f"write `{family.name}({', '.join(name + '=' * family.keywords_only for name in forms[0])})`"
    if others := keywords[len(forms[0]) :]:
        usage += f"; it also knows {listing(f'`{name}=`' for name in others)}"
    named = named_arguments(call, [] if family.keywords_only else forms[0], keywords, usage)
    for form, names in zip(family.forms, forms, strict=True):
        if named.keys() == set(names):
            return [(parameter, named[parameter.name]) for parameter in form]
    if wider := next((names for names in forms if named.keys() < set(names)), None):
        missing = " and ".join(f"`{name}`" for name in wider if name not in named)
        raise ModelError(f"`{family.name}` needs {missing}", call.span, usage)
    raise ModelError(f"`{family.name}` cannot take {listing(f'`{name}`' for name in named)} together", call.span, usage)


def checked_argument(value: Value, constraint: Constraint, length: int | None, subject: str, scope: Scope) -> e.Expr:
    """An argument whose constants all meet the constraint, with probabilities rescaled to sum to 1.

    `length` is that of the vector that a scalar would stand for.
    """
    is_rounded = False
    for array, span in _constants(value, constraint, scope):
        if array.ndim < constraint.rank:
            if constraint.rank > 1 or (constraint is SIMPLEX and not length):
                continue
            array = np.broadcast_to(array, min(length or 1, LARGEST_FOLDED))
        with np.errstate(all="ignore"):
            holds = np.asarray(constraint.holds(array))
        if not holds.all():
            found = _described(array[~holds][0], constraint)
            raise ModelError(f"{subject} must be {constraint.words}, but {found}", span)
        is_rounded |= constraint is SIMPLEX and bool((abs(array.sum(-1) - 1) > ROUNDING).any())
    return _rescaled(value, length) if is_rounded else value.expr


def _constants(value: Value, constraint: Constraint, scope: Scope) -> Iterator[tuple[np.ndarray, Span | None]]:
    """The constants that an argument can come to. Their first axes may run over cases."""
    if value.known is not None and (isinstance(value.expr, e.Constant) or not scope.is_idle):
        known = entries(value, scope)
        yield value.known if known is None else known, value.expr.span
        return
    pending = [value.expr]
    while pending:
        match expr := pending.pop():
            case e.Constant(constant):
                yield np.asarray(constant), expr.span
            case e.Pick(e.Constant(table)) if np.ndim(table) - len(expr.codes) >= constraint.rank:
                yield np.asarray(table), expr.span
            case e.Cases(_, branches):
                pending += reversed(branches)
            case e.Ref(_, indices) if not scope.is_idle and (known := _table(expr, constraint, scope)) is not None:
                whole = [axis for axis, index in enumerate(indices) if index is None]
                yield np.moveaxis(known, whole, range(-len(whole), 0)), expr.span


def _table(ref: e.Ref, constraint: Constraint, scope: Scope) -> np.ndarray | None:
    """The constant node of which an argument is any one row or entry."""
    known = scope.symbols.nodes[ref.node].known
    if known is None or known.ndim != len(ref.indices) or ref.indices.count(None) < constraint.rank:
        return None
    # Other lines and conditions keep cells from entries that do not suit them, but a table of probabilities is whole.
    is_reached = scope.is_always_reached and all(
        index is None or isinstance(index, e.Position) for index in ref.indices
    )
    is_fixed = any(isinstance(index, e.Anchor) for index in ref.indices)
    return known if is_reached or (constraint is SIMPLEX and not is_fixed) else None


def _described(found: np.ndarray, constraint: Constraint) -> str:
    if constraint is SIMPLEX:
        return f"one is {found.min():g}" if found.min() < 0 else f"they sum to {found.sum():g}"
    if found.ndim == 1:
        return f"it is [{listing(f'{entry:g}' for entry in found)}]"
    return "it is not" if found.ndim else f"it is {found:g}"


def _rescaled(value: Value, length: int | None) -> e.Expr:
    def rescaled(expr: e.Expr) -> e.Expr:
        span = expr.span
        match expr:
            case e.Constant(np.ndarray() as array):
                return e.Constant(array / array.sum(-1, keepdims=True), span=span)
            case e.Pick(e.Constant() as table, codes):
                return e.Pick(rescaled(table), codes, span=span)
            case e.Cases(conditions, branches):
                return e.Cases(conditions, tuple(map(rescaled, branches)), span=span)
        if isinstance(expr, e.Constant) or not value.shape:
            return e.Constant(1 / (length or 1), span=span)
        return e.Apply("/", (expr, e.Reduce("sum", (), expr, span=span)), span=span)

    return rescaled(value.expr)


def check_relation(family: Family, values: Mapping[str, Value], span: Span | None, scope: Scope) -> None:
    if scope.is_idle:
        return
    if family.shape is Shape.COVARIANCE:
        degrees, size = values["nu"].known, scope.dimensions.size(scope.vector_axes[0])
        if degrees is not None and size and degrees < size:
            raise ModelError(f"in `{family.name}`, `nu` must be at least {size}, the size of the matrix", span)
    if (relation := family.relation) is None:
        return
    with np.errstate(all="ignore"):
        known = family.standard_form({name: value.known for name, value in values.items() if value.known is not None})
        if known.keys() >= set(relation.names) and not np.all(relation.holds(*map(known.get, relation.names))):
            raise ModelError(f"in `{family.name}`, {relation.words}", span)
