"""Puts the server's parts together."""

import contextlib
import threading
from collections.abc import AsyncIterator, Iterable
from importlib.metadata import version

from fastapi import Depends, FastAPI

from leasewright.client.client import Client
from leasewright.client.event_feed import EventFeed
from leasewright.tasks.app import App
from leasewright.web import api, dashboard, monitoring, upkeep
from leasewright.web.permissions import authorize
from leasewright.web.problems import answer_errors
from leasewright.web.remote import routes as remote
from leasewright.web.security import Security, check_hosts
from leasewright.web.sessions import Sessions


def create_app(
    client: Client, token: str, *, app: App | None = None, allowed_hosts: Iterable[str] = ()
) -> FastAPI:
    """`app` has the check that a remote sign-in runs. `allowed_hosts` are the server's names."""

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with upkeep.running(client, app):
            yield

    # FastAPI's own documentation pages load scripts from another host.
    web = FastAPI(
        title="Leasewright",
        version=version("leasewright"),
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
        dependencies=[Depends(authorize)],
        generate_unique_id_function=lambda route: route.name,
    )
    web.state.client = client
    web.state.tasks_app = app
    web.state.feed = EventFeed(client)
    web.state.visits = {}
    web.state.sessions = Sessions(client, token)
    # Set when the server begins to stop, so that streams and waits let it.
    web.state.stopping = threading.Event()
    web.add_middleware(Security, sessions=web.state.sessions, hosts=check_hosts(allowed_hosts))
    answer_errors(web)
    web.include_router(api.router)
    web.include_router(monitoring.router)
    web.include_router(remote.router)
    web.include_router(dashboard.router)
    return web
