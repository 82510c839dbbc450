"""A job of the flow probe. It is never stored, so no worker can pick it up or try it again."""

from __future__ import annotations

import asyncio
import json
import logging
import secrets
import shutil
import tempfile
from collections.abc import Awaitable, Mapping
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any

from playwright.async_api import Locator, Page

from leasewright.blobs.files import digest_file
from leasewright.browser.downloads import download
from leasewright.browser.launch import Browser
from leasewright.browser.send_once import send_once
from leasewright.errors import InvalidInput
from leasewright.model.records import Artifact, Phase
from leasewright.model.values import safe_file_name, to_json
from leasewright.probe.signs import Outcome
from leasewright.tasks.job import Job, JobLog, Profile
from leasewright.tasks.spec import TaskSpec
from leasewright.worker.running_job import _Done

_SILENT = logging.Logger("leasewright.probe", logging.CRITICAL + 1)

# Far above any stored job's id, for flows that use the id as a marker.
_FIRST_ID = 10**12


class ProbeJob(Job):
    def __init__(
        self,
        name: str,
        slot: int,
        spec: TaskSpec,
        args: Mapping[str, Any],
        browser: Browser,
        profile: Profile,
        scratch: Path,
    ) -> None:
        self.id = _FIRST_ID + secrets.randbelow(_FIRST_ID)
        self.attempt = 1
        self.workspace = f"probe{secrets.token_hex(8)}"
        self.slot = slot
        self.name = name
        self.page: Page | None = None
        self.phase = Phase.CONFIGURE
        self.receipt: Any = None
        self.result: Any = None
        self.error: Exception | None = None
        self._spec = spec
        self._args = args
        self._flow = spec.arguments.validate(args)
        self._browser = browser
        self._profile = profile
        self._scratch = scratch
        self._artifacts: dict[str, Path] = {}

    @property
    def outcome(self) -> Outcome:
        return Outcome(
            args=self._args,
            workspace=self.workspace,
            receipt=self.receipt,
            result=json.loads(to_json("The result", self.result)),
            artifacts=self._artifacts,
        )

    async def prepare(self, phase: Phase) -> None:
        step = self._spec.steps.get(phase)
        if step and "page" in step.wants and self.page is None:
            self.page = await self._browser.new_page()
            if self._spec.options.send_once and self.receipt is None:
                await send_once(self.page, self._spec.options.send_once)

    async def call(self, phase: Phase) -> Any:
        if (step := self._spec.steps.get(phase)) is None:
            return None
        self.phase = phase
        await self.prepare(phase)
        offered = {
            "page": self.page,
            "request": self._browser.context.request,
            "job": self,
            "receipt": self.receipt,
        }
        async with asyncio.timeout(self._spec.options.timeout):
            return await step.function(self._flow, **{name: offered[name] for name in step.wants})

    async def close_page(self) -> None:
        page, self.page = self.page, None
        if page is not None:
            await self._browser.close_page(page)

    @property
    def profile(self) -> Profile:
        return self._profile

    @property
    def log(self) -> JobLog:
        # Dropped: nothing here masks the secrets that a line may hold.
        return JobLog(_SILENT, {})

    async def download(self, source: Locator | str, /, name: str | None = None) -> Artifact:
        path, suggested = await download(
            self._browser, self.page, source, self._spec.options.timeout
        )
        if name is None and suggested in self._artifacts:
            name = f"{len(self._artifacts) + 1} {suggested}"
        try:
            return await self.save(name or suggested, path)
        finally:
            path.unlink(missing_ok=True)

    async def save(self, name: str, data: bytes | str | Path, /) -> Artifact:
        path = Path(tempfile.mkdtemp(dir=self._scratch), safe_file_name(name))
        if isinstance(data, Path):
            await asyncio.to_thread(shutil.copyfile, data, path)
        else:
            path.write_bytes(data.encode() if isinstance(data, str) else data)
        self._artifacts[path.name] = path
        digest, size = await asyncio.to_thread(digest_file, path)
        return Artifact(name=path.name, size=size, sha256=digest)

    def progress(self, fraction: float | None, text: str | None = None) -> Awaitable[None]:
        return _Done()

    def enqueue(self, task: Any, args: Any = None, **options: Any) -> Awaitable[None]:
        """A probe's follow-ups are dropped."""
        return _Done()

    def lock(self, name: str = "create") -> AbstractAsyncContextManager[None]:
        raise InvalidInput("job.lock is for plain tasks. Move this step into enter.")
