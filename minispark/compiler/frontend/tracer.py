"""Traces a function into a flow graph, stepping through its bytecode with symbols for values.

Positions are visited in order, so every path into one has been seen when it is reached, and the
paths merge there. Calls to other Python functions are inlined.
"""

from __future__ import annotations

import builtins
import inspect
import operator
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...columnar import value_types
from ...serialization import is_ours
from .. import ir, primitives, reasons
from ..ir import Literal, NotCompiled, Register
from . import bytecode, constant_tables, escape_analysis, item_loops, mutation, pure_functions
from .blame import NAMING, Spelling
from .calls import CallResolver, is_accumulator
from .instances import Instances
from .ir_builder import (
    NULL,
    UNBOUND,
    Arrival,
    BoundMethod,
    Cells,
    Closure,
    IRBuilder,
    IteratorValue,
    ListBuilder,
    LocalTally,
    Phi,
    Symbol,
    Tally,
)
from .opaque_calls import OpaqueCalls

_MAX_INLINING = 12
_MAX_UNROLLING = 256
_HANDLER_STACK = 24
_EMPTY_TALLIES = ((dict,), (Counter,), *((defaultdict, factory) for factory in (int, float, list)))
# A hidden variable with this prefix follows each argument, so the caller sees changes to it.
_ARGUMENT = "<argument>"


def trace(
    function: Callable[..., Any],
    parameters: int = 1,
    iterated: bool = False,
    is_step: bool = False,
    classes: Sequence[type] = (),
    opaque: OpaqueCalls | None = None,
) -> ir.FlowGraph:
    """Raises NotCompiled. With `iterated`, the result may be an iterator, as flatMap allows.

    Only with `is_step` may the graph be one that `FlowGraph.is_plain` denies.
    """
    graph = trace_call(
        function,
        [Register() for _ in range(parameters)],
        {},
        iterated,
        classes=classes,
        opaque=opaque,
    )
    if not is_step and not graph.is_plain:
        raise NotCompiled("adds to an accumulator" if graph.accumulators else "changes an object")
    if is_step and not graph.by_value:
        constant_tables.hoist(graph)
    return graph


def trace_call(
    function: Callable[..., Any],
    positional: Sequence[Register],
    named: Mapping[str, Register],
    iterated: bool,
    rewrite: Callable[[ir.FlowGraph], None] = lambda _: None,
    classes: Sequence[type] = (),
    plain_dicts: Collection[object] | None = None,
    opaque: OpaqueCalls | None = None,
) -> ir.FlowGraph:
    """`rewrite` may change the graph before it is checked for changes to objects.

    With `plain_dicts`, an empty dict that is made at any other site becomes a `LocalTally`.
    """
    tracer = _Tracer(iterated, classes=classes)
    tracer.plain_dicts, tracer.calls.opaque = plain_dicts, opaque
    out, calls = tracer.out, tracer.calls
    registers = (*positional, *(r for r in named.values() if not isinstance(r, Tally)))
    try:
        symbol = calls.call(calls.captured(function), list(positional), dict(named))
        value = out.items(symbol, True) if iterated else out.data(symbol)
    except NotCompiled as error:
        if error.is_in_library and not error.blame:
            error.reword(reasons.refusal_of(function))
        raise error.at(tracer.returned_at) from None
    except Exception as error:  # Code that the tracer misjudges still runs, in Python.
        raise NotCompiled(f"could not be read ({type(error).__name__}: {error})").at(
            tracer.whereabouts()
        ) from error
    done, result = ir.Label(), Register()
    out.block.end = ir.Edge(done, {result: value})
    graph = ir.FlowGraph(
        function, registers, out.body, done, result, out.reads, out.names, out.modules
    )
    graph.accumulators, graph.by_value = out.accumulators, out.by_value or bool(out.unfinished)
    graph.writes_output = out.writes_output
    calls.check_methods(graph)
    rewrite(graph)
    if not graph.by_value:
        item_loops.defer_stores(graph)
    escape_analysis.analyse(graph, out.catches, out.handlers_read_state)
    return graph


class _Tracer:
    """Keeps the stack of the calls that are being inlined into one graph."""

    def __init__(
        self,
        iterated: bool = False,
        callers: tuple[Closure, ...] = (),
        classes: Sequence[type] = (),
    ) -> None:
        self.out = IRBuilder(self.whereabouts)
        self._instances = Instances(self.out, classes)
        self.calls = CallResolver(self.out, self._instances, self._inline, self._rebind)
        self.frames: list[_Frame] = []
        self._iterated = iterated
        self._callers = callers
        self.plain_dicts: Collection[object] | None = None
        self.returned_at: ir.Blame | None = None
        """The last line that was traced, which takes the blame for a refused result."""

    def whereabouts(self) -> ir.Blame | None:
        """Returns what the innermost of the user's own functions is doing."""
        frames = (frame for frame in reversed(self.frames) if frame.spelling.is_the_users)
        return next((frame.whereabouts() for frame in frames), None)

    def closures(self) -> tuple[Closure, ...]:
        return (*self._callers, *(frame.closure for frame in self.frames))

    def _inline(self, closure: Closure, variables: dict[str, Symbol]) -> Symbol:
        callers = self.closures()
        is_repeated = any(closure.code == each.code for each in callers)
        if (is_repeated and not is_ours(closure.code.co_filename)) or len(callers) > _MAX_INLINING:
            raise NotCompiled("is recursive", "write it as a loop, or free it of side effects")
        listing = bytecode.read(closure.code)
        frame = _Frame(self, closure, listing, variables, self._iterated and not callers)
        self.frames.append(frame)
        result = frame.run()
        self.frames.pop()
        if not callers and frame.spelling.is_the_users:
            self.returned_at = frame.whereabouts()._replace(action="")
        for old, new in frame.changed_arguments:
            self._replace(old, new)
        return result

    def _rebind(self, old: Symbol, new: Symbol) -> None:
        # An iterator's items were computed when it was made, so they would miss the change.
        self.out.by_value |= any(frame.has_unread_iterator() for frame in self.frames)
        self._replace(old, new)

    def _replace(self, old: Symbol, new: Symbol) -> None:
        self._instances.note_change(old, new)
        if self.frames:
            self.frames[-1].rebind(old, new)


class _Frame:
    """Traces one inlined call. The method `_name` handles the instruction `name` of `bytecode`."""

    def __init__(
        self,
        tracer: _Tracer,
        closure: Closure,
        listing: bytecode.Listing,
        variables: dict[str, Symbol],
        iterated: bool,
    ) -> None:
        self._tracer = tracer
        self._out = out = tracer.out
        self._calls = tracer.calls
        self.closure = closure
        self.changed_arguments: list[tuple[Symbol, Symbol]] = []
        self._iterated = iterated
        self._listing = listing
        self._arguments = {
            _ARGUMENT + name: symbol
            for name, symbol in variables.items()
            if isinstance(symbol, Register | Phi | ListBuilder)
        }
        self._locals: dict[str, Symbol] = {**variables, **self._arguments}
        self._history = {name: [symbol] for name, symbol in variables.items()}
        """Every symbol that each variable has been given."""
        self._stack: list[Symbol] = []
        self._is_live = True
        self._waiting: defaultdict[int, list[Arrival]] = defaultdict(list)
        self._back_edges: dict[int, list[Arrival]] = {}
        self._returns: list[Arrival] = []
        self._shared: dict[str, ir.Loop | None] = {}
        """The loop in which a nested function first captured each variable."""
        self._outer_generator = out.generator
        self._yielded = None
        if closure.code.co_flags & inspect.CO_GENERATOR:
            out.generator = self
            self._yielded = out.new_list()
        self._position = 0
        self.spelling = Spelling(closure.code, listing.instructions, not tracer.closures())

    def whereabouts(self) -> ir.Blame:
        return self.spelling.at(self._position)

    def run(self) -> Symbol:
        code, additions, read = self.closure.code, self._out.additions, len(self._out.operands)
        try:
            if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
                raise NotCompiled("is asynchronous", "remove async")
            self._walk(0, len(self._listing.instructions) - 1)
            if not self._returns:
                raise NotCompiled("always raises", "return a value for the rows that are valid")
            if self._listing.handlers:
                self._check_handlers(self._listing.handlers)
            variables = self._out.merge(self._returns)
            result = variables[0]
            self._out.generator = self._outer_generator
            if self._yielded:
                sources = tuple(self._out.operands[read:])
                iterator = IteratorValue(self._out.data(self._yielded), self._out.loop, sources)
                if self._out.additions > additions:
                    self._out.unfinished[iterator] = self._out.block
                return iterator
            self.changed_arguments = [(old, variables[n]) for n, old in self._arguments.items()]
            # An `except` clause may return another value, for which the caller must be pure too.
            return self._out.opaque(result) if self._listing.catches else result
        except NotCompiled as error:
            self.spelling.blame(error, self._position)
            raise

    def rebind(self, old: Symbol, new: Symbol) -> None:
        for index, symbol in enumerate(self._stack):
            if isinstance(symbol, BoundMethod) and symbol.receiver is old:
                self._stack[index] = replace(symbol, receiver=new)
            elif symbol is old:
                self._stack[index] = new
        self._locals.update({name: new for name, held in self._locals.items() if held is old})

    def has_unread_iterator(self) -> bool:
        symbols = (*self._stack, *self._locals.values())
        return any(isinstance(each, IteratorValue) and not each.is_read for each in symbols)

    # Rows that reach an `except` clause run in Python, so a clause is traced only for its effects.

    def _check_handlers(self, handlers: bytecode.Listing) -> None:
        out, scratch = self._out, _Tracer(callers=self._tracer.closures()[:-1])
        frame = _Frame(scratch, self.closure, handlers, {}, False)
        scratch.frames.append(frame)
        scratch.calls.opaque = self._calls.opaque and OpaqueCalls()
        frame._history, frame._is_live = self._history, False
        out.catches = True
        try:
            frame._walk(0, len(handlers.instructions) - 1)
        except Exception as error:
            if not handlers.is_harmless:
                if isinstance(error, NotCompiled):
                    frame.spelling.blame(error, frame._position)
                raise
            out.handlers_read_state = True
            return
        graph = ir.FlowGraph(len, (), scratch.out.body, ir.Label(), Register(), {}, set(), set())
        if escape_analysis.may_change_objects(graph):
            blame = next(filter(None, (call.blame for call in graph.calls())), None)
            remedy = "return from the clause, or make the change after it"
            raise NotCompiled("changes an object in an except clause", remedy).at(blame)
        for accumulator in scratch.out.accumulators.values():
            out.terms_of(accumulator)
            del scratch.out.reads[id(accumulator)]
        out.handlers_read_state |= bool(scratch.out.reads) or scratch.out.handlers_read_state
        out.writes_output |= scratch.out.writes_output
        out.reads |= scratch.out.reads
        out.names |= scratch.out.names
        out.modules |= scratch.out.modules

    def _catch(self, _: None) -> None:
        """Begins a clause. A variable keeps its meaning only if it never had another."""
        self._out.begin(ir.Label())
        self._is_live = True
        self._stack = [Register() for _ in range(_HANDLER_STACK)]
        self._locals = {name: Register() for name in self.closure.code.co_varnames}
        for name, (first, *others) in self._history.items():
            self._locals[name] = Register()
            if others or name in self._listing.set_by_handlers:
                continue
            if isinstance(first, ListBuilder):
                self._locals[name] = self._out.new_list(first.cls)
            elif isinstance(first, Literal):
                self._locals[name] = self._calls.captured(first.value)

    def _match_error(self, _: None) -> None:
        self._stack[-1] = Register()

    # Control flow

    def _walk(self, first: int, last: int) -> None:
        position = first
        while position <= last:
            if arrivals := self._waiting.pop(position, None):
                self._enter(self._out.merge(arrivals + ([self._leave()] if self._is_live else [])))
            if self._is_live or self._listing.instructions[position].name == "catch":
                self._position = position
                end = self._listing.loops.get(position)
                if end is not None and position not in self._back_edges:
                    (self._unroll if self._is_over_code(position) else self._loop)(position, end)
                    position = end
                else:
                    name, argument, _ = self._listing.instructions[position]
                    getattr(self, f"_{name}")(argument)
                    if name in NAMING:
                        self.spelling.note(self._stack[-1], position)
            position += 1

    def _arrival(self, edge: ir.Edge, block: ir.BasicBlock | None) -> Arrival:
        variables: dict[str | int, Symbol] = dict(enumerate(self._stack))
        variables.update(self._locals.items())
        return Arrival(edge, block, self._out.loop, variables)

    def _leave(self) -> Arrival:
        edge = self._out.block.end = ir.Edge(ir.Label())
        self._is_live = False
        return self._arrival(edge, self._out.block)

    def _enter(self, variables: dict[str | int, Symbol]) -> None:
        self._locals = {name: v for name, v in variables.items() if isinstance(name, str)}
        self._stack = [variables[index] for index in range(len(variables) - len(self._locals))]
        self._is_live = True

    def _send(self, arrival: Arrival, target: int) -> None:
        (self._back_edges if target <= self._position else self._waiting)[target].append(arrival)

    def _is_over_code(self, first: int) -> bool:
        """Tells whether a loop is over captured functions or objects, which no column can hold."""
        is_for = self._listing.instructions[first].name == "for"
        items: Any = getattr(self._stack[-1], "value", None) if is_for else None
        if type(items) not in (list, tuple) or len(items) > _MAX_UNROLLING:
            return False
        return any(not value_types.is_data_type(type(item)) for item in items)

    def _unroll(self, first: int, last: int) -> None:
        items, self._stack[-1] = self._known(self._stack[-1]), NULL
        for item in items:
            self._back_edges[first] = []
            self._stack.append(self._calls.captured(item))
            self._walk(first + 1, last)
            if self._is_live:
                self._waiting[last + 1].append(self._leave())
            if not (arrivals := self._back_edges.pop(first)):
                return
            self._enter(self._out.merge(arrivals))
        self._stack.pop()
        self._waiting[self._listing.instructions[first].argument].append(self._leave())

    def _loop(self, first: int, last: int) -> None:
        out, instructions = self._out, self._listing.instructions
        loop = ir.Loop(out.loop, frames=tuple(each.code for each in self._tracer.closures()))
        if instructions[first].name == "for":
            loop.reads_lazily = getattr(self._stack[-1], "sources", ())
            loop.sequence, self._stack[-1] = out.items(self._stack[-1]), NULL
        out.before_loop[loop] = out.block
        entry = self._leave()
        entry.edge.target = loop.entry
        out.place(loop)
        out.loop, self._is_live = loop, True
        stored = {step.argument for step in instructions[first : last + 1] if step.name == "store"}
        if isinstance(loop.sequence, Literal):
            held = {name for name, symbol in self._locals.items() if not isinstance(symbol, Tally)}
            stored |= mutation.receivers(instructions[first : last + 1]) & held
        carried = {name: Phi(loop, carried_by=loop) for name in sorted(stored)}
        self._locals.update(carried)
        for name, merged in carried.items():
            out.feed(merged, entry, name)
        out.begin(ir.Label())
        self._back_edges[first] = []
        if loop.sequence is not None:
            loop.exit, loop.item = ir.Edge(ir.Label()), Register(loop)
            self._stack.pop()
            self._waiting[instructions[first].argument].append(self._arrival(loop.exit, None))
            self._stack += [NULL, loop.item]
        self._walk(first + (loop.sequence is not None), last)
        if self._is_live:
            self._waiting[last + 1].append(self._leave())
        for arrival in self._back_edges.pop(first):
            out.aim(arrival, loop.latch)
            for name, merged in carried.items():
                out.feed(merged, arrival, name)
        out.loop = loop.outer

    def _jump(self, target: int) -> None:
        self._send(self._leave(), target)

    def _jump_if(self, target: int, wanted: bool = True) -> None:
        condition = self._calls.apply(bool, [self._stack.pop()])
        # An `except` clause may lead to either arm, so both must be checked for side effects.
        if isinstance(condition, Literal) and not self._listing.catches:
            if condition.value is wanted:
                self._jump(target)
            return
        block = self._out.block
        taken, onward = ir.Edge(ir.Label()), ir.Edge(ir.Label())
        edges = (taken, onward) if wanted else (onward, taken)
        block.end = ir.Branch(self._out.data(condition), *edges)
        self._send(self._arrival(taken, block), target)
        self._out.begin(onward.target)

    def _jump_unless(self, target: int) -> None:
        self._jump_if(target, wanted=False)

    def _return(self, _: None) -> None:
        result = self._stack.pop()
        if self._iterated and isinstance(result, IteratorValue):
            result = self._out.items(result, True)
        self._stack = [result]
        self._locals = {name: self._locals[name] for name in self._arguments}
        self._returns.append(self._leave())

    def _raise(self, _: int) -> None:
        self._is_live = False

    def _yield(self, _: Any, extends: bool = False) -> None:
        assert self._yielded is not None
        self._out.append(self._yielded, self._stack.pop(), extends)
        self._stack.append(UNBOUND if extends else Literal(None))

    def _yield_from(self, _: None) -> None:
        self._yield(None, extends=True)

    def _refuse(self, why: tuple[str, str]) -> None:
        raise NotCompiled(*why)

    # Variables and the stack

    def _literal(self, value: Any) -> None:
        self._stack.append(Literal(value))

    def _null(self, _: Any) -> None:
        self._stack.append(NULL)

    def _pop(self, _: Any) -> None:
        self._stack.pop()

    def _copy(self, depth: int) -> None:
        self._stack.append(self._stack[-depth])

    def _swap(self, depth: int) -> None:
        self._stack[-1], self._stack[-depth] = self._stack[-depth], self._stack[-1]

    def _load(self, name: str) -> None:
        symbol = self._locals.get(name, UNBOUND)
        is_unsure = (
            isinstance(symbol, Literal | ListBuilder) and name in self._listing.set_by_handlers
        )
        self._stack.append(self._out.opaque(symbol) if is_unsure else symbol)

    def _store(self, name: str) -> None:
        if name in self._shared and self._may_be_read_lazily(self._shared.pop(name)):
            raise NotCompiled(
                f"assigns to {name} after a nested function has captured it",
                "use another variable for the new value",
            )
        self._locals[name] = self._stack.pop()
        self._history.setdefault(name, []).append(self._locals[name])

    def _may_be_read_lazily(self, captured_in: ir.Loop | None) -> bool:
        """Tells whether a nested function or generator that was made in that loop may still run."""
        symbols = (*self._stack, *self._locals.values())
        has_function = any(isinstance(symbol, Closure) for symbol in symbols)
        may_be_iterated = not ir.is_within(captured_in, self._out.loop)
        return has_function or may_be_iterated or self.has_unread_iterator()

    def _store_global(self, name: str) -> None:
        self._store_back(Literal(self.closure.scope.get(name)), f"assigns to the global {name}")

    def _store_captured(self, name: str) -> None:
        self._store_back(self._locals[name], f"assigns to the captured variable {name}")

    def _store_back(self, held: Symbol, reason: str) -> None:
        """Allows the assignment in `accumulator += 1`, which leaves the variable as it was."""
        symbol = self._stack.pop()
        if not is_accumulator(symbol) or getattr(held, "value", None) is not self._known(symbol):
            raise NotCompiled(reason, reasons.RETURN_IT)

    def _cell(self, name: str) -> None:
        self._shared.setdefault(name, self._out.loop)
        self._stack.append(Cells((self._locals.get(name, UNBOUND),)))

    def _global(self, name: str) -> None:
        scope = self.closure.scope if name in self.closure.scope else vars(builtins)
        if name not in scope:
            raise NotCompiled(
                f"uses the undefined name {name}", "define or import it before the job"
            )
        if scope is self.closure.scope:
            self._calls.note_module(scope)
        self._stack.append(self._calls.captured(scope[name], name))

    def _import(self, name: str) -> None:
        level, names = (self._known(symbol) for symbol in self._take(2))
        if level or not pure_functions.is_known_module(name):
            raise NotCompiled(f"imports {name}", "import it at the top of the file")
        __import__(name)
        self._stack.append(Literal(sys.modules[name if names else name.partition(".")[0]]))

    def _import_from(self, name: str) -> None:
        self._stack.append(self._calls.attribute(self._stack[-1], name))

    def _take(self, count: int) -> list[Symbol]:
        taken = self._stack[len(self._stack) - count :]
        del self._stack[len(self._stack) - count :]
        return taken

    def _known(self, symbol: Symbol) -> Any:
        if not isinstance(symbol, Literal):
            raise NotCompiled(
                "defines a function with a default that depends on the row",
                "pass the value as an argument",
            )
        return symbol.value

    # Operations

    def _apply(self, argument: tuple[Callable[..., Any], int]) -> None:
        function, count = argument
        operands = self._take(count)
        cells = [cell for cell in operands if isinstance(cell, Cells)]
        if cells:
            self._stack.append(Cells(tuple(cell.values[0] for cell in cells)))
        else:
            self._stack.append(self._calls.apply(function, operands))

    def _update(self, operation: Callable[[Any, Any], Any]) -> None:
        left, right = self._take(2)
        self.spelling.subject = left
        self._stack.append(self._calls.update(operation, left, right))

    def _attribute(self, name: str) -> None:
        self._stack.append(self._calls.attribute(self._stack.pop(), name))

    def _method(self, name: str) -> None:
        self._stack.append(self._calls.method(self._stack.pop(), name))

    def _call(self, argument: tuple[int, tuple[str, ...] | None]) -> None:
        count, names = argument
        keywords = self._known(self._stack.pop()) if names is None else names
        function, *arguments = (item for item in self._take(count + 2) if item is not NULL)
        self.spelling.subject = function
        positional, named = primitives.split_keywords(arguments, keywords)
        tally = None if named else self._as_tally(function, arguments)
        self._stack.append(tally or self._calls.call(function, list(positional), named))

    def _call_with_star(self, count: int) -> None:
        function, sequence, *keywords = (item for item in self._take(count) if item is not NULL)
        self.spelling.subject = function
        self._stack.append(self._calls.call_with_star(function, sequence, *keywords))

    def _merge_keywords(self, depth: int) -> None:
        keywords, first = self._stack.pop(), self._stack[-depth]
        if not isinstance(first, ListBuilder) or first.appends:
            raise NotCompiled("passes ** beside other keywords", reasons.PLAIN_ARGUMENTS)
        self._stack[-depth] = keywords

    def _unpack(self, count: int) -> None:
        self._stack += reversed(self._calls.unpack(self._stack.pop(), count))

    def _unpack_with_star(self, counts: int) -> None:
        apply, (after, before) = self._calls.apply, divmod(counts, 256)
        whole = self._stack.pop()
        items = apply(primitives.unpack_with_star, [whole, Literal(before), Literal(after)])
        keys = [*range(before), slice(before, -after or None), *range(-after, 0)]
        self._stack += (apply(operator.getitem, [items, Literal(key)]) for key in keys[::-1])

    def _list(self, count: int) -> None:
        items, builder = self._take(count), self._out.new_list()
        for item in items:
            self._out.append(builder, item)
        self._stack.append(builder)

    def _append(self, depth: int, extends: bool = False) -> None:
        item = self._stack.pop()
        self._out.append(self._stack[-depth], item, extends)

    def _extend(self, depth: int) -> None:
        self._append(depth, extends=True)

    def _empty(self, cls: type) -> None:
        self._stack.append(self._as_tally(Literal(cls), []) or self._out.new_list(cls))

    def _as_tally(self, maker: Symbol, arguments: list[Symbol]) -> Symbol | None:
        plain, site = self._tracer.plain_dicts, (self.closure.code, self._position)
        if plain is None or site in plain:
            return None
        values: list[Any] = [getattr(each, "value", None) for each in (maker, *arguments)]
        cls, *given = values
        are_classes = all(type(each) is type for each in (cls, *given))
        if not are_classes or (cls, *given) not in _EMPTY_TALLIES:
            return None
        tally = LocalTally(self._out.loop, cls(*given), site, self._out.generator)
        self._out.emit(ir.Call(tally, cls, tuple(map(Literal, given))))
        return tally

    def _add_member(self, depth: int) -> None:
        item = self._stack.pop()
        self._calls.change(self._stack[-depth], "add", [item])

    def _add_entry(self, depth: int) -> None:
        entry = self._take(2)
        self._calls.change(self._stack[-depth], "__setitem__", entry)

    def _merge_dict(self, depth: int) -> None:
        other = self._stack.pop()
        first = self._stack[-depth]
        is_empty = isinstance(first, ListBuilder) and not first.appends
        operands = [Literal(None) if is_empty else first, other]
        self._stack[-depth] = self._calls.apply(primitives.merge_dicts, operands)

    def _store_item(self, _: None) -> None:
        value, target, key = self._take(3)
        self._change(target, "__setitem__", [key, value])

    def _store_attribute(self, name: str) -> None:
        value, owner = self._take(2)
        self._change(owner, "__setattr__", [Literal(name), value])

    def _delete_item(self, _: None) -> None:
        target, key = self._take(2)
        self._change(target, "__delitem__", [key])

    def _change(self, target: Symbol, method: str, arguments: list[Symbol]) -> None:
        self.spelling.subject = target
        self._calls.change(target, method, arguments)

    def _keyed_dict(self, count: int) -> None:
        keys = map(Literal, self._known(self._stack.pop()))
        entries = [item for pair in zip(keys, self._take(count), strict=True) for item in pair]
        self._stack.append(self._calls.apply(primitives.make_dict, entries))

    def _function(self, _: None) -> None:
        self._stack.append(Closure(self._known(self._stack.pop()), self.closure.scope))

    def _function_part(self, flag: int) -> None:
        part, closure = self._take(2)
        assert isinstance(closure, Closure)
        if isinstance(part, Cells):
            closure = replace(closure, free=part.values)
        elif flag == 1:
            closure = replace(closure, defaults=tuple(map(Literal, self._known(part))))
        elif flag == 2:
            raise NotCompiled("defines a function with keyword-only defaults", "define it outside")
        self._stack.append(closure)
