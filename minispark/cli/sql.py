"""`minispark sql`: runs the statements of an option, a file, a pipe or a prompt."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import IO, TYPE_CHECKING

import click

from ..errors import MinisparkError
from ..serialization import call_site
from .sql_output import FORMATS, Printer
from .submit import conf_entry

if TYPE_CHECKING:
    from ..sql.session import SparkSession

_INTERRUPTED = 130
_PROMPT, _MORE = "sql> ", "   > "
_LAST_WORDS = ("exit", "quit")


@click.command()
@click.option("-e", "--execute", metavar="SQL", help="Statements to run, with ; between them.")
@click.option("-f", "--file", type=click.File("rb"), help="A file of statements, in UTF-8.")
@click.option("--master", metavar="MASTER", help="As for submit. [default: local[*]]")
@click.option("-c", "--conf", multiple=True, metavar="KEY=VALUE", help="A SparkConf entry.")
@click.option(
    "--format",
    type=click.Choice(FORMATS),
    default="table",
    show_default=True,
    help="A table has the first rows; csv and json have all of them.",
)
@click.option(
    "-n", "--rows", type=click.IntRange(min=0), default=20, show_default=True, help="Of a table."
)
@click.option(
    "--truncate",
    type=click.IntRange(min=0),
    default=20,
    show_default=True,
    help="The width of a table's cells; 0 shows them whole.",
)
def sql(
    execute: str | None,
    file: IO[bytes] | None,
    master: str | None,
    conf: tuple[str, ...],
    format: str,
    rows: int,
    truncate: int,
) -> None:
    """Run Spark SQL from -e, from -f, from standard input, or at a prompt."""
    from ..sql.session import SparkSession

    if execute is not None and file is not None:
        raise click.UsageError("give -e or -f, not both")
    if execute is None and file is None and not sys.stdin.isatty():
        file = sys.stdin.buffer
    script = execute if file is None else _text_of(file)
    builder = SparkSession.builder.appName("sql").config(map=dict(map(conf_entry, conf)))
    printer = Printer(format, rows, truncate)
    try:
        with builder.config("spark.master", master).getOrCreate() as spark:
            if script is None:
                _prompt(spark, printer)
            elif not _run(spark, script, printer):
                sys.exit(1)
    except MinisparkError as error:
        raise click.ClickException(str(error)) from None
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)


def _text_of(file: IO[bytes]) -> str:
    try:
        return file.read().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise click.ClickException(f"{file.name} is not UTF-8, at byte {error.start}") from None


def _run(spark: SparkSession, script: str, printer: Printer) -> bool:
    """Run statements until one fails, and tell whether none did."""
    from ..sql.parser.grammar import split_statements

    where, end = "", 0
    try:
        statements = split_statements(script)
        for number, statement in enumerate(statements, 1):
            start = script.index(statement, end)
            end, line = start + len(statement), script.count("\n", 0, start) + 1
            where = f" in statement {number}, on line {line}" if len(statements) > 1 else ""
            printer.print(statement, spark.sql(statement))
    except BrokenPipeError:
        raise
    except Exception as error:
        # An error names the line of Python that made the query, which here is not the user's.
        text = str(error).replace(f"\n  at {call_site()}", "").replace(f" at {call_site()}", "")
        kind = "" if isinstance(error, MinisparkError) else f"{type(error).__name__}: "
        click.echo(f"Error{where}: {kind}{text}", err=True)
        return False
    return True


def _prompt(spark: SparkSession, printer: Printer) -> None:
    with suppress(ImportError):
        import readline  # noqa: F401  (This gives `input` its editing keys and its history.)
    click.echo("End a statement with ; and leave with exit or Ctrl-D.", err=True)
    typed = ""
    while True:
        try:
            typed += _line(_MORE if typed else _PROMPT) + "\n"
            if typed.strip().rstrip(";").lower() in _LAST_WORDS:
                return
            if _is_complete(typed):
                script, typed = typed, ""
                _run(spark, script, printer)
        except KeyboardInterrupt:
            typed = ""
            click.echo("\nInterrupted", err=True)
        except EOFError:
            click.echo(err=True)
            return


def _line(prompt: str) -> str:
    if sys.stdout.isatty():
        return input(prompt)
    click.echo(prompt, nl=False, err=True)  # The results are going to a file.
    return input()


def _is_complete(typed: str) -> bool:
    from ..sql.errors import ParseException
    from ..sql.parser.grammar import split_statements

    try:
        return split_statements(f"{typed}next")[-1] == "next"
    except ParseException:  # A string or a comment goes on in the next line.
        return False
