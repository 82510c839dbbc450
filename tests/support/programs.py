"""Finding the programs that tests run."""

import os
import shutil
import sys
from pathlib import Path

TOOLS = Path(__file__).parents[2] / ".tools" / "bin"


def find_program(name):
    """Return the program's path, or None."""
    debian_postgres = sorted(
        Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: -float(path.parent.name)
    )
    folders = [*os.get_exec_path(), *debian_postgres, "/usr/sbin", TOOLS]
    return shutil.which(name, path=os.pathsep.join(map(str, folders)))


def require_program(name):
    """Return the program's path. Without it a test is skipped, except in CI, where it fails."""
    return find_program(name) or missing(f"{name} is not installed; `make test` provides it")


def require_node_package(name):
    """Return Node's path, and that of the folder which has the package."""
    node, modules = require_program("node"), TOOLS.with_name("node_modules")
    if not (modules / name).exists():
        missing(f"{name} is not installed; `make test` provides it")
    return node, modules


def missing(message):
    if os.environ.get("CI") or "pytest" not in sys.modules:
        raise RuntimeError(message)
    sys.modules["pytest"].skip(message)
