"""What `plot` gives."""

import base64
import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Self

from hydedsl.display.text import escaped
from hydedsl.errors import HydeError
from hydedsl.files import require_writable, write_bytes

MOST_PIXELS = 40e6


class Picture(ABC):
    """It shows itself in a notebook, and is drawn only then or when it is saved."""

    formats: tuple[str, ...] = ("svg", "png", "pdf")

    @abstractmethod
    def _drawn(self, format: str) -> bytes: ...

    def render(self, format: str = "svg") -> bytes:
        """What a file of this format would hold."""
        if format not in self.formats:
            raise HydeError(f"this picture cannot be drawn as `{format}`", hint=f"use {', '.join(self.formats)}")
        return self._drawn(format)

    @property
    def svg(self) -> str:
        return self.render("svg").decode()

    def save(self, path: str | os.PathLike) -> Self:
        """Writes the format of the suffix."""
        if not isinstance(path, str | os.PathLike):
            raise HydeError(f"a picture's file is given by its path, not by {type(path).__name__}")
        if (format := Path(path).suffix.lower().lstrip(".")) not in self.formats:
            hint = f"use {', '.join(f'.{each}' for each in self.formats)}"
            raise HydeError("its suffix names no format for this picture", str(path), hint)
        require_writable(Path(path).expanduser().resolve())
        write_bytes(path, self.render(format))
        return self

    def as_html(self, description: str) -> str:
        """It shrinks to the page's width. It holds SVG, so that the reader's fonts spell the names."""
        source = f"data:image/svg+xml;base64,{base64.b64encode(self.svg.encode()).decode()}"
        return f'<div><img alt="{escaped(description)}" style="max-width:100%" src="{source}"></div>'

    def saved_to(self, path: Any) -> Self:
        return self if path is None else self.save(path)

    def _repr_svg_(self) -> str | None:
        return self.svg
