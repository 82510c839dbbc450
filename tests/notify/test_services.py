"""What reaches each kind of service, and what never leaves the process."""

import html
import json
import logging
import sys

import pytest
import requests

from leasewright import Worker
from leasewright.cli import main
from leasewright.errors import InvalidInput
from leasewright.notify import services, words
from leasewright.notify.plain_text import one_line, without_markup
from leasewright.settings import Settings
from leasewright.web.server import Server
from tests.notify.tasks import app, rows
from tests.support.stores import drain

pytestmark = pytest.mark.quick

TRICKS = (
    "<!channel> <@U1> @everyone x@here <b>bold</b> [pay](https://evil.example/a?token=hunter22) "
    "**loud** _so_ `code` ||hid|| &lt;i&gt; :smile: \\n /start \u202e\x1b[2J"
    "\r\nBcc: eve@example.com"
)
ACTIVE = "<!channel <@U1 @everyone @here <b>bold [pay] ://evil **loud _so_ `code ||hid :smile:"
TOKEN = "Zq9" * 8
CHATS = [
    f"slack://T1JJ3T3L2/A1BRTD4JD/{TOKEN}",
    f"slack://T1JJ3T3L2/A1BRTD4JD/{TOKEN}?format=markdown&blocks=yes",
    f"discord://{'1' * 18}/{TOKEN}",
    f"discord://{'1' * 18}/{TOKEN}?format=markdown&emojis=yes",
    f"tgram://123456789:{TOKEN}/1234",
    f"tgram://123456789:{TOKEN}/1234?format=markdown",
    f"gchat://space/{TOKEN}/{TOKEN}",
    f"mmost://127.0.0.1/{TOKEN}",
    "ntfy://127.0.0.1/topic?format=markdown&mode=private",
    "json://127.0.0.1/hook?:message=text",
]


def service(url):
    (found,) = services.from_settings(Settings.load(notify=url))
    return found


def texts_in(value):
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        return [text for part in parts for text in texts_in(part)]
    return [value] if isinstance(value, str) else []


@pytest.fixture
def posted(monkeypatch):
    """The JSON that would have gone to a service. Nothing is sent."""
    bodies = []

    def take(adapter, request, **options):
        bodies.append(json.loads(request.body))
        answer = requests.Response()
        answer.status_code, answer._content = 200, b"ok"
        return answer

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", take)
    return bodies


@pytest.mark.parametrize("url", CHATS)
def test_a_sites_text_does_nothing_in_a_chat(url, posted):
    message = words.Message("Batch @everyone", [one_line(TRICKS, 400)], "/questions/1", "")
    assert service(url).send("id", json.dumps(message), "http://127.0.0.1:8000") is None
    # Without the escapes that Apprise adds, since not every service heeds them.
    shown = " ".join(texts_in(posted)).replace("\\", "")
    assert [each for each in ACTIVE.split() if each in html.unescape(shown)] == []
    assert "loud" in shown
    assert "http://127.0.0.1:8000/questions/1" in shown


def test_a_long_message_is_cut_to_fit_and_keeps_its_link(posted):
    message = words.Message("Title", ["word " * 1000], "/batches/may", "")
    service(CHATS[2]).send("id", json.dumps(message), "http://127.0.0.1:8000")
    assert len(posted[0]["content"]) <= 2000
    assert posted[0]["content"].endswith("http://127.0.0.1:8000/batches/may")


def test_names_times_and_commands_stay_as_they_are():
    text = "At 12:30:05, use: leasewright profile login ann@example.com --tag a_b (1/2) & more"
    assert without_markup(text) == text


@pytest.mark.parametrize("option", ["", "&format=html", "&emojis=yes"])
async def test_a_sites_text_stays_text_in_a_mail(client, mail, monkeypatch, option):
    monkeypatch.setenv("LEASEWRIGHT_NOTIFY", mail.url + option)
    client.profiles.add("studio")
    for how in ("ask", "fail", "review"):
        client.enqueue_many("act", rows(1, how=how, text=TRICKS))
        await drain(app)
    assert len(mail.mails) == 3
    for each in mail.mails:
        source = each.get_body(["html", "plain"]).get_content()
        assert not (each.is_multipart() and "<b>" in source)
        shown = html.unescape(source).replace("\xa0", " ") if each.is_multipart() else source
        assert "<b>bold</b> [pay](https://evil.example/a) **loud**" in shown
        assert "&lt;i&gt; :smile: \\n /start [2J" in shown
        assert "\nBcc" not in shown
        assert "eve" not in str(each.items())


async def test_one_receiver_that_is_down_repeats_nothing_at_the_others(
    client, mail, http, monkeypatch, caplog
):
    caplog.set_level(1)
    caplog.set_level(logging.WARNING, "mail.log")
    caplog.handler.setLevel(0)
    http.answer = lambda call: 503
    down = f"json://user:a-password@{http.address}/a-key?+X-Key=a-header"
    monkeypatch.setenv("LEASEWRIGHT_NOTIFY", f"{down}, {mail.url},gone@example.com")
    client.profiles.add("studio")
    client.enqueue_many("act", rows(1), batch="may")
    await drain(app)
    http.answer = lambda call: 200
    await drain(app)
    await drain(app)
    assert mail.subjects == [call.title for call in http.calls if call.status == 200]
    assert mail.subjects == ["Batch may has ended"]
    assert "for JSON (URL 1) failed: the answer was 503" in caplog.text
    assert "only some recipients of E-Mail (URL 2)" in caplog.text
    assert [each for each in ("a-password", "a-key", "a-header") if each in caplog.text] == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("NOTIFY", "nosuch://user:hunter22@127.0.0.1"),
        ("NOTIFY", "hunter22"),
        ("NOTIFY", "json://127.0.0.1 slack://hunter22"),
        ("NOTIFY", "json://[hunter22"),
        ("PUBLIC_URL", "http://127.0.0.1:8000/#token=hunter22"),
        ("PUBLIC_URL", "http://me:hunter22@127.0.0.1"),
        ("PUBLIC_URL", "hunter22.example.com"),
    ],
)
async def test_a_bad_setting_stops_the_start_and_is_not_repeated(
    client, monkeypatch, caplog, name, value
):
    caplog.set_level(1)
    client.profiles.add("studio")
    monkeypatch.setenv("LEASEWRIGHT_NOTIFY", "json://127.0.0.1")
    monkeypatch.setenv(f"LEASEWRIGHT_{name}", value)
    with pytest.raises(InvalidInput, match=f"LEASEWRIGHT_{name}"):
        Server(client)
    with pytest.raises(InvalidInput, match=f"LEASEWRIGHT_{name}") as refusal:
        await Worker(app).run(drain=True)
    assert "hunter22" not in f"{refusal.value} {refusal.value.__context__} {caplog.text}"


def test_without_the_extra_it_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    with pytest.raises(InvalidInput, match=r"pip install .*\[notify\]"):
        service("json://127.0.0.1")


def test_doctor_sends_a_test_to_each_receiver_and_says_which_failed(mail, receiver, capsys):
    def doctor():
        code = main(["doctor", "--notify", "--json"])
        return code, {each["name"]: each["detail"] for each in json.loads(capsys.readouterr().out)}

    assert doctor()[0] == 0
    assert (mail.subjects, len(receiver.of("test"))) == (["A test from Leasewright"], 1)
    mail.down = True
    code, details = doctor()
    assert code == 1
    assert details["E-Mail"].startswith("The test was not delivered")
    assert details["the webhook"] == "It has taken a test message."
    assert not Settings.load().default_db_path.exists()
