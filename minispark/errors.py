"""The exceptions and warnings that users see."""

from pickle import PicklingError


class MinisparkError(Exception):
    """The base of every error that minispark raises on purpose."""


class SettingError(MinisparkError, ValueError):
    """A master or a setting has a value that cannot be used."""


class InputError(MinisparkError, OSError):
    """An input is missing, unreadable or damaged."""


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
