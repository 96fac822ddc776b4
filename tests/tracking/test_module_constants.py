"""Which of a module's assignments may be left out of a key."""

import pytest

from minispark.tracking.mentions import Mentions, names_in_text
from minispark.tracking.module_outline import outline
from minispark.tracking.user_modules import ModuleSelection, ModuleSource, digest_by_rule


@pytest.mark.parametrize(
    ("source", "is_constant"),
    [
        ("X = -1", True),
        ("X: list[int] = [1, 2]", True),
        ("A = 2\ndef f(A): pass\nX = A * 60", True),
        ("import datetime as d\nX = d.date(2026, 1, 2)", True),
        ("X = 1 / 0", False),
        ("import re\nX = re.compile('(')", False),
        ("X = missing", False),
        ("X = register(1)", False),
        ("from mine import set\nX = set()", False),
        ("from mine import *\nX = set()", False),
        ("A = 1\nfor A in things: pass\nX = A + 1", False),
        ("A = 1\ndef f():\n    global A\nX = A + 1", False),
        ("from datetime import date\nX = date.today()", False),
        ("A = []\nX = A * 2", False),
        ("X = Y = 1", False),
        ("__all__ = []", False),
    ],
)
def test_what_counts_as_a_constant(source, is_constant):
    assert outline(source.encode(), "")[-1].is_constant == is_constant


@pytest.mark.parametrize(
    ("body", "keeps_constants", "counts"),
    [
        ("return 1", False, False),
        ("return 1", True, True),
        ("return X", False, True),
        ("return Y", False, True),
        ("return globals()[name]", False, True),
        ("return 'one\\n{0.X}'.format(me)", False, True),
        ("return frame.query('a > @X')", False, True),
    ],
)
def test_a_constant_counts_if_the_code_can_reach_it(body, keeps_constants, counts):
    def source(value):
        text = f"X = {value}\nY = X + 1\ndef f():\n    {body}"
        return ModuleSource("lib.py", b"", outline(text.encode(), ""))

    code = Mentions(names={"f"}, modules={"lib"})
    rule = ModuleSelection({"lib": source(1)}, code, (), keeps_constants).rule("lib")
    assert (digest_by_rule(source(1), rule) != digest_by_rule(source(2), rule)) == counts


def test_the_names_in_a_text():
    assert names_in_text("{plain} {m.A[0].B:>3} me@example.org @C") == {"A", "0", "B", "C"}
