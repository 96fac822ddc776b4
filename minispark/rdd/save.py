"""Saves an RDD as a folder of part files, or brings it to the driver as one table.

Each format's modules are imported only when it is used, because most of them load Arrow.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import IO, TYPE_CHECKING, Any

from ..batch import Stream, flatten
from ..driver.loop import Driver
from ..io.config import FileConfig
from ..plan.actions import Action, Consume, Save
from ..serialization import warn

if TYPE_CHECKING:
    from ..io.output.division import Division
    from ..io.output.folder import OutputFolder
    from ..io.types.column_layout import ColumnLayout

PathLike = str | os.PathLike[str]
RunJob = Callable[[Action], list[Any]]
PartWriter = Callable[[IO[bytes], Stream], None]
_TablePlan = tuple[PartWriter, Mapping[str, bytes]]


@dataclass(frozen=True)
class Output:
    """A save that has not begun."""

    folder: OutputFolder
    write: PartWriter | None = None
    """None writes each row as a line of text."""
    plan: Callable[[RunJob], _TablePlan] | None = None
    """For a table: runs a job to find the columns, and gives the writer and any sidecar files."""
    division: Division | None = None

    def save(self, run: RunJob, driver: Driver) -> None:
        """Whatever is not committed is deleted, even if the driver is killed."""
        if self.folder.is_ignored():
            return
        staging = self.folder.staging_path
        if staging:
            driver.guard(staging, is_unfinished=True)
        try:
            self.folder.begin()
            try:
                write, sidecars = self.plan(run) if self.plan else (self.write, {})
                self.folder.commit(run(Save(self.folder, write, self.division)), sidecars)
            except BaseException:
                self.folder.abort()
                raise
        finally:
            if staging:
                driver.guard(staging, is_unfinished=False)


def text(path: PathLike, config: FileConfig, codec: str | None) -> Output:
    return Output(_folder(path, config, codec=codec or config.text_codec))


def pickles(path: PathLike, config: FileConfig) -> Output:
    return Output(_folder(path, config), _write_pickles)


def json(path: PathLike, config: FileConfig, codec: str | None) -> Output:
    from ..io.formats.json.writer import write_json

    return Output(_folder(path, config, ".json", codec), write_json)


def csv(path: PathLike, config: FileConfig, options: Mapping[str, Any]) -> Output:
    from ..io.formats.csv.sidecar import SIDECAR_NAME
    from ..io.formats.csv.writer import CsvStyle, CsvWriter
    from ..io.formats.options import standard_names

    known = ("schema", "header", "sep", "nullValue", "compression")
    given = standard_names("saveAsCsvFile", options, known)
    style = CsvStyle.of(given)

    def prepare(layout: ColumnLayout) -> _TablePlan:
        writer = CsvWriter(layout, style, warn)
        return writer, {SIDECAR_NAME: writer.sidecar()}

    folder = _folder(path, config, ".csv", given.get("compression"))
    return _table(folder, given.get("schema"), prepare)


def parquet(path: PathLike, config: FileConfig, schema: Any, compression: str | None) -> Output:
    from ..io.formats.parquet.row_groups import parquet_codec
    from ..io.formats.parquet.writer import ParquetWriter
    from ..io.types.arrow_types import arrow_schema

    codec = parquet_codec(compression)

    def prepare(layout: ColumnLayout) -> _TablePlan:
        return ParquetWriter(layout, arrow_schema(layout, warn), codec), {}

    return _table(_folder(path, config, ".parquet"), schema, prepare)


def to_arrow(run: RunJob, schema: Any) -> Any:
    from ..io.types.collect import to_parts, to_table
    from ..io.types.schema import parse_schema

    parsed = parse_schema(schema)
    return to_table([part for some in run(Consume(to_parts)) for part in some], parsed, warn)


def to_pandas(run: RunJob, schema: Any) -> Any:
    try:
        pandas = import_module("pandas")
    except ImportError:
        raise ImportError(
            "toPandas needs pandas: run `pip install pandas`, or use toArrow"
        ) from None
    from ..io.types.collect import to_frame

    return to_frame(to_arrow(run, schema), pandas)


def _folder(
    path: PathLike, config: FileConfig, suffix: str = "", codec: str | None = None
) -> OutputFolder:
    from ..io.output.folder import OutputFolder

    return OutputFolder(path, suffix=suffix, codec=codec, config=config)


def _table(
    folder: OutputFolder, schema: Any, prepare: Callable[[ColumnLayout], _TablePlan]
) -> Output:
    from ..io.types.batches import infer_stream_type
    from ..io.types.column_layout import column_layout
    from ..io.types.schema import parse_schema

    parsed = parse_schema(schema)
    return Output(
        folder,
        plan=lambda run: prepare(column_layout(run(Consume(infer_stream_type)), parsed, warn)),
    )


def _write_pickles(out: Any, stream: Stream) -> None:
    from ..io.formats.pickle_file import write_pickles

    write_pickles(out, flatten(stream))
