"""The source of an earlier commit, from the git history."""

import io
import subprocess
import tarfile

from benchmarks.program import ROOT

RELEASE = "68d8f97"


def source_of(folder, commit):
    archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=ROOT)
    unpack(archive, folder)
    return folder / "src"


def unpack(archive, folder):
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        # Debian 12's Python has no filters.
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(folder)
