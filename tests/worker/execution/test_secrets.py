"""Profiles sign in with their own secrets, and nothing that is stored or shown has one."""

import asyncio
import copy
import html
import json
import logging
import pickle
import time
from urllib.parse import quote

import pyotp
import pytest

from leasewright import Client, Flow, InvalidInput, NotFound, Profile
from leasewright.cli import logs
from leasewright.lease import log_masking
from leasewright.model.masking import Mask
from leasewright.model.secrets import redact
from leasewright.store.profiles import secrets
from leasewright.testing import Sandbox
from tests.support.generation import is_signed_in
from tests.support.records import in_full
from tests.support.stores import drain, running, until_state
from tests.web.serving import serving

PASSWORDS = {"ann": "Qx7&a <\"é'>\\Zk9w", "bob": "Vb3/j"}
KEYS = {"ann": "GEZDGNBVGY3TQOJQMFRGGZDFMZTWQ2LK", "bob": "NBSWY3DPO5XXE3DEOJSWC3DMPFZWKZLE"}
QUICK = f"otpauth://totp/a?secret={KEYS['ann']}&period=1&digits=8"
SHOW = """text => {
    document.body.append(text, Object.assign(document.createElement("input"), {value: text}));
    console.error(text);
}"""


@pytest.fixture
def codes(app, site):
    """Adds the hooks, and lists the codes that they typed."""
    given = []

    @app.check
    async def check(page):
        return await is_signed_in(page, site.url)

    @app.login
    async def login(page, profile):
        await page.goto(f"{site.url}/login")
        await page.fill("#username", profile.name)
        await page.fill("#password", profile.secret("password"))
        await page.click("button")
        given.append(await profile.totp())
        await page.fill("#code", given[-1])
        await page.click("button")
        if not await page.get_by_text("Sign out").is_visible():
            said = await page.get_by_role("alert").inner_text()
            raise RuntimeError(f"{said} I typed {profile.secret('password')!r}.")

    return given


def everything(client, tmp_path, caplog):
    """All that was logged, can be asked for, or is in the database's files."""
    client.batches.export("leaks", tmp_path / "export.csv")
    ids = [job.id for job in client.jobs.list()]
    paths = ["/profiles", "/jobs", "/events?limit=1000", "/profiles/ann/secrets"]
    with serving(client) as api:
        answers = [api.get(path).raise_for_status() for path in paths]
        answers += [api.get(f"/jobs/{id}").raise_for_status() for id in ids]
        answers += [api.get(f"/jobs/{id}/evidence") for id in ids]
    files = [tmp_path / "export.csv", *(tmp_path / "home").glob("leasewright.db*")]
    assert len(files) > 1
    stored = [file.read_bytes().decode(errors="replace") for file in files]
    return "\n".join([caplog.text, *(answer.text for answer in answers), *stored])


async def test_two_profiles_sign_in_and_a_job_cannot_leak_how(
    app, client, site, codes, caplog, tmp_path
):
    caplog.set_level(logging.INFO)
    site.passwords = PASSWORDS
    site.authenticators = {
        "ann": pyotp.TOTP(KEYS["ann"], digits=8, interval=3),
        "bob": pyotp.TOTP(KEYS["bob"]),
    }
    seeds = {
        "ann": site.authenticators["ann"].provisioning_uri("ann"),
        "bob": " ".join(KEYS["bob"][at : at + 4] for at in range(0, 32, 4)).lower(),
    }

    @app.task(max_attempts=1)
    async def leak(page, job, fails: bool):
        password, seed = job.profile.secret("password"), job.profile.secret("totp")
        own_code = next(c for c in codes if len(c) == site.authenticators[job.profile].digits)
        spellings = [password, repr(password), html.escape(password), json.dumps(password)]
        text = " ".join([*spellings, quote(password), seed, KEYS[job.profile], own_code])
        await page.goto(f"{site.url}/account?q={quote(password)}")
        await page.evaluate(SHOW, text)
        job.log.info("typed %s", text)
        job.progress(0.5, text)
        await job.save(f"{password}.txt", "")
        try:
            raise RuntimeError(text)
        except RuntimeError:
            await asyncio.to_thread(logging.getLogger("theirs").warning, "typed %s", text)
            logging.getLogger("theirs").exception("it failed")
            if fails:
                raise
        return {"user": await page.inner_text("#user"), password: [text]}

    for name, password in PASSWORDS.items():
        client.profiles.add(name)
        client.profiles.set_secret(name, "password", password)
        client.profiles.set_secret(name, "totp", seeds[name])
        for fails in (True, False):
            client.enqueue("leak", {"fails": fails}, profile=name, batch="leaks")
    await drain(app)

    assert sorted(each.account for each in site.sign_ins) == ["ann", "bob"]
    done, failed = (client.jobs.list(state=state) for state in ("succeeded", "failed"))
    assert [job.result["user"] for job in done] == ["bob", "ann"]
    assert all("held a secret" in job.warnings[0] for job in done)
    assert [job.error.message[:23] for job in failed] == ["RuntimeError: *** '***'"] * 2
    for evidence in (client.jobs.evidence(job.id) for job in failed):
        assert evidence.tree.count("***") > 10 and "***" in evidence.console[0]
    assert caplog.text.count("it failed\nTraceback") == 4
    seen = everything(client, tmp_path, caplog)
    parts = ["Qx7&", "Qx7%", "Zk9w", "Vb3/", "Vb3%", *KEYS.values(), seeds["bob"], *codes]
    assert [part for part in parts if part in seen] == []


async def test_a_refused_login_does_not_repeat_what_was_typed(
    app, client, site, codes, caplog, tmp_path
):
    site.passwords, site.authenticators = PASSWORDS, {"ann": pyotp.TOTP(KEYS["bob"])}

    @app.task
    async def visit(page): ...

    client.profiles.add("ann")
    client.profiles.set_secret("ann", "password", PASSWORDS["ann"])
    client.profiles.set_secret("ann", "totp", QUICK)
    client.enqueue("visit", profile="ann", batch="leaks")
    await drain(app)

    review = client.profiles.get("ann").review
    assert review.endswith("The code *** is wrong, or was used before. I typed '***'.")
    seen = everything(client, tmp_path, caplog)
    assert [part for part in ("Zk9w", *codes) if part in seen] == []


async def test_a_code_is_given_once_and_in_good_time(app, each_client):
    given = []

    @app.task
    async def ask(job):
        given.append((await job.profile.totp("second"), time.time()))

    for name in ("one", "two"):
        each_client.profiles.add(name, account="ann", tabs=2)
    # Two at once, then after a restart and setting it again, then on the account's other profile.
    for names in (["one", "one"], ["one"], ["two"]):
        each_client.profiles.set_secret(names[0], "second", QUICK.replace("period=1", "period=2"))
        each_client.enqueue_many("ask", [{"profile": name} for name in names])
        await drain(app)

    authenticator = pyotp.TOTP(KEYS["ann"], digits=8, interval=2)
    assert len({code for code, _ in given}) == 4
    assert all(code == authenticator.at(int(at)) for code, at in given)


async def test_a_code_in_its_last_moments_is_not_given(app, client):
    @app.task
    async def ask(job):
        # This waits for a time of day, which is what the test is about.
        await asyncio.sleep((0.75 - time.time()) % 1)
        asked = time.time()
        await job.profile.totp()
        return int(time.time()) - int(asked - 0.7)

    client.profiles.add("ann")
    client.profiles.set_secret("ann", "totp", QUICK)
    job = client.enqueue("ask", profile="ann")
    await drain(app)

    assert client.jobs.get(job.id).result >= 1


async def test_a_change_reaches_the_next_job_of_a_running_lease(app, each_client, monkeypatch):
    client, seen, reads, read = each_client, [], [], secrets.read
    monkeypatch.setattr(secrets, "read", lambda *args: reads.append(args) or read(*args))

    @app.task(max_attempts=1)
    async def use(job, then: str | None = None):
        seen.append(job.profile.secret("password"))
        if then == "remove":
            await asyncio.to_thread(client.profiles.remove_secret, "ann", "password")
            raise RuntimeError(seen[0])
        if then:
            await asyncio.to_thread(client.profiles.set_secret, "ann", "password", then)

    client.profiles.add("ann")
    client.profiles.set_secret("ann", "password", "first")
    steps = [None, None, "second", "remove", None]
    ids = client.enqueue_many("use", [{"args": {"then": s}, "profile": "ann"} for s in steps])
    async with running(app):
        last = await until_state(client, client.jobs.get(ids[-1]), "failed")

    assert seen == ["first", "first", "first", "second"]
    assert client.jobs.get(ids[-2]).error.message == "RuntimeError: ***"
    assert "leasewright profile secret set ann password" in last.detail
    assert (client.profiles.get("ann").token, len(reads)) == (1, 3)


def test_a_receipt_is_whole_for_poll_and_for_nobody_else(app):
    polled = []

    @app.task(name="order")
    class Order(Flow):
        async def submit(self, job):
            return {"url": f"/orders/7?as={quote(job.profile.secret('pin'))}"}

        recover = submit

        async def poll(self, receipt):
            polled.append(receipt)
            return True

    with Sandbox() as sandbox:
        sandbox.set_secret("pin", "Zk9w é")
        job = sandbox.run(app, "order", crash_at="after_receipt")
        twin = sandbox.run(app, "order", crash_at="after_intent")
        shown = in_full([job, sandbox.client.events()])

    assert (job.state, polled) == ("succeeded", [{"url": "/orders/7?as=Zk9w%20%C3%A9"}])
    assert job.receipt["url"].startswith("/orders/7?as=***")
    assert "Zk9w" not in shown
    assert f"the receipt of job {job.id}" in twin.error.message


def test_a_profile_and_a_follow_ups_key_carry_no_secret(app):
    @app.task(max_attempts=1)
    async def pass_on(job):
        profile = job.profile
        assert b"Zk9w" not in pickle.dumps(profile)
        for other in (pickle.loads(pickle.dumps(profile)), copy.deepcopy(profile), Profile("test")):
            assert (other, other.account, repr(other)) == ("test", "test", "'test'")
            with pytest.raises(NotFound, match="by hand"):
                other.secret("password")
        with pytest.raises(InvalidInput, match="stored in clear"):
            job.enqueue("other", key=f"as {profile.secret('password')}")
        return profile

    with Sandbox() as sandbox:
        sandbox.set_secret("password", "Zk9w-horse")
        job = sandbox.run(app, "pass_on")

    assert (job.error, job.result) == (None, "test")


def test_a_log_masks_all_of_a_secret_that_holds_another_profiles(caplog):
    masks = Mask(), Mask()
    for mask, secret in zip(masks, ("Yw5t", "Jr8-Yw5t-Hm2"), strict=True):
        mask.add(secret)
        log_masking.watch(mask)
    logging.getLogger("theirs").error("typed Jr8-Yw5t-Hm2")
    assert caplog.messages == ["typed ***"]


def test_an_error_masks_all_of_a_secret_that_holds_a_cookies_value():
    (mask := Mask()).add("Jr8-cookie-value-Hm2")
    text = "typed Jr8-cookie-value-Hm2 and a-long-cookie-value"
    known = ["cookie-value", "a-long-cookie-value"]
    assert redact(text, known, mask.spans(text)) == "typed *** and ***"


async def test_the_json_log_masks_tracebacks_and_extras(app, client, caplog, monkeypatch):
    # All tests share this handler.
    monkeypatch.setattr(caplog.handler, "formatter", logs._Json())

    @app.task
    async def tell(job):
        password = job.profile.secret("password")
        error = RuntimeError(password)
        logging.getLogger("theirs").error("no", exc_info=error, extra={"typed": [password]})

    client.profiles.add("ann")
    client.profiles.set_secret("ann", "password", PASSWORDS["ann"])
    client.enqueue("tell", profile="ann")
    await drain(app)

    (line,) = (json.loads(line) for line in caplog.text.splitlines() if "theirs" in line)
    assert (line["traceback"], line["typed"]) == ("RuntimeError: ***", ["***"])


async def test_a_backup_carries_secrets_and_removing_a_profile_does_not(app, client, tmp_path):
    @app.task
    async def measure(job):
        return len(job.profile.secret("password"))

    client.profiles.add("bob")
    client.profiles.set_secret("bob", "password", PASSWORDS["bob"])
    client.backup(tmp_path / "backup")
    store = {"home": tmp_path / "other", "key": (tmp_path / "home" / "key").read_text().strip()}
    with Client(**store) as other:
        other.restore(tmp_path / "backup", settle=0)
        job = other.enqueue("measure", profile="bob")
        await drain(app, **store)
        assert other.jobs.get(job.id).result == 5

    client.profiles.remove("bob")
    client.profiles.add("bob")
    assert client.profiles.list_secrets("bob") == []
