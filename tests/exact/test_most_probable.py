"""The most probable labels where a table over all of them would be too large."""

from itertools import product

import numpy as np
import pytest

from hydedsl import DataError, InferenceError, parse
from hydedsl.inference.exact import search, splitting
from hydedsl.inference.exact.graph import FactorGraph, OutOfReach
from hydedsl.kernels.junction import MARGINALS, MAXIMUM


def gate(strengths):
    return f"noisy_or(0.01, {', '.join(f'{strength}, c{k}' for k, strength in enumerate(strengths))})"


def roots(chances):
    return "".join(f"c{k} ~ Bernoulli({chance})\n" for k, chance in enumerate(chances))


@pytest.fixture
def searched(monkeypatch):
    """Every law is split, and every maximum is left to the search, whose first pass has little room."""
    solve = FactorGraph.solve

    def refuse_maxima(graph, found, roles, extras, task=MARGINALS):
        if task == MAXIMUM:
            raise OutOfReach("it is too large")
        return solve(graph, found, roles, extras, task)

    monkeypatch.setattr(FactorGraph, "solve", refuse_maxima)
    monkeypatch.setattr(splitting, "_SMALL", 4)
    monkeypatch.setattr(search, "_WIDTHS", (1, 4, 10_000))


@pytest.mark.parametrize("seed", range(30))
def test_the_search_agrees_with_enumeration(searched, seed):
    rng = np.random.default_rng(seed)
    chances, strengths = rng.uniform(0.2, 0.55, (2, 7)).round(3), rng.uniform(0.02, 0.6, (3, 7)).round(3)
    lines = [f"c{k} ~ Bernoulli(if season then {b} else {a})" for k, (a, b) in enumerate(chances.T)]
    lines += [f"e{j} ~ Bernoulli({gate(row)})" for j, row in enumerate(strengths)]
    total = " + ".join(f"c{k}" for k in range(7))
    lines += ["season ~ Bernoulli(0.4)", f"loud ~ Bernoulli(0.05 + ({total}) / 10 + 0.2 * max(c0, c2, c4, c6))"]
    names = ["season", *(f"c{k}" for k in range(7)), "e0", "e1", "e2", "loud"]
    states = np.array(list(product((0, 1), repeat=len(names))))
    season, causes = states[:, 0], states[:, 1:8]
    effects = 1 - 0.99 * (1 - causes[:, None] * strengths).prod(axis=2)
    loud = 0.05 + causes.sum(axis=1) / 10 + 0.2 * causes[:, ::2].max(axis=1)
    on = np.column_stack([np.full(len(states), 0.4), chances[season], effects, loud])
    joint = np.where(states, on, 1 - on).prod(axis=1).reshape([2] * len(names))

    evidence = {name: int(rng.uniform() < 0.7) for name in names if rng.uniform() < (0.1 if name[0] == "c" else 0.5)}
    left = [name for name in names if name not in evidence]
    targets = [name for name in left if rng.uniform() < 0.7] if seed % 2 else left
    table = joint[tuple(evidence.get(name, slice(None)) for name in names)]
    table = table.sum(axis=tuple(axis for axis, name in enumerate(left) if name not in targets))
    best = parse("\n".join(lines)).most_probable(evidence, targets if seed % 2 else None)
    assert table[tuple(best[name] for name in targets)] == pytest.approx(table.max(), rel=1e-9)


@pytest.mark.parametrize("evidence", [{"e": 1}, {"e": 0}, {}])
def test_a_noisy_or_of_fifty_causes_of_two_kinds(evidence):
    chances, strengths = np.array([0.47, 0.42]), np.array([0.02, 0.06])
    model = parse(roots(chances.repeat(25)) + f"p = {gate(strengths.repeat(25))}\ne ~ Bernoulli(p)")
    counts = np.indices((26, 26)).T
    quiet = 0.99 * ((1 - strengths) ** counts).prod(axis=-1)
    table = (chances**counts * (1 - chances) ** (25 - counts)).prod(axis=-1) * np.array([quiet, 1 - quiet])
    best = model.most_probable(evidence) | evidence
    first, second = np.reshape([best[f"c{k}"] for k in range(50)], (2, 25)).sum(axis=1)
    assert table[best["e"], second, first] == pytest.approx(table[evidence.get("e", slice(None))].max(), rel=1e-9)
    assert best["p"] == pytest.approx(1 - quiet[second, first])


def test_fifty_parents_of_a_sum_that_is_summed_out():
    model = parse("dim i\ninput p[i]\nc[i] ~ Bernoulli(p[i])\ntotal = sum(c)\ny ~ Normal(total, 0.5)")
    chances = np.linspace(0.02, 0.3, 50)
    gains = np.cumsum(np.log(chances / (1 - chances))[::-1]) - 2 * (np.arange(1, 51) - 7.2) ** 2
    best = model.most_probable({"p": chances, "y": 7.2}, "c")["c"]
    assert best.tolist() == (np.arange(50)[::-1] <= gains.argmax()).tolist()


def test_the_search_names_impossible_evidence_and_its_own_limit(searched, monkeypatch):
    model = parse(roots([0.45] * 8) + f"e ~ Bernoulli({gate([0.05] * 8)})\nf ~ Bernoulli(e / 2)")
    with pytest.raises(DataError, match="e = 0, f = 1"):
        model.most_probable({"e": 0, "f": 1})
    monkeypatch.setattr(search, "_WIDTHS", (1,))
    with pytest.raises(InferenceError, match="more than 1 rival"):
        model.most_probable({"e": 1})
