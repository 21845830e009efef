"""Reads within a limit, a file's text, and writes that are whole or not at all."""

import gzip
import io
import math
import os
import secrets
import shutil
import zlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from hydedsl.errors import HydeError, did_you_mean
from hydedsl.memory import require_memory

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_CHUNK_BYTES = 2**24
_GZIP_MARK = b"\x1f\x8b"
_COPIES = 3  # Of a file's content that are held at once: its bytes, its text, and what is made of that.
_LONGEST_PLACE = 200  # What was taken for a path may be a whole table's text.


@dataclass(frozen=True)
class Reader:
    """Reads files of one kind, and raises `error` for one that is missing, unreadable or over `most_bytes`."""

    error: type[HydeError]
    most_bytes: int
    suffixes: Collection[str]  # Of the files to suggest in place of a missing one.
    if_too_large: str | None = None
    if_not_a_file: str | None = None
    takes_pipes: bool = True

    def read(self, path: Path) -> bytes:
        """The content says whether it is gzipped, since browsers unpack downloads without renaming them."""
        try:
            content = self._read(path.expanduser())
            is_packed = content.startswith(_GZIP_MARK)
            return self._drain(gzip.GzipFile(fileobj=io.BytesIO(content)), path) if is_packed else content
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise self.error("this gzip file is damaged or cut short", str(path)) from None
        except (OSError, ValueError, RuntimeError) as failure:
            cause = getattr(failure, "strerror", None) or str(failure)
            raise self.error(f"this cannot be read: {cause.lower()}", str(path)[:_LONGEST_PLACE]) from None

    def _drain(self, stream: io.BufferedIOBase, path: Path) -> bytes:
        """For what has no size to ask for, such as a pipe or a file that is being unzipped."""
        content = io.BytesIO()
        while chunk := stream.read(_CHUNK_BYTES):
            self.require_room(content.tell() + len(chunk), path, held=content.tell())
            content.write(chunk)
        return content.getvalue()

    def _read(self, path: Path) -> bytes:
        try:
            status = path.stat()
        except FileNotFoundError:
            others = (other.name for other in path.parent.glob("*") if other.suffix.lower() in self.suffixes)
            raise self.error("there is no such file", str(path), did_you_mean(path.name, others)) from None
        if path.is_dir() or not (self.takes_pipes or path.is_file()):
            raise self.error("this cannot be read, because it is not a file", str(path), self.if_not_a_file)
        self.require_room(status.st_size, path)
        with path.open("rb") as file:
            return self._drain(file, path)

    def require_room(self, size: int, path: Path, held: int = 0) -> None:
        if size > self.most_bytes:
            limit = (
                f"{self.most_bytes / 2**30:g} GiB" if self.most_bytes >= 2**30 else f"{self.most_bytes / 2**20:g} MB"
            )
            raise self.error(f"this is larger than the limit of {limit}", str(path), self.if_too_large)
        require_memory(_COPIES * size - held, self.error, "reading this", str(path), self.if_too_large)


def text_of(content: bytes) -> str | None:
    """None if it is not text in Unicode or Windows-1252."""
    from charset_normalizer import from_bytes

    # The library ranks by how much the text looks like prose, which says little of a file of numbers.
    fitting = from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    text = next((str(match) for name in _ENCODINGS for match in fitting if name in match.could_be_from_charset), "\0")
    return None if "\0" in text else text


def write_whole(path: str | os.PathLike, write: Callable[[Path], object]) -> None:
    """`write` fills a draft beside the file, which then takes its place."""
    target = Path(path).expanduser().resolve()
    require_writable(target)
    draft = target.with_name(f".{secrets.token_hex(8)}{target.suffix}")
    try:
        write(draft)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as failure:
        raise HydeError(f"it cannot be written: {failure.strerror or failure}", str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def write_bytes(path: str | os.PathLike, content: bytes) -> None:
    """Gzipped, if the name says so."""
    if Path(path).suffix.lower() == ".gz":
        content = gzip.compress(content, compresslevel=6, mtime=0)
    write_whole(path, lambda draft: draft.write_bytes(content))


def require_writable(path: Path) -> None:
    """Lets a long job fail before it starts."""
    if not path.parent.is_dir():
        raise HydeError(f"it cannot be written, because there is no folder {path.parent}", str(path))
    if path.exists() and not path.is_file():
        raise HydeError("it cannot be written, because it is not a file", str(path))
    if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise HydeError("it cannot be written: permission denied", str(path))
