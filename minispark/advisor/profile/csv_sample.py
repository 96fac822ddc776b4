"""Limits `csvFile` to the head of its input, all of which it would read to infer column types."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...context import Context
from ...io.filesystems.base import InputFile
from ...io.formats.framing import is_seekable_text
from ...io.lines import RUN_BYTES, line_ranges
from ...io.listing import InputPaths
from ...io.streams import open_file
from .measurements import SampleOptions
from .patches import around

_HEAD_BYTES = 16 << 20


class CsvSampler:
    def __init__(self, options: SampleOptions) -> None:
        self.beyond = 1.0
        """The size of the input that is being opened, as a multiple of the size of its head."""
        self._options = options
        self._is_opening = False

    def install(self) -> None:
        around(Context, "csvFile", self._opened)
        around(InputPaths, "files", self._listed)

    def _opened(self, real: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        self._is_opening = True
        try:
            return real(*arguments, **options)
        finally:
            self._is_opening, self.beyond = False, 1.0

    def _listed(self, real: Callable[..., list[InputFile]], paths: InputPaths) -> list[InputFile]:
        files = real(paths)
        if not self._is_opening or f"csvFile({paths})" in self._options.whole:
            return files
        room, head = max(_HEAD_BYTES, self._options.sample_bytes or 0), []
        for file in files:
            if room > 0:
                head.append(file if file.size <= room + RUN_BYTES else _shortened(file, room))
                room -= head[-1].size
        self.beyond = sum(file.size for file in files) / (sum(file.size for file in head) or 1) or 1
        return head


def _shortened(listed: InputFile, least: int) -> InputFile:
    """Cut a file at the end of a line that is outside quotes. A compressed file stays whole."""
    with open_file(listed) as file:
        if not is_seekable_text(file, None):
            return listed
        size = quotes = 0
        for run in line_ranges(file, 0, min(2 * least + RUN_BYTES, file.size)):
            size, quotes = size + len(run), quotes + run.count(b'"')
            if size >= least and quotes % 2 == 0:
                break
    return listed._replace(size=size)
