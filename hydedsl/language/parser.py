"""From text to a Program."""

from dataclasses import replace
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from lark import Lark, UnexpectedToken

from hydedsl.errors import ModelError, Source
from hydedsl.language import builders
from hydedsl.language import syntax as s
from hydedsl.language.problems import each
from hydedsl.language.syntax_errors import diagnose
from hydedsl.language.tokens import Sentence, sentences, too_deep
from hydedsl.limits import MODEL_BYTES, MODEL_SIGNS, NESTING
from hydedsl.memory import require_memory

IF_TOO_LARGE = "large tables belong in the data, as an `input`"

_SIGNS = "\n,([{+-*/^@<>="
_BYTES_A_SIGN = 200


def build_parser(**options: Any) -> Lark:
    grammar = files("hydedsl.grammar").joinpath("hyde.lark").read_text(encoding="utf-8")
    return Lark(
        grammar,
        parser="lalr",
        lexer="basic",
        start=["statement", "aside"],
        keep_all_tokens=True,
        transformer=builders,
        **options,
    )


@cache
def _parser() -> Lark:
    """Making its tables takes a tenth of a second, so they are kept beside the bytecode."""
    return build_parser(cache=str(Path(__file__).with_name("__pycache__") / "hyde.lark.cache"))


def parse_program(text: str, name: str = "<model>") -> s.Program:
    """Raises a ModelError with the first mistake of each statement that does not parse."""
    check_size(text, name)
    source = Source(name, text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))
    tokens = _parser().parse_interactive(source.text, start="statement").lexer_thread.lex(None)
    return s.Program(s.without_spare_blanks(each(_item, sentences(tokens, source))), name)


def check_size(text: str, name: str) -> None:
    if len(text) > MODEL_BYTES:
        raise ModelError(f"this model is larger than the limit of {MODEL_BYTES // 2**20} MB", name, IF_TOO_LARGE)
    if (signs := sum(map(text.count, _SIGNS))) > MODEL_SIGNS:
        message = f"this model has {signs:,} lines, commas, brackets and operators, and the limit is {MODEL_SIGNS:,}"
        raise ModelError(message, name, IF_TOO_LARGE)
    require_memory(_BYTES_A_SIGN * signs, ModelError, "reading this model", name, IF_TOO_LARGE)


def _item(sentence: Sentence | s.Comment | s.Blank) -> s.Item:
    if not isinstance(sentence, Sentence):
        return sentence
    parser = _parser().parse_interactive(start="statement")
    try:
        for token in sentence.tokens:
            parser.feed_token(token)
        statement = parser.feed_eof()
    except UnexpectedToken as error:
        raise ModelError([diagnose(sentence, error)]) from None
    if len(sentence.tokens) > NESTING:
        _check_depth(statement)
    return replace(statement, comments=tuple(sentence.comments)) if sentence.comments else statement


def _check_depth(statement: s.Statement) -> None:
    """Every later pass recurses over expressions, and relies on this bound."""
    pending: list[tuple[s.Syntax, int]] = [(part, 0) for part in s.parts(statement)]
    while pending:
        piece, depth = pending.pop()
        depth += piece.depth if isinstance(piece, s.Chain) else not isinstance(piece, s.Generator)
        if depth > NESTING:
            raise too_deep(piece.span)
        pending.extend((part, depth) for part in s.parts(piece))
