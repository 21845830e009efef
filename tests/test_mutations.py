"""Damaged models, networks and diagrams load or give a HydeError. `python tests/test_mutations.py 5000` tries more."""

import random
import re
import sys
import tempfile
import warnings
from pathlib import Path

import pytest

import hydedsl

ROOT = Path(__file__).parent.parent
WORD = re.compile(rb"[\w.]+|\s+|.")
STRAYS = [
    *b'0 -1 1e999 nan decision utility mau nature learn() | , ( ) [ ] { } " ` < & \\ \xff \x00 \r'.split(b" "),
    b"9" * 30,
]
SAMPLES = [("oil", ".hyde"), ("embolism", ".hyde"), ("treatment", ".hyde"), ("burglary", ".bif")] + [
    ("oil", suffix) for suffix in (".net", ".xdsl", ".bifxml")
]


def mutated(words, chance):
    """Whole lines and words of one kind are swapped most, since such files get past the syntax."""
    words = words.copy()
    names = [at for at, word in enumerate(words) if word[:1].isalnum()]
    for _ in range(chance.randint(1, 2)):
        kind = chance.random()
        if kind < 0.5:
            at = chance.choice(names)
            alike = [words[other] for other in names if words[other][:1].isupper() == words[at][:1].isupper()]
            words[at] = chance.choice(alike)
        elif kind < 0.7:
            words[chance.randrange(len(words))] = chance.choice([b"", chance.choice(STRAYS)])
    lines = b"".join(words).splitlines(keepends=True)
    if chance.random() < 0.4:
        start, to = chance.randrange(len(lines)), chance.randrange(len(lines))
        part = slice(start, start + chance.choice([1, 1, 2, 5]))
        moved = lines[part]
        lines[part] = chance.choice([[], moved])
        lines[to:to] = chance.choice([[], moved])
    return b"".join(lines)


def count_loaded(path, tries, seed=0):
    words, chance, loaded = WORD.findall(path.read_bytes()), random.Random(seed), 0
    for _ in range(tries):
        path.write_bytes(content := mutated(words, chance))
        try:
            with warnings.catch_warnings(action="error"):
                model = hydedsl.load(path)
        except hydedsl.HydeError as error:
            assert path.name in str(error), content
        else:
            assert set(hydedsl.parse(str(model)).graph) == set(model.graph), content
            loaded += 1
    return loaded


def saved(folder, name, suffix):
    hydedsl.load(ROOT / "examples" / f"{name}.hyde").save(path := folder / f"{name}{suffix}")
    return path


@pytest.mark.parametrize(("name", "suffix"), SAMPLES)
def test_a_damaged_file_loads_and_prints_or_is_refused_by_name(name, suffix, tmp_path):
    assert 0 < count_loaded(saved(tmp_path, name, suffix), 25) < 25


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for sample in SAMPLES:
            print(*sample, count_loaded(saved(Path(folder), *sample), int(sys.argv[1]), seed=1), "loaded")
