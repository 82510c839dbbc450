"""The tunnel leads where the browser would have gone, or does not stand."""

import sys

import pytest

from leasewright.browser.tunnel.routes import Routes
from leasewright.model.proxy import Proxy
from leasewright.system import proxies

pytestmark = [
    pytest.mark.quick,
    pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere Chromium reads no variables."),
]
A, B = "http://a:1", "http://b:2"


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in ("http", "https", "all", "no", "auto"):
        monkeypatch.delenv(f"{name}_proxy", raising=False)
        monkeypatch.delenv(f"{name}_proxy".upper(), raising=False)
    monkeypatch.delenv("XDG_CURRENT_DESKTOP", raising=False)


def ways(routes, host="shop.example"):
    """For plain HTTP, and for HTTPS."""
    if routes is None:
        return None
    found = routes.proxy_for(host, 80, plain=True), routes.proxy_for(host, 443, plain=False)
    return tuple(each and each.url for each in found)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, (None, None)),
        ({"http_proxy": "a:1", "HTTPS_PROXY": B + "/"}, (A, B)),
        ({"https_proxy": "http://u:p%3B@b:2"}, (None, "http://u:p%3B@b:2")),
        ({"all_proxy": "socks5h://s:3", "http_proxy": A}, ("socks5://s:3",) * 2),
        ({"SOCKS_SERVER": "s:3"}, ("socks5://s:3",) * 2),
        ({"all_proxy": A, "no_proxy": "other, example"}, (None, None)),
        ({"all_proxy": A, "no_proxy": "*"}, (None, None)),
        ({"all_proxy": A, "no_proxy": ".example:443"}, (A, None)),
        ({"all_proxy": "socks4://s:3"}, None),
        ({"auto_proxy": "http://a/proxy.pac"}, None),
    ],
)
def test_the_environment(monkeypatch, variables, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert ways(Routes.of_browser(None, ())) == expected


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], (B, B)),
        (["--proxy-server=a:1"], (A, A)),
        (["--proxy-server=https=a:1"], (None, A)),
        (["--no-proxy-server"], (None, None)),
        (["--proxy-pac-url=http://a/proxy.pac"], None),
    ],
)
def test_flags_come_before_the_profile_and_that_before_the_system(monkeypatch, flags, expected):
    monkeypatch.setenv("auto_proxy", "")
    assert ways(Routes.of_browser(Proxy.parse(B), flags)) == expected


@pytest.mark.parametrize(
    ("bypass", "host", "direct"),
    [
        ("", "app.localhost", True),
        ("", "::1", True),
        ("<-loopback>", "127.0.0.1", False),
        ("<local>", "wiki", True),
        ("<local>", "wiki.example", False),
        ("10.0.0.0/8;fd00::/8", "10.1.2.3", True),
        ("10.0.0.0/8;fd00::/8", "11.1.2.3", False),
        ("169.254/16,10.1/16", "10.1.2.3", True),
        ("192.168.*", "192.168.0.9", True),
        ("[fd00::1]", "fd00::1", True),
        ("shop.example", "myshop.example", False),
    ],
)
def test_bypass_lists(bypass, host, direct):
    assert ways(Routes(A, A, bypass), host) == ((None, None) if direct else (A, A))


def test_the_settings_of_desktops(monkeypatch, tmp_path):
    gnome = """org.gnome.system.proxy ignore-hosts ['localhost', '*.lan']
org.gnome.system.proxy mode 'manual'
org.gnome.system.proxy.http host 'a'
org.gnome.system.proxy.http port 1
org.gnome.system.proxy.https host ''"""
    assert proxies._of_gnome(gnome) == ("http=a:1", "localhost,*.lan")
    assert proxies._of_gnome(gnome.replace("manual", "auto")) is None

    macos = """<dictionary> {
  ExceptionsList : <array> {
    0 : *.local
  }
  HTTPSEnable : 1
  HTTPSPort : 2
  HTTPSProxy : b
  ProxyAutoConfigEnable : 0
}"""
    assert proxies._of_macos(macos) == ("https=b:2", "*.local")
    assert proxies._of_macos(macos.replace("ConfigEnable : 0", "ConfigEnable : 1")) is None

    monkeypatch.setenv("XDG_CURRENT_DESKTOP", "KDE")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "kioslaverc").write_text("[Proxy Settings]\nProxyType=1\nhttpProxy=http://a 1\n")
    assert ways(Routes.of_browser(None, ())) == (A, None)
