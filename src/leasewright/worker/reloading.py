"""Says when a running worker's code has changed and, with `--reload`, restarts it on the new code.

The old code runs until the new has passed a trial import. The next process then imports the very
text that passed, so a bad save during the restart is only one more change for it to refuse.
"""

import contextlib
import logging
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn

from leasewright.errors import InvalidInput
from leasewright.system import processes
from leasewright.tasks import sources
from leasewright.tasks.app import App
from leasewright.tasks.loading import load_app
from leasewright.worker import trial_import
from leasewright.worker.code_changes import LOOK_EVERY, CodeChanges
from leasewright.worker.trial_import import Start, Trial

log = logging.getLogger("leasewright.worker")

# Names the file in which a process leaves the next one the text that passed.
_HANDOVER = "_LEASEWRIGHT_RELOAD"


class Reloader:
    def __init__(self, source: str, *, reload: bool) -> None:
        self._source, self._reload = source, reload
        self._handover = os.environ.pop(_HANDOVER, None)
        self._start = Start.now()
        self._changes = CodeChanges()
        self._passed = Trial(None, {})

    def load(self) -> App:
        if self._handover is None:
            return load_app(self._source)
        passed = {}
        with contextlib.suppress(OSError):
            passed = Trial.read(Path(self._handover)).texts
            Path(self._handover).unlink()
        sources.preset.update(passed)
        try:
            return load_app(self._source)
        except InvalidInput as error:
            # It passed its trial, so something else has changed, and the old code is gone.
            log.error("%s No job runs until the next save.", _sentence(str(error)))
        finally:
            sources.preset.clear()
        self._changes.suspect(passed, str(Path(self._source).resolve()))
        while not self._changes.saved_again():
            time.sleep(LOOK_EVERY)
        return self.restart()

    @contextlib.contextmanager
    def watching(self, stopping: Callable[[], bool], stop: Callable[[], None]) -> Iterator[None]:
        """Calls `stop`, from another thread, once there is new code to restart on."""
        done = threading.Event()

        def over() -> bool:
            return done.is_set() or stopping()

        def watch() -> None:
            while not done.wait(LOOK_EVERY) and not over():
                try:
                    if (changed := self._changes.look()) and self._judge(changed, over):
                        stop()
                        break
                except OSError as error:
                    log.error("The new code could not be tried: %s. Save it again.", error)

        thread = threading.Thread(target=watch, name="leasewright-code", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def restart(self) -> NoReturn:
        changes = {_HANDOVER: ""}
        # On a full disk, the next process reads the files themselves.
        with contextlib.suppress(OSError):
            descriptor, name = tempfile.mkstemp(prefix="leasewright-reload-")
            os.close(descriptor)
            self._passed.write(Path(name))
            changes[_HANDOVER] = name
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        os.chdir(self._start.folder)
        processes.restart(self._start.environment, changes)

    def _judge(self, changed: list[str], over: Callable[[], bool]) -> bool:
        """Whether to restart."""
        names = ", ".join(path.removeprefix(f"{self._start.folder}{os.sep}") for path in changed)
        if not self._reload:
            log.warning(
                "%s changed, and this worker still runs the old code. "
                "Restart it, or start it with --reload.",
                names,
            )
            return False
        log.info("%s changed. Trying the new code.", names)
        self._changes.suspect({})
        trial = trial_import.run(
            self._source, changed, self._start, lambda: over() or self._changes.saved_again()
        )
        if trial is None or over():
            self._changes.forget()
            return False
        if trial.problem:
            self._changes.suspect(trial.texts)
            log.error("%s The old code runs until the next save.", _sentence(trial.problem))
            return False
        self._passed = trial
        return True


def _sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!")) else f"{text}."
