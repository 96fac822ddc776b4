"""`minispark report`: turns an event log into one HTML file."""

from __future__ import annotations

import os
import stat

import click

from ..errors import InputError


@click.command()
@click.argument("event_log", metavar="EVENT_LOG")
@click.option(
    "-o", "--output", metavar="FILE.html", help="The page to write.  [default: named after the log]"
)
def report(event_log: str, output: str | None) -> None:
    """Write the page of a recorded run, as one file that needs no network.

    EVENT_LOG is the folder that the event_log setting named, whose latest run is taken, or one
    log in it. An earlier page is replaced, and no other file is.
    """
    from ..ui import event_reader, page

    try:
        path, *earlier = event_reader.find(os.path.expanduser(event_log))
        run = event_reader.read(path)
    except InputError as error:
        raise click.ClickException(str(error)) from None
    if output is None:
        output = f"{os.path.splitext(os.path.basename(path))[0]}.html"
    html = page.render(run)
    try:
        if os.path.isfile(output) and os.path.getsize(output) and not page.is_page(output):
            what = "an event log" if event_reader.is_log(output) else "not a page of minispark's"
            raise click.ClickException(f"{output} is {what}; name another file, or delete it first")
        os.makedirs(os.path.dirname(output) or os.curdir, exist_ok=True)
        _write_private(output, html)
    except OSError as error:
        raise click.ClickException(f"{output} cannot be written: {error.strerror}") from None
    which = f", the latest of {len(earlier) + 1} runs there" if earlier else ""
    shown = map(click.format_filename, (output, path))
    click.echo("Wrote {} from {}{}.".format(*shown, which), err=True)


def _write_private(path: str, page: bytes) -> None:
    """Let only the owner read the page, because like its log it holds source lines and records."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):  # The path may be /dev/stdout.
            os.fchmod(file.fileno(), 0o600)
            file.truncate()
        file.write(page)
