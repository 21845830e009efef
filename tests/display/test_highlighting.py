"""The colours follow the grammar's words. Running this file rewrites the TextMate grammar."""

import json
import re
import tomllib
from importlib.metadata import EntryPoint

import pytest
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Text
from support import ROOT

from hydedsl.display.highlighting import HydeLexer, textmate_grammar
from hydedsl.language.parser import _parser
from hydedsl.network.distributions import FAMILIES

EXTENSION = ROOT / "editors" / "vscode"
TEXTMATE = EXTENSION / json.loads((EXTENSION / "package.json").read_text())["contributes"]["grammars"][0]["path"]
GRAMMAR = re.sub(r"//.*", "", (ROOT / "grammar" / "hyde.lark").read_text(encoding="utf-8"))
LITERALS = set(re.findall(r'"([^"\\\s]+)"', re.sub(r"(?m)^\S+: /.*", "", GRAMMAR)))
SCOPES = {
    "comment": Comment,
    "string": String,
    "constant.numeric": Number,
    "keyword.operator": Operator,
    "punctuation": Punctuation,
    **dict.fromkeys(("keyword", "storage", "constant"), Keyword),
    "support": Name.Builtin,
    "variable": Name,
}


def by_pygments(text):
    def kind(token):
        return Name.Builtin if token in (Name.Builtin, Name.Class) else token.split()[1]

    tokens = [(word, token) for token, word in HydeLexer().get_tokens(text) if word.strip()]
    return [(word, Number if token in Number else String if token in String else kind(token)) for word, token in tokens]


def by_textmate(text):
    """As an editor does it: line by line, the rule that matches first."""
    grammar, found = json.loads(TEXTMATE.read_text()), []
    for line in text.splitlines():
        rules, at = grammar["patterns"], 0
        while True:
            flat = [
                each
                for rule in rules
                for each in (grammar["repository"][rule["include"][1:]]["patterns"] if "include" in rule else [rule])
            ]
            matches = [
                (match, rule)
                for rule in flat
                if (match := re.compile(rule.get("match") or rule["begin"]).search(line, at))
            ]
            if not matches:
                break
            match, rule = min(matches, key=lambda pair: pair[0].start())
            for group, capture in (rule.get("captures") or rule["beginCaptures"]).items():
                found.append((match[int(group)], next(SCOPES[s] for s in SCOPES if capture["name"].startswith(s))))
            rules, at = rule.get("patterns", rules), match.end()
    return found


both = pytest.mark.parametrize("tokens", [by_pygments, by_textmate])


@both
def test_every_literal_of_the_grammar_is_one_token(tokens):
    assert {"match", "then", "**", "..", "<=", "{"} < LITERALS
    for literal in LITERALS:
        [(word, kind)] = tokens(literal)
        assert (word, kind in ([Keyword] if literal.isalpha() else [Operator, Punctuation])) == (literal, True)


@both
def test_declared_words_are_keywords_only_in_their_place(tokens):
    declared = set(re.search("%declare (.*)", GRAMMAR)[1].lower().split())
    source = "dim k\ntime t by row per k  # per k\n  input `a b`\ndecision d in {a, b}\nutility u = 1"
    assert {word for word, kind in tokens(source) if kind is Keyword} == declared | {"in"}
    for word in declared:
        for line in (f"{word}[i] ~ 1", f"{word} in k ~ 1", f"x = {word} + in.put + first_1 + ifé"):
            assert {each for each, kind in tokens(line) if kind is Keyword} <= {"in"} & set(line.split())


@both
def test_distributions_and_functions_are_known_where_they_are_called(tokens):
    assert all(
        tokens(f"{name}(")[0] == (name, Name.Builtin) for name in (*FAMILIES, "learn", "log1p", "sum", "observed")
    )
    assert tokens("mean = 1")[0] == ("mean", Name)


@both
def test_text_is_cut_where_the_parser_cuts_it(tokens):
    parser, kinds = _parser(), {"NUMBER": Number, "STRING": String, "COMMENT": Comment, "QUOTED_NAME": Name}
    paths = (ROOT / "tests" / "language" / "good").glob("*.hyde")
    for text in [*(path.read_text(encoding="utf-8") for path in paths), "x.1 = 1..2 + 1. + .5e-3 + '#\\'' + `#` + μ"]:
        lexed = parser.parse_interactive(text, start="statement").lexer_thread.lex(None)
        expected = [token for token in lexed if token.strip()]
        found = tokens(text)
        assert [word for word, _ in found] == expected
        assert all(
            kind is kinds.get(token.type, kind) is not Text for token, (_, kind) in zip(expected, found, strict=True)
        )


def test_pygments_can_find_the_lexer():
    entry = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]["pygments.lexers"]["hyde"]
    assert EntryPoint("hyde", entry, "pygments.lexers").load() is HydeLexer


def test_the_textmate_grammar_is_current():
    assert json.loads(TEXTMATE.read_text()) == textmate_grammar()


if __name__ == "__main__":
    TEXTMATE.write_text(json.dumps(textmate_grammar(), indent=2) + "\n")
