"""A small language for Bayesian networks, compiled to fast inference."""

from hydedsl.discovery import from_formula, learn_structure
from hydedsl.errors import ConvergenceWarning, DataError, HydeError, InferenceError, ModelError
from hydedsl.memory import spare_addresses as _spare_addresses
from hydedsl.model import Model, compile_and_sample, load, parse, with_labels
from hydedsl.notebook import load_ipython_extension, report
from hydedsl.version import __version__

__all__ = [
    "ConvergenceWarning",
    "DataError",
    "HydeError",
    "InferenceError",
    "Model",
    "ModelError",
    "__version__",
    "compile_and_sample",
    "from_formula",
    "learn_structure",
    "load",
    "load_ipython_extension",
    "parse",
    "report",
    "with_labels",
]

_spare_addresses()
