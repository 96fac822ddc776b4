"""The actions: each tells the last stage of a job what to return for a partition."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any, ClassVar

from ..batch import Stream
from .steps import Combiner

if TYPE_CHECKING:
    from ..io.output.division import Division
    from ..io.output.folder import OutputFolder


class Action:
    has_effects: ClassVar[bool] = False
    """True if the action runs for its side effects, so that a stored result cannot replace it."""


@dataclass(frozen=True)
class Materialize(Action):
    """Reads no row. Its job only makes the scheduler compute the stages before the last."""


@dataclass(frozen=True)
class Collect(Action):
    """Returns the rows, as a list of pickled lists."""


@dataclass(frozen=True)
class Count(Action):
    pass


@dataclass(frozen=True)
class Drain(Count):
    """Computes every row, for the side effects of the functions that make them."""

    has_effects = True


@dataclass(frozen=True)
class Take(Action):
    """Returns the first `limit` rows, without computing the rest."""

    limit: int


@dataclass(frozen=True)
class Sum(Action):
    pass


@dataclass(frozen=True)
class Fold(Action):
    """Returns a list that holds the partition's aggregate, or nothing if it has no rows or zero."""

    combiner: Combiner


@dataclass(frozen=True)
class Top(Action):
    """Returns the `limit` largest or smallest rows, in order."""

    limit: int
    key: Callable[[Any], Any] | None
    largest: bool


@dataclass(frozen=True)
class Apply(Action):
    """Returns the result of `function` for an iterator over the rows."""

    function: Callable[[Iterator[Any]], Any]


@dataclass(frozen=True)
class Consume(Action):
    """Returns the result of `function` for the stream of batches, all of which it reads.

    If that is a generator, the driver gets a list with the pickle of each of its items.
    """

    function: Callable[[Stream], Any]


@dataclass(frozen=True)
class Save(Action):
    """Writes one part file and returns its name. Without `write`, each row is a line of text."""

    has_effects = True
    folder: OutputFolder
    write: Callable[[IO[bytes], Stream], None] | None = None
    division: Division | None = None
    """If set, it divides the rows among any number of files, and the result lists them."""
