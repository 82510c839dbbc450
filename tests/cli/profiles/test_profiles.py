import json

import pytest

from leasewright.cli.profiles.profile import Clearable
from leasewright.model.profile_settings import SETTINGS
from tests.support.certificates import ANN, AUTHORITY, write_extension
from tests.support.commands import piped


def test_every_setting_can_be_given_and_cleared(cli, folder):
    (folder / "ca.pem").write_bytes(AUTHORITY.pem)
    (folder / "ann.p12").write_bytes(ANN.pfx())
    write_extension(folder / "counter")
    assert {setting.name for setting in Clearable} == set(SETTINGS)
    (plain,) = cli("profile add plain --json").json
    (shop,) = cli(
        "profile add shop --json --account team --tag b --tag a --tabs 3 --region US "
        "--proxy http://me:hunter2@127.0.0.1:9 --region-url http://127.0.0.1:9/where "
        "--locale de-DE --timezone Europe/Berlin --on-lost review --session-storage --identity ann "
        "--http-credentials https://a:b@shop.test --extra-header https://shop.test=A:b "
        "--client-certificate https://shop.test=ann.p12 --trusted-certificate ca.pem "
        "--ignore-https-errors --permission midi --viewport 9x9 --user-agent A --extension counter"
    ).json
    assert [name for name in SETTINGS if shop[name] == plain[name]] == ["cdp_url"]
    assert (shop["tags"], shop["proxy"]) == (["a", "b"], "http://me:***@127.0.0.1:9")
    unfit = ["proxy", *list(Clearable)[list(Clearable).index(Clearable.http_credentials) :]]
    clear = " ".join(f"--clear {each}" for each in unfit)
    assert cli(f"profile set shop --json {clear} --cdp-url http://127.0.0.1:9").json["cdp_url"]

    cleared = cli("profile set shop --json " + " ".join(f"--clear {s}" for s in Clearable)).json
    assert {n: cleared[n] for n in SETTINGS} == {n: plain[n] for n in SETTINGS} | {
        "account": "shop"
    }


def test_a_proxy_can_come_from_standard_input(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", piped("http://me:hunter2@127.0.0.1:9\n"))
    added = cli("profile add a b --proxy -")
    assert added.out.count("http://me:***@127.0.0.1:9") == 2
    assert "hunter2" not in added.out + added.err + cli("profile show a").out
    cli("profile set a --proxy -").refused("none came")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("add", "names or --from"),
        ("add new ../up", "not a valid profile name"),
        ("add new studio", "studio"),
        ("add new --tabs 0", "tabs"),
        ("add new --proxy me:hunter2@host", "proxy URL"),
        ("set studio", "what to change"),
        ("set studio --region US --clear region", "not both"),
        ("set studio --tabs 2 --timezone Mars", "time zone"),
        ("show nobody", "nobody"),
        ("login nobody", "nobody"),
        ("login studio ftp://127.0.0.1", "http or https"),
        ("import studio absent.json", "absent.json"),
        ("rollback studio", "snapshot"),
    ],
)
def test_bad_input_changes_nothing(cli, client, studio, words, message):
    outcome = cli(f"profile {words}")
    outcome.refused(message)
    assert "hunter2" not in outcome.err
    assert client.profiles.list() == [studio]


def test_pause_review_and_removal(cli, studio):
    def reason():
        return cli("profile show studio --json").json["reason"]

    cli("profile pause studio")
    assert reason() == "paused"
    cli("profile review studio --why", "a puzzle")
    assert "a puzzle" in cli("profile resume studio").err
    assert "needs_review" in cli("profile list").out
    cli("profile approve studio")
    assert reason() is None
    assert cli("profile remove studio").code == 0
    assert cli("profile list --json").json == []


def test_import_rollback_and_export(cli, studio, site, folder):
    states = [site.storage_state(user) for user in ("first", "second")]
    for state in states:
        (folder / "in.json").write_text(json.dumps(state))
        assert cli("profile import studio in.json").code == 0
    assert [each["current"] for each in cli("profile snapshots studio --json").json] == [
        True,
        False,
    ]
    assert "current" in cli("profile snapshots studio").out
    assert cli("profile rollback studio").code == 0
    assert cli("profile export studio out.json").code == 0
    (cookie,) = json.loads((folder / "out.json").read_text())["cookies"]
    assert cookie["value"] == states[0]["cookies"][0]["value"]


def test_profiles_from_a_spreadsheet(cli, folder):
    (folder / "team.csv").write_text(
        "\ufeffShops\r\n\r\n Profile ;Tags;Tabs;Time Zone\r\n"
        '007 ;"a, b";2;\r\n;;;\r\ne\u0301;;;UTC\r\n',
        "utf-8",
    )
    added = cli("profile add --from team.csv --tabs 5 --json").json
    assert [(p["name"], p["tags"], p["tabs"], p["timezone"]) for p in added] == [
        ("007", ["a", "b"], 2, None),
        ("é", [], 5, "UTC"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,proxy\na,\nb,me:hunter2@host\n", "row 3, column 2 ('proxy')"),
        ("name,tabs\na,1\n,2\n", "row 3, column 1 ('name')"),
        ("name\na\nb\na\n", "row 2 has the same name"),
        ("name,colour\na,red\n", "row 1, column 2 ('colour')"),
        ("a,http://me:hunter2@host\nb,\n", "header row"),
        ("name\n", "no rows"),
    ],
)
def test_a_bad_profile_row_adds_none(cli, client, studio, folder, text, message):
    (folder / "team.csv").write_text(text)
    outcome = cli("profile add --from team.csv")
    outcome.refused(message)
    assert "hunter2" not in outcome.err
    assert client.profiles.list() == [studio]


def test_accounts(cli, studio):
    def limits(words):
        account = cli(f"account set studio --json {words}").json
        return account["max_pending"], account["rate"], account["gap"]

    assert limits("--max-pending 2 --rate 3/15m --gap 1m") == (2, "3/15m", 60)
    assert limits("--clear rate --clear max-pending") == (None, None, 60)
    cli("account set studio --max-pending 9 --rate often").refused("10/h")
    cli("account pause studio")
    assert "paused" in cli("account list").out
    cli("account resume studio")
    (account,) = cli("account list --json").json
    assert (account["paused"], account["max_pending"]) == (False, None)
