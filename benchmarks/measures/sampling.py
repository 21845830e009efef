"""Whole runs: whether they agree, the first answer, effective draws a second, and memory."""

from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from statistics import geometric_mean, median
from typing import NamedTuple

from benchmarks.bench import Bench
from benchmarks.engines import HYDEDSL, PYMC, STAN, Engine
from benchmarks.markdown import NOTHING, figure, ratio, section
from benchmarks.measures.runs import ENOUGH_ESS, Absence, Results, Run, greatest_distance, run_workload
from benchmarks.workloads.workload import Workload

_MEAN_TARGET = 3
_SCALED = f"\\* The run gave a least ESS under {ENOUGH_ESS:,}, and its sampling time is scaled up to reach that."

type Table = Sequence[tuple[Workload, Results]]


class Lead(NamedTuple):
    """How many times better than a peer hydedsl is."""

    times: float
    is_lower_bound: bool = False


def report(bench: Bench) -> str:
    table = [(workload, run_workload(bench, workload)) for workload in bench.workloads]
    return _runs(table) + _first_answers(bench, table) + _rates(bench, table) + _against_stan(table) + _memory(table)


def _runs(table: Table) -> str:
    header = ["Workload", "Engine", "Means differ by, s.e.", "Least ESS", "Greatest R-hat", "Divergences"]
    header += ["Start-up, compiling and results, s", "Warm-up, s", "Sampling, s"]
    rows = []
    for workload, results in table:
        for engine, runs in results.by_engine.items():
            cells = [runs] if isinstance(runs, Absence) else _describe(runs, results.ours)
            rows.append([workload.name, engine.name, *cells, *[""] * (len(header) - len(cells) - 2)])
    return section("Runs", header, rows)


def _describe(runs: list[Run], ours: list[Run]) -> list[str]:
    allowed = ours[0].posterior.allowed_distance
    return [
        NOTHING if runs is ours else f"{greatest_distance(ours, runs):.1f} (of {allowed:.1f} allowed)",
        figure(_median(runs, "posterior.least_ess")),
        f"{_median(runs, 'posterior.greatest_rhat'):.3f}",
        NOTHING if runs[0].divergences is None else f"{_median(runs, 'divergences'):g}",
        figure(median(run.total_seconds - run.warmup_seconds - run.sampling_seconds for run in runs)),
        figure(_median(runs, "warmup_seconds")),
        figure(_median(runs, "sampling_seconds")),
    ]


def _first_answers(bench: Bench, table: Table) -> str:
    compilers = [peer for peer in bench.peers if peer in (PYMC, STAN)]
    rows, least_leads = [], []
    for workload, results in table:
        ours = _median(results.ours, "first_answer")
        leads = {peer: Lead(seconds / ours) for peer, seconds in _peer_medians(results, "first_answer").items()}
        stopped = [peer for peer, runs in results.peers.items() if runs is Absence.OVER_BUDGET]
        leads |= dict.fromkeys(stopped, Lead(bench.budget / ours, is_lower_bound=True))
        least_leads.append(min(leads.values(), default=None))
        ratios = [_lead(leads.get(peer), workload.first_answer_target) for peer in compilers]
        rows.append([workload.name, *_cells(results, "first_answer"), *ratios, _lead(least_leads[-1], None)])
    header = [*_header(bench), *(f"Sooner than {peer.name}" for peer in compilers), "Sooner than the best peer"]
    footnote = f"{_SCALED} A peer is stopped after {bench.budget:g} s."
    return section("First answer, seconds", header, [*rows, *_mean_row(least_leads, len(header))], footnote)


def _rates(bench: Bench, table: Table) -> str:
    rows, leads = [], []
    for workload, results in table:
        best = max(_peer_medians(results, "ess_per_second").values(), default=None)
        leads.append(Lead(_median(results.ours, "ess_per_second") / best) if best else None)
        rows.append([workload.name, *_cells(results, "ess_per_second"), _lead(leads[-1], 1)])
    header = [*_header(bench), "Against the best peer that finished"]
    return section("Effective draws a second", header, [*rows, *_mean_row(leads, len(header))], _SCALED)


def _against_stan(table: Table) -> str:
    rows = []
    for workload, results in table:
        if workload.stan_rate_target and (stan := _peer_medians(results, "ess_per_second").get(STAN)):
            rows.append(
                [workload.name, ratio(_median(results.ours, "ess_per_second") / stan, workload.stan_rate_target)]
            )
    return section("Effective draws a second, against Stan's filters", ["Workload", "Faster"], rows)


def _memory(table: Table) -> str:
    rows = []
    for workload, results in table:
        if (most := workload.most_megabytes) is not None:
            peak = max(run.peak_bytes for run in results.ours) / 1e6
            rows.append([workload.name, figure(peak), f"under {most:g}, {'met' if peak < most else '**missed**'}"])
    return section("Peak resident memory, MB", ["Workload", HYDEDSL.name, "Target"], rows)


def _median(runs: Sequence[Run], measure: str) -> float:
    return median(map(attrgetter(measure), runs))


def _peer_medians(results: Results, measure: str) -> Mapping[Engine, float]:
    return {engine: _median(runs, measure) for engine, runs in results.peers.items() if not isinstance(runs, Absence)}


def _header(bench: Bench) -> list[str]:
    return ["Workload", *(engine.name for engine in bench.engines)]


def _cells(results: Results, measure: str) -> Iterator[str]:
    for runs in results.by_engine.values():
        if isinstance(runs, Absence):
            yield runs
        else:
            yield figure(_median(runs, measure)) + "\\*" * any(run.missing_seconds for run in runs)


def _lead(lead: Lead | None, target: float | None) -> str:
    return ratio(lead.times, target, lead.is_lower_bound) if lead else NOTHING


def _mean_row(leads: Sequence[Lead | None], width: int) -> Iterator[list[str]]:
    if len(known := [lead for lead in leads if lead]) > 1:
        mean = Lead(geometric_mean(lead.times for lead in known), any(lead.is_lower_bound for lead in known))
        yield [f"Geometric mean of {len(known)}", *[""] * (width - 2), _lead(mean, _MEAN_TARGET)]
