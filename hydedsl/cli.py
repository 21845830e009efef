"""The `hyde` command. Results go to standard output; progress, warnings and mistakes to standard error."""

import argparse
import gc
import json
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from hydedsl import language
from hydedsl.errors import HydeError
from hydedsl.files import require_writable, write_whole
from hydedsl.model import load

_INTERRUPTED = 130
_MOST_ROWS = 500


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
        status = call.action(call)
        sys.stdout.flush()
    except HydeError as mistake:
        print(mistake, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        # As after `| head`. Python would complain again when it flushes on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    return status or 0


def _check(call: argparse.Namespace) -> None:
    model = load(call.model)
    if call.data:
        from hydedsl.data import bind
        from hydedsl.plan import make_plan

        make_plan(model.network, bind(model.network, call.data))
    count = len(model.network.nodes)
    words = f"{call.model}: no mistakes in {count:,} node{'s' * (count != 1)}{', nor in the data' * bool(call.data)}"
    print(json.dumps({"ok": True, "nodes": list(model.network.nodes)}) if call.json else words)


def _explain(call: argparse.Namespace) -> None:
    explanation = load(call.model).explain(call.data)
    print(json.dumps(explanation.sections, indent=2) if call.json else explanation)


def _sample(call: argparse.Namespace) -> int:
    names = ("draws", "tune", "chains", "cores", "seed", "method", "keep", "target_accept", "progress")
    options = {name: getattr(call, name) for name in names if getattr(call, name) is not None}
    tree = _saved(call, lambda: load(call.model).sample(call.data, init=call.init, **options))
    _show(call, tree, "posterior")
    if tree.attrs["converged"]:
        print(tree.attrs["verdict"], file=sys.stderr)
    return _INTERRUPTED * tree.attrs["interrupted"]


def _simulate(call: argparse.Namespace) -> None:
    def simulate() -> Any:
        do = _settings(call.do)
        return load(call.model).simulate(call.data, draws=call.draws, posterior=call.posterior, do=do, seed=call.seed)

    _show(call, _saved(call, simulate), "posterior_predictive" if call.posterior else "prior")


def _query(call: argparse.Namespace) -> None:
    given = _with_settings(call.data, call.given)
    answer = load(call.model).query(
        call.targets or None, given, do=_settings(call.do), posterior=call.posterior, method=call.method, seed=call.seed
    )
    print(json.dumps(answer.to_dict(), indent=2) if call.json else answer)


def _over_time(call: argparse.Namespace) -> None:
    model, options = load(call.model), {"targets": call.targets or None, "posterior": call.posterior}
    if call.question != "stationary":
        options |= {"method": call.method, "seed": call.seed}
    if call.question == "forecast":
        answer = model.forecast(call.data, call.steps, inputs=_with_settings(call.inputs, call.input), **options)
    elif call.question == "stationary":
        answer = model.stationary(_with_settings(call.data, call.input), **options)
    else:
        answer = getattr(model, call.question)(call.data, **options)
    print(json.dumps(answer.to_dict(), indent=2) if call.json else answer.to_text(_MOST_ROWS))


def _with_settings(files: list[str] | None, pairs: list[tuple[str, str]] | None) -> list[Any] | None:
    return [*(files or ()), *([_settings(pairs)] if pairs else ())] or None


def _predict(call: argparse.Namespace) -> None:
    from hydedsl.results.summary import flat_columns, spreadsheet_text

    if not call.data:
        raise HydeError("`predict` needs rows", hint="pass a table with `--data`")
    _guard_output(call)
    predictions = load(call.model).predict(call.data, call.targets, posterior=call.posterior, seed=call.seed)
    table = flat_columns(predictions.reset_index(drop=True))
    if any(labels := predictions.index.names):
        table = predictions.index.to_frame(index=False).set_axis(table.index).join(table)
    if call.out:
        write_whole(call.out, lambda draft: draft.write_text(spreadsheet_text(table), encoding="utf-8", newline=""))
    elif call.json:
        print(table.to_json(orient="records", double_precision=15, date_format="iso"))
    else:
        print(table.to_string(float_format="{:.6g}".format, index=not any(labels)))
    if note := predictions.attrs.get("note"):
        print(note, file=sys.stderr)


def _convert(call: argparse.Namespace) -> None:
    load(call.model).save(call.target)


def _settings(pairs: list[tuple[str, str]] | None) -> dict[str, str] | None:
    settings = dict(pairs or ())
    for name, value in pairs or ():
        if settings[name] != value:
            raise HydeError(f"`{name}` is given as both `{value}` and `{settings[name]}`")
    return settings or None


def _guard_output(call: argparse.Namespace) -> None:
    if call.out:
        sources = [call.model, *(call.data or ()), *filter(None, [getattr(call, "posterior", None)])]
        if call.out.exists() and any(Path(source).exists() and call.out.samefile(source) for source in sources):
            raise HydeError("`--out` would overwrite a file that this command reads", str(call.out))
        require_writable(call.out.resolve())


def _saved(call: argparse.Namespace, compute: Callable[[], Any]) -> Any:
    _guard_output(call)
    tree = compute()
    if call.out:
        write_whole(call.out, lambda draft: tree.to_netcdf(draft, engine="h5netcdf"))
    return tree


def _show(call: argparse.Namespace, tree: Any, group: str) -> None:
    from hydedsl.results.summary import summarise, table_text

    table = summarise(tree[group].to_dataset(), diagnostics=group == "posterior")
    if call.json:
        about = {name: tree.attrs[name] for name in ("method", "converged", "verdict") if name in tree.attrs}
        print(json.dumps({**about, group: json.loads(table.to_json(orient="index", double_precision=15))}, indent=2))
    else:
        print(table_text(table[:_MOST_ROWS]))
        if len(table) > _MOST_ROWS:
            print(f"... and {len(table) - _MOST_ROWS:,} more rows: `--json` and `--out` give them all")


def _format(call: argparse.Namespace) -> int:
    status = 0
    for path in call.models:
        text = language.format_program(language.read_program(path)).encode()
        if not (call.write or call.check):
            sys.stdout.buffer.write(text)
        elif text != Path(path).read_bytes():
            if call.check:
                print(f"{path} is not formatted", file=sys.stderr)
                status = 1
            else:
                write_whole(path, lambda draft, text=text: draft.write_bytes(text))  # type: ignore[misc]
    return status


def _at_least(least: int) -> Callable[[str], int]:
    def count(word: str) -> int:
        if not word.isdecimal() or int(word) < least:
            raise argparse.ArgumentTypeError(f"expected a whole number, at least {least}, not {word!r}")
        return int(word)

    return count


def _share(word: str) -> float:
    with suppress(ValueError):
        if 0 < float(word) < 1:
            return float(word)
    raise argparse.ArgumentTypeError(f"expected a number between 0 and 1, not {word!r}")


def _assignment(word: str) -> tuple[str, str]:
    name, sign, value = word.partition("=")
    if not sign:
        raise argparse.ArgumentTypeError(f"expected NODE=VALUE, not {word!r}")
    return name.strip(), value.strip()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hyde", description="Check, query, sample and simulate Bayesian networks.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, action: Callable, summary: str, *parents: argparse.ArgumentParser
    ) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=summary, parents=parents)
        subparser.set_defaults(action=action)
        return subparser

    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("model", metavar="MODEL", help="a .hyde file, or a network from another tool")
    common.add_argument("--data", action="append", metavar="FILE", help="CSV, TSV, Parquet, Excel or JSON; may repeat")
    common.add_argument("--json", action="store_true", help="print JSON")
    drawing = argparse.ArgumentParser(add_help=False)
    drawing.add_argument("--draws", type=_at_least(1), default=1000, metavar="N", help="draws a chain (1000)")
    drawing.add_argument("--seed", type=_at_least(0), metavar="N", help="makes the run repeatable")
    drawing.add_argument("--out", type=Path, metavar="FILE", help="save all the draws as netCDF")

    command("check", _check, "find mistakes in a model and its data", common)
    command("explain", _explain, "say what sampling would do", common)
    sample = command("sample", _sample, "draw from the posterior", common, drawing)
    sample.add_argument("--chains", type=_at_least(1), metavar="N", help="number of chains (4)")
    sample.add_argument("--tune", type=_at_least(0), metavar="N", help="warm-up draws a chain")
    sample.add_argument("--cores", type=_at_least(1), metavar="N", help="chains to run at once (all cores)")
    sample.add_argument("--method", choices=("auto", "nuts", "compound"))
    sample.add_argument("--keep", action="append", metavar="NODE", help="store only this node; may repeat")
    sample.add_argument("--init", metavar="FILE", help="data that gives starting values")
    sample.add_argument("--target-accept", type=_share, metavar="P", help="nearer 1 takes smaller steps")
    sample.add_argument("--progress", action=argparse.BooleanOptionalAction, help="by default, in a terminal")
    simulate = command("simulate", _simulate, "draw from the priors, or from a posterior onwards", common, drawing)
    query = command("query", _query, "give nodes' distributions, exactly where that is possible", common)
    query.add_argument("targets", nargs="*", metavar="TARGET", help="by default, all nodes")
    query.add_argument("--given", action="append", type=_assignment, metavar="NODE=VALUE", help="a finding; may repeat")
    query.add_argument("--method", choices=("auto", "exact", "weighting", "loopy", "particles", "mcmc"), default="auto")
    for subparser in (simulate, query):
        subparser.add_argument(
            "--do", action="append", type=_assignment, metavar="NODE=VALUE", help="set a node by force"
        )
    predict = command("predict", _predict, "give the targets' distributions for each row of a table", common)
    predict.add_argument("targets", nargs="+", metavar="TARGET")
    predict.add_argument("--out", type=Path, metavar="FILE", help="save them as CSV instead")
    timed = {
        "filter": "give each step's distributions, given the data so far",
        "smooth": "give each step's distributions, given all the data",
        "forecast": "give the distributions of the steps after the data",
        "stationary": "give the steady state",
    }
    filtering, smooth, forecast, stationary = (command(name, _over_time, timed[name], common) for name in timed)
    for name, subparser in zip(timed, (filtering, smooth, forecast, stationary), strict=True):
        subparser.set_defaults(question=name)
        subparser.add_argument("targets", nargs="*", metavar="TARGET", help="by default, all nodes")
    for subparser, others in ((filtering, ()), (smooth, ("weighting", "mcmc")), (forecast, ("mcmc",))):
        subparser.add_argument("--method", choices=("auto", "exact", "particles", *others), default="auto")
    forecast.add_argument("--steps", type=_at_least(1), default=1, metavar="N", help="how far ahead (1)")
    forecast.add_argument("--inputs", action="append", metavar="FILE", help="the inputs' future steps; may repeat")
    for subparser in (forecast, stationary):
        subparser.add_argument(
            "--input", action="append", type=_assignment, metavar="NODE=VALUE", help="hold an input at a value"
        )
    for subparser in (simulate, query, predict, filtering, smooth, forecast, stationary):
        subparser.add_argument("--posterior", metavar="FILE", help="a file from `hyde sample --out`")
    for subparser in (query, predict, filtering, smooth, forecast):
        subparser.add_argument("--seed", type=_at_least(0), metavar="N", help="makes a sampled answer repeatable")
    convert = command("convert", _convert, "save a model in the format of another suffix")
    convert.add_argument("model", metavar="MODEL")
    convert.add_argument("target", metavar="FILE", help=".hyde, .bif, .bifxml, .xdsl or .net")
    formatter = command("fmt", _format, "print models in the standard layout, with their comments")
    formatter.add_argument("models", nargs="+", metavar="MODEL")
    effect = formatter.add_mutually_exclusive_group()
    effect.add_argument("--write", "-w", action="store_true", help="rewrite the files instead")
    effect.add_argument("--check", action="store_true", help="only say which files would change")
    return parser
