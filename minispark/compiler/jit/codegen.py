"""Generates Python source for a numeric flow graph, in the subset that Numba compiles.

Every value is an int64, a float64 or a bool, and each operation is preceded by the check that
makes it equal Python's. A variable that is an int on one path and a float on another, like a total
that starts at 0, is a float with a flag. Captured numbers become arguments, so the source stays
the same when only their values change.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from .. import ir, primitives
from ..primitives import ROUNDINGS

Type = Literal["bool", "int", "float", "either"]

_EXACT, _SAFE = 2**53, 9.2e18
_SYMBOLS = {function: symbol for symbol, function in primitives.OPERATORS.items()}
_LIBRARY = "acos asin atan atan2 cos cosh exp fabs hypot log log10 log2 sin sinh sqrt tan tanh"
_MATH = {getattr(math, name): name for name in _LIBRARY.split()}
FUNCTIONS = frozenset({*_SYMBOLS, *_MATH, *ROUNDINGS, range})
"""The functions for which code can be generated, apart from a few built-ins."""


class Unsupported(Exception):
    """The flow graph does more than arithmetic."""


@dataclass(frozen=True)
class Number:
    code: str
    type: Type
    is_int: str = "False"
    """For the type `either`, the expression that tells whether the value is an int."""


@dataclass(frozen=True)
class Range:
    start: Number
    stop: Number
    step: Number


@dataclass(frozen=True)
class NumberList:
    """A captured list of numbers."""

    code: str
    type: Type


Term: TypeAlias = "Number | Range | NumberList | tuple[Term, ...]"


@dataclass(frozen=True)
class KernelSource:
    """A generated module, which defines `run(fallbacks, *inputs, *constants, *outputs)`."""

    text: str
    constants: list[Any]
    result: Term


@dataclass(frozen=True)
class Dialect:
    """The parts of the generated code that differ between the CPU and a GPU."""

    prefix: str = ""
    """The prefix of every variable, so that several bodies can share one function."""
    on_fallback: str = "return True"
    float_functions: Mapping[str, str] = field(default_factory=dict)
    """For a symbol or a name, the function to call where the target's own differs from Python's."""
    missing: frozenset[str] = frozenset()
    """The functions of `math` that must not be compiled for this target."""


C_FUNCTIONS = {name: f"c_{name}" for name in _LIBRARY.split() if name not in ("fabs", "sqrt")}
C_FUNCTIONS["pow"] = "c_pow"
"""Maps each function of the C library to the name by which source for the CPU calls it."""
# Python computes `hypot` itself, and so does not agree with the C library.
_CPU = Dialect(float_functions=C_FUNCTIONS | {"**": "c_pow"}, missing=frozenset({"hypot"}))


@dataclass(frozen=True)
class KernelBody:
    """Statements, indented by one, after which `result` holds the row's result."""

    lines: list[str]
    constants: dict[str, Any]
    result: Term


def leaves(term: Term) -> list[Number]:
    if isinstance(term, tuple):
        return [leaf for part in term for leaf in leaves(part)]
    if not isinstance(term, Number):
        raise Unsupported
    return [term]


def outputs(result: Term) -> list[Number]:
    """Returns the variables that hold a result. A flag follows each value of type `either`."""
    found = []
    for leaf in leaves(result):
        found += [leaf, Number(leaf.is_int, "bool")] if leaf.type == "either" else [leaf]
    return found


def write(graph: ir.FlowGraph, argument: Term) -> KernelSource:
    """Generates the CPU's source. The argument's leaves must be `in0[row]`, `in1[row]`, etc."""
    body = write_body(graph, argument, _CPU)
    values = [output.code for output in outputs(body.result)]
    names = [f"in{i}" for i in range(len(leaves(argument)))] + list(body.constants)
    parameters = ", ".join(names + [f"out{i}" for i in range(len(values))])
    lines = [
        f"def one(row, {parameters}):",
        *body.lines,
        *(f" out{i}[row] = {code}" for i, code in enumerate(values)),
        " return False",
        f"def run(fallbacks, {parameters}):",
        " for row in range(len(fallbacks)):",
        f"  fallbacks[row] = one(row, {parameters})",
    ]
    return KernelSource("\n".join(lines), list(body.constants.values()), body.result)


def write_body(graph: ir.FlowGraph, argument: Term, dialect: Dialect) -> KernelBody:
    shapes: dict[ir.Register, Term] = {}
    while True:  # Repeat until the types of the variables that paths share are stable.
        before, writer = dict(shapes), _Writer(graph, argument, shapes, dialect)
        if shapes == before:
            return writer.body()


class _Writer:
    def __init__(
        self, graph: ir.FlowGraph, argument: Term, shapes: dict[ir.Register, Term], dialect: Dialect
    ) -> None:
        self._graph = graph
        self._dialect = dialect
        self._shapes = shapes
        self._terms: dict[ir.Register, Term] = {graph.parameters[0]: argument}
        self._labels: dict[ir.Label, int] = {}
        self._constants: dict[str, Any] = {}
        self._variables: dict[str, str] = {}
        self._lines: list[str] = []
        self._depth = 1
        self._line(f"at = {self._label(ir.first_label(graph.body))}")
        self._body(graph.body)

    def body(self) -> KernelBody:
        if self._graph.result not in self._shapes:
            raise Unsupported
        declarations = [f" {name} = {zero}" for name, zero in self._variables.items()]
        return KernelBody(
            declarations + self._lines, self._constants, self._shapes[self._graph.result]
        )

    # Control flow: `at` names the next block, and the optimiser turns the tests into jumps.

    def _line(self, text: str) -> None:
        self._lines.append(" " * self._depth + text)

    def _open(self, text: str) -> None:
        self._line(text)
        self._depth += 1

    def _label(self, label: ir.Label) -> int:
        return self._labels.setdefault(label, len(self._labels))

    def _body(self, body: Sequence[ir.BasicBlock | ir.Loop]) -> None:
        for part in body:
            depth = self._depth
            label = part.label if isinstance(part, ir.BasicBlock) else part.entry
            self._open(f"if at == {self._label(label)}:")
            if isinstance(part, ir.BasicBlock):
                self._block(part)
            else:
                self._loop(part)
            self._depth = depth

    def _block(self, block: ir.BasicBlock) -> None:
        for call in block.instructions:
            if not isinstance(call, ir.Call) or call.keywords:
                raise Unsupported
            self._terms[call.result] = self._call(call.function, call.arguments)
        if isinstance(block.end, ir.Branch):
            test = f"if {self._number(block.end.condition).code}:"
            for head, edge in (test, block.end.if_true), ("else:", block.end.if_false):
                self._open(head)
                self._go(edge)
                self._depth -= 1
        elif block.end:
            self._go(block.end)
        else:
            self._line(self._dialect.on_fallback)

    def _loop(self, loop: ir.Loop) -> None:
        sequence = None if loop.sequence is None else self._read(loop.sequence)
        count = self._new("0", "int").code
        self._open("while True:")
        if loop.item and loop.exit:
            if isinstance(sequence, Range):
                start, stop, step = (n.code for n in (sequence.start, sequence.stop, sequence.step))
                item = self._new(f"{start} + {count} * {step}", "int")
                self._open(f"if ({item.code} >= {stop} if {step} > 0 else {item.code} <= {stop}):")
            elif isinstance(sequence, NumberList):
                self._open(f"if {count} == len({sequence.code}):")
            else:
                raise Unsupported
            self._go(loop.exit)
            self._line("break")
            self._depth -= 1
            if isinstance(sequence, NumberList):
                item = self._new(f"{sequence.code}[{count}]", sequence.type)
            self._terms[loop.item] = item
            self._line(f"{count} += 1")
        self._line(f"at = {self._label(ir.first_label(loop.body))}")
        self._body(loop.body)
        self._line(f"if at != {self._label(loop.latch)}: break")

    def _go(self, edge: ir.Edge) -> None:
        targets, values = [], []
        for register, value in edge.moves.items():
            term = self._read(value)
            known = list(self._shapes)
            number = known.index(register) if register in known else len(known)
            name = f"{self._dialect.prefix}m{number}"
            shape = self._shapes[register] = _widened(self._shapes.get(register), term, name)
            self._terms[register] = shape
            for target, source in zip(leaves(shape), leaves(term), strict=True):
                self._declare(target)
                if target.type == "either":
                    source = self._as_either(source)
                    targets.append(target.is_int)
                    values.append(source.is_int)
                targets.append(target.code)
                values.append(source.code)
        if targets:
            self._line(f"{', '.join(targets)} = {', '.join(values)}")
        self._line(f"at = {self._label(edge.target)}")

    # Values

    def _declare(self, number: Number) -> None:
        self._variables[number.code] = {"bool": "False", "int": "0"}.get(number.type, "0.0")
        if number.type == "either":
            self._variables.setdefault(number.is_int, "False")

    def _new(self, code: str, type: Type) -> Number:
        number = Number(f"{self._dialect.prefix}v{len(self._variables)}", type)
        self._declare(number)
        self._line(f"{number.code} = {code}")
        return number

    def _fall_back_if(self, condition: str) -> None:
        self._line(f"if {condition}: {self._dialect.on_fallback}")

    def _read(self, value: ir.Value) -> Term:
        if isinstance(value, ir.Register):
            if value not in self._terms:
                raise Unsupported
            return self._terms[value]
        return self._constant(value.value)

    def _constant(self, value: Any) -> Term:
        if type(value) is range:
            return Range(
                *(leaves(self._constant(n))[0] for n in (value.start, value.stop, value.step))
            )
        items = value if type(value) in (list, tuple) else [value]
        kinds = set(map(type, items))
        if (
            len(kinds) != 1
            or not kinds <= {bool, int, float}
            or (int in kinds and max(map(abs, items)) > _SAFE)
        ):
            raise Unsupported
        kind: Any = kinds.pop().__name__
        if kind == "int" and items is not value and 0 <= value <= 16:
            return Number(str(value), kind)  # Halving and doubling are much faster when known.
        name = f"{self._dialect.prefix}c{len(self._constants)}"
        self._constants[name] = value
        return (NumberList if items is value else Number)(name, kind)

    def _number(self, value: ir.Value) -> Number:
        term = self._read(value)
        if not isinstance(term, Number):
            raise Unsupported
        return term

    def _integer(self, value: ir.Value) -> Number:
        number = self._number(value)
        if number.type == "float":
            raise Unsupported
        if number.type == "either":
            self._fall_back_if(f"not {number.is_int}")
        return number if number.type == "int" else self._new(f"np.int64({number.code})", "int")

    def _as_either(self, number: Number) -> Number:
        if number.type == "int":
            self._fall_back_if(f"not -{_EXACT} <= {number.code} <= {_EXACT}")
            return Number(f"float({number.code})", "either", "True")
        return number

    # Operations

    def _call(self, function: Any, arguments: tuple[ir.Value, ...]) -> Term:
        function = primitives.out_of_place(function)
        if function is primitives.make_tuple:
            return tuple(map(self._read, arguments))
        if function in (primitives.unpack, operator.getitem):
            return self._part(function, *arguments)
        if function is range and arguments:
            given = list(map(self._integer, arguments))
            start, stop, step = [
                *[Number("0", "int"), *given[:2]][-2:],
                *given[2:],
                Number("1", "int"),
            ][:3]
            too_large = (f"abs(float({number.code})) > 2e18" for number in given)
            self._fall_back_if(" or ".join([f"{step.code} == 0", *too_large]))
            return Range(start, stop, step)
        numbers = list(map(self._number, arguments))
        if function in _MATH:
            takes = 1 + (function in (math.atan2, math.hypot))
            if len(numbers) != takes or _MATH[function] in self._dialect.missing:
                raise Unsupported
            name = self._dialect.float_functions.get(_MATH[function], f"math.{_MATH[function]}")
            return self._finite(f"{name}({', '.join(f'float({n.code})' for n in numbers)})")
        if len(numbers) == 1:
            return self._unary(function, numbers[0])
        if (
            len(numbers) == 2
            and function in (min, max)
            and numbers[0].type == numbers[1].type != "either"
        ):
            a, b = (number.code for number in numbers)
            return self._new(
                f"{b} if {b} {'<' if function is min else '>'} {a} else {a}", numbers[0].type
            )
        if len(numbers) != 2 or function not in _SYMBOLS:
            raise Unsupported
        return self._binary(_SYMBOLS[function], *numbers)

    def _part(self, function: Any, whole: ir.Value, index: ir.Value) -> Term:
        term = self._read(whole)
        if isinstance(term, NumberList) and function is operator.getitem:
            at = self._integer(index).code
            self._fall_back_if(f"not -len({term.code}) <= {at} < len({term.code})")
            return self._new(f"{term.code}[{at}]", term.type)
        if isinstance(term, tuple) and isinstance(index, ir.Literal) and type(index.value) is int:
            if function is primitives.unpack and index.value == len(term):
                return term
            if function is operator.getitem and -len(term) <= index.value < len(term):
                return term[index.value]
        raise Unsupported

    def _finite(self, code: str) -> Number:
        result = self._new(code, "float")
        self._fall_back_if(f"not math.isfinite({result.code})")
        return result

    def _unary(self, function: Any, x: Number) -> Number:
        if function in (bool, operator.not_):
            return self._new(f"{x.code} {'!=' if function is bool else '=='} 0", "bool")
        if function is float:
            return self._new(f"float({x.code})", "float")
        if function in ROUNDINGS and x.type in ("int", "bool"):
            return self._new(f"np.int64({x.code})", "int")
        if function in ROUNDINGS:
            self._fall_back_if(f"not abs({x.code}) < {_SAFE}")
            return self._new(f"np.int64(np.{ROUNDINGS[function]}({x.code}))", "int")
        if function not in (abs, operator.neg) or x.type == "bool":
            raise Unsupported
        if x.type == "int":
            self._fall_back_if(f"float({x.code}) < -{_SAFE}")
        code = f"abs({x.code})" if function is abs else f"-{x.code}"
        return self._flagged(code, x.is_int) if x.type == "either" else self._new(code, x.type)

    def _flagged(self, code: str, is_int: str) -> Number:
        value, flag = self._new(code, "float").code, self._new(is_int, "bool").code
        self._fall_back_if(f"{flag} and abs({value}) >= {_EXACT}")
        self._line(f"if {flag}: {value} += 0.0")  # An int has no negative zero.
        return Number(value, "either", flag)

    def _binary(self, symbol: str, x: Number, y: Number) -> Number:
        if symbol in "&|^" and x.type == y.type == "bool":
            return self._new(f"{x.code} {symbol} {y.code}", "bool")
        x, y = (self._new(f"np.int64({n.code})", "int") if n.type == "bool" else n for n in (x, y))
        if symbol in ("/", "//", "%"):
            self._fall_back_if(f"{y.code} == 0")
        if x.type == y.type == "int" and symbol != "/":
            return self._of_integers(symbol, x.code, y.code)
        x, y = self._as_either(x), self._as_either(y)
        code = f"{x.code} {symbol} {y.code}"
        if symbol in ("<", "<=", "==", "!=", ">", ">="):
            return self._new(code, "bool")
        if symbol in ("&", "|", "^", "<<", ">>"):
            raise Unsupported
        if function := self._dialect.float_functions.get(symbol):
            code = f"{function}({x.code}, {y.code})"
        if symbol in ("//", "%"):
            self._fall_back_if(f"not math.isfinite({x.code} * {y.code})")
        if symbol == "**":
            self._fall_back_if(
                f"not math.isfinite({x.code}) or ({x.is_int} and {y.is_int} and {y.code} < 0)"
            )
            code = self._finite(code).code
        if symbol == "/" or "float" in (x.type, y.type):
            return self._new(code, "float")
        return self._flagged(code, f"{x.is_int} and {y.is_int}")

    def _of_integers(self, symbol: str, a: str, b: str) -> Number:
        if symbol in ("<", "<=", "==", "!=", ">", ">="):
            return self._new(f"{a} {symbol} {b}", "bool")
        if symbol in ("<<", ">>", "**"):
            self._fall_back_if(f"not 0 <= {b} < 63")
        if symbol in ("+", "-", "*", "**"):
            self._fall_back_if(f"abs(float({a}) {symbol} float({b})) > {_SAFE}")
        elif symbol == "<<":
            self._fall_back_if(f"abs(float({a})) * 2.0 ** {b} > {_SAFE}")
        elif symbol in ("//", "%"):
            self._fall_back_if(f"{b} == -1")
        return self._new(f"{a} {symbol} {b}", "int")


def _widened(shape: Term | None, term: Term, name: str) -> Term:
    """Returns variables, named after `name`, that can hold both `shape` and `term`."""
    if isinstance(term, tuple) and (
        shape is None or (isinstance(shape, tuple) and len(shape) == len(term))
    ):
        olds = shape or (None,) * len(term)
        return tuple(
            _widened(old, new, f"{name}_{i}")
            for i, (old, new) in enumerate(zip(olds, term, strict=True))
        )
    if not isinstance(term, Number) or not isinstance(shape, Number | None):
        raise Unsupported
    types = {term.type, shape.type if shape else term.type}
    if len(types) > 1 and "bool" in types:
        raise Unsupported
    if len(types) > 1 or term.type == "either":
        return Number(name, "either", f"{name}_is_int")
    return Number(name, term.type)
