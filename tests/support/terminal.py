"""A command at a pseudo-terminal that is its own, with a person who types there."""

import contextlib
import os
import subprocess
import sys

from tests.support.waiting import until

# Takes the terminal as its controlling one, so that Ctrl-C is a signal.
_TAKE = "import os, sys; os.login_tty(0); os.execv(sys.executable, [sys.executable, *sys.argv[1:]])"


class Terminal:
    def __init__(self, *words, program=("-m", "leasewright"), env=None, cwd=None):
        self._ours, self._theirs = os.openpty()
        os.set_blocking(self._ours, False)
        self._drawn, self._seen = b"", 0
        self.process = subprocess.Popen(
            [sys.executable, "-ISc", _TAKE, *program, *map(str, words)],
            stdin=self._theirs,
            cwd=cwd,
            env=os.environ | {"TERM": "xterm", "COLUMNS": "160"} | (env or {}),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)
        os.close(self._theirs)

    @property
    def drawn(self):
        with contextlib.suppress(OSError):
            while chunk := os.read(self._ours, 65536):
                self._drawn += chunk
        return self._drawn.decode(errors="replace").replace("\r\n", "\n")

    @property
    def echoes(self):
        import termios

        return bool(termios.tcgetattr(self._ours)[3] & termios.ECHO)

    def expect(self, text):
        """Wait for the text, and return what was drawn since the last wait."""

        def found():
            ended = self.process.poll() is not None
            end = self.drawn.find(text, self._seen) + 1
            assert end or not ended, f"It ended without {text!r}:\n{self.drawn}"
            return end

        start, self._seen = self._seen, until(found, what=repr(text)) - 1 + len(text)
        return self.drawn[start : self._seen]

    def type(self, text):
        os.write(self._ours, text.encode())

    def wait(self):
        until(lambda: self.drawn is None or self.process.poll() is not None, what="it to end")
        return self.process.returncode
