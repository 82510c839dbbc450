"""What a server does for the store as a worker would, since no worker may be running."""

from leasewright.backend import Backend
from leasewright.model.secret_arguments import secret_names
from leasewright.store.jobs import secret_arguments
from leasewright.store.leases import continuity, leases, workers
from leasewright.store.views import queue_scan
from leasewright.tasks.app import App, registry_of


def protect_secrets(backend: Backend, app: App | None) -> None:
    """Those of the app's tasks, and of the tasks that workers have offered."""
    offered = backend.db.read(workers.described_tasks)
    names = {task.name: secret_names(task.arguments) for task in offered}
    for name, spec in registry_of(app).tasks.items() if app else ():
        names[name] = names.get(name, frozenset()) | spec.arguments.secrets
    secret_arguments.protect(backend.db, names)


def look(backend: Backend) -> None:
    # Tokens are refused if the database has been put back under this process.
    continuity.check(backend.db, backend.settings.home)
    # A dead worker's jobs must not go on reading as running.
    if backend.db.read_indexed(queue_scan.has_expired_lease):
        backend.db.write(leases.expire_all)
