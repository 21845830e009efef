"""Tables and figures as the report prints them."""

import math
from collections.abc import Iterable, Sequence

NOTHING = "–"
_MOST_GROWTH = 12


def section(title: str, header: Sequence[str], rows: Iterable[Sequence[str]], footnote: str = "") -> str:
    """A table under its heading, or nothing if there are no rows."""
    if not (rows := list(rows)):
        return ""
    table = "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows])
    return "".join(f"{part}\n\n" for part in (f"## {title}", table, footnote) if part)


def figure(value: float) -> str:
    """Three significant digits, or all those before the point."""
    decimals = max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0
    return f"{value:,.{decimals}f}"


def ratio(value: float, target: float | None, is_lower_bound: bool = False) -> str:
    text = f"{'> ' * is_lower_bound}{figure(value)}×"
    if target is None:
        return text
    verdict = "met" if value >= target else "undecided" if is_lower_bound else "**missed**"
    return f"{text} (target {target:g}×, {verdict})"


def growth(before: float, after: float) -> str:
    """Of a time, for ten times the size."""
    return f"{after / before:.1f}×" + ("" if after <= _MOST_GROWTH * before else f" (**over {_MOST_GROWTH}×**)")
