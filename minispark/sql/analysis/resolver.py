"""Turns the expressions that a program wrote into typed ones, named as Spark names them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

from .. import types as t
from ..builtins import registry
from ..builtins.aggregates import aggregate
from ..builtins.items import field_named, item
from ..builtins.time_arithmetic import operation_name
from ..errors import AnalysisException
from ..expressions import build as b
from ..expressions import literals
from ..expressions import syntax as s
from ..expressions.build import Env
from ..expressions.casts import cast
from ..expressions.typed import (
    AggregateCall,
    Attribute,
    Expr,
    Generator,
    OuterColumn,
    PythonCall,
    SortKey,
    SubqueryCall,
    Variable,
)
from ..logical.nodes import Item
from ..logical.python_function import Calling
from .scope import Scope, quoted
from .windows import over

_EQUALITIES = ("=", "<=>")


@dataclass(frozen=True)
class Resolver:
    scope: Scope
    functions: Mapping[str, object] = field(default_factory=dict)
    """The program's registered functions, by their names in lower case."""
    session: Any = None
    """The session in whose catalog a subquery finds its tables."""
    variables: Mapping[str, Expr] = field(default_factory=dict)

    def value(self, node: s.Syntax) -> Expr:
        env = Env(self.scope.options, node.site)
        match node:
            case s.Name():
                return self._name(env, node)
            case s.Bound():
                return self._bound(env, node)
            case s.Value():
                return literals.of_value(node.value, node.type, env.zone)
            case s.Call():
                return self._call(env, node)
            case s.Cast():
                child, word = self.value(node.child), "TRY_CAST" if node.is_try else "CAST"
                text = f"{word}({child.text} AS {b.type_name(node.type)})"
                return cast(env, child, node.type, node.is_try).named(text)
            case s.Item():
                return item(env, self.value(node.child), self.value(node.key))
            case s.Alias():
                child = self.value(node.child)
                return child.named(f"{child.text} AS {node.names[0]}")
            case s.Over():
                keys, orders = self.values(node.keys), self.orders(node.orders)
                return over(env, self.value(node.function), keys, orders, node.frame)
            case s.UdfCall():
                return self._udf(node)
            case s.Subquery():
                return self._subquery(env, node)
            case s.Order():
                env.reject("asc and desc belong only in a sort", "UNSUPPORTED_EXPR_FOR_OPERATOR")
            case s.Lambda():
                env.reject(
                    "only a higher-order function takes a lambda", "INVALID_LAMBDA_FUNCTION_CALL"
                )
        env.reject("* cannot stand for one value", "INVALID_USAGE_OF_STAR_OR_REGEX")

    def values(self, nodes: Iterable[s.Syntax]) -> list[Expr]:
        """Resolve a list of expressions, in which a star stands for many."""
        return [value for _, value in self._expanded(nodes)]

    def condition(self, node: s.Syntax, role: str = "FILTER") -> Expr:
        value, env = self.value(node), Env(self.scope.options, node.site)
        if value.type not in (b.BOOLEAN, b.NULL):
            env.reject(
                f'the condition "{value.text}" is a "{b.type_name(value.type)}", not a BOOLEAN',
                f"DATATYPE_MISMATCH.{role}_NOT_BOOLEAN",
            )
        return cast(env, value, b.BOOLEAN)

    def orders(self, nodes: Iterable[s.Syntax]) -> list[Expr]:
        found: list[Expr] = []
        for node in nodes:
            order = node if isinstance(node, s.Order) else s.Order(node, site=node.site)
            found += (self.sort_key(value, order) for value in self.values([order.child]))
        return found

    def sort_key(self, value: Expr, order: s.Order) -> Expr:
        key = registry.orderable(Env(self.scope.options, order.site), value)
        direction = "ASC" if order.ascending else "DESC"
        text = f"{value.text} {direction} NULLS {'FIRST' if order.nulls_first else 'LAST'}"
        return SortKey(key.type, True, order.ascending, order.nulls_first, args=(key,), text=text)

    def items(self, nodes: Iterable[s.Syntax]) -> list[Item]:
        """Resolve the columns of a projection, and name them.

        A later column may use the alias of an earlier one.
        """
        found: list[Item] = []
        aliases = dict(self.scope.aliases)
        resolver = replace(self, scope=replace(self.scope, aliases=aliases))
        for written in nodes:
            for node, value in resolver._expanded([written], keeps_aliases=False):
                found += _named(Env(self.scope.options, written.site), node, value)
                if isinstance(node, s.Alias) and not isinstance(value, Generator):
                    name = node.names[0]
                    aliases[self.scope.options.fold(name)] = value.named(name)
        return found

    def _expanded(
        self, nodes: Iterable[s.Syntax], keeps_aliases: bool = True
    ) -> Iterator[tuple[s.Syntax, Expr]]:
        for node in nodes:
            if isinstance(node, s.Columns):
                yield from self._expanded(node.items)
            elif isinstance(node, s.Star):
                yield from ((s.Name((v.text,), site=node.site), v) for v in self._star(node))
            else:
                inner = node
                while isinstance(inner, s.Alias) and not keeps_aliases:
                    inner = inner.child
                yield node, self.value(inner)

    def _star(self, star: s.Star) -> Sequence[Expr]:
        scope, env = self.scope, Env(self.scope.options, star.site)
        found: Sequence[Expr] = scope.columns
        if star.qualifier:
            every = dict.fromkeys([*scope.hidden, *scope.columns])
            found = [column for column in every if scope.is_in(column, star.qualifier)]
        if star.qualifier and not found:
            struct = self.value(s.Name(star.qualifier, site=star.site))
            if not isinstance(struct.type, t.StructType):
                env.reject(f"{quoted(star.qualifier)} is not a struct", "INVALID_STAR_EXPANSION")
            names = struct.type.fieldNames()
            found = [b.field_of(struct, at).named(name) for at, name in enumerate(names)]
        excepted = self.values(star.excepted)
        if any(value not in found for value in excepted):
            env.refuse("* EXCEPT of a nested field", "use dropFields")
        return [
            value.named(value.name) if isinstance(value, Attribute) else value
            for value in found
            if value not in excepted
        ]

    def _name(self, env: Env, name: s.Name) -> Expr:
        found: tuple[Expr, Sequence[str]] | None = None
        if variable := self.variables.get(env.options.fold(name.parts[0])):
            found = variable, name.parts[1:]
        found = found or self.scope.find(name)
        if not found and self.scope.outer and (found := self.scope.outer.find(name)):
            found = _from_outside(found[0]), found[1]
        if found is None:
            if name.parts[0].lower() in ("current_date", "current_timestamp", "current_user"):
                return self.value(s.Call(name.parts[0], site=name.site))
            raise self.scope.unresolved(name)
        value, fields = found
        for part in fields:
            value = field_named(env, value, part)
        return value

    def _bound(self, env: Env, bound: s.Bound) -> Expr:
        if column := self.scope.find_bound(bound):
            return column
        if self.scope.outer and (column := self.scope.outer.find_bound(bound)):
            return _from_outside(column)
        name = bound.attribute.name
        if any(column.name == name for column in self.scope.columns):
            env.reject(
                f"the column {quoted([name])} is from another DataFrame, or from this one before "
                f"the column was replaced. To use the present one, write col({name!r})",
                "MISSING_ATTRIBUTES.RESOLVED_ATTRIBUTE_APPEAR_IN_OPERATION",
            )
        env.reject(
            f"the column {quoted([name])} is from another DataFrame; join with that one first",
            "MISSING_ATTRIBUTES.RESOLVED_ATTRIBUTE_MISSING_FROM_INPUT",
        )

    def _call(self, env: Env, call: s.Call) -> Expr:
        name = call.name.lower()
        if registered := self.functions.get(name):
            return self._udf(s.UdfCall(registered, call.args, site=call.site))
        if name == "not" and isinstance(test := call.args[0], s.Subquery) and test.kind == "in":
            return self._subquery(env, replace(test, kind="not in"))
        if name == "struct":
            return self._struct(call)
        function = registry.find(name)
        if function is None:
            _unknown(env, name)
        inner = self
        if function.is_aggregate and self.scope.ungrouped:
            inner = replace(self, scope=self.scope.ungrouped)
        args = inner._arguments(name, call)
        result = registry.call(env, name, *args)
        texts = [arg.text for arg in args]
        if call.distinct:
            texts[0] = f"DISTINCT {texts[0]}"
        text = operation_name(name, args) or function.name_of_call(name, texts)
        if call.distinct or call.filter:
            if not function.is_aggregate:
                env.reject(
                    f"{name} is not an aggregate",
                    "INVALID_SQL_SYNTAX.FUNCTION_WITH_UNSUPPORTED_SYNTAX",
                )
            where = inner.condition(call.filter) if call.filter else b.TRUE
            result = result.rewritten(lambda part: _restricted(env, part, call.distinct, where))
            text += f" FILTER (WHERE {where.text})" if call.filter else ""
        return result.named(text)

    def _arguments(self, name: str, call: s.Call) -> list[Expr | _Closure]:
        nodes = call.args
        if name == "count" and not call.distinct and len(nodes) == 1:
            is_star = isinstance(nodes[0], s.Star | s.Columns)
            nodes = (s.Value(1, site=call.site),) if is_star else nodes
        if name in _EQUALITIES and len(self.scope.plans) == 2:
            # In `df.join(df, df.a == df.b)`, each operand means the side that it is written on.
            sides = (replace(self, scope=replace(self.scope, side=side)) for side in (0, 1))
            return [side.value(node) for side, node in zip(sides, nodes, strict=True)]
        args: list[Expr | _Closure] = []
        for node in nodes:
            args += [_Closure(self, node)] if isinstance(node, s.Lambda) else self.values([node])
        return args

    def _struct(self, call: s.Call) -> Expr:
        fields = list(self._expanded(call.args))
        names = [_own_name(node, value) or f"col{at}" for at, (node, value) in enumerate(fields, 1)]
        values = [value for _, value in fields]
        return b.struct_of(names, values).named(f"struct({', '.join(v.text for v in values)})")

    def _udf(self, call: s.UdfCall) -> Expr:
        function, args = call.function.frozen(), self.values(call.args)
        labels = [""] * (len(args) - len(call.keywords)) + [f"{k} => " for k in call.keywords]
        texts = (label + arg.text for label, arg in zip(labels, args, strict=True))
        text = f"{function.name}({', '.join(texts)})"
        if function.calling is Calling.AGGREGATE:
            args = [
                aggregate(
                    "list({0}){over}", t.ArrayType(arg.type), arg, merge=None, sees_order=True
                )
                for arg in args
            ]
        return PythonCall(function.returns, True, function, call.keywords, args=(*args,), text=text)

    def _subquery(self, env: Env, node: s.Subquery) -> Expr:
        values, plan = self.values(node.values), node.analyse(self)
        if node.kind == "exists":
            return SubqueryCall(b.BOOLEAN, False, node.kind, plan, text="exists()")
        if len(values) == 1 < len(plan.output) and isinstance(values[0].type, t.StructType):
            values = [b.field_of(values[0], at) for at in range(len(values[0].type.fields))]
        if len(plan.output) != (len(values) or 1):
            env.reject(
                f"the subquery has {len(plan.output)} columns, and needs {len(values) or 1}",
                "INVALID_SUBQUERY_EXPRESSION.SCALAR_SUBQUERY_RETURN_MORE_THAN_ONE_OUTPUT_COLUMN",
            )
        if node.kind == "scalar":
            return SubqueryCall(plan.output[0].type, True, node.kind, plan, text="scalarsubquery()")
        text = f"({', '.join(value.text for value in values)} IN (listquery()))"
        text = f"(NOT {text})" if node.kind == "not in" else text
        return SubqueryCall(b.BOOLEAN, False, node.kind, plan, args=(*values,), text=text)


class _Closure:
    def __init__(self, resolver: Resolver, node: s.Lambda) -> None:
        self._resolver = resolver
        self._node = node
        self.arity = len(node.parameters)
        self.around = tuple(resolver.variables.values())
        self.text = "lambdafunction()"

    def __call__(self, *parameters: tuple[t.DataType, bool]) -> tuple[list[Variable], Expr]:
        resolver, names = self._resolver, self._node.parameters
        if len(parameters) != self.arity:
            Env(resolver.scope.options, self._node.site).reject(
                f"the lambda has {self.arity} parameters, and needs {len(parameters)}",
                "INVALID_LAMBDA_FUNCTION_CALL.NUM_ARGS_MISMATCH",
            )
        own = [
            b.variable(*parameter, self.around, at).named("namedlambdavariable()")
            for at, parameter in enumerate(parameters)
        ]
        named = dict(zip(map(resolver.scope.options.fold, names), own, strict=True))
        body = replace(resolver, variables={**resolver.variables, **named}).value(self._node.body)
        if any(isinstance(part, PythonCall) and part.has(Variable) for part in body.walk()):
            Env(resolver.scope.options, self._node.site).reject(
                "a udf cannot be called on a lambda's parameter",
                "UNSUPPORTED_FEATURE.LAMBDA_FUNCTION_WITH_PYTHON_UDF",
            )
        self.text = f"lambdafunction({', '.join(part.text for part in (body, *own))})"
        return own, body


def _from_outside(value: Expr) -> Expr:
    def mark(part: Expr) -> Expr | None:
        is_column = isinstance(part, Attribute)
        return OuterColumn(part.type, part.nullable, column=part) if is_column else None  # type: ignore[arg-type]

    return value.rewritten(mark).named(value.text)


def _unknown(env: Env, name: str) -> NoReturn:
    from difflib import get_close_matches

    from ..builtins.spark_names import SPARK_FUNCTIONS

    if name in SPARK_FUNCTIONS:
        env.refuse(f"the function {name}")
    nearest = ", ".join(get_close_matches(name, registry.names()))
    raise AnalysisException(
        f"There is no function {quoted([name])}.{f' Did you mean {nearest}?' if nearest else ''}"
        f"\n  at {env.site}",
        "UNRESOLVED_ROUTINE",
    )


def _restricted(env: Env, part: Expr, distinct: bool, where: Expr) -> Expr | None:
    """Apply DISTINCT and FILTER to one of the aggregates that a function is made of."""
    if not isinstance(part, AggregateCall):
        return None
    if distinct and "{distinct}" not in part.template and "DISTINCT" not in part.template:
        env.refuse("DISTINCT in this aggregate", "drop the duplicates first")
    conditions = b.all_of([*b.split(where), *b.split(part.args[-1])])
    return replace(part, distinct=distinct, args=(*part.args[:-1], conditions))


def _own_name(node: s.Syntax, value: Expr) -> str | None:
    """Return the name of an expression that is a column, a field or an alias."""
    match node:
        case s.Alias():
            return node.names[0]
        case s.Name():
            return node.parts[-1]
        case s.Bound():
            return value.text
        case s.Item(key=s.Value(value=str(name))) if value.text.endswith(f".{name}"):
            return name
    return None


def _named(env: Env, node: s.Syntax, value: Expr) -> list[Item]:
    if isinstance(value, Generator):
        names = node.names if isinstance(node, s.Alias) else value.names
        if len(names) != len(value.names):
            env.reject(
                f"{value.text} makes {len(value.names)} columns, and was given {len(names)} names",
                "UDTF_ALIAS_NUMBER_MISMATCH",
            )
        parts = [b.field_of(value, at) for at in range(len(names))] if value.is_struct else [value]
        return [(Attribute.of(name, part), part) for name, part in zip(names, parts, strict=True)]
    if isinstance(node, s.Alias):
        if len(node.names) > 1:
            env.reject("only a generator takes several names", "MULTI_ALIAS_WITHOUT_GENERATOR")
        inherited = value.metadata if isinstance(value, Attribute) else None
        metadata = inherited if node.metadata is None else node.metadata
        return [(Attribute.of(node.names[0], value, metadata), value)]
    if isinstance(node, s.Name | s.Bound) and isinstance(value, Attribute):
        is_lateral = value.text.lower() != value.name.lower()
        return [
            (
                Attribute.of(value.text, value) if is_lateral else replace(value, name=value.text),
                value,
            )
        ]
    column = node
    while isinstance(column, s.Cast):
        column = column.child
    name = column.parts[-1] if isinstance(column, s.Name) else value.text
    name = column.attribute.name if isinstance(column, s.Bound) else name
    return [(Attribute.of(name, value), value)]
