"""Scripts, the REPL, notebooks and pytest."""

import pytest

CLASSES = """\
import collections, dataclasses, enum, minispark
Point = collections.namedtuple("Point", "x y")
class Colour(enum.Enum):
    RED = 1

@dataclasses.dataclass(frozen=True)
class Key:
    colour: Colour

class Odd(Exception):
    pass

def fail(x):
    raise Odd(x)

sc = minispark.Context("local[2]")
pairs = sc.range(4).map(lambda i: (Key(Colour.RED), Point(i, 1))).cache()
[(key, total)] = pairs.reduceByKey(lambda a, b: Point(a.x + b.x, a.y + b.y)).collect()
print(key == Key(Colour.RED), type(total) is Point, total)
try:
    sc.range(1).foreach(fail)
except minispark.JobFailed as error:
    print(isinstance(error.__cause__, Odd))

"""
PRINTED = "True True Point(x=6, y=4)\nTrue\n"


def test_classes_of_a_script(python, submit, write):
    script = write("a.py", CLASSES)
    assert python(script).stdout == submit(script).stdout == PRINTED


def test_classes_of_the_repl(python):
    assert python("-i", input=CLASSES).stdout == PRINTED


def test_modules_beside_the_script(submit, write):
    write("app/tools/__init__.py", "")
    write("app/tools/where.py", "import pyspark\ndef f(x): return pyspark.TaskContext.get().cpus()")
    script = """
        import os, pyspark
        from tools.where import f
        os.chdir("/")
        print(pyspark.SparkContext("local").range(1).map(f).collect())
    """
    assert submit(write("app/main.py", script)).stdout == "[1]\n"


def test_tasks_print_on_stderr(python):
    script = "import minispark; minispark.Context('local').range(2).foreach(print); print('end')"
    done = python("-c", script)
    assert (done.stdout, done.stderr) == ("end\n", "0\n1\n")


def test_the_pytest_fixture_loads_the_engine_only_when_used(python, write):
    tests = """
        import sys
        def double(x):
            return 2 * x
        def test_unrelated():
            assert "minispark.context" not in sys.modules
        def test_job(minispark_context):
            assert minispark_context.range(3).map(double).sum() == 6
    """
    assert "2 passed" in python("-m", "pytest", write("test_a.py", tests)).stdout


def test_pytest_shows_a_failed_job_without_the_engines_frames(python, write):
    tests = """
        def test_job(minispark_context):
            minispark_context.parallelize(["x"]).map(int).sum()
        def test_input(minispark_context):
            minispark_context.textFile("nowhere").count()
    """
    path = write("test_a.py", tests)
    short = python("-m", "pytest", path, status=1).stdout
    assert "the record was: 'x'" in short and "nowhere does not exist" in short
    assert "test_a.py:" in short and "rdd.py" not in short
    assert "rdd.py" in python("-m", "pytest", "--full-trace", "-k", "input", path, status=1).stdout


@pytest.mark.full
def test_a_notebook(run_notebook):
    sources = [
        CLASSES,
        "sc.range(1).foreach(lambda x: print('from a task'))",
        "minispark.install_as_pyspark()\nimport pyspark\npyspark.SparkContext.getOrCreate() is sc",
        "def ratio(x):\n    return 1 / x\nsc.range(1).map(ratio).sum()",
        "def ratio(x):\n    return x + 5\nsc.range(1).map(ratio).sum()",
    ]
    notebook = run_notebook(sources, allow_errors=True)
    classes, printing, same, failing, redefined = (cell.outputs for cell in notebook.cells)
    assert "".join(output.text for output in classes) == PRINTED
    assert [(output.name, output.text) for output in printing] == [("stderr", "from a task\n")]
    assert same[0].data["text/plain"] == "True"
    assert (failing[0].ename, "in ratio" in failing[0].evalue) == ("JobFailed", True)
    assert redefined[0].data["text/plain"] == "5"
