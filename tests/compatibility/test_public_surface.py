"""A program written against a release keeps working. Never edit a recorded surface."""

import json
from pathlib import Path

import pytest

from tests.compatibility.surface import breaks, describe

pytestmark = pytest.mark.quick

# Defaults that changed on purpose. CHANGELOG.md has the upgrade step of each.
CHANGED = {"*halt_after=None": "*halt_after='auto'"}


@pytest.mark.parametrize("release", ["1.0", "1.1"])
def test_everything_released_is_still_there(release):
    released = json.loads(Path(__file__).with_name(f"surface-{release}.json").read_text())
    released = {
        name: parameters and [CHANGED.get(each, each) for each in parameters]
        for name, parameters in released.items()
    }

    assert breaks(released, describe()) == []


@pytest.mark.parametrize(
    ("current", "broken"),
    [
        ({"f": ["plain", "a", "b=1", "*c=2", "*d=3"]}, False),
        ({}, True),
        ({"f": ["plain", "b=1", "a", "*c=2"]}, True),
        ({"f": ["plain", "a", "b=2", "*c=2"]}, True),
        ({"f": ["plain", "a", "b=1", "*c=2", "*d"]}, True),
        ({"f": ["async", "a", "b=1", "*c=2"]}, True),
    ],
)
def test_only_additions_pass(current, broken):
    assert bool(breaks({"f": ["plain", "a", "b=1", "*c=2"]}, current)) == broken
