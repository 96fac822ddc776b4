"""`spark.conf`: the settings of one session."""

from __future__ import annotations

from typing import Any

from ..conf.refused_keys import check_key
from ..conf.spark_conf import listed
from ..context import Context
from ..errors import SettingError
from .errors import SparkNoSuchElementException
from .options import ANSI, CASE_SENSITIVE, TIME_ZONE, Options, local_zone

EXCLUDED_RULES = "minispark.sql.excludedRules"
_BATCH_ROWS = "spark.sql.execution.arrow.maxRecordsPerBatch"
_OVERWRITE_MODE = "spark.sql.sources.partitionOverwriteMode"
_UNSET: Any = object()
_DEFAULTS = {
    ANSI: "true",
    CASE_SENSITIVE: "false",
    _BATCH_ROWS: "10000",
    "spark.sql.adaptive.enabled": "true",
    "spark.sql.autoBroadcastJoinThreshold": "10485760b",
    "spark.sql.execution.arrow.pyspark.enabled": "true",
    "spark.sql.files.maxPartitionBytes": "134217728b",
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    "spark.sql.mapKeyDedupPolicy": "EXCEPTION",
    "spark.sql.parquet.compression.codec": "snappy",
    "spark.sql.pivotMaxValues": "10000",
    "spark.sql.repl.eagerEval.enabled": "false",
    "spark.sql.repl.eagerEval.maxNumRows": "20",
    "spark.sql.repl.eagerEval.truncate": "20",
    "spark.sql.shuffle.partitions": "200",
    "spark.sql.sources.default": "parquet",
    _OVERWRITE_MODE: "STATIC",
    "spark.sql.warehouse.dir": "spark-warehouse",
}


class MissingSetting(SparkNoSuchElementException, SettingError):
    pass


class RuntimeConfig:
    """A session's own keys, over its context's. Changing them does not affect the context."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._values = dict(context.getConf().getAll())
        self._changed: dict[str, str] = {}
        """The keys set since the session began, which beat the Hadoop configuration."""
        self._options = Options.of(self._values)

    def set(self, key: str, value: object) -> None:
        text = setting_text(value)
        check_key(key, text)
        if self._values.get(key) != text:
            self._options = Options.of(self._values | {key: text}, self._options.database)
            self._values[key] = self._changed[key] = text
        if key == _OVERWRITE_MODE:  # Or an RDD's save would replace partitions that should stay.
            self._context._hadoop.set(key, text)

    def get(self, key: str, default: str | None = _UNSET) -> str | None:
        if key in self._values or default is not _UNSET:
            return self._values.get(key, default)
        if key not in _DEFAULTS and key != TIME_ZONE:
            raise MissingSetting(f"{key} is not set; pass a default to get", "SQL_CONF_NOT_FOUND")
        return _DEFAULTS.get(key) or local_zone()

    def unset(self, key: str) -> None:
        self._values.pop(key, None)
        self._changed.pop(key, None)
        self._options = Options.of(self._values, self._options.database)

    @property
    def getAll(self) -> dict[str, str]:
        return dict(self._values)

    def isModifiable(self, key: str) -> bool:
        return key.startswith("spark.sql.") and key != "spark.sql.warehouse.dir"

    def _use(self, database: str) -> None:
        self._options = Options.of(self._values, database)

    def _reset(self, key: str) -> None:
        """Go back to the value with which the session began."""
        self.unset(key)
        if (first := self._context.getConf().get(key)) is not None:
            self.set(key, first)

    def _number(self, key: str) -> int:
        text = str(self.get(key))
        try:
            return int(text)
        except ValueError:
            raise SettingError(f"{key} must be a whole number, not {text!r}") from None

    @property
    def _batch_rows(self) -> int:
        rows = self._number(_BATCH_ROWS)
        return rows if rows > 0 else 2**31

    @property
    def _excluded_rules(self) -> list[str]:
        from .optimizer.rules import NAMES

        names = listed(self._values.get(EXCLUDED_RULES))
        if unknown := [name for name in names if name not in NAMES]:
            raise SettingError(
                f"{EXCLUDED_RULES} names {unknown[0]!r}; the rules are {', '.join(NAMES)}"
            )
        never_broadcasts = self._values.get("spark.sql.autoBroadcastJoinThreshold") == "-1"
        return [*names, "broadcast_small_sides"] if never_broadcasts else names


def setting_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
