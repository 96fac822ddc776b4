"""`spark.read`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from ...io.filesystems.base import InputFile
from ...io.formats.partition_columns import partition_texts
from ...io.globs import expand_braces, matching
from ...io.listing import InputPaths
from ...io.paths import OnePath, Paths
from ...unsupported import Refusal
from ..ddl import parse_schema
from ..errors import AnalysisException, PySparkTypeError
from ..types import StructType
from ..values.datetime_text import parse_timestamp
from .file_table import file_table
from .format import OTHER_FORMATS, folding, format_name, module_of
from .inputs import Inputs
from .options import Options, TakesOptions
from .records import Settings

if TYPE_CHECKING:
    from ...rdd import RDD
    from ..dataframe import DataFrame
    from ..session import SparkSession

_CSV_ORDER = "sep", "encoding", "quote", "escape", "comment", "header", "inferSchema"


class DataFrameReader(TakesOptions):
    """Makes DataFrames from files. docs/reference/dataframe-files.md lists the options."""

    __module__ = "pyspark.sql.readwriter"  # Programs know it, and print it, by that name.

    def __init__(self, session: SparkSession) -> None:
        super().__init__()
        self._session = session
        self._schema: StructType | None = None

    def schema(self, schema: StructType | str) -> Self:
        """Name the columns and their types, so that no pass has to infer them."""
        if not isinstance(schema, StructType | str):
            raise PySparkTypeError(
                f"a schema is a StructType or a string, not {type(schema).__name__}",
                "NOT_EXPECTED_TYPE",
            )
        self._schema = parse_schema(schema) if isinstance(schema, str) else schema
        return self

    def load(
        self,
        path: Paths | None = None,
        format: str | None = None,
        schema: StructType | str | None = None,
        **options: Any,
    ) -> DataFrame:
        """Read a file, a folder, a glob, or a list of those. The default format is Parquet."""
        return self._read(format or self._format, path, schema, options)

    def csv(
        self,
        path: Paths | RDD[str] | DataFrame,
        schema: StructType | str | None = None,
        *ordered: Any,
        **options: Any,
    ) -> DataFrame:
        """Read CSV files, or an RDD of their lines. Without a schema, columns are strings."""
        named = dict(zip(_CSV_ORDER[: len(ordered)], ordered, strict=True))
        return self._read("csv", path, schema, named | options)

    def json(
        self,
        path: Paths | RDD[str] | DataFrame,
        schema: StructType | str | None = None,
        **options: Any,
    ) -> DataFrame:
        """Read an object from each line or string; with `multiLine`, a document from each file."""
        return self._read("json", path, schema, options)

    def parquet(self, *paths: OnePath, **options: Any) -> DataFrame:
        """Read Parquet files."""
        return self._read("parquet", list(paths), None, options)

    def text(
        self,
        paths: Paths,
        wholetext: bool | None = None,
        lineSep: str | None = None,
        **options: Any,
    ) -> DataFrame:
        """Read a row with the column `value` for each line; with `wholetext`, for each file."""
        options |= {"wholetext": wholetext, "lineSep": lineSep}
        return self._read("text", paths, None, options)

    def table(self, tableName: str) -> DataFrame:
        return self._session.table(tableName)

    orc = Refusal(OTHER_FORMATS)
    xml = Refusal(OTHER_FORMATS)
    jdbc = Refusal("query the database with its Python client, and call createDataFrame")

    def _read(
        self, source: str | None, path: Any, schema: StructType | str | None, given: dict[str, Any]
    ) -> DataFrame:
        if schema is not None:
            self.schema(schema)
        session = self._session
        name = format_name(source or str(session.conf.get("spark.sql.sources.default", "parquet")))
        options = Options(self._set(given)._options, f"reading {name}")
        config, zone = session._file_config(), session._options.zone
        errors = config.errors._replace(
            skips_corrupt=options.flag("ignoreCorruptFiles", config.errors.skips_corrupt),
            skips_missing=options.flag("ignoreMissingFiles", config.errors.skips_missing),
        )
        settings = Settings(zone, session._options.case_sensitive, errors, session.conf.get)
        file_format = module_of(name, "reader").reading(options, settings)
        if hasattr(type(path), "printSchema"):
            path = _lines_of(path)
        if hasattr(path, "mapPartitions"):
            from .strings import from_strings

            options.refuse_the_rest()
            return from_strings(session, path, file_format, self._schema)
        path = options.text("path", default="") if path is None else path
        config = replace(config, errors=errors, recursive=options.flag("recursiveFileLookup"))
        paths = InputPaths(path, config, "flat parquet" if name == "parquet" else "flat table")
        zone, base = options.text("timeZone", default=zone), options.text("basePath")
        files = _chosen(paths, options, zone)
        if base is not None:
            paths.set_base(base)
        table = file_table(
            Inputs(str(paths), files, file_format, errors, session.sparkContext),
            self._schema,
            # Spark's recursiveFileLookup turns the discovery of partitions off.
            {} if config.recursive else partition_texts(paths, files),
            infers_types=config.infers_partition_types,
            zone=zone,
            fold=folding(settings.case_sensitive),
        )
        return session._from_table(table)


def _lines_of(rows: DataFrame) -> RDD[str]:
    if [kind for _, kind in rows.dtypes] != ["string"]:
        raise AnalysisException(f"only one column of strings can be parsed, not {rows.dtypes}")
    return rows.na.drop().rdd.map(lambda row: row[0])


def _chosen(paths: InputPaths, options: Options, zone: str) -> Sequence[InputFile]:
    """List the files that pass the filters. These are the last options to be read."""
    pattern = options.text("pathGlobFilter")
    limits = []
    for name, sign in (("modifiedAfter", 1), ("modifiedBefore", -1)):
        if (text := options.text(name)) is not None:
            if (micros := parse_timestamp(text, zone)) is None:
                raise options.invalid(name, "a time such as 2024-05-01T13:00:00")
            limits.append((micros * 1000, sign))
    options.refuse_the_rest()
    files = paths.files()
    if pattern is not None:
        names = [os.path.basename(file.location) for file in files]
        kept = {name for each in expand_braces(pattern) for name in matching(names, each)}
        files = [file for file, name in zip(files, names, strict=True) if name in kept]
    for limit, sign in limits:
        files = [f for f in files if f.version and (f.version.modified_ns - limit) * sign > 0]
    return files
