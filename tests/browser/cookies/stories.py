"""What sites may say about cookies, as lists of addresses that are visited in turn."""

import time
from email.utils import formatdate

WWW = "https://www.shop.test"
PARTITIONED = "Secure; SameSite=None; Partitioned"
IN_A_MONTH = time.gmtime(time.time() + 30 * 86400)


def spellings(web):
    first = [
        *("plain=1", " spaced = a b ", "equals=a=b==", 'quoted="a b"', 'half="a', "empty="),
        *(
            'json={"a": [1, 2]}',
            "comma=a, b=c",
            "a name=1",
            "CASE=1",
            "case=2",
            "=",
            ";",
            "tab=a\tb",
            "control=a\x01b",
            "late=1; x=\x7f",
        ),
        *(
            "utf8=K\xc3\xb6ln\xe2\x82\xac\xf0\x9f\xa6\x8a",
            "latin=K\xf6ln",
            "n\xe4me=1",
            "n\xf6me=2",
        ),
        *("cut=a\xe2\x82", "edges=\xa0a\x85", "pair=\xed\xa0\xbd\xed\xb3\xb6", "bom=\xef\xbb\xbf"),
        f"apart=\xff; {PARTITIONED}",
        *("twice=1", "twice=2", "same=1", "last=1", "same=1"),
        *("nameless", "=bare; Path=/a", "=a=b; Path=/a/b"),
        *(f"{name}={'x' * (size - len(name))}" for name, size in (("full", 4096), ("over", 4097))),
        *(f"large{n}={'x' * 4000}" for n in range(3)),
        *(f"long=1; Path=/{'p' * 1024}", f"many=1{'; x' * 20}; Path=/a", "tabbed=1;\tPath\t=\t/a"),
    ]
    changed = ["latin=K\xe4ln", "n\xe4me=; Max-Age=0", "plain=2", "equals=a=b==", "renamed"]
    changed += [f"apart=\xfe; {PARTITIONED}"]
    return [
        web.at(f"{WWW}/", *first),
        web.at(
            f"{WWW}/a/b",
        ),
        web.at(f"{WWW}/", *changed),
    ]


def lives(web):
    dates = [
        *("%a, %d %b %Y %H:%M:%S GMT", "%A, %d-%b-%y %H:%M:%S GMT", "%a %b %d %H:%M:%S %Y"),
        *("%d %B %Y %H:%M:%S +0900", "%Y %b %d 1:2:3", '"%d %b %Y %H:%M:%S"', "%d %b %Y"),
        *("%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %H:%M:%S", "%d %b %Y 24:00:00", "%d %b %Y 10:00"),
        *("31 Feb 2100 00:00:00", "1 Jan 9999 00:00:00", "1 Jan 1601 00:00:00", "0", "-1", ""),
        *("1 Jan 68 00:00:00", "1 Jan 69 00:00:00", "1 Jan 70 00:00:00", "1 Jan 1500 00:00:00"),
        *("1 Jan 0001 00:00:00", "1 Jan 99999 00:00:00", "%d %b %Y 10:00:60", "1 Jan 150 0:0:0"),
    ]
    ages = [
        "600",
        "0",
        "-1",
        "+600",
        "600s",
        "6.5",
        "",
        "9" * 12,
        "9" * 30,
        "-" + "9" * 30,
        '"600"',
    ]
    past, future = (
        "Expires=Thu, 01 Jan 1970 00:00:00 GMT",
        f"Expires={formatdate(time.time() + 9000)}",
    )
    slow = time.time() - 86400
    return [
        web.at(
            f"{WWW}/",
            *(f"d{n}=1; Expires={time.strftime(each, IN_A_MONTH)}" for n, each in enumerate(dates)),
            *(f"a{n}=1; Max-Age={each}" for n, each in enumerate(ages)),
            *(
                f"b1=1; Max-Age=600; {past}",
                f"b2=1; Max-Age=0; {future}",
                f"b3=1; {future}; Max-Age=x",
            ),
            *("b4=1; Max-Age=600; Max-Age=x", f"b5=1; {future}; Expires=x", "ended=1", "gone=1"),
        ),
        web.at(f"{WWW}/", "ended=; max-age=0", f"gone=deleted; {past}"),
        web.at(f"{WWW}/", f"slow=1; Expires={formatdate(slow + 600)}", Date=formatdate(slow)),
        web.at(f"{WWW}/", f"b1=; {past}", Date="Mon, 01 Jan 1968 00:00:00 GMT"),
    ]


def paths(web):
    given = [
        "/",
        "/app",
        "/app/",
        "/app/in",
        "app",
        "",
        '"/app"',
        "/APP",
        "/a b",
        "/a%20b",
        "/app?x",
    ]
    given += ["/app/../", "//", "/\xc3\xb6", "/\xf6", "/app; Path=", "/a|b", "/a\\b"]
    return [
        web.at(
            f"{WWW}/app/in/page", "default=1", *(f"p{n}=1; Path={p}" for n, p in enumerate(given))
        ),
        web.at(f"{WWW}/a|b/c", "bar=1"),
        web.at(f"{WWW}/a|b/c"),
        web.at(f"{WWW}/app", "default=2", "p1=twin"),
        *(web.at(WWW + path) for path in ("/apple", "/app/", "/app/in", "/a%20b", "/%C3%B6", "//")),
    ]


def hosts(web):
    given = ["shop.test", ".shop.test", "SHOP.test", "www.shop.test", "in.www.shop.test", "test"]
    given += [
        ".test",
        "hop.test",
        "other.test",
        "",
        ".",
        "..shop.test",
        "shop.test.",
        "shop.test:443",
    ]
    given += ['"shop.test"', "sh%6fp.test", "shop.test; Domain="]
    return [
        web.at(f"{WWW}/", "own=1", *(f"h{n}=1; Domain={each}" for n, each in enumerate(given))),
        web.at(f"{WWW}/", "own=2; Domain=www.shop.test"),
        web.at("https://shop.test/", "own=3", "h0=; Max-Age=0", "h1=; Max-Age=0; Domain=shop.test"),
        web.at("https://in.www.shop.test:8443/"),
        web.at(
            "http://127.0.0.1/",
            "a=1; Domain=127.0.0.1",
            "b=1; Domain=0.1",
            "c=1; Domain=.127.0.0.1",
        ),
        web.at("http://localhost/", "a=1; Domain=localhost", "b=1; Domain=.localhost"),
        *(web.at(f"http://{host}/") for host in ("127.0.0.1", "localhost", "in.localhost")),
    ]


def security(web):
    lines = [
        *("secure=1; Secure", "no=1; secure=no; HttpOnly", "none=1; SameSite=None", "open=1"),
        *(f"{each}=1; Secure; SameSite={each}" for each in ("None", "STRICT", "lax", "other")),
        *("__Secure-a=1; Secure", "__Secure-b=1", "__secure-c=1", "__Host-a=1; Secure; Path=/"),
        *(
            "__Host-b=1; Secure",
            "__HOST-c=1; Path=/",
            "__Host-d=1; Secure; Path=/; Domain=shop.test",
        ),
        *(
            "__Host-e=1; Secure; Path=/; Domain=localhost",
            "__Host-f=1; Secure; Path=/; Domain=127.0.0.1",
        ),
        *("__Http-a=1; Secure", "__Http-b=1; Secure; HttpOnly", "__Host-Http-a=1; Secure; Path=/"),
        *("__Host-Http-b=1; Secure; Path=/; HttpOnly", "__Host-nameless; Secure; Path=/"),
        "loose=1; Partitioned",
    ]
    sites = [WWW, "http://plain.test", "http://localhost", "http://127.0.0.1"]
    insecure = WWW.replace("https", "http")
    return [
        *(web.at(f"{site}/", *lines) for site in sites),
        web.at(
            f"{insecure}/",
            "secure=2",
            "no=; Max-Age=0",
            "lax=2; Domain=shop.test; Path=/a",
            "open=2",
        ),
        web.at(f"{WWW}/a", "secure=3", "no=; Max-Age=0", "__Host-a=; Max-Age=0"),
        *(web.at(f"{site}/") for site in sites[1:]),
    ]


def partitions(web):
    def hop(url, *cookies, to):
        return web.at(url, *cookies, status=302, Location=to)

    shared = f"{PARTITIONED}; Domain=shop.test"
    back = hop(f"{WWW}/", f"login=4; {PARTITIONED}", to=web.at(f"{WWW}/"))
    return [
        web.at(
            f"{WWW}/", f"login=1; {PARTITIONED}", f"wide=1; {shared}", f"ended=1; {PARTITIONED}"
        ),
        web.at(f"{WWW}/", f"login=2; {PARTITIONED}", "login=plain", "ended=; Max-Age=0; Secure"),
        web.at("https://api.shop.test/", f"wide=2; {shared}"),
        web.at(f"{WWW}/", f"ended=; Max-Age=0; {PARTITIONED}"),
        hop(
            f"{WWW}/",
            f"login=3; {PARTITIONED}",
            to=hop("https://other.test/", f"o=1; {PARTITIONED}", to=back),
        ),
        web.at("http://localhost/", f"local=1; {PARTITIONED}"),
        web.at("https://localhost/", f"local=2; {PARTITIONED}"),
        web.at("http://localhost/"),
    ]


STORIES = [spellings, lives, paths, hosts, security, partitions]
