"""Runs the tables that Lark makes of the grammar. Its own loops take three times as long over a large model."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from lark import Lark, UnexpectedToken
from lark.grammar import Rule

from hydedsl.errors import Source
from hydedsl.language import builders
from hydedsl.language.syntax import Statement
from hydedsl.language.tokens import Token, token_of

_CACHE = Path(__file__).with_name("__pycache__") / "hyde.lark.cache"
_END = token_of("$END", "", Source("", ""), 0)


class _Reduction(NamedTuple):
    """Without `build`, the rule only passes its one part on, as most do on the way from a number to an expression."""

    rule: str
    size: int
    build: Callable[[list[Any]], Any] | None


def build_parser(**options: Any) -> Lark:
    grammar = files("hydedsl.grammar").joinpath("hyde.lark").read_text(encoding="utf-8")
    starts = ["statement", "aside"]
    return Lark(
        grammar, parser="lalr", lexer="basic", start=starts, keep_all_tokens=True, transformer=builders, **options
    )


@cache
def _parser() -> Lark:
    return build_parser(cache=str(_CACHE))


@cache
def _lexicon() -> tuple[re.Pattern[str], dict[str, str]]:
    """One pattern for any token, and the kinds of those that have one spelling."""
    parser = _parser()
    patterns = {each.name: each.pattern for each in sorted(parser.terminals, key=lambda each: -each.priority)}
    space = "|".join(patterns.pop(name).to_regexp() for name in parser.lexer_conf.ignore)
    kinds = {pattern.value: str(name) for name, pattern in patterns.items() if pattern.type == "str"}
    signs = sorted((spelling for spelling in kinds if not spelling.isalpha()), key=len, reverse=True)
    *usual, stray = (f"(?P<{name}>{each.to_regexp()})" for name, each in patterns.items() if each.type == "re")
    return re.compile(f"(?:{space})*+(?:{'|'.join(usual)}|(?P<sign>{'|'.join(map(re.escape, signs))})|{stray})"), kinds


def tokens_in(source: Source) -> Iterator[Token]:
    pattern, kinds = _lexicon()
    for found in pattern.finditer(source.text, 0, len(source.text.rstrip())):
        group: Any = found.lastgroup
        yield token_of(kinds.get(text := found[group], group), text, source, found.end())


@cache
def _automaton() -> tuple[dict[int, dict[str, Any]], int, int]:
    """For each state, what each token or rule leads to: a state or a `_Reduction`. And the first and last states."""
    tables: Any = _parser().parse_interactive(start="statement").parser_state.parse_conf

    @cache
    def reduction(rule: Rule) -> _Reduction:
        is_alone = len(rule.expansion) == 1 and not rule.expansion[0].name.startswith("_")
        passes_on = is_alone and rule.options.expand1 and not rule.alias
        return _Reduction(str(rule.origin.name), len(rule.expansion), None if passes_on else tables.callbacks[rule])

    moves = {
        state: {str(kind): reduction(to) if isinstance(to, Rule) else to for kind, (_, to) in own.items()}
        for state, own in tables.states.items()
    }
    return moves, tables.start_state, tables.end_state


def statement_of(tokens: Sequence[Token]) -> Statement:
    """Raises Lark's `UnexpectedToken`, whose state tells what would have fitted."""
    moves, state, last = _automaton()
    below: list[int] = []
    values: list[Any] = []
    for token in (*tokens, _END):
        kind = token.type
        while type(move := moves[state].get(kind)) is _Reduction:
            rule, size, build = move
            if build:
                values[-size:] = [build(values[-size:])]
                del below[len(values) :]
            state = moves[below[-1]][rule]
        if move is None:
            break
        below.append(state)
        values.append(token)
        state = move
    if token is _END and state == last:
        return values[0]
    raise _unexpected(tokens)


def _unexpected(tokens: Sequence[Token]) -> UnexpectedToken:
    state = _parser().parse_interactive(start="statement").parser_state
    try:
        for token in (*tokens, _END):
            state.feed_token(token, is_end=token is _END)  # type: ignore[arg-type]
    except UnexpectedToken as error:
        return error
    raise AssertionError("Lark reads the same tables")
