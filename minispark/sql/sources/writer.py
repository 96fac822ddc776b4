"""`df.write`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

from ...io.output.folder import OutputExistsError, OutputFolder
from ...io.output.modes import Mode, mode_named
from ...io.paths import OnePath
from ...plan.actions import Action
from ...rdd.save import Names, Output, Writing
from ...unsupported import OutOfScope, Refusal, refusal
from .. import types as t
from ..errors import AnalysisException, IllegalArgumentException
from .division import BatchDivision
from .format import OTHER_FORMATS, check_distinct, folding, format_name, module_of
from .options import Options, TakesOptions

if TYPE_CHECKING:
    from ..dataframe import DataFrame


class PathExistsError(AnalysisException, FileExistsError):
    """The path of a save is taken."""


class DataFrameWriter(TakesOptions):
    """Saves a DataFrame as a folder of files. docs/reference/dataframe-files.md has the options."""

    __module__ = "pyspark.sql.readwriter"  # Programs know it, and print it, by that name.

    def __init__(self, df: DataFrame) -> None:
        super().__init__()
        self._df = df
        self._mode: Mode = "error"
        self._partition_by: list[str] = []

    def mode(self, saveMode: str | None) -> Self:
        """Say what to do if the path exists: append, overwrite, ignore, or error (the default)."""
        if saveMode is not None:
            self._mode = mode_named(saveMode)
        return self

    def partitionBy(self, *cols: Names) -> Self:
        """Put the rows in folders such as `year=2024`, by the values of these columns."""
        self._partition_by = [
            n for names in cols for n in ([names] if isinstance(names, str) else names)
        ]
        return self

    def save(
        self,
        path: OnePath | None = None,
        format: str | None = None,
        mode: str | None = None,
        partitionBy: Names | None = None,
        **options: Any,
    ) -> None:
        """Write the rows. The default format is Parquet."""
        self._configure(format, mode, partitionBy, options)
        session = self._df.sparkSession
        usual = str(session.conf.get("spark.sql.sources.default", "parquet"))
        if (name := format_name(self._format or usual)) == "binary":
            raise OutOfScope(refusal("writing binaryFile", OTHER_FORMATS))
        given = Options(self._options, f"writing {name}")
        if (path := given.text("path") if path is None else path) is None:
            raise IllegalArgumentException("save needs a path")
        division = self._division(given)
        schema = t.StructType([self._df.schema[at] for at in division.stored])
        zone, conf = session._options.zone, session.conf.get
        writer = module_of(name, "writer").writing(given, schema, zone, conf)
        if name != "csv":
            check_distinct(schema.names, folding(session._options.case_sensitive))
        folder = OutputFolder(
            path,
            suffix=writer.suffix,
            codec=writer.codec,
            config=session._file_config(),
            mode=self._chosen_mode(given),
            has_unique_names=True,
        )
        given.refuse_the_rest()
        output = Output(folder, Writing(writer, division))
        try:
            output.save(self._run, session.sparkContext._driver)
        except OutputExistsError:
            raise PathExistsError(
                f"{folder} already exists; use mode('overwrite') to replace it, or mode('append')",
                "PATH_ALREADY_EXISTS",
            ) from None

    def csv(
        self,
        path: OnePath,
        mode: str | None = None,
        compression: str | None = None,
        sep: str | None = None,
        **options: Any,
    ) -> None:
        """Write CSV. It has no header unless `header=True`."""
        self.save(path, "csv", mode, compression=compression, sep=sep, **options)

    def json(
        self, path: OnePath, mode: str | None = None, compression: str | None = None, **options: Any
    ) -> None:
        """Write a JSON object on each line, without the fields that are null."""
        self.save(path, "json", mode, compression=compression, **options)

    def parquet(
        self,
        path: OnePath,
        mode: str | None = None,
        partitionBy: Names | None = None,
        compression: str | None = None,
    ) -> None:
        """Write Parquet."""
        self.save(path, "parquet", mode, partitionBy, compression=compression)

    def text(
        self, path: OnePath, compression: str | None = None, lineSep: str | None = None
    ) -> None:
        """Write each value of the only column, a string, as a line."""
        self.save(path, "text", compression=compression, lineSep=lineSep)

    def saveAsTable(
        self,
        name: str,
        format: str | None = None,
        mode: str | None = None,
        partitionBy: Names | None = None,
        **options: Any,
    ) -> None:
        """Save the rows as a table of the session's catalog."""
        self._configure(format, mode, partitionBy, options)
        self._df.sparkSession.catalog._save(self, name)

    def insertInto(self, tableName: str, overwrite: bool | None = None) -> None:
        """Add the rows to a table of the session's catalog. Columns are matched by position."""
        overwrite = self._mode == "overwrite" if overwrite is None else overwrite
        if self._partition_by:
            raise AnalysisException("insertInto follows the table's partitions; drop partitionBy")
        scope = self._options.get("partitionoverwritemode", ("", None))[1]
        self._df.sparkSession.catalog._insert(self._df, tableName, overwrite, scope=scope)

    orc = Refusal(OTHER_FORMATS)
    xml = Refusal(OTHER_FORMATS)
    jdbc = Refusal("write the rows with the database's Python client in foreachPartition")
    bucketBy = Refusal("use partitionBy, or repartition by the columns")
    sortBy = Refusal("use sortWithinPartitions")
    clusterBy = Refusal("use partitionBy, or sortWithinPartitions")

    def _configure(
        self, format: str | None, mode: str | None, by: Names | None, options: dict[str, Any]
    ) -> None:
        self.mode(mode)._set(options)
        self._format = format or self._format
        if by is not None:
            self.partitionBy(by)

    def _run(self, action: Action) -> list[Any]:
        """The query is planned only now, when the path has been checked, as that may run jobs."""
        batches = self._df._batches()
        if not batches.getNumPartitions():  # An empty result still needs a task to write it.
            batches = batches.context.parallelize([], 1)
        return list(batches._run(action))

    def _chosen_mode(self, options: Options) -> Mode:
        usual = self._df.sparkSession.conf.get("spark.sql.sources.partitionOverwriteMode", "static")
        scope = options.choice("partitionOverwriteMode", "static", "dynamic", default=str(usual))
        is_dynamic = self._mode == "overwrite" and scope == "dynamic" and self._partition_by
        return "dynamic" if is_dynamic else self._mode

    def _division(self, options: Options) -> BatchDivision:
        session, schema = self._df.sparkSession, self._df.schema
        fold = folding(session._options.case_sensitive)
        names, keys = list(map(fold, schema.names)), []
        check_distinct(self._partition_by, fold)
        for name in self._partition_by:
            if fold(name) not in names:
                raise AnalysisException(
                    f"the partition column `{name}` is not among the columns {schema.names}"
                )
            check_distinct((each for each in names if each == fold(name)), fold)
            keys.append(names.index(fold(name)))
            kind = schema[keys[-1]].dataType
            if not isinstance(kind, t.AtomicType) or isinstance(kind, t.AnsiIntervalType):
                raise AnalysisException(
                    f"a folder cannot be named after `{name}`, which is a {kind.simpleString()}",
                    "INVALID_PARTITION_COLUMN_DATA_TYPE",
                )
        if len(keys) == len(names):
            condition = (
                "ALL_PARTITION_COLUMNS_NOT_ALLOWED"
                if keys
                else "EMPTY_SCHEMA_NOT_SUPPORTED_FOR_DATASOURCE"
            )
            raise AnalysisException("the files would have no columns", condition)
        usual = session.conf.get("spark.sql.files.maxRecordsPerFile", "0")
        most = options.text("maxRecordsPerFile", default=str(usual))
        if not most.removeprefix("-").isdecimal():
            raise options.invalid("maxRecordsPerFile", "a whole number", most)
        zone = options.text("timeZone", default=session._options.zone)
        # Folders are spelled as the call spells their columns.
        spelled = dict(zip(keys, self._partition_by, strict=True))
        fields = (t.StructField(spelled.get(at, f.name), f.dataType) for at, f in enumerate(schema))
        return BatchDivision(t.StructType(list(fields)), keys, zone, max(int(most), 0))
