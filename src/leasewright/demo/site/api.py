"""The JSON API of the single-page form. It knows bearer tokens and no cookies."""

import hmac
import json
import re
import secrets
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from leasewright.demo.site.books import as_number
from leasewright.demo.site.records import Draft, Submission
from leasewright.demo.site.server import Request, Response, as_json
from leasewright.demo.site.studio import Refused, Studio, choose

_RENDER_PATH = re.compile(r"/api/renders/([1-9][0-9]{0,8})")


class Api:
    def __init__(
        self, site: Studio, url: Callable[[], str], sign_in: Callable[[str, str, str], None]
    ) -> None:
        self._site = site
        self._url = url
        self._sign_in = sign_in
        self._key = secrets.token_bytes(16)
        self._access: dict[str, str] = {}
        self._refresh: dict[str, str] = {}
        self._single_use: set[str] = set()

    def user_of(self, request: Request) -> str | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        return self._access.get(token) if scheme.lower() == "bearer" else None

    def issue(self, user: str, refresh_token: str = "") -> dict[str, str]:
        token, refresh_token = secrets.token_hex(16), refresh_token or secrets.token_hex(16)
        self._access[token] = self._refresh[refresh_token] = user
        return {"token": token, "refresh_token": refresh_token}

    def expire(self, user: str) -> None:
        self._access = {token: who for token, who in self._access.items() if who != user}

    def rotate(self, user: str) -> None:
        self.expire(user)
        self._single_use.update(token for token, who in self._refresh.items() if who == user)

    def sign_out(self, user: str) -> None:
        self.expire(user)
        self._refresh = {token: who for token, who in self._refresh.items() if who != user}

    def signature(self, submission: Submission) -> str:
        return hmac.new(self._key, str(submission.id).encode(), "sha256").hexdigest()

    def respond(self, method: str, request: Request, user: str | None) -> Response:
        route = method, request.path
        if route == ("POST", "/api/login"):
            return self._log_in(_body(request))
        if route == ("POST", "/api/refresh"):
            return self._renew(str(_body(request).get("refresh_token")))
        if user is None:
            raise Refused(401, "Sign in first.")
        if route == ("GET", "/api/me"):
            return as_json({"user": user})
        if route == ("GET", "/api/balance"):
            balances = self._site.balances(user)
            return as_json({unit: as_number(amount) for unit, amount in balances.items()})
        if route == ("GET", "/api/renders"):
            since, history = _since(request), self._site.history(user)
            return as_json([self._describe(each) for each in history if each.time >= since])
        if route == ("POST", "/api/renders"):
            return self._submit(_body(request), user)
        if method == "GET" and (found := _RENDER_PATH.fullmatch(request.path)):
            submission = self._site.find(int(found[1]))
            if submission and submission.account == user:
                return as_json(self._describe(submission))
        raise Refused(404, "There is no such address.")

    def _log_in(self, body: dict[str, Any]) -> Response:
        user, password, code = (str(body.get(key, "")) for key in ("username", "password", "code"))
        self._sign_in(user.strip(), password, code)
        return as_json(self.issue(user.strip()))

    def _renew(self, refresh_token: str) -> Response:
        if refresh_token not in self._refresh:
            raise Refused(401, "Sign in first.")
        if refresh_token in self._single_use:
            return as_json(self.issue(self._refresh.pop(refresh_token)))
        return as_json(self.issue(self._refresh[refresh_token], refresh_token))

    def _submit(self, body: dict[str, Any], user: str) -> Response:
        prompt = body.get("prompt")
        if not isinstance(prompt, str) or not prompt:
            raise Refused(400, "Write a prompt.")
        draft = Draft(workspace="", prompt=prompt)
        choose(draft, body)
        return as_json(self._describe(self._site.take(user, draft, tab="")), status=201)

    def _describe(self, submission: Submission) -> dict[str, Any]:
        progress = self._site.progress(submission)
        file = f"{self._url()}/files/{submission.id}?signature={self.signature(submission)}"
        return progress | {
            "id": submission.id,
            "url": f"{self._url()}/app/renders/{submission.id}",
            "prompt": submission.prompt,
            "kind": submission.kind,
            "seconds": submission.seconds,
            "created": datetime.fromtimestamp(submission.time, UTC).isoformat(),
            "file": file if progress["ready"] else None,
        }


def _since(request: Request) -> float:
    try:
        return float(request.query.get("since", 0))
    except ValueError:
        raise Refused(400, "Give since as a Unix time.") from None


def _body(request: Request) -> dict[str, Any]:
    try:
        body = json.loads(request.body)
    except ValueError:
        body = None
    if not isinstance(body, dict):
        raise Refused(400, "Send a JSON object.")
    return body
