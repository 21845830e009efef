"""What a search found, beyond the graph."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple


class LearnedArc(NamedTuple):
    """It is `reversible` if an equivalent graph has it the other way. `gain` is what it adds to the log score.

    `confidence` is the share of resamples that link the two, and `direction` the share of those that point this way.
    """

    parent: str
    child: str
    reversible: bool
    gain: float | None
    confidence: float | None = None
    direction: float | None = None


@dataclass(frozen=True)
class StructureSummary:
    """`value` is the graph's `score`, unless the table has blanks. `rivals` are links that only resamples have."""

    headline: str
    notes: tuple[str, ...]
    method: str
    score: str
    value: float | None
    rows: int
    arcs: tuple[LearnedArc, ...] = field(repr=False)
    rivals: tuple[LearnedArc, ...] = field(repr=False)
    left_out: dict[str, str]

    def __str__(self) -> str:
        rows = [("arc", "gain", "confidence", "direction")]
        for at, arc in enumerate((*self.arcs, *self.rivals)):
            sign = "--" if arc.reversible else "->"
            gain = "absent" if at >= len(self.arcs) else "" if arc.gain is None else f"{arc.gain:,.1f}"
            shares = ("" if share is None else f"{share:.0%}" for share in (arc.confidence, arc.direction))
            rows.append((f"{arc.parent} {sign} {arc.child}", gain, *shares))  # type: ignore[arg-type]
        columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
        aligned = [[cell.rjust(max(map(len, cells))) for cell in cells] for cells in columns[1:]]
        names = [[cell.ljust(max(map(len, cells))) for cell in cells] for cells in columns[:1]]
        table = ["  ".join(row) for row in zip(*names, *aligned, strict=True)]
        return "\n".join([self.headline, *self.notes, *table])

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(str(self))

    def to_dict(self) -> dict[str, Any]:
        listed = {name: [arc._asdict() for arc in getattr(self, name)] for name in ("arcs", "rivals")}
        return {name: value for name, value in vars(self).items() if name != "headline"} | listed
