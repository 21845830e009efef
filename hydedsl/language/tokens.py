"""Cuts a model's tokens into statements, so that a mistake in one does not hide those in the others."""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from lark import Token

from hydedsl.errors import ModelError, Source, Span
from hydedsl.language.syntax import Blank, Comment
from hydedsl.limits import NESTING

RESERVED = frozenset({"in", "match", "if", "then", "else", "for", "and", "or", "not", "first", "last", "true", "false"})
OPENERS = ("dim", "time", "input", "decision", "utility")
CLOSING = {"(": ")", "[": "]", "{": "}"}
CONTINUING = frozenset(
    {*"+-*/%^@<>~=,|:", "**", "==", "!=", "<=", ">=", "..", "and", "or", "not", "then", "else"},
)
# No bracket holds a `~`, so those left open by earlier statements stop counting there.
_DEPTH_CHANGES = {"LPAR": 1, "LSQB": 1, "LBRACE": 1, "RPAR": -1, "RSQB": -1, "RBRACE": -1, "TILDE": -NESTING}
_JOINERS = "\u200c\u200d"  # Persian and the Indic scripts spell words with them.


@dataclass
class Sentence:
    """The tokens of one statement. The `value` of each is its `Span`."""

    tokens: list[Token] = field(default_factory=list)
    comments: list[Comment] = field(default_factory=list)
    unclosed: list[Token] = field(default_factory=list)
    has_sign: bool = False
    _holds_rows: list[bool] = field(default_factory=list)  # For each unclosed bracket: is it a match's brace?

    @property
    def is_complete(self) -> bool:
        return not self.unclosed and self.tokens[-1] not in CONTINUING

    def add_line(self, line: list[Token]) -> None:
        if self._row_ends_before(line[0]):
            last = self.tokens[-1].value
            self.tokens.append(_token("NEWLINE", Span(last.source, last.end, last.end)))
        for token in line:
            if token in CLOSING:
                self._holds_rows.append(token == "{" and bool(self.tokens) and self.tokens[-1] not in ("in", "="))
                self.unclosed.append(token)
            elif token in CLOSING.values() and self.unclosed:
                self.unclosed.pop()
                self._holds_rows.pop()
            elif token in ("~", "="):
                self.has_sign = True
            self.tokens.append(token)

    def _row_ends_before(self, token: Token) -> bool:
        if not (self._holds_rows and self._holds_rows[-1]):
            return False
        return token != "}" and self.tokens[-1] != "{" and self.tokens[-1] not in CONTINUING

    def finished(self) -> "Sentence":
        """Marks the words that are keywords only at their place in a declaration."""
        tokens = self.tokens
        if tokens[0] in OPENERS and len(tokens) > 1 and tokens[1].type in ("NAME", "QUOTED_NAME"):
            tokens[0].type = tokens[0].upper()
        if tokens[0].type == "TIME":
            for before, token in pairwise(tokens[1:]):
                may_follow = before.type in ("NAME", "QUOTED_NAME", "NUMBER", "RBRACE", "ROW", "BY")
                if may_follow and token in ("by", "row", "per"):
                    token.type = token.upper()
        return self


def sentences(tokens: Iterable[Token], source: Source) -> Iterator[Sentence | Comment | Blank]:
    """The statements, and the comments and empty lines between them."""
    sentence = None
    for line, comment in _lines(tokens, source):
        # No statement has `~` after its sign, so a new one starts here even though a bracket was left open.
        if sentence and sentence.has_sign and "~" in line:
            yield sentence.finished()
            sentence = None
        if sentence is None and not line:
            yield comment or Blank()
            continue
        sentence = sentence or Sentence()
        if line:
            sentence.add_line(line)
        if comment:
            sentence.comments.append(comment)
        if sentence.is_complete:
            yield sentence.finished()
            sentence = None
    if sentence:
        yield sentence.finished()


def _lines(tokens: Iterable[Token], source: Source) -> Iterator[tuple[list[Token], Comment | None]]:
    line: list[Token] = []
    comment = None
    depth = 0
    for token in tokens:
        if token.type == "NEWLINE":
            yield line, comment
            line, comment = [], None
            continue
        assert token.start_pos is not None
        span = token.value = Span(source, token.start_pos, token.start_pos + len(token))
        if token.type in _DEPTH_CHANGES:
            depth = max(depth + _DEPTH_CHANGES[token.type], 0)
            if depth > NESTING:
                raise too_deep(span)
        if token.type == "COMMENT":
            comment = Comment(token.rstrip(), alone=not line, span=span)
        elif token.type == "NAME" and (offset := first_non_letter(token)) is not None:
            line.append(_token("STRAY", Span(source, span.start + offset, span.start + offset + 1)))
        else:
            line.append(token)
    yield line, comment


def too_deep(span: Span | None) -> ModelError:
    return ModelError(f"this is nested more than {NESTING} deep", span, "give an inner part a name of its own")


def _token(kind: str, span: Span) -> Token:
    token = Token(kind, span.text)
    token.value = span
    return token


def first_non_letter(word: str) -> int | None:
    """Where a word has a character outside ASCII that is no letter, mark or digit of any script."""
    if not word.isascii():
        for offset, letter in enumerate(word):
            is_inner = offset > 0 and (unicodedata.category(letter)[0] in "MN" or letter in _JOINERS)
            if not (letter.isascii() or letter.isalpha() or is_inner):
                return offset
    return None
