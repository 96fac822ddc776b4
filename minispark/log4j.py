"""The classes through which PySpark programs write to Spark's log, built on `logging`.

The loggers live under the name `log4j`. Programs quieten Spark by raising the level of its root
logger, and that must not silence their own.
"""

from __future__ import annotations

import logging
import sys
from dataclasses import dataclass
from functools import partialmethod
from typing import ClassVar, NoReturn

from .unsupported import JVM, AttributeOutOfScope, refusal

ROOT = "log4j"
LEVELS = {
    "ALL": 1,
    "TRACE": 5,
    "DEBUG": logging.DEBUG,
    "INFO": logging.INFO,
    "WARN": logging.WARNING,
    "ERROR": logging.ERROR,
    "FATAL": logging.CRITICAL,
    "OFF": logging.CRITICAL + 1,
}


class _JavaClass(type):
    def __getattr__(cls, name: str) -> NoReturn:
        raise AttributeOutOfScope(refusal(f"log4j's {cls.__name__}.{name}", JVM))


@dataclass(frozen=True)
class Level(metaclass=_JavaClass):
    """Each of `LEVELS` is an attribute of the class, as in `Level.ERROR`."""

    label: str

    @staticmethod
    def toLevel(name: str) -> Level:
        return Level(name.upper() if name.upper() in LEVELS else "DEBUG")

    def toString(self) -> str:
        return self.label

    __str__ = toString


for _name in LEVELS:
    setattr(Level, _name, Level(_name))


class Logger(metaclass=_JavaClass):
    def __init__(self, name: str) -> None:
        self._name = name
        self._logger = logging.getLogger(f"{ROOT}.{name}" if name else ROOT)

    @staticmethod
    def getLogger(name: str = "") -> Logger:
        return Logger(name)

    @staticmethod
    def getRootLogger() -> Logger:
        return Logger("")

    def getName(self) -> str:
        return self._name or "root"

    def setLevel(self, level: Level | None) -> None:
        self._logger.setLevel(logging.NOTSET if level is None else LEVELS[level.label])

    def getEffectiveLevel(self) -> Level:
        return Level(next((name for name in LEVELS if self._is_enabled(name)), "OFF"))

    getLevel = getEffectiveLevel

    def _is_enabled(self, level: str) -> bool:
        return self._logger.isEnabledFor(LEVELS[level])

    def _log(self, level: str, message: object, *parameters: object) -> None:
        first, *rest = str(message).split("{}", len(parameters))
        text = first + "".join(f"{v}{after}" for v, after in zip(parameters, rest, strict=False))
        self._logger.log(LEVELS[level], text, stacklevel=2)

    trace = partialmethod(_log, "TRACE")
    debug = partialmethod(_log, "DEBUG")
    info = partialmethod(_log, "INFO")
    warn = partialmethod(_log, "WARN")
    error = partialmethod(_log, "ERROR")
    fatal = partialmethod(_log, "FATAL")
    isTraceEnabled = partialmethod(_is_enabled, "TRACE")
    isDebugEnabled = partialmethod(_is_enabled, "DEBUG")
    isInfoEnabled = partialmethod(_is_enabled, "INFO")
    isWarnEnabled = partialmethod(_is_enabled, "WARN")
    isErrorEnabled = partialmethod(_is_enabled, "ERROR")

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeOutOfScope(refusal(f"log4j's Logger.{name}", JVM))


class LogManager(metaclass=_JavaClass):
    getLogger = staticmethod(Logger.getLogger)
    getRootLogger = staticmethod(Logger.getRootLogger)


class Configurator(metaclass=_JavaClass):
    """Sets levels in log4j 2."""

    @staticmethod
    def setLevel(name: str, level: Level) -> None:
        Logger(name).setLevel(level)

    @staticmethod
    def setRootLevel(level: Level) -> None:
        Logger("").setLevel(level)


class _Console(logging.Handler):
    """Writes Spark's usual lines to standard error, unless the program has set up `logging`."""

    _LABELS: ClassVar = {number: label for label, number in LEVELS.items()}

    def emit(self, record: logging.LogRecord) -> None:
        if logging.root.handlers:
            return
        time = logging.Formatter().formatTime(record, "%y/%m/%d %H:%M:%S")
        label = self._LABELS.get(record.levelno, record.levelname)
        name = record.name.partition(".")[2] or "root"
        print(f"{time} {label} {name}: {record.getMessage()}", file=sys.stderr)


logging.getLogger(ROOT).addHandler(_Console())
