"""Modules that most uses of a client never need. Each is loaded when a name in it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from leasewright.authoring import task_check
    from leasewright.authoring.recording import recorder
    from leasewright.client import schedule_list
    from leasewright.lease import standalone
    from leasewright.profiles import leased as upkeep
    from leasewright.profiles import login_window
    from leasewright.profiles import table as profile_rows
    from leasewright.sheets.export import files, sheet
    from leasewright.sheets.export import jobs as job_export
    from leasewright.sheets.sending import batch_rows, columns, from_file, sending
    from leasewright.store import access_tokens
    from leasewright.store.changes import decisions
    from leasewright.store.views import batch_views
    from leasewright.tasks import app as apps
    from leasewright.tasks import spec
    from leasewright.upkeep import audit as auditing
    from leasewright.upkeep import backing_up, pruning, restoring
else:

    class _Deferred:
        def __init__(self, module: str) -> None:
            self._module = f"leasewright.{module}"

        def __getattr__(self, name: str) -> Any:
            return getattr(import_module(self._module), name)

    access_tokens = _Deferred("store.access_tokens")
    apps = _Deferred("tasks.app")
    auditing = _Deferred("upkeep.audit")
    backing_up = _Deferred("upkeep.backing_up")
    batch_rows = _Deferred("sheets.sending.batch_rows")
    batch_views = _Deferred("store.views.batch_views")
    columns = _Deferred("sheets.sending.columns")
    decisions = _Deferred("store.changes.decisions")
    files = _Deferred("sheets.export.files")
    from_file = _Deferred("sheets.sending.from_file")
    job_export = _Deferred("sheets.export.jobs")
    login_window = _Deferred("profiles.login_window")
    profile_rows = _Deferred("profiles.table")
    pruning = _Deferred("upkeep.pruning")
    recorder = _Deferred("authoring.recording.recorder")
    restoring = _Deferred("upkeep.restoring")
    schedule_list = _Deferred("client.schedule_list")
    sending = _Deferred("sheets.sending.sending")
    sheet = _Deferred("sheets.export.sheet")
    spec = _Deferred("tasks.spec")
    standalone = _Deferred("lease.standalone")
    task_check = _Deferred("authoring.task_check")
    upkeep = _Deferred("profiles.leased")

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
