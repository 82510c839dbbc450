"""Remote sign-in for one profile, where no server is running."""

import secrets
import socket
import time
from collections.abc import Callable
from urllib.parse import quote, urlsplit

from leasewright.client.client import Client
from leasewright.tasks.app import App
from leasewright.web.dashboard.rendering import link
from leasewright.web.remote.messages import web_address
from leasewright.web.remote.routes import visits_of
from leasewright.web.remote.session import Status
from leasewright.web.server import Server

_LOOK_EVERY = 0.1


def serve_sign_in(
    client: Client,
    name: str,
    url: str | None,
    host: str = "127.0.0.1",
    port: int = 0,
    announce: Callable[[str], object] = print,
    *,
    app: App | None = None,
) -> bool:
    """Serve until the view ends. True if it was handed back, False if closed or abandoned.

    The link's token is good for this call only. With `app`, its check runs at the handing back.
    """
    client.profiles.get(name)
    page = link(f"/profiles/{quote(name, safe='')}/sign-in", url=url and web_address(url))
    token = secrets.token_urlsafe(24)
    with Server(client, host=host, port=port, token=token, app=app, temporary=True) as server:
        visits = visits_of(server.web)
        port = urlsplit(server.url).port or port
        announce(
            f"To sign in to profile {name}, open this link, and keep it to yourself:\n"
            f"  {server.url}{page}#token={server.token}\n"
            "From another machine, forward the port first:\n"
            f"  ssh -L {port}:{urlsplit(server.url).netloc} {socket.gethostname()}"
        )
        # A viewer that is still there is being told how it ended.
        while server.running and not ((v := visits.get(name)) and v.over and v.viewer is None):
            time.sleep(_LOOK_EVERY)
    return name in visits and visits[name].stage is Status.HANDED_BACK
