"""The `minispark` command."""

import click

from .. import __version__
from .reuse import reuse
from .submit import submit

__all__ = ["main"]


@click.group(commands=[reuse, submit], context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="minispark", message="%(prog)s %(version)s")
def main() -> None:
    """Run PySpark RDD programs unchanged, with no JVM."""
