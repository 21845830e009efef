"""How well a fit went."""

from dataclasses import asdict, dataclass, field
from typing import Any

from hydedsl.errors import counted


@dataclass(frozen=True)
class FitSummary:
    """`bic` is `parameters * log(rows) - 2 * log_likelihood`, so lower is better.

    `trace` has the penalised log likelihood after each step of EM. `notes` are the comments of the fitted source.
    """

    rows: int
    parameters: int
    log_likelihood: float
    bic: float
    trace: tuple[float, ...] = field(repr=False)
    notes: tuple[str, ...]

    @property
    def headline(self) -> str:
        rows, parameters = counted(self.rows, "row"), counted(self.parameters, "free parameter")
        scores = f"log-likelihood {self.log_likelihood:.4f}, BIC {self.bic:.4f}"
        return f"Fitted to {rows}: {parameters}, {scores}."

    def __str__(self) -> str:
        return "\n".join([self.headline, *self.notes])

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
