import io
import zipfile

import pytest

from leasewright.browser.downloads.file_check import Downloaded, Finding, examine
from leasewright.browser.downloads.responses import Answer
from leasewright.probe.markers import marked_file

pytestmark = pytest.mark.quick

PAGE = b"<!DOCTYPE html><title>Oops</title>"
SIGN_IN = b"<title>Sign in</title><form><input name=p type='password'></form>"
PDF = b"%PDF-1.4\n1 0 obj\n%%EOF\n"
PNG = marked_file("fox", ".png")["buffer"]
MP4 = b"\0\0\0\x10ftypisom\0\0\0\0" + b"\0\0\0\x40mdat" + bytes(56)
WAV = b"RIFF" + (40).to_bytes(4, "little") + b"WAVE" + bytes(36)
HTML, BYTES = "text/html", "application/octet-stream"


def zipped():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("fox.txt", "fox" * 20)
    return content.getvalue()


@pytest.fixture
def finding(tmp_path):
    def find(body, type=BYTES, *, name=None, path="/get", site_name="get", **answer):
        (file := tmp_path / "file").write_bytes(body)
        answer = Answer(**{"type": type, "length": len(body), **answer})
        return examine(Downloaded(file, site_name, f"https://site.test{path}", answer), name)

    return find


@pytest.mark.parametrize(
    "promise",
    [
        {"name": "result.CSV"},
        {"name": "model.safetensors"},
        {"path": "/files/r%31.pdf"},
        {"path": "/get.php?file=a.zip"},
        {"path": "/get.html", "site_name": "a.png"},
    ],
)
def test_a_page_is_refused_whatever_promises_another_file(finding, promise):
    for body, type in [
        (PAGE, HTML),
        (PAGE, "application/pdf"),
        (b"\xef\xbb\xbf\n<!-- a\nb --> <HTML lang=en>", BYTES),
        (b'<?xml version="1.0"?><html xmlns="x">', "application/xml"),
        (PAGE.decode().encode("utf-16"), BYTES),
        (SIGN_IN, BYTES),
        (b"Your session has ended.", HTML),
        (b"Error\n<b>no such file</b>", HTML),
    ]:
        found = finding(body, type, **promise)
        assert found.suspect and "a web page in place of" in found.fault, body


@pytest.mark.parametrize(
    ("body", "type", "name", "fault"),
    [
        (b'{"error": "expired"}', "application/json", "a.mp4", "in place of a .mp4"),
        (b'{"error": "expired"}', BYTES, "a.png", "in place of a .png"),
        (b'<?xml version="1.0"?><Error>', BYTES, "a.zip", "in place of a .zip"),
        (b"Try again later", "text/plain", "a.docx", "in place of a .docx"),
        (b"Try again later", "application/pdf", "a.pdf", "in place of a .pdf"),
        (b"", "application/pdf", "a.pdf", "empty"),
        (b"", BYTES, None, "empty"),
        (b"", HTML, "a.csv", "empty"),
        (PAGE, HTML, "a.xls", "web page"),
    ],
)
def test_errors_with_status_200_are_refused(finding, body, type, name, fault):
    assert fault in finding(body, type, name=name).fault


@pytest.mark.parametrize("whole", [PDF, PNG, MP4, WAV, zipped()], ids=lambda body: str(body[:4]))
def test_with_no_length_a_file_must_reach_its_own_end(finding, whole):
    assert finding(whole, length=None) == Finding()
    assert "short of its end" in finding(whole[:-10], length=None).fault


@pytest.mark.parametrize(
    ("body", "type", "name"),
    [
        (PDF, HTML, "a.pdf"),
        (PNG, HTML, "a.jpg"),
        (b"<div align=center>\n# Fox", "text/markdown", "README.md"),
        (b'<?xml version="1.0"?><svg><title>Fox</title>', "image/svg+xml", "a.svg"),
        (b'{"html": "<html>"}', "application/json", "a.json"),
    ],
)
def test_a_real_file_needs_no_check(finding, body, type, name):
    assert finding(body, type, name=name) == Finding()


@pytest.mark.parametrize(
    ("body", "type", "facts"),
    [
        (PAGE, HTML, {"name": "copy.html", "path": "/view/a.pdf"}),
        (PAGE, HTML, {"path": "/report.htm"}),
        (SIGN_IN, HTML, {"site_name": "form.html", "attached": True}),
        (b"<html><table>", "application/vnd.ms-excel", {"site_name": "a.xls"}),
        (b"a,b\n1,2\n", HTML, {"name": "a.csv"}),
        (b'{"a": 1}', HTML, {"name": "a.json"}),
        (b"", "text/csv", {"name": "a.csv"}),
    ],
)
def test_what_may_be_the_file_is_kept_after_the_check(finding, body, type, facts):
    assert finding(body, type, **facts) == Finding(suspect=True)


def test_text_that_is_no_message_is_kept_with_a_warning(finding):
    assert finding(b"fox", "image/png", name="a.png").warning.startswith("holds text")


def test_a_redirect_to_a_password_form_is_not_even_a_page_that_was_wanted(finding):
    assert "password" in finding(SIGN_IN, HTML, name="a.html", redirected=True).fault


def test_a_page_is_refused_where_no_kind_was_promised(finding):
    assert "a web page in place of the file" in finding(PAGE, HTML, site_name="get.html").fault


ERRORS = [
    '{"code": 40100, "message": "Please sign in again"}',
    '{"code": 40100, "msg": "请重新登录", "data": null}',
    '{"errcode": 42001, "errmsg": "access_token"}',
    '{"error": {"code": 401, "message": "No", "status": "UNAUTHENTICATED"}}',
    '{"errors": [{"message": "No"}], "data": {"export": null}}',
    '{"success": false, "requestId": "r1", "balance": 0}',
    '{"detail": "Authentication credentials were not provided."}',
    '{"type": "about:blank", "title": "Gone", "status": 410}',
    '{"status": "pending"}',
    '[{"message": "Session gone", "errorCode": "INVALID_SESSION_ID"}]',
    ')]}\'\n{"error": "no"}',
    '"Unauthorized"',
    '<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>',
    '<s:Envelope xmlns:s="x"><s:Body><s:Fault><faultstring>No</faultstring></s:Fault></s:Body>',
    "<response><status>error</status></response>",
    "Your session has expired, please log in.",
    "Error: the export is gone",
    "403 Forbidden\n",
    "Rate limit exceeded",
    'Traceback (most recent call last):\n  File "a.py", line 1\n  x\n  y\nKeyError: 1',
]


@pytest.mark.parametrize("body", ERRORS)
def test_no_error_passes_for_any_kind_of_file(finding, body):
    for kind in ("csv", "tsv", "txt", "md", "json", "jsonl", "xml", "svg", "xls", "png", "ply", ""):
        for facts in ({}, {"attached": True}, {"type": "text/csv"}):
            for data in (body.encode(), body.encode("utf-8-sig"), body.encode("utf-16")):
                found = finding(data, name=kind and f"a.{kind}", **facts)
                assert found.suspect and "sent an error" in (found.fault or ""), (kind, facts)


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ('{"export": 7}', "a.csv"),
        ("[]", "a.csv"),
        ('<?xml version="1.0"?><reply/>', "a.csv"),
        ("Sitzung abgelaufen, bitte neu anmelden.", "a.csv"),
        ("登录已过期。", "a.png"),
        ("nein", "a.json"),
        ("nein", "a.ics"),
        ("<reply/>", "a.svg"),
        ("<html><title>Sign in</title><p>Your session has expired", "a.html"),
        (PNG, "a.pdf"),
        (PNG, "a.mp4"),
    ],
)
def test_nor_does_what_cannot_be_of_the_kind(finding, body, name):
    assert finding(body if body is PNG else body.encode(), name=name).fault


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ("id,error,message\n", "a.csv"),
        ("error;count", "a.csv"),
        ("Error,Count\nNot found,3\n", "a.csv"),
        ("id, status\n1, access denied\n", "a.csv"),
        ("Order number\n17\n", "a.csv"),
        ("Total amount", "a.csv"),
        ("Error rates fell in March.", "a.txt"),
        ("A fox jumps over the dog.", "a.txt"),
        ("Errors\n\n" + "The file was not found.\n" * 4, "a.md"),
        ("1\n00:00:01,000 --> 00:00:02,000\nPlease try again.", "a.srt"),
        ('{"error": null, "rows": []}', "a.json"),
        ('{"code": 0, "message": "ok", "data": []}', "a.json"),
        ('{"status": "ok", "errors": [], "total": 0}', "a.json"),
        ('{"errors": [{"row": 3}], "rows": [1, 2]}', "a.json"),
        ('{"id": 7, "name": "fox", "seed": 3, "model": "x", "status": "failed"}', "a.json"),
        ('{"code": 4711, "title": "Hammer"}', "a.json"),
        ('{"id": 7, "amount": 20, "status": "pending"}', "a.json"),
        ('{"message": "Happy birthday"}', "a.json"),
        ('[{"id": 1, "error": "timeout"}]', "a.json"),
        ('{"error": "a"}\n{"error": "b"}\n', "a.jsonl"),
        ('{"asset": {"version": "2.0"}}', "a.gltf"),
        ("[" * 100_000, "a.json"),
        ('<?xml version="1.0"?><report><errors>0</errors></report>', "a.xml"),
        ('<?xml version="1.0"?><Workbook/>', "a.xls"),
    ],
    ids=lambda each: each[:40],
)
def test_a_real_file_may_speak_of_errors(finding, body, name):
    assert finding(body.encode(), name=name) == Finding()


@pytest.mark.parametrize("key", ["error", "export"])
def test_a_refusal_shows_no_token_and_no_part_of_a_secret(finding, key):
    for padding in range(50):
        body = f'{{"{key}": "eyJhbGciOiJIUzI1NiJ9.e30 {"no " * padding}Qx7-horse-Zk9w"}}'
        fault = finding(body.encode(), name="a.csv").fault
        assert key in fault and "eyJ" not in fault
        assert "Qx" not in fault.replace("Qx7-horse-Zk9w", "")
