import gzip
import random
import re
from pathlib import Path

import numpy as np
import pytest

from hydedsl import limits
from hydedsl.errors import ModelError
from hydedsl.formats import read_tables

FILES = Path(__file__).parent / "files"
ROOT_TABLE = "probability ( Rain ) {\n  table 0.8, 0.2;\n}"
EDITS = {
    "lawn.bif": [
        ("(yes, low)", "(yes, lo)", 22, "`Hose` has no state `lo`"),
        ("(yes, low)", "(yes, off)", 22, "a second row for `Lawn` given `Rain` = `yes`, `Hose` = `off`"),
        ("(yes, low)", "(yes)", 22, "names 1 states, but `Lawn` has 2 parents"),
        ("(yes, low) 0.2, 0.8;", "", 18, "no row for `Lawn` given `Rain` = `yes`, `Hose` = `low`"),
        ("0.6, 0.4", "0.6, 0.3", 21, "`Lawn` given `Rain` = `no`, `Hose` = `low` sum to 0.9,"),
        ("0.6, 0.4", "1.4, -0.4", 21, "include -0.4"),
        ("0.6, 0.4", "nan, 0.4", 21, "include nan"),
        ("0.6, 0.4", "1e999, 0.4", 21, "include inf"),
        ("0.6, 0.4", "0.6, O.4", 21, "`O.4` is not a number"),
        ("0.6, 0.4", "0.6, 0.4, 0", 21, "needs 2 numbers here, but has 3"),
        ("0.05, 0.95;", "0.05, 0.95", 24, "expected `;`"),
        ("table 0.8, 0.2;", "table;", 13, "needs 2 numbers here, but has 0"),
        ("table 0.8, 0.2;", "table 0.8, 0.2; table 0.8, 0.2;", 13, "a second `table`"),
        ("table 0.8", "tabel 0.8", 13, "expected `table`"),
        ("| Rain,", "| Rian,", 18, "there is no node `Rian`"),
        ("| Rain, Hose", "| Rain, Rain", 18, "has the parent `Rain` twice"),
        ("variable Hose", "variable Rain", 6, "`Rain` is declared twice"),
        ("low, high", "low, low", 6, "has the state `low` twice"),
        ("[ 3 ]", "[ 4 ]", 7, "should have 4 states, but lists 3"),
        ("discrete [ 3 ]", "continuous", 7, "type `continuous` cannot be read"),
        (ROOT_TABLE, "", 3, "`Rain` has no table"),
        (ROOT_TABLE, ROOT_TABLE * 2, 14, "`Rain` has a second table"),
        (ROOT_TABLE, "probability ( Rain | Lawn ) { default 1 0; }", 12, "`Rain` is its own ancestor"),
        ("0.95;\n}", "0.95;", 25, "expected `}`, but the file ends"),
    ],
    "lawn.bifxml": [
        ('TYPE="nature"><', 'TYPE="fuzzy"><', 9, "type `fuzzy` cannot be read"),
        ("0.8 0.2", "0,8 0,2", 12, "`0,8` is not a number"),
        ("0.8 0.2", "8 2", 12, "sum to 10,"),
        ("<FOR>Hose</FOR>", "", 13, "needs the element `for`"),
        ("<FOR>Hose</FOR>", "<FOR>Hose</FOR><ENTRY/>", 13, "`ENTRY` cannot be read"),
        ("<FOR>Hose</FOR>", "<FOR>Hose</GIVEN>", 13, "not valid XML: mismatched tag"),
        ("US-ASCII", "klingon", 1, "encoding is not supported"),
        ("<!ELEMENT", '<!ENTITY wet "wet"> <!ELEMENT', 3, "entity `wet` is not expanded"),
        ("<!ELEMENT", '<!ENTITY % more SYSTEM "more.dtd"> <!ELEMENT', 3, "entity `more` is not expanded"),
        ("<!ELEMENT", '<!ATTLIST A b CDATA "c">' * 101 + "<!ELEMENT", 3, "limit of 100 attributes"),
        ("<NAME>Rain", "<a>" * 200 + "<NAME>Rain", 9, "nested more than 100 deep"),
    ],
    "lawn.xdsl": [
        ("</nodes>", '<equation id="E" /></nodes>', 14, "type `equation` cannot be read"),
        ("</nodes>", '<utility id="U" /></nodes>', 14, "needs the element `utilities`"),
        ("</nodes>", '</nodes><dynamic numslices="3" />', 14, "a dynamic network cannot be read"),
        ('cpt id="Hose"', 'cpt id="Hose" dynamic="plate"', 5, "a dynamic network cannot be read"),
        ('app="GeNIe"', 'app="aGrUM 99.0"', 11, "XDSL from `aGrUM 99.0` cannot be read"),
        ('<state id="dry" />', "<state />", 10, "needs the attribute `id`"),
    ],
    "causes.xdsl": [
        ("b1 b0 b1", "b1 b0", 7, "needs 3 states here, but has 2"),
        ("b1 b0 b1", "b1 b0 b2", 7, "`B` has no state `b2`"),
        ("1 2 0 1 0", "1 2 2 1 0", 12, "strengths for `A` must list each of 0 to 2 once"),
        ("0.1 0.5 0.4", "0.1 0.5 0.5", 13, "`C` in its distribution 2 sum to 1.1,"),
    ],
    "lawn.net": [
        ("discrete node", "continuous node", 3, "a continuous node cannot be read"),
        ("discrete node", "function", 3, "a function node cannot be read"),
        ("net {", "class Lawn {", 1, "object-oriented network cannot be read"),
        ("model_data = ()", "model_data = (Binomial (2, 0.5))", 6, "given by an expression cannot be read"),
        ("(Hose |)", "(Hose Rain)", 6, "must be for one node"),
        ("(0.2 0.8)", "(0 0)", 13, "`Lawn` given `Rain` = `yes`, `Hose` = `low` sum to 0"),
        ("(0.2 0.8)", "(0.2 0.7 0.1)", 13, "needs 2 numbers here, but has 3"),
        ("(0.2 0.8)", "", 9, "needs 6 rows, but has 5"),
        ("(0.2 0.8)", "0.2 0.8", 9, "brackets"),
        ("(0.8 0.2);", "(0.8 0.2)", 5, "expected `;`"),
    ],
    "lawn.uai": [
        ("BAYES", "MARKOV", 1, "a MARKOV network cannot be read"),
        ("2 3 2", "2 999999999 2", 3, "too short"),
        ("1 1\n", "1 7\n", 7, "there is no node `7`"),
        ("12\n", "11\n", 8, "should have 12 numbers, not 11"),
        ("0.05 0.95", "0.05 x", 10, "`x` is not a number"),
        ("0.3 0.2\n", "0.3\n", 12, "needs 3 numbers here, but has 2"),
        ("0.3 0.2\n", "0.3 0.2\n1", 13, "expected the end of the file"),
    ],
}


@pytest.mark.parametrize(("name", "old", "new", "line", "words"), [(n, *each) for n in EDITS for each in EDITS[n]])
def test_a_mistake_is_named_with_its_line(name, old, new, line, words, refusal):
    text = (FILES / name).read_text()
    assert text.count(old) == 1
    message = refusal(name.partition(".")[2], text.replace(old, new))
    assert message.startswith(f"{line}:")
    assert words in message


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("path", sorted(FILES.iterdir()), ids=lambda path: path.name)
def test_a_damaged_file_gives_a_network_or_a_placed_error(path, read):
    chance = random.Random(1)
    words = re.findall(r"[\w.]+|\s+|.", path.read_text())
    strays = [*words, *'-"\\%é\x0c\u2028\x1b', "&#13;", "nan", "1e999", "0", "/*", "9" * 5000]
    for _ in range(300):
        damaged = words.copy()
        for _ in range(chance.randint(1, 2)):
            at = chance.randrange(len(damaged))
            damaged[at : at + chance.choice([0, 1, 1, 3, 20])] = chance.choices(strays, k=chance.randint(0, 1))
        try:
            tables = read(path.suffix[1:], "".join(damaged))
        except ModelError as error:
            assert re.match(r".*net\.\w+:\d+:", str(error))
            assert "\x1b" not in str(error)
            continue
        for table in tables.values():
            assert table.probabilities.shape == tuple(len(tables[n].labels) for n in (*table.parents, table.name))
            assert table.probabilities.min() >= 0
            assert np.abs(table.probabilities.sum(-1) - 1).max() < 1e-11


@pytest.mark.parametrize("suffix", ["bif", "bifxml", "xdsl", "net", "uai"])
@pytest.mark.parametrize(
    "content", [b"", b"\n", bytes(range(256)), b"\x1f\x8b not gzip", gzip.compress(b"net", mtime=0)[:-5]]
)
def test_files_that_hold_no_network(suffix, content, refusal):
    assert refusal(suffix, content)


def test_paths_that_cannot_be_read(tmp_path):
    (tmp_path / "lawn.bif").mkdir()
    for name, words in [("lawm.bif", "did you mean `lawn.bif`"), ("lawn.bif", "cannot be read"), ("a.txt", "suffix")]:
        with pytest.raises(ModelError, match=words):
            read_tables(tmp_path / name)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_limit_is_on_the_unpacked_size(pack, refusal, monkeypatch):
    monkeypatch.setattr(limits, "MODEL_BYTES", 2**20)
    assert "limit of 1 MB" in refusal("bif", pack(b" " * (2**20 + 1)))


def test_an_outside_definition_is_not_read(tmp_path, refusal):
    (tmp_path / "outside.dtd").write_text('<!ENTITY name "Rain">')
    text = f'<!DOCTYPE BIF SYSTEM "{tmp_path / "outside.dtd"}"><BIF>&name;</BIF>'
    assert "entity `name` is not expanded" in refusal("xml", text)


def test_a_huge_noisy_max_is_refused_before_it_is_built(refusal):
    states, names = '<state id="y"/><state id="n"/>', [f"P{at}" for at in range(50)]
    causes = "".join(f'<cpt id="{name}">{states}<probabilities>1 0</probabilities></cpt>' for name in names)
    effect = f'<noisymax id="E">{states}<parents>{" ".join(names)}</parents><parameters/></noisymax>'
    assert "limit of 200,000,000 cells" in refusal("xdsl", f"<smile><nodes>{causes}{effect}</nodes></smile>")


def test_the_limit_on_parents(read, refusal):
    def star(count):
        names = [f"P{at}" for at in range(count)]
        text = "".join(f"variable {name} {{ type discrete [1] {{ a }}; }}" for name in [*names, "C"])
        text += "".join(f"probability ({name}) {{ table 1; }}" for name in names)
        return text + f"probability (C | {' '.join(names)}) {{ ({'a ' * count}) 1; }}"

    assert read("bif", star(31))["C"].probabilities.ndim == 32
    assert "limit of 31 parents" in refusal("bif", star(32))
