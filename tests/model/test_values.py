import pytest

from leasewright import InvalidInput
from leasewright.model import values
from leasewright.model.proxy import Proxy
from leasewright.model.secrets import redact

pytestmark = pytest.mark.quick


@pytest.mark.parametrize("name", ["", "..", "../up", "a/b", "-rf", "a b", "a\n", "x" * 101, 7])
def test_unsafe_names_are_refused(name):
    with pytest.raises(InvalidInput, match="not a valid profile name"):
        values.check_name("profile", name)


@pytest.mark.parametrize("name", ["me@example.com", "shop-1", "दुकान", "ร้านค้า"])
def test_names_may_be_in_any_script(name):
    assert values.check_name("profile", name) == name


@pytest.mark.parametrize(
    ("given", "safe"),
    [
        ("../../etc/passwd", "passwd"),
        ("C:\\Users\\me\\fox.png", "fox.png"),
        ("..", "file"),
        ("a\x00b\n.txt", "a_b_.txt"),
        ("狐" * 200 + ".png", "狐" * 65 + ".png"),
    ],
)
def test_file_names_stay_in_their_folder(given, safe):
    assert values.safe_file_name(given) == safe


@pytest.mark.parametrize(("given", "seconds"), [("90", 90), (" 10 Min", 600), ("1.5h", 5400)])
def test_durations(given, seconds):
    assert values.check_seconds("It", given) == seconds


def nested(depth):
    return [nested(depth - 1)] if depth else 0


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        (float("nan"), "cannot be stored"),
        (nested(51), "nested"),
        ("x" * 2**20, "the limit is"),
        ("\ud800", "not valid Unicode"),
    ],
    ids=["nan", "deep", "large", "surrogate"],
)
def test_json_limits(value, complaint):
    assert values.to_json("It", [nested(49), "🦊"])
    with pytest.raises(InvalidInput, match=complaint):
        values.to_json("It", value)


@pytest.mark.parametrize(
    "url",
    [
        "user:hunter2@host:8080",
        "ftp://user:hunter2@host",
        "http://user:hunter2@host:port",
        "http://user:hunter2/x@host",
        "socks5://user:hunter2@host:1080",
    ],
)
def test_a_bad_proxy_is_refused_without_repeating_it(url):
    with pytest.raises(InvalidInput) as refusal:
        Proxy.parse(url)
    assert "hunter2" not in str(refusal.value)


def test_a_proxy_is_shown_without_its_password():
    proxy = Proxy.parse("HTTP://me:p%40ss@Host:8080/")

    assert (proxy.password, Proxy.parse(proxy.url)) == ("p@ss", proxy)
    assert str(proxy) == "http://me:***@host:8080"


@pytest.mark.parametrize(
    "text",
    [
        "Call log:\n  - → GET http://site/\n    - cookie: session=hunter2",
        "Call log:\n    - x-api-key: hunter2",
        'Call log:\n  - waiting for locator("#password")\n    - fill("hunter2")\n  - retrying',
        "postgresql://me:hunter2@host/db",
        "https://site/file?name=a&X-Amz-Signature=hunter2&b=1",
    ],
)
def test_what_looks_like_a_secret_is_masked(text):
    assert redact(text) in (text.replace(s, "***") for s in ("hunter2", "session=hunter2"))
