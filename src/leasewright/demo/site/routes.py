"""The site's behaviour: sign-in, drafts, the shared submit address and renders.

Flows find "Continue", "Generate", "Download" and "Sign out" by their text, so no page says one of
them twice, and a button comes before any text that a user wrote.
"""

import re
import secrets
import threading
import time
from collections.abc import Callable
from http.cookies import SimpleCookie
from typing import Any, Self

import pyotp
from jinja2 import Environment, PackageLoader

from leasewright.demo.site.images import expected_image
from leasewright.demo.site.records import Account, Entry, SignIn, Submission, Visit
from leasewright.demo.site.server import HOST, Request, Response, Server, as_json, redirect
from leasewright.errors import InvalidInput

PASSWORD = "demo"
RESULT_NAME = "render.png"
LOGIN_COOKIE = "studio_login"
STARTING_CREDITS = 10_000

_RENDER_PATH = re.compile(r"/renders/([1-9][0-9]{0,8})(/status|/image|/download)?")
_templates = Environment(
    loader=PackageLoader("leasewright.demo.site"), autoescape=True, auto_reload=False
)


def _page(name: str, account: Account | None, status: int = 200, **values: object) -> Response:
    html = _templates.get_template(f"{name}.html").render(account=account, **values)
    return Response(html.encode(), status)


class DemoSite:
    """Serves at `url` for the length of a `with` block.

    Continue makes a workspace's draft the account's current one and redirects to `/submit`, where
    Generate sends whichever draft is current by then. `render_times` overrides `render_seconds`
    by prompt. `submissions`, `entries`, `sign_ins` and `requests` record what the site saw.

    A user in `passwords` has that password, and one in `authenticators` is also asked for a
    one-time code, which works once.
    """

    def __init__(
        self,
        render_seconds: float = 10,
        port: int = 0,
        render_times: dict[str, float] | None = None,
    ) -> None:
        self.render_seconds = render_seconds
        self.render_times = dict(render_times or {})
        self.port = port
        self.submissions: list[Submission] = []
        self.entries: list[Entry] = []
        self.sign_ins: list[SignIn] = []
        self.requests: list[Visit] = []
        self.passwords: dict[str, str] = {}
        self.authenticators: dict[str, pyotp.TOTP] = {}
        self._awaiting_code: dict[str, str] = {}
        self._used_codes: set[tuple[str, str]] = set()
        self._accounts: dict[str, Account] = {}
        self._logins: dict[str, Account] = {}
        self._lock = threading.RLock()
        self._routes: dict[tuple[str, str], Callable[[Request, Account], Response]] = {
            ("GET", "/"): lambda request, account: redirect("/account"),
            ("GET", "/account"): self._show_account,
            ("POST", "/logout"): self._log_out,
            ("GET", "/billing"): self._show_billing,
            ("GET", "/compose"): self._show_draft,
            ("POST", "/draft/prompt"): self._save_prompt,
            ("POST", "/draft/reference"): self._save_reference,
            ("POST", "/compose"): self._enter,
            ("GET", "/submit"): self._show_current_draft,
            ("POST", "/submit"): self._submit,
            ("GET", "/history"): self._list_history,
        }

    def __enter__(self) -> Self:
        try:
            self._server = Server(self.port, self.handle)
        except OSError as error:
            raise InvalidInput(
                f"The demo site cannot use port {self.port}: {error.strerror}. Choose another."
            ) from error
        self.port = self._server.port
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._server.stop()

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def storage_state(self, user: str) -> dict[str, Any]:
        """Return a Playwright storage state that is signed in. It is not among `sign_ins`."""
        cookie = {
            "name": LOGIN_COOKIE,
            "value": self._new_login(user),
            "domain": HOST,
            "path": "/",
            "expires": -1,
            "httpOnly": True,
            "secure": False,
            "sameSite": "Lax",
        }
        return {"cookies": [cookie], "origins": []}

    def sign_out(self, user: str) -> None:
        """Expire every login of this user."""
        with self._lock:
            self._logins = {key: who for key, who in self._logins.items() if who.name != user}

    def is_ready(self, submission: Submission) -> bool:
        return time.time() >= submission.ready_at

    def handle(self, request: Request) -> Response:
        """Log a request as it arrives, and answer it."""
        with self._lock:
            account = self._logins.get(login_of(request))
            self.requests.append(
                Visit(
                    time=time.time(),
                    account=account.name if account else None,
                    method=request.method,
                    path=request.path,
                    query=request.query,
                    headers=request.headers,
                    connection=request.connection,
                )
            )
        return self.respond(request, account)

    def respond(self, request: Request, account: Account | None) -> Response:
        """Answer a request. Subclasses wrap this to add pages or faults."""
        method = "GET" if request.method == "HEAD" else request.method
        with self._lock:
            if request.path == "/login":
                return self._log_in(request) if method == "POST" else _page("login", None)
            if account is None:
                if request.path.startswith(("/history", "/draft/")) or "/status" in request.path:
                    return as_json({"error": "Sign in first."}, status=401)
                return redirect("/login")
            if route := self._routes.get((method, request.path)):
                return route(request, account)
            found = _RENDER_PATH.fullmatch(request.path)
            if found and int(found[1]) <= len(self.submissions):
                submission = self.submissions[int(found[1]) - 1]
                if submission.account == account.name:
                    return self._show_render(submission, found[2], account)
        return _page("problem", account, status=404, problem="There is no such page.")

    def _new_login(self, user: str) -> str:
        login = secrets.token_hex(16)
        with self._lock:
            self._logins[login] = self._accounts.setdefault(user, Account(user))
        return login

    def _log_in(self, request: Request) -> Response:
        if (ticket := request.form.get("ticket", "")) in self._awaiting_code:
            return self._verify_code(ticket, request.form.get("code", ""))
        user = request.form.get("username", "").strip()
        if not user or request.form.get("password") != self.passwords.get(user, PASSWORD):
            return _page("login", None, status=403, problem="Wrong user name or password.")
        if user in self.authenticators:
            self._awaiting_code[ticket := secrets.token_hex(16)] = user
            return _page("code", None, ticket=ticket)
        return self._admit(user)

    def _verify_code(self, ticket: str, code: str) -> Response:
        user = self._awaiting_code[ticket]
        # As most sites do, it allows for a clock that is one period off.
        valid = self.authenticators[user].verify(code, valid_window=1)
        if not valid or (user, code) in self._used_codes:
            problem = f"The code {code} is wrong, or was used before."
            return _page("code", None, status=403, ticket=ticket, problem=problem)
        self._used_codes.add((user, code))
        return self._admit(self._awaiting_code.pop(ticket))

    def _admit(self, user: str) -> Response:
        self.sign_ins.append(SignIn(time.time(), user))
        return with_login(redirect("/account"), self._new_login(user))

    def _log_out(self, request: Request, account: Account) -> Response:
        self._logins.pop(login_of(request), None)
        return redirect("/login")

    def _submissions_of(self, account: Account) -> list[Submission]:
        return [each for each in reversed(self.submissions) if each.account == account.name]

    def _show_account(self, request: Request, account: Account) -> Response:
        return _page("account", account, renders=len(self._submissions_of(account)))

    def _show_billing(self, request: Request, account: Account) -> Response:
        credits = STARTING_CREDITS - len(self._submissions_of(account))
        currency = request.query.get("currency", "EUR")
        return _page("billing", account, balance=f"{credits:.2f} {currency}")

    def _show_draft(self, request: Request, account: Account) -> Response:
        return _page("compose", account, draft=account.draft(_workspace(request)))

    def _save_prompt(self, request: Request, account: Account) -> Response:
        account.draft(_workspace(request)).prompt = request.body.decode(errors="replace")
        return as_json({"saved": True})

    def _save_reference(self, request: Request, account: Account) -> Response:
        draft = account.draft(_workspace(request))
        draft.reference, draft.reference_name = request.body, request.query.get("name", "")
        return as_json({"saved": True})

    def _enter(self, request: Request, account: Account) -> Response:
        draft = account.current = account.draft(_workspace(request))
        # Browsers send a form's line breaks as CRLF.
        draft.prompt = request.form.get("prompt", draft.prompt).replace("\r\n", "\n")
        self.entries.append(Entry(time.time(), account.name, draft.workspace))
        return redirect("/submit")

    def _show_current_draft(self, request: Request, account: Account) -> Response:
        if account.current is None:
            return redirect("/compose")
        return _page("submit", account, draft=account.current)

    def _submit(self, request: Request, account: Account) -> Response:
        draft = account.current
        if draft is None:
            return _page("problem", account, status=409, problem="There is no draft to send.")
        now = time.time()
        submission = Submission(
            id=len(self.submissions) + 1,
            time=now,
            ready_at=now + self.render_times.get(draft.prompt, self.render_seconds),
            account=account.name,
            workspace=draft.workspace,
            tab=request.form.get("tab") or draft.workspace,
            prompt=draft.prompt,
            reference=draft.reference,
            reference_name=draft.reference_name,
        )
        self.submissions.append(submission)
        return redirect(f"/renders/{submission.id}")

    def _list_history(self, request: Request, account: Account) -> Response:
        wanted = request.query.get("workspace")
        return as_json(
            [
                {
                    "id": each.id,
                    "url": f"{self.url}/renders/{each.id}",
                    "workspace": each.workspace,
                    "prompt": each.prompt,
                    "ready": self.is_ready(each),
                }
                for each in self._submissions_of(account)
                if wanted in (None, each.workspace)
            ]
        )

    def _show_render(self, submission: Submission, part: str | None, account: Account) -> Response:
        ready = self.is_ready(submission)
        if part is None:
            return _page("render", account, render=submission, ready=ready)
        if part == "/status":
            return as_json({"ready": ready})
        if not ready:
            return _page("problem", account, status=409, problem="This render is not ready yet.")
        image = expected_image(submission.prompt, submission.reference)
        disposition = "attachment" if part == "/download" else "inline"
        headers = {"Content-Disposition": f'{disposition}; filename="{RESULT_NAME}"'}
        return Response(image, content_type="image/png", headers=headers)


def login_of(request: Request) -> str:
    cookie = SimpleCookie(request.headers.get("cookie", "")).get(LOGIN_COOKIE)
    return cookie.value if cookie else ""


def with_login(response: Response, login: str) -> Response:
    # No expiry, so that Chromium forgets it when it closes, as it does many real logins.
    response.headers["Set-Cookie"] = f"{LOGIN_COOKIE}={login}; Path=/; HttpOnly; SameSite=Lax"
    return response


def _workspace(request: Request) -> str:
    return request.query.get("workspace", "default")
