"""A wiki that takes each page's name once, and flows for it."""

import re
from html import escape

from leasewright import Flow, NotSubmitted, receipts
from leasewright.demo.site.server import HOST, Response, Server, as_json, redirect


def slug(name):
    return "_".join(re.findall(r"[a-z0-9]+", name.lower().replace("é", "e")))


class Wiki:
    """`taken` is what it does with a name that it has: "refuse", "overwrite" or "excuse"."""

    def __enter__(self):
        self.pages, self.saves, self.taken = {}, [], "refuse"
        self.draft = None
        """The name that `/name` was last given, which all tabs share."""
        self._server = Server(0, self._respond)
        self.url = f"http://{HOST}:{self._server.port}"
        return self

    def __exit__(self, *exc_info):
        self._server.stop()

    def _respond(self, request):
        name = slug(request.query.get("id", ""))
        if request.path == "/name":
            self.draft = name
            return as_json(name)
        if request.path == "/save":
            return self._save(name or self.draft, request.form["text"])
        if request.path == "/pages":
            return as_json(self.pages)
        if name in self.pages:
            return Response(f"<h1>Edit</h1><main>{escape(self.pages[name])}</main>".encode())
        return Response(
            f"<form method=post action='/save?id={name}'><textarea name=text></textarea>"
            "<button>Create</button></form>".encode()
        )

    def _save(self, name, text):
        self.saves.append(name)
        if name in self.pages and self.taken == "refuse":
            return Response(b"It already exists.", status=409)
        if name in self.pages and self.taken == "excuse":
            return redirect(f"/sorry?n={len(self.saves)}")
        self.pages[name] = text
        return redirect(f"/show?id={name}")


def in_a_tab(wiki):
    class Create(Flow):
        name: str
        text: str

        async def configure(self, page):
            await page.goto(f"{wiki.url}/new?id={self.name}")
            if not await page.locator("textarea").count():
                raise RuntimeError("There is no form")
            await page.fill("textarea", self.text)

        async def submit(self, page):
            return await receipts.from_redirect(page, page.get_by_role("button"), "/show")

        async def collect(self, request, receipt):
            pages = await (await request.get(f"{wiki.url}/pages")).json()
            return pages[receipt.partition("=")[2]]

    return Create


def by_request(wiki):
    class Create(Flow):
        name: str
        text: str

        async def submit(self, request):
            return await self.save(request, {"id": self.name})

        async def save(self, request, params):
            saved = await request.post(f"{wiki.url}/save", params=params, form={"text": self.text})
            if not saved.ok:
                raise NotSubmitted(await saved.text())
            return saved.url

        async def collect(self, receipt):
            return wiki.pages.get(receipt.partition("=")[2], "Sorry")

    return Create
