"""Expressions whose names and types are resolved.

Nearly every one is an `Op`: a piece of DuckDB's SQL that we wrote, with slots for its arguments.
The program's own text never becomes SQL. Columns are known by number and struct fields by
position, and a `Literal` is quoted in one place, `runtime.query.quoted`.

Two expressions are equal if they compute the same thing, whatever they are called.
"""

from __future__ import annotations

import builtins
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from ..types import DataType, StructField

_ids = itertools.count(1)


@dataclass(frozen=True, eq=False)
class Expr:
    type: DataType
    nullable: bool
    args: tuple[Expr, ...] = field(default=(), kw_only=True)
    text: str = field(default="", kw_only=True)
    """The expression as Spark spells it, which is the name of a column that has no alias."""

    def identity(self) -> tuple[Any, ...]:
        """Return what tells this expression from others of its class, type and arguments."""
        return ()

    @cached_property
    def _hash(self) -> int:
        return hash((type(self), self.identity(), self.args))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if self is other or type(other) is not type(self):
            return self is other
        assert isinstance(other, Expr)
        mine, theirs = ((e._hash, e.identity(), e.type, e.args) for e in (self, other))
        return mine == theirs

    def named(self, text: str) -> Self:
        return self if text == self.text else replace(self, text=text)

    def with_args(self, args: Iterable[Expr]) -> Self:
        new = tuple(args)
        is_same = all(a is b for a, b in zip(new, self.args, strict=True))
        return self if is_same else replace(self, args=new)

    @cached_property
    def references(self) -> frozenset[int]:
        """The ids of the columns that the expression reads."""
        return frozenset[int]().union(*(arg.references for arg in self.args))

    @cached_property
    def classes(self) -> frozenset[builtins.type]:
        """The classes of this expression and of all those inside it."""
        return frozenset([type(self)]).union(*(arg.classes for arg in self.args))

    @cached_property
    def weight(self) -> int:
        """The rough length of the expression's SQL."""
        return 8 + sum(arg.weight for arg in self.args)

    @cached_property
    def may_fail(self) -> bool:
        """True if some row could raise an error, so that a guard before it must stay before it."""
        return any(arg.may_fail for arg in self.args)

    def has(self, *kinds: builtins.type) -> bool:
        return not self.classes.isdisjoint(kinds)

    def walk(self) -> Iterator[Expr]:
        """Yield this expression and those inside it. One that is shared comes once."""
        pending: list[Expr] = [self]
        seen = set[int]()
        while pending:
            if id(expr := pending.pop()) not in seen:
                seen.add(id(expr))
                yield expr
                pending += reversed(expr.args)

    def rewritten(self, rule: Callable[[Expr], Expr | None]) -> Expr:
        """Replace each outermost expression for which `rule` gives a replacement."""
        done: dict[int, Expr] = {}

        def visit(expr: Expr) -> Expr:
            if id(expr) not in done:
                done[id(expr)] = rule(expr) or expr.with_args(map(visit, expr.args))
            return done[id(expr)]

        return visit(self)

    def substituted(self, columns: Mapping[int, Expr]) -> Expr:
        """Put expressions in place of the columns that have these ids."""

        def rule(expr: Expr) -> Expr | None:
            if expr.references.isdisjoint(columns):
                return expr
            return columns[expr.id] if isinstance(expr, Attribute) else None

        return self.rewritten(rule)


@dataclass(frozen=True, eq=False)
class Attribute(Expr):
    """A column. Two columns may share a name, so its id identifies it."""

    name: str = ""
    id: int = field(default_factory=lambda: next(_ids))
    qualifier: tuple[str, ...] = ()
    metadata: Mapping[str, Any] | None = None

    @classmethod
    def of(cls, name: str, value: Expr, metadata: Mapping[str, Any] | None = None) -> Attribute:
        """Make a new column for the values of an expression."""
        return cls(value.type, value.nullable, name, metadata=metadata, text=name)

    @classmethod
    def of_field(cls, field: StructField) -> Attribute:
        metadata = field.metadata or None
        return cls(field.dataType, field.nullable, field.name, metadata=metadata, text=field.name)

    def as_field(self) -> StructField:
        return StructField(self.name, self.type, self.nullable, dict(self.metadata or {}))

    def renewed(self) -> Attribute:
        return replace(self, id=next(_ids))

    def __hash__(self) -> int:
        return self.id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Attribute) and other.id == self.id

    @cached_property
    def references(self) -> frozenset[int]:
        return frozenset([self.id])


@dataclass(frozen=True, eq=False)
class Literal(Expr):
    """A constant of an atomic type, or a null of any.

    A date is a `date`. A timestamp is a naive `datetime`, in UTC unless it has no zone. A day-time
    interval is an int of microseconds, a year-month interval an int of months, and a calendar
    interval a tuple of months, days and microseconds.
    """

    value: Any = None

    def identity(self) -> tuple[Any, ...]:
        return (repr(self.value),)


@dataclass(frozen=True)
class Kernel:
    """A Python function for what DuckDB cannot do exactly. It gets `constants` first."""

    function: Callable[..., Any]
    constants: tuple[Any, ...] = ()
    takes_arrays: bool = False
    takes_nulls: bool = False


@dataclass(frozen=True, eq=False)
class Op(Expr):
    """DuckDB's SQL with a slot for each argument: `{0}`, `{1}` and so on."""

    template: str = ""
    can_raise: bool = False

    def identity(self) -> tuple[Any, ...]:
        return (self.template,)

    @cached_property
    def weight(self) -> int:
        uses = (self.template.count(f"{{{at}}}") * arg.weight for at, arg in enumerate(self.args))
        return len(self.template) + sum(uses)

    @cached_property
    def may_fail(self) -> bool:
        return self.can_raise or any(arg.may_fail for arg in self.args)


@dataclass(frozen=True, eq=False)
class KernelCall(Expr):
    kernel: Kernel = field(kw_only=True)

    def identity(self) -> tuple[Any, ...]:
        return self.kernel.function, repr(self.kernel.constants)

    @cached_property
    def may_fail(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class Fail(Expr):
    """Raises an error whose message is the arguments, which are strings, end to end."""

    error: str = "SparkRuntimeException"
    """The name of a class in `sql.errors`."""
    condition: str = ""
    site: str = ""

    def identity(self) -> tuple[Any, ...]:
        return (self.condition,)

    @cached_property
    def may_fail(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class Variable(Expr):
    """A parameter of a lambda."""

    key: str = ""

    def identity(self) -> tuple[Any, ...]:
        return (self.key,)


@dataclass(frozen=True, eq=False)
class Position(Expr):
    """Where a row is: the number of its "partition", or its "row" number there, from 0."""

    of: str = "row"

    def identity(self) -> tuple[Any, ...]:
        return (self.of,)


@dataclass(frozen=True, eq=False)
class FileName(Expr):
    """The file from which a row was read."""


@dataclass(frozen=True, eq=False)
class QueryTime(Expr):
    """The instant at which the query began."""


@dataclass(frozen=True, eq=False)
class AggregateCall(Expr):
    """An aggregate that DuckDB has. Spark's aggregates are expressions over these.

    The last argument is a filter on the rows. In both templates `{distinct}` marks the place of
    DISTINCT, and `{over}` that of the FILTER and OVER clauses.
    """

    template: str = ""
    merge: str | None = None
    """Combines the results for parts of the rows, `{0}`. None if all the rows are needed."""
    distinct: bool = False
    sees_order: bool = False
    of_few_rows: str | None = None
    """A template that rounds less than the usual one, but holds all of a group's values."""

    def identity(self) -> tuple[Any, ...]:
        return self.template, self.distinct

    def merging(self, results: Expr, where: Expr) -> AggregateCall:
        """Return the aggregate that combines this one's results."""
        assert self.merge is not None
        return replace(self, template=self.merge, of_few_rows=None, args=(results, where))


@dataclass(frozen=True, eq=False)
class RankingCall(Expr):
    """A function that works only over a window, such as `rank` or `lag`."""

    template: str = ""
    takes_frame: bool = False

    def identity(self) -> tuple[Any, ...]:
        return (self.template,)


@dataclass(frozen=True, eq=False)
class SortKey(Expr):
    ascending: bool = True
    nulls_first: bool = True

    def identity(self) -> tuple[Any, ...]:
        return self.ascending, self.nulls_first


@dataclass(frozen=True)
class Frame:
    """The rows of a window, by their distance from the current row. None means no bound."""

    unit: str
    """Either "ROWS" or "RANGE"."""
    start: Any
    end: Any


@dataclass(frozen=True, eq=False)
class WindowCall(Expr):
    """Its arguments are those of `function`, then the partition keys, then the sort keys."""

    function: AggregateCall | RankingCall = field(kw_only=True)
    """The function, without its arguments."""
    key_count: int = 0
    order_count: int = 0
    frame: Frame | None = None

    def identity(self) -> tuple[Any, ...]:
        return self.function, self.key_count, self.order_count, self.frame

    @property
    def inputs(self) -> tuple[Expr, ...]:
        return self.args[: len(self.args) - self.key_count - self.order_count]

    @property
    def keys(self) -> tuple[Expr, ...]:
        return self.args[len(self.inputs) :][: self.key_count]

    @property
    def orders(self) -> tuple[Expr, ...]:
        return self.args[len(self.args) - self.order_count :]


@dataclass(frozen=True, eq=False)
class Generator(Expr):
    """Gives a row for each element of its argument, an array.

    With one name, the element is the column. With several, it is a struct of the columns.
    """

    names: tuple[str, ...] = ("col",)
    is_struct: bool = False

    def identity(self) -> tuple[Any, ...]:
        return self.names, self.is_struct


@dataclass(frozen=True, eq=False)
class Grouping(Expr):
    """A bit for each argument, or else for each key: 1 where a rollup has left that key out."""


@dataclass(frozen=True, eq=False)
class PythonCall(Expr):
    """A call of one of the program's own functions."""

    function: Any = None
    keywords: tuple[str, ...] = ()

    def identity(self) -> tuple[Any, ...]:
        return id(self.function), self.keywords

    @cached_property
    def may_fail(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class OuterColumn(Expr):
    """A column of the query around a subquery."""

    column: Attribute = field(kw_only=True)

    def identity(self) -> tuple[Any, ...]:
        return (self.column.id,)


@dataclass(frozen=True, eq=False)
class SubqueryCall(Expr):
    """A resolved `syntax.Subquery`. It is turned into a join as soon as its plan node is made."""

    kind: str = "scalar"
    plan: Any = None

    def identity(self) -> tuple[Any, ...]:
        return self.kind, id(self.plan)
