"""The `hyde` command. Results go to standard output; progress, warnings and mistakes to standard error."""

import argparse
import gc
import os
import sys
import warnings
from collections.abc import Sequence

from hydedsl.cli import decisions, fitting, models, pictures, queries, sampling, structure, temporal
from hydedsl.cli.options import INTERRUPTED
from hydedsl.errors import HydeError
from hydedsl.memory import within_memory


def run() -> int:
    """The command's entry point. Its process is short, and collecting garbage on the way out would take 0.2 s."""
    gc.disable()
    status = main()
    gc.freeze()
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    call = _parser().parse_args(arguments)
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        status = within_memory(call.action)(call)
        sys.stdout.flush()
    except HydeError as mistake:
        print(mistake, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        # As after `| head`. Python would complain again when it flushes on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    return status or 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hyde", description="Check, query, sample and learn Bayesian networks.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for group in (models, sampling, fitting, structure, queries, temporal, decisions, pictures):
        group.add_commands(commands)
    return parser
