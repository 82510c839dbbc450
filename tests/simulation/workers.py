"""Real workers in simulated processes, each started again when it ends."""

import logging
import traceback

from leasewright import LeasewrightError, Worker
from tests.simulation.world import Process

_TIME_TO_RESTART = (0.1, 1.5)


class WorkerProcess(Process):
    def __init__(self, world, name, options):
        super().__init__(world, name, self._report)
        self.hooks = {}
        """By account, the hook that is running."""
        self.at_stake = 0
        """How many of its jobs are submitting or recovering."""
        self.refused = set()
        """The jobs that have heard the site refuse them, until their runs end."""
        self.killer = None
        """The job that killed it, if one did."""
        self._worker = Worker(**options, name=name)
        self.loop.create_task(self._main())

    def stop(self):
        self.loop.call_soon(self._worker.stop)

    def die_of(self, job):
        self.world.note(self.name, f"is killed by {job}")
        self.killer = job
        self.kill()

    async def _main(self):
        try:
            await self._worker.run()
        except LeasewrightError as error:
            # One that cannot reach its database as it starts says so, and exits.
            self.world.note(self.name, f"exits: {error}")
        except Exception as error:
            self._report(error)
        self.kill()

    def _report(self, error):
        if self.alive:
            lines = "".join(traceback.format_exception(error))
            self.world.breach("exception", f"in {self.name}:\n{lines}")


class Workers(logging.Handler):
    """As a handler, it hears of the exceptions that a worker logs and survives."""

    def __init__(self, world, options):
        super().__init__(logging.ERROR)
        self.by_name = {}
        self._world = world
        self._options = options

    def start(self, letter, life=1):
        name = f"{letter}{life}"
        process = self.by_name[name] = WorkerProcess(self._world, name, self._options)
        self._world.note(name, "starts")
        pause = self._world.random.uniform(*_TIME_TO_RESTART)
        process.on_death.append(lambda: self._world.after(pause, self.start, letter, life + 1))

    def end(self):
        for process in self.by_name.values():
            process.kill()
            process.unwind()

    def emit(self, record):
        if record.exc_info and self._world.process:
            self._world.process.on_error(record.exc_info[1])
