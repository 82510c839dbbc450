"""The files of an earlier commit, from the git history."""

import io
import subprocess
import tarfile
from pathlib import Path

import pytest

RELEASES = {"1.0": "68d8f97", "1.1": "dc19290"}


def source_of(folder, commit, *also):
    """Unpack its `src` and the other paths into the folder, and return the former."""
    command = ["git", "archive", commit, "src", *also]
    unpack(subprocess.check_output(command, cwd=Path(__file__).parents[2]), folder)
    return folder / "src"


def source_or_skip(folder, commit, *also):
    try:
        return source_of(folder, commit, *also)
    except subprocess.CalledProcessError:
        pytest.skip("This copy of the source has no history to take a release from.")


def unpack(archive, folder):
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        # Debian 12's Python has no filters.
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(folder)
