"""A job that is never stored, so that no worker can pick it up or try it again."""

import asyncio
import logging
import secrets
import shutil
import tempfile
from collections.abc import Awaitable, Mapping
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, Unpack

from leasewright.blobs.files import digest_file
from leasewright.errors import InvalidInput
from leasewright.model.artifact_names import ArtifactNames
from leasewright.model.job_options import JobOptions, TaskLike, task_name
from leasewright.model.records import Artifact
from leasewright.model.references import Followup
from leasewright.system import files
from leasewright.tasks.job import JobFile, JobLog, job_file
from leasewright.worker.execution.base_job import NO_LOCK_IN_A_FLOW, BaseJob, Done
from leasewright.worker.execution.executor import PhaseExecutor

# Far above any stored job's id, for flows that use the id as a marker.
_FIRST_ID = 10**12


class _MaskedLog(JobLog):
    def __init__(self, executor: PhaseExecutor) -> None:
        super().__init__(logging.getLogger("leasewright.job"), {})
        self._redact = executor.held.redact

    def log(self, level: int, msg: object, *args: object, **_: Any) -> None:
        text = logging.LogRecord("", level, "", 0, msg, args, None).getMessage()
        self.logger.log(level, "%s", self._redact(text))


class UnstoredJob(BaseJob):
    def __init__(self, executor: PhaseExecutor, purpose: str, slot: int = 0) -> None:
        super().__init__(executor)
        self.id = _FIRST_ID + secrets.randbelow(_FIRST_ID)
        self.attempt = 1
        self.workspace = f"{purpose}{secrets.token_hex(8)}"
        self.slot = slot
        self.artifacts: dict[str, Path] = {}
        self._names = ArtifactNames()

    @property
    def log(self) -> JobLog:
        return _MaskedLog(self._executor)

    async def _keep(self, path: Path, wanted: str, *, given: bool, replace: bool) -> JobFile:
        folder = Path(tempfile.mkdtemp(dir=self._executor.held.resources.scratch))
        digest, size = await asyncio.to_thread(digest_file, path)
        name = self._names.take(wanted, digest, self._executor.phase, given=given, replace=replace)
        copy = folder / files.local_name(name)
        self.artifacts[name] = await asyncio.to_thread(shutil.copyfile, path, copy)
        return job_file(Artifact(name=name, size=size, sha256=digest), lambda: copy)

    def progress(self, fraction: float | None, text: str | None = None) -> Awaitable[None]:
        return Done()

    def enqueue(
        self, task: TaskLike, args: Mapping[str, Any] | None = None, **options: Unpack[JobOptions]
    ) -> Followup:
        """Its follow-ups are dropped."""
        return Followup(task_name(task), 0)

    def lock(self, name: str = "create") -> AbstractAsyncContextManager[None]:
        raise InvalidInput(NO_LOCK_IN_A_FLOW)
