"""A site whose buttons cause all sorts of things, and an agent's tab that keeps what it is told."""

import contextlib
import json
import select
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.agents.agents import Tab
from tests.support.waiting import until_async

PAGE = """<title>Buttons</title><script>
const save = (href, download = "") =>
    Object.assign(document.createElement("a"), {href, download}).click();
const blob = (text, name) => save(URL.createObjectURL(new Blob([text])), name);
const after = path => fetch(path).then(answer => answer.text());
</script>
<form method=post action=/file/form.csv><button>Form</button></form>
<form action=/file/typed.csv><input aria-label=Search></form>
<select aria-label=Export onchange="location = '/file/chosen.csv'"><option>no<option>yes</select>
<input type=file aria-label=Convert onchange="location = '/file/converted.csv'">
<a href=/file/popup.csv target=_blank>New tab</a>
<button onclick="const other = window.open(''); after('/').then(() =>
    other.location = '/file/blank.csv')">Blank tab</button>
<a href=/file/framed.csv target=frame>Frame</a><iframe name=frame></iframe>
<button onclick="blob('a,1', 'same.csv'); blob('b,2', 'same.csv')">Two</button>
<button onclick="after('/held/later').then(() => blob('c,3', 'later.csv'))">Later</button>
<a href=/cut/cut.csv>Cut</a>
<a href=/held/made.csv>Made</a>
<a href=/slow/big.csv>Big</a>
<a href=/held/link.csv download>Slow link</a>
<form method=post action=/held/pay><button>Pay</button></form>
<form method=post action=/held/window target=_blank><button>Pay elsewhere</button></form>
<button onclick="fetch('/held/order', {method: 'POST'})">Order</button>
<button onclick="fetch('/count', {method: 'POST'})">Count</button>
<button onclick="fetch('/status/500', {method: 'POST'}); fetch('/drop')">Broken</button>
<a href=/status/404>Missing</a>
<button onclick="alert('No files today')">Alert</button>
<button disabled>Disabled</button>
<button onclick="fetch('/held/open').then(() => window.open('/other'))">Open</button>"""
_OTHER = '<title>Other</title><button onclick="window.close()">Done</button>'


def content_of(name):
    return f"name,size\n{name},1\n"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, path = self.server, self.path.partition("?")[0]
        kind, _, name = path[1:].partition("/")
        site.asked.append(path)
        self.rfile.read(int(self.headers.get("Content-Length") or 0))
        if kind == "drop":
            return
        if kind == "held":
            site.gates[name].wait()
            if select.select([self.connection], [], [], 0)[0]:
                return  # The browser has hung up.
            site.answered.append(path)
        is_file = name.endswith(".csv")
        body = (content_of(name) if is_file else _OTHER if kind else PAGE).encode()
        self.send_response(int(name) if kind == "status" else 200)
        self.send_header("Content-Type", "text/csv" if is_file else "text/html")
        if is_file:
            self.send_header("Content-Disposition", f"attachment; filename={name}")
            self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:-1])
        if kind == "slow":
            site.gates[name].wait()
        if kind != "cut":
            self.wfile.write(body[-1:])

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving():
    """`/held/NAME` is answered, and `/slow/NAME` gets its last byte, once `gates[NAME]` is set."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as site:
        site.url = f"http://127.0.0.1:{site.server_port}"
        site.asked, site.answered, site.gates = [], [], defaultdict(threading.Event)
        site.handle_error = lambda *_: None
        threading.Thread(target=site.serve_forever, daemon=True).start()
        try:
            yield site
        finally:
            for gate in [*site.gates.values()]:
                gate.set()
            site.shutdown()


class Listener(Tab):
    """On a slow machine any call may run out of time, and its news then comes with a later one."""

    def __init__(self, agent, seen):
        super().__init__(agent, seen)
        self.told, self.files = "", {}
        self._keep(seen)

    @classmethod
    async def open(cls, agent, url):
        async def opened():
            return (await agent.client.call_tool("open_tab", {"url": url})).structured_content

        self = cls(agent, await until_async(opened, 120))
        await self.until(lambda: "snapshot" in self.seen)
        return self

    async def call(self, tool, on=None, **arguments):
        """An error comes as `error`, with its news."""
        arguments |= {"tab": self.name} | ({"ref": self.ref(on)} if on else {})
        result = await self.agent.client.call_tool(tool, arguments)
        answer = result.structured_content
        if result.is_error:
            words, brace, news = result.content[0].text.partition("\n{")
            answer = {"error": words} | (json.loads("{" + news) if brace else {})
        return self._keep(answer)

    async def until(self, reached, tool="snapshot"):
        async def look():
            if not reached():
                await self.call(tool)
            return reached()

        await until_async(look, what=reached)

    async def hears(self, words, tool="snapshot"):
        await self.until(lambda: words in self.told, tool)

    async def gets(self, name, tool="snapshot"):
        await self.until(lambda: "path" in self.files.get(name, ()), tool)
        return Path(self.files[name]["path"])

    def _keep(self, answer):
        self.seen = answer if "snapshot" in answer else self.seen
        self.told += json.dumps({key: answer[key] for key in answer.keys() - {"snapshot"}})
        for file in [*answer.get("downloads", ()), answer]:
            # Until it is saved, a second file has the same name as the first.
            if "name" in file and "path" not in self.files.get(file["name"], ()):
                self.files[file["name"]] = file
        return answer
