"""What a program prints when minispark's error ends it."""

import re

import pytest

import minispark

START = "import minispark\nspark = minispark.SparkSession.builder.master('local').getOrCreate()\n"


@pytest.mark.parametrize(
    "job",
    [
        "spark.sparkContext.textFile('nowhere').map(len).sum()",
        "spark.read.csv('nowhere').show()",
        "spark.read.schema('a int').parquet('nowhere').count()",
    ],
)
def test_a_missing_input_is_one_line(python, submit, write, job):
    script = write("job.py", START + job)
    [line] = python(script, status=1).stderr.splitlines()
    assert line.startswith("InputError: ") and "nowhere" in line and line.endswith("(job.py:3)")
    assert submit(script, status=1).stderr == line + "\n"


def test_other_errors_have_only_the_users_frames_unless_python_is_in_dev_mode(python, write):
    script = write("job.py", START + "spark.range(3).select('nope').show()")
    short, whole = (python(*flags, script, status=1).stderr for flags in ([], ["-X", "dev"]))
    assert 'job.py", line 3' in short and "AnalysisException: " in short
    assert minispark.__path__[0] not in short and minispark.__path__[0] in whole


def test_the_programs_own_hook_and_own_errors_are_left_alone(python, write):
    hook = "import sys\nsys.excepthook = lambda kind, *_: print(kind.__name__)\n"
    hooked = write("hooked.py", hook + START + "spark.read.csv('nowhere')")
    assert python(hooked, status=1).stdout == "InputError\n"
    own = write("own.py", START + "raise ValueError('mine') from KeyError('first')")
    assert "KeyError: 'first'" in python(own, status=1).stderr


@pytest.mark.full
def test_in_a_notebook_errors_show_the_cell_and_its_line(tmp_path, run_notebook):
    sources = [
        "import minispark, threading\nsc = minispark.Context('local', event_log='log')",
        "def ratio(x):\n    print(end='')\n    return 1 / x",
        "rows = sc.range(1).map(ratio)\nrows.sum()",
        "sc.textFile('nowhere').count()",
        "lock = threading.Lock()\nsc.range(1).map(lambda x: lock).count()",
        "rows.explain()",
    ]
    notebook = run_notebook(sources, allow_errors=True)
    failed, missing, unpicklable, explained = (cell.outputs[0] for cell in notebook.cells[2:])
    shown = "\n".join(failed.traceback)
    assert "Cell In[3], line 2, in <module>\n    rows.sum()\n" in shown
    assert "in ratio at In[2]:3" in shown
    assert "Cell In[2], line 3, in ratio\n    return 1 / x\n" in shown
    assert ".py" not in shown
    [line] = missing.traceback
    assert line.startswith("InputError: ") and line.endswith("(In[4]:1)")
    assert "<lambda> at In[5]:2 cannot be sent" in unpicklable.evalue
    assert "map ratio at In[2]:1: Python lane, as it calls print (In[2]:2)" in explained.text
    [log] = (tmp_path / "log").iterdir()
    assert '"site":"In[3]:2","source":"rows.sum()"' in log.read_text()
    assert not re.search(r"\d\.py", log.read_text())


@pytest.mark.full
def test_in_a_notebook_the_reasons_of_reuse_name_the_cell(run_notebook):
    sources = [
        "import minispark, time\nsc = minispark.Context('local', reuse='store')",
        "def stamp(x):\n    return x, time.time()",
        "rows = sc.range(2).map(stamp).groupByKey()\nrows.count()",
        "rows.explain()",
        "sc.stop()",
    ]
    notebook = run_notebook(sources)
    for cell in notebook.cells[3:]:
        text = "".join(output.text for output in cell.outputs)
        assert "not reused, as stamp at In[2]:2 reads the clock" in text
        assert not re.search(r"\d\.py", text)
