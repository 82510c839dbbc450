"""These settings go in by each face, bad ones are refused by name, and no secret comes out."""

import base64
import io
import json
import shutil
import zipfile

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs7

from leasewright import Client, Conflict, InvalidInput
from leasewright.store.leases import leases
from leasewright.store.profiles import profile_states, profiles
from tests.cli.conftest import cli, folder  # noqa: F401
from tests.support.certificates import (
    ANN,
    API_KEY,
    AUTHORITY,
    PASSWORD,
    SERVER,
    Certificate,
    write_extension,
)
from tests.support.commands import piped
from tests.support.records import in_full
from tests.web.serving import body, serving

SHOP = "https://shop.test"
DER = serialization.Encoding.DER
EXPIRED = Certificate("old", days=-1)


def stored(client, name, setting):
    backend = client._connection.backend()
    if setting == "extensions":
        return backend.unseal(backend.db.read(profiles.sealed_extensions, name), setting)
    launch = backend.db.read(leases.launch, name)
    return backend.unseal(getattr(launch, f"{setting}_sealed"), setting)


def assert_whole(client, name):
    profile = client.profiles.get(name)
    login = {"origin": SHOP, "username": "ann", "password": PASSWORD}
    assert stored(client, name, "http_credentials") == [login]
    assert stored(client, name, "extra_headers")[0]["value"] == API_KEY
    assert stored(client, name, "client_certificates")[0]["cert"] == ANN.pem.decode()
    assert stored(client, name, "trusted_certificates") == AUTHORITY.pem.decode()
    assert list(stored(client, name, "extensions")) == ["Counter 1.0"]
    assert profile.extra_headers == (f"{SHOP} (X-Api-Key)",)
    assert (profile.viewport, profile.permissions) == ("900x500", ("camera", "midi"))
    assert (profile.user_agent, profile.ignore_https_errors) == ("Acme/1.0", True)


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


@pytest.fixture
def files(folder):  # noqa: F811
    (folder / "ca.pem").write_bytes(AUTHORITY.pem)
    (folder / "ann.crt").write_bytes(ANN.pem)
    (folder / "ann.key").write_bytes(ANN.key_pem(" pin "))
    (folder / "ann.pem").write_bytes(ANN.key_pem() + ANN.pem)
    write_extension(folder / "counter")
    return folder


def test_from_the_command_line_to_a_backup_and_back(cli, files, each_client, monkeypatch):  # noqa: F811
    typed = f"https://ann:{PASSWORD}@SHOP.test:443/\n{SHOP}=X-Api-Key: {API_KEY}\r\n pin \n"
    monkeypatch.setattr("sys.stdin", piped(typed))
    added = cli(
        "profile add me --http-credentials - --extra-header - --client-passphrase - "
        f"--client-certificate {SHOP}=ann.crt --client-key ann.key --trusted-certificate ca.pem "
        "--permission midi --permission camera --viewport 900X500 --user-agent Acme/1.0 "
        "--extension counter --ignore-https-errors"
    )
    assert added.code == 0, added.err
    assert_whole(each_client, "me")
    told = (
        cli("profile show me").out + cli("profile list --json").out + in_full(each_client.events())
    )
    assert f"{SHOP} (ann, until " in told
    assert cli("backup nightly").code == 0
    kept = b"".join(path.read_bytes() for path in files.glob("nightly/**/*") if path.is_file())
    for secret in (PASSWORD, API_KEY, "PRIVATE KEY"):
        assert secret not in told
        assert secret.encode() not in kept

    revision = each_client._connection.db.read(profile_states.one, "me").revision
    cleared = cli("profile set me --clear extensions --clear ignore-https-errors --json").json
    assert (cleared["extensions"], cleared["ignore_https_errors"]) == ([], False)
    assert (cleared["http_credentials"], stored(each_client, "me", "extensions")) == ([SHOP], None)
    # A new revision ends the lease, and so the browser that has the old settings.
    assert each_client._connection.db.read(profile_states.one, "me").revision == revision + 1

    monkeypatch.setenv("LEASEWRIGHT_KEY", (files / "home/key").read_text().strip())
    monkeypatch.setenv("LEASEWRIGHT_HOME", str(files / "new"))
    monkeypatch.delenv("LEASEWRIGHT_DB")
    assert cli("restore nightly --settle 0").code == 0
    with Client() as restored:
        assert_whole(restored, "me")
        restored.profiles.remove("me")
        assert stored(restored, "me", "extensions") is None


def test_from_a_sheet_whose_paths_are_beside_it(client, files, monkeypatch):
    (files / "profiles.csv").write_text(
        "Name,HTTP credentials,Extra headers,Client certificates,Trusted certificates,"
        "Extensions,Permissions,Viewport,User agent,Ignore HTTPS errors\n"
        f"me,https://ann:{PASSWORD}@shop.test,{SHOP}=X-Api-Key: {API_KEY},{SHOP}=ann.pem,ca.pem,"
        'counter,"midi, camera",900 x 500,Acme/1.0,yes\n'
    )
    monkeypatch.chdir(files / "counter")
    client.profiles.add_from_file(files / "profiles.csv")
    assert_whole(client, "me")


def test_over_http_files_come_as_contents_and_never_as_paths(client, files):
    def encoded(data):
        return base64.b64encode(data).decode()

    archive = files / shutil.make_archive("counter", "zip", files, "counter")
    settings = {
        "http_credentials": [{"origin": SHOP, "username": "ann", "password": PASSWORD}],
        "extra_headers": [{"origin": SHOP, "name": "X-Api-Key", "value": API_KEY}],
        "client_certificates": [{"origin": SHOP, "certificate": encoded(ANN.pfx())}],
        "trusted_certificates": [encoded(AUTHORITY.pem)],
        "extensions": [encoded(archive.read_bytes())],
        "permissions": ["camera", "midi"],
        "viewport": "900x500",
        "user_agent": "Acme/1.0",
        "ignore_https_errors": True,
    }
    client.profiles.add("changed")
    with serving(client) as api:
        answers = [
            body(api.post("/profiles", json=settings | {"name": "added"}), 201),
            body(api.post("/profiles/batch", json={"rows": [settings | {"name": "row"}]}), 201),
            body(api.patch("/profiles/changed", json=settings)),
            body(api.patch("/profiles/row", json={"trusted_certificates": ["ca.pem"]}), 422),
        ]
        for name in ("added", "row", "changed"):
            assert_whole(client, name)
        assert body(api.patch("/profiles/row", json={"extra_headers": None}))["extra_headers"] == []
    assert PASSWORD not in str(answers)
    assert API_KEY not in str(answers)


@pytest.mark.parametrize(
    "form",
    [
        AUTHORITY.certificate.public_bytes(DER),
        pkcs7.serialize_certificates([AUTHORITY.certificate], DER),
        b"\xef\xbb\xbf" + AUTHORITY.pem.replace(b"\n", b"\r\n"),
        AUTHORITY.pem.decode().encode("utf-16"),
        b"Bag Attributes\n" + EXPIRED.pem + AUTHORITY.pem + AUTHORITY.pem,
    ],
    ids=["der", "pkcs7", "notepad", "powershell", "bundle"],
)
def test_a_certificate_is_read_in_the_forms_that_people_are_handed(client, form):
    client.profiles.add("me", trusted_certificates=[form])
    assert stored(client, "me", "trusted_certificates") == AUTHORITY.pem.decode()


def test_an_extension_is_named_as_its_messages_say(client):
    manifest = """{ // A comment.
        "manifest_version": 3, "name": "__MSG_name__", "version": "2", "default_locale": "en"}"""
    messages = json.dumps({"name": {"message": "Sign in // fast"}})
    archive = zipped({"x/manifest.json": manifest, "x\\_locales\\en\\messages.json": messages})
    assert client.profiles.add("me", extensions=[archive]).extensions == ("Sign in // fast 2",)


def certificate(data, **more):
    return {"client_certificates": [{"origin": SHOP, "certificate": data, **more}]}


def header(name, value=PASSWORD):
    return {"extra_headers": [{"origin": SHOP, "name": name, "value": value}]}


BAD = {
    "user:password@host": {"http_credentials": f"ann:{PASSWORD}"},
    "without wildcards": {"http_credentials": f"https://ann:{PASSWORD}@*.shop.test"},
    "must end after the host": {"http_credentials": f"https://ann:{PASSWORD}@shop.test/admin"},
    "must have origin, username": {"http_credentials": {"username": "a", "password": PASSWORD}},
    "Two sets": {"http_credentials": [f"https://{x}:{PASSWORD}@shop.test" for x in "ab"]},
    "with its origin": {"extra_headers": f"Authorization: {PASSWORD}"},
    "name of a header": header(f"Bearer {PASSWORD}"),
    "profile's user agent": header("User-Agent"),
    "one line of ASCII": header("A", f"{PASSWORD}\r\nB: c"),
    "needs its passphrase": certificate(ANN.pfx("pin")),
    "does not open with that passphrase": certificate(ANN.pfx("pin"), passphrase=PASSWORD),
    "client key needs its passphrase": certificate(ANN.pem, key=ANN.key_pem("pin")),
    "holds no private key": certificate(ANN.pem),
    "does not belong": certificate(ANN.pem, key=SERVER.key_pem()),
    "client certificate expired on": certificate(EXPIRED.pfx()),
    "holds no certificate in PEM, DER or PKCS #12": certificate(ANN.key_pem()),
    "contents as bytes": certificate(ANN.key_pem().decode()),
    "needs an https origin": {"client_certificates": "http://shop.test=ann.pem"},
    "no-such.pem cannot be read": {"trusted_certificates": "no-such.pem"},
    "holds no certificate": {"trusted_certificates": b"<html>Sign in"},
    "trusted certificate expired on": {"trusted_certificates": EXPIRED.pem},
    "root authority too, which is Acme root": {"trusted_certificates": SERVER.pem},
    "neither a folder nor a ZIP": {"extensions": b"text"},
    "has no manifest.json": {"extensions": zipped({"a.js": ""})},
    "not JSON": {"extensions": zipped({"manifest.json": "{"})},
    "manifest_version 3": {"extensions": zipped({"manifest.json": '{"name":"a","version":"1"}'})},
    "no permission": {"permissions": ["clipboard"]},
    "1280x720": {"viewport": "0x500"},
    "one line of 1 to": {"user_agent": "a\nb"},
    "true or false": {"ignore_https_errors": "no"},
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_input_is_refused_with_its_cause_and_without_its_secret(client, cause):
    with pytest.raises(InvalidInput, match=cause) as refusal:
        client.profiles.add("me", **BAD[cause])
    assert PASSWORD not in str(refusal.value)
    assert "PRIVATE KEY" not in str(refusal.value)


def test_an_attached_browser_takes_none_of_them(client):
    attached = {"cdp_url": "http://127.0.0.1:1"}
    client.profiles.add("attached", **attached)
    client.profiles.add("own", viewport="900x500")
    for refused in (
        lambda: client.profiles.add("both", viewport="900x500", **attached),
        lambda: client.profiles.set("attached", viewport="900x500"),
        lambda: client.profiles.set("own", **attached),
    ):
        with pytest.raises(Conflict, match="both viewport and a CDP URL"):
            refused()
    assert client.profiles.set("own", viewport=None, **attached).cdp_url
