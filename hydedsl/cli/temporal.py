"""The commands for networks over time."""

import argparse

from hydedsl.cli.options import (
    MOST_ROWS,
    Commands,
    add_posterior,
    add_seed,
    add_settings,
    at_least,
    json_text,
    model_command,
    with_settings,
)
from hydedsl.model import load

_SUMMARIES = {
    "filter": "give each step's distributions, given the data so far",
    "smooth": "give each step's distributions, given all the data",
    "forecast": "give the distributions of the steps after the data",
    "stationary": "give the steady state",
}


def add_commands(commands: Commands) -> None:
    parsers = {name: model_command(commands, name, _over_time, summary) for name, summary in _SUMMARIES.items()}
    for name, parser in parsers.items():
        parser.set_defaults(question=name)
        parser.add_argument("targets", nargs="*", metavar="TARGET", help="by default, all nodes")
        add_posterior(parser)
        add_seed(parser)
    filtering, smooth, forecast, stationary = parsers.values()
    for parser, others in ((filtering, ()), (smooth, ("weighting", "mcmc")), (forecast, ("mcmc",))):
        parser.add_argument("--method", choices=("auto", "exact", "particles", *others), default="auto")
    forecast.add_argument("--steps", type=at_least(1), default=1, metavar="N", help="how far ahead (1)")
    forecast.add_argument("--inputs", action="append", metavar="FILE", help="the inputs' future steps; may repeat")
    for parser in (forecast, stationary):
        add_settings(parser, "--input", "hold an input at a value")


def _over_time(call: argparse.Namespace) -> None:
    model, options = load(call.model), {"targets": call.targets or None, "posterior": call.posterior, "seed": call.seed}
    if call.question != "stationary":
        options["method"] = call.method
    if call.question == "forecast":
        answer = model.forecast(call.data, call.steps, inputs=with_settings(call.inputs, call.input), **options)
    elif call.question == "stationary":
        answer = model.stationary(with_settings(call.data, call.input), **options)
    else:
        answer = getattr(model, call.question)(call.data, **options)
    print(json_text(answer.to_dict()) if call.json else answer.to_text(MOST_ROWS))
