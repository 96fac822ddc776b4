"""Sets n from the model, with the rates that the queue measures.

The model needs the arrival rate, the service rate of a task that is not slowed, and the number of
tasks that saturate the device. That number is the most work that the device has done in a second,
over the most that one task has. A busy queue always has n in service and would learn nothing, so
each round of measuring ends with a spell a little above n, and one a little below.
"""

from __future__ import annotations

from msgspec import Struct

from ..queueing import best_servers

_SPELLS = (0, 0, 0, 0, 1, -1)
_LEAST_SPELL = 64
"""Tasks. A level with fewer than half as many is too noisy to use."""
_STEP = 0.25
# An estimate this close to the most that were in service is no sign of a limit.
_UNSATURATED = 0.85


class _Level(Struct, array_like=True, gc=False):
    """Sums over the tasks that began with the same number in service.

    Grouping by the number during their service would be biased: short tasks meet fewer others.
    """

    tasks: int = 0
    served: float = 0.0
    busy: float = 0.0
    estimated: int = 0
    expected: float = 0.0


class Tuner(Struct, array_like=True):
    best: int
    least: int = 1
    saturation: float | None = None
    spell: int = 0
    spell_tasks: int = 0
    is_contended: bool = False
    levels: dict[int, _Level] = {}
    arrived_before: int = 0
    elapsed_before: float = 0.0

    @property
    def servers(self) -> int:
        step = _SPELLS[self.spell] * max(1, round(self.best * _STEP)) if self.is_contended else 0
        return max(self.least, self.best + step)

    def measure(
        self, level: int, expected: float, served: float, busy: float, others_wait: bool
    ) -> None:
        sums = self.levels.setdefault(level, _Level())
        sums.tasks += 1
        sums.served += served
        sums.busy += busy
        sums.estimated += expected > 0
        sums.expected += expected
        self.spell_tasks += 1
        self.is_contended |= others_wait

    def adjust(self, arrived: int, elapsed: float, capacity: int) -> None:
        """`arrived` and `elapsed` are totals since the queue began."""
        if self.spell_tasks < max(_LEAST_SPELL, 8 * self.best):
            return
        self.spell, self.spell_tasks = (self.spell + 1) % len(_SPELLS), 0
        if self.spell:
            return
        usable = [s for s in self.levels.values() if s.tasks >= _LEAST_SPELL // 2 and s.served > 0]
        if usable and elapsed > self.elapsed_before:
            arrival_rate = (arrived - self.arrived_before) / (elapsed - self.elapsed_before)
            self._apply_model(usable, arrival_rate, capacity)
        self.levels, self.is_contended = {}, False
        self.arrived_before, self.elapsed_before = arrived, elapsed

    def _apply_model(self, levels: list[_Level], arrival_rate: float, capacity: int) -> None:
        # Where the tasks have estimates, a run of long ones does not look like a slow device.
        by_estimate = all(sums.estimated == sums.tasks for sums in levels)
        paces = [(s.expected if by_estimate else s.tasks) / s.served for s in levels]
        crowds = [sums.busy / sums.served for sums in levels]
        fastest = max(paces)
        saturation = max(p / fastest * crowd for p, crowd in zip(paces, crowds, strict=True))
        if saturation >= _UNSATURATED * max(crowds):
            saturation = max(saturation, self.best)
        # One round of odd tasks must not undo all that is known.
        self.saturation = max(saturation, self.best / 2)
        unslowed = levels[paces.index(fastest)]
        service_rate = unslowed.tasks / unslowed.served
        best = best_servers(capacity, arrival_rate, service_rate, self.saturation)
        self.best = max(self.least, best)
