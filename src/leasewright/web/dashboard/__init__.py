"""The control room's pages. They only read: every action is a call to the HTTP API."""

from leasewright.web.dashboard.routes import router

__all__ = ["router"]
