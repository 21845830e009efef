"""The examples sample with default settings and no warning."""

import runpy

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import EXAMPLES, assert_moments

import hydedsl

TRUE_VALUES = {
    "regression": {"base": 5, "per_mm": 0.01, "boost": 1.2, "noise": 0.5},
    "garch": {"mu": 0.05, "omega": 0.2, "alpha": 0.25, "beta": 0.55},
    "mixture": {"share": [0.5, 0.3, 0.2], "typical": [12, 20, 27], "spread": 1.5},
    "occupancy": {"base": 0.8, "per_shade": -1.2, "detection": 0.45},
    "slopes": {"average": [50, 2], "spread": [8, 1], "correlation": -0.5, "noise": 3},
    "survival": {"shape": 1.5, "scale": 12, "effect": 0.5},
    "bugs_pumps": {"alpha": 0.8, "beta": 1.2},
    "bugs_rats": {"mid_mean": 240, "growth_mean": 6, "mid_sd": 14, "growth_sd": 0.5, "noise": 6},
    "epidemic": {"infection": 0.15, "recovery": 0.3, "death": 0.05},
    "var": {"A": [[0.6, -0.3], [0.25, 0.7]], "spread": [1, 0.5], "correlation": 0.4},
    "volatility": {"usual": -1, "memory": 0.9, "jitter": 0.5},
    "ringing": {"survival": 0.7, "detection": 0.5},
}
SLOW = ("volatility", "var", "epidemic")


def posterior_of(model, table):
    return hydedsl.compile_and_sample(EXAMPLES / f"{model}.hyde", EXAMPLES / f"{table}.csv", seed=1).posterior


def test_albacore_matches_a_long_run_of_stan():
    posterior = posterior_of("albacore", "albacore")
    assert_moments(posterior["MSP"], 19.40, 2.39)
    assert_moments(posterior["B_MSP"], 137.3, 30.8)
    assert_moments(posterior["E_MSP"], 0.612, 0.0864)


def test_direct_albacore_matches_integration_on_a_grid():
    posterior = posterior_of("albacore_direct", "albacore")
    assert_moments(posterior["MSP"], 19.05, 1.24, slack=0.2)
    assert_moments(posterior["B_MSP"], 131.9, 24.5, slack=0.2)
    assert_moments(posterior["E_MSP"], 0.6005, 0.0392, slack=0.2)


@pytest.mark.parametrize("name", [pytest.param(n, marks=[pytest.mark.thorough] * (n in SLOW)) for n in TRUE_VALUES])
def test_simulated_example_recovers_its_true_values(name):
    posterior = posterior_of(name, name)
    for node, truth in TRUE_VALUES[name].items():
        mean, sd = posterior[node].mean(("chain", "draw")).values, posterior[node].std(("chain", "draw")).values
        np.testing.assert_array_less(abs(mean - truth), 3 * sd, err_msg=node)
        np.testing.assert_array_less(sd, np.abs(truth), err_msg=node)  # A vague posterior would cover anything.


def test_larger_catches_leave_less_albacore():
    table = runpy.run_path(str(EXAMPLES / "albacore_projections.py"))["projections"]()
    assert (table.diff().iloc[1:] <= 0).all().all()
    assert table["above in the end"][10] > 0.5 > 0.1 > table["above in the end"][25]


def test_fish_by_bayes_rule():
    salmon, bass = 0.8 * 0.6 * 0.7, 0.2 * 0.15 * 0.25
    scored = hydedsl.load(EXAMPLES / "fish.hyde").predict(EXAMPLES / "fish.csv", "Fish")
    assert scored["Fish", "salmon"][0] == pytest.approx(salmon / (salmon + bass))


def test_pump_by_bayes_rule():
    wear, sd = 1 / (1 + np.exp(4 - 0.3 * 8)), np.sqrt(4**2 + 3**2 + 2**2)
    sound, worn = (stats.norm.pdf(75, np.array([55, 70]) + extra, sd) @ [0.7, 0.3] for extra in (0, 12))
    odds = wear * worn * stats.lognorm.pdf(3.1, 0.4, scale=np.exp(1.4))
    odds /= (1 - wear) * sound * stats.gamma.pdf(3.1, 8, scale=1 / 4)
    answer = hydedsl.load(EXAMPLES / "pump.hyde").query("Worn", {"age": 8, "Sensor": 75, "Vibration": 3.1})
    assert (answer.exact, answer["Worn"]["yes"]) == (True, pytest.approx(odds / (1 + odds)))


def test_embolism_is_learned_back():
    truth, sketch = (hydedsl.load(EXAMPLES / f"{name}.hyde") for name in ("embolism_truth", "embolism"))
    rows = EXAMPLES / "embolism.csv"
    cases = pd.read_csv(rows, skiprows=1).dropna()
    expected, found = (model.predict(cases, "pe") for model in (truth, sketch.fit(rows)))
    assert abs(found - expected).to_numpy().mean() < 0.02


def test_beans_are_learned_back():
    fitted = hydedsl.load(EXAMPLES / "beans.hyde").fit(EXAMPLES / "beans.csv")
    found = fitted.predict(pd.DataFrame({"variety": ["black", "kidney", "navy"]}), "length")["length"]
    assert found.to_numpy() == pytest.approx(np.array([[10, 1.2], [15, 1.2], [8, 1.2]]), abs=0.35)
