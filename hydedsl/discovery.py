"""Models whose nodes are yet to be learned, from a sketch of the arrows."""

from hydedsl.errors import ModelError
from hydedsl.language.formula import program_of_formula
from hydedsl.model import Model


def from_formula(formula: str) -> Model:
    """A model of `learn` nodes from HydeNet's formula, such as `"~ a + b | a + c | a*b"`."""
    if not isinstance(formula, str):
        raise ModelError(f"a formula is a str, not {type(formula).__name__}", hint='write "~ a + b | a + c | a*b"')
    return Model(program_of_formula(formula))
