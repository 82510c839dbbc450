"""What `leasewright doctor` looks at. It never starts a store."""

import asyncio
import contextlib
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from playwright.async_api import Error, Page
from rich.filesize import decimal as size
from sqlalchemy import inspect

from leasewright.backend import Backend
from leasewright.blobs.cipher import Cipher, key_with
from leasewright.blobs.files import BlobStore, digest_file
from leasewright.browser import playwright_internals
from leasewright.browser.bounded import first_line
from leasewright.browser.chromium.driver import Driver
from leasewright.browser.chromium.finder import (
    confinement_warning,
    find_browser,
    has_display,
    playwright_command,
)
from leasewright.browser.chromium.launch import Browser, LaunchOptions
from leasewright.browser.chromium.watchdog import Watchdog
from leasewright.browser.downloads.download import download
from leasewright.browser.egress_check import check_proxy, exit_region
from leasewright.browser.everyday import discovery
from leasewright.errors import LeasewrightError, StorageError
from leasewright.model.channels import CHANNELS
from leasewright.model.login_state import LoginState
from leasewright.model.proxy import Proxy
from leasewright.model.records import ProfileRecord
from leasewright.model.secrets import redact
from leasewright.model.values import count
from leasewright.notify import links, sending
from leasewright.settings import Settings
from leasewright.store.db import integrity, meta, schema
from leasewright.store.db.database import Database
from leasewright.store.db.migrate import migrate
from leasewright.store.leases import continuity, leases, workers
from leasewright.store.profiles import profiles

OK, WARNING, PROBLEM = "ok", "warning", "problem"

_LOW_DISK = 1_000_000_000
_EGRESS_CHECKS_AT_ONCE = 20
_BROWSER_DEADLINE = 120
_DOWNLOAD_TIMEOUT = 30


@dataclass(frozen=True)
class Check:
    name: str
    status: str
    detail: str


def run_checks() -> list[Check]:
    try:
        settings = Settings.load()
    except LeasewrightError as error:
        return [Check("settings", PROBLEM, str(error))]
    checks = [*_browser(settings), _display(settings), _disk(settings), *_messages(settings)]
    try:
        for check in _store(settings):
            checks.append(check)
    except LeasewrightError as error:
        checks.append(Check("store", PROBLEM, str(error)))
    return checks


def send_tests() -> list[Check]:
    """Send a message to each receiver, past the outboxes, so that it needs no store."""
    try:
        settings = Settings.load()
        receivers = sending.receivers(settings)
    except LeasewrightError as error:
        return [Check("messages", PROBLEM, str(error))]
    if not receivers:
        example = "mailtos://USER:PASSWORD@HOST"
        return [
            Check("messages", PROBLEM, f"Set LEASEWRIGHT_NOTIFY to a URL such as {example} first.")
        ]
    address = links.public_url(settings) or _stored_address(settings)
    with ThreadPoolExecutor() as threads:
        failures = list(threads.map(lambda each: each.send_test(address), receivers))
    checks = [
        Check(each.label, PROBLEM, f"The test was not delivered: {failure}.")
        if failure
        else Check(each.label, OK, "It has taken a test message.")
        for each, failure in zip(receivers, failures, strict=True)
    ]
    if address:
        checks.append(Check("links", OK, f"They lead to {address}"))
    elif settings.notify:
        unknown = "Messages have none until `serve` has run, or LEASEWRIGHT_PUBLIC_URL is set."
        checks.append(Check("links", WARNING, unknown))
    return checks


def _stored_address(settings: Settings) -> str | None:
    with contextlib.suppress(LeasewrightError), contextlib.closing(Database(settings.db_url)) as db:
        if not db.path or _exists(db.path):
            return db.read(meta.get, meta.ADDRESS)
    return None


def _messages(settings: Settings) -> list[Check]:
    try:
        labels = ", ".join(each.label for each in sending.receivers(settings))
    except LeasewrightError as error:
        return [Check("messages", PROBLEM, str(error))]
    told = f"They go to: {labels}. Send a test with: leasewright doctor --notify"
    return [Check("messages", OK, told)] if labels else []


def _release() -> Check:
    installed, tested = playwright_internals.installed(), playwright_internals.TESTED
    if installed == tested:
        return Check("playwright", OK, f"{installed} is the release that was tested.")
    age = "newer" if playwright_internals.is_newer_than_tested() else "older"
    return Check("playwright", OK, f"{installed} is {age} than {tested}, which was tested.")


async def _lost_features(browser: Browser) -> list[Check]:
    lost = []
    for feature in playwright_internals.FEATURES:
        name = f"playwright: {feature.name}"
        try:
            if not await feature.works(browser.context, playwright=browser.playwright):
                lost.append(Check(name, WARNING, str(feature.error())))
        except Error as error:
            lost.append(Check(name, WARNING, f"It could not be checked: {first_line(error)}"))
    return lost


def _browser(settings: Settings) -> list[Check]:
    try:
        executable = find_browser(settings.browser, headless=True)
        options = LaunchOptions(
            executable, extra_args=settings.browser_flags, sandbox=settings.browser_sandbox
        )
        return [_release(), *asyncio.run(_try_out(executable, options))]
    except LeasewrightError as error:
        problem = str(error).removesuffix(" Run `leasewright doctor` to check it.")
        if "shared librar" in problem:
            problem += f" Get its libraries with: {playwright_command('install-deps chromium')}"
        return [_release(), Check("browser", PROBLEM, problem)]


async def _try_out(executable: Path, options: LaunchOptions) -> list[Check]:
    """Start it as a worker does."""
    async with contextlib.AsyncExitStack() as stack:
        watchdog, guard = Watchdog(None), secrets.token_hex(8)
        stack.callback(watchdog.close)
        watchdog.start()
        watchdog.arm(guard, time.monotonic() + _BROWSER_DEADLINE)
        driver = Driver(watchdog.scratch)
        stack.push_async_callback(driver.close)
        browser = await Browser.start(driver, None, options, guard, watchdog.scratch)
        stack.push_async_callback(browser.close)
        page = await browser.new_page()
        version = browser.context.browser.version if browser.context.browser else "unknown"
        why = browser.why_no_sandbox
        return [
            *await _lost_features(browser),
            Check("browser", OK, f"{executable} starts and opens a tab (version {version})."),
            Check("sandbox", *((WARNING, f"It is off: {why}") if why else (OK, "It is on."))),
            await _download(browser, page, executable),
        ]


async def _download(browser: Browser, page: Page, executable: Path) -> Check:
    sample = secrets.token_hex(16)
    try:
        await page.set_content('<a download="sample.txt">Save</a>')
        link = page.locator("a")
        await link.evaluate("(a, text) => a.href = URL.createObjectURL(new Blob([text]))", sample)
        [(file, _)] = await download(browser, page, link, _DOWNLOAD_TIMEOUT)
        if file.read_bytes() == sample.encode():
            return Check("downloads", OK, "The browser saved a file, and it can be read.")
        problem = "The browser saved a file with the wrong content."
    except (LeasewrightError, Error) as error:
        problem = first_line(error)
    return Check("downloads", PROBLEM, f"{problem} {confinement_warning(executable) or ''}".strip())


def _display(settings: Settings) -> Check:
    try:
        executable = find_browser(settings.browser, headless=False)
    except LeasewrightError:
        lack = "No browser here can open a window"
    else:
        if has_display():
            return Check("display", OK, f"`profile login` opens a window of {executable}.")
        lack = "There is none"
    return Check("display", WARNING, f"{lack}, so `profile login` will serve a remote view.")


def _disk(settings: Settings) -> Check:
    nearest = next(path for path in (settings.home, *settings.home.parents) if _exists(path))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
        free = shutil.disk_usage(nearest).free
    except OSError as error:
        return Check("home", PROBLEM, f"Cannot write in {nearest}: {error.strerror}.")
    return Check(
        "home", OK if free >= _LOW_DISK else WARNING, f"{settings.home}, {size(free)} free."
    )


def _exists(path: Path) -> bool:
    with contextlib.suppress(OSError):
        return path.exists()
    return False


def _store(settings: Settings) -> Iterator[Check]:
    with contextlib.closing(Database(settings.db_url)) as db:
        if db.path and _exists(db.path):
            integrity.check_log(db.path)
            integrity.check(db)
        if (db.path and not _exists(db.path)) or not db.read(
            lambda tx: inspect(tx.connection).has_table(schema.VERSION_TABLE)
        ):
            start = "Start one with: leasewright profile add NAME"
            yield Check("store", WARNING, f"There is none at {db}. {start}")
            return
        migrate(db)
        known, listed = db.read(meta.read), db.read(profiles.listed)
        alive = count(len(db.read(workers.listed)), "worker")
        if complaint := continuity.check(db, settings.home):
            yield Check("store", PROBLEM, complaint)
        else:
            yield Check("store", OK, f"{db} has {count(len(listed), 'profile')} and {alive}.")

        key = key_with(known.get(meta.KEY_FINGERPRINT, ""), settings.keys()) or settings.secret(
            "key"
        )
        cipher = Cipher(key) if key else None
        place = "LEASEWRIGHT_KEY" if settings.key else settings.home / "key"
        if cipher and known.get(meta.KEY_FINGERPRINT) in (None, cipher.fingerprint):
            yield Check("key", OK, f"{place} is this store's key.")
        else:
            wrong = "is not this store's key" if key else "is missing"
            yield Check("key", PROBLEM, f"{place} {wrong}. Set LEASEWRIGHT_KEY to the right one.")
            cipher = None
        yield (blobs := _blobs(settings, known.get(meta.BLOB_STORE_ID)))
        for profile in listed:
            if trouble := _trouble(profile):
                yield Check(f"profile {profile.name}", WARNING, trouble)
            if profile.cdp_url and profile.cdp_url in CHANNELS:
                yield Check(f"browser of {profile.name}", *_everyday_browser(profile.cdp_url))
    if cipher and blobs.status == OK:
        with contextlib.closing(Backend(settings)) as backend:
            yield from asyncio.run(_routes(backend, [p for p in listed if p.proxy or p.region_url]))


def _everyday_browser(name: str) -> tuple[str, str]:
    try:
        discovery.endpoint(name)
    except LeasewrightError as error:
        return PROBLEM, str(error)
    asks = "It asks you to allow each worker or command that attaches."
    return OK, f"{discovery.describe(name)} has remote debugging on. {asks}"


def _trouble(profile: ProfileRecord) -> str | None:
    if profile.review or profile.retry_at:
        return profile.detail
    if profile.unsaved or profile.login in (LoginState.SIGNED_IN, LoginState.NOT_YET_CHECKED):
        return profile.unsaved
    sign_in = f"If its site needs a login: leasewright profile login {profile.name} URL"
    return f"It was {profile.login.words}." + f" {sign_in}" * (not profile.cdp_url)


def _blobs(settings: Settings, expected: str | None) -> Check:
    try:
        blobs = BlobStore(settings.blob_location)
        if (found := blobs.read_id()) is None or found != expected:
            raise StorageError(
                f"{blobs.location} is not this database's blob store. "
                "Set LEASEWRIGHT_BLOBS as it is set for the other workers."
            )
        with tempfile.TemporaryDirectory() as folder:
            (sample := Path(folder, "sample")).write_bytes(secrets.token_bytes(32))
            key = f"{digest_file(sample)[0]}.0"
            blobs.put(key, sample)
            try:
                blobs.get(key, sample)
            finally:
                blobs.delete(key)
    except LeasewrightError as error:
        return Check("blobs", PROBLEM, str(error))
    return Check("blobs", OK, f"{blobs.location} can be written and read.")


async def _routes(backend: Backend, listed: list[ProfileRecord]) -> list[Check]:
    slots = asyncio.Semaphore(_EGRESS_CHECKS_AT_ONCE)

    async def check(profile: ProfileRecord) -> Check:
        async with slots:
            try:
                status, detail = await _route(backend, profile)
            except LeasewrightError as error:
                status, detail = PROBLEM, redact(str(error))
        return Check(f"route of {profile.name}", status, detail)

    return await asyncio.gather(*map(check, listed))


async def _route(backend: Backend, profile: ProfileRecord) -> tuple[str, str]:
    launch = backend.db.read(leases.launch, profile.name)
    url = backend.unseal(launch.proxy_sealed, "proxy")
    proxy = None if url is None else Proxy.parse(url)
    if proxy and (problem := await check_proxy(proxy)):
        return PROBLEM, f"Its jobs are blocked, because {problem}."
    if (url := backend.unseal(launch.region_url_sealed, "region_url")) is None:
        return OK, f"The proxy {proxy} answers."
    seen = await exit_region(url, proxy)
    if profile.region and seen.casefold() != profile.region.casefold():
        return PROBLEM, f"Its traffic leaves in {seen}, and its region is {profile.region}."
    return OK, f"Its traffic leaves in {seen}."
