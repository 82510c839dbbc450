"""Signs a browser in and out."""

from fastapi import APIRouter, HTTPException, Request, Response

from leasewright.web.sessions import SESSION_SECONDS, Sessions, bearer, cookie_name

router = APIRouter(tags=["session"])


@router.post("/session", status_code=204)
def sign_in(request: Request, response: Response) -> None:
    """Trade a token for a cookie."""
    sessions: Sessions = request.app.state.sessions
    if (token := bearer(request)) is None:
        detail = "Only the token can start a session."
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
    sessions.close(request)
    _set_cookie(request, response, sessions.open(token), SESSION_SECONDS)


@router.delete("/session", status_code=204)
def sign_out(request: Request, response: Response) -> None:
    request.app.state.sessions.close(request)
    _set_cookie(request, response, "", 0)


def _set_cookie(request: Request, response: Response, value: str, seconds: int) -> None:
    # The origin shows https also behind a proxy that does not say so.
    secure = request.headers.get("origin", request.scope["scheme"]).startswith("https")
    # Lax, so that a link in a mail opens signed in. Only reads get by on that, and no write does.
    response.set_cookie(
        cookie_name(request), value, seconds, secure=secure, httponly=True, samesite="lax"
    )
