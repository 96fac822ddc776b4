"""`minispark transport`: checks what the transports would use, and measures them between hosts."""

from __future__ import annotations

import contextlib
import secrets
import shlex
import threading

import click

from ..errors import SettingError
from ..ports import Transport, load, transport_location
from ..transport import measurement, survey

_NAMES = "tcp", "udp", "rdma"


@click.group()
def transport() -> None:
    """Check the transports that move blocks between hosts."""


@transport.command()
@click.option(
    "--serve",
    "interface",
    metavar="IP",
    help="Serve test data on this address of this host, and print what to run on the other.",
)
@click.option("--peer", "peers", metavar="NAME=ADDRESS", multiple=True, help="Measure this server.")
@click.option("--secret", metavar="TEXT", help="The secret that --serve printed.")
@click.option(
    "--seconds",
    type=click.FloatRange(0),
    default=1.0,
    show_default=True,
    help="How long to fetch each size of block.",
)
def check(
    interface: str | None, peers: tuple[str, ...], secret: str | None, seconds: float
) -> None:
    """Say what each transport would use here, or what it lacks. With a peer, measure each."""
    addresses = {name: address for name, _, address in (peer.partition("=") for peer in peers)}
    if not all(name in _NAMES and address for name, address in addresses.items()):
        raise click.UsageError(f"--peer takes NAME=ADDRESS, and NAME is {', '.join(_NAMES)}.")
    if bool(peers) != bool(secret) or (peers and interface):
        raise click.UsageError("Run `--serve IP` on one host, and what it prints on the other.")
    has_failed = False
    for name in _NAMES:
        click.echo(name)
        try:
            for fact in survey.describe(name, interface or "127.0.0.1", addresses.get(name)):
                _show(*fact)
            if secret and name in addresses:
                _measure(name, addresses[name], secret, seconds)
        except (OSError, SettingError) as error:
            _show("failed", _headline(error))
            has_failed = True
    if interface:
        _serve(interface)
    elif has_failed:
        raise SystemExit(1)


def _measure(name: str, address: str, secret: str, seconds: float) -> None:
    found = measurement.measure(_made(name), address, secret.encode(), seconds)
    _show("round trip", f"{found.round_trip * 1e6:,.0f} µs")
    for size, rate in zip(measurement.BLOCK_BYTES, found.rates, strict=True):
        _show(f"{size >> 20} MiB blocks", f"{rate / 1e6:,.1f} MB/s")
    if found.resent is not None:
        _show("packets resent", f"{found.resent:,}")


def _serve(interface: str) -> None:
    secret, peers = secrets.token_hex(8), list[str]()
    for name in _NAMES:
        try:
            address = measurement.serve(_made(name), interface, secret.encode())
            peers += "--peer", f"{name}={address}"
        except (OSError, SettingError) as error:
            click.echo(f"{name} is not served: {_headline(error)}")
    if not peers:
        raise click.ClickException(f"Nothing can listen on {interface}.")
    click.echo("\nServing until Ctrl-C. On the other host, run:")
    click.echo(shlex.join(["minispark", "transport", "check", "--secret", secret, *peers]))
    with contextlib.suppress(KeyboardInterrupt):
        threading.Event().wait()


def _made(name: str) -> Transport:
    made: Transport = load(transport_location(name))()
    return made


def _headline(error: Exception) -> str:
    return str(error).partition("\n")[0].removesuffix(":")


def _show(label: str, text: str) -> None:
    click.echo(f"  {label:<16}{text}")
