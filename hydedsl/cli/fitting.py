"""The commands that rewrite a model from data."""

import argparse
import json
import sys
from pathlib import Path

from hydedsl.cli.options import Commands, add_progress, add_pseudocount, add_seed, at_least, guard_output, model_command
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
    fewer = load(call.model).prune(call.data, call.dimension, seed=call.seed)
    if call.out:
        fewer.save(call.out)
    if call.json:
        print(json.dumps({"source": str(fewer)}, indent=2))
    elif not call.out:
        sys.stdout.buffer.write(str(fewer).encode())


def _fit(call: argparse.Namespace) -> None:
    guard_output(call)
    names = ("pseudocount", "restarts", "digits", "seed", "progress")
    fitted = load(call.model).fit(call.data, **{name: getattr(call, name) for name in names})
    assert fitted.fit_summary
    if call.out:
        fitted.save(call.out)
    if call.json:
        print(json.dumps({**fitted.fit_summary.to_dict(), "source": str(fitted)}, indent=2))
    elif call.out:
        print(fitted.fit_summary)
    else:
        sys.stdout.buffer.write(str(fitted).encode())
