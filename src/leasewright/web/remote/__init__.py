"""Remote sign-in: a profile's real browser, shown and driven inside a page."""

from leasewright.web.remote.alone import serve_sign_in
from leasewright.web.remote.routes import router

__all__ = ["router", "serve_sign_in"]
