"""`minispark sql`, in a process of its own."""

import csv
import io
import json
import os
import select
import subprocess
import sys
import time

import pytest

COMMAND = [sys.executable, "-m", "minispark", "sql", "--master", "local[1]"]


@pytest.fixture
def sql(tmp_path):
    def sql(*arguments, status=0, input=""):
        done = subprocess.run(
            [*COMMAND, *arguments], cwd=tmp_path, input=input, capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return sql


def test_a_query_is_printed_as_show_prints_it(sql):
    script = "select id, current_timezone() z from range(3); explain select 1"
    done = sql("-n", "1", "-c", "spark.sql.session.timeZone=Asia/Tokyo", "-e", script)
    assert done.stdout.splitlines()[:7] == [
        "+---+----------+",
        "| id|         z|",
        "+---+----------+",
        "|  0|Asia/Tokyo|",
        "+---+----------+",
        "only showing top 1 row",
        "== Physical Plan ==",
    ]


def test_a_file_gives_every_row_as_csv(sql, tmp_path):
    (tmp_path / "script.sql").write_text(
        "\ufeff-- Not the end;\nset spark.sql.ansi.enabled=false;\n"
        "create temp view v as select id, ' a;\"b,\\né' `s,` from range(20000);\n"
        "select *, '' e, 1 / 0 z from v order by id desc -- Nor this;\n"
    )
    printed = sql("-f", "script.sql", "--format", "csv").stdout
    header, *rows = csv.reader(io.StringIO(printed))
    assert header == ["id", "s,", "e", "z"]
    assert rows == [[str(n), ' a;"b,\né', "", ""] for n in reversed(range(20000))]
    assert printed.endswith(',"",\n')


def test_a_piped_script_stops_at_the_statement_that_fails(sql):
    script = "select array(1) a, null b, timestamp_ntz'2024-01-02 03:04:05.000006' c;\n\n"
    done = sql("--format", "json", input=f"{script}select * from gone; select 2", status=1)
    assert json.loads(done.stdout) == {"a": [1], "b": None, "c": "2024-01-02T03:04:05.000006"}
    assert done.stderr == (
        "Error in statement 2, on line 3: "
        "[TABLE_OR_VIEW_NOT_FOUND] The table or view `gone` cannot be found.\n"
    )


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["-e", "select 1 / id from range(20000)", "--format", "csv"], 1, "[DIVIDE_BY_ZERO]"),
        (["-e", "select 1", "-f", os.devnull], 2, "not both"),
        (["-e", "select 1", "--master", "yarn"], 1, "yarn"),
    ],
)
def test_a_failure_is_one_message(sql, arguments, status, message):
    done = sql(*arguments, status=status)
    assert done.stdout == "" and message in done.stderr
    assert "Traceback" not in done.stderr and ".py:" not in done.stderr


# The child takes the terminal as its own, so that Ctrl-C reaches it as it would from a keyboard.
# A shell makes its background jobs ignore SIGINT, and their children inherit that.
ON_A_TERMINAL = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.SIG_DFL)
os.login_tty(0)
os.execv(sys.argv[1], sys.argv[1:])
"""


def test_the_prompt_goes_on_after_errors_and_interruptions(tmp_path):
    ours, theirs = os.openpty()
    command = [sys.executable, "-c", ON_A_TERMINAL, *COMMAND]
    process = subprocess.Popen(
        command, stdin=theirs, cwd=tmp_path, env=os.environ | {"TERM": "dumb"}
    )
    os.close(theirs)

    def answer(keys, prompt="sql> "):
        os.write(ours, keys.encode())
        seen = b""
        while not seen.endswith(prompt.encode()):
            assert select.select([ours], [], [], 60)[0], seen
            seen += os.read(ours, 4096)
        return seen.decode()

    try:
        answer("")
        answer("-- Only a comment\n")
        answer("select length('a;\n", "   > ")
        answer("b') + 38\n", "   > ")
        assert "| 42|" in answer("as n;\n")
        assert "Error: [PARSE_SYNTAX_ERROR]" in answer("select from from;\n")
        answer("select sum(hash(id)) from range(1000000000000);\n", ";\r\n")
        time.sleep(0.5)
        assert "Interrupted" in answer("\x03")
        assert "|20000|" in answer("select count(*) n from range(20000);\n")
        os.write(ours, b"\x04")
        assert process.wait(60) == 0
    finally:
        process.kill()
        os.close(ours)
