"""Says in a modeller's words why a statement does not parse."""

import re
import unicodedata
from copy import copy

from lark import Token, UnexpectedToken

from hydedsl.errors import Diagnostic, Span
from hydedsl.language.problems import excerpt
from hydedsl.language.tokens import CLOSING, OPENERS, RESERVED, Sentence

_PLAIN_SPELLINGS = {
    "“”„«»‘’": '"',
    "−–—‐‑": "-",
    "×·⋅∗": "*",
    "÷": "/",
    "∼～˜": "~",
    "≤": "<=",
    "≥": ">=",
    "≠": "!=",
    "←": "=",
    "…": "..",
    "∞": "inf",
    "∈": "in",
    "√": "sqrt(x)",
    "&": "and",
    "!": "not",
    "?": "if c then a else b",
}

_ODD_NAMES = "a name with unusual characters goes in backticks, and a label in double quotes"
_NO_LOOPS = "there are no loops or blocks: declare `dim i`, and `y[i] ~ ...` stands for every `i`"

# Habits from other languages and common slips, tried in order. ‸ stands just before the token that does not fit.
_HINTS = (
    (r"^‸?for\b|^(model|data|parameters)\s*‸\{", _NO_LOOPS),
    (r"^‸\}", "no `{` is open here"),
    (r"^[^=~]*‸<-", "write `=` in place of `<-`"),
    (r"‸;", "a statement or a row ends with its line: leave out `;`"),
    (r"‸/[/*]|/‸[/*]|^‸%", "a comment starts with `#`"),
    (r"‸\|", "write `or`; a distribution's parents are simply its arguments"),
    (r"‸\\", "a statement goes on to the next line inside brackets, or after an operator"),
    (r"\)\s*‸[TI]\s*[(\[]", "write `Truncated(dist, lower=, upper=)` or `Censored(dist, lower=, upper=)`"),
    (r"^(log|logit|probit|cloglog)‸\(", "put the inverse on the right, as in `p = invlogit(...)`"),
    (r"^‸(then|else|and|or)\b|^‸[-+*/^@~=]", "to go on with a statement, put this at the end of the line above"),
    (r"\[[^\]]*\w\s*‸:|\[\s*(\w+\s*,\s*)*‸[,\]]", "`:` alone is a whole axis; on the left, `a .. b` is a range"),
    (r"\bmatch\b.*\{.*(:[^\n]*‸,|‸\})", "write each row as `label: value` on a line of its own, with no comma after"),
    (r"[=~].*‸=(?![<>])", "to compare, write `==`"),
    (r"^[^=~]*‸==", "to define a node, write `=`"),
    (r"(?:[-+*/%^@<>]|[=!]=|\b(?:and|or|not))\s*‸(if|match)\b", "put parentheses around an `if` or `match` operand"),
    (r"‸(if|elif)\b|\bif\b.*‸:", "write `if c then a else b`, and `else if` to go on"),
    (r"(\bin\s*|^(dim|time)\b.*=\s*)\{[^}]*‸[^}]", 'labels are parted by commas; quote odd ones, as in `"sea bass"`'),
    (r"(\bin|^(dim|time)\b.*=)\s*‸[(\[]|^(dim|time)\b.*‸(\.\.|:)", "labels go in braces: `{a, b}` or `{1..10}`"),
    (r"^(dim|time)\s+\w+\s*‸in\b", "a dimension takes its labels after `=`"),
    (r"^dim\b.*‸(by|per)\b", "only `time` takes `by row` and `per`"),
    (r"^(dim|input)\b.*‸,", "declare each on a line of its own"),
    (r"^input\b.*‸[=~]", "an input gets its values from the data; leave out `input` to define it here"),
    (r"\b\d+\.?‸[^\W\d]|\)\s*‸\(|\b\d+\s*‸\(", "to multiply, write `*`"),
    (r"^[\w.]+ +‸[\w(]", f"put a name with spaces in backticks; a declaration starts with one of {', '.join(OPENERS)}"),
)

_EXPECTED = {
    "NUMBER": "a value",
    "NAME": "a name",
    "THEN": "`then`",
    "ELSE": "`else`",
    "TILDE": "`~`",
    "EQUAL": "`=`",
    "ROW": "`row`",
    "COLON": "`:`",
    "LBRACE": "`{`",
    "COMMA": "`,`",
    "RPAR": "`)`",
    "RSQB": "`]`",
    "RBRACE": "`}`",
    "$END": "the end of the statement",
}


def diagnose(sentence: Sentence, error: UnexpectedToken) -> Diagnostic:
    token = error.token
    at_end = token.type == "$END"
    if sentence.unclosed and (at_end or _starts_line(token.value)):
        bracket = sentence.unclosed[-1]
        if at_end or bracket.value.start < token.value.start:
            fix = _NO_LOOPS if sentence.tokens[0] == "model" else f"add the `{CLOSING[bracket]}` that ends it"
            return Diagnostic(f"this `{bracket}` is never closed", bracket.value, fix)
    expected = _expected(error)
    if at_end:
        last = sentence.tokens[-1].value
        return Diagnostic(f"expected {expected} after {excerpt(last)}", last, _hint_at_end(expected))
    if token.type == "STRAY" and token in "\"'`":
        return Diagnostic("this quote is never closed", token.value, f"end it on the same line, with another {token}")
    if token.type == "BARE_DATE":
        return Diagnostic("a date needs quotes", token.value, f'write `"{token}"`, or put spaces around a subtraction')
    if token in RESERVED and expected == "a label":
        return Diagnostic(f"`{token}` is a reserved word", token.value, f'as a label it needs quotes: "{token}"')
    hint = _plain_spelling(token) or _habit(sentence, token) or _reserved_word(token, error)
    if token.type == "STRAY":
        return Diagnostic(f"{_character(token)} has no meaning here", token.value, hint or _ODD_NAMES)
    found = "the end of the row" if token.type == "NEWLINE" else excerpt(token.value)
    return Diagnostic(f"expected {expected}, but found {found}", token.value, hint)


def _starts_line(span: Span) -> bool:
    return not span.source.text[span.start - span.column + 1 : span.start].strip()


def _expected(error: UnexpectedToken) -> str:
    # An LALR table lists the tokens that fit anywhere the state occurs, so each is tried on a copy that builds nothing.
    blind = copy(error.state.parse_conf)
    blind.callbacks = {}

    def fits(kind: str) -> bool:
        trial = error.state.copy(deepcopy_values=False)
        trial.parse_conf = blind
        try:
            trial.feed_token(Token(kind, ""), is_end=kind == "$END")
        except UnexpectedToken:
            return False
        return True

    words = [word for kind, word in _EXPECTED.items() if fits(kind)]
    if words[:1] == ["a value"]:
        return "a value" if fits("LPAR") else "a label"
    return " or ".join(words) or "something else"


def _hint_at_end(expected: str) -> str | None:
    if "`else`" in expected or "`then`" in expected:
        return "write `if c then a else b`; to break the line, do so after `then` or `else`"
    if "`~`" in expected:
        return "write `x ~ distribution`, `x = value`, or `input x` for a value from the data"
    return None


def _plain_spelling(token: Token) -> str | None:
    if token.type != "STRAY":
        return None
    plain = next((plain for odd, plain in _PLAIN_SPELLINGS.items() if token in odd), None)
    if plain is None and (normal := unicodedata.normalize("NFKC", token)) != token and normal.isascii():
        plain = f"^{normal}" if "SUPERSCRIPT" in unicodedata.name(token, "") else normal
    return f"write `{plain}`" if plain else None


def _habit(sentence: Sentence, token: Token) -> str | None:
    text, start, at = token.value.source.text, sentence.tokens[0].value.start, token.value.start
    around = f"{text[max(start, at - 200) : at]}‸{text[at : at + 20]}"
    return next((hint for pattern, hint in _HINTS if re.search(pattern, around, re.DOTALL)), None)


def _reserved_word(token: Token, error: UnexpectedToken) -> str | None:
    if token in RESERVED and "NAME" in error.expected:
        return f"`{token}` is a reserved word; as a name it needs backticks"
    return None


def _character(token: Token) -> str:
    if token.isascii() and token.isprintable():
        return f"`{token}`"
    name = unicodedata.name(token, f"U+{ord(token):04X}").lower()
    return f"`{token}` ({name})" if token.isprintable() else f"an invisible character ({name})"
