"""Generates one CUDA kernel for a run of steps on plain numbers, and for the totals that follow.

Each function's statements, with their checks, are those of the CPU's kernels. A check that fails
raises a flag, and the batch's results are then void. Totals go into a hash table by atomic
operations; a thread first totals its own rows for as long as their key stays the same.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from ...compiler.jit import codegen
from ...compiler.jit.codegen import Number, Term, Unsupported, leaves
from ...compiler.passes import expressions, reducers
from ...compiler.planner import CompiledStep
from ...plan.steps import Kind
from .aggregate import PartialAggregate

NO_KEY = 1 - 2**63
_MAX_PROBES = 64
# Atomic operations on one address take turns, so a total with no key is made in parts. A thread's
# rows are a whole number of blocks apart, and so stay in one part.
_PART = Number("(row & 255)", "int")
# `cuda_kernels` defines these functions.
_FLOAT_FUNCTIONS = {
    "*": "multiply", "%": "modulo", "//": "floor_divide", "**": "power",
    "log2": "log2", "log10": "log10",
}  # fmt: skip


class Flag(IntEnum):
    ROW_FALLS_BACK = 0
    TOTAL_FALLS_BACK = 1
    TABLE_IS_FULL = 2


@dataclass(frozen=True)
class AtomicTotal:
    operation: str
    """The name of the atomic operation: add, min or max."""
    value: Number


@dataclass(frozen=True)
class FusedSource:
    """Statements for one row, whose inputs are `in0[row]`, `in1[row]` and so on."""

    inputs: int
    lines: list[str]
    constants: dict[str, Any]
    result: Term
    filters: bool

    def mapping(self) -> str:
        """Returns the source of `kernel(flags, rows, *inputs, *constants, kept, *outputs)`."""
        codes = ["True", *(output.code for output in codegen.outputs(self.result))]
        outputs = [f"out{i}" for i in range(len(codes))]
        stores = [f" {name}[row] = {code}" for name, code in zip(outputs, codes, strict=True)]
        return "\n".join(self._kernel(outputs, [], stores[not self.filters :], []))

    def aggregate(self, key: Number, totals: Sequence[AtomicTotal]) -> str:
        """Defines `kernel(flags, rows, *inputs, *constants, most, keys, firsts, *tables)`.

        No sum of integers can overflow if none of them is larger than `most`.
        """
        tables = ["keys", "firsts", *(f"table{i}" for i in range(len(totals)))]
        own = ["key", "first", *(f"total{i}" for i in range(len(totals)))]
        parameters = ", ".join(["flags", *own, *tables])
        checks = [f"np.int64({key.code}) == {NO_KEY}", *(_check(total) for total in totals)]
        row = [
            *(f" if {check}: {_raising(Flag.TOTAL_FALLS_BACK)}" for check in checks if check),
            f" if first >= 0 and key == np.int64({key.code}):",
            *(f"  {_update(f'total{i}', total)}" for i, total in enumerate(totals)),
            "  continue",
            f" if first >= 0: flush_total({parameters})",
            f" key, first = np.int64({key.code}), row",
            *(f" total{i} = {total.value.code}" for i, total in enumerate(totals)),
        ]
        zeros = ["0" if total.value.type == "int" else "0.0" for total in totals]
        before = [f" {', '.join(own)} = 0, -1, {', '.join(zeros)}"]
        after = [f" if first >= 0: flush_total({parameters})"]
        kernel = self._kernel(["most", *tables], before, row, after)
        return "\n".join([*_flush_total(parameters, totals), *kernel])

    def _kernel(
        self, outputs: list[str], before: list[str], row: list[str], after: list[str]
    ) -> list[str]:
        names = [*(f"in{i}" for i in range(self.inputs)), *self.constants, *outputs]
        return [
            f"def kernel(flags, rows, {', '.join(names)}):",
            *before,
            " for row in range(cuda.grid(1), rows, cuda.gridsize(1)):",
            *(f" {line}" for line in (*self.lines, *row)),
            *after,
        ]


def fuse(steps: Sequence[CompiledStep], argument: Term) -> FusedSource:
    """Joins the statements of the steps. Raises Unsupported if one does more than arithmetic."""
    row, lines, constants = argument, list[str](), dict[str, Any]()
    for index, step in enumerate(steps):
        if step.graph is None:
            _pair(row)
            continue
        dialect = codegen.Dialect(f"s{index}", _raising(Flag.ROW_FALLS_BACK), _FLOAT_FUNCTIONS)
        given = _pair(row)[1] if step.kind is Kind.MAP_VALUES else row
        body = codegen.write_body(step.graph, given, dialect)
        lines += body.lines
        constants |= body.constants
        if step.kind is Kind.FILTER:
            lines.append(f" if not {_number(body.result).code}: continue")
        elif step.kind is Kind.MAP_VALUES:
            row = _pair(row)[0], body.result
        else:
            row = (body.result, row) if step.kind is Kind.KEY_BY else body.result
    filters = any(step.kind is Kind.FILTER for step in steps)
    return FusedSource(len(leaves(argument)), lines, constants, row, filters)


def key_and_totals(
    row: Term, aggregate: PartialAggregate
) -> tuple[Number, Term, list[AtomicTotal]]:
    """Returns the key, a total's layout and its parts. Raises Unsupported if no atomic fits."""
    key, value = _pair(row) if aggregate.is_keyed else (_PART, row)
    if _number(key).type not in ("int", "bool"):
        raise Unsupported
    if aggregate.rule is None:
        one = Number("1", "int")
        return _number(key), one, [AtomicTotal("add", one)]
    return _number(key), value, _totals(aggregate.rule, value)


def _totals(rule: reducers.Rule, value: Term) -> list[AtomicTotal]:
    match rule:
        case reducers.Fields(cls, rules) if isinstance(value, tuple) and cls is tuple:
            if len(rules) == len(value):
                return [total for part in map(_totals, rules, value) for total in part]
        case reducers.Elementwise(_, _, inner) if isinstance(value, tuple):
            return [total for part in value for total in _totals(inner.rule, part)]
        case reducers.Add() if _number(value).type != "bool":
            return [AtomicTotal("add", _number(value))]
        case reducers.Choose(key=expressions.CANDIDATE) if _number(value).type != "bool":
            return [AtomicTotal("max" if rule.largest else "min", _number(value))]
    raise Unsupported


def _check(total: AtomicTotal) -> str | None:
    """Returns the condition under which the order of the rows could show in the total."""
    value = total.value
    if value.type == "int":
        return f"not -most <= {value.code} <= most" if total.operation == "add" else None
    checks = [value.is_int, f"not abs({value.code}) < 1e290"]
    if total.operation != "add":
        checks.append(f"({value.code} == 0 and math.copysign(1.0, {value.code}) < 0)")
    return " or ".join(checks)


def _update(name: str, total: AtomicTotal) -> str:
    value = total.value.code
    if total.operation == "add":
        return f"{name} += {value}"
    return f"if {value} {'<' if total.operation == 'min' else '>'} {name}: {name} = {value}"


def _flush_total(parameters: str, totals: Sequence[AtomicTotal]) -> list[str]:
    """Generates the code that adds a thread's total to an open-addressed table of 2**k slots."""
    return [
        "@device",
        f"def flush_total({parameters}):",
        " slot = ((key ^ (key >> 31) ^ (key >> 47)) & 0x7FFFFFFF) * 0x9E3779B1",
        " slot ^= slot >> 29",
        f" for _ in range({_MAX_PROBES}):",
        "  slot = (slot + 1) & (len(keys) - 1)",
        "  found = keys[slot]",
        f"  if found == {NO_KEY}: found = cuda.atomic.cas(keys, slot, {NO_KEY}, key)",
        f"  if found == {NO_KEY} or found == key:",
        "   if first < firsts[slot]: cuda.atomic.min(firsts, slot, first)",
        *(f"   cuda.atomic.{t.operation}(table{i}, slot, total{i})" for i, t in enumerate(totals)),
        "   return",
        f" flags[{Flag.TABLE_IS_FULL:d}] = 1",
    ]


def _raising(flag: Flag) -> str:
    return f"flags[{flag:d}] = 1; return"


def _pair(row: Term) -> tuple[Term, ...]:
    if not isinstance(row, tuple) or len(row) != 2:
        raise Unsupported
    return row


def _number(term: Term) -> Number:
    if not isinstance(term, Number):
        raise Unsupported
    return term
