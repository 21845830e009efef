"""The commands that rewrite a model from data."""

import argparse
from pathlib import Path

from hydedsl.cli.options import (
    Commands,
    add_progress,
    add_pseudocount,
    add_seed,
    at_least,
    give_model,
    guard_output,
    model_command,
)
from hydedsl.model import load


def add_commands(commands: Commands) -> None:
    fit = model_command(commands, "fit", _fit, "put numbers in the place of each `learn`, and print the model")
    fit.add_argument("--out", type=Path, metavar="FILE", help="save it instead, in the format of the suffix")
    add_pseudocount(fit)
    fit.add_argument("--restarts", type=at_least(1), default=10, metavar="N", help="of EM, with hidden nodes (10)")
    fit.add_argument("--digits", type=at_least(4), default=10, metavar="N", help="significant digits (10)")
    add_seed(fit)
    add_progress(fit)
    prune = model_command(commands, "prune", _prune, "drop the sources or components that the data does not need")
    prune.add_argument("--dimension", action="append", metavar="NAME", help="prune only this one; may repeat")
    prune.add_argument("--out", type=Path, metavar="FILE", help="save the model instead of printing it")
    add_seed(prune)


def _prune(call: argparse.Namespace) -> None:
    guard_output(call)
    give_model(call, load(call.model).prune(call.data, call.dimension, seed=call.seed))


def _fit(call: argparse.Namespace) -> None:
    guard_output(call)
    names = ("pseudocount", "restarts", "digits", "seed", "progress")
    fitted = load(call.model).fit(call.data, **{name: getattr(call, name) for name in names})
    give_model(call, fitted, fitted.fit_summary)
