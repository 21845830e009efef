"""What the left sides say of each node: its role, its axes and its labels."""

from collections.abc import Sequence
from dataclasses import dataclass

from hydedsl.errors import ModelError, counted
from hydedsl.language import syntax as s
from hydedsl.language.dimensions import Dimensions, literal_label
from hydedsl.language.indexes import counts_from_an_end
from hydedsl.language.problems import Problems, already_reported, each, line_of
from hydedsl.network.labels import Labels
from hydedsl.network.network import Role


@dataclass(frozen=True)
class Declaration:
    name: str
    role: Role
    axes: tuple[str, ...]
    labels: Labels | None
    statements: tuple[s.NodeStatement, ...]


def declare(statements: Sequence[s.NodeStatement], dimensions: Dimensions) -> Declaration:
    """Takes all the statements of one node."""
    name = statements[0].name.name
    role = _role(statements)
    problems = Problems()
    with problems.noting():
        axes = _axes(statements, dimensions)
        dimensions.check_cells(axes, f"`{name}`", statements[0].span)
    with problems.noting():
        labels = _labels(statements, role, dimensions)
    problems.raise_any()
    if name in dimensions and (role is not Role.INPUT or labels != name or name in axes):
        hint = f"only an input that holds its labels may share its name, as in `input {name}[i]`"
        raise ModelError(f"`{name}` is already a dimension", statements[0].name.span, hint)
    return Declaration(name, role, axes, labels, tuple(statements))


def general_axis(subscript: s.Subscript, dimensions: Dimensions) -> str | None:
    """The dimension of an index on the left that stands for all its labels."""
    if isinstance(subscript, s.WholeAxis):
        return subscript.dimension.name if subscript.dimension else None
    return subscript.name if isinstance(subscript, s.Name) and subscript.name in dimensions else None


def _role(statements: Sequence[s.NodeStatement]) -> Role:
    first = statements[0]
    openers = {statement.opener for statement in statements}
    is_random = any(statement.sign == "~" for statement in statements)
    if len(statements) > 1 and (openers & {"input", "decision"} or ("utility" in openers and is_random)):
        opener = next(word for word in ("input", "decision", "utility") if word in openers)
        message = f"`{first.name.name}` already has a statement on {line_of(first.span)}"
        hints = {
            "input": "a node with `~` is observed where the data has it, and needs no `input`",
            "decision": "a decision has one statement",
            "utility": "all the lines of a utility have `=`",
        }
        raise ModelError(message, statements[1].span, hints[opener])
    if openers != {None}:
        return Role(next(filter(None, openers)))
    return Role.RANDOM if is_random else Role.DETERMINISTIC


def _axes(statements: Sequence[s.NodeStatement], dimensions: Dimensions) -> tuple[str, ...]:
    first = statements[0]
    for statement in statements:
        if len(statement.subscripts) != len(first.subscripts):
            here = counted(len(statement.subscripts), "index", "indexes")
            message = f"`{first.name.name}` has {here} here, but {len(first.subscripts)} on {line_of(first.span)}"
            raise ModelError(message, statement.span)
    return tuple(each(lambda position: _axis(statements, position, dimensions), range(len(first.subscripts))))


def _axis(statements: Sequence[s.NodeStatement], position: int, dimensions: Dimensions) -> str:
    name = statements[0].name.name
    subscripts = [statement.subscripts[position] for statement in statements]
    general = [(axis, subscript) for subscript in subscripts if (axis := general_axis(subscript, dimensions))]
    for axis, subscript in general:
        dimensions.find(s.Name(axis, span=subscript.span))
        if axis != general[0][0]:
            message = f"this index of `{name}` is `{axis}` here, but `{general[0][0]}` on {line_of(general[0][1].span)}"
            raise ModelError(message, subscript.span)
    if general:
        return general[0][0]
    for subscript in subscripts:
        if isinstance(subscript, s.Name):
            dimensions.find(subscript)
        if any(isinstance(part, s.Name) and part.name in dimensions.reported for part in s.walk(subscript)):
            raise already_reported()
    if statements[0].value is None:
        raise ModelError(f"the indexes of this {statements[0].opener} must be dimensions", subscripts[0].span)
    ends = [
        part for each in subscripts for part in ((each.start, each.stop) if isinstance(each, s.Interval) else (each,))
    ]
    if dimensions.time and any(not isinstance(end, s.WholeAxis) and counts_from_an_end(end) for end in ends):
        return dimensions.time.name
    if len(candidates := [each for each in dimensions.declared if _lists(subscripts, each, dimensions)]) == 1:
        return candidates[0]
    hint = f"add a line for all its cells, such as `{name}[k] = 0`, which the others then override"
    raise ModelError(f"no line of `{name}` says which dimension this index belongs to", subscripts[0].span, hint)


def _lists(subscripts: Sequence[s.Subscript], name: str, dimensions: Dimensions) -> bool:
    """Whether some fixed indexes are just the labels of a dimension."""
    dimension = dimensions.declared[name]
    if dimension.labels is None or dimension.alias_of or len(dimension.labels) > len(subscripts):
        return False
    written = {literal_label(each) if isinstance(each, s.Number | s.Text | s.Truth) else None for each in subscripts}
    return written == set(dimension.labels)


def _labels(statements: Sequence[s.NodeStatement], role: Role, dimensions: Dimensions) -> Labels | None:
    first = statements[0]
    name = first.name.name
    written = [statement.labels for statement in statements if statement.labels]
    if not written:
        if role is Role.DECISION:
            raise ModelError("a decision needs its choices", first.span, f"write `decision {name} in {{yes, no}}`")
        return name if role is Role.INPUT and name in dimensions else None
    if role is Role.UTILITY:
        raise ModelError("a utility is a number, so it takes no `in`", written[0].span)
    labels = dimensions.label_set(written[0])
    for other in written[1:]:
        if other != written[0] and not dimensions.same(labels, dimensions.label_set(other)):
            message = f"these are not the labels that `{name}` has on {line_of(written[0].span)}"
            raise ModelError(message, other.span, "one line is enough to give them")
    return labels
