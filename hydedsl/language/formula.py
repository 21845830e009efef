"""From HydeNet's formula, `~ a + b | a + c | a*b`, to statements that leave each node to be learned."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from hydedsl.errors import ModelError, Source, Span
from hydedsl.language import syntax as s
from hydedsl.language.parser import check_size
from hydedsl.language.printer import name_text
from hydedsl.language.tokens import first_non_letter

_NAME = "<formula>"
_TOKEN = re.compile(r"#.*|`(?P<quoted>[^`\n\0]+)`|(?P<plain>(?:[\w.]|[^\s\x00-\x7f])+)|\S")
_END = ""
_EXAMPLE = "a formula looks like `~ a + b | a + c | a*b`"
_BACKTICKS = "a name with other signs than letters, digits, `_` and `.` goes in backticks"


@dataclass(frozen=True, slots=True)
class _Sign:
    sign: str
    span: Span


def program_of_formula(formula: str) -> s.Program:
    """The statements keep their places in the formula, so the checker reports a cycle there."""
    check_size(formula, _NAME)
    source = Source(_NAME, formula.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))
    terms: dict[s.Name, list[s.Name]] = {}
    for node, parents in _Reader(source).terms():
        if node in terms:
            together = "*".join(name_text(parent.name) for parent in dict.fromkeys([*terms[node], *parents]))
            hint = f"write one term: `{name_text(node.name)}{f' | {together}' * bool(together)}`"
            raise ModelError(f"`{node.name}` has two terms", node.span, hint)
        terms[node] = parents
    statements: dict[s.Name, s.NodeStatement] = {}
    for node, parents in terms.items():
        for name in (*(parent for parent in parents if parent not in terms), node):
            law = s.Call("learn", tuple(terms.get(name, ())), span=name.span)
            statements.setdefault(name, s.NodeStatement(name, sign="~", value=law, span=name.span))
    return s.Program(tuple(statements.values()), _NAME)


def _tokens(source: Source) -> Iterator[s.Name | _Sign]:
    for match in _TOKEN.finditer(source.text):
        span = Span(source, *match.span())
        if match["plain"] and first_non_letter(match["plain"]) is not None:
            raise ModelError(f"`{span.text}` is not a name", span, _BACKTICKS)
        if name := match["quoted"] or match["plain"]:
            is_word = match["quoted"] or name.strip("0123456789.")
            yield s.Name(name, span=span) if is_word else _Sign(name, span)
        elif not span.text.startswith("#"):
            yield _Sign(span.text, span)
    end = len(source.text.rstrip())
    yield _Sign(_END, Span(source, end, end))


class _Reader:
    def __init__(self, source: Source) -> None:
        self._tokens = _tokens(source)
        self._next = next(self._tokens)

    def terms(self) -> Iterator[tuple[s.Name, list[s.Name]]]:
        self._takes("~")
        yield self._term()
        while self._takes("+"):
            yield self._term()
        if self._sign != _END:
            raise self._unexpected("`+`")

    def _term(self) -> tuple[s.Name, list[s.Name]]:
        is_bracketed = self._takes("(")
        node = self._name()
        if self._sign in ("*", ":"):
            hint = "`*` joins the parents after a `|`, as in `c | a*b`, and `+` parts the nodes"
            raise ModelError(f"`{self._sign}` comes before any `|` in this term", self._next.span, hint)
        parents = self._parents() if self._takes("|") else []
        if self._sign == "|":
            hint = "start each node's term with `+`, as in `b | a + c | b`; join parents with `*`"
            raise ModelError(f"the term of `{node.name}` has a second `|`", self._next.span, hint)
        self._close(is_bracketed)
        return node, parents

    def _parents(self) -> list[s.Name]:
        is_bracketed = self._takes("(")
        parents = {self._name(): None}
        while self._takes("*") or self._takes(":"):
            if (parent := self._name()) in parents:
                raise ModelError(f"`{parent.name}` is listed twice as a parent", parent.span, "leave out one of them")
            parents[parent] = None
        self._close(is_bracketed)
        return list(parents)

    def _close(self, is_bracketed: bool) -> None:
        if is_bracketed and not self._takes(")"):
            raise self._unexpected("`)`")

    def _name(self) -> s.Name:
        if not isinstance(name := self._next, s.Name):
            raise self._unexpected("a node's name")
        self._next = next(self._tokens)
        return name

    @property
    def _sign(self) -> str | None:
        return self._next.sign if isinstance(self._next, _Sign) else None

    def _takes(self, sign: str) -> bool:
        if is_next := self._sign == sign:
            self._next = next(self._tokens)
        return is_next

    def _unexpected(self, expected: str) -> ModelError:
        match self._sign:
            case None:
                hint = "part the nodes with `+` and their parents with `*`; a name with spaces goes in backticks"
            case "~":
                hint = "nothing goes before the one `~`: for `y` given `a` and `b`, write `~ y | a*b`"
            case "," | "+":
                hint = "part the nodes with one `+` and their parents with `*`, as in `~ a + b + c | a*b`"
            case "`":
                hint = "a name in backticks is not empty, and ends on its line"
            case "" | "|" | "*" | ":" | ")":
                hint = _EXAMPLE
            case _:
                hint = _BACKTICKS
        span = self._next.span
        found = f"`{span.text.strip('`') or span.text}`" if span and span.text else "the end of the formula"
        return ModelError(f"expected {expected}, found {found}", span, hint)
