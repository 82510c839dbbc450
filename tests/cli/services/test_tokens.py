"""`leasewright token`."""

from leasewright.web.server import Server
from tests.web.serving import caller


def test_a_token_is_printed_once_works_names_its_holder_and_is_removed(cli, client, studio):
    token = cli("token add ann --role operator").out.strip()
    cli("token add Ann --role admin").refused("already a token")
    client.profiles.set("studio", tags=["eu"])
    added = cli("token add bob --role viewer --tag eu --tag us")
    assert (added.code, added.err.splitlines()[0]) == (0, "No profile has the tag 'us'.")
    listed = cli("token list --json")
    assert [(each["name"], each["tags"]) for each in listed.json] == [
        ("ann", []),
        ("bob", ["eu", "us"]),
    ]
    assert token not in listed.out + cli("token list").out

    headers = {"Authorization": f"Bearer {token}"}
    with Server(client) as server, caller(server.url, headers=headers) as http:
        http.post("/api/v1/jobs", json={"task": "t", "profile": "studio"}).raise_for_status()
        assert "(by ann)" in cli("job show 1").out
        assert cli("token remove ann").code == 0
        assert http.get("/api/v1/jobs").status_code == 401
    assert "no token" in cli("token remove ann").err
