"""Chromium as a person's Chrome or Edge: in its default folder, on a screen, and asking them."""

import contextlib
import json
import os
import signal
import subprocess

import psutil
from PIL import ImageGrab

from leasewright.browser.chromium.finder import find_browser
from tests.conftest import LOOPBACK_ONLY
from tests.support.programs import require_program
from tests.support.servers import ServerProcess
from tests.support.waiting import until

# It is green, so that what is white below the toolbars is a dialog.
_OWN_PAGE = """<body style="background: green"><script>setInterval(() => document.head.append(
    Object.assign(document.createElement("script"), {src: `orders.js?${Date.now()}`})), 300)
</script>"""
_BELOW_TOOLBARS = (0, 200, 800, 590)
_FROM_THE_RIGHT = {"Allow": 60, "Cancel": 150}


class Everyday(ServerProcess):
    stop_signal = signal.SIGTERM

    def __init__(self, product):
        super().__init__()
        self._product = product
        self._xdotool, self._xvfb = require_program("xdotool"), require_program("Xvfb")
        self._screen = None

    def prepare(self):
        self.config = self.folder / ".config"
        self.data, self.downloads = self.config / self._product, self.folder / "their files"
        (self.data / "Default").mkdir(parents=True)
        settings = {"download": {"default_directory": str(self.downloads)}}
        (self.data / "Default" / "Preferences").write_text(json.dumps(settings))
        # What the switch on its page stores.
        switch = {"devtools": {"remote_debugging": {"user-enabled": True}}}
        (self.data / "Local State").write_text(json.dumps(switch))
        (self.folder / "own.html").write_text(_OWN_PAGE)
        self._screen = subprocess.Popen(
            [self._xvfb, "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "800x600x24"],
            stdout=subprocess.PIPE,
        )
        self.display = f":{int(self._screen.stdout.readline())}"

    def __exit__(self, *exc_info):
        super().__exit__()
        if self._screen:
            with self._screen:
                self._screen.terminate()

    def command(self):
        return [
            *("env", f"DISPLAY={self.display}", f"CHROME_USER_DATA_DIR={self.data}"),
            find_browser(os.getenv("LEASEWRIGHT_BROWSER"), headless=False),
            *("--no-sandbox", "--no-first-run", "--disable-gpu", "--password-store=basic"),
            *("--window-position=0,0", "--window-size=800,600", "--hide-crash-restore-bubble"),
            LOOPBACK_ONLY,
            (self.folder / "own.html").as_uri(),
        ]

    def start(self):
        # It would otherwise take port 9222.
        (self.data / "DevToolsActivePort").write_text("0")
        super().start()

    def is_ready(self):
        listens = "devtools" in (self.data / "DevToolsActivePort").read_text()
        return listens and self._look().getpixel((5, 300)) == (0, 128, 0)

    def stop(self):
        with contextlib.suppress(psutil.Error, AttributeError):
            # Its helpers would go on writing to the folder.
            family = psutil.Process(self._process.pid).children(recursive=True)
            super().stop()
            for helper in family:
                with contextlib.suppress(psutil.Error):
                    helper.kill()
            psutil.wait_procs(family, timeout=5)

    def open_window(self, profile):
        self.spawn([*self.command(), f"--profile-directory={profile}"]).wait()

    def run_once(self, script):
        (self.folder / "orders.js").write_text(f"if (!self.done) {{ self.done = 1; {script} }}")

    def dialog(self):
        """Its box, if one is shown."""
        box = self._look().convert("L").point(lambda grey: grey > 250).getbbox()
        return box if box and 300 < box[2] - box[0] < 600 else None

    def press(self, button):
        def pressed():
            if box := self.dialog():
                x, y = box[2] - _FROM_THE_RIGHT[button], _BELOW_TOOLBARS[1] + box[3] - 39
                # A dialog ignores clicks in its first half second, and quick ones after that.
                click = f"mousemove {x} {y} sleep 0.6 click 1 sleep 0.3".split()
                subprocess.run([self._xdotool, *click], env={"DISPLAY": self.display}, check=True)
            return not box

        until(self.dialog, timeout=120, what="the browser to ask")
        until(pressed, what="the one dialog to close")

    def _look(self):
        return ImageGrab.grab(_BELOW_TOOLBARS, xdisplay=self.display)
