import contextlib

import pytest

from tests.support.processes import Fleet


@pytest.fixture
def make_fleet(site):
    with contextlib.ExitStack() as stack:

        def make(**places):
            fleet = stack.enter_context(Fleet("tests.faults.app", env={"SITE": site.url}, **places))
            # Shown when the test fails.
            stack.callback(lambda: print(fleet.logs()))
            return fleet

        yield make


@pytest.fixture
def fleet(make_fleet):
    return make_fleet()
