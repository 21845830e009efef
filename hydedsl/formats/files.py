"""Between files, gzipped or not, and their text."""

import gzip
from collections.abc import Collection, Iterable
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


def write_lines(path: Path, lines: Iterable[str]) -> None:
    content = "".join(f"{line}\n" for line in lines).encode()
    if path.suffix.lower() == ".gz":
        content = gzip.compress(content, compresslevel=6, mtime=0)
    files.write_whole(path, lambda draft: draft.write_bytes(content))
