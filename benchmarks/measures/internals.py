"""The one place where the benchmarks reach behind hydedsl's public interface."""

import hydedsl
from benchmarks.jobs import Job
from hydedsl.data import bind
from hydedsl.inference.mcmc.target import Target
from hydedsl.lowering.lower import lower
from hydedsl.plan import Plan, make_plan
from hydedsl.plan.passes import run_passes


def plan_of(job: Job) -> Plan:
    network = hydedsl.load(job.model).network
    return make_plan(network, bind(network, job.data))


def compile_plan(plan: Plan) -> tuple[Target, int]:
    """The address is that of the C function which nutpie calls. It is valid as long as the target lives."""
    target = Target(lower(run_passes(plan)))
    return target, target.density.address
