"""The `minispark` command. Each subcommand has a module of its own."""

from importlib import import_module

import click

from .. import __version__

__all__ = ["main"]

# Each command is defined in the module of the same name.
_COMMANDS = (
    "advise", "cluster", "costream", "gpu", "jobs", "pool", "report", "reuse", "sql", "submit",
    "transport",
)  # fmt: skip


class _Commands(click.Group):
    """Imports only the command that is run, so that `submit` does not pay for the others."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(import_module(f".{cmd_name}", __name__), cmd_name)
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="minispark", message="%(prog)s %(version)s")
def main() -> None:
    """Run PySpark programs unchanged, with no JVM."""
