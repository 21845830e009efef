"""From a Program to its one canonical text."""

import re
from collections import deque
from collections.abc import Callable, Sequence
from math import inf
from typing import Any

from hydedsl.language import syntax as s
from hydedsl.language.layout import Break, Group, Part, lay_out
from hydedsl.language.tokens import RESERVED, first_non_letter

_LOOSEST, _OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(10)
_STRENGTHS = {"or": _OR, "and": _AND, "+": _SUM, "-": _SUM, "^": _POWER} | dict.fromkeys("*/%@", _PRODUCT)
_PLAIN_NAME = re.compile(r"[A-Za-z_\x80-\U0010ffff](\.?[\w\x80-\U0010ffff])*")


def format_program(program: s.Program) -> str:
    lines: list[str] = []
    for item in program.items:
        match item:
            case s.Blank():
                lines.append("")
            case s.Comment(text):
                lines.append(text)
            case _:
                lines += _StatementPrinter(item.comments).lines(item)
    return "".join(f"{line}\n" for line in lines)


def expression_text(expression: s.Expression) -> str:
    """On one line, for a message or a comment."""
    return " ".join(line.strip() for line in lay_out(Group([_StatementPrinter(())._piece(expression)]), ()))


def name_text(name: str) -> str:
    is_plain = _PLAIN_NAME.fullmatch(name) and first_non_letter(name) is None and name not in RESERVED
    return name if is_plain else f"`{name}`"


def _literal_text(literal: s.Literal) -> str:
    match literal:
        case s.Number(digits):
            return digits
        case s.Name(name):
            return name_text(name)
        case s.Truth(holds):
            return "true" if holds else "false"
        case s.Text(text):
            return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _strength(piece: s.Syntax) -> int:
    match piece:
        case s.Chain(_, operators):
            return _STRENGTHS.get(operators[0], _COMPARISON)
        case s.Unary(operator):
            return _NOT if operator == "not" else _SIGN
        case s.If() | s.Match():
            return _LOOSEST
    return _ATOM


def _is_short(piece: s.Syntax) -> bool:
    return isinstance(piece.operand if isinstance(piece, s.Unary) else piece, s.Number | s.Name | s.Text | s.Truth)


class _StatementPrinter:
    """Visits a statement as it was written, and leaves each comment at the next place where a line can end."""

    def __init__(self, comments: Sequence[s.Comment]) -> None:
        self._comments = deque(comments)

    def lines(self, statement: s.Statement) -> list[str]:
        parts = self._dimension(statement) if isinstance(statement, s.DimensionStatement) else self._node(statement)
        # Below the statement they would be read back as comments of their own, so they share its last line.
        left_over = "  ".join(comment.text for comment in self._comments)
        return lay_out(Group(parts), (s.Comment(left_over, alone=False),) if left_over else ())

    def _dimension(self, statement: s.DimensionStatement) -> list[Part]:
        parts: list[Part] = ["time " if statement.is_time else "dim ", self._piece(statement.name)]
        if statement.extent:
            parts += [" = ", self._piece(statement.extent)]
        if statement.by_row:
            parts.append(" by row")
        if statement.per:
            parts += [" per ", self._piece(statement.per)]
        return parts

    def _node(self, statement: s.NodeStatement) -> list[Part]:
        parts: list[Part] = [f"{statement.opener} " if statement.opener else "", self._piece(statement.name)]
        if statement.subscripts:
            parts.append(self._subscripts(statement.subscripts))
        if statement.labels:
            parts += [" in ", self._piece(statement.labels)]
        if statement.informed_by:
            parts += [" | ", self._separated(statement.informed_by, _LOOSEST)]
        if statement.value:
            parts += [f" {statement.sign} ", *self._comment_break(statement.value), self._piece(statement.value)]
        return parts

    def _piece(self, piece: s.Syntax, least_strength: int = _LOOSEST) -> Part:
        part = self._bare(piece)
        return Group(["(", part, ")"]) if _strength(piece) < least_strength else part

    def _bare(self, piece: s.Syntax) -> Part:
        match piece:
            case s.Number() | s.Name() | s.Text() | s.Truth():
                return _literal_text(piece)
            case s.End(word):
                return word
            case s.Unary(operator, operand):
                return Group(["not " if operator == "not" else operator, self._piece(operand, _strength(piece))])
            case s.Chain():
                return self._chain(piece)
            case s.Vector(items):
                return self._bracketed("[", items, "]", piece, self._piece, fills=all(map(_is_short, items)))
            case s.Call(function, arguments):
                return self._bracketed(f"{name_text(function)}(", arguments, ")", piece, self._piece)
            case s.LabelList(labels):
                return self._bracketed("{", labels, "}", piece, self._label, fills=True)
            case s.Keyword(name, value):
                return Group([f"{name_text(name)}=", self._piece(value)])
            case s.Index(base, subscripts):
                return Group([self._piece(base, _ATOM), self._subscripts(subscripts)])
            case s.WholeAxis(dimension):
                return f":{name_text(dimension.name) if dimension else ''}"
            case s.Interval(start, stop):
                return Group([self._piece(start), " .. ", self._piece(stop)])
            case s.Generator():
                return self._generator(piece)
            case s.If():
                return self._if(piece)
            case s.Match():
                return self._match(piece)
        raise TypeError(f"not part of a statement: {piece!r}")

    def _label(self, label: s.Literal | s.Interval) -> Part:
        if not isinstance(label, s.Interval):
            return _literal_text(label)
        start, stop = self._piece(label.start), self._piece(label.stop)
        return Group([start, " .. " if str(start).endswith(".") else "..", stop])

    def _chain(self, chain: s.Chain) -> Part:
        if chain.operators == ("^",):
            return Group([self._piece(chain.operands[0], _ATOM), "^", self._piece(chain.operands[1], _SIGN)])
        tighter = _strength(chain) + 1
        parts = [self._piece(chain.operands[0], tighter)]
        for operator, operand in zip(chain.operators, chain.operands[1:], strict=True):
            parts += [f" {operator}", self._break_before(operand), self._piece(operand, tighter)]
        return Group(parts, fills=True)

    def _generator(self, generator: s.Generator) -> Part:
        names = ", ".join(name_text(dimension.name) for dimension in generator.dimensions)
        parts = [self._piece(generator.body), f" for {names}"]
        return Group([*parts, " if ", self._piece(generator.where, _OR)] if generator.where else parts)

    def _if(self, choice: s.If) -> Part:
        parts: list[Part] = []
        for condition, branch in zip(choice.conditions, choice.branches, strict=False):
            if parts:
                parts.append(self._break_before(condition))
            test = self._piece(condition, _OR)
            parts.append(Group(["if ", test, " then ", *self._comment_break(branch), self._piece(branch, _OR)]))
            parts.append(" else")
        otherwise = choice.branches[-1]
        least_strength = _OR if isinstance(otherwise, s.If) else _LOOSEST
        return Group([*parts, self._break_before(otherwise), self._piece(otherwise, least_strength)])

    def _match(self, table: s.Match) -> Part:
        parts: list[Part] = ["match ", self._separated(table.subjects, _OR), " {"]
        cells = [
            [
                _literal_text(pattern) + ("," if at < len(row.patterns) else ":")
                for at, pattern in enumerate(row.patterns, 1)
            ]
            for row in table.rows
        ]
        widths: dict[int, int] = {}
        for texts in cells:
            for column, text in enumerate(texts):
                widths[column] = max(widths.get(column, 0), len(text))
        for row, texts in zip(table.rows, cells, strict=True):
            parts.append(Break(comments=self._comments_before(_start(row)), forced=True))
            parts.append("".join(text.ljust(widths[column] + 1) for column, text in enumerate(texts)))
            parts.append(self._piece(row.branch))
        return Group([*parts, Break(comments=self._comments_before(_end(table)), closes=True, forced=True), "}"])

    def _subscripts(self, subscripts: Sequence[s.Subscript]) -> Part:
        parts: list[Part] = []
        for subscript in subscripts:
            parts += [", " if parts else "[", self._piece(subscript)]
        return Group([*parts, "]"])

    def _separated(self, pieces: Sequence[s.Syntax], least_strength: int) -> Part:
        parts = [self._piece(pieces[0], least_strength)]
        for piece in pieces[1:]:
            parts += [",", self._break_before(piece), self._piece(piece, least_strength)]
        return Group(parts, fills=True)

    def _bracketed(
        self,
        opening: str,
        items: Sequence[s.Syntax],
        closing: str,
        whole: s.Syntax,
        print_item: Callable[[Any], Part],
        fills: bool = False,
    ) -> Part:
        if not items:
            return opening + closing
        parts: list[Part] = [opening, self._break_before(items[0], flat=""), print_item(items[0])]
        for item in items[1:]:
            parts += [",", self._break_before(item), print_item(item)]
        return Group([*parts, Break("", self._comments_before(_end(whole)), closes=True), closing], fills)

    def _break_before(self, piece: s.Syntax, flat: str = " ") -> Break:
        return Break(flat, self._comments_before(_start(piece)))

    def _comment_break(self, piece: s.Syntax) -> list[Part]:
        """A break that is there only if a comment needs it."""
        line_end = self._break_before(piece)
        return [line_end] if line_end.comments else []

    def _comments_before(self, offset: float) -> tuple[s.Comment, ...]:
        taken = []
        while self._comments and _start(self._comments[0]) < offset:
            taken.append(self._comments.popleft())
        return tuple(taken)


def _start(piece: s.Syntax) -> float:
    return piece.span.start if piece.span else inf


def _end(piece: s.Syntax) -> float:
    return piece.span.end if piece.span else inf
