"""The commands that draw a network, and report on a fit."""

import argparse
import sys
from pathlib import Path

from hydedsl.cli.options import (
    INTERRUPTED,
    Commands,
    add_posterior,
    add_progress,
    add_seed,
    add_settings,
    at_least,
    guard_output,
    model_command,
    settings,
)
from hydedsl.errors import HydeError
from hydedsl.model import load, parse
from hydedsl.notebook import report
from hydedsl.suffixes import FIT_SUFFIX, suffix_of


def add_commands(commands: Commands) -> None:
    plot = model_command(commands, "plot", _plot, "draw the network", has_json=False)
    plot.add_argument("--out", "-o", type=Path, metavar="FILE", help=".svg, .png, .pdf or .dot; else DOT is printed")
    plot.add_argument("--observed", action="append", metavar="NODE", help="shade it, as `--data` would; may repeat")
    plot.add_argument("--steps", type=at_least(1), metavar="N", help="unroll this many steps of time")
    plot.add_argument("--around", action="append", metavar="NODE", help="only it and its neighbours; may repeat")
    plot.add_argument("--reach", type=at_least(0), default=1, metavar="N", help="arcs to the farthest neighbour (1)")
    plot.add_argument("--direction", choices=("down", "right"), default="down")
    plot.add_argument("--legend", action="store_true", help="add a key to the shapes")
    add_settings(plot, "--color", "the colour of a node, or of a kind such as `observed`")
    add_settings(plot, "--shape", "the shape of a node, or of a kind")
    page = model_command(commands, "report", _report, "sample, and write one HTML page on the fit", has_json=False)
    page.add_argument("--out", "-o", type=Path, required=True, metavar="FILE", help="the page, as .html")
    page.add_argument("--title", metavar="TEXT", help="by default, the name of the model's file")
    page.add_argument("--draws", type=at_least(1), metavar="N", help="draws a chain (1000)")
    page.add_argument("--chains", type=at_least(1), metavar="N", help="number of chains (4)")
    page.add_argument("--tune", type=at_least(0), metavar="N", help="warm-up draws a chain")
    page.add_argument("--method", choices=("auto", "nuts", "compound", "vb"))
    add_posterior(page)
    add_seed(page)
    add_progress(page)


def _plot(call: argparse.Namespace) -> None:
    guard_output(call)
    options = {name: getattr(call, name) for name in ("data", "steps", "around", "reach", "direction", "legend")}
    options |= {"colors": settings(call.color), "shapes": settings(call.shape)}
    picture = load(call.model).plot(call.out, observed=call.observed or (), **options)
    if not call.out:
        sys.stdout.buffer.write(picture.render("dot"))


def _report(call: argparse.Namespace) -> int:
    from hydedsl.notebook.page import require_page
    from hydedsl.results.stored import as_result

    require_page(call.out)
    guard_output(call)
    names, is_a_fit = ("draws", "chains", "tune", "method"), suffix_of(call.model) == FIT_SUFFIX
    options = {name: getattr(call, name) for name in names if getattr(call, name) is not None}
    if not (is_a_fit or call.posterior):
        tree = load(call.model).sample(call.data, seed=call.seed, progress=call.progress, **options)
    elif options:
        raise HydeError(f"`--{next(iter(options))}` is for sampling, and this fit is made already")
    else:
        if call.data:
            print("warning: `--data` is not read, since the fit holds its own", file=sys.stderr)
        tree = as_result(call.posterior or call.model)
        if not is_a_fit and parse(str(load(call.model))).network != parse(str(tree.attrs.get("source", ""))).network:
            hint = f"for a report on that fit, run `hyde report {call.posterior}`; or leave `--posterior` out"
            raise HydeError("this posterior was sampled from another model", call.posterior, hint)
    report(tree, call.out, title=call.title or Path(call.model).stem, seed=call.seed or 0)
    if tree.attrs["converged"]:
        print(tree.attrs["verdict"], file=sys.stderr)
    return INTERRUPTED * bool(tree.attrs.get("interrupted") and not (is_a_fit or call.posterior))
