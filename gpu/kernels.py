"""Runs a fused kernel on a batch that is on the device."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..compiler import native
from ..compiler.columns import Column, Constant, Numbers, Tuples, doubt
from ..compiler.scalar import NotScalar, Number, Term, leaves
from ..compiler.selection import CompiledStep
from . import fusing
from .backends import Backend, moved
from .folding import Folding
from .fusing import Flag, Total

_SMALL_TABLE_SLOTS = 1 << 12
_IDENTITIES: dict[str, dict[str, float]] = {
    "int": {"add": 0, "min": 2**63 - 1, "max": -(2**63)},
    "float": {"add": -0.0, "min": np.inf, "max": -np.inf},
}


class FusedKernel:
    """Its methods raise Doubt if any row is in doubt."""

    def __init__(self, backend: Backend, steps: Sequence[CompiledStep], rows: Column) -> None:
        """Raises NotScalar."""
        self._backend = backend
        self._xp = backend.xp
        self._rows = len(rows)
        self._inputs: list[Any] = []
        self._fused = fusing.fuse(steps, self._term(rows))
        leaves(self._fused.result)

    def rows(self) -> tuple[Column, bool]:
        """The steps' output, and whether it is still on the device."""
        xp, result = self._xp, self._fused.result
        kept = xp.zeros(self._rows if self._fused.filters else 1, bool)
        outputs = [
            xp.empty(self._rows, dtype)
            for leaf in leaves(result)
            for dtype in (native.DTYPES[leaf.type], bool)[: 1 + (leaf.type == "either")]
        ]
        self._launch(self._fused.mapping(), [kept, *outputs])
        if self._fused.filters:
            places = xp.flatnonzero(kept)
            outputs = [output.take(places) for output in outputs]
        if all(leaf.type != "either" for leaf in leaves(result)):
            return _column(result, iter(outputs)), True
        # Only the host has columns that mix ints and floats.
        arrays, unflagged = map(self._backend.download, outputs), np.zeros(1, bool)
        flagged = (
            array
            for leaf in leaves(result)
            for array in (next(arrays), next(arrays) if leaf.type == "either" else unflagged)
        )
        return native.column_of(result, flagged), False

    def totals(self, folding: Folding) -> Column | None:
        """As `Folding.totals`, on the host. None if atomic operations cannot give them."""
        try:
            key, form, totals = fusing.key_and_totals(self._fused.result, folding)
        except NotScalar:
            return None
        xp, source = self._xp, self._fused.folding(key, totals)
        for slots in (_SMALL_TABLE_SLOTS if folding.is_keyed else 1, 4 << self._rows.bit_length()):
            keys, firsts = (xp.full(slots, n, np.int64) for n in (fusing.NO_KEY, self._rows))
            tables = [self._table(total, slots) for total in totals]
            most = np.int64((2**63 - 1) // self._rows)
            flags = self._launch(source, [most, keys, firsts, *tables])
            if not flags[Flag.TABLE_IS_FULL] or flags[Flag.TOTAL_IN_DOUBT]:
                break
        if flags.any():
            return None
        used = xp.flatnonzero(firsts < self._rows)
        used = used.take(xp.argsort(firsts.take(used)))
        found = _column(form, (table.take(used) for table in tables))
        if folding.is_keyed:
            found = Tuples([Numbers(keys.take(used).astype(native.DTYPES[key.type])), found])
        found = moved(found, self._backend.download)
        return Constant(None, sum(found.rows())) if folding.rule is None else found

    def _table(self, total: Total, slots: int) -> Any:
        kind = "int" if total.value.type == "int" else "float"
        return self._xp.full(slots, _IDENTITIES[kind][total.operation], native.DTYPES[kind])

    def _launch(self, source: str, outputs: list[Any]) -> Any:
        """Gives the flags."""
        constants = [
            self._backend.upload(np.array(c)) if isinstance(c, list | tuple) else np.array(c)[()]
            for c in self._fused.constants.values()
        ]
        flags = self._xp.zeros(len(Flag), np.int32)
        arguments = [flags, self._rows, *self._inputs, *constants, *outputs]
        self._backend.launch(source, self._rows, arguments)
        raised = self._backend.download(flags)
        doubt(bool(raised[Flag.ROW_IN_DOUBT]))
        return raised

    def _term(self, column: Column) -> Term:
        if isinstance(column, Tuples) and column.cls is tuple:
            return tuple(map(self._term, column.fields))
        if isinstance(column, Numbers):
            array, place = self._xp.ascontiguousarray(column.data), "row"
        elif isinstance(column, Constant) and column.value is not None:
            array, place = self._backend.upload(np.array([column.value])), "0"
        else:
            raise NotScalar
        self._inputs.append(array)
        return Number(f"in{len(self._inputs) - 1}[{place}]", native.TYPES[array.dtype.kind])


def _column(term: Term, arrays: Iterator[Any]) -> Column:
    if isinstance(term, tuple):
        return Tuples([_column(part, arrays) for part in term])
    return Numbers(next(arrays))
