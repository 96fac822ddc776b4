"""Edits that must change a digest, and edits that must not, seen from fresh processes."""

import json
import os
import subprocess
import sys

import pytest

DRIVER = """
import json, sys
from minispark.serialization import name_classes_stably, pack
from minispark.tracking.static.fingerprint import fingerprint

PRELUDE = '''
import collections, dataclasses, datetime, enum, functools, operator, re, typing
import tempfile
from minispark import Row, accumulators, broadcast
from minispark.serialization import pack
from minispark.plan.steps import Kind, Step
FOLDER = tempfile.TemporaryDirectory()
def share(value): return broadcast.create(value, FOLDER.name, lambda id: None)
def counter(value): return accumulators.create(value, None)
'''
name_classes_stably()
digests = {}
for name, source in json.load(sys.stdin).items():
    scope = {"__name__": "__main__", "__file__": sys.argv[1]}
    exec(PRELUDE, scope)
    exec(compile(source, sys.argv[1], "exec"), scope)
    found = fingerprint(pack(scope["f"]))
    assert found.blocker is None, (name, found.blocker)
    digests[name] = found.digest.hex()
json.dump(digests, sys.stdout)
"""

POINT = "@dataclasses.dataclass(frozen=True)\nclass P:\n x: int\n y: int = 0\n"
WORDS = "[f'w{i}' for i in range(50)]"

# Each is a script with a gap, and the two ways to fill it.
CHANGES = {
    "constant": ("f = lambda x: x + @@", "1", "2"),
    "int to float": ("f = lambda x: x + @@", "1", "1.0"),
    "int to bool": ("k = @@\nf = lambda: k", "1", "True"),
    "signed zero": ("f = lambda: @@", "0.0", "-0.0"),
    "captured signed zero": ("k = [@@]\nf = lambda: k", "0.0", "-0.0"),
    "operator": ("f = lambda x: x @@ 1", "+", "-"),
    "slice": ("f = lambda x: x[1:@@]", "2", "3"),
    "method": ("f = lambda x: x.@@()", "lower", "upper"),
    "nested code": ("f = lambda x: (lambda: @@)", "1", "2"),
    "constant set": ("f = lambda x: x in {'a', @@}", "'b'", "'c'"),
    "list to tuple": ("f = @@", "[1, 2]", "(1, 2)"),
    "list to set": ("f = @@", "[1, 2]", "{1, 2}"),
    "set to frozenset": ("f = @@({1, 2})", "set", "frozenset"),
    "str to bytes": ("f = @@", "'a'", "b'a'"),
    "bytes to bytearray": ("f = @@(b'a')", "bytes", "bytearray"),
    "nesting": ("f = @@", "[[1], [2, 3]]", "[[1, 2], [3]]"),
    "position among kinds": ("f = @@", "[1, (), 2]", "[1, 2, ()]"),
    "member of a set": ("f = {(1, @@), (2, 3)}", "1", "1.0"),
    "object in a set": (POINT + "f = {P(1), P(@@)}", "2", "3"),
    "dict order": ("f = @@", "{'a': 1, 'b': 2}", "{'b': 2, 'a': 1}"),
    "aliasing": ("a = []\nf = [a, @@]", "a", "[]"),
    "which alias": ("a, b = [], []\nf = [a, b, (@@,)]", "a", "b"),
    "cycle": ("f = [[]]\nf[0].append(@@)", "f", "f[0]"),
    "default": ("def f(x, k=@@): return x * k", "1", "2"),
    "keyword default": ("def f(x, *, k=@@): return x * k", "1", "2"),
    "closure": ("f = (lambda k: lambda x: x * k)(@@)", "1", "2"),
    "function attribute": ("def f(): return f.k\nf.k = @@", "1", "2"),
    "helper two calls down": ("h = lambda: @@\ng = lambda: h()\nf = lambda: g()", "1", "2"),
    "under a decorator": (
        "def d(g): return functools.wraps(g)(lambda: g())\n@d\ndef f(): return @@",
        *("1", "2"),
    ),
    "exception table": (
        "def f():\n try: g()\n except E: pass\n"
        "f.__code__ = f.__code__.replace(co_exceptiontable=@@)",
        *("b''", "f.__code__.co_exceptiontable"),
    ),
    "by reference": ("f = operator.@@", "add", "mul"),
    "module": ("import @@ as m\nf = lambda: m.sqrt(2)", "math", "cmath"),
    "partial": ("f = functools.partial(round, ndigits=@@)", "1", "2"),
    "pattern": ("f = re.compile('a', @@).match", "0", "re.I"),
    "defaultdict": ("f = collections.defaultdict(list, a=@@)", "1", "2"),
    "deque": ("f = collections.deque([@@])", "1", "2"),
    "array cell": ("import numpy\nf = numpy.zeros(10**6)\nf[654321] = @@", "0", "1"),
    "array type": ("import numpy\nf = numpy.zeros(4, @@)", "'i8'", "'f8'"),
    "class attribute": ("class f: k = @@", "1", "2"),
    "base class": ("class B:\n def m(s): return @@\nclass f(B): pass", "1", "2"),
    "class in a function": ("def f():\n class C: k = @@\n return C", "1", "2"),
    "instance": (POINT + "f = P(@@)", "1", "2"),
    "slots": ("class S: __slots__ = ('a',)\nf = S()\nf.a = @@", "1", "2"),
    "state setter": (
        "class T:\n def __reduce__(s): return T, (), s.k, None, None, operator.iadd\n"
        "f = T()\nf.k = @@",
        *("1", "2"),
    ),
    "dataclass field": ("@dataclasses.dataclass\nclass f:\n x: int = @@", "1", "2"),
    "enum member": ("class f(enum.Enum):\n A = 1\n B = @@", "2", "3"),
    "row field": ("f = Row(@@=1)", "a", "b"),
    "step kind": ("f = Step(Kind.@@, len, '')", "MAP", "FILTER"),
    "inner payload": ("f = [pack(lambda: @@)]", "1", "2"),
    "broadcast cell": ("d = dict.fromkeys(range(9999))\nd[77] = @@\nf = share(d)", "1", "2"),
    "accumulator type": ("f = counter(@@)", "0", "0.0"),
    "which accumulator": ("a, b = counter(0), counter(0)\nf = [a, b, pack(@@)]", "a", "b"),
    "path that is read": ("@@f = lambda: __file__", "", ""),
    "path through globals": ("@@f = lambda: globals()", "", ""),
    "lines in a traceback": ("import traceback\n@@f = lambda: traceback.format_exc()", "", "\n"),
    "widely shared tuple": ("f = (@@,)\nfor _ in range(60): f = (f, f)", "1", "2"),
    "widely shared string": ("f = ['x' * 10**6 + @@] * 10**4", "'a'", "'b'"),
}

HARMLESS = {
    "comments": ("@@def f(x):\n@@ return [y for y in x]", "", "# why\n\n"),
    "unused function": ("def g(): return @@\nf = lambda: 0", "1", "2"),
    "moved class": ("@@" + POINT + "f = lambda: P(1)", "", "\n" * 300),
    "moved class in a function": ("@@def f():\n class C: k = 1\n return C", "", "\n" * 300),
    "namedtuple": ("@@f = collections.namedtuple('N', 'a b')(1, 2)", "", "\n"),
    "typed namedtuple": ("@@class f(typing.NamedTuple):\n a: int", "", "\n"),
    "generic class": ("@@T = typing.TypeVar('T')\nclass f(typing.Generic[T]): pass", "", "\n"),
    "pickled before": ("class Q: pass\npack(Q)\n@@\nf = Q", "", "pack(Q())"),
    "site": ("f = Step(Kind.MAP, len, @@)", "'a.py:1'", "'b.py:9'"),
    "set order": (f"f = set(@@({WORDS}))", "list", "reversed"),
    "set of tuples": (f"f = {{(w, frozenset([w, 'z'])) for w in @@({WORDS})}}", "list", "reversed"),
    "set of objects": (POINT + f"f = {{P(w) for w in @@({WORDS})}}", "list", "reversed"),
    "set of enums": (f"E = enum.Enum('E', {WORDS})\nf = set(@@(E))", "list", "reversed"),
    "set of rows": (f"f = {{Row(a=w) for w in @@({WORDS})}}", "list", "reversed"),
    "constant set": ("@@f = lambda x: x in {'a', 'b', 'c', 'd', ('e', 'f')}", "", "\n"),
    "shared string": ("s = 'ab'\nf = [s, @@]", "s", "''.join(['a', 'b'])"),
    "shared tuple": ("t = (1, 2)\nf = [t, @@]", "t", "tuple([1, 2])"),
    "accumulator": ("@@\nf = lambda: a.add(1)", "a = counter(0)", "counter(0)\na = counter(7)"),
    "broadcast id": ("@@\nb = share({'a', 'b'})\nf = pack(lambda: b.value)", "", "share(0)"),
    "id that a class holds": ("@@\nb = share(1)\nclass f:\n m = lambda s: b", "", "share(0)"),
    "submodules": ("import xml@@\nf = lambda: xml.dom", "", ".dom"),
}


def digests(side, place):
    scripts = {
        f"{title} {name}": script.replace("@@", fills[side])
        for title, table in (("changes", CHANGES), ("harmless", HARMLESS))
        for name, (script, *fills) in table.items()
    }
    done = subprocess.run(
        [sys.executable, "-c", DRIVER, f"/scripts/{place}/job{place}.py"],
        input=json.dumps(scripts),
        env=os.environ | {"PYTHONHASHSEED": str(place + 1)},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def before():
    return digests(0, 0)


@pytest.fixture(scope="module")
def after():
    return digests(1, 1)


@pytest.mark.parametrize("name", CHANGES)
def test_an_edit_changes_the_digest(before, after, name):
    assert before[f"changes {name}"] != after[f"changes {name}"]


@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_edit_keeps_the_digest(before, after, name):
    assert before[f"harmless {name}"] == after[f"harmless {name}"]


def test_without_the_edit_only_scripts_that_see_their_place_change(before):
    moved = digests(0, 2)
    assert {name for name in before if before[name] != moved[name]} == {
        "changes path that is read",
        "changes path through globals",
        "changes lines in a traceback",
    }
