"""The `hyde` command. Results go to standard output; progress, warnings and mistakes to standard error."""

import argparse
import errno
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence

from hydedsl.cli import decisions, fitting, models, pictures, queries, sampling, structure, temporal
from hydedsl.cli.options import INTERRUPTED
from hydedsl.errors import HydeError
from hydedsl.memory import within_memory
from hydedsl.version import __version__


def run() -> int:
    """The command's entry point. Its process is short, and collecting garbage on the way out would take 0.2 s."""
    gc.disable()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Windows gives a pipe or a file a code page, which lacks most names.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    status = main()
    gc.freeze()
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    call = _parsed(arguments)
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
    except OSError as failure:
        if failure.errno not in (errno.EPIPE, errno.ENOSPC):
            raise
        # Python would complain again when it flushes on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if failure.errno == errno.EPIPE:  # As after `| head`.
            return 0
        print("the output cannot be written: the disk is full", file=sys.stderr)
        return 1
    return status or 0


def _parsed(arguments: Sequence[str] | None) -> argparse.Namespace:
    """Targets may also follow the options, where argparse would take them for strays."""
    parser = _parser()
    call, rest = parser.parse_known_args(arguments)
    if rest and hasattr(call, "targets") and not any(word.startswith("-") for word in rest):
        call.targets = [*call.targets, *rest]
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return call


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hyde", description="Check, query, sample and learn Bayesian networks.")
    parser.add_argument("--version", action="version", version=f"hyde {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for group in (models, sampling, fitting, structure, queries, temporal, decisions, pictures):
        group.add_commands(commands)
    return parser
