"""What a program finds under `_jvm` and `_gateway`: log4j, and a refusal for everything else."""

from __future__ import annotations

from typing import Any

from .log4j import Configurator, Level, Logger, LogManager
from .unsupported import JVM, AttributeOutOfScope, refusal


class Namespace:
    def __init__(self, path: str, members: dict[str, Any]) -> None:
        self._path = path
        for name, member in members.items():
            nested = isinstance(member, dict)
            setattr(self, name, Namespace(f"{path}.{name}", member) if nested else member)

    def __getattr__(self, name: str) -> Any:
        raise AttributeOutOfScope(refusal(f"{vars(self).get('_path')}.{name}", JVM))


_LOG4J = {"Level": Level, "Logger": Logger, "LogManager": LogManager}
_LOG4J_2 = {**_LOG4J, "core": {"config": {"Configurator": Configurator}}}
_PACKAGES = {"org": {"apache": {"log4j": _LOG4J, "logging": {"log4j": _LOG4J_2}}}}

HANDLES = {
    "_jvm": Namespace("_jvm", _PACKAGES),
    "_gateway": Namespace("_gateway", {"jvm": _PACKAGES}),
}
