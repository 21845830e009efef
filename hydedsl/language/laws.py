"""Checks the right side of a line, and lowers it to a law."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hydedsl.errors import ModelError, Span, counted, did_you_mean, listing
from hydedsl.language import syntax as s
from hydedsl.language.calls import FUNCTION_NAMES, LAWS
from hydedsl.language.dimensions import Axis, Shape, listed
from hydedsl.language.learned import learned
from hydedsl.language.parameters import ROUNDING, check_relation, checked_argument, match_form, named_arguments
from hydedsl.language.problems import Problems, each, excerpt
from hydedsl.language.scope import Scope, Value
from hydedsl.language.selection import Selection, select
from hydedsl.language.values import as_code, as_condition, as_number, fit, number, shape_words, single
from hydedsl.network import distributions as d
from hydedsl.network.distributions import FAMILIES, Family, Parameter
from hydedsl.network.expressions import Constant, Expr, references
from hydedsl.network.labels import Labels
from hydedsl.network.laws import Censored, Choice, Draw, Law, Ordered, Point, Truncated, base_draw

_IN_BUGS = {
    "dnorm": "Normal(mu, tau=precision)",
    "dlnorm": "LogNormal(mu, tau=precision)",
    "dt": "StudentT(nu, mu, tau=precision)",
    "dmnorm": "MvNormal(mu, tau=precision)",
    "dbern": "Bernoulli(p)",
    "dbin": "Binomial(n, p)",
    "dbinom": "Binomial(n, p)",
    "dpois": "Poisson(mu)",
    "dunif": "Uniform(lower, upper)",
    "dexp": "Exponential(lam)",
    "dcat": "Categorical(p)",
    "ddirch": "Dirichlet(a)",
    "dmulti": "Multinomial(n, p)",
    "dflat": "Flat()",
    "N": "Normal(mu, sigma)",
    "Gaussian": "Normal(mu, sigma)",
}
_BOUNDS = ("lower", "upper")


class RightSide:
    """Lowers the right sides of one node, and notes what they say of its labels in case it declares none."""

    def __init__(self, name: str, labels: Labels | None) -> None:
        self.name = name
        self.labels = labels
        self.drawn_labels: list[Labels] = []  # Those of each Categorical and OrderedLogistic.
        self.held_labels: list[Labels | None] = []  # Those of each `=` line, and None for whatever gives numbers.

    def definition(self, syntax: s.Expression, scope: Scope) -> Value:
        value = scope.lower(syntax, scope, self.labels)
        self.held_labels.append(value.labels)
        return self._certain(value, scope)

    def law(self, syntax: s.Expression, scope: Scope) -> Law:
        if isinstance(syntax, s.Call) and syntax.function == "learn":
            return self._learned(syntax, scope)
        return self._branch(syntax, scope, is_whole=True)

    def _certain(self, value: Value, scope: Scope) -> Value:
        fit(value, scope.vector_axes, f"`{self.name}` on this line", scope)
        return value if self.labels else as_number(value, scope)

    def _branch(self, syntax: s.Expression, scope: Scope, is_whole: bool = False) -> Law:
        if isinstance(syntax, s.If | s.Match):
            return self._choice(syntax, scope)
        if isinstance(syntax, s.Call) and syntax.function not in FUNCTION_NAMES:
            return self._distribution(syntax, scope)
        if row := self._plain_row(syntax):
            return row
        value = scope.lower(syntax, scope, self.labels if isinstance(syntax, s.Text) else None)
        if value.shape and not value.labels and (is_whole or self.labels or not scope.vector_axes):
            categorical = FAMILIES["Categorical"]
            return self._draw(categorical, [(categorical.parameter("p"), value)], scope, syntax.span)
        if is_whole:
            message = f"after `~` comes a distribution, but {excerpt(syntax.span)} is a value"
            raise ModelError(message, syntax.span, "to give a node a value, write `=`")
        return Point(
            self._certain(as_code(value, self.labels, scope) if self.labels else value, scope).expr, span=syntax.span
        )

    def _plain_row(self, syntax: s.Expression) -> Draw | None:
        """The quick way, for nearly all of a large network: a chance for each listed label, and nothing to rescale."""
        if not (isinstance(syntax, s.Vector) and isinstance(self.labels, tuple)):
            return None
        chances = [float(item.digits) for item in syntax.items if isinstance(item, s.Number)]
        if not (len(chances) == len(syntax.items) == len(self.labels) and abs(sum(chances) - 1) <= ROUNDING):
            return None
        return Draw("Categorical", (("p", Constant(np.array(chances), span=syntax.span)),), span=syntax.span)

    def _choice(self, syntax: s.If | s.Match, scope: Scope) -> Law:
        problems = Problems()
        inner = replace(scope, is_guarded=True)
        settled = None
        with problems.noting():
            selection = select(syntax, scope)
            settled = selection.settled
        idle = inner if settled is None else replace(inner, is_idle=True)
        with problems.noting():
            numbered = enumerate(syntax.branches)
            laws = each(lambda pair: self._branch(pair[1], inner if pair[0] == settled else idle), numbered)
        problems.raise_any()
        return _merged(laws, selection)

    def _distribution(self, call: s.Call, scope: Scope) -> Law:
        match call.function:
            case "Truncated" | "Censored":
                return self._bounded(call, scope)
            case "Ordered":
                return self._ordered(call, scope)
            case "learn":
                raise ModelError("`learn` must be the whole right side", call.span, "list the condition as a parent")
            case name if name not in FAMILIES:
                hint = f"write `{_IN_BUGS[name]}`" if name in _IN_BUGS else did_you_mean(name, LAWS)
                raise ModelError(f"there is no distribution `{name}`", call.span, hint)
        family = FAMILIES[call.function]
        arguments = each(lambda pair: (pair[0], _attempt(pair[1], scope)), match_form(call, family))
        return self._draw(family, arguments, scope, call.span)

    def _draw(
        self, family: Family, arguments: Sequence[tuple[Parameter, Value | ModelError]], scope: Scope, span: Span | None
    ) -> Draw:
        is_category = family.shape is d.Shape.CATEGORY
        if not is_category:
            self._check_unlabelled(family, span)
            _check_vector_axes(self.name, family, scope, span)

        def checked(pair: tuple[Parameter, Value | ModelError]) -> tuple[str, Expr]:
            parameter, value = pair
            if isinstance(value, ModelError):
                raise value
            return parameter.name, self._argument(family, parameter, value, scope)

        parameters = tuple(each(checked, arguments))
        check_relation(family, {each.name: value for each, value in arguments if isinstance(value, Value)}, span, scope)
        return Draw(family.name, parameters, span=span)

    def _check_unlabelled(self, family: Family, span: Span | None) -> None:
        self.held_labels.append(None)
        if self.labels:
            hint = "leave out `in`, or give a probability for each label, as in `~ [0.2, 0.8]`"
            raise ModelError(f"`{self.name}` holds labels, but `{family.name}` gives numbers", span, hint)

    def _argument(self, family: Family, parameter: Parameter, value: Value, scope: Scope) -> Expr:
        subject = f"`{parameter.name}` of `{family.name}`"
        rank = parameter.constraint.rank
        axis: Axis | Labels | None = None
        if family.shape is d.Shape.CATEGORY and rank:
            subject = f"`{parameter.name}` for `{self.name}`"
            self._check_categories(value, subject, extra=int(parameter.name == "cutpoints"), scope=scope)
            axis = self.labels
        elif family.rank and not rank:
            single(value, scope, subject)
        elif family.rank:
            axis = scope.vector_axes[-1]
            wanted: Shape = (axis,) * rank
            if rank == 2 and not value.shape:
                hint = "for a multiple of the identity, write `diag([s for k])`"
                raise ModelError(f"{subject} must be {shape_words(wanted)}", value.expr.span, hint)
            fit(value, wanted, subject, scope)
        else:
            fit(value, scope.vector_axes, subject, scope)
        return checked_argument(
            value, parameter.constraint, scope.dimensions.size(axis) if axis else None, subject, scope
        )

    def _check_categories(self, value: Value, subject: str, extra: int, scope: Scope) -> None:
        """The vector has an entry for each label, in their order, but for `extra` labels at the end."""
        dimensions, labels, span = scope.dimensions, self.labels, value.expr.span
        if not value.shape and labels and not extra:
            return
        if len(value.shape) != 1:
            hint = "pick a row, as in `A[k, :]`" if value.shape else None if extra else "for 0 or 1, use `Bernoulli`"
            raise ModelError(f"{excerpt(span)} is {shape_words(value.shape)}, but a vector is needed", span, hint)
        [axis] = value.shape
        size = dimensions.size(axis)
        if labels is None:
            if isinstance(axis, str) and not extra:
                self.drawn_labels.append(axis)
            elif size:
                self.drawn_labels.append(tuple(range(1, size + extra + 1)))
            else:
                raise ModelError(f"the data decides how many labels `{self.name}` has", span, "give them with `in`")
            return
        wanted = dimensions.size(labels)
        if size and wanted and size + extra != wanted:
            message = (
                f"{subject} has {counted(size, 'entry', 'entries')}, but its {wanted} labels need {wanted - extra}"
            )
            raise ModelError(message, span, f"its labels are {listed(dimensions.labels(labels) or ())}")
        if isinstance(axis, str) and not extra and not dimensions.same(axis, labels):
            own = dimensions.labels(axis)
            # Listed labels are paired by position, like a literal, unless the names say otherwise.
            if isinstance(labels, str) or own is None or set(own) == set(labels):
                message = f"{subject} runs over `{axis}`, which does not give its labels in their order"
                raise ModelError(message, span, f"write `{self.name} in {axis}`")

    def _base(self, call: s.Call, arguments: dict[str, s.Expression], scope: Scope, usage: str) -> Draw | Truncated:
        """The distribution inside `Truncated`, `Censored` or `Ordered`."""
        inner = arguments.pop("dist", None)
        if not isinstance(inner, s.Call) or inner.function in FUNCTION_NAMES:
            raise ModelError(f"`{call.function}` starts with a distribution", (inner or call).span, usage)
        base = self._distribution(inner, scope)
        if not isinstance(base, Draw | Truncated) or inner.function == call.function:
            raise ModelError(f"`{call.function}` cannot be put around `{inner.function}`", inner.span)
        family = _family(base)
        if family.shape is not d.Shape.SCALAR or not (family.has_cdf or call.function == "Ordered"):
            hint = "for bounds on a flat prior, use `Uniform` or `HalfFlat`" if not family.proper else None
            raise ModelError(f"`{family.name}` cannot be {call.function.lower()}", inner.span, hint)
        return base

    def _bounded(self, call: s.Call, scope: Scope) -> Law:
        keywords = _BOUNDS if call.function == "Truncated" else (*_BOUNDS, "left", "right")
        usage = f"write `{call.function}(distribution, ...)` with some of {listing(f'`{name}=`' for name in keywords)}"
        arguments = named_arguments(call, ["dist"], ["dist", *keywords], usage)

        def bound(name: str) -> Value:
            value = scope.lower(arguments[name], scope, None)
            fit(value, scope.vector_axes, f"`{name}`", scope)
            return as_number(value, scope) if name in _BOUNDS else as_condition(value, scope)

        problems = Problems()
        with problems.noting():
            base = self._base(call, arguments, scope, usage)
        with problems.noting():
            values = dict(zip(arguments, each(bound, arguments), strict=True))
        problems.raise_any()
        if not values:
            raise ModelError(f"`{call.function}` needs a bound", call.span, usage)
        if not scope.is_idle:
            _check_bounds(values, _family(base), call)
        bounds = {name: value.expr for name, value in values.items()}
        if call.function == "Censored":
            return Censored(base, **bounds, span=call.span)
        assert isinstance(base, Draw)
        return Truncated(base, **bounds, span=call.span)

    def _ordered(self, call: s.Call, scope: Scope) -> Law:
        usage = "write `mu[:k] ~ Ordered(Normal(0, 1))`"
        if len(scope.vector_axes) != 1:
            raise ModelError("`Ordered` needs one vector axis on the left", call.span, usage)
        arguments = named_arguments(call, ["dist"], ["dist"], usage)
        inner = arguments.get("dist")
        base = self._base(call, arguments, scope, usage)
        if _family(base).discrete:
            raise ModelError("`Ordered` needs a continuous distribution", base.span)
        # Otherwise the chance of being in order would vary with other nodes, and it has no closed form.
        for argument in _parameters_in(inner):
            value = number(argument, scope)
            if value.shape and not _is_fixed(value.expr, scope):
                message = "under `Ordered`, a parameter must be constant or the same for all components"
                raise ModelError(message, argument.span)
        return Ordered(base, span=call.span)

    def _learned(self, call: s.Call, scope: Scope) -> Law:
        def chances(written: s.Expression) -> Expr:
            law = self._branch(written, scope, is_whole=True) if self.labels else None
            if not isinstance(law, Draw) or law.family != "Categorical" or law.parameters[0][0] != "p":
                hint = "list the labels after `in`, and write a vector of chances, or a `match` on the parents"
                raise ModelError("`prior` must be a table of chances for the node's labels", written.span, hint)
            return law.parameters[0][1]

        law = learned(call, scope, chances)
        if law.family and FAMILIES[law.family].shape is not d.Shape.CATEGORY:
            self._check_unlabelled(FAMILIES[law.family], call.span)
        return law


def _attempt(syntax: s.Expression, scope: Scope) -> Value | ModelError:
    """Keeps a mistake in one argument from hiding that another breaks its constraint."""
    try:
        return number(syntax, scope)
    except ModelError as error:
        return error


def _family(law: Draw | Truncated) -> Family:
    draw = base_draw(law)
    assert draw is not None
    return FAMILIES[draw.family]


def _check_vector_axes(name: str, family: Family, scope: Scope, span: Span | None) -> None:
    axes = scope.vector_axes
    if family.rank and (len(axes) != family.rank or not scope.dimensions.same(axes[0], axes[-1])):
        example = f"`{name}[{', '.join([':k'] * family.rank)}]`"
        message = f"`{family.name}` gives {family.shape.value}, but the left side is {shape_words(axes)}"
        raise ModelError(message, span, f"mark the axes of one value with `:`, as in {example}")


def _check_bounds(values: dict[str, Value], family: Family, call: s.Call) -> None:
    is_below = np.less_equal if family.discrete else np.less

    def leave_room(low: np.ndarray | float | str | None, high: np.ndarray | float | str | None) -> bool:
        if low is None or high is None or isinstance(low, str) or isinstance(high, str):
            return True
        return bool(is_below(low, high).all())

    lower, upper = (values[name].known if name in values else None for name in _BOUNDS)
    if not leave_room(lower, upper):
        raise ModelError("`lower` must be below `upper`", call.span)
    if call.function == "Truncated" and not (leave_room(lower, family.upper) and leave_room(family.lower, upper)):
        raise ModelError(f"`{family.name}` has no values within these bounds", call.span)


def _parameters_in(syntax: s.Syntax | None) -> list[s.Expression]:
    assert isinstance(syntax, s.Call)
    found = []
    for argument in syntax.arguments:
        value = argument.value if isinstance(argument, s.Keyword) else argument
        found += _parameters_in(value) if isinstance(value, s.Call) and value.function in LAWS else [value]
    return found


def _is_fixed(expr: Expr, scope: Scope) -> bool:
    return all(scope.symbols.nodes[ref.node].is_fixed for ref in references(expr))


def _merged(laws: Sequence[Law], selection: Selection) -> Law:
    """One law in place of a choice among laws that differ only in their parameters."""
    span = selection.span
    points = [law.value for law in laws if isinstance(law, Point)]
    if len(points) == len(laws):
        return Point(selection.of_values(points), span=span)
    draws = [law for law in laws if isinstance(law, Draw)]
    forms = {(draw.family, *(name for name, _ in draw.parameters)) for draw in draws}
    if len(draws) < len(laws) or len(forms) > 1 or not draws[0].parameters:
        return Choice(selection.conditions, tuple(laws), span=span) if selection.conditions else laws[0]
    columns = {name: [draw.parameters[at][1] for draw in draws] for at, (name, _) in enumerate(draws[0].parameters)}
    # If none varies the choice is kept all the same, so that the node still has the parents that were written.
    varying = [name for name, column in columns.items() if any(each != column[0] for each in column)] or list(columns)
    parameters = tuple(
        (name, selection.of_values(column) if name in varying else column[0]) for name, column in columns.items()
    )
    return Draw(draws[0].family, parameters, span=span)
