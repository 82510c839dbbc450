"""Each setting that is declared reaches every face, and comes back in the profile's record."""

import csv
import re

import pytest

from leasewright import ProfileSettings
from leasewright.cli.app import load_command
from leasewright.model.profile_settings import SETTINGS
from tests.web.serving import body, serving

pytestmark = pytest.mark.quick

NAMES = set(ProfileSettings.__annotations__)


@pytest.mark.parametrize("command", ["add", "set"])
def test_the_command_line_has_every_setting(command):
    assert {each.name for each in load_command("profile").commands[command].params} > NAMES


def test_the_client_takes_every_setting_and_no_other(client):
    added = client.profiles.add("shop")
    assert client.profiles.set("shop", **{n: s.default for n, s in SETTINGS.items()}) == added
    for method in (client.profiles.add, client.profiles.set):
        with pytest.raises(TypeError, match=r"'proxi'.* has: account, tags") as refused:
            method("shop", proxi="http://ann:hunter2@127.0.0.1:9")
        assert "hunter2" not in str(refused.value)


def test_a_table_may_have_a_column_for_every_setting(client, tmp_path):
    cells = {"name": "shop"} | dict.fromkeys(NAMES, "")
    cells |= {name: str([*each.choices][-1]) for name, each in SETTINGS.items() if each.choices}
    with (path := tmp_path / "profiles.csv").open("w", newline="") as file:
        csv.writer(file).writerows([cells, cells.values()])

    (added,) = client.profiles.add_from_file(path)
    assert {name: str(getattr(added, name)) for name in cells if cells[name]} == {
        name: cell for name, cell in cells.items() if cell
    }


def test_the_api_and_the_forms_have_every_setting(client):
    client.profiles.add("shop")
    with serving(client) as api:
        schemas = body(api.get(api.base_url.join("/openapi.json")))["components"]["schemas"]
        pages = [api.get(api.base_url.join(to)).text for to in ("/new-profile", "/profiles/shop")]

    assert set(schemas["ProfileSettings"]["properties"]) == NAMES
    assert set(schemas["NewProfile"]["properties"]) == NAMES | {"name"}
    assert set(schemas["ProfileRecord"]["properties"]) > NAMES
    # These cannot be shown, so a form could not edit them.
    sealed_lists = {name for name, each in SETTINGS.items() if each.sealed and each.many}
    for page in pages:
        assert set(re.findall(r'id="field-(\w+)"', page)) & NAMES == NAMES - sealed_lists
