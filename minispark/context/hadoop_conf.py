"""A context's Hadoop configuration, and its translation into the settings of readers and saves."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NoReturn

from ..conf.refused_keys import HADOOP_PREFIX, KEY_PROVIDERS, S3_KEY, S3_OPTIONS, check_key
from ..conf.spark_conf import SparkConf
from ..errors import SettingError
from ..io.config import ErrorPolicy, FileConfig, S3Options
from ..unsupported import JVM, AttributeOutOfScope, refusal

_INPUT = "mapreduce.input.fileinputformat."
_OUTPUT = "mapreduce.output.fileoutputformat."


class HadoopConfiguration:
    """The object that `sc._jsc.hadoopConfiguration()` gives, filled from `spark.hadoop.*`.

    A change affects the RDDs and the saves that are made after it.
    """

    def __init__(self, conf: SparkConf, permissive: bool, reuses: bool = False) -> None:
        self._permissive = permissive
        self._reuses = reuses
        self._values = {
            key.removeprefix(HADOOP_PREFIX): value
            for key, value in conf.getAll()
            if key.startswith((HADOOP_PREFIX, "spark.files.", "spark.sql."))
        }
        self.file_config()  # A bad value should stop the program now, and not at its first read.

    def set(self, name: str, value: object, source: str | None = None) -> None:
        text = str(value).lower() if isinstance(value, bool) else str(value)
        check_key(name, text)
        self._values[name.removeprefix(HADOOP_PREFIX)] = text

    setBoolean = setInt = setLong = setFloat = setDouble = set

    def setIfUnset(self, name: str, value: object) -> None:
        if self.get(name) is None:
            self.set(name, value)

    def unset(self, name: str) -> None:
        self._values.pop(name.removeprefix(HADOOP_PREFIX), None)

    def get(self, name: str, defaultValue: str | None = None) -> str | None:
        return self._values.get(name.removeprefix(HADOOP_PREFIX), defaultValue)

    def getBoolean(self, name: str, defaultValue: bool) -> bool:
        return _flag(name, self.get(name), defaultValue)

    def getInt(self, name: str, defaultValue: int) -> int:
        return int(self.get(name) or defaultValue)

    getLong = getInt

    def file_config(self, session: Mapping[str, str] | None = None) -> FileConfig:
        """Return the settings as they are now.

        A table reader passes its session's keys, or `{}`.
        """
        own = {key.removeprefix(HADOOP_PREFIX): value for key, value in (session or {}).items()}
        values = self._values | own

        def first(*names: str) -> tuple[str, str | None]:
            """Return the first of a key's spellings that is set, with its value."""
            name = next((name for name in names if name in values), names[0])
            return name, values.get(name)

        def flag(*names: str, default: bool = False) -> bool:
            return _flag(*first(*names), default)

        def skips(name: str) -> bool:
            return flag(*[f"spark.sql.files.{name}"] * (session is not None), f"spark.files.{name}")

        compresses = flag(f"{_OUTPUT}compress", "mapred.output.compress")
        _, codec = first(f"{_OUTPUT}compress.codec", "mapred.output.compression.codec")
        return FileConfig(
            errors=ErrorPolicy(
                self._permissive, skips("ignoreCorruptFiles"), skips("ignoreMissingFiles")
            ),
            delimiter=values.get("textinputformat.record.delimiter") if session is None else None,
            recursive=session is None
            and flag(f"{_INPUT}input.dir.recursive", "mapred.input.dir.recursive"),
            least_split_bytes=_bytes(*first(f"{_INPUT}split.minsize", "mapred.min.split.size")),
            infers_partition_types=flag(
                "spark.sql.sources.partitionColumnTypeInference.enabled", default=True
            ),
            overwrites=not flag("validateOutputSpecs", default=True),
            keeps_unchanged=self._reuses,
            marks_success=flag("mapreduce.fileoutputcommitter.marksuccessfuljobs", default=True),
            text_codec=(codec or "deflate") if compresses else None,
            s3=_s3_by_bucket(values),
        )


class JavaSparkContext:
    """Stands in for `sc._jsc`, which programs use to reach the Hadoop configuration."""

    def __init__(self, hadoop: HadoopConfiguration) -> None:
        self._hadoop = hadoop

    def hadoopConfiguration(self) -> HadoopConfiguration:
        return self._hadoop

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeOutOfScope(refusal(f"_jsc.{name}", JVM))


def _flag(name: str, text: str | None, default: bool) -> bool:
    if text is None:
        return default
    if text.strip().lower() not in ("true", "false"):
        raise SettingError(f"{name}={text!r}: use true or false")
    return text.strip().lower() == "true"


def _bytes(name: str, text: str | None) -> int:
    if text is not None and not text.strip().isdecimal():
        raise SettingError(f"{name}={text!r}: use a whole number of bytes")
    return max(int(text or 1), 1)


def _s3_by_bucket(values: Mapping[str, str]) -> dict[str, S3Options]:
    given: dict[str, dict[str, str]] = {}
    # The keys of s3a come last, so that they beat those of the older s3 and s3n.
    for key in sorted(values, key=lambda key: key.startswith("fs.s3a.")):
        if (match := S3_KEY.fullmatch(key)) and match[2] in S3_OPTIONS and values[key].strip():
            given.setdefault(match[1] or "", {})[S3_OPTIONS[match[2]]] = values[key].strip()
    return {bucket: _s3_options(given.get("", {}) | own) for bucket, own in given.items()}


def _s3_options(given: Mapping[str, str]) -> S3Options:
    """As in Hadoop, the first credentials provider that has an identity to offer decides."""
    providers = [name.strip().rpartition(".")[2] for name in given.get("providers", "").split(",")]
    takes_keys = [not name or name.startswith(KEY_PROVIDERS) for name in providers]
    has_keys = any(takes_keys) and ("access_key" in given or "secret_key" in given)
    first = next(
        (name for name, takes in zip(providers, takes_keys, strict=True) if has_keys or not takes),
        "",
    )
    anonymous = first.startswith("Anonymous")
    keys = given if has_keys and not anonymous else {}
    style = given.get("path_style")
    return S3Options(
        endpoint=given.get("endpoint"),
        region=given.get("region"),
        uses_tls=_flag("fs.s3a.connection.ssl.enabled", given.get("tls"), True),
        path_style=None if style is None else _flag("fs.s3a.path.style.access", style, True),
        anonymous=anonymous,
        access_key=keys.get("access_key"),
        secret_key=keys.get("secret_key"),
        session_token=keys.get("session_token"),
    )
