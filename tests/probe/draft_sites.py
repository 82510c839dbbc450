"""Small sites that each keep a draft in another place."""

from urllib.parse import unquote

from leasewright.demo.site.server import HOST, Response, Server, as_json, redirect

FIELD = "<textarea id=f></textarea>"
LOAD = "fetch('/draft?key=' + key).then(r => r.json())"
SAVE = "fetch('/draft?key=' + key, {method: 'POST', body: f.value})"


def page(script="", html=FIELD):
    key = "const key = new URLSearchParams(location.search).get('w') ?? 'draft';"
    return f"<!doctype html>{html}<script>{key}{script}</script>"


def in_storage(storage):
    return page(f"f.value = {storage}[key] ?? ''; f.oninput = () => {storage}[key] = f.value")


def upload(html):
    return page(
        f"{LOAD}.then(name => attached.textContent = name);"
        "f.onchange = () => fetch('/draft?key=' + key, {method: 'POST',"
        " body: attached.textContent = f.files[0]?.name ?? ''})",
        html,
    )


PAGES = {
    "nothing": page(),
    "session_storage": in_storage("sessionStorage"),
    "local_storage": in_storage("localStorage"),
    "cookies": page("f.oninput = () => document.cookie = 'draft=' + f.value"),
    "base64_cookie": page("f.oninput = () => document.cookie = 'last=' + btoa('x' + f.value)"),
    "indexed_db": page("""
        const opening = indexedDB.open('app');
        opening.onupgradeneeded = () => opening.result.createObjectStore('drafts');
        opening.onsuccess = () => {
            const store = mode => opening.result.transaction('drafts', mode).objectStore('drafts');
            store().get(key).onsuccess = e => {
                f.value = e.target.result?.draft.text ?? '';
                f.oninput = () => store('readwrite').put({draft: {text: f.value}}, key);
                f.id = 'ready';
            };
        };""").replace("const key", "const f = document.querySelector('#f'); const key"),
    "server": page(f"{LOAD}.then(text => f.value = text); f.oninput = () => {SAVE}"),
    "debounced": page(
        f"{LOAD}.then(text => f.value = text); f.oninput = () => setTimeout(() => {SAVE}, 150)"
    ),
    "on_blur": page(f"{LOAD}.then(text => f.value = text); f.onblur = () => {SAVE}"),
    "never_forgets": page(f"{LOAD}.then(t => f.value = t); f.oninput = () => f.value && {SAVE}"),
    "failing_save": page("f.oninput = () => fetch('/broken', {method: 'POST', body: f.value})"),
    "event_stream": page(
        "const stream = new EventSource('/stream');"
        "stream.onmessage = e => { f.value = e.data; stream.close() };"
        f"f.oninput = () => {SAVE}"
    ),
    "broadcast": page(
        "const tabs = new BroadcastChannel('draft'); tabs.onmessage = e => f.value = e.data;"
        "f.oninput = () => tabs.postMessage(f.value)"
    ),
    "recent": page(
        f"{LOAD}.then(text => recent.textContent = text); f.oninput = () => {SAVE}",
        FIELD + "<p id=recent></p>",
    ),
    "editor": page(
        "f.innerText = localStorage.draft ?? '';"
        "f.oninput = () => localStorage.draft = f.innerText;"
        "onbeforeunload = event => event.preventDefault()",
        "<div id=f contenteditable style='height: 2em'></div>",
    ),
    "upload": upload("<input id=f type=file accept=image/* hidden><p id=attached></p>"),
    # As Dropzone does, it takes the file away, makes a new input, and adds a field named `files`.
    "dropzone": page(
        """
        const listen = () => f.onchange = async () => {
            const name = f.files[0]?.name ?? '';
            f.replaceWith(Object.assign(document.createElement('input'), {id: 'f', type: 'file'}));
            listen();
            await fetch('/draft?key=file' + name, {method: 'POST', body: name});
            zone.insertAdjacentHTML('beforeend', `<p>${name}</p><input type=hidden name=files>`);
        };
        listen()""",
        "<form id=zone><input name=matches><input name=contains>"
        "<input id=f type=file hidden></form>",
    ),
    "slow_frames": page(
        html=f"{FIELD}<iframe src=/never></iframe>"
        "<div style='height: 20000px'></div><iframe loading=lazy src=/lazy></iframe>"
    ),
    "breaks_scripts": page("Array.prototype.flatMap = null"),
    "moves_late": page(
        "onload = () => key.startsWith('auto') ||"
        " setTimeout(() => location.search = '?w=auto' + Math.random(), 20)"
    ),
    "submits_itself": page(
        "f.oninput = () => f.form.submit()", f"<form method=post action=/order>{FIELD}</form>"
    ),
    "password": page(html="<input id=f><input type=password>"),
    "offers_sign_in": page(html=f"<a href=/>Sign in</a>{FIELD}"),
    "first_step": page(html="<h1>Anmelden</h1><input id=f type=email>"),
    "login": page(html="<input id=f>"),
    "welcome": page(html="<input id=f>"),
    "no_field": page(html="<p>Hello</p>"),
    "two_fields": page(html=FIELD * 2),
    "short_field": page(html="<input id=f maxlength=3>"),
    "checkbox": page(html="<input id=f type=checkbox>"),
}


class DraftSites:
    def __enter__(self):
        self.drafts = {}
        self.posts = []
        self._server = Server(0, self._respond)
        self.url = f"http://{HOST}:{self._server.port}"
        return self

    def __exit__(self, *exc_info):
        self._server.stop()

    def _respond(self, request):
        name = request.path.strip("/")
        if request.method == "POST":
            self.posts.append(name)
        if name == "draft":
            if request.method == "POST":
                self.drafts[request.query["key"]] = request.body.decode()
            return as_json(self.drafts.get(request.query["key"], ""))
        if name == "stream":
            event = f"data: {self.drafts.get('draft', '')}\n\n"
            return Response(event.encode(), content_type="text/event-stream")
        if name.startswith("to_"):
            return redirect(f"/{name[3:]}?token=s3cret")
        if name == "cookies":
            # Drawn by the server from the cookie, which must not pass for the server's own state.
            draft = request.headers.get("cookie", "").partition("draft=")[2].partition(";")[0]
            return Response(
                PAGES[name].replace("</textarea>", f"{unquote(draft)}</textarea>").encode()
            )
        return Response(PAGES.get(name, page()).encode(), status=200 if name in PAGES else 500)
