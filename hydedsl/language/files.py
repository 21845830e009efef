"""From a file to a Program."""

import codecs
import os
from pathlib import Path

from hydedsl.errors import ModelError
from hydedsl.files import Reader
from hydedsl.language.parser import IF_TOO_LARGE, parse_program
from hydedsl.language.syntax import Program
from hydedsl.limits import MODEL_BYTES
from hydedsl.suffixes import DATA_SUFFIXES, FIT_SUFFIX, MODEL_SUFFIX, NETWORK_FORMATS, suffix_of

_READER = Reader(ModelError, MODEL_BYTES, [MODEL_SUFFIX], if_too_large=IF_TOO_LARGE)
_NOT_MODELS = {
    **dict.fromkeys(DATA_SUFFIXES, ("a file of data", "the model comes first, and then its data")),
    **dict.fromkeys(NETWORK_FORMATS, ("another tool's network", "`hyde convert` saves it as .hyde")),
    FIT_SUFFIX: ("a saved fit", "the model comes first, and the fit is its posterior"),
}


def read_program(path: str | os.PathLike[str]) -> Program:
    return parse_program(_decode(read_source(path), str(Path(path))), str(Path(path)))


def read_source(path: str | os.PathLike[str]) -> bytes:
    if (suffix := suffix_of(path)) in _NOT_MODELS:
        kind, hint = _NOT_MODELS[suffix]
        raise ModelError(f"this is {kind}, where a .hyde file is needed", str(path), hint)
    return _READER.read(Path(path))


def _decode(content: bytes, name: str) -> str:
    """UTF-8, or UTF-16 where a byte-order mark says so. To guess at any other encoding could change a label."""
    encoding = "UTF-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "UTF-8"
    hint = "save the model as plain text, in UTF-8"
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        message = f"this is not {encoding} text: it has the byte 0x{content[error.start]:02X}"
        raise ModelError(message, f"{name}:{line}", hint) from None
    if "\0" in text:
        raise ModelError("this is not UTF-8 text: it has zero bytes", name, hint)
    return text
