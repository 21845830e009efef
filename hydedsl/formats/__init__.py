"""Other tools' files of Bayesian networks. Each format's module is imported when it is first used."""

from __future__ import annotations

import os
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from hydedsl.errors import ModelError

if TYPE_CHECKING:
    from hydedsl.network.tables import Table

__all__ = ["is_network_file", "read_tables", "write_tables"]

_MODULES = {
    ".bif": "bif",
    ".bifxml": "xmlbif",
    ".xmlbif": "xmlbif",
    ".xml": "xmlbif",
    ".xdsl": "xdsl",
    ".net": "net",
    ".uai": "uai",
}


def is_network_file(path: str | os.PathLike[str]) -> bool:
    return _suffix(path) in _MODULES


def read_tables(path: str | os.PathLike[str]) -> list[Table]:
    """The checked tables, in the file's order of nodes."""
    from hydedsl.formats.files import read_bytes

    return _format(path).read(read_bytes(Path(path), _MODULES), os.fspath(path))


def write_tables(tables: Sequence[Table], path: str | os.PathLike[str]) -> None:
    from hydedsl.formats.files import write_lines

    module = _format(path)
    if not hasattr(module, "write"):
        raise ModelError(f"{_suffix(path)} files are read, but not written", os.fspath(path), "save it as .bifxml")
    write_lines(Path(path), module.write(tables, os.fspath(path)))


def _suffix(path: str | os.PathLike[str]) -> str:
    return os.path.splitext(os.fspath(path).lower().removesuffix(".gz"))[1]


def _format(path: str | os.PathLike[str]) -> ModuleType:
    if not is_network_file(path):
        hint = f"the suffixes are {', '.join(_MODULES)}, each with or without .gz"
        raise ModelError("its suffix names no format of networks", os.fspath(path), hint)
    return import_module(f"{__name__}.{_MODULES[_suffix(path)]}")
