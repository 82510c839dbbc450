"""Enqueues scheduled jobs. Every worker that knows a schedule tries, and one wins each tick."""

import logging
import math

from leasewright.backend import Backend
from leasewright.blobs.cipher import Cipher
from leasewright.errors import InvalidInput, StorageError
from leasewright.model.values import clip, count
from leasewright.model.work import NewJob, each_file
from leasewright.store.db.database import DatabaseUnavailable
from leasewright.store.jobs import schedules
from leasewright.tasks.app import Registry
from leasewright.tasks.schedule import Schedule, definition, template, ticks

log = logging.getLogger("leasewright.worker")

_RETRY = 30.0


class CronRunner:
    def __init__(self, backend: Backend, registry: Registry) -> None:
        self._backend = backend
        self._tasks = registry.tasks
        self._entries = {}
        for spec in registry.tasks.values():
            for schedule in spec.options.schedule:
                job = template(spec.name, schedule)
                self._entries[_identity(job, schedule, backend.cipher)] = job, schedule
        self._next = dict.fromkeys(self._entries, 0.0)

    @property
    def next_at(self) -> float:
        return min(self._next.values(), default=math.inf)

    def offer(self, worker: str) -> None:
        """For `schedule list`."""
        own = {
            name: definition(job.task, each, self._tasks[job.task].arguments.secrets)
            for name, (job, each) in self._entries.items()
        }
        self._backend.db.write(schedules.offer, worker, self._tasks, own)

    def fire_due(self, now: float) -> None:
        for name, (job, schedule) in self._entries.items():
            if self._next[name] <= now:
                try:
                    self._fire(name, job, schedule, now)
                except DatabaseUnavailable:
                    raise
                except (InvalidInput, StorageError) as error:
                    log.error("A scheduled job of task %s is late. %s", job.task, error)
                    self._next[name] = now + _RETRY

    def _fire(self, name: str, job: NewJob, schedule: Schedule, now: float) -> None:
        backend = self._backend
        seen = backend.db.write(schedules.last_tick, name)
        found = ticks(schedule, seen, now)
        if found.last != seen:
            batch = backend.upload_batch(backend.read_batch([job]))
            skip = schedule.skip_if_unfinished
            fired = backend.db.write(schedules.fire, name, seen, found.last, found.due, batch, skip)
            if fired is None:
                return
            if fired.made:
                log.info("The schedule of task %s enqueued %s.", job.task, count(fired.made, "job"))
            if fired.skipped:
                log.info(
                    "The schedule of task %s skipped %s. Still unfinished: %s.",
                    job.task,
                    count(fired.skipped, "tick"),
                    clip(", ".join(f"job {id} on {p}" for p, id in fired.unfinished.items()), 500),
                )
            elif found.due and not fired.made:
                log.warning("The schedule of task %s found no profile for %s.", job.task, job.route)
        self._next[name] = found.next


def _identity(job: NewJob, schedule: Schedule, cipher: Cipher) -> str:
    """A schedule whose times, route or arguments change is a new one, and starts from now."""
    work = cipher.keyed(job.plain_digest(dict.fromkeys(each_file(job.files), ""))[:16])
    return f"{job.task} {' '.join(schedule.cron.split())} {schedule.timezone} {work}"
