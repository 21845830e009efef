"""What each rule of the grammar builds. The parser calls these as it reduces, so no parse tree is made or walked.

Each is named after its rule, and takes all that the rule matched: tokens, and what inner rules have built.
"""

import re
from dataclasses import replace
from typing import Any

from lark import Token

from hydedsl.errors import Span
from hydedsl.language import syntax as s

type Matched = list[Any]


def _span(matched: Matched) -> Span:
    first, last = (part.value if isinstance(part, Token) else part.span for part in (matched[0], matched[-1]))
    return first if first is last else Span(first.source, first.start, last.end)


def _built(matched: Matched) -> tuple[Any, ...]:
    return tuple([part for part in matched if not isinstance(part, Token)])


def _after(kind: str, matched: Matched) -> Any:
    """What follows the token of this kind, if there is one."""
    return next((matched[at + 1] for at, part in enumerate(matched) if getattr(part, "type", None) == kind), None)


def dimension(matched: Matched) -> s.DimensionStatement:
    return s.DimensionStatement(
        matched[1],
        extent=_after("EQUAL", matched),
        is_time=matched[0] == "time",
        by_row=_after("BY", matched) is not None,
        per=_after("PER", matched),
        span=_span(matched),
    )


def target(matched: Matched) -> s.NodeStatement:
    labels = _after("IN", matched)
    subscripts = _built(matched[1:-1] if labels else matched[1:])
    return s.NodeStatement(matched[0], subscripts, labels, span=_span(matched))


def declaration(matched: Matched) -> s.NodeStatement:
    return replace(matched[1], opener=str(matched[0]), informed_by=_built(matched[2:]), span=_span(matched))


def definition(matched: Matched) -> s.NodeStatement:
    *openers, left, sign, value = matched
    return replace(left, opener=str(openers[0]) if openers else None, sign=str(sign), value=value, span=_span(matched))


def label_list(matched: Matched) -> s.LabelList:
    return s.LabelList(_built(matched), span=_span(matched))


def interval(matched: Matched) -> s.Interval:
    return s.Interval(matched[0], matched[2], span=_span(matched))


def conditional(matched: Matched) -> s.If:
    *pairs, otherwise = _built(matched)
    return s.If(tuple(pairs[::2]), (*pairs[1::2], otherwise), span=_span(matched))


def match(matched: Matched) -> s.Match:
    built = _built(matched)
    first_row = next(at for at, part in enumerate(built) if isinstance(part, s.Row))
    return s.Match(built[:first_row], built[first_row:], span=_span(matched))


def row(matched: Matched) -> s.Row:
    return s.Row(_built(matched[:-1]), matched[-1], span=_span(matched))


def chain(matched: Matched) -> s.Chain:
    operators = tuple("^" if token == "**" else str(token) for token in matched[1::2])
    return s.Chain(tuple(matched[::2]), operators, span=_span(matched))


def unary(matched: Matched) -> s.Unary:
    return s.Unary(str(matched[0]), matched[1], span=_span(matched))


def parentheses(matched: Matched) -> s.Expression:
    return replace(matched[1], span=_span(matched))


def vector(matched: Matched) -> s.Vector:
    return s.Vector(_built(matched), span=_span(matched))


def call(matched: Matched) -> s.Call:
    return s.Call(matched[0].name, _built(matched[1:]), span=_span(matched))


def index(matched: Matched) -> s.Index:
    return s.Index(matched[0], _built(matched[1:]), span=_span(matched))


def generator(matched: Matched) -> s.Generator:
    where = _after("IF", matched)
    return s.Generator(matched[0], _built(matched[1:-1] if where else matched[1:]), where, span=_span(matched))


def keyword(matched: Matched) -> s.Keyword:
    return s.Keyword(matched[0].name, matched[2], span=_span(matched))


def whole_axis(matched: Matched) -> s.WholeAxis:
    return s.WholeAxis(*matched[1:], span=_span(matched))


def end(matched: Matched) -> s.End:
    return s.End(str(matched[0]), span=matched[0].value)


def name(matched: Matched) -> s.Name:
    return s.Name(str(matched[0]).strip("`"), span=matched[0].value)


def text(matched: Matched) -> s.Text:
    return s.Text(re.sub(r"""\\(["'\\])""", r"\1", matched[0][1:-1]), span=matched[0].value)


def truth(matched: Matched) -> s.Truth:
    return s.Truth(matched[0] == "true", span=matched[0].value)


def number(matched: Matched) -> s.Number:
    return s.Number(str("".join(matched)), span=_span(matched))
