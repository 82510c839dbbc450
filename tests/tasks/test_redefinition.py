"""Code that runs again replaces its tasks and hooks. Two of one name are still an error."""

import asyncio
import importlib
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from leasewright import App, InvalidInput, Worker
from leasewright.tasks.app import registry_of
from tests.support.waiting import until_async

pytestmark = pytest.mark.quick

KINDS = ["task", "check", "login", "balance", "check(tag='a')"]
FACTORY = "def make():\n    @app.{0}\n    def one(): ...\n"


def definition(value, kind="task"):
    return f"@app.{kind}\ndef one():\n    return {value}\n"


def current(app, kind="task"):
    registry = registry_of(app)
    if kind == "task":
        return registry.find("one").target()
    return getattr(registry, f"{kind.partition('(')[0]}s").find(["a"]).function()


@pytest.fixture
def app():
    return App()


@pytest.fixture
def cell(app):
    namespace = {"__name__": "__main__", "app": app}
    return lambda code, file="<cell>": exec(
        compile(code, file, "exec") if isinstance(code, str) else code, namespace
    )


@pytest.fixture
def module(app, tmp_path, monkeypatch):
    """Writes a module that has the app, and imports or reloads it."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(sys.modules[__name__], "SHARED", app, raising=False)
    names = set()

    def load(name, code):
        (tmp_path / f"{name}.py").write_text(f"from {__name__} import SHARED as app\n{code}")
        importlib.invalidate_caches()
        names.add(name)
        if name in sys.modules:
            return importlib.reload(sys.modules[name])
        return importlib.import_module(name)

    yield load
    for name in names:
        sys.modules.pop(name, None)


@pytest.mark.parametrize("kind", KINDS)
def test_a_cell_that_runs_again_replaces_what_it_defined(app, cell, kind):
    cell(definition(1, kind))
    cell(f"\n\n{definition(2, kind)}")
    assert current(app, kind) == 2
    cell(definition(3, kind), "<edited>")
    assert current(app, kind) == 3

    # marimo compiles a cell once, however often it runs.
    compiled = compile(definition("value", kind), "<marimo>", "exec")
    cell("value = 4"), cell(compiled), cell(compiled)
    cell(FACTORY.format(kind)), cell("make()"), cell("make()")
    assert current(app, kind) is None


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("how", ["twice", "loop", "factory"])
def test_two_of_one_name_in_one_cell_or_file_are_refused(cell, module, kind, how):
    code = {
        "twice": definition(1, kind) + definition(2, kind),
        "loop": f"for _ in range(2):\n    app.{kind}(lambda: 1)".replace(
            "task", "task(name='one')"
        ),
        "factory": f"{FACTORY.format(kind)}make(), make()",
    }[how]
    for run in (cell, cell, lambda code: module("twins", code), lambda code: module("twins", code)):
        with pytest.raises(InvalidInput, match="already has a"):
            run(code)


def test_two_files_of_a_program_may_not_share_a_name(app, module, tmp_path):
    module("first", definition(1))
    with pytest.raises(InvalidInput, match="already has a task named one"):
        module("second", definition(2))
    (script := tmp_path / "script.py").write_text(definition(3))
    with pytest.raises(InvalidInput, match="already has a task named one"):
        runpy.run_path(str(script), {"app": app}, "__main__")
    with pytest.raises(InvalidInput, match="already has a task named one"):
        exec(compile(definition(4), "plugin.py", "exec"), {"app": app})
    assert current(app) == 1


def test_a_thread_registers_a_name_once(app):
    with ThreadPoolExecutor(1) as thread:
        thread.submit(app.task(name="one"), lambda: 1).result()
        with pytest.raises(InvalidInput, match="already has a task named one"):
            thread.submit(app.task(name="one"), lambda: 2).result()


def test_a_module_is_reloaded_and_a_cell_may_stand_in_for_it(app, module, cell):
    module("reloaded", definition(1))
    module("reloaded", definition(2))
    assert current(app) == 2
    cell(definition(3))
    assert current(app) == 3
    module("reloaded", definition(4))
    assert current(app) == 4


def test_the_plain_prompt_replaces_a_task():
    typed = f"from leasewright import App\napp = App()\n{definition(1)}\n{definition(2)}\n"
    typed += "print('got', app._registry.find('one').target())\n"
    done = subprocess.run([sys.executable, "-i"], input=typed, capture_output=True, text=True)
    assert "got 2" in done.stdout, done.stderr


def test_its_schedule_and_unit_go_with_it_and_a_refused_edit_changes_nothing(app, cell, client):
    def define(options):
        cell(f"@app.task({options})\nclass One(Flow):\n    def submit(self): ...")

    cell("from leasewright import Flow, Schedule")
    define("cost=1, unit='video', schedule=Schedule('0 9 * * *', profile='a')")
    with pytest.raises(InvalidInput, match="needs `def submit"):
        cell("@app.task\nclass One(Flow): ...")
    assert (registry_of(app).units, len(client.schedules(app))) == ({"video"}, 1)

    define("cost=1, unit='image'")
    assert (registry_of(app).units, client.schedules(app)) == ({"image"}, [])


async def test_a_running_worker_keeps_its_code_until_it_is_started_again(app, cell, client, caplog):
    def define(version):
        cell(f"""
@app.task(poll_every=0.02)
class One(Flow):
    async def submit(self):
        return "{version}"
    async def poll(self):
        return ready.is_set()
    async def collect(self, receipt):
        return [receipt, "{version}"]
""")

    app.ready = asyncio.Event()
    cell("from leasewright import Flow; ready = app.ready")
    client.profiles.add("a")
    define("unused")
    worker = Worker(app, name="mine")
    define("old")
    first = client.enqueue("One", profile="a")
    running = asyncio.create_task(worker.run(drain=True))
    await until_async(lambda: client.jobs.get(first.id).receipt)
    define("new")
    app.ready.set()
    await running
    assert client.jobs.get(first.id).result == ["old", "old"]
    assert caplog.text.count("Worker mine gets the new task named One only when it is started") == 1

    second = client.enqueue("One", profile="a")
    await worker.run(drain=True)
    assert client.jobs.get(second.id).result == ["new", "new"]
