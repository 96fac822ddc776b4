"""Resolves calls and attributes while a function is traced: it inlines, folds or emits them."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import operator
import sys
import types
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from ...accumulators import Accumulator, adds_ints
from ...broadcast import Broadcast
from ...columnar import value_types
from ...plan.purity import effects_of
from ...row import Row, row_type
from ...taskcontext import TaskContext
from .. import ir, liveness, primitives, reasons
from ..ir import Literal, NotCompiled, Value
from . import mutation, pure_functions, stand_ins
from .instances import Instances
from .ir_builder import (
    UNBOUND,
    BoundMethod,
    Closure,
    IRBuilder,
    IteratorValue,
    ListBuilder,
    LocalTally,
    Symbol,
)
from .opaque_calls import OpaqueCalls, writes_output

Keywords = dict[str, Symbol]

_MISSING = object()
_SPECIAL_METHODS: dict[str, Any] = {
    "__contains__": operator.contains, "__getitem__": operator.getitem, "__len__": len,
}  # fmt: skip
_SINGLETONS = (None, True, False)
_TAKE_ANY_NUMBER = (max, min, range, divmod, pow)
_READ_TO_THE_END = (list, tuple, set, dict, sorted, sum, min, max, primitives.Method("join"))
_KEYS, _VALUES = (primitives.Listed(primitives.Method(name)) for name in ("keys", "values"))
_TAKES_MORE = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
_GETTERS = (operator.itemgetter, operator.attrgetter)
_MAKE_LISTS = (list, sorted, primitives.sort_by, primitives.Method("split"))
_FACTORIES = (int, float, str, bool, list, set, dict, tuple, Counter)


class CallResolver:
    def __init__(
        self,
        out: IRBuilder,
        instances: Instances,
        inline: Callable[[Closure, Keywords], Symbol],
        rebind: Callable[[Symbol, Symbol], None],
    ) -> None:
        """`rebind` gives a new symbol to every variable that holds an old one."""
        self._out = out
        self._rebind = rebind
        self._inline = inline
        self._instances = instances
        self.opaque: OpaqueCalls | None = None
        """Only a step's own function may make opaque calls."""
        self._tuples: dict[Symbol, list[Symbol]] = {}
        """The items of each tuple that the function has written out."""
        self._lists: set[Symbol] = set()
        """The values that are known to be lists."""
        self._keywords: dict[Symbol, Keywords] = {}
        """The entries of each `**kwargs`."""
        self._attributes: dict[Symbol, tuple[ir.Call, str]] = {}
        """For each attribute, which may yet be called, the instruction that reads it."""
        self._methods: set[Symbol] = set()
        """The attributes that have been called."""

    def captured(self, value: Any, name: str | None = None) -> Literal:
        """Wraps a value from outside the function, and records it for `planner` to guard."""
        if name:
            self._out.names.add(name)
        if value is next or value is StopIteration:  # These are looked for under any other name.
            self._out.names.add(value.__name__)
        is_container = isinstance(value, list | set | dict | tuple)
        is_array = hasattr(type(value), "__array_interface__")
        if (is_container or is_array) and not value_types.is_immutable(value):
            self._out.reads[id(value)] = value
        return Literal(value)

    def note_module(self, scope: dict[str, Any]) -> None:
        """Records the module of these globals. A function pickled by value has private ones."""
        name = scope.get("__name__", "")
        if getattr(sys.modules.get(name), "__dict__", None) is scope:
            self._out.modules.add(name)

    def apply(
        self, function: Callable[..., Any], operands: list[Symbol], named: Keywords | None = None
    ) -> Symbol:
        """Emits a call of a pure function, or makes the call now if all its arguments are known."""
        named = named or {}
        if function is operator.is_:
            return self._identity(*operands)
        is_consumer = pure_functions.is_consumer(function)
        if function in (min, max) and len(operands) > 1:
            is_consumer = False
        to_the_end = pure_functions.is_among(function, _READ_TO_THE_END)
        items = functools.partial(self._out.items, to_the_end=to_the_end)
        read = items if is_consumer else self._out.data
        if function is operator.contains:
            operands = [self._searched(operands[0]), *operands[1:]]
        first = len(self._out.operands)
        values = [*map(read, operands), *map(self._out.data, named.values())]
        if function is operator.getitem and isinstance(values[0], Literal):
            _refuse_inserting(values[0].value)
        if pure_functions.writes_in_place(function, len(operands), named):
            raise NotCompiled("writes into an array", "leave out `out`, and use the result")
        dtype = operands[-1] if function == primitives.Method("astype") else named.get("dtype")
        self._out.by_value |= isinstance(dtype, Literal) and _has_no_column(dtype.value)
        if any(_is_hook(name, value) for name, value in named.items()):
            raise NotCompiled(
                "is given a class of its own", "make the object from the result instead"
            )
        if pure_functions.is_among(function, pure_functions.ITERATORS):
            listed = self._out.call(primitives.Listed(function), *values, keywords=tuple(named))
            return IteratorValue(listed, self._out.loop, tuple(self._out.operands[first:]))
        result = self._fold(function, values, tuple(named)) or self._out.call(
            function, *values, keywords=tuple(named)
        )
        if function is primitives.make_tuple:
            self._tuples[result] = list(values)
        elif pure_functions.is_among(function, _MAKE_LISTS):
            self._lists.add(result)
        key = getattr(values[0], "value", None) if len(values) == 2 else None
        if function is primitives.make_dict and type(key) is str:
            self._keywords[result] = {key: values[1]}
        return result

    def _searched(self, container: Symbol) -> Symbol:
        """Returns what `in` searches. For `x in table.keys()` that is the table itself."""
        for call in self._out.block.instructions if isinstance(container, IteratorValue) else ():
            if isinstance(call, ir.Call) and call.result is getattr(container, "items", None):
                if call.function == _VALUES:
                    return self._out.items(container)
                if call.function == _KEYS:
                    self._out.items(container)
                    _only_check(call, "keys")
                    return call.arguments[0]
        return container

    def update(self, operation: Callable[[Any, Any], Any], left: Symbol, right: Symbol) -> Symbol:
        is_list = left.cls is list if isinstance(left, ListBuilder) else left in self._lists
        if is_list and operation is operator.add:
            items = self._out.call(primitives.extension, self._out.items(right))
            return self.change(left, "extend", [items])
        if is_accumulator(left) and isinstance(left, Literal) and operation is operator.add:
            self._accumulate(left.value, right)
            return left
        self._out.by_value |= isinstance(left, ListBuilder)
        if isinstance(left, Literal) and not value_types.is_immutable(left.value):
            raise NotCompiled(f"changes a captured {type(left.value).__name__}", reasons.RETURN_IT)
        return self.apply(primitives.InPlace(operation), [left, right])

    def change(
        self, target: Symbol, name: str, arguments: list[Symbol], named: Keywords | None = None
    ) -> Symbol:
        """Traces a method that works in place, and returns the receiver as it is afterwards."""
        changed = mutation.change(self._out, target, name, arguments, named or {})
        if changed is not target or isinstance(target, LocalTally):
            self._lists.update([changed] if target in self._lists else ())
            self._rebind(target, changed)
        return changed

    def _accumulate(self, accumulator: Accumulator[Any], term: Symbol) -> None:
        if not adds_ints(accumulator):
            raise NotCompiled(
                "adds to an accumulator that is not a sum of ints", "use sum or aggregate instead"
            )
        self._out.additions += 1
        self._out.emit(ir.Append(self._out.terms_of(accumulator), self._out.data(term)))

    def attribute(self, owner: Symbol, name: str) -> Symbol:
        if is_accumulator(owner):
            if name != "add":
                raise NotCompiled("only the driver can do", "in a task, only add to an accumulator")
            return BoundMethod(owner, name)
        if isinstance(owner, ListBuilder) and name in ("index", "count", "get"):
            return BoundMethod(self._out.data(owner), name)
        if not isinstance(owner, Literal):
            return self._attribute_of_row(owner, name)
        value = owner.value
        self._note_owner(value)
        if isinstance(value, Broadcast) and name == "value":
            return Literal(value.value)  # The broadcast was recorded, which covers its contents.
        if isinstance(value, types.ModuleType | Broadcast) or value_types.is_data_type(type(value)):
            if not hasattr(value, name):
                if value is None and hasattr(TaskContext, name):  # The driver has no task.
                    raise NotCompiled("is known only in a task", "use mapPartitionsWithIndex")
                raise NotCompiled("does not exist", "check the name")
            if not isinstance(value, type) or _is_plain_on_class(value, name):
                return self.captured(getattr(value, name), name)
        found = inspect.getattr_static(value, name, _MISSING)
        if isinstance(found, property) and found.fget and not isinstance(value, type):
            return self.call(Literal(found.fget), [owner], {})
        binds = (types.FunctionType, staticmethod, classmethod, types.MemberDescriptorType)
        is_plain = isinstance(found, binds) or not hasattr(found, "__get__")
        is_hooked = isinstance(type(value).__getattribute__, types.FunctionType)
        if found is _MISSING or is_hooked or not is_plain:
            raise reasons.refusal_of(value, "is an attribute that the compiler cannot follow")
        return self.captured(getattr(value, name), name)

    def _attribute_of_row(self, owner: Symbol, name: str) -> Symbol:
        _, code = self._instances.code_of(owner, name) or (None, None)
        if isinstance(code, property):
            return self.call(Literal(code.fget), [owner], {})
        if code is not None:
            return BoundMethod(owner, name)
        call = ir.Call(
            ir.Register(self._out.loop), primitives.Attribute(name), (self._out.data(owner),)
        )
        self._out.emit(call)
        self._attributes[call.result] = call, name
        return call.result

    def _call_attribute(self, symbol: Symbol, arguments: list[Symbol], named: Keywords) -> Symbol:
        """Traces a call of a method that was read earlier, as for `key=counts.get`."""
        call, name = self._attributes[symbol]
        if name in mutation.METHODS:
            raise NotCompiled(f"is the method {name}, kept in a variable", "call it on its object")
        self._methods.add(symbol)
        _only_check(call, name)
        return self._call_method(call.arguments[0], name, arguments, named)

    def check_methods(self, graph: ir.FlowGraph) -> None:
        """An attribute that was called has no value, so nothing else may use it."""
        if self._methods and self._methods & liveness.used_values(graph):
            raise NotCompiled("takes a method as a value", "call the method on its object")

    def _note_owner(self, value: Any) -> None:
        if isinstance(value, types.ModuleType):
            if not pure_functions.is_known_module(value.__name__):
                self._out.modules.add(value.__name__)
        elif isinstance(value, type):
            self._out.modules.add(value.__module__)
        elif not value_types.is_data_type(type(value)):
            self._out.reads[id(value)] = value
            if not isinstance(value, Broadcast):
                self._out.modules.add(type(value).__module__)

    def method(self, receiver: Symbol, name: str) -> Symbol:
        if isinstance(receiver, Literal):
            return self.attribute(receiver, name)
        return BoundMethod(receiver, name)

    def call(self, function: Symbol, arguments: list[Symbol], named: Keywords) -> Symbol:
        if isinstance(function, Closure):
            return self._inline(function, self._bind(function, arguments, named))
        if function in self._attributes:
            return self._call_attribute(function, arguments, named)
        if isinstance(function, BoundMethod):
            return self._call_method(function.receiver, function.name, arguments, named)
        if not isinstance(function, Literal):
            raise NotCompiled("chooses its function by the row", "choose with if and elif")
        if self.opaque and writes_output(function.value, named):
            self._out.writes_output = True
            self._out.call(primitives.write_output)
            return Literal(None)
        try:
            if self.opaque and (wrapper := self.opaque.wrapper_of(function.value)):
                return self._call_opaque(wrapper, arguments, named)
            return self._call_known(function.value, arguments, named)
        except NotCompiled as error:
            error.callees += (function.value,)
            raise

    def _call_opaque(self, wrapper: Any, arguments: list[Symbol], named: Keywords) -> Symbol:
        values = list(map(self._out.data, [*arguments, *named.values()]))
        if effects_of(*(value.value for value in values if isinstance(value, Literal))).unknown:
            raise NotCompiled("is given a captured object that may have state", "pass plain values")
        return self._out.call(wrapper, *values, keywords=tuple(named))

    def call_with_star(
        self, function: Symbol, sequence: Symbol, keywords: Symbol | None = None
    ) -> Symbol:
        """Traces `function(*sequence, **keywords)`. Rows that lack an argument fall back."""
        callee = function.value if isinstance(function, Literal) else None
        given = self._tuples.get(sequence)
        if isinstance(sequence, Literal) and type(sequence.value) is tuple:
            given = list(map(self.captured, sequence.value))
        named = self._keywords.get(keywords, {}) if keywords else {}
        is_lax = len(named) == 1 and getattr(named.get("strict"), "value", None) is False
        if keywords and callee is zip and is_lax:
            self.apply(len, [keywords])
        elif keywords is not None:
            return self._call_with_keywords(function, given, keywords)
        if given is not None:
            return self.call(function, given, {})
        if callee is zip:
            listed = primitives.Listed(primitives.transpose)
            rows = self._out.items(sequence)
            return IteratorValue(self._out.call(listed, rows), self._out.loop, (rows,))
        if isinstance(function, BoundMethod) or pure_functions.is_among(callee, _TAKE_ANY_NUMBER):
            return self._call_with_any_number(function, sequence)
        if isinstance(callee, types.BuiltinMethodType) and type(callee.__self__) is str:
            method = BoundMethod(Literal(callee.__self__), callee.__name__)
            return self._call_with_any_number(method, sequence)
        return self.call(function, self.unpack(sequence, len(self._parameters(function))), {})

    def _call_with_keywords(
        self, function: Symbol, given: list[Symbol] | None, keywords: Symbol
    ) -> Symbol:
        if given is None:
            raise NotCompiled("is called with both * and **", reasons.PLAIN_ARGUMENTS)
        if keywords in self._keywords:
            self.apply(len, [keywords])  # This shows `escape_analysis` that the dict is still read.
            return self.call(function, given, self._keywords[keywords])
        if getattr(function, "value", None) is Row and not given:
            return self.apply(primitives.make_row, [keywords])
        names = self._parameters(function)[len(given) :]
        values = self.apply(primitives.unpack_keywords, [keywords, Literal(names)])
        parts = (self.apply(operator.getitem, [values, Literal(at)]) for at in range(len(names)))
        return self.call(function, given, dict(zip(names, parts, strict=True)))

    def _parameters(self, function: Symbol) -> tuple[str, ...]:
        """Returns the names of the positional parameters."""
        callee, first = getattr(function, "value", None), 0
        if isinstance(callee, type):
            if names := value_types.tuple_fields(callee) or value_types.record_fields(callee):
                return names
            callee, first = inspect.getattr_static(callee, "__init__"), 1
        closure = self._closure(callee) if isinstance(callee, types.FunctionType) else function
        if not isinstance(closure, Closure) or closure.code.co_flags & _TAKES_MORE:
            raise NotCompiled("is given an unknown number of arguments", reasons.PLAIN_ARGUMENTS)
        # A row that falls back would get the default, which the graph knows nothing of.
        if not all(value_types.is_immutable(getattr(d, "value", [])) for d in closure.defaults):
            raise NotCompiled("has a mutable default and is called with *", reasons.PLAIN_ARGUMENTS)
        return closure.code.co_varnames[first : closure.code.co_argcount]

    def _call_with_any_number(self, function: Symbol, sequence: Symbol) -> Symbol:
        items = self.apply(tuple, [sequence])
        if isinstance(function, Literal):
            return self.apply(primitives.Starred(function.value), [items])
        if not isinstance(function, BoundMethod) or function.name != "format":
            raise NotCompiled("is a method that is called with *", reasons.PLAIN_ARGUMENTS)
        starred = primitives.Starred(primitives.Method(function.name))
        return self.apply(starred, [function.receiver, items])

    def unpack(self, sequence: Symbol, count: int) -> list[Symbol]:
        items = self.apply(primitives.unpack, [sequence, Literal(count)])
        return [self.apply(operator.getitem, [items, Literal(index)]) for index in range(count)]

    def _call_known(self, function: Any, arguments: list[Symbol], named: Keywords) -> Symbol:
        if not arguments and not named and pure_functions.is_among(function, (list, set, dict)):
            return self._out.new_list(function)
        if function is filter and arguments and getattr(arguments[0], "value", bool) is None:
            arguments = [Literal(bool), *arguments[1:]]
        if function is next and arguments and isinstance(arguments[0], IteratorValue) and not named:
            if len(arguments) > 1:
                return self._call_known(stand_ins.first_or, arguments, {})
            return self._out.call(operator.getitem, self._out.items(arguments[0]), Literal(0))
        known = [each.value for each in arguments if isinstance(each, Literal)]
        if pure_functions.is_among(function, _GETTERS) and len(known) == len(arguments) + len(
            named
        ):
            return Literal(function(*known))
        if function is getattr and len(arguments) == 2 and isinstance(arguments[1], Literal):
            return self.attribute(arguments[0], arguments[1].value)
        if function is defaultdict and len(arguments) == 1 and not named:
            return self._default_dict(arguments[0])
        if function is Counter and len(arguments) < 2 and not named:
            return self._out.call(Counter, *(self._out.items(each, True) for each in arguments))
        if stand_in := stand_ins.find(function, len(arguments), named.keys()):
            function = stand_in
        elif pure_functions.is_pure(function):
            return self.apply(function, arguments, named)
        match function:
            case types.FunctionType():
                return self.call(self._closure(function), arguments, named)
            case types.MethodType():
                receiver = self.captured(function.__self__)
                if pure_functions.is_maker(function) and len(arguments) == 1 and not named:
                    return self.call_with_star(receiver, arguments[0])
                return self._call_known(function.__func__, [receiver, *arguments], named)
            case functools.partial():
                given: Keywords = {k: self.captured(v) for k, v in function.keywords.items()}
                bound = [*map(self.captured, function.args), *arguments]
                return self._call_known(function.func, bound, given | named)
            case operator.itemgetter() | operator.attrgetter() if len(arguments) == 1 and not named:
                return self._call_getter(function, arguments[0])
            case type():
                return self._construct(function, arguments, named)
            case types.BuiltinMethodType() | types.MethodWrapperType() if _has_receiver(function):
                receiver = self.captured(function.__self__)
                return self._call_method(receiver, function.__name__, arguments, named)
            case types.MethodDescriptorType() if function.__objclass__ is str:
                if function.__name__ in pure_functions.METHODS:
                    return self.apply(function, arguments, named)
            case _ if isinstance(getattr(type(function), "__call__", None), types.FunctionType):  # noqa: B004
                return self._call_known(
                    type(function).__call__, [Literal(function), *arguments], named
                )
        raise reasons.refusal_of(function)

    def _call_method(
        self, receiver: Symbol, name: str, arguments: list[Symbol], named: Keywords
    ) -> Symbol:
        if is_accumulator(receiver) and isinstance(receiver, Literal):
            (term,) = *arguments, *named.values()
            self._accumulate(receiver.value, term)
            return Literal(None)
        if not isinstance(receiver, Literal) and (own := self._instances.code_of(receiver, name)):
            cls, code = own
            if isinstance(code, types.FunctionType):
                return self._call_known(code, [receiver, *arguments], named)
            return self.call(self.attribute(Literal(cls), name), arguments, named)
        if name in _SPECIAL_METHODS and not named:
            return self.apply(_SPECIAL_METHODS[name], [receiver, *arguments])
        if name in mutation.METHODS:
            return self._call_in_place(receiver, name, arguments, named)
        if name in ("copy", "most_common", "_replace", "_asdict", "asDict"):
            return self.apply(primitives.Method(name), [receiver, *arguments], named)
        if name in pure_functions.VIEWS and not arguments and not named:
            listed = primitives.Listed(primitives.Method(name))
            viewed = self._out.data(receiver)
            return IteratorValue(self._out.call(listed, viewed), self._out.loop, (viewed,))
        is_array = isinstance(receiver, Literal) and hasattr(receiver.value, "__array_interface__")
        if name not in pure_functions.METHODS or (is_array and name == "partition"):
            raise NotCompiled("is not a method that is compiled")
        return self.apply(primitives.Method(name), [receiver, *arguments], named)

    def _call_in_place(
        self, receiver: Symbol, name: str, arguments: list[Symbol], named: Keywords
    ) -> Symbol:
        result: Symbol = Literal(None)
        if name in mutation.WITH_RESULT:
            result = self._out.call(
                primitives.Returned(name), *map(self._out.data, [receiver, *arguments])
            )
        if name == "sort":
            if arguments:
                raise NotCompiled("sorts an array in place", "use np.sort")
            mutation.refuse_captured(receiver)
            arguments, named = [self._call_known(sorted, [receiver], named)], {}
        self.change(receiver, name, arguments, named)
        return result

    def _default_dict(self, factory: Symbol) -> Symbol:
        """Reading a defaultdict may add to it, so the function itself has to be called."""
        self._out.by_value = True
        if isinstance(factory, Literal) and pure_functions.is_among(factory.value, _FACTORIES):
            return self._out.call(defaultdict, factory)
        return self._out.call(defaultdict, self._out.data(self.call(factory, [], {})))

    def _call_getter(self, getter: Any, argument: Symbol) -> Symbol:
        keys = getter.__reduce__()[1]
        if isinstance(getter, operator.itemgetter):
            parts = [self.apply(operator.getitem, [argument, self.captured(k)]) for k in keys]
        else:
            parts = [functools.reduce(self.attribute, key.split("."), argument) for key in keys]
        return parts[0] if len(parts) == 1 else self.apply(primitives.make_tuple, parts)

    def _construct(self, cls: Any, arguments: list[Symbol], named: Keywords) -> Symbol:
        if issubclass(cls, BaseException) and not any(
            isinstance(inspect.getattr_static(cls, name, None), types.FunctionType | staticmethod)
            for name in ("__new__", "__init__", "__del__")
        ):
            return UNBOUND  # An exception can only be raised, which is left to Python.
        if cls is Row and named and not arguments:
            return self.apply(primitives.Construct(row_type(tuple(named))), [*named.values()])
        if value_types.is_plain_class(cls):
            return self._initialised(cls, arguments, named)
        names = value_types.tuple_fields(cls) or value_types.record_fields(cls)
        if names is None or value_types.is_row_type(cls):
            raise reasons.refusal_of(cls)
        if issubclass(cls, tuple):
            defaults = cls._field_defaults
        else:
            defaults = {f.name: f.default for f in dataclasses.fields(cls)}
        given = dict(zip(names, arguments, strict=False))
        known = {k: self.captured(v) for k, v in defaults.items() if v is not dataclasses.MISSING}
        fields = known | given | named
        if len(arguments) > len(names) or given.keys() & named or set(fields) != set(names):
            raise NotCompiled("is not given each of its fields once", "pass every field")
        made = self.apply(primitives.Construct(cls), [fields[name] for name in names])
        return made if issubclass(cls, tuple) else self._instances.add(made, cls)

    def _initialised(self, cls: type, arguments: list[Symbol], named: Keywords) -> Symbol:
        initialiser = inspect.getattr_static(cls, "__init__")
        if not isinstance(initialiser, types.FunctionType):
            raise reasons.refusal_of(cls)
        blank = self._instances.add(self._out.call(primitives.New(cls)), cls)
        result = self.call(self._closure(initialiser), [blank, *arguments], named)
        self.apply(primitives.Method("index"), [Literal((None,)), result])  # It must return None.
        return self._instances.after_call(blank)

    def _closure(self, function: types.FunctionType) -> Closure:
        free: list[Symbol] = []
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            free.append(UNBOUND)
            with contextlib.suppress(ValueError):
                free[-1] = self.captured(cell.cell_contents, name)
        defaults = tuple(map(self.captured, function.__defaults__ or ()))
        # An outlined loop has a keyword for each variable, including those that are not set yet.
        keyword_defaults: Keywords = {
            name: UNBOUND if value is UNBOUND else self.captured(value)
            for name, value in (function.__kwdefaults__ or {}).items()
        }
        if free or defaults or keyword_defaults:
            self.note_module(function.__globals__)
        return Closure(
            function.__code__, function.__globals__, tuple(free), defaults, keyword_defaults
        )

    def _bind(self, closure: Closure, arguments: list[Symbol], named: Keywords) -> Keywords:
        code, packed = closure.code, dict[str, Symbol]()
        positional = code.co_varnames[: code.co_argcount]
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        more = iter(code.co_varnames[len(names) :])
        if code.co_flags & inspect.CO_VARARGS:
            arguments, rest = arguments[: len(positional)], arguments[len(positional) :]
            packed[next(more)] = self.apply(primitives.make_tuple, rest)
        if code.co_flags & inspect.CO_VARKEYWORDS:
            others: Keywords = {k: self._out.data(v) for k, v in named.items() if k not in names}
            named = {name: symbol for name, symbol in named.items() if name in names}
            values = map(self._out.data, others.values())
            packed[next(more)] = entries = self._out.call(dict, *values, keywords=tuple(others))
            self._keywords[entries] = others
        given = dict(zip(positional, arguments, strict=False))
        defaults = dict(zip(reversed(positional), reversed(closure.defaults), strict=False))
        variables = {**defaults, **closure.keyword_defaults, **given, **named}
        misnamed = named.keys() & {*given, *positional[: code.co_posonlyargcount]}
        if len(arguments) > len(positional) or misnamed or set(variables) != set(names):
            raise NotCompiled("is given arguments that do not fit", "check its parameters")
        return variables | packed | dict(zip(code.co_freevars, closure.free, strict=True))

    def _identity(self, left: Symbol, right: Symbol) -> Symbol:
        if isinstance(left, Literal) and isinstance(right, Literal):
            return Literal(left.value is right.value)
        for one, other in ((left, right), (right, left)):
            if isinstance(other, Literal) and (
                pure_functions.is_among(other.value, _SINGLETONS) or type(other.value) is type
            ):
                if isinstance(one, Closure | BoundMethod):
                    return Literal(False)
                return self._out.call(operator.is_, self._out.data(one), other)
        raise NotCompiled("compares objects with `is`", "use ==")

    def _fold(
        self, function: Callable[..., Any], values: list[Value], keywords: tuple[str, ...]
    ) -> Literal | None:
        known = [value.value for value in values if isinstance(value, Literal)]
        if len(known) < len(values):
            return None
        try:
            result = primitives.call(function, keywords, *known)
        except Exception:
            return None  # The error must occur only for the rows that reach this call.
        return (
            self.captured(result) if pure_functions.may_be_shared(result, function, known) else None
        )


def _has_no_column(dtype: Any) -> bool:
    """Tells whether NumPy's arrays of this type would have to be handled one by one."""
    return getattr(dtype, "__name__", dtype) not in (
        None,
        "float",
        "float64",
        "int",
        "int64",
        "bool",
    )


def _is_hook(keyword: str, argument: Symbol) -> bool:
    """Tells whether a library would call this argument, and so might run the user's own code."""
    if keyword not in (*pure_functions.JSON_HOOKS, "key"):
        return False
    value = argument.value if isinstance(argument, Literal) else object
    return isinstance(value, type) and not value_types.is_data_type(value)


def is_accumulator(symbol: Symbol) -> bool:
    return isinstance(symbol, Literal) and type(symbol.value) is Accumulator


def _has_receiver(function: Any) -> bool:
    receiver = function.__self__
    is_static = receiver is None or isinstance(receiver, type)
    return not is_static and value_types.is_data_type(type(receiver))


def _is_plain_on_class(cls: type, name: str) -> bool:
    found = inspect.getattr_static(cls, name, None)
    return not isinstance(getattr(type(found), "__get__", None), types.FunctionType)


def _refuse_inserting(container: object) -> None:
    if isinstance(container, defaultdict):
        raise NotCompiled("indexes a captured defaultdict", reasons.NO_DEFAULTDICT)


def _only_check(call: ir.Call, name: str) -> None:
    """Makes a call that reads or calls a method only check that its operand has that method."""
    call.function, call.arguments = primitives.check_method, (call.arguments[0], Literal(name))
