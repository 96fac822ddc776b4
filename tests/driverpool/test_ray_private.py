"""import-linter sees another package only as a whole, so this test holds the rule."""

import re
from pathlib import Path

import minispark

PRIVATE = re.compile(
    r"\bray(\.\w+)*\.(_(?!_)|experimental|core\b)|from ray\b.* import .*\b(_|experim)"
)


def test_only_one_module_uses_rays_private_parts():
    package = Path(minispark.__path__[0])
    # In a checkout the plug-ins are links, which a glob does not follow.
    paths = {path for folder in (package, *package.iterdir()) for path in folder.rglob("*.py")}
    users = {path.name for path in paths if PRIVATE.search(path.read_text(encoding="utf-8"))}
    assert users == {"ray_private.py"}
