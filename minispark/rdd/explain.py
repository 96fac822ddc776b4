"""Describes a job's stages in words: each operator, its lane, and why."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ..compiler.frontend.tracer import trace
from ..compiler.ir import NotCompiled
from ..compiler.passes import reducers
from ..compiler.planner import CompiledStep, lowered, select
from ..compiler.reasons import reason_for
from ..compiler.tiering import COMPILE_IS_OFF, FROM_PYTHON, TOO_SMALL, reasons
from ..plan import operators as op
from ..plan.program import ReadSplit, ReadStored
from ..plan.stages import Stage
from ..plan.steps import Kind, Step, between_batches
from ..ports import load
from ..serialization import Payload, describe
from ..util.format import counted

_SINKS = {
    op.Shuffle: "shuffle by key",
    op.Exchange: "shuffle",
    op.Sort: "sort",
    op.RoundRobin: "repartition",
    op.Cache: "cache",
}


def explain(
    last: Stage, compile_from_bytes: int | None, remark: Callable[[Stage], str] | None = None
) -> str:
    stages = {stage.id: stage for stage in last.lineage()}
    numbers = {id: number for number, id in enumerate(sorted(stages), 1)}
    lines = []
    for id, number in numbers.items():
        stage, veto = stages[id], None
        if compile_from_bytes is None:
            veto = COMPILE_IS_OFF
        elif not stage.program.compiled:
            veto = TOO_SMALL
        lines.append(f"Stage {number}: {counted(stage.partitions, 'task')}")
        if stage.why_not_finer:
            lines.append(f"  its files keep PySpark's partitions, as {stage.why_not_finer}")
        lines += (f"  {line}" for line in _Description(stage, numbers, veto).lines())
        lines += (f"  {line}" for line in load("minispark.gpu.explain:lines")(stage.program))
        if remark:
            lines.append(f"  {remark(stage)}")
    return "\n".join(lines)


class _Description:
    def __init__(self, stage: Stage, numbers: dict[int, int], veto: str | None) -> None:
        self._stage = stage
        self._numbers = numbers
        self._veto = veto

    def lines(self) -> Iterator[str]:
        entries = self._stage.program.entries
        interpreted: set[int] = set()
        for position in self._stage.program.parents_first():
            operator, parents = entries[position]
            follows_python = bool(interpreted.intersection(parents))
            if isinstance(operator, op.Pipeline):
                lanes = self._lanes(operator.steps.load(), self._stage.program.is_drained(position))
            elif isinstance(operator, op.Aggregate):
                lanes = [self._aggregate(operator, follows_python)]
            else:
                lanes = []
                yield self._plain(operator, position)
            for name, reason in lanes:
                lane = "on arrays" if name.startswith("mapBatches ") else "compiled"
                cause, _, remedy = (reason or "").partition("; ")
                yield f"{name}: Python lane, as {cause}" if cause else f"{name}: {lane}"
                if remedy:
                    yield f"  remedy: {remedy}"
            passes_on = isinstance(operator, op.Union | op.Append | op.Coalesce) and follows_python
            if passes_on or isinstance(operator, op.Zip | op.Cartesian) or (lanes and lanes[-1][1]):
                interpreted.add(position)
        sink = self._stage.program.sink
        yield "-> result" if isinstance(sink, Payload) else f"-> {_SINKS[type(sink)]}"

    def _plain(self, operator: op.Operator, position: int) -> str:
        if isinstance(operator, ReadSplit):
            return f"read {self._stage.scans[position].source}"
        if isinstance(operator, ReadStored):
            return f"read stage {self._numbers[operator.stage]}"
        if isinstance(operator, op.Join):
            return f"{operator.kind} join"
        if isinstance(operator, op.Relational):
            return operator.name
        return type(operator).__name__.lower()

    def _lanes(self, steps: tuple[Step, ...], is_drained: bool) -> list[tuple[str, str | None]]:
        choices: list[CompiledStep | str] = [COMPILE_IS_OFF] * len(steps)
        if self._veto != COMPILE_IS_OFF:
            choices = select(self._lowered(steps, is_drained), is_drained=is_drained)
        if self._veto:  # A user who tries a small sample still learns what would not compile.
            choices = [choice if isinstance(choice, str) else self._veto for choice in choices]
        found: list[str | None] = [None] * len(steps)
        for part in between_batches(steps):
            found[part] = reasons(choices[part], is_drained)
        pairs = zip(steps, found, strict=True)
        return [(step.name, reason) for step, reason in pairs if step.kind is not Kind.AS_PAIR]

    def _lowered(self, steps: tuple[Step, ...], is_drained: bool) -> Sequence[Step]:
        """An index must be bound first. A function that uses it is shown for a later partition."""
        bound = [
            replace(step, function=partial(step.function, 1))
            if step.kind is Kind.PARTITION and not step.takes_batches
            else step
            for step in steps
        ]
        return lowered(bound) if is_drained else bound

    def _aggregate(self, operator: op.Aggregate, follows_python: bool) -> tuple[str, str | None]:
        combiner = operator.combiner.load()
        if operator.of_totals:
            combiner = combiner.of_totals()
        reason = self._veto or _refusal(reducers.trace_combiner, combiner.add)
        if reason is None and combiner.create:
            reason = _refusal(trace, combiner.create)
        if reason is None and follows_python:
            reason = FROM_PYTHON
        return f"combine by key with {describe(combiner.add)}", reason


def _refusal(compile: Callable[[Any], object], function: Any) -> str | None:
    try:
        compile(function)
    except NotCompiled as error:
        return reason_for(error)
    return None
