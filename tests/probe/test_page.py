import asyncio
import json

import pytest
from playwright.async_api import Page

from leasewright.errors import InvalidInput
from leasewright.probe import probe_page, scripts, tab
from tests.probe.draft_sites import DraftSites
from tests.support.records import in_full
from tests.support.waiting import until_async

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest.fixture
def sites():
    with DraftSites() as running:
        yield running


@pytest.fixture
def probe(context, sites):
    def probe(path, field="#f", **options):
        return probe_page(context, f"{sites.url}/{path}", field, **{"autosave": 0.03} | options)

    return probe


@pytest.mark.parametrize("channel", ["cookies", "local_storage", "indexed_db", "server"])
async def test_a_shared_draft_is_traced_to_its_channel_and_put_back(probe, channel):
    report = await probe(channel, "#ready" if channel == "indexed_db" else "#f")
    assert (report.verdict, report.shared) == ("shared", ["field", channel])
    assert {(s.writer, s.reader) for s in report.harmful} == {("A", "B"), ("B", "A"), ("B", "C")}
    assert (report.tabs, report.lock_scope) == (1, "configure")
    assert report.not_put_back == ()


@pytest.mark.parametrize(
    ("path", "shared"),
    [
        ("broadcast", ["field"]),
        ("on_blur", ["field", "server"]),
        ("event_stream", ["field", "server"]),
        ("editor", ["field", "local_storage"]),
    ],
)
async def test_other_ways_into_the_field_are_found(probe, path, shared):
    report = await probe(path)
    assert (report.verdict, report.shared) == ("shared", shared)


@pytest.mark.parametrize(
    ("path", "shared", "kept_in"),
    [
        ("nothing", [], "field"),
        ("session_storage", [], "session_storage"),
        ("server?w={workspace}", [], "server"),
        ("recent", ["page", "server"], "field"),
        ("base64_cookie", ["cookies"], "cookies"),
    ],
)
async def test_sharing_that_spares_the_field_is_not_harmful(probe, path, shared, kept_in):
    report = await probe(path)
    assert (report.verdict, report.shared, report.harmful) == ("isolated", shared, [])
    assert kept_in in {s.channel for s in report.sightings if not s.shared}
    assert (report.tabs, report.lock_scope) == (4, "submit")


async def test_frames_that_never_come_do_not_hold_it_up(probe, context, monkeypatch):
    monkeypatch.setattr(tab, "STREAM_SECONDS", 0.05)
    monkeypatch.setattr(tab, "_FRAME_TIMEOUT", 600)
    asked = []
    await context.route("**/never", lambda route: None)
    context.on("request", lambda request: asked.append(request.url))
    assert (await probe("slow_frames")).verdict == "isolated"
    assert not any(url.endswith("/lazy") for url in asked)


async def test_the_users_tab_data_and_secrets_are_left_alone(probe, context, sites):
    own_tab = await context.new_page()
    await own_tab.goto(f"{sites.url}/nothing")
    await own_tab.evaluate("localStorage.token = 's3cret'; document.cookie = 'login=s3cret'")
    report = await probe("local_storage?w={workspace}&token=s3cret")
    assert (report.verdict, report.shared) == ("isolated", ["local_storage"])
    assert "s3cret" not in json.dumps(report.to_json()) + "".join(report.lines()) + in_full(report)
    assert context.pages == [own_tab]
    assert await own_tab.evaluate("({...localStorage})") == {"token": "s3cret"}
    assert [cookie["value"] for cookie in await context.cookies()] == ["s3cret"]


async def test_it_waits_for_a_debounced_save_and_restores_the_draft(probe, sites):
    sites.drafts["draft"] = "my own words"
    report = await probe("debounced", autosave=0.16)
    assert report.verdict == "shared"
    assert sites.drafts == {"draft": "my own words"}
    assert "my own words" not in in_full(report)


async def test_it_says_what_it_could_not_put_back(probe, sites):
    report = await probe("never_forgets")
    assert f"The marker {sites.drafts['draft']} is still in the field." in report.not_put_back


@pytest.mark.parametrize(("query", "verdict"), [("", "shared"), ("?w={workspace}", "isolated")])
async def test_a_file_input_is_followed_by_its_name(probe, query, verdict):
    report = await probe(f"upload{query}")
    assert report.verdict == verdict
    assert "Tab A uploaded a small file, which the site may keep." in report.not_put_back


@pytest.mark.parametrize(
    ("query", "verdict"), [("", "isolated"), ("?w={workspace}", "inconclusive")]
)
async def test_a_late_redirect_is_noticed(probe, query, verdict):
    report = await probe(f"moves_late{query}")
    assert report.verdict == verdict
    assert {move.tab for move in report.redirects if move.late} == {"A", "B", "C"}


async def test_tabs_close_although_chromium_forgets_the_request(probe, context, monkeypatch):
    """It does so now and then, if the request meets a redirect."""

    async def check(page):
        return True

    with monkeypatch.context() as patch:
        patch.setattr(Page, "close", lambda page: page.wait_for_event("close", timeout=0))
        report = await probe("nothing", check=check)
    assert (report.verdict, context.pages) == ("isolated", [])


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("password", "asks for a password"),
        ("offers_sign_in", "offers to sign in"),
        ("first_step", "only for a user name"),
        ("to_login", "address of a sign-in page"),
        ("to_welcome", "Every tab was sent to"),
        ("broken", "HTTP 500"),
        ("failing_save", "'POST /broken' got HTTP 500"),
        ("two_fields", "has 2 elements"),
        ("short_field", "did not keep the marker"),
        ("checkbox", "neither free text nor a file"),
    ],
)
async def test_a_page_that_proves_nothing_is_inconclusive(probe, context, path, reason):
    report = await probe(path)
    assert (report.verdict, report.tabs) == ("inconclusive", 1)
    assert reason in report.doubts[0]
    assert "s3cret" not in in_full(report)
    assert context.pages == []


async def test_a_missing_field_is_inconclusive(probe):
    report = await probe("no_field", timeout=1)
    # On a busy machine the load itself may be what runs out of time.
    assert "has no elements" in report.doubts[0] or "more than 1 s" in report.doubts[0]
    assert report.verdict == "inconclusive"


async def test_a_dropped_connection_is_inconclusive(context, site):
    site.drop("/compose", times=10)
    report = await probe_page(context, f"{site.url}/compose?token=s3cret", "#prompt")
    assert "net::ERR_" in report.doubts[0]
    assert "s3cret" not in in_full(report)


@pytest.mark.parametrize(("signed_in", "verdict"), [(True, "isolated"), (False, "inconclusive")])
async def test_the_users_check_decides_who_is_signed_in(probe, signed_in, verdict):
    async def check(page):
        return signed_in

    assert (await probe("password", check=check)).verdict == verdict


async def test_a_check_that_raises_is_inconclusive(probe):
    async def check(page):
        raise RuntimeError("s3cret")

    report = await probe("nothing", check=check)
    assert report.doubts == ("The check raised RuntimeError, so the profile may be signed out.",)


async def test_a_form_that_submits_itself_is_held_back(probe, sites, monkeypatch):
    report = await probe("submits_itself")
    assert (report.verdict, sites.posts) == ("inconclusive", [])
    assert "tried to submit" in report.doubts[0]

    monkeypatch.setattr(scripts, "HOLD_BACK_FORMS", "() => {}")
    await probe("submits_itself", timeout=5)
    assert "order" in sites.posts


async def test_a_cancelled_probe_closes_its_tabs(probe, context):
    running = asyncio.create_task(probe("nothing", autosave=60))
    await until_async(lambda: context.pages and "nothing" in context.pages[0].url, what="a tab")
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert context.pages == []


async def test_bad_arguments_are_refused(probe, context):
    with pytest.raises(InvalidInput, match="must start with http"):
        await probe_page(context, "localhost/compose", "#f")
    with pytest.raises(InvalidInput, match="not a selector"):
        await probe("nothing", "##[")
    with pytest.raises(InvalidInput, match="autosave"):
        await probe("nothing", autosave=float("nan"))
    assert context.pages == []


@pytest.mark.parametrize(
    ("query", "field", "verdict"),
    [("?workspace={workspace}", "#prompt", "isolated"), ("", "#reference", "shared")],
)
async def test_the_demo_is_isolated_only_by_workspace(context, site, field, query, verdict):
    await context.add_cookies(site.storage_state("ada")["cookies"])
    report = await probe_page(context, f"{site.url}/compose{query}", field, autosave=0.03)
    assert report.to_json()["verdict"] == verdict
    assert not [line for line in report.not_put_back if "marker" in line]
    assert site.entries == site.submissions == []


async def test_nothing_is_typed_into_the_demos_sign_in_form(context, site):
    url = f"{site.url}/compose?workspace={{workspace}}"
    report = await probe_page(context, url, "[name=username]", autosave=0)
    assert (report.verdict, report.sightings) == ("inconclusive", ())
    assert "signed out" in report.doubts[0]


async def test_a_hidden_file_input_that_the_page_replaces_is_followed(probe):
    report = await probe("dropzone")
    assert (report.verdict, report.doubts) == ("isolated", ())
    assert {s.reader for s in report.sightings} == {"A", "B"}


async def test_a_script_that_fails_in_the_page_is_named(probe):
    report = await probe("breaks_scripts")
    assert report.verdict == "inconclusive"
    assert "a script in the page raised TypeError" in report.doubts[0]
