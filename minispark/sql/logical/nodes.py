"""The nodes of the logical plan. They never change, and compare by identity."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

from ..expressions import build as b
from ..expressions.typed import Attribute, Expr
from ..table import Condition, Table
from .python_function import PythonFunction

Item = tuple[Attribute, Expr]
"""A column of a node's output, and the expression that computes it."""
JoinKind = Literal["inner", "left", "right", "full", "semi", "anti", "mark"]


def passed_on(columns: Iterable[Attribute]) -> tuple[Item, ...]:
    return tuple((column, column) for column in columns)


def _columns(items: Iterable[Item]) -> tuple[Attribute, ...]:
    return tuple(column for column, _ in items)


@dataclass(frozen=True, eq=False)
class Plan:
    children: tuple[Plan, ...]

    def __post_init__(self) -> None:
        # Computing these now, from the children's, keeps a long chain of nodes from recursing.
        self.output, self.kinds  # noqa: B018

    @property
    def child(self) -> Plan:
        return self.children[0]

    @cached_property
    def output(self) -> tuple[Attribute, ...]:
        return self.child.output

    @cached_property
    def ids(self) -> frozenset[int]:
        return frozenset(column.id for column in self.output)

    @cached_property
    def kinds(self) -> frozenset[type]:
        """The classes of the nodes and of the expressions from here down."""
        inner = (expr.classes for expr in self.expressions)
        return frozenset([type(self)]).union(*inner, *(child.kinds for child in self.children))

    @property
    def expressions(self) -> Sequence[Expr]:
        return ()

    @property
    def references(self) -> frozenset[int]:
        return frozenset[int]().union(*(expr.references for expr in self.expressions))

    def with_children(self, children: Iterable[Plan]) -> Self:
        new = tuple(children)
        return self if new == self.children else replace(self, children=new)

    def walk(self) -> Iterator[Plan]:
        pending: list[Plan] = [self]
        seen = {id(self)}
        for node in pending:
            yield node
            pending += (child for child in node.children if id(child) not in seen)
            seen.update(map(id, node.children))


@dataclass(frozen=True, eq=False)
class Leaf(Plan):
    columns: tuple[Attribute, ...]

    @cached_property
    def output(self) -> tuple[Attribute, ...]:
        return self.columns


@dataclass(frozen=True, eq=False)
class Scan(Leaf):
    table: Table
    positions: tuple[int, ...]
    """The place of each column in the table."""
    conditions: tuple[Condition, ...] = ()


@dataclass(frozen=True, eq=False)
class LocalRows(Leaf):
    """Rows that the driver holds, as an Arrow record batch."""

    batch: Any
    partitions: int = 1


@dataclass(frozen=True, eq=False)
class Range(Leaf):
    numbers: range
    partitions: int


@dataclass(frozen=True, eq=False)
class Batches(Leaf):
    """An RDD whose chunks are `TableBlock`s of the columns."""

    rdd: Callable[[], Any]
    """Makes the RDD. That may run jobs, so it waits until the rows are needed."""
    size: Callable[[], int]
    name: str


@dataclass(frozen=True, eq=False)
class Shuffled(Batches):
    """Batches that a shuffle has stored, in one partition. They are few enough to broadcast."""


@dataclass(frozen=True, eq=False)
class Project(Plan):
    items: tuple[Item, ...]
    hidden: tuple[Attribute, ...] = ()
    """Columns of the child that can still be named with their table, as after a USING join."""

    @cached_property
    def output(self) -> tuple[Attribute, ...]:
        return _columns(self.items)

    @property
    def expressions(self) -> Sequence[Expr]:
        return [value for _, value in self.items]

    @cached_property
    def computed(self) -> Mapping[int, Expr]:
        """The expression of each column that the child does not have."""
        return {column.id: value for column, value in self.items if column != value}


@dataclass(frozen=True, eq=False)
class Renumber(Project):
    """Gives new ids to the columns of one side of a join, because the other side has them too."""


@dataclass(frozen=True, eq=False)
class Filter(Plan):
    condition: Expr

    @property
    def expressions(self) -> Sequence[Expr]:
        return (self.condition,)


@dataclass(frozen=True, eq=False)
class Aggregate(Plan):
    """Gives a row for each distinct value of the keys. With no keys, it always gives one row."""

    keys: tuple[Item, ...]
    calls: tuple[Item, ...]
    drops_duplicates: bool = False
    """True if each group stands for its first row, whose other columns a sort may still use."""

    @cached_property
    def output(self) -> tuple[Attribute, ...]:
        return _columns((*self.keys, *self.calls))

    @property
    def expressions(self) -> Sequence[Expr]:
        return [value for _, value in (*self.keys, *self.calls)]


@dataclass(frozen=True, eq=False)
class Join(Plan):
    """A "mark" join keeps each left row once, and adds a column that says whether it matched."""

    kind: JoinKind
    condition: Expr = b.TRUE
    mark: Attribute | None = None
    rows: float | None = None
    """An estimate of its rows, from a rule that knew more than the node itself shows."""

    @property
    def left(self) -> Plan:
        return self.children[0]

    @property
    def right(self) -> Plan:
        return self.children[1]

    @cached_property
    def output(self) -> tuple[Attribute, ...]:
        left, right = self.left.output, self.right.output
        if self.kind in ("semi", "anti", "mark"):
            return (*left, self.mark) if self.mark else left
        if self.kind in ("right", "full"):
            left = tuple(replace(column, nullable=True) for column in left)
        if self.kind in ("left", "full"):
            right = tuple(replace(column, nullable=True) for column in right)
        return (*left, *right)

    @property
    def expressions(self) -> Sequence[Expr]:
        return (self.condition,)


@dataclass(frozen=True, eq=False)
class Union(Plan):
    """Puts the children's rows end to end. Their columns match by position and have one type."""

    columns: tuple[Attribute, ...]

    @cached_property
    def output(self) -> tuple[Attribute, ...]:
        return self.columns


@dataclass(frozen=True, eq=False)
class Sort(Plan):
    orders: tuple[Expr, ...]
    is_global: bool = True

    @property
    def expressions(self) -> Sequence[Expr]:
        return self.orders


@dataclass(frozen=True, eq=False)
class Limit(Plan):
    count: int | None
    offset: int = 0


@dataclass(frozen=True, eq=False)
class Repartition(Plan):
    """Places the rows by the hash of `keys`, by ranges if those are sort keys, or else evenly."""

    count: int | None
    keys: tuple[Expr, ...] = ()

    @property
    def expressions(self) -> Sequence[Expr]:
        return self.keys


@dataclass(frozen=True, eq=False)
class Coalesce(Plan):
    count: int


@dataclass(frozen=True, eq=False)
class Broadcast(Plan):
    """The program's hint that these rows are few enough to send to every task of a join."""


@dataclass(frozen=True, eq=False)
class Extension(Plan):
    """A node that keeps its child's columns, and adds some."""

    items: tuple[Item, ...]

    @cached_property
    def output(self) -> tuple[Attribute, ...]:
        return (*self.child.output, *_columns(self.items))

    @property
    def expressions(self) -> Sequence[Expr]:
        return [value for _, value in self.items]


@dataclass(frozen=True, eq=False)
class Window(Extension):
    """Adds `WindowCall`s that all have the same partition keys."""


@dataclass(frozen=True, eq=False)
class Generate(Extension):
    """Repeats each row for every element that its one `Generator` gives."""


@dataclass(frozen=True, eq=False)
class Number(Extension):
    """Adds `Position`s."""


@dataclass(frozen=True, eq=False)
class CallPython(Extension):
    """Adds the result of one `PythonCall`."""

    dropped: frozenset[int] = frozenset()
    """The ids of columns that only the function needs, which are not carried past it."""

    @cached_property
    def output(self) -> tuple[Attribute, ...]:
        kept = (column for column in self.child.output if column.id not in self.dropped)
        return (*kept, *_columns(self.items))


@dataclass(frozen=True, eq=False)
class MapTables(Plan):
    """Gives the rows to a function as tables: all of a partition's, or one group's at a time.

    With `side`, the child is the union of two inputs, and that column says which a row is from.
    """

    function: PythonFunction
    columns: tuple[Attribute, ...]
    inputs: tuple[tuple[Attribute, ...], ...]
    """The columns of each table that the function is given."""
    keys: tuple[Attribute, ...] | None = None
    side: Attribute | None = None

    @cached_property
    def output(self) -> tuple[Attribute, ...]:
        return self.columns

    @property
    def expressions(self) -> Sequence[Expr]:
        side = (self.side,) if self.side else ()
        return [*(column for table in self.inputs for column in table), *(self.keys or ()), *side]
