"""The `learn` lines of a model whose labels are all known."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from hydedsl.errors import ModelError
from hydedsl.language import syntax as s
from hydedsl.language.learned import parents_in
from hydedsl.language.printer import expression_text
from hydedsl.language.tables import label_literal
from hydedsl.network.expressions import Constant, Expr, LabelValue, Pick, Position
from hydedsl.network.frame import Frame
from hydedsl.network.labels import Label, Labels, as_label, label_text
from hydedsl.network.laws import Learn, Parent
from hydedsl.network.network import Network, Node


@dataclass(frozen=True)
class Cause:
    """One value that a lesson reads: a number, or a code of `labels`, which may be those of a `dimension`."""

    syntax: s.Expression
    value: Expr
    labels: tuple[Label, ...] | None = None
    dimension: str | None = None

    @cached_property
    def text(self) -> str:
        return expression_text(self.syntax)


@dataclass(frozen=True, eq=False)
class Lesson:
    """`line` counts the node's lines from 0. `labels` are the node's own."""

    node: Node
    line: int
    law: Learn
    statement: s.NodeStatement
    causes: tuple[Cause, ...]
    labels: tuple[Label, ...] | None

    @property
    def family(self) -> str | None:
        """That of its regression, or None for a table."""
        is_table = self.labels is not None and all(cause.labels for cause in self.causes)
        return self.law.family or (None if is_table else "Categorical" if self.labels else "Normal")

    @property
    def title(self) -> str:
        """The line's left side."""
        name, subscripts = self.statement.name, self.statement.subscripts
        return expression_text(s.Index(name, subscripts) if subscripts else name)


def lessons_of(program: s.Program, network: Network, frame: Frame) -> list[Lesson]:
    """`network` is the program's, perhaps with cases."""
    lessons, seen = [], dict.fromkeys(network.nodes, 0)
    for statement in (each for each in program.node_statements if each.value):
        node = network.nodes[statement.name.name]
        line, seen[node.name] = seen[node.name], seen[node.name] + 1
        if isinstance(law := node.lines[line].law, Learn):
            assert isinstance(statement.value, s.Call)
            causes = [
                _cause(syntax, parent, law, network, frame)
                for pair in zip(parents_in(statement.value), law.parents, strict=True)
                for syntax, parent in _entries(*pair, frame)
            ]
            labels = None if node.labels is None else _labels(node.labels, network, frame)
            lessons.append(Lesson(node, line, law, statement, tuple(causes), labels))
    return lessons


def _labels(labels: Labels, network: Network, frame: Frame) -> tuple[Label, ...]:
    if not isinstance(labels, str):
        return labels
    return network.dimensions[labels].labels or tuple(map(as_label, frame.labels[labels].tolist()))


def _entries(syntax: s.Expression, parent: Parent, frame: Frame) -> Iterator[tuple[s.Expression, Parent]]:
    """A vector stands for each of its entries."""
    if parent.axis is None:
        yield syntax, parent
        return
    for code, label in enumerate(map(as_label, frame.labels[parent.axis].tolist())):
        index = quoted(label)
        entry = s.Index(syntax, (index,))
        if isinstance(syntax, s.Index) and any(isinstance(each, s.WholeAxis) for each in syntax.subscripts):
            subscripts = (index if isinstance(each, s.WholeAxis) else each for each in syntax.subscripts)
            entry = replace(syntax, subscripts=tuple(subscripts))
        yield entry, replace(parent, value=Pick(parent.value, (Constant(float(code)),)))


def quoted(label: Label) -> s.Expression:
    """A label as an expression writes it."""
    literal = label_literal(label)
    if isinstance(literal, s.Number) and literal.digits.startswith("-"):
        return s.Unary("-", s.Number(literal.digits[1:]))
    return s.Text(label_text(label)) if isinstance(literal, s.Name) else literal


def _cause(syntax: s.Expression, parent: Parent, law: Learn, network: Network, frame: Frame) -> Cause:
    if parent.labels is None:
        return Cause(syntax, parent.value)
    labels = _labels(parent.labels, network, frame)
    dimension = parent.labels if isinstance(parent.labels, str) else None
    is_time = dimension is not None and network.dimensions[dimension].is_time
    # A node that is `in` a dimension names a group or a class, even by a number.
    is_measure = is_time or (law.family and (dimension is None or isinstance(parent.value, Position)))
    if is_measure and all(isinstance(label, int | float) for label in labels):
        return Cause(syntax, LabelValue(parent.value, parent.labels, span=parent.span))
    if is_time:
        hint = "give the trend as an input of its own, such as the days since the start"
        raise ModelError(f"the steps of `{dimension}` are not numbers, so they cannot be a parent", parent.span, hint)
    return Cause(syntax, parent.value, labels, dimension)
