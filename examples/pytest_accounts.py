"""Gives each pytest-xdist worker an account of its own, from the profiles with the tag `ci`.

SITE=http://... pytest -n 2 examples/pytest_accounts.py
"""

import os

import pytest
from playwright.sync_api import expect

from leasewright import Client


@pytest.fixture(scope="session")
def account():
    with Client() as client, client.lease(tag="ci", timeout=300) as context:
        yield context


@pytest.fixture
def page(account):
    with account.new_page() as page:
        yield page


def test_the_account_page_names_its_user(account, page):
    page.goto(f"{os.environ['SITE']}/account")
    expect(page.locator("#user")).to_have_text(account.profile.account)
