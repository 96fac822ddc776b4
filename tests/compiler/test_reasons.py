"""A reason for not compiling names the user's own call and line, and what to write instead."""

import re
import sys

import pytest

from minispark.compiler.planner import compile_step
from minispark.plan.steps import Kind, Step

SET_UP = """\
import collections, datetime, difflib, enum, functools, gzip, heapq, itertools, logging, math, os
import pathlib, pickle, random, re, subprocess, sys, threading, time, uuid, warnings
import urllib.request, xml.etree.ElementTree as ET, numpy as np
from random import choice as pick
from urllib.parse import urljoin
from minispark import TaskContext
seen, cache, counts, total = set(), {}, collections.defaultdict(int), 0
log, lock = logging.getLogger("job"), threading.Lock()
rng, generator = random.Random(1), np.random.default_rng(1)
class Slotted:
    __slots__ = ("a",)
class Colour(enum.Enum):
    RED = 1
class Model:
    pass
model = Model()
@functools.lru_cache
def noisy(x):
    return x + random.random()
"""
# Each body's line that is at fault ends in a comment. Then come the cause, and part of the remedy.
CASES = [
    ("return random.random() < x #", "calls random.random@, which draws a random", "sample"),
    ("return pick(x) #", "calls pick@, which draws a random number", "sample"),
    ("return rng.gauss(0, x) #", "calls rng.gauss@, which draws a random number", "sample"),
    ("return np.random.rand(x) #", "calls np.random.rand@, which draws a random", "sample"),
    ("return generator.normal(x) #", "uses generator.normal@, which draws a random", "sample"),
    ("y = urljoin('a', x)\nreturn y, pick(x) #", "calls pick@, which draws", "sample"),
    ("return uuid.uuid4() #", "calls uuid.uuid4@, which makes a new id", "zipWithUniqueId"),
    ("return time.time() #", "calls time.time@, which reads the clock", "before the job"),
    ("return datetime.date.today() #", "calls datetime.date.today@, which reads", "before"),
    ("time.sleep(x) #", "calls time.sleep@, which waits", "a map of its own"),
    ("return os.environ['A'] #", "uses os.environ@, which reads the environment", "before"),
    ("return os.environ.get(x) #", "calls os.environ.get@, which reads the environ", "before"),
    ("return os.path.exists(x) #", "calls os.path.exists@, which reaches outside", "once"),
    ("return urllib.request.urlopen(x) #", "calls urllib.request.urlopen@, which reaches", "once"),
    ("return subprocess.run(x) #", "calls subprocess.run@, which reaches outside", "once"),
    ("with open(x) as file: #\n    return file.read()", "calls open@, which opens", "broadcast"),
    ("return TaskContext.get().partitionId() #", "uses partitionId@, which is", "WithIndex"),
    ("return pathlib.Path(x).name #", "calls pathlib.Path@, which is not compiled", "basename"),
    ("return ET.fromstring(x) #", "calls ET.fromstring@, which is not compiled", "of its own"),
    ("return gzip.decompress(x) #", "calls gzip.decompress@, which is not compiled", "its own"),
    ("return difflib.SequenceMatcher(None, x, x) #", "calls difflib.SequenceMatcher@,", "its own"),
    ("return np.linalg.inv(x) #", "calls np.linalg.inv@, which is not compiled", "of its own"),
    ("return x.frobnicate() #", "calls x.frobnicate@, which is not a method", "of its own"),
    ("return pickle.loads(x) #", "calls pickle.loads@, which can run any code", "JSON"),
    ("return eval(x) #", "calls eval@, which runs any code", "ast.literal_eval"),
    ("return list(itertools.groupby(x)) #", "calls itertools.groupby@, which makes an", "loop"),
    ("y = x.split()\nreturn itertools.combinations(y, 2) #", "keeps an iterator@", "list()"),
    ("y = map(int, x)\nreturn sum(y), list(y) #", "calls list@, which reads an iterator", "list"),
    ("return collections.deque(x) #", "calls collections.deque@, which is not", "use a list"),
    ("heapq.heappush(x, 1) #", "calls heapq.heappush@, which changes a list", "nlargest"),
    ("return Slotted() #", "calls Slotted@, which makes an object that columns", "__slots__"),
    ("return Colour(x) #", "calls Colour@, which looks up a member of an enum", "plain value"),
    ("return x, model #", "uses model@, which is an object that columns cannot", "attributes"),
    ("return noisy(x) #", "calls noisy@, which caches a function", "remove the cache"),
    ("print(x) #\nreturn x", "calls print@, which prints or logs for every row", "remove it"),
    ("log.info(x) #\nreturn x", "calls log.info@, which prints or logs", "remove it"),
    ("warnings.warn(x) #", "calls warnings.warn@, which writes output", "accumulator"),
    ("sys.stderr.write(x) #", "uses sys.stderr.write@, which writes output", "accumulator"),
    ("seen.add(x) #", "calls seen.add@, which changes a captured set", "reduceByKey"),
    ("cache[x] = 1 #", "assigns to an item of cache@, which changes a captured", "reduceByKey"),
    ("model.last = x #", "assigns to an attribute of model@, which changes", "reduceByKey"),
    ("y = cache if x else {}\ny[x] = 1 #\nreturn x", "assigns to an item of y@,", "reduceByKey"),
    ("counts[x] += 1 #", "indexes a captured defaultdict@", "read it with get"),
    ("global total\ntotal += x #", "assigns to the global total@", "accumulator"),
    ("try:\n    return int(x)\nexcept ValueError:\n    seen.add(x) #", "calls seen.add@,", "rows"),
    ("def inner():\n    return time.time() #\nreturn inner()", "calls time.time@,", "before"),
    ("return sorted(x, key=lambda y: pick(y)) #", "calls pick@, which draws", "sample"),
    ("return f(x - 1) + time.time() #", "calls f@, which is recursive", "a loop"),
    ("return re.sub('a', lambda m: m[0], x) #", "calls re.sub@, which takes a function", "direct"),
    ("return x[0](x[1]) #", "chooses its function by the row@", "if and elif"),
    ("return x[0] is x[1] #", "compares objects with `is`@", "use =="),
    ("return getattr(x, x[0]) #", "calls getattr@, which is given a name that", "a dict"),
    ("return np.add(x, x, out=x) #", "calls np.add@, which writes into an array", "`out`"),
    ("return math.sqr(x) #", "uses math.sqr@, which does not exist", "check the name"),
    ("return missing(x) #", "uses the undefined name missing@", "define or import it"),
    ("with lock: #\n    return x", "has a with statement@", "a step of its own"),
    ("match x:\n    case [a, b]: #\n        return a", "has a match statement@", "if and elif"),
    ("class Local: pass #", "defines a class@", "at the top level"),
    ("import sqlite3 #", "imports sqlite3@", "at the top of the file"),
]


@pytest.fixture(scope="module")
def scope():
    scope = {"__name__": "job"}
    exec(compile(SET_UP, "set_up.py", "exec"), scope)
    return scope


@pytest.mark.parametrize(("body", "cause", "remedy"), CASES, ids=[case[0] for case in CASES])
def test_a_reason(scope, body, cause, remedy):
    lines = ["def f(x):", *(f"    {line}" for line in body.splitlines())]
    exec(compile("\n".join(lines), "/somewhere/job.py", "exec"), scope)
    [number] = [at for at, line in enumerate(lines, 1) if line.endswith("#")]
    said, advised = compile_step(Step(Kind.MAP, scope["f"], "site.py:1")).split("; ")
    assert said.startswith(f"it {cause}".replace("@", f" (job.py:{number})"))
    assert remedy in advised
    assert re.findall(r"\w+\.py\b", said) == ["job.py"] and not re.search(r"\ba [aeiou]", said)


def test_a_librarys_function_as_the_step_is_placed_at_the_call_of_map(scope):
    reason = compile_step(Step(Kind.MAP, scope["pick"], "job.py:7"))
    assert reason.startswith("it draws a random number (job.py:7); ")


def test_a_program_that_is_an_installed_package_is_still_the_users(scope):
    path = f"{sys.prefix}/lib/site-packages/etl/steps.py"
    function = eval(compile("lambda x: pick(x)", path, "eval"), scope)
    assert compile_step(Step(Kind.MAP, function, "")).startswith("it calls pick (steps.py:1), ")


def test_a_filter_that_changes_its_row():
    def keep(row):
        row.append(1)
        return True

    place = f"test_reasons.py:{keep.__code__.co_firstlineno + 1}"
    assert compile_step(Step(Kind.FILTER, keep, "")) == (
        f"it calls row.append ({place}), which may change the row that is passed on; "
        "change it in a map"
    )
