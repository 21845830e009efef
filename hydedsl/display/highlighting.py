"""Hyde's colours in editors and on pages. One table of rules makes the Pygments lexer and the TextMate grammar."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from pygments.lexer import RegexLexer, bygroups
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Text, Whitespace

from hydedsl.language.calls import FUNCTION_NAMES, LAWS
from hydedsl.language.expressions import NAMED_NUMBERS
from hydedsl.language.tokens import OPENERS, RESERVED


class Rule(NamedTuple):
    """A pattern that Python and Oniguruma read alike, and a Pygments token and a scope for each of its groups."""

    pattern: str
    parts: tuple[tuple[Any, str], ...]


_LETTER = r"(?:[A-Za-z_0-9]|[^\s\x00-\x7f])"
_NAME = rf"(?![0-9]){_LETTER}(?:\.?{_LETTER})*"
_ANY_NAME = rf"(?:{_NAME}|`[^`\n]+`)"
_END = rf"(?!\.?{_LETTER})"
_CONSTANTS = {"true", "false", "first", "last"}
_SPACE, _OPENER, _DIMENSION = (Whitespace, ""), (Keyword.Declaration, "storage.type"), (Name, "variable.other")


def _words(words: Iterable[str]) -> str:
    return f"({'|'.join(sorted(words))}){_END}"


def _rule(pattern: str, token: Any, scope: str) -> Rule:
    return Rule(pattern, ((token, scope),))


_NOT_RESERVED = f"(?!(?:{'|'.join(sorted(RESERVED))}){_END})"
# `by row` and `per` are keywords only in the statement that declares the time, which has a state of its own.
TIME = Rule(rf"^([ \t]*)(time)([ \t]+){_NOT_RESERVED}({_ANY_NAME})", (_SPACE, _OPENER, _SPACE, _DIMENSION))
STEPPING = (
    Rule(rf"(by)([ \t]+)(row){_END}", ((Keyword, "keyword.control"), _SPACE, (Keyword, "keyword.control"))),
    Rule(rf"(per)([ \t]+)({_ANY_NAME})", ((Keyword, "keyword.control"), _SPACE, _DIMENSION)),
)
RULES = (
    Rule(rf"^([ \t]*){_words(OPENERS)}(?=[ \t]+{_NOT_RESERVED}{_ANY_NAME})", (_SPACE, _OPENER)),
    _rule(r"(#[^\n]*)", Comment.Single, "comment.line.number-sign"),
    _rule(r'("(?:[^"\\\n]|\\.)*")', String.Double, "string.quoted.double"),
    _rule(r"('(?:[^'\\\n]|\\.)*')", String.Single, "string.quoted.single"),
    _rule(r"(`[^`\n]+`)", Name, "variable.other.quoted"),
    _rule(r"((?:[0-9]+(?:\.[0-9]+|\.(?!\.))?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)", Number, "constant.numeric"),
    _rule(_words({*_CONSTANTS, *NAMED_NUMBERS}), Keyword.Constant, "constant.language"),
    _rule(_words(RESERVED - _CONSTANTS), Keyword, "keyword.control"),
    _rule(_words(LAWS) + r"(?=[ \t]*\()", Name.Class, "support.class"),
    _rule(_words(FUNCTION_NAMES) + r"(?=[ \t]*\()", Name.Builtin, "support.function"),
    _rule(f"({_NAME})", Name, "variable.other"),
    _rule(r"(\*\*|[=!<>]=|\.\.|[-+*/%^@<>~=|])", Operator, "keyword.operator"),
    _rule(r"([()\[\]{},:])", Punctuation, "punctuation.separator"),
)


def _for_pygments(rule: Rule, *state: str) -> tuple:
    return (rule.pattern, bygroups(*(token for token, _ in rule.parts)), *state)


class HydeLexer(RegexLexer):
    """Pygments finds it by the alias `hyde` and the suffix .hyde."""

    name = "Hyde"
    aliases = ("hyde",)
    filenames = ("*.hyde",)
    mimetypes = ("text/x-hyde",)

    _common = (*map(_for_pygments, RULES), (r"[^\S\n]+", Whitespace), (r".", Text))
    tokens = {  # noqa: RUF012 (Pygments declares it so)
        "root": [(r"\n", Whitespace), _for_pygments(TIME, "time"), *_common],
        "time": [(r"\n", Whitespace, "#pop"), *map(_for_pygments, STEPPING), *_common],
    }


def textmate_grammar() -> dict[str, Any]:
    def captures(rule: Rule) -> dict[str, Any]:
        return {str(group): {"name": f"{scope}.hyde"} for group, (_, scope) in enumerate(rule.parts, 1) if scope}

    def patterns(rules: Iterable[Rule]) -> list[dict[str, Any]]:
        return [{"match": rule.pattern, "captures": captures(rule)} for rule in rules]

    common = {"include": "#common"}
    time = {
        "begin": TIME.pattern,
        "beginCaptures": captures(TIME),
        "end": "$",
        "patterns": [*patterns(STEPPING), common],
    }
    return {
        "name": "Hyde",
        "scopeName": "source.hyde",
        "fileTypes": ["hyde"],
        "patterns": [time, common],
        "repository": {"common": {"patterns": patterns(RULES)}},
    }
