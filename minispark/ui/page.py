"""Puts the page together as one file: its markup, style, scripts and data."""

from __future__ import annotations

import base64
import hashlib
import html
import json
from importlib import resources
from string import Template

from .model import Run
from .view import view

_SCRIPTS = ("parts.js", "patch.js", "timeline.js", "graph.js", "jobs.js", "live.js", "page.js")
_LONGEST_HEAD = 1 << 20


def render(run: Run) -> bytes:
    style, script = _asset("page.css"), "\n".join(map(_asset, _SCRIPTS))
    # The browser then runs and loads nothing else, whatever a name or a record may hold.
    policy = f"default-src 'none'; img-src data:; style-src {_hash(style)}; "
    policy += f"script-src {_hash(script)}" + "; connect-src 'self'" * run.is_live
    text = Template(_asset("page.html")).substitute(
        name=html.escape(run.header.name), policy=policy, style=style, script=script, data=data(run)
    )
    return text.encode(errors="replace")


def data(run: Run) -> str:
    """JSON with no `<`, so that nothing in it can end the element that holds it."""
    return json.dumps(view(run), separators=(",", ":")).replace("<", "\\u003c")


def is_page(path: str) -> bool:
    """Tell whether `render` wrote this file, in any release."""
    with open(path, "rb") as file:
        head = file.read(_LONGEST_HEAD)
    return head.startswith(b"<!doctype html>") and " · minispark</title>\n<style>".encode() in head


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath("static", name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
