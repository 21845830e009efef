import codecs
import pickle
import subprocess
import sys

import pytest

from hydedsl.errors import ModelError
from hydedsl.language import check, format_program, parse_program, read_program, replace_statements
from hydedsl.language.parser import build_parser
from hydedsl.limits import MODEL_BYTES

MODEL = "dim i\n\n# The mean.\nμ ~ Normal(0, 10)\ny[i] ~ Normal(μ, 2)\n"


def test_grammar_has_no_conflicts():
    build_parser(strict=True)


def test_checking_imports_nothing_slow():
    script = (
        "import sys; from hydedsl.language import check, parse_program;"
        f"check(parse_program({MODEL!a}));"
        "print(*sys.modules.keys() & {'pandas', 'scipy', 'pymc', 'pytensor'})"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "\n"


def test_program_and_network_can_be_pickled():
    program = parse_program(MODEL)
    assert pickle.loads(pickle.dumps((program, check(program)))) == (program, check(program))


@pytest.mark.parametrize(
    "content",
    [
        MODEL.encode(),
        codecs.BOM_UTF8 + MODEL.replace("\n", "\r\n").encode(),
        MODEL.replace("\n", "\r").encode(),
        MODEL.encode("utf-16"),
        MODEL.replace(" ~ ", "\t~\xa0").rstrip().encode(),
        ("\n\n    " + MODEL.replace("\n", "  \n    ") + "\n\n").encode(),
    ],
    ids=["plain", "windows", "old-mac", "utf-16", "odd-spaces", "indented"],
)
def test_file_as_people_save_it(content, tmp_path):
    (tmp_path / "model.hyde").write_bytes(content)
    assert format_program(read_program(tmp_path / "model.hyde")) == MODEL


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("a = 1\nbé = 2".encode("cp1252"), "model.hyde:2: this is not UTF-8 text: it has the byte 0xE9"),
        ("a = 1".encode("utf-16-le"), "zero bytes"),
        ("a = 1\u200b".encode(), "zero width space"),
    ],
)
def test_unreadable_file_names_the_cause(content, words, tmp_path):
    (tmp_path / "model.hyde").write_bytes(content)
    with pytest.raises(ModelError, match=words):
        read_program(tmp_path / "model.hyde")


def test_missing_file_suggests_its_neighbour(tmp_path):
    (tmp_path / "albacore.hyde").write_text("a = 1")
    with pytest.raises(ModelError, match=r"(?s)no such file.*albacore\.hyde"):
        read_program(tmp_path / "albacor.hyde")


def test_folder_is_not_a_model(tmp_path):
    with pytest.raises(ModelError, match="cannot be read"):
        read_program(tmp_path)


def test_huge_file_is_refused(tmp_path):
    with (tmp_path / "huge.hyde").open("wb") as file:
        file.truncate(MODEL_BYTES + 1)
    with pytest.raises(ModelError, match="limit"):
        read_program(tmp_path / "huge.hyde")


def test_empty_model_parses_but_does_not_check():
    with pytest.raises(ModelError, match="no nodes"):
        check(parse_program("# Nothing yet.\n"))


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        ("x=a**2+(b*c)", "x = a^2 + b * c"),
        ("x ~\n  Normal(0,\n 1,)", "x ~ Normal(0, 1)"),
        ("x = if a then\n 1 else\n 2", "x = if a then 1 else 2"),
        ("x = a and\n\n b", "x = a and b"),
        ("x in {\n a,\n 'b c'\n} = `y`", 'x in {a, "b c"} = y'),
        ("x[first..first+1] = sum(a for i for j)", "x[first .. first + 1] = sum(a for i, j)"),
        ("time t per p = {1. .. 5}", "time t = {1. .. 5} per p"),
        ("time per per by", "time per per by"),
        ("time in {a} = `in`", "time in {a} = `in`"),
        ("ऊँचाई = x̄ + I.1", "ऊँचाई = x̄ + I.1"),
        ("x = f(match a { b: 1\n c: 2 })", "x = f(\n    match a {\n        b: 1\n        c: 2\n    }\n)"),
        ("a = 1\n\n\n\nb = 2", "a = 1\n\nb = 2"),
    ],
)
def test_canonical_form(written, canonical):
    assert format_program(parse_program(written)) == canonical + "\n"


@pytest.mark.parametrize(
    "value",
    [
        f"[{', '.join(['0.001'] * 200)}]",
        " + ".join(f"beta{n} * x{n}" for n in range(50)),
        " else ".join(f"if x < {n} then {n}" for n in range(30)) + " else 0",
        f"[{', '.join(['[0.25, 0.25, 0.25, 0.25]'] * 20)}]",
    ],
    ids=["vector", "sum", "if", "matrix"],
)
def test_long_line_is_broken(value):
    program = parse_program(f"x = {value}")
    text = format_program(program)
    assert max(map(len, text.splitlines())) <= 120
    assert parse_program(text) == program


def test_replacement_takes_the_place_of_all_the_lines_of_a_node():
    program = parse_program("time t\n# Level.\nx[first] ~ Flat()\ns ~ HalfFlat()\nx[t] ~ Normal(x[t - 1], s)")
    changed = replace_statements(program, "# New.\nm = 1\nx[t] = m  # Fixed.\ntime t = 3")
    assert format_program(changed) == "time t = 3\n# Level.\nx[t] = m  # Fixed.\ns ~ HalfFlat()\n\n# New.\nm = 1\n"


def test_replacement_tells_an_input_from_the_dimension_of_its_name():
    program = parse_program("dim i\ndim g\ninput g[i]\ninput n\ndecision d in {a, b}")
    changed = replace_statements(program, 'dim g = 2\nn = 3\nd in {a, b} = "a"')
    assert format_program(changed) == 'dim i\ndim g = 2\ninput g[i]\nn = 3\nd in {a, b} = "a"\n'


def test_mistake_in_a_replacement_is_shown_in_its_own_text():
    with pytest.raises(ModelError, match="<replacement>:1:15"):
        check(replace_statements(parse_program(MODEL), "μ ~ Normal(0, -1)"))
