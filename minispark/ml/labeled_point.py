"""`LabeledPoint`: one example for a learner."""

from __future__ import annotations

from typing import Any

from .vectors import as_vector


class LabeledPoint:
    """`features` may be a vector, a list, a NumPy array or a sparse column of SciPy's."""

    def __init__(self, label: float, features: Any) -> None:
        self.label = float(label)
        self.features = as_vector(features)

    def __reduce__(self) -> tuple[Any, ...]:
        return LabeledPoint, (self.label, self.features)

    def __str__(self) -> str:
        return f"({self.label},{self.features})"

    def __repr__(self) -> str:
        return f"LabeledPoint({self.label}, {self.features})"
