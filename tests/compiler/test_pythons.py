from minispark import Context
from minispark.compiler.planner import compile_step
from minispark.plan.steps import Kind, Step
from minispark.util import pythons


def test_an_unknown_python_says_once_that_nothing_is_compiled(monkeypatch, capsys):
    monkeypatch.setattr(pythons, "NEWEST_KNOWN", (3, 10))
    pythons.say_once_if_unknown.cache_clear()
    for setting, notices in (("off", 0), ("on", 1), ("on", 0)):
        with Context("local[1]", compile=setting) as sc:
            assert sc.range(4).map(lambda n: n + 1).sum() == 10
        assert capsys.readouterr().err.count("compiles nothing on Python") == notices
    assert "newer than this minispark" in compile_step(Step(Kind.MAP, lambda n: n * 1234, "a.py:1"))
