"""Where each buffer lies in scratch memory. Those that are never in use together share it, so it stays in the cache."""

from collections import defaultdict
from dataclasses import dataclass
from heapq import heappop, heappush

from hydedsl.native.assembly import Function, Register
from hydedsl.native.ir import PADDING, Buffer

_MARK = "$"


@dataclass(slots=True)
class _Tenant:
    number: int
    size: int  # In bytes, with a margin on each side.
    margin: int
    first: int
    last: int


class Arena:
    """Offsets are known only once all uses are. Until then the code has a mark for each, at the end of its line."""

    def __init__(self) -> None:
        self._tenants: dict[Buffer, _Tenant] = {}
        self._now = 0

    def advance(self) -> None:
        """Says that the code so far never runs again."""
        self._now += 1

    def place(self, buffer: Buffer, entry_size: int) -> Register:
        if buffer not in self._tenants:
            margin = 8 * PADDING if buffer.size > 1 else 8
            size = entry_size * buffer.size + 2 * margin
            self._tenants[buffer] = _Tenant(len(self._tenants), size, margin, self._now, self._now)
        self._tenants[buffer].last = self._now
        return Register(f"{_MARK}{self._tenants[buffer].number}", "i64")

    def settle(self, code: Function) -> int:
        """Puts the offsets in place of their marks, and gives the size of the whole."""
        offsets, end = [], 0
        vacant: dict[int, list[int]] = defaultdict(list)
        leases: list[tuple[int, int, int]] = []
        for tenant in self._tenants.values():
            while leases and leases[0][0] < tenant.first:
                _, size, start = heappop(leases)
                vacant[size].append(start)
            if vacant[tenant.size]:
                start = vacant[tenant.size].pop()
            else:
                start = end + -end % min(tenant.margin, 64)
                end = start + tenant.size
            heappush(leases, (tenant.last, tenant.size, start))
            offsets.append(start + tenant.margin)
        for place, line in enumerate(code.lines):
            if _MARK in line:
                instruction, number = line.split(_MARK)
                code.lines[place] = f"{instruction}{offsets[int(number)]}"
        return end
