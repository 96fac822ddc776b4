"""The exceptions and warnings that users see."""

from importlib import import_module
from pickle import PicklingError


class MinisparkError(Exception):
    """The base of every error that minispark raises on purpose.

    A program that catches `pyspark.errors.PySparkException` gets any of them, so all have its
    methods.
    """

    _condition: str | None = None
    _parameters: dict[str, str] | None = None

    def getCondition(self) -> str | None:
        """Return Spark's name for this kind of error, such as `DIVIDE_BY_ZERO`, if it has one."""
        return self._condition

    def getErrorClass(self) -> str | None:
        return self._condition

    def getMessage(self) -> str:
        return str(self)

    def getMessageParameters(self) -> dict[str, str] | None:
        return self._parameters

    def getSqlState(self) -> str | None:
        return None

    def getQueryContext(self) -> list[object]:
        return []

    def _render_traceback_(self) -> list[str]:
        """IPython shows these lines in place of its own traceback."""
        text: str = import_module(".tracebacks", __package__).text_of(self)
        return text.splitlines()


class PySparkException(MinisparkError):
    """An error that can carry Spark's name for its condition, which then begins its text."""

    def __init__(
        self,
        message: str | None = None,
        errorClass: str | None = None,
        messageParameters: dict[str, str] | None = None,
    ) -> None:
        if message is None:
            message = ", ".join(f"{k}: {v}" for k, v in (messageParameters or {}).items())
        super().__init__(message)
        if errorClass or messageParameters:
            self._condition, self._parameters = errorClass, messageParameters or {}

    def __str__(self) -> str:
        return f"[{self._condition}] {self.args[0]}" if self._condition else str(self.args[0])


class AnalysisException(PySparkException):
    """A query names something that is not there, or its types do not fit."""

    @property
    def desc(self) -> str:
        """PySpark 3 kept the text here."""
        return str(self)


class SettingError(MinisparkError, ValueError):
    """A master or a setting has a value that cannot be used."""


class InputError(AnalysisException, OSError):
    """An input is missing, unreadable or damaged. Spark SQL reports that while it analyses."""


class OutputError(MinisparkError, OSError):
    """An output cannot be written."""


class ClosureError(MinisparkError, PicklingError):
    """A function or a value cannot be sent to the executors."""


class JobFailed(MinisparkError):
    """A job could not finish. The context stays usable."""


class JobCancelled(JobFailed):
    """A job was cancelled before it finished."""


class DataWarning(UserWarning):
    """The job went on, but the data may not mean what the program assumes."""


def too_large_a_result(limit: int) -> str:
    return (
        f"the results are larger than spark.driver.maxResultSize ({limit / 2**20:g} MiB). Save the "
        "RDD, read it with take or toLocalIterator, or raise that setting (0 means no limit)"
    )
