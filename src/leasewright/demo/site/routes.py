"""The site's behaviour: sign-in, drafts, the shared submit address and renders.

Flows find "Continue", "Generate", "Download" and "Sign out" by their text, so no page says one of
them twice, and a button comes before any text that a user wrote.
"""

import re
import secrets
import time
from collections.abc import Callable
from http.cookies import SimpleCookie
from typing import Any, Self

import pyotp
from jinja2 import Environment, PackageLoader

from leasewright.demo.site.api import Api
from leasewright.demo.site.books import CREDITS, Price
from leasewright.demo.site.images import expected_image
from leasewright.demo.site.records import Account, Draft, Entry, SignIn, Submission, Visit
from leasewright.demo.site.server import HOST, Request, Response, Server, as_json, redirect
from leasewright.demo.site.studio import Refused, Studio, choose
from leasewright.errors import InvalidInput

PASSWORD = "demo"
RESULT_NAME = "render.png"
LOGIN_COOKIE = "studio_login"
TOP_UP = 100

_RENDER_PATH = re.compile(r"/renders/([1-9][0-9]{0,8})(/status|/image|/download)?")
_APP_PATH = re.compile(r"/app(/|/renders/[0-9]+)?")
_FILE_PATH = re.compile(r"/files/([1-9][0-9]{0,8})")
_WRONG_PASSWORD = "Wrong user name or password."
_templates = Environment(
    loader=PackageLoader("leasewright.demo.site"), autoescape=True, auto_reload=False
)


def _page(name: str, account: Account | None, status: int = 200, **values: object) -> Response:
    html = _templates.get_template(f"{name}.html").render(account=account, **values)
    return Response(html.encode(), status)


class DemoSite(Studio):
    """Serves at `url` for the length of a `with` block.

    Continue makes a workspace's draft the account's current one and redirects to `/submit`, where
    Generate sends whichever draft is current by then. `render_times` overrides `render_seconds`
    by prompt. `submissions`, `entries`, `sign_ins` and `requests` record what the site saw.

    A user in `passwords` has that password, and one in `authenticators` is also asked for a
    one-time code, which works once. One in `phones` is sent such a code at each sign-in, by a call
    of that function.

    `/app` is a single-page form of the site, whose login is a bearer token in local storage.
    """

    def __init__(
        self,
        render_seconds: float = 10,
        port: int = 0,
        render_times: dict[str, float] | None = None,
    ) -> None:
        super().__init__(render_seconds, render_times)
        self.port = port
        self.entries: list[Entry] = []
        self.sign_ins: list[SignIn] = []
        self.requests: list[Visit] = []
        self.passwords: dict[str, str] = {}
        self.authenticators: dict[str, pyotp.TOTP] = {}
        self.phones: dict[str, Callable[[str], None]] = {}
        self._sent_codes: dict[str, str] = {}
        self._awaiting_code: dict[str, str] = {}
        self._used_codes: set[tuple[str, str]] = set()
        self._accounts: dict[str, Account] = {}
        self._logins: dict[str, Account] = {}
        self._api = Api(self, lambda: self.url, self._sign_in)
        self._routes: dict[tuple[str, str], Callable[[Request, Account], Response]] = {
            ("GET", "/"): lambda request, account: redirect("/account"),
            ("GET", "/account"): self._show_account,
            ("POST", "/logout"): self._log_out,
            ("GET", "/billing"): self._show_billing,
            ("POST", "/billing"): self._top_up,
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

    def storage_state(self, user: str, *, app: bool = False) -> dict[str, Any]:
        """Return a Playwright storage state that is signed in. It is not among `sign_ins`.

        With `app`, it has the tokens of `/app` and no cookie.
        """
        if app:
            items = [{"name": name, "value": value} for name, value in self.tokens(user).items()]
            return {"cookies": [], "origins": [{"origin": self.url, "localStorage": items}]}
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
            self._api.sign_out(user)

    def tokens(self, user: str) -> dict[str, str]:
        """Return a new `token` and `refresh_token` for the API."""
        with self._lock:
            self._accounts.setdefault(user, Account(user))
            return self._api.issue(user)

    def expire_tokens(self, user: str) -> None:
        """End the user's bearer tokens. Their refresh tokens still give new ones."""
        with self._lock:
            self._api.expire(user)

    def rotate_tokens(self, user: str) -> None:
        """End the user's bearer tokens, and replace each refresh token when it is next used."""
        with self._lock:
            self._api.rotate(user)

    def _sign_in(self, user: str, password: str, code: str) -> None:
        """Record a sign-in that gives everything at once, or raise `Refused`."""
        if not self._accepts_password(user, password):
            raise Refused(403, _WRONG_PASSWORD)
        if user in self.authenticators | self.phones and not self._accepts_code(user, code):
            raise Refused(403, "The code is wrong, or was used before.")
        self._accounts.setdefault(user, Account(user))
        self.sign_ins.append(SignIn(time.time(), user))

    def handle(self, request: Request) -> Response:
        """Log a request as it arrives, and answer it."""
        with self._lock:
            if request.path.startswith("/api/"):
                account = self._accounts.get(self._api.user_of(request) or "")
            else:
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
        try:
            with self._lock:
                return self._route(request, account)
        except Refused as refused:
            if request.path.startswith("/api/"):
                response = as_json({"error": str(refused)}, refused.status)
            else:
                response = _page("problem", account, refused.status, problem=str(refused))
            response.headers.update(refused.headers)
            return response

    def _route(self, request: Request, account: Account | None) -> Response:
        method = "GET" if request.method == "HEAD" else request.method
        if request.path.startswith("/api/"):
            return self._api.respond(method, request, account.name if account else None)
        if _APP_PATH.fullmatch(request.path):
            return _page("app", None, draft=Draft(""))
        if found := _FILE_PATH.fullmatch(request.path):
            submission = self.find(int(found[1]))
            if not submission or request.query.get("signature") != self._api.signature(submission):
                raise Refused(403, "The signature is wrong.")
            return self._send_file(request, submission, "attachment")
        if request.path == "/login":
            return self._log_in(request) if method == "POST" else _page("login", None)
        if account is None:
            if request.path.startswith(("/history", "/draft/")) or "/status" in request.path:
                return as_json({"error": "Sign in first."}, status=401)
            return redirect("/login")
        if route := self._routes.get((method, request.path)):
            return route(request, account)
        if found := _RENDER_PATH.fullmatch(request.path):
            submission = self.find(int(found[1]))
            if submission and submission.account == account.name:
                return self._show_render(request, submission, found[2], account)
        raise Refused(404, "There is no such page.")

    def _accepts_password(self, user: str, password: str | None) -> bool:
        return bool(user) and password == self.passwords.get(user, PASSWORD)

    def _accepts_code(self, user: str, code: str) -> bool:
        if user in self.phones:
            return self._sent_codes.get(user) == code and bool(self._sent_codes.pop(user))
        # As most sites do, it allows for a clock that is one period off.
        valid = self.authenticators[user].verify(code, valid_window=1)
        if not valid or (user, code) in self._used_codes:
            return False
        self._used_codes.add((user, code))
        return True

    def _new_login(self, user: str) -> str:
        login = secrets.token_hex(16)
        with self._lock:
            self._logins[login] = self._accounts.setdefault(user, Account(user))
        return login

    def _log_in(self, request: Request) -> Response:
        if (ticket := request.form.get("ticket", "")) in self._awaiting_code:
            return self._verify_code(ticket, request.form.get("code", ""))
        user = request.form.get("username", "").strip()
        if not self._accepts_password(user, request.form.get("password")):
            return _page("login", None, status=403, problem=_WRONG_PASSWORD)
        if user in self.phones:
            self._sent_codes[user] = f"{secrets.randbelow(10**6):06}"
            self.phones[user](self._sent_codes[user])
        if user in self.authenticators | self.phones:
            self._awaiting_code[ticket := secrets.token_hex(16)] = user
            return _page("code", None, ticket=ticket)
        return self._admit(user)

    def _verify_code(self, ticket: str, code: str) -> Response:
        if not self._accepts_code(self._awaiting_code[ticket], code):
            problem = f"The code {code} is wrong, or was used before."
            return _page("code", None, status=403, ticket=ticket, problem=problem)
        return self._admit(self._awaiting_code.pop(ticket))

    def _admit(self, user: str) -> Response:
        self.sign_ins.append(SignIn(time.time(), user))
        return with_login(redirect("/account"), self._new_login(user))

    def _log_out(self, request: Request, account: Account) -> Response:
        self._logins.pop(login_of(request), None)
        return redirect("/login")

    @property
    def _priced(self) -> bool:
        return any(price != Price() for price in self.prices.values())

    def _show_account(self, request: Request, account: Account) -> Response:
        return _page("account", account, renders=len(self._by_account[account.name]))

    def _show_billing(self, request: Request, account: Account) -> Response:
        balances = self.balances(account.name)
        limited = any((account.name, unit) in self._books.limited for unit in balances)
        return _page(
            "billing",
            account,
            balance=f"{balances[CREDITS]:.2f} {request.query.get('currency', 'EUR')}",
            balances=balances if limited or self._priced else {},
            prices=self.prices if self._priced else {},
            top_up=TOP_UP,
        )

    def _top_up(self, request: Request, account: Account) -> Response:
        unit = request.form.get("unit", CREDITS)
        if unit not in self.balances(account.name):
            raise Refused(400, "There is no such unit.")
        self.top_up(account.name, TOP_UP, unit)
        return redirect("/billing")

    def _show_draft(self, request: Request, account: Account) -> Response:
        draft = account.draft(_workspace(request))
        return _page("compose", account, draft=draft, priced=self._priced)

    def _save_prompt(self, request: Request, account: Account) -> Response:
        account.draft(_workspace(request)).prompt = request.body.decode(errors="replace")
        return as_json({"saved": True})

    def _save_reference(self, request: Request, account: Account) -> Response:
        draft = account.draft(_workspace(request))
        draft.reference, draft.reference_name = request.body, request.query.get("name", "")
        return as_json({"saved": True})

    def _enter(self, request: Request, account: Account) -> Response:
        draft = account.draft(_workspace(request))
        choose(draft, request.form)
        account.current = draft
        # Browsers send a form's line breaks as CRLF.
        draft.prompt = request.form.get("prompt", draft.prompt).replace("\r\n", "\n")
        self.entries.append(Entry(time.time(), account.name, draft.workspace))
        return redirect("/submit")

    def _show_current_draft(self, request: Request, account: Account) -> Response:
        if account.current is None:
            return redirect("/compose")
        draft = account.current
        price = self.prices[draft.kind]
        cost = f"{price.of(draft.seconds):.2f}" + (f" {price.unit}" if self._priced else "")
        return _page("submit", account, draft=draft, cost=cost)

    def _submit(self, request: Request, account: Account) -> Response:
        draft = account.current
        if draft is None:
            return _page("problem", account, status=409, problem="There is no draft to send.")
        submission = self.take(account.name, draft, request.form.get("tab") or draft.workspace)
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
                    "ready": self.status_of(each) == "done",
                }
                for each in self.history(account.name)
                if wanted in (None, each.workspace)
            ]
        )

    def _show_render(
        self, request: Request, submission: Submission, part: str | None, account: Account
    ) -> Response:
        if part is None:
            return _page("render", account, render=submission, progress=self.progress(submission))
        if part == "/status":
            return as_json(self.progress(submission))
        return self._send_file(
            request, submission, "attachment" if part == "/download" else "inline"
        )

    def _send_file(self, request: Request, submission: Submission, disposition: str) -> Response:
        status = self.status_of(submission)
        if status == "rendering":
            raise Refused(409, "This render is not ready yet.")
        if status != "done":
            raise Refused(410, f"This render ended as {status}, and has no file.")
        picture = request.query.get("picture", "1")
        if picture not in map(str, range(1, submission.pictures + 1)):
            raise Refused(404, "This render has no such picture.")
        image = expected_image(submission.prompt, submission.reference, int(picture))
        name = RESULT_NAME if submission.pictures == 1 else f"{picture}.png"
        headers = {"Content-Disposition": f'{disposition}; filename="{name}"'}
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
