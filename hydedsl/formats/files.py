"""From files, gzipped or not, to their text."""

from collections.abc import Collection
from pathlib import Path

from hydedsl import files, limits
from hydedsl.errors import ModelError


def read_bytes(path: Path, suffixes: Collection[str]) -> bytes:
    return files.Reader(ModelError, limits.MODEL_BYTES, [*suffixes, ".gz", ".hyde"]).read(path)


def text_of(content: bytes, name: str) -> str:
    """For the formats that do not state their encoding. Lines end in a line feed."""
    if (text := files.text_of(content)) is None:
        raise ModelError("this is not text in UTF-8, UTF-16 or Windows-1252", name)
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
