"""Generated diagrams against brute force."""

from functools import cache
from math import prod
from unittest.mock import patch

import numpy as np
import pytest
from decisions.trees import generated, looked_up
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import hydedsl
from hydedsl.decisions.exact import Solved
from hydedsl.inference.exact.graph import OutOfReach

seeds = st.integers(0, 2**32)


def quick(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


def remembering(choose, diagram):
    """Looks each situation up once."""
    knows = {name: diagram.knows(name) for name in diagram.decisions}
    once = cache(lambda name, codes: choose(name, dict(zip(knows[name], codes, strict=True))))
    return lambda name, world: once(name, tuple(map(world.get, knows[name])))


@quick(20)
@given(seeds)
def test_no_policy_is_better(seed):
    diagram = generated(seed, chances=3, most_states=2)
    assume(prod(diagram.sizes[each[0]] for each in diagram.situations(list(diagram.worlds()))) <= 2**13)
    assert hydedsl.parse(diagram.text()).decide().expected_utility == pytest.approx(diagram.best_of_every_policy())


@quick(25)
@given(seeds, st.booleans())
def test_the_policy_earns_what_the_decision_tree_does(seed, with_evidence):
    diagram = generated(seed, chances=4, decisions=3)
    world = next(diagram.worlds())[0]
    evidence = {name: world[name] for name in diagram.before_any_decision()[-1:] if with_evidence}
    best = hydedsl.parse(diagram.text()).decide({name: f"s{code}" for name, code in evidence.items()})
    expected, choose = diagram.best_by_rolling_back(evidence), remembering(looked_up(diagram, best), diagram)
    assert best.exact
    assert best.expected_utility == pytest.approx(expected)
    assert diagram.value(choose, diagram.worlds(evidence)) == pytest.approx(expected)


@quick(15)
@given(seeds, st.booleans())
def test_what_shrinks_large_tables_changes_no_answer(seed, is_absorbed):
    diagram, attempts = generated(seed, chances=6, most_states=2), []
    assume(any(all(1 in row for row in table.values()) for table in diagram.chances.values()))

    def solved(*given):
        attempts.append(given)
        if is_absorbed and len(attempts) == 1:
            raise OutOfReach("a table is too large")
        return Solved(*given)

    with patch("hydedsl.decisions.calls.Solved", solved), patch("hydedsl.decisions.functions._WORTH_SHRINKING", 0):
        best = hydedsl.parse(diagram.text()).decide(method="exact")
    earned = diagram.value(remembering(looked_up(diagram, best), diagram), diagram.worlds())
    assert [best.expected_utility, earned] == pytest.approx([diagram.best_by_rolling_back()] * 2)


@quick(20)
@given(seeds)
def test_just_the_situations_that_cannot_arise_are_marked(seed):
    diagram = generated(seed, chances=4, decisions=2)
    worlds = [world for world, _, _ in diagram.worlds()]
    for table in hydedsl.parse(diagram.text()).decide().policy.values():
        if not isinstance(table, str):
            arising = {tuple(f"s{world[name]}" for name in table.index.names) for world in worlds}
            unmarked = table.index[table != "(cannot arise)"].to_frame().itertuples(index=False, name=None)
            assert set(unmarked) == arising


@quick(15)
@given(seeds)
def test_fixed_policies_have_the_distributions_of_their_worlds(seed):
    diagram = generated(seed)
    table, worlds = hydedsl.parse(diagram.text()).compare_policies(), list(diagram.worlds())
    assert len(table) == prod(map(diagram.sizes.get, diagram.decisions))
    for labels, row in table.iterrows():
        own = [each for each in worlds if labels == tuple(f"s{each[0][name]}" for name in diagram.decisions)]
        chances, utilities = np.array([each[1:] for each in own]).T
        mean = chances @ utilities
        assert row["expected_utility"] == pytest.approx(mean)
        assert row["sd"] == pytest.approx(np.sqrt(chances @ (utilities - mean) ** 2), abs=1e-7)
        shares = {total: chances[utilities == total].sum() for total in utilities}
        assert table.distributions[labels].to_dict() == pytest.approx(shares)


@quick(15)
@given(seeds)
def test_information_is_worth_what_its_arc_adds(seed):
    diagram = generated(seed)
    assume(free := diagram.before_any_decision())
    model, before, decision = hydedsl.parse(diagram.text()), diagram.best_by_rolling_back(), diagram.decisions[seed % 2]
    diagram.parents[decision].append(free[-1])
    assert model.value_of_information(free[-1], decision) == pytest.approx(diagram.best_by_rolling_back() - before)


@quick(8)
@given(seeds)
def test_simulation_comes_near_the_best(seed):
    diagram = generated(seed, chances=4, decisions=2)
    found = hydedsl.parse(diagram.text()).decide(method="simulation", draws=20_000)

    def choose(name, known):
        return int(found.choose(name, {each: f"s{code}" for each, code in known.items()})[1:])

    earned = diagram.value(remembering(choose, diagram), diagram.worlds())
    assert earned == pytest.approx(diagram.best_by_rolling_back(), abs=0.05)
    assert found.expected_utility == pytest.approx(earned, abs=4 * found.standard_error + 1e-3)


@quick(5)
@given(seeds)
@pytest.mark.parametrize("suffix", ["bifxml", "xdsl", "net"])
def test_a_file_keeps_the_diagram(tmp_path_factory, suffix, seed):
    diagram, path = generated(seed, decisions=3), tmp_path_factory.mktemp("files") / f"diagram.{suffix}"
    (model := hydedsl.parse(diagram.text())).save(path)
    loaded, expected = hydedsl.load(path), diagram.best_by_rolling_back()
    assert set(loaded.graph.edges) == set(model.graph.edges)
    assert loaded.decide().expected_utility == pytest.approx(expected)
    assert hydedsl.parse(str(loaded)).decide().expected_utility == pytest.approx(expected)


@quick(8)
@given(seeds)
def test_agrum_reads_what_is_written_and_writes_what_is_read(tmp_path_factory, seed):
    """Its solver is no oracle here: it fails on some of these diagrams, and misses the best policy on others."""
    import pyagrum

    diagram, path = generated(seed, decisions=3), str(tmp_path_factory.mktemp("files") / "diagram.bifxml")
    hydedsl.parse(diagram.text()).save(path)
    theirs = pyagrum.loadID(path)
    for name in diagram.decisions:
        assert {theirs.variable(parent).name() for parent in theirs.parents(name)} == set(diagram.knows(name))
    for name, table in (diagram.chances | diagram.utilities).items():
        own = theirs.cpt(name) if name in diagram.chances else theirs.utility(name)
        for key, entry in table.items():
            assert own[dict(zip(diagram.parents[name], key, strict=True))] == pytest.approx(entry)
    pyagrum.saveID(theirs, path)
    assert hydedsl.load(path).decide().expected_utility == pytest.approx(diagram.best_by_rolling_back(), abs=1e-4)
