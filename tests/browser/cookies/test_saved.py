"""Cookies come back byte for byte, wherever the login goes."""

import shutil

from leasewright import App, Flow
from leasewright.lease.profile_browser import PROFILES
from tests.browser.cookies.stories import PARTITIONED
from tests.support.stores import drain

ODD = ["z=K\xf6ln; Max-Age=600", "n\xe4me=1; HttpOnly", "n\xf6me=2", f"apart=\xff; {PARTITIONED}"]
SENT = "z=K\xf6ln; n\xe4me=1; n\xf6me=2; apart=\xff"


def test_a_lent_browser_has_them_on_another_machine_and_after_an_export(client, web, tmp_path):
    client.profiles.add("me")
    with client.lease("me") as context:
        context.request.get(web.at(web.origin, *ODD))
    shutil.rmtree(client._connection.settings.home / PROFILES)
    client.profiles.export_login("me", tmp_path / "state.json")
    client.profiles.add("copy")
    client.profiles.import_login("copy", tmp_path / "state.json")
    with client.lease("copy") as context:
        page = context.new_page()
        page.goto(web.at(web.origin))
        page.request.get(web.at(web.origin))
    assert [cookie for _, cookie in web.seen] == ["", SENT, SENT]


async def test_a_poll_without_a_browser_sends_rotates_and_deletes_them(client, web):
    app = App()
    secret = "t\xf6ken-0123456789"
    changes = [f"z={secret}", "n\xe4me=; Max-Age=0", f"apart=\xfe; {PARTITIONED}"]

    @app.task(max_attempts=1)
    async def sign_in(page):
        await page.goto(web.at(web.origin, *ODD))

    @app.task(name="watch", poll_every=0.01, max_attempts=1)
    class Watch(Flow):
        async def submit(self):
            return "receipt"

        async def poll(self, request):
            await request.get(web.at(web.origin, *changes))
            return True

    @app.task(max_attempts=1)
    async def visit(page):
        await page.goto(web.at(web.origin))
        raise ValueError(f"The page shows {secret}.")

    client.profiles.add("me")
    for task in (sign_in, "watch", visit):
        job = client.enqueue(task, profile="me")
        await drain(app)
    changed = f"n\xf6me=2; z={secret}; apart=\xfe"
    assert [cookie for _, cookie in web.seen] == ["", SENT, changed]
    assert sum(each.kind == "browser_started" for each in client.events(after=0, limit=1000)) == 2
    assert client.jobs.get(job.id).error.message == "ValueError: The page shows ***."
