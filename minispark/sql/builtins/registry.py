"""The table of built-in functions, and the conversion of their arguments.

A function is a Python function from an `Env` and typed arguments to a typed expression. Its
parameters say how many arguments it takes. A lambda arrives as a `Closure`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol, TypeVar

from .. import types as t
from ..expressions import build as b
from ..expressions.build import Env
from ..expressions.casts import cast
from ..expressions.coercion import common_type, holds
from ..expressions.typed import Expr, Literal, Variable
from ..types import DataType

Builder = Callable[..., Expr]
F = TypeVar("F", bound=Builder)
Accepted = DataType | type[DataType] | tuple[DataType | type[DataType], ...] | None
"""A type to cast to, a class of types, a choice of those, or None for any type."""

# A module is imported only when the earlier ones lack a name, so that a small query starts quickly.
MODULES = ["predicates", "arithmetic", "aggregates", "windows", "generators", "positions"]
MODULES += ["items", "statistics"]
MODULES += ["text.strings", "text.search", "rounding", "maths", "text.patterns"]
MODULES += ["text.encodings", "hashes", "session"]
MODULES += ["times.clocks", "times.fields", "times.calendar", "times.patterns"]
MODULES += ["times.windows", "times.sequences"]
MODULES += ["containers.arrays", "containers.sets", "containers.maps", "containers.higher_order"]
MODULES += ["documents.json_paths", "documents.json", "documents.csv"]
_DEFAULTS: dict[type, DataType] = {
    t.NumericType: b.DOUBLE,
    t.IntegralType: b.INT,
    t.DecimalType: t.DecimalType(38, 18),
    t.DatetimeType: b.TIMESTAMP,
}


class Closure(Protocol):
    """A lambda, whose body is resolved once the types of its parameters are known."""

    arity: int
    around: tuple[Expr, ...]
    """The parameters of the lambdas that this one is inside."""

    def __call__(self, *parameters: tuple[DataType, bool]) -> tuple[list[Variable], Expr]:
        """Take each parameter's type and whether it can be null. Return them and the body."""


@dataclass(frozen=True)
class Builtin:
    build: Builder
    takes: Sequence[Accepted]
    """What each argument is converted to. The last entry serves for any further ones."""
    shown: str | Callable[..., str] | None
    """The column's name: a format of the arguments' names, or a function of them.

    A format may also use `{name}`, the name by which the function was called.
    """
    defaults: Sequence[str]
    """How the optional arguments show in the column's name when they are left out."""
    is_aggregate: bool

    @property
    def arity(self) -> range:
        code = self.build.__code__
        most, takes_any_number = code.co_argcount - 1, code.co_flags & 0x04
        least = most - len(self.build.__defaults__ or ())
        return range(least, 2**31 if takes_any_number else most + 1)

    @property
    def takes_lambdas(self) -> bool:
        return any("Closure" in str(kind) for kind in self.build.__annotations__.values())

    def name_of_call(self, name: str, texts: Sequence[str]) -> str:
        texts = [*texts, *self.defaults[len(texts) - self.arity.start :]]
        if self.shown is None:
            return f"{name}({', '.join(texts)})"
        if isinstance(self.shown, str):
            return self.shown.format(*texts, name=name)
        return self.shown(*texts)


_table: dict[str, Builtin] = {}


def builtin(
    *names: str,
    takes: Sequence[Accepted] = (),
    shown: str | Callable[..., str] | None = None,
    defaults: Sequence[str] = (),
    is_aggregate: bool = False,
) -> Callable[[F], F]:
    """Register a function under its names. `env.function` tells it which was used."""

    def register(build: F) -> F:
        _table.update(dict.fromkeys(names, Builtin(build, takes, shown, defaults, is_aggregate)))
        return build

    return register


def find(name: str) -> Builtin | None:
    for module in MODULES:
        if name not in _table:
            import_module(f"{__package__}.{module}")
    return _table.get(name)


def names() -> list[str]:
    find("")
    return sorted(_table)


def call(env: Env, name: str, *args: Any) -> Expr:
    """Apply a built-in function to typed arguments, as a query would."""
    function = find(name)
    assert function is not None
    env = Env(env.options, env.site, name)
    if len(args) not in (arity := function.arity):
        wanted = f"{arity.start} to {arity[-1]}" if len(arity) > 1 else arity.start
        wanted = f"at least {arity.start}" if arity.stop == 2**31 else wanted
        env.reject(
            f"it takes {wanted} arguments, not {len(args)}", "WRONG_NUM_ARGS.WITHOUT_SUGGESTION"
        )
    if not function.takes_lambdas and not all(isinstance(arg, Expr) for arg in args):
        env.reject("it does not take a lambda", "INVALID_LAMBDA_FUNCTION_CALL")
    converted = list(args)
    for at, arg in enumerate(args if function.takes else ()):
        if isinstance(arg, Expr):
            converted[at] = implicit(env, arg, function.takes[min(at, len(function.takes) - 1)])
    return function.build(env, *converted)


def implicit(env: Env, value: Expr, accepted: Accepted) -> Expr:
    """Convert an argument as Spark would, with no cast in the query."""
    if accepted is None:
        return value
    choices = accepted if isinstance(accepted, tuple) else (accepted,)
    for choice in choices:
        if isinstance(value.type, choice) if isinstance(choice, type) else value.type == choice:
            return value
    for choice in choices:
        target = _DEFAULTS.get(choice) if isinstance(choice, type) else choice
        if target is None and value.type == b.NULL:
            target = {t.ArrayType: t.ArrayType(b.NULL), t.MapType: t.MapType(b.NULL, b.NULL)}.get(
                choice  # type: ignore[arg-type]
            )
        is_family = isinstance(choice, type) and value.type not in (b.STRING, b.NULL)
        if target is not None and not is_family and _converts(value.type, target):
            return cast(env, value, target).named(value.text)
    wanted = " or ".join(
        choice.__name__.removesuffix("Type").upper()
        if isinstance(choice, type)
        else b.type_name(choice)
        for choice in choices
    )
    env.reject(f'"{value.text}" has the type "{b.type_name(value.type)}", where {wanted} is needed')


def _converts(source: DataType, target: DataType) -> bool:
    if source == b.NULL:
        return True
    if isinstance(source, t.ArrayType) and isinstance(target, t.ArrayType):
        return source.elementType == target.elementType or _converts(
            source.elementType, target.elementType
        )
    if not isinstance(source, t.AtomicType) or not isinstance(target, t.AtomicType):
        return False
    families = (t.NumericType, t.DatetimeType, t.DayTimeIntervalType, t.YearMonthIntervalType)
    return b.STRING in (source, target) or any(
        isinstance(source, family) and isinstance(target, family) for family in families
    )


def unified(env: Env, values: Sequence[Expr], strings: bool = True) -> list[Expr]:
    """Cast the values to the one type that can hold them all."""
    kind = common_type(env, (value.type for value in values), strings)
    if kind is None:
        found = ", ".join(dict.fromkeys(f'"{b.type_name(value.type)}"' for value in values))
        env.reject(f"the types {found} have no common type", "DATATYPE_MISMATCH.DATA_DIFF_TYPES")
    return [cast(env, value, kind).named(value.text) for value in values]


def constant(env: Env, value: Expr, what: str) -> Any:
    """Return the value of an argument that minispark needs to know when the plan is made."""
    if not isinstance(value, Literal):
        env.refuse(f"{env.function} with {what} that is not a literal", "pass a literal")
    return value.value


def orderable(env: Env, value: Expr) -> Expr:
    """Return a value that sorts and compares as Spark's does, or reject its type."""
    if holds(value.type, t.MapType, t.CalendarIntervalType):
        env.reject(
            f'"{value.text}" has the type "{b.type_name(value.type)}", which has no order',
            "DATATYPE_MISMATCH.INVALID_ORDERING_TYPE",
        )
    return b.sortable(value)
