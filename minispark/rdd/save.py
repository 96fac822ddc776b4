"""Saves an RDD as a folder of part files, or brings it to the driver as one table.

Each format's modules are imported only when it is used, because most of them load Arrow.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from ..batch import Stream, flatten
from ..driver.loop import Driver
from ..errors import SettingError
from ..io.config import FileConfig
from ..plan.actions import Action, Consume, Save
from ..serialization import warn
from ..util.stored_pickles import loads

if TYPE_CHECKING:
    from ..io.output.division import Division
    from ..io.output.folder import OutputFolder
    from ..io.output.modes import Mode
    from ..io.types.column_layout import ColumnLayout

PathLike = str | os.PathLike[str]
RunJob = Callable[[Action], list[Any]]
PartWriter = Callable[[IO[bytes], Stream], None]
Names = str | Sequence[str]


class Writing(NamedTuple):
    write: PartWriter | None = None
    """None writes each row as a line of text."""
    division: Division | None = None
    sidecars: Callable[[set[str]], Mapping[str, bytes]] | None = None
    """Gives the small files that describe the parts in these sub-folders."""


class Target(NamedTuple):
    """Where a table goes, and how it treats what is there."""

    path: PathLike
    config: FileConfig
    mode: Mode | None
    partition_by: Sequence[str]

    def folder(self, suffix: str, codec: str | None = None) -> OutputFolder:
        return _folder(self.path, self.config, suffix, codec, self.mode)


@dataclass(frozen=True)
class Output:
    """A save that has not begun."""

    folder: OutputFolder
    writing: Writing = field(default_factory=Writing)
    plan: Callable[[RunJob], Writing] | None = None
    """For a table: runs a job to find the columns, and gives what replaces `writing`."""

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
                write, division, sidecars = self.plan(run) if self.plan else self.writing
                parts = run(Save(self.folder, write, division))
                folders = {file.folder for files in parts for file in files} if division else {""}
                self.folder.commit(parts, sidecars and sidecars(folders))
            except BaseException:
                self.folder.abort()
                raise
        finally:
            if staging:
                driver.guard(staging, is_unfinished=False)


def text(path: PathLike, config: FileConfig, codec: str | None) -> Output:
    return Output(_folder(path, config, codec=codec or config.text_codec))


def pickles(path: PathLike, config: FileConfig) -> Output:
    return Output(_folder(path, config), Writing(_write_pickles))


def target(
    path: PathLike, config: FileConfig, mode: str | None, by: Names | None, scope: str
) -> Target:
    """`scope` is the value of partitionOverwriteMode."""
    from ..io.output.modes import mode_named

    names = [by] if isinstance(by, str) else list(by or ())
    if not all(isinstance(name, str) and name for name in names) or len({*names}) < len(names):
        raise SettingError(f"partitionBy={by!r} must be a name, or a list of distinct names")
    if str(scope).lower() not in ("static", "dynamic"):
        raise SettingError(f"partitionOverwriteMode={scope!r} must be 'static' or 'dynamic'")
    chosen = None if mode is None else mode_named(mode)
    if names and chosen is None:  # Hadoop's way of overwriting would keep the old folders' parts.
        chosen = "error"
    is_dynamic = names and chosen == "overwrite" and scope.lower() == "dynamic"
    return Target(path, config, "dynamic" if is_dynamic else chosen, names)


def json(to: Target, codec: str | None) -> Output:
    from ..io.formats.json.writer import write_json
    from ..io.output.row_division import RowDivision

    division = RowDivision(to.partition_by) if to.partition_by else None
    return Output(to.folder(".json", codec), Writing(write_json, division))


def csv(to: Target, options: Mapping[str, Any]) -> Output:
    from ..io.formats.csv.sidecar import sidecar_files
    from ..io.formats.csv.writer import CsvStyle, CsvWriter
    from ..io.formats.options import standard_names

    known = ("schema", "header", "sep", "nullValue", "compression")
    given = standard_names("saveAsCsvFile", options, known)
    style = CsvStyle.of(given)
    folder = to.folder(".csv", given.get("compression"))

    def prepare(layout: ColumnLayout) -> Writing:
        writer = CsvWriter(layout, style, warn)
        return Writing(writer, sidecars=partial(sidecar_files, folder, writer.sidecar()))

    return _table(folder, to.partition_by, given.get("schema"), prepare)


def parquet(to: Target, schema: Any, compression: str | None) -> Output:
    from ..io.formats.parquet.row_groups import parquet_codec
    from ..io.formats.parquet.writer import ParquetWriter, without_null_types
    from ..io.types.arrow_types import arrow_schema

    codec = parquet_codec(compression)

    def prepare(layout: ColumnLayout) -> Writing:
        return Writing(ParquetWriter(layout, without_null_types(arrow_schema(layout, warn)), codec))

    return _table(to.folder(".parquet"), to.partition_by, schema, prepare)


def to_arrow(run: RunJob, schema: Any) -> Any:
    from ..io.types.collect import to_parts, to_table
    from ..io.types.schema import parse_schema

    parsed = parse_schema(schema)
    return to_table([loads(part) for some in run(Consume(to_parts)) for part in some], parsed, warn)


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
    path: PathLike,
    config: FileConfig,
    suffix: str = "",
    codec: str | None = None,
    mode: Mode | None = None,
) -> OutputFolder:
    from ..io.output.folder import OutputFolder

    return OutputFolder(path, suffix=suffix, codec=codec, config=config, mode=mode)


def _table(
    folder: OutputFolder, by: Sequence[str], schema: Any, prepare: Callable[[ColumnLayout], Writing]
) -> Output:
    from ..io.output.row_division import RowDivision
    from ..io.types.batches import infer_stream_type
    from ..io.types.column_layout import column_layout
    from ..io.types.schema import parse_schema

    parsed = parse_schema(schema)

    def plan(run: RunJob) -> Writing:
        layout = column_layout(run(Consume(infer_stream_type)), parsed, warn)
        if not by:
            return prepare(layout)
        keys, rest = layout.divided(by)
        return prepare(rest)._replace(division=RowDivision(by, keys))

    return Output(folder, plan=plan)


def _write_pickles(out: Any, stream: Stream) -> None:
    from ..io.formats.pickle_file import write_pickles

    write_pickles(out, flatten(stream))
