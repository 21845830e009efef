"""What many tests share: a model's density as the sampler sees it, and as PyMC alone computes it."""

from pathlib import Path

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.rewriting.utils import rewrite_graph
from scipy.special import softmax

import hydedsl
from hydedsl.data import bind
from hydedsl.evaluate.choosers import ForStart
from hydedsl.inference.mcmc.target import Target
from hydedsl.lowering.guess import guess, variable_values
from hydedsl.lowering.lower import lower
from hydedsl.native.compiled import Compiled
from hydedsl.native.program import unpack
from hydedsl.plan import make_plan
from hydedsl.plan.passes import Passes

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
# PyTensor's own rewrites, which keep untaken branches out of a gradient, with no compiler behind them.
REFERENCE_MODE = pytensor.Mode("py", "fast_compile").including("stabilize")


def chequered(ones, others):
    """Every pair, of which half are thorough. Each of the ones and of the others is in the quick half too."""
    return [
        pytest.param(one, other, marks=[pytest.mark.thorough] * ((row + column) % 2), id=f"{one}-{other}")
        for row, one in enumerate(ones)
        for column, other in enumerate(others)
    ]


class Joint:
    """A model with its data, all of whose random cells are either observed or free."""

    def __init__(self, source, data=None):
        self.network = hydedsl.parse(source).network
        self.plan = make_plan(self.network, bind(self.network, data), everything=True)
        self.target = Target(lower(Passes(self.plan)))

    def point(self, values):
        given = bind(self.network, values, frame=self.plan.frame, any_node=True).values
        start = guess(self.plan, ForStart(np.random.default_rng(0)), given)
        return self.target.flatten(variable_values(self.target.lowered, start))

    def log_density(self, values):
        """Of the nodes at these values, with no Jacobian."""
        compiled = Compiled(self.target.inputs, [[self.target.model.logp(jacobian=False)]])
        return compiled(self.point(values))[0][0]

    def pymc_function(self):
        target = self.target
        density = rewrite_graph(target.model.logp(), include=("canonicalize", "stabilize"))
        slopes = pt.grad(density, target.model.continuous_value_vars, disconnected_inputs="ignore")
        by_variable = dict(zip(target.model.continuous_value_vars, slopes, strict=True))
        outputs = [density, *(by_variable[v] for v in target.variables if v in by_variable)]
        outputs = rewrite_graph(outputs, include=(), custom_rewrite=in2out(local_check_parameter_to_ninf_switch))
        height, slope = (
            pytensor.function(target.variables, part, mode=REFERENCE_MODE, on_unused_input="ignore")
            for part in (outputs[0], outputs[1:])
        )

        def evaluate(point):
            parts = zip(unpack(point, target.shapes), target.variables, strict=True)
            arguments = [part.astype(variable.dtype) for part, variable in parts]
            with np.errstate(all="ignore"):
                # With invalid parameters, the series in some gradients run to their last term, for minutes.
                gradients = slope(*arguments) if np.isfinite(value := height(*arguments)) else []
            return value, np.concatenate([np.zeros(0), *gradients], axis=None)

        return evaluate

    def assert_native_equals_pymc(self, points, tolerance=1e-9):
        assert self.target.density.obstacle is None
        reference = self.pymc_function()
        for point in points:
            (gradient, [value]), (expected, slopes) = self.target.density(point), reference(point)
            if not np.isfinite(expected):
                assert not np.isfinite(value)
                continue
            assert value == pytest.approx(float(expected), rel=tolerance, abs=tolerance)
            finite = np.isfinite(slopes)
            scale = tolerance * max(1, abs(slopes[finite]).max(initial=0))
            assert gradient[finite] == pytest.approx(slopes[finite], rel=100 * tolerance, abs=scale)


def assert_gradient_is_the_slope(target, point, tolerance=1e-5):
    """By central differences, which know nothing of PyTensor's gradients."""
    density, size = target.density, target.smooth_size
    steps = 1e-6 * np.eye(size, len(point))
    slopes = (density(point + steps)[1] - density(point - steps)[1])[:, 0] / 2e-6
    assert density(point)[0] == pytest.approx(slopes, rel=tolerance, abs=tolerance * max(1, abs(slopes).max()))


def on_grid(grid, log_density):
    """The mean and standard deviation."""
    weights = softmax(log_density)
    return weights @ grid, (weights @ (grid - weights @ grid) ** 2) ** 0.5


def assert_moments(draws, mean, sd, slack=0.12):
    draws = np.asarray(draws, dtype=float)
    assert draws.mean() == pytest.approx(mean, abs=slack * sd)
    assert draws.std() == pytest.approx(sd, rel=slack)
