"""Modules that most uses of a client never need. Each is loaded when a name in it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from leasewright import audit as auditing
    from leasewright.client import upkeep
    from leasewright.lease import standalone
    from leasewright.operations import (
        job_actions,
        job_edits,
        login_window,
        profile_rows,
        pruning,
        schedule_list,
        task_check,
    )
    from leasewright.operations.backups import backing_up, restoring
    from leasewright.operations.recording import recorder
    from leasewright.sheets.export import files, sheet
    from leasewright.sheets.export import jobs as job_export
    from leasewright.sheets.sending import batch_rows, columns, from_file, sending
    from leasewright.store import access_tokens
    from leasewright.store.jobs import decisions
    from leasewright.store.views import batch_views
    from leasewright.tasks import app as apps
    from leasewright.tasks import spec
else:

    class _Deferred:
        def __init__(self, module: str) -> None:
            self._module = f"leasewright.{module}"

        def __getattr__(self, name: str) -> Any:
            return getattr(import_module(self._module), name)

    access_tokens = _Deferred("store.access_tokens")
    apps = _Deferred("tasks.app")
    auditing = _Deferred("audit")
    backing_up = _Deferred("operations.backups.backing_up")
    batch_rows = _Deferred("sheets.sending.batch_rows")
    batch_views = _Deferred("store.views.batch_views")
    columns = _Deferred("sheets.sending.columns")
    decisions = _Deferred("store.jobs.decisions")
    files = _Deferred("sheets.export.files")
    from_file = _Deferred("sheets.sending.from_file")
    job_actions = _Deferred("operations.job_actions")
    job_edits = _Deferred("operations.job_edits")
    job_export = _Deferred("sheets.export.jobs")
    login_window = _Deferred("operations.login_window")
    profile_rows = _Deferred("operations.profile_rows")
    pruning = _Deferred("operations.pruning")
    recorder = _Deferred("operations.recording.recorder")
    restoring = _Deferred("operations.backups.restoring")
    schedule_list = _Deferred("operations.schedule_list")
    sending = _Deferred("sheets.sending.sending")
    sheet = _Deferred("sheets.export.sheet")
    spec = _Deferred("tasks.spec")
    standalone = _Deferred("lease.standalone")
    task_check = _Deferred("operations.task_check")
    upkeep = _Deferred("client.upkeep")

__all__ = [
    "access_tokens",
    "apps",
    "auditing",
    "backing_up",
    "batch_rows",
    "batch_views",
    "columns",
    "decisions",
    "files",
    "from_file",
    "job_actions",
    "job_edits",
    "job_export",
    "login_window",
    "profile_rows",
    "pruning",
    "recorder",
    "restoring",
    "schedule_list",
    "sending",
    "sheet",
    "spec",
    "standalone",
    "task_check",
    "upkeep",
]
