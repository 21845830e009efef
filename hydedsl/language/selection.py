"""How an `if` or a `match` picks among its branches, be they values or laws."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from hydedsl.errors import ModelError, Span, counted
from hydedsl.language import syntax as s
from hydedsl.language.dimensions import literal_label, missing_label
from hydedsl.language.operators import not_labelled
from hydedsl.language.outcomes import outcomes
from hydedsl.language.patterns import Pattern, examine, row_table
from hydedsl.language.problems import Problems, each, excerpt
from hydedsl.language.scope import Scope, Value
from hydedsl.language.values import LARGEST_FOLDED, single, test
from hydedsl.network.expressions import Anchor, Apply, Cases, Constant, Expr, Locate, Pick, Ref
from hydedsl.network.labels import Label, as_label, label_text
from hydedsl.network.network import Role

_MOST_AXES = 24


class Selection(ABC):
    """`settled` is the branch that constants decide on, and `is_literal` says that no node is among them."""

    def __init__(self, span: Span | None, settled: int | None = None, is_literal: bool = False) -> None:
        self.span, self.settled, self.is_literal = span, settled, is_literal

    @property
    @abstractmethod
    def conditions(self) -> tuple[Expr, ...]:
        """As `Cases` and `Choice` take them."""

    def of_values(self, branches: Sequence[Expr]) -> Expr:
        return Cases(self.conditions, tuple(branches), span=self.span) if self.conditions else branches[0]


def select(syntax: s.If | s.Match, scope: Scope) -> Selection:
    if isinstance(syntax, s.If):
        return _If(each(lambda condition: test(condition, scope), syntax.conditions), syntax.span)
    return _Match(syntax, each(lambda column: _subject(syntax, column, scope), range(len(syntax.subjects))), scope)


class _If(Selection):
    def __init__(self, tests: Sequence[Value], span: Span | None) -> None:
        self._tests = tests
        first = next((at for at, each in enumerate(tests) if each.known is None or each.known != 0), len(tests))
        is_settled = first == len(tests) or tests[first].known is not None
        super().__init__(span, first if is_settled else None, all(isinstance(each.expr, Constant) for each in tests))

    @property
    def conditions(self) -> tuple[Expr, ...]:
        return tuple(each.expr for each in self._tests)


@dataclass(frozen=True)
class _Subject:
    """`labels` are all that it can be or, if it `is_open` to others that the data may bring, those that rows name."""

    value: Value
    labels: tuple[Label, ...]
    is_open: bool

    @property
    def code(self) -> Expr:
        expr = self.value.expr
        return expr if self.value.labels else Locate(expr, self.labels, span=expr.span)

    def equals(self, code: int, span: Span | None) -> Expr:
        label = self.labels[code]
        if self.is_open and isinstance(self.value.labels, str):
            return Apply("==", (self.value.expr, Anchor(self.value.labels, label, span=span)), span=span)
        number = code if self.value.labels else label
        assert isinstance(number, int | float)
        return Apply("==", (self.value.expr, Constant(float(number), span=span)), span=span)


def _subject(syntax: s.Match, column: int, scope: Scope) -> _Subject:
    value = single(scope.lower(syntax.subjects[column], scope, None), scope, "what is matched")
    expr, symbols = value.expr, scope.symbols
    if value.labels and (labels := scope.dimensions.labels(value.labels)):
        return _Subject(value, labels, is_open=False)
    written = [pattern for row in syntax.rows for pattern in row.patterns[column : column + 1] if pattern != s.WILDCARD]
    named = tuple(dict.fromkeys(map(literal_label, written)))
    if value.labels:
        return _Subject(value, named, is_open=True)
    if text := next((pattern for pattern in written if not isinstance(literal_label(pattern), int | float)), None):
        raise not_labelled(value, text.span, scope)
    node = symbols.nodes[expr.node] if isinstance(expr, Ref) else None
    if isinstance(expr, Ref) and node and node.role is Role.INPUT and {*map(type, named)} == {bool}:
        symbols.conditions.add(expr.node)
        return _Subject(value, (0, 1), is_open=False)
    possible = outcomes(expr, symbols)
    if possible is None and not symbols.is_finite(expr) and not (node and node.is_learned):
        message = f"`match` needs a finite node or an input, but {excerpt(expr.span)} is neither"
        raise ModelError(message, expr.span, "use `if`, or match on a comparison")
    # A constant is a setting: the rows for its other values are there to be switched to.
    if possible is None or value.known is not None:
        return _Subject(value, named, is_open=True)
    return _Subject(value, tuple(map(as_label, possible)), is_open=False)


class _Match(Selection):
    def __init__(self, syntax: s.Match, subjects: Sequence[_Subject], scope: Scope) -> None:
        super().__init__(syntax.span)
        self._rows, self._subjects = syntax.rows, subjects
        self._patterns = each(lambda row: self._pattern(row, scope), syntax.rows)
        self._sizes = [len(subject.labels) for subject in subjects]
        self._is_exhaustive = self._check_rows()
        if all(subject.value.known is not None for subject in subjects):
            self.settled = self._settled_row()

    def _pattern(self, row: s.Row, scope: Scope) -> Pattern:
        if len(row.patterns) != len(self._subjects):
            message = f"this row has {counted(len(row.patterns), 'label')}, but the match has {len(self._subjects)}"
            raise ModelError(message, row.span, "give a label or `_` for each thing that is matched")
        codes = []
        for pattern, subject in zip(row.patterns, self._subjects, strict=True):
            code = None
            if pattern != s.WILDCARD:
                label = literal_label(pattern)
                if (code := scope.dimensions.code(subject.labels, label)) is None:
                    raise missing_label(excerpt(subject.value.expr.span), label, subject.labels, pattern.span)
            codes.append(code)
        return tuple(codes)

    def _check_rows(self) -> bool:
        verdict = examine(self._patterns, self._sizes, [subject.is_open for subject in self._subjects])
        problems = Problems()
        for row in verdict.unreachable:
            hint = "the rows above cover all that it does, and the first fitting row wins"
            problems.add("this row can never be reached", self._rows[row].span, hint)
        if verdict.uncovered is not None:
            pairs = zip(verdict.uncovered, self._subjects, strict=True)
            missing = ", ".join("_" if code is None else label_text(subject.labels[code]) for code, subject in pairs)
            problems.add(f"this match has no row for `{missing}`", self.span, f"add `{missing}: ...`, or a row of `_`")
        problems.raise_any()
        return verdict.is_exhaustive

    def _settled_row(self) -> int:
        def fits(code: int | None, subject: _Subject) -> bool:
            return code is None or subject.value.known == (code if subject.value.labels else subject.labels[code])

        for row, pattern in enumerate(self._patterns):
            if all(map(fits, pattern, self._subjects)):
                return row
        raise ModelError("no row of this match fits the constants that it is given", self.span)

    @cached_property
    def conditions(self) -> tuple[Expr, ...]:
        conditions: list[Expr] = []
        for row, pattern in zip(self._rows, self._patterns, strict=True):
            pairs = zip(pattern, self._subjects, row.patterns, strict=True)
            tests = tuple(subject.equals(code, written.span) for code, subject, written in pairs if code is not None)
            tests = tests or (Constant(1.0, span=row.span),)
            conditions.append(tests[0] if len(tests) == 1 else Apply("and", tests, span=row.span))
        return tuple(conditions[:-1] if self._is_exhaustive else conditions)

    def of_values(self, branches: Sequence[Expr]) -> Expr:
        constants = [branch.value for branch in branches if isinstance(branch, Constant)]
        is_closed = self._is_exhaustive and not any(subject.is_open for subject in self._subjects)
        if not is_closed or len(constants) < len(branches) or len(self._sizes) > _MOST_AXES:
            return super().of_values(branches)
        shape = max(map(np.shape, constants), key=len)
        if prod(self._sizes) > max(len(branches), LARGEST_FOLDED // prod(shape)):
            return super().of_values(branches)
        entries = np.empty((len(constants), *shape))
        for row, value in enumerate(constants):
            entries[row] = value
        table = Constant(entries[row_table(self._patterns, self._sizes)], span=self.span)
        return Pick(table, tuple(subject.code for subject in self._subjects), span=self.span)
