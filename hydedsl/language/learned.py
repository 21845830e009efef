"""Checks the arguments of `learn`."""

from collections.abc import Callable
from dataclasses import replace
from math import inf

from hydedsl.errors import ModelError, did_you_mean
from hydedsl.language import syntax as s
from hydedsl.language.outcomes import outcomes
from hydedsl.language.parameters import named_arguments
from hydedsl.language.problems import each, excerpt
from hydedsl.language.scope import Scope
from hydedsl.language.values import number, single, wrong_shape
from hydedsl.network.distributions import FAMILIES
from hydedsl.network.expressions import Expr, Locate
from hydedsl.network.labels import as_label
from hydedsl.network.laws import Learn, Parent
from hydedsl.network.learnable import FORMS

_USAGE = "write `learn(parents, family=Poisson)`, or `learn(parents, prior=table, worth=10)`"


def parents_in(call: s.Call) -> list[s.Expression]:
    return [argument for argument in call.arguments if not isinstance(argument, s.Keyword)]


def leaves_its_type_to_data(statement: s.NodeStatement) -> bool:
    call = statement.value
    if statement.labels or not isinstance(call, s.Call) or call.function != "learn":
        return False
    options = (each.value for each in call.arguments if isinstance(each, s.Keyword))
    return all(each in (s.Name("Categorical"), s.Text("Categorical")) for each in options)


def learned(call: s.Call, scope: Scope, chances: Callable[[s.Expression], Expr]) -> Learn:
    """`chances` lowers a vector of probabilities for the node's labels."""
    if scope.vector_axes:
        raise ModelError("`learn` gives single values, not vectors", call.span, "leave out the `:` on the left")
    keywords = replace(call, arguments=tuple(each for each in call.arguments if isinstance(each, s.Keyword)))
    options = named_arguments(keywords, [], ["family", "prior", "worth"], _USAGE)
    parents = tuple(each(lambda parent: _parent(parent, scope), parents_in(call)))
    for at, parent in enumerate(parents):
        if parent in parents[:at]:
            raise ModelError(f"{excerpt(parent.span)} is listed twice as a parent", parent.span, "leave one out")
    law = Learn(parents, _family(options["family"]) if "family" in options else None, span=call.span)
    if options.keys() <= {"family"}:
        return law
    if options.keys() != {"prior", "worth"}:
        raise ModelError("`prior` and `worth` go together, and without `family`", call.span, _USAGE)
    worth = single(number(options["worth"], scope), scope, "`worth`").known
    if worth is None or not 0 < worth < inf:
        raise ModelError("`worth` must be a constant number of rows, above 0", options["worth"].span)
    return replace(law, prior=chances(options["prior"]), worth=float(worth))


def _parent(written: s.Expression, scope: Scope) -> Parent:
    value = scope.lower(written, scope, None)
    axis, *others = value.shape or [None]
    if others or isinstance(axis, int):
        raise wrong_shape(value, (), "a parent", scope)
    if value.labels is None and len(possible := outcomes(value.expr, scope.symbols) or ()) > 1:
        labels = tuple(map(as_label, possible))
        return Parent(Locate(value.expr, labels, span=written.span), labels, axis, span=written.span)
    return Parent(value.expr, value.labels, axis, span=written.span)


def _family(written: s.Expression) -> str:
    name = written.name if isinstance(written, s.Name) else written.text if isinstance(written, s.Text) else ""
    if name not in FORMS:
        hint = did_you_mean(name, FORMS) or "name a distribution of single values, as in `family=Poisson`"
        if name in FAMILIES and not FAMILIES[name].rank:
            hint = f"for 0 and 1 use `Bernoulli`; or write `{name}(...)` with priors on its parameters, and `sample`"
        raise ModelError(f"{excerpt(written.span)} is not a family that can be learned", written.span, hint)
    return name
