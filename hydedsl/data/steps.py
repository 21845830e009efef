"""The steps of time: the grid that whole numbers and dates lie on."""

from dataclasses import dataclass

import numpy as np

_HOUR = np.timedelta64(3600 * 10**6, "us")
_DAY = 24 * _HOUR
_MONTH = np.timedelta64(1, "M")
_FIXED_STEPS = {"weeks": 7 * _DAY, "days": _DAY, "hours": _HOUR}
_MONTHLY_STEPS = {"years": 12, "quarters": 3, "months": 1}


@dataclass(frozen=True, eq=False)
class Grid:
    """Sorted times, and how many steps each lies after the first."""

    times: np.ndarray
    positions: np.ndarray
    unit: str

    @property
    def length(self) -> int:
        return int(self.positions[-1]) + 1

    def labels(self) -> np.ndarray:
        """Every step, present or absent."""
        if self.length == len(self.times):
            return self.times
        steps = np.arange(self.length)
        if self.unit in _MONTHLY_STEPS:
            return _in_months(self.times, _month(self.times[0]) + steps * _MONTHLY_STEPS[self.unit] * _MONTH)
        return self.times[0] + steps * _FIXED_STEPS.get(self.unit, 1)


def grid_of(times: np.ndarray) -> Grid | None:
    """The coarsest grid that holds these sorted, distinct times, if any does."""
    if times.dtype.kind == "i":
        return Grid(times, (times - times[0]).view(np.uint64), "steps")  # Unsigned, so that no span overflows.
    if times.dtype.kind != "M":
        return None
    if (np.diff(times) >= 28 * _DAY).all() and np.array_equal(_in_months(times, _month(times)), times):
        months = (_month(times) - _month(times[0])).astype(np.int64)
        unit, step = next((unit, step) for unit, step in _MONTHLY_STEPS.items() if not (months % step).any())
        return Grid(times, months // step, unit)
    elapsed = times - times[0]
    fitting = (Grid(times, elapsed // step, unit) for unit, step in _FIXED_STEPS.items() if not (elapsed % step).any())
    return next(fitting, None)


def later_labels(times: np.ndarray, count: int, by_gaps: bool) -> np.ndarray | None:
    """The steps after these, unless nothing tells: on their grid, or `by_gaps` as far apart as most of them are."""
    is_dated, ahead = times.dtype.kind == "M", np.arange(1, count + 1)
    if times.dtype == object or (is_dated and len(times) < 2) or (times[1:] <= times[:-1]).any():
        return None
    grid = grid_of(times) if is_dated else None
    if grid is None:
        return times[-1] + ahead * (_commonest(np.diff(times)) if by_gaps and len(times) > 1 else 1)
    gap, days = int(_commonest(np.diff(grid.positions))) if by_gaps else 1, times.astype("datetime64[D]")
    if grid.unit in _MONTHLY_STEPS:
        return _in_months(times, _month(times[-1]) + ahead * gap * _MONTHLY_STEPS[grid.unit] * _MONTH)
    if by_gaps and (grid.unit, gap) == ("days", 1) and grid.length > len(times) and np.is_busday(days).all():
        return np.busday_offset(days[-1], ahead) + (times[-1] - days[-1])
    return times[-1] + ahead * gap * _FIXED_STEPS[grid.unit]


def _commonest(gaps: np.ndarray) -> np.ndarray:
    values, counts = np.unique(gaps, return_counts=True)
    return values[counts.argmax()]


def first_off_grid(times: np.ndarray) -> int:
    """Which of some times that have no grid is to blame."""
    if times.dtype.kind == "M":
        return int(np.argmax((times - times[0]) % _HOUR != np.timedelta64(0, "us")))
    return int(np.argmax(times != np.rint(times)))


def _month(times: np.ndarray) -> np.ndarray:
    return times.astype("datetime64[M]")


def _in_months(times: np.ndarray, months: np.ndarray) -> np.ndarray:
    """The moment of each month that these times keep to: one day of the month, or its last where it is shorter."""
    days = times.astype("datetime64[D]")
    at_ends = (_month(days + _DAY) != _month(days)).all()
    day = np.timedelta64(30, "D") if at_ends else (days - _month(days)).max()
    last_days = (months + _MONTH).astype("datetime64[D]") - _DAY
    return np.minimum(months.astype("datetime64[D]") + day, last_days) + (times[0] - days[0])
