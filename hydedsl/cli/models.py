"""The commands that check and rewrite models."""

import argparse
import json
import sys

from hydedsl import language
from hydedsl.cli.options import Commands, command, json_text, model_command
from hydedsl.errors import counted
from hydedsl.files import write_bytes
from hydedsl.model import load
from hydedsl.network.learnable import learned_nodes


def add_commands(commands: Commands) -> None:
    model_command(commands, "check", _check, "find mistakes in a model and its data")
    explain = model_command(commands, "explain", _explain, "say what sampling would do")
    explain.add_argument("--method", choices=("auto", "vb"), default="auto")
    convert = command(commands, "convert", _convert, "save a model in the format of another suffix")
    convert.add_argument("model", metavar="MODEL")
    convert.add_argument("target", metavar="FILE", help=".hyde, .bif, .bifxml, .xdsl or .net")
    formatter = command(commands, "fmt", _format, "print models in the standard layout, with their comments")
    formatter.add_argument("models", nargs="+", metavar="MODEL")
    effect = formatter.add_mutually_exclusive_group()
    effect.add_argument("--write", "-w", action="store_true", help="rewrite the files instead")
    effect.add_argument("--check", action="store_true", help="only say which files would change")


def _check(call: argparse.Namespace) -> None:
    model = load(call.model)
    if call.data and learned_nodes(model.network):
        from hydedsl.learning.problem import pose

        pose(model._program, model.network, call.data, pseudocount=1)
    elif call.data:
        from hydedsl.data import bind
        from hydedsl.plan import before_decisions, make_plan

        make_plan(*before_decisions(model.network, bind(model.network, call.data)))
    count = len(model.network.nodes)
    words = f"{call.model}: no mistakes in {counted(count, 'node')}{', nor in the data' * bool(call.data)}"
    print(json.dumps({"ok": True, "nodes": list(model.network.nodes)}) if call.json else words)


def _explain(call: argparse.Namespace) -> None:
    explanation = load(call.model).explain(call.data, method=call.method)
    print(json_text(explanation.sections) if call.json else explanation)


def _convert(call: argparse.Namespace) -> None:
    load(call.model).save(call.target)


def _format(call: argparse.Namespace) -> int:
    status = 0
    for path in call.models:
        text = language.format_program(language.read_program(path)).encode()
        if not (call.write or call.check):
            sys.stdout.buffer.write(text)
        elif text != language.read_source(path):
            if call.check:
                print(f"{path} is not formatted", file=sys.stderr)
                status = 1
            else:
                write_bytes(path, text)
    return status
