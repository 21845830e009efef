import datetime
import gzip

import numpy as np
import pyagrum
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hydedsl.errors import ModelError
from hydedsl.formats import read_tables, write_tables
from hydedsl.language import check, format_program, parse_program, program_of
from hydedsl.network.labels import as_label, label_text
from hydedsl.network.tables import Table, network_of

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)
PLAIN = ["a", "B", "None", "0_5", "x_2", "x", "true", "if", "_", "time", "data", "pi", "d.dimer", "a-b", "node"]
AWKWARD = ["(0, 5]", "5+", "5", ">=7.5", "<7.5", "a b", "süß", "雨", "雪", "a&b;", "50%", "//", "-1", "2.5", "table"]
QUOTING = ['"', "'1'", "a\\", "]]>", "2020-03-15", "#"]
HELD = {
    "bif": PLAIN,
    "net": PLAIN + AWKWARD,
    "bifxml": PLAIN + AWKWARD + QUOTING,
    "xdsl": PLAIN + AWKWARD + QUOTING + [" c", "d\te\r\n"],
    "hyde": PLAIN + AWKWARD + QUOTING + [" c", "d\te", "e\u2028"],
}
SUFFIXES = ["bif", "bifxml", "xdsl", "net"]


@st.composite
def networks(draw, texts, least_labels=2, most_parents=3):
    names = draw(st.lists(st.sampled_from(texts), min_size=1, max_size=5, unique=True))
    chance = np.random.default_rng(draw(st.integers(0, 1000)))
    tables = {}
    for name in names:
        labels = draw(st.lists(st.sampled_from(texts).map(as_label), min_size=least_labels, max_size=4, unique=True))
        parents = draw(st.lists(st.sampled_from(list(tables)), max_size=most_parents, unique=True)) if tables else []
        rows = chance.dirichlet([0.2] * len(labels), [len(tables[parent].labels) for parent in parents])
        tables[name] = Table(name, tuple(labels), tuple(parents), rows)
    return draw(st.permutations(list(tables.values())))


def contents(tables):
    return [(table.name, table.labels, table.parents, table.probabilities.tolist()) for table in tables]


def marginal(tables, name):
    axes = {table.name: axis for axis, table in enumerate(tables)}
    factors = [(table.probabilities, [axes[each] for each in (*table.parents, table.name)]) for table in tables]
    return np.einsum(*(part for factor in factors for part in factor), [axes[name]])


def coin(name="Coin", labels=("heads", "tails")):
    return [Table(name, labels, (), np.full(len(labels), 1 / len(labels)))]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("written")


@pytest.mark.parametrize("suffix", SUFFIXES)
@seeded
@given(data=st.data())
def test_every_name_and_digit_is_read_back(suffix, folder, data):
    tables, path = data.draw(networks(HELD[suffix])), folder / f"net.{suffix}"
    write_tables(tables, path)
    in_order = sorted if suffix == "xdsl" else list
    assert in_order(contents(read_tables(path))) == in_order(contents(tables))


@pytest.mark.parametrize("suffix", SUFFIXES)
@seeded
@given(data=st.data())
def test_pyagrum_reads_the_same_marginals(suffix, folder, data):
    # In XDSL pyAgrum takes the parents in the opposite order to GeNIe, so no file with two can suit both.
    tables, path = data.draw(networks(HELD[suffix], most_parents=1 if suffix == "xdsl" else 3)), folder / f"a.{suffix}"
    write_tables(tables, path)
    network = pyagrum.loadBN(str(path))
    peer = pyagrum.LazyPropagation(network)
    for number, table in enumerate(read_tables(path)):
        assert peer.posterior(number).tolist() == pytest.approx(marginal(tables, table.name), abs=1e-6)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_what_pyagrum_writes_has_the_same_marginals(suffix, tmp_path):
    pyagrum.initRandom(1)
    network = pyagrum.fastBN("A[2] -> C[3] <- B[4]; A -> D[2] <- C; B -> D")
    pyagrum.saveBN(network, str(tmp_path / f"net.{suffix}"))
    tables, peer = read_tables(tmp_path / f"net.{suffix}"), pyagrum.LazyPropagation(network)
    for name in "ABCD":
        assert marginal(tables, name) == pytest.approx(peer.posterior(name).tolist(), abs=1e-5)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_uai_from_pyagrum_is_refused_where_the_order_of_parents_matters(line_end, tmp_path, refusal):
    pyagrum.saveBN(pyagrum.fastBN("A[2] -> C[3] <- B[4]"), str(tmp_path / "theirs.uai"))
    assert "aGrUM's layout" in refusal("uai", (tmp_path / "theirs.uai").read_text().replace("\n", line_end))


def test_uai_from_pyagrum_is_read_where_no_node_has_two_parents(tmp_path):
    network = pyagrum.fastBN("A[2] -> B[3] -> C[4]")
    pyagrum.saveBN(network, str(tmp_path / "net.uai"))
    expected = pyagrum.LazyPropagation(network).posterior("C").tolist()
    assert marginal(read_tables(tmp_path / "net.uai"), "2") == pytest.approx(expected, abs=1e-5)


@seeded
@given(networks(HELD["hyde"], least_labels=1))
def test_statements_say_the_same_as_their_tables(tables):
    network = check(parse_program(format_program(program_of(tables, "net"))))
    assert [(name, node.labels, node.lines) for name, node in network.nodes.items()] == [
        (name, node.labels, node.lines) for name, node in network_of(tables).nodes.items()
    ]


def test_statements_are_readable():
    tables = [
        Table("Rain", (False, True), (), np.array([0.8, 0.2])),
        Table("The lawn", ("dry", "very wet", -1), ("Rain",), np.array([[1, -0.0, 0], [0.1, 0.65, 0.25]])),
    ]
    assert format_program(program_of(tables, "net")) == (
        "Rain in {false, true} ~ [0.8, 0.2]\n\n"
        '`The lawn` in {dry, "very wet", -1} ~ match Rain {\n'
        "    false: [1, 0, 0]\n"
        "    true:  [0.1, 0.65, 0.25]\n"
        "}\n"
    )


def test_states_that_clash_stay_apart_as_statements(read):
    tables = read("net", """node A { states = ("1" "01" "'1'" "2"); } potential (A) { }""")
    network = check(parse_program(format_program(program_of(list(tables.values()), "net"))))
    assert network.nodes["A"].labels == ("''1''", "'01'", "'1'", 2)


@pytest.mark.parametrize("tables", [coin("a`b"), coin(labels=("a", "b\nc"))])
def test_what_hyde_cannot_spell(tables):
    with pytest.raises(ModelError, match="in Hyde has no"):
        program_of(tables, "net")


@pytest.mark.parametrize(
    ("suffix", "tables", "words", "other"),
    [
        ("bif", coin("a b"), "BIF cannot hold the name `a b`", "bifxml"),
        ("bif", coin("table"), "the name `table`", "bifxml"),
        ("bif", coin(labels=("<5", "a")), "the label `<5` of `Coin`", "bifxml"),
        ("bif", coin(labels=(1, 2.5)), "the label `2.5`", "bifxml"),
        ("bif", coin(labels=("a",)), "has one label", "bifxml"),
        ("net", coin(labels=('5"', "a")), 'NET cannot hold the label `5"`', "bifxml"),
        ("bifxml", coin(labels=("a ", "a")), "XMLBIF cannot hold the label `a `", "xdsl"),
        ("xdsl", coin("a\x1b"), r"XDSL cannot hold the name `a\x1b`", "hyde"),
        ("xdsl", coin(labels=(True, "true")), "both be written as `true`", "hyde"),
        ("uai", coin(), "read, but not written", "bifxml"),
    ],
)
def test_a_refusal_names_a_format_that_can_and_leaves_the_old_file(suffix, tables, words, other, tmp_path):
    path = tmp_path / f"net.{suffix}"
    path.write_text("old")
    with pytest.raises(ModelError, match=rf"save it as \.{other}") as caught:
        write_tables(tables, path)
    assert words in str(caught.value)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
    if other != "hyde":
        write_tables(tables, path.with_suffix(f".{other}"))
        assert contents(read_tables(path.with_suffix(f".{other}"))) == contents(tables)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_gzip(suffix, tmp_path):
    write_tables(coin(), tmp_path / f"a.{suffix}")
    write_tables(coin(), tmp_path / f"a.{suffix}.GZ")
    assert gzip.decompress((tmp_path / f"a.{suffix}.GZ").read_bytes()) == (tmp_path / f"a.{suffix}").read_bytes()


def test_xdsl_lists_parents_first_and_otherwise_keeps_the_order(tmp_path):
    parent, other = *coin("P"), *coin("O")
    child = Table("C", ("a", "b"), ("P",), np.eye(2))
    for tables, names in [([parent, child, other], "PCO"), ([child, parent, other], "POC")]:
        write_tables(tables, tmp_path / "a.xdsl")
        assert "".join(table.name for table in read_tables(tmp_path / "a.xdsl")) == names


def test_truths_and_dates_are_written_as_text(tmp_path):
    labels = (True, datetime.datetime(2020, 3, 15, 8, 30))
    write_tables(coin(labels=labels), tmp_path / "a.net")
    assert read_tables(tmp_path / "a.net")[0].labels == (label_text(True), labels[1])
