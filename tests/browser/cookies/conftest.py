import pytest

from tests.browser.cookies.web import Web


@pytest.fixture
def web():
    with Web() as running:
        yield running
