"""A release's source, for the tests that run it."""

import subprocess

import pytest

from benchmarks.releases import RELEASE, source_of


def source_or_skip(folder, commit=RELEASE):
    try:
        return source_of(folder, commit)
    except subprocess.CalledProcessError:
        pytest.skip("This copy of the source has no history to take a release from.")
