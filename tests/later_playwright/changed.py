"""Copies of the installed Playwright that stand for a later release: they work, in other words."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import playwright

VERSION = "1.99.0"
CLIENT, DRIVER = "**/*.py", "driver/package/lib/*.js"
ROOT = Path(__file__).parents[2]


def replaced(files, *pairs):
    def change(package):
        unseen = {old for old, _ in pairs}
        for file in package.glob(files):
            before = text = file.read_text("utf-8")
            for old, new in pairs:
                if old in text:
                    text = re.sub(rf"{re.escape(old)}(?!(?<=\w)\w)", new, text)
                    unseen.discard(old)
            if text != before:
                file.write_text(text, "utf-8")
        assert not unseen, f"This Playwright has no {unseen} to change."

    return change


def renamed(files, *names):
    return replaced(files, *((name, f"{name}2") for name in names))


def moved(old, new, files):
    """A file of the driver."""

    def change(package):
        [file] = (package / "driver/package").rglob(old)
        file.rename(file.with_name(new))
        replaced(files, (old.removesuffix(".js"), new.removesuffix(".js")))(package)

    return change


class Release:
    def __init__(self, folder, *changes):
        self.folder, package = folder, folder / "playwright"
        unused = shutil.ignore_patterns("vite", "types")
        shutil.copytree(
            Path(playwright.__file__).parent, package, ignore=unused, copy_function=_copy
        )
        (metadata := folder / f"playwright-{VERSION}.dist-info").mkdir()
        (metadata / "METADATA").write_text(f"Name: playwright\nVersion: {VERSION}\n")
        for change in changes:
            change(package)

    def run(self, module, *words, **variables):
        """Returns what the module printed."""
        path = filter(None, [str(self.folder), str(ROOT), os.environ.get("PYTHONPATH")])
        # Node's shared cache would grow by each copy.
        variables |= {"PYTHONPATH": os.pathsep.join(path), "NODE_DISABLE_COMPILE_CACHE": "1"}
        done = subprocess.run(
            [sys.executable, "-m", module, *words],
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )
        print(done.stderr, file=sys.stderr)
        assert done.returncode == 0, done.stdout
        return done.stdout


def _copy(source, target):
    # Node is nine tenths of the package.
    (os.symlink if Path(source).name == "node" else shutil.copy2)(source, target)
