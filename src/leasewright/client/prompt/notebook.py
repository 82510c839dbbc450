"""Asks under a notebook's cell."""

import builtins
import contextvars
import getpass
import inspect
import signal
import threading

from leasewright.client.prompt.keyboard import LOOK_EVERY, Prompt
from leasewright.system import console


class _CalledOff(BaseException):
    """A kernel that waits for input passes over any `Exception`."""


def has_input() -> bool:
    """A kernel replaces `input` while a cell runs. Only the main thread can be called off."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    return on_main_thread and not inspect.isbuiltin(builtins.input)


class NotebookPrompt(Prompt):
    """Outside a notebook it is a `Prompt`."""

    def _has_keyboard(self) -> bool:
        return has_input() or super()._has_keyboard()

    def _read_line(self, label: str, hidden: bool) -> str | None:
        if not has_input():
            return super()._read_line(label, hidden)
        reading, over, main = False, threading.Event(), threading.get_ident()

        def call_off(*_: object) -> None:
            nonlocal reading
            if reading:
                reading = False
                raise _CalledOff

        def watch() -> None:
            while not over.wait(LOOK_EVERY):
                if not self._wanted():
                    console.interrupt(main)

        watcher = threading.Thread(target=contextvars.copy_context().run, args=[watch], daemon=True)
        before = signal.signal(console.INTERRUPT_SIGNAL, call_off)
        watcher.start()
        try:
            try:
                reading = True
                return getpass.getpass(label) if hidden else input(label)
            finally:
                reading = False
        # The last is what a kernel raises when nobody is there, as under nbconvert.
        except (_CalledOff, EOFError, NotImplementedError):
            return None
        finally:
            over.set()
            watcher.join()
            signal.signal(console.INTERRUPT_SIGNAL, before)
