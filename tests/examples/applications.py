"""The real applications that the examples drive, each in a process of its own on loopback."""

import contextlib
import json
import sqlite3
import sys
from pathlib import Path

from leasewright.tasks.loading import load_app
from tests.support.servers import HOST, ServerProcess, is_listening
from tests.support.waiting import until

EXAMPLES = Path(__file__).parents[2] / "examples"
PASSWORD = "a password for tests"


def example(name):
    """The example's module, loaded as a worker loads it."""
    load_app(str(EXAMPLES / f"{name}.py"))
    return sys.modules[name]


class Application(ServerProcess):
    @property
    def url(self):
        return f"http://{HOST}:{self.port}"

    def start(self):
        # Gradio alone imports for minutes on a heavily loaded machine.
        self._process = self.spawn(self.command())
        until(self._is_up, timeout=400, what=f"{type(self).__name__} to start")

    def is_ready(self):
        return is_listening(self.port)

    def log(self):
        return (self.folder / "log").read_text()


class Django(Application):
    def command(self):
        return [sys.executable, EXAMPLES / "django_admin_site" / "serve.py", self.port, PASSWORD]

    def reset(self, monkeypatch):
        self.sql("DELETE FROM library_document")
        self.expire_logins()
        monkeypatch.setenv("DJANGO_URL", self.url)
        monkeypatch.setenv("DJANGO_USER", "admin")
        monkeypatch.setenv("DJANGO_PASSWORD", PASSWORD)

    def sql(self, statement):
        with contextlib.closing(sqlite3.connect(self.folder / "django.db", timeout=60)) as db, db:
            return db.execute(statement).fetchall()

    def expire_logins(self):
        self.sql("DELETE FROM django_session")

    def sign_ins(self):
        return self.log().count('"POST /admin/login/')

    def documents(self):
        """By id: the title, the reference and the file's text."""
        rows = self.sql("SELECT id, title, reference, file FROM library_document")
        media = self.folder / "media"
        return {id: (title, ref, (media / file).read_text()) for id, title, ref, file in rows}


class Gradio(Application):
    def command(self):
        return [sys.executable, EXAMPLES / "gradio_site.py", self.port, PASSWORD]

    def calls(self):
        lines = (self.folder / "calls.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines]


class JupyterLab(Application):
    def prepare(self):
        (self.folder / "files").mkdir()
        settings = self.folder / "settings" / "@jupyterlab" / "apputils-extension"
        settings.mkdir(parents=True)
        quiet = {"fetchNews": "false", "checkForUpdates": False}
        (settings / "notification.jupyterlab-settings").write_text(json.dumps(quiet))
        config = self.folder / ".jupyter" / "labconfig"
        config.mkdir(parents=True)
        (config / "page_config.json").write_text('{"buildCheck": false}')

    def command(self):
        return [
            *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"),
            *(f"--ip={HOST}", f"--port={self.port}", "--port-retries=0"),
            f"--IdentityProvider.token={PASSWORD}",
            f"--ServerApp.root_dir={self.folder / 'files'}",
            "--ServerApp.terminals_enabled=False",
            "--LanguageServerManager.autodetect=False",
            f"--LabApp.user_settings_dir={self.folder / 'settings'}",
            f"--LabApp.workspaces_dir={self.folder / 'workspaces'}",
            "--LabApp.news_url=None",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
            "--LabApp.extension_manager=readonly",
        ]


def text_file(folder, name):
    path = folder / f"{name}.txt"
    path.write_text(f"the text of {name}")
    return path
